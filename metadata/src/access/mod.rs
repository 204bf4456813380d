//! Who may do what: ACLs, SCRAM credentials and client quotas, as the metadata log holds them.

mod acl;
mod acls;
mod credential;
mod filter;
mod quota;

pub use acl::{Acl, Operation, Pattern, Permission, ResourceType};
pub use acls::Acls;
pub use credential::{ScramCredential, ScramMechanism};
pub use filter::AclFilter;
pub use quota::{QuotaEntity, QuotaKey, Quotas, Requester};

use std::sync::Arc;

use imbl::OrdMap;

use crate::record::{AclRecord, ClientQuotaRecord, MetadataRecord, ScramCredentialRecord};

/// The part of a [`MetadataImage`](crate::MetadataImage) that is about clients.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccessImage {
    pub(crate) acls: Acls,
    pub(crate) credentials: OrdMap<(String, ScramMechanism), Arc<ScramCredential>>,
    pub(crate) quotas: Quotas,
}

impl AccessImage {
    /// The access control entries.
    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    /// Every SCRAM credential with its user, by user.
    pub fn credentials(&self) -> impl Iterator<Item = (&str, &ScramCredential)> {
        self.credentials.iter().map(|((user, _), credential)| (user.as_str(), credential.as_ref()))
    }

    /// One user's credential for one mechanism.
    pub fn credential(&self, user: &str, mechanism: ScramMechanism) -> Option<&ScramCredential> {
        self.credentials.get(&(user.to_owned(), mechanism)).map(Arc::as_ref)
    }

    /// The client quotas.
    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    /// The records that rebuild it.
    pub(crate) fn records(&self) -> impl Iterator<Item = MetadataRecord> {
        let acls = self.acls.iter().map(|(id, acl)| AclRecord::new(id, acl).into());
        let credentials = self.credentials().map(|(user, it)| ScramCredentialRecord::new(user, it).into());
        let quotas = self.quotas.iter().flat_map(|(entity, values)| {
            values.iter().map(|(key, value)| ClientQuotaRecord::new(entity, key, Some(*value)).into())
        });
        acls.chain(credentials).chain(quotas)
    }
}
