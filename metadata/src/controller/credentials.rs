//! Sets and removes SCRAM credentials (KIP-554).

use std::collections::BTreeMap;

use mootlog_base::{ApiError, ErrorCode};

use super::Controller;
use super::response::Outcomes;
use crate::access::{ScramCredential, ScramMechanism};
use crate::record::{RemoveScramCredentialRecord, ScramCredentialRecord};

const MAX_CREDENTIALS: usize = 1_000_000;
/// Clients draw a few dozen bytes. Every login gets the salt back.
const MAX_SALT_BYTES: usize = 4096;

enum Change<'a> {
    Remove(ScramMechanism),
    Set(&'a ScramCredential),
}

impl Controller {
    /// A user's first error stands, and a second change of one user is an error, even for another mechanism.
    pub(super) fn alter_credentials(
        &mut self,
        deletions: &[(String, ScramMechanism)],
        upsertions: &[(String, ScramCredential)],
    ) -> Outcomes<String> {
        let deletions = deletions.iter().map(|(user, mechanism)| (user, Change::Remove(*mechanism)));
        let upsertions = upsertions.iter().map(|(user, credential)| (user, Change::Set(credential)));
        let mut changes = BTreeMap::<&String, Result<Change<'_>, ApiError>>::new();
        for (user, change) in deletions.chain(upsertions) {
            let checked =
                match changes.remove(user) {
                    Some(Ok(_)) => {
                        Err(ErrorCode::DUPLICATE_RESOURCE.because("a request changes a user only once"))
                    }
                    Some(Err(error)) => Err(error),
                    None if !self.image.rules().has_scram => Err(ErrorCode::UNSUPPORTED_VERSION
                        .because("this metadata.version has no SCRAM credentials")),
                    None => self.check_change(user, &change).map(|()| change),
                };
            changes.insert(user, checked);
        }
        let outcomes = changes.into_iter().map(|(user, change)| {
            let outcome = change.map(|change| match change {
                Change::Remove(mechanism) => self.remove_credential(user, mechanism),
                Change::Set(credential) => self.write_credential(user, credential),
            });
            (user.clone(), outcome)
        });
        outcomes.collect()
    }

    pub(super) fn write_credential(&mut self, user: &str, credential: &ScramCredential) {
        self.write([ScramCredentialRecord::new(user, credential)]);
    }

    pub(super) fn remove_credential(&mut self, user: &str, mechanism: ScramMechanism) {
        if self.image.access().credential(user, mechanism).is_some() {
            self.write([RemoveScramCredentialRecord { user: user.into(), mechanism: mechanism.0.into() }]);
        }
    }

    fn check_change(&self, user: &str, change: &Change<'_>) -> Result<(), ApiError> {
        match *change {
            Change::Set(credential) => self.check_credential(user, credential),
            Change::Remove(mechanism) => {
                check_user(user, mechanism)?;
                let absent =
                    || ErrorCode::RESOURCE_NOT_FOUND.because(format!("{user} has no {mechanism} credential"));
                self.image.access().credential(user, mechanism).map(drop).ok_or_else(absent)
            }
        }
    }

    pub(super) fn check_credential(&self, user: &str, credential: &ScramCredential) -> Result<(), ApiError> {
        check_user(user, credential.mechanism)?;
        let (least, most) = (ScramCredential::MIN_ITERATIONS, ScramCredential::MAX_ITERATIONS);
        let flaw = if !(least..=most).contains(&credential.iterations) {
            format!("a credential has from {least} to {most} iterations")
        } else if credential.salt.len() > MAX_SALT_BYTES {
            format!("a salt has at most {MAX_SALT_BYTES} bytes")
        } else if self.image.access().credentials.len() >= MAX_CREDENTIALS {
            format!("a cluster has at most {MAX_CREDENTIALS} credentials")
        } else {
            return Ok(());
        };
        Err(ErrorCode::UNACCEPTABLE_CREDENTIAL.because(flaw))
    }
}

fn check_user(user: &str, mechanism: ScramMechanism) -> Result<(), ApiError> {
    if user.is_empty() {
        return Err(ErrorCode::UNACCEPTABLE_CREDENTIAL.because("the user's name is empty"));
    }
    let unknown = || ErrorCode::UNSUPPORTED_SASL_MECHANISM.because(format!("there is no {mechanism}"));
    ScramMechanism::KNOWN.contains(&mechanism).then_some(()).ok_or_else(unknown)
}
