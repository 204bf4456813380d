//! Records about ACLs, SCRAM credentials and client quotas.

use std::fmt;

use mootlog_base::Uuid;

use crate::access::{
    Acl, Operation, Pattern, Permission, QuotaEntity, ResourceType, ScramCredential, ScramMechanism,
};

/// Kafka's codes are bytes, for which `prost` has no type. One that does not fit becomes Kafka's "unknown".
fn byte(code: i32) -> i8 {
    code.try_into().unwrap_or(0)
}

/// Adds an access control entry. The fields are those of [`Acl`].
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct AclRecord {
    /// By which it is later removed.
    #[prost(message, required, tag = 1)]
    pub id: Uuid,
    /// The resources' type.
    #[prost(int32, tag = 2)]
    pub resource_type: i32,
    /// Their name.
    #[prost(string, tag = 3)]
    pub name: String,
    /// How that is compared.
    #[prost(int32, tag = 4)]
    pub pattern: i32,
    /// The principal.
    #[prost(string, tag = 5)]
    pub principal: String,
    /// The host.
    #[prost(string, tag = 6)]
    pub host: String,
    /// The operation.
    #[prost(int32, tag = 7)]
    pub operation: i32,
    /// Whether it allows or denies.
    #[prost(int32, tag = 8)]
    pub permission: i32,
}

impl AclRecord {
    /// Adds `acl` under this id.
    pub fn new(id: Uuid, acl: &Acl) -> Self {
        Self {
            id,
            resource_type: acl.resource_type.0.into(),
            name: acl.name.clone(),
            pattern: acl.pattern.0.into(),
            principal: acl.principal.clone(),
            host: acl.host.clone(),
            operation: acl.operation.0.into(),
            permission: acl.permission.0.into(),
        }
    }

    /// The entry.
    pub fn acl(&self) -> Acl {
        Acl {
            resource_type: ResourceType(byte(self.resource_type)),
            pattern: Pattern(byte(self.pattern)),
            name: self.name.clone(),
            principal: self.principal.clone(),
            host: self.host.clone(),
            operation: Operation(byte(self.operation)),
            permission: Permission(byte(self.permission)),
        }
    }
}

/// Removes an access control entry.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct RemoveAclRecord {
    /// The entry.
    #[prost(message, required, tag = 1)]
    pub id: Uuid,
}

/// Sets a user's credential for one mechanism. The fields are those of [`ScramCredential`].
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[prost(skip_debug)]
#[non_exhaustive]
pub struct ScramCredentialRecord {
    /// The user.
    #[prost(string, tag = 1)]
    pub user: String,
    /// The mechanism.
    #[prost(int32, tag = 2)]
    pub mechanism: i32,
    /// The salt.
    #[prost(bytes = "vec", tag = 3)]
    pub salt: Vec<u8>,
    /// The stored key.
    #[prost(bytes = "vec", tag = 4)]
    pub stored_key: Vec<u8>,
    /// The server key.
    #[prost(bytes = "vec", tag = 5)]
    pub server_key: Vec<u8>,
    /// The number of iterations.
    #[prost(int32, tag = 6)]
    pub iterations: i32,
}

impl ScramCredentialRecord {
    /// Gives `user` this credential.
    pub fn new(user: &str, credential: &ScramCredential) -> Self {
        let ScramCredential { mechanism, iterations, salt, stored_key, server_key } = credential.clone();
        Self { user: user.into(), mechanism: mechanism.0.into(), salt, stored_key, server_key, iterations }
    }

    /// The credential.
    pub fn credential(&self) -> ScramCredential {
        let Self { mechanism, iterations, salt, stored_key, server_key, .. } = self.clone();
        ScramCredential {
            mechanism: ScramMechanism(byte(mechanism)),
            iterations,
            salt,
            stored_key,
            server_key,
        }
    }
}

impl fmt::Debug for ScramCredentialRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {:?}", self.credential(), self.user)
    }
}

/// Removes a user's credential for one mechanism.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct RemoveScramCredentialRecord {
    /// The user.
    #[prost(string, tag = 1)]
    pub user: String,
    /// The mechanism.
    #[prost(int32, tag = 2)]
    pub mechanism: i32,
}

impl RemoveScramCredentialRecord {
    /// The mechanism, with its type.
    pub fn scram_mechanism(&self) -> ScramMechanism {
        ScramMechanism(byte(self.mechanism))
    }
}

/// One part of a [`QuotaEntity`].
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct QuotaEntityPart {
    /// Its type.
    #[prost(string, tag = 1)]
    pub kind: String,
    /// Its name, or none for the default.
    #[prost(string, optional, tag = 2)]
    pub name: Option<String>,
}

/// Sets or removes one quota.
#[derive(Clone, PartialEq, prost::Message)]
#[non_exhaustive]
pub struct ClientQuotaRecord {
    /// Whom it is for.
    #[prost(message, repeated, tag = 1)]
    pub parts: Vec<QuotaEntityPart>,
    /// What it limits.
    #[prost(string, tag = 2)]
    pub key: String,
    /// The limit, or none to remove it.
    #[prost(double, optional, tag = 3)]
    pub value: Option<f64>,
}

impl ClientQuotaRecord {
    /// Sets `key` for `entity`, or removes it.
    pub fn new(entity: &QuotaEntity, key: &str, value: Option<f64>) -> Self {
        let parts = entity.0.clone().into_iter().map(|(kind, name)| QuotaEntityPart { kind, name });
        Self { parts: parts.collect(), key: key.into(), value }
    }

    /// Whom it is for.
    pub fn entity(&self) -> QuotaEntity {
        QuotaEntity::of(self.parts.iter().map(|part| (part.kind.as_str(), part.name.as_deref())))
    }
}
