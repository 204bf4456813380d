//! PLAIN (RFC 4616).

use std::collections::BTreeMap;
use std::fmt;

use mootlog_metadata::access::{AccessImage, ScramCredential, ScramMechanism};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Failure, Surroundings, Turn, foreign_authorization_id, scram};

const MAX_CHECKED: usize = 10_000;

/// For each credential's stored key, a digest of the password that was found to be its own.
///
/// Salting a password takes thousands of hashes, during which the whole cluster stands still.
#[derive(Default)]
pub(crate) struct CheckedPasswords(BTreeMap<Vec<u8>, [u8; 32]>);

impl CheckedPasswords {
    fn matches(&mut self, password: &str, stored: &ScramCredential) -> bool {
        if let Some(checked) = self.0.get(&stored.stored_key) {
            return checked.ct_eq(&digest(password)).into();
        }
        let derived = scram::credential(stored.mechanism, password, &stored.salt, stored.iterations);
        let is_right = derived.stored_key.ct_eq(&stored.stored_key).into();
        if is_right {
            if self.0.len() == MAX_CHECKED {
                self.0.clear();
            }
            self.0.insert(derived.stored_key, digest(password));
        }
        is_right
    }
}

impl fmt::Debug for CheckedPasswords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CheckedPasswords")
    }
}

/// Digests have one length, so comparing them says nothing of a password's.
fn digest(password: &str) -> [u8; 32] {
    Sha256::digest(password).into()
}

pub(super) fn check(
    message: &str,
    around: &Surroundings<'_>,
    access: &AccessImage,
    checked: &mut CheckedPasswords,
) -> Result<Turn, Failure> {
    let said = |words: &str| Err(Failure::Said(format!("Authentication failed: {words}")));
    let fields = Vec::from_iter(message.split('\0').take(4));
    let (acts_as, user, password) = match fields[..] {
        [_, "", _] => return said("username not specified"),
        [_, _, ""] => return said("password not specified"),
        [acts_as, user, password] => (acts_as, user, password),
        _ => {
            return Err(Failure::Said(format!(
                "Invalid SASL/PLAIN response: expected 3 tokens, got {}",
                fields.len()
            )));
        }
    };
    let is_right = match around.offer.jaas.as_ref().filter(|_| !(around.overrides_jaas)(user)) {
        Some(jaas) => {
            jaas.password_of(user).is_some_and(|known| digest(known).ct_eq(&digest(password)).into())
        }
        None => {
            let stored =
                ScramMechanism::KNOWN.into_iter().find_map(|mechanism| access.credential(user, mechanism));
            stored.is_some_and(|stored| checked.matches(password, stored))
        }
    };
    if !is_right {
        return said("Invalid username or password");
    }
    if !acts_as.is_empty() && acts_as != user {
        return Err(foreign_authorization_id());
    }
    Ok(Turn::Accepted { user: user.into(), reply: Vec::new(), validity: None })
}
