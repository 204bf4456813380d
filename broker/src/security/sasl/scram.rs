//! SCRAM-SHA-256 and SCRAM-SHA-512 (RFC 5802), without channel binding or SASLprep, as in Kafka.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use mootlog_base::Rng;
use mootlog_metadata::access::{AccessImage, ScramCredential, ScramMechanism};
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;

use super::{Failure, Turn, foreign_authorization_id, gs2_header, is_key, unescape};

/// Runs `$body` with `$hash` as the mechanism's hash. The controller refuses any mechanism but the two.
macro_rules! with_hash {
    ($mechanism:expr, $hash:ident => $body:expr) => {
        if $mechanism == ScramMechanism::SHA_512 {
            type $hash = Sha512;
            $body
        } else {
            type $hash = Sha256;
            $body
        }
    };
}

fn hash(mechanism: ScramMechanism, bytes: &[u8]) -> Vec<u8> {
    with_hash!(mechanism, H => H::digest(bytes).to_vec())
}

fn sign(mechanism: ScramMechanism, key: &[u8], text: &str) -> Vec<u8> {
    with_hash!(mechanism, H => {
        let mac = Hmac::<H>::new_from_slice(key).expect("HMAC takes a key of any length");
        mac.chain_update(text).finalize().into_bytes().to_vec()
    })
}

/// What is stored for a password.
pub fn credential(
    mechanism: ScramMechanism,
    password: &str,
    salt: &[u8],
    iterations: i32,
) -> ScramCredential {
    // A log that another program wrote may ask for any number.
    let rounds = iterations.clamp(1, ScramCredential::MAX_ITERATIONS).unsigned_abs();
    let mut salted = hash(mechanism, &[]);
    with_hash!(mechanism, H => pbkdf2::pbkdf2_hmac::<H>(password.as_bytes(), salt, rounds, &mut salted));
    credential_of(mechanism, &salted, salt, iterations)
}

/// What is stored for a password that its owner has salted.
pub fn credential_of(
    mechanism: ScramMechanism,
    salted: &[u8],
    salt: &[u8],
    iterations: i32,
) -> ScramCredential {
    let stored_key = hash(mechanism, &sign(mechanism, salted, "Client Key"));
    ScramCredential {
        mechanism,
        iterations,
        salt: salt.into(),
        stored_key,
        server_key: sign(mechanism, salted, "Server Key"),
    }
}

/// An exchange that waits for the client's proof.
#[derive(Debug)]
pub(super) struct Challenged {
    user: String,
    /// As it was at the first message.
    credential: ScramCredential,
    first_message: String,
    nonce: String,
}

impl Challenged {
    pub(super) fn new(
        message: &str,
        mechanism: ScramMechanism,
        access: &AccessImage,
        rng: &mut Rng,
    ) -> Result<Self, Failure> {
        let first =
            First::parse(message).ok_or_else(|| Failure::Invalid("the first message is malformed".into()))?;
        let First { acts_as, user, nonce, bare, is_for_token } = first;
        let credential = access.credential(&user, mechanism).filter(|_| !is_for_token).cloned();
        let credential =
            credential.ok_or_else(|| Failure::Invalid(format!("{user:?} has no {mechanism} credential")))?;
        if acts_as.is_some_and(|other| other != user) {
            return Err(foreign_authorization_id());
        }
        let nonce = format!("{nonce}{:016x}{:016x}", rng.next_u64(), rng.next_u64());
        Ok(Self { user, credential, first_message: bare, nonce })
    }

    pub(super) fn challenge(&self) -> String {
        let ScramCredential { salt, iterations, .. } = &self.credential;
        format!("r={},s={},i={iterations}", self.nonce, BASE64_STANDARD.encode(salt))
    }

    pub(super) fn finish(self, message: &str) -> Result<Turn, Failure> {
        let invalid = |flaw: &str| Failure::Invalid(format!("{:?} {flaw}", self.user));
        let (binding, nonce, proof) =
            last_message(message).ok_or_else(|| invalid("sent a malformed last message"))?;
        if nonce != self.nonce {
            return Err(invalid("changed the nonce, as librdkafka does before 2.6.1"));
        }
        let ScramCredential { mechanism, stored_key, server_key, .. } = &self.credential;
        // Kafka leaves the last message's extensions out of what is signed.
        let signed = format!("{},{},c={binding},r={nonce}", self.first_message, self.challenge());
        let signature = sign(*mechanism, stored_key, &signed);
        let client_key = Vec::from_iter(signature.iter().zip(&proof).map(|(a, b)| a ^ b));
        if proof.len() != signature.len() || !bool::from(hash(*mechanism, &client_key).ct_eq(stored_key)) {
            return Err(invalid("has another password"));
        }
        let reply = format!("v={}", BASE64_STANDARD.encode(sign(*mechanism, server_key, &signed)));
        Ok(Turn::Accepted { user: self.user, reply: reply.into(), validity: None })
    }
}

struct First<'a> {
    acts_as: Option<&'a str>,
    user: String,
    nonce: &'a str,
    /// The part that is signed.
    bare: String,
    /// Whether the user is a delegation token's id.
    is_for_token: bool,
}

impl<'a> First<'a> {
    fn parse(message: &'a str) -> Option<Self> {
        let (acts_as, rest) = gs2_header(message)?;
        let bare = match rest.split_once(',')? {
            (reserved, rest) if reserved.starts_with("m=") && is_extension(reserved) => rest,
            _ => rest,
        };
        let mut fields = bare.split(',');
        let user = unescape(fields.next()?.strip_prefix("n=")?)?;
        let nonce = fields.next()?.strip_prefix("r=").filter(|it| is_nonce(it))?;
        let is_for_token = fields
            .clone()
            .any(|it| it.strip_prefix("tokenauth=").is_some_and(|it| it.eq_ignore_ascii_case("true")));
        fields.all(is_extension).then(|| Self { acts_as, user, nonce, bare: bare.into(), is_for_token })
    }
}

/// The channel binding, the nonce and the proof.
fn last_message(message: &str) -> Option<(&str, &str, Vec<u8>)> {
    let mut fields = message.split(',');
    let binding = fields.next()?.strip_prefix("c=").filter(|it| BASE64_STANDARD.decode(it).is_ok())?;
    let nonce = fields.next()?.strip_prefix("r=").filter(|it| is_nonce(it))?;
    let proof = BASE64_STANDARD.decode(fields.next_back()?.strip_prefix("p=")?).ok()?;
    fields.all(is_extension).then_some((binding, nonce, proof))
}

fn is_nonce(nonce: &str) -> bool {
    !nonce.is_empty() && nonce.bytes().all(|byte| byte.is_ascii_graphic())
}

fn is_extension(field: &str) -> bool {
    let is_value = |value: &str| !value.is_empty() && value.bytes().all(|byte| matches!(byte, 1..=0x7f));
    field.split_once('=').is_some_and(|(key, value)| is_key(key) && is_value(value))
}

#[test]
fn the_example_of_rfc_7677_logs_in() {
    let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    let nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    let challenged = Challenged {
        user: "user".into(),
        credential: credential(ScramMechanism::SHA_256, "pencil", &salt, 4096),
        first_message: First::parse("n,,n=user,r=rOprNGfwEbeRWgbNEkqO").unwrap().bare,
        nonce: nonce.into(),
    };
    let reply = b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=".into();
    assert_eq!(
        challenged.finish(&format!("c=biws,r={nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=")),
        Ok(Turn::Accepted { user: "user".into(), reply, validity: None })
    );
}
