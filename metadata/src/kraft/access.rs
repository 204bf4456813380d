//! Kafka's records about ACLs, SCRAM credentials and client quotas.

use super::fields::{Field, Fields};
use crate::record::{
    AclRecord, ClientQuotaRecord, MetadataRecord, QuotaEntityPart, RemoveAclRecord,
    RemoveScramCredentialRecord, ScramCredentialRecord,
};

pub(super) fn acl(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = AclRecord {
        id: fields.uuid()?,
        resource_type: fields.i8()?.into(),
        name: fields.string()?,
        pattern: fields.i8()?.into(),
        principal: fields.string()?,
        host: fields.string()?,
        operation: fields.i8()?.into(),
        permission: fields.i8()?.into(),
    };
    fields.close(record.into())
}

pub(super) fn remove_acl(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = RemoveAclRecord { id: fields.uuid()? };
    fields.close(record.into())
}

pub(super) fn credential(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = ScramCredentialRecord {
        user: fields.string()?,
        mechanism: fields.i8()?.into(),
        salt: fields.bytes()?,
        stored_key: fields.bytes()?,
        server_key: fields.bytes()?,
        iterations: fields.i32()?,
    };
    fields.close(record.into())
}

pub(super) fn remove_credential(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = RemoveScramCredentialRecord { user: fields.string()?, mechanism: fields.i8()?.into() };
    fields.close(record.into())
}

pub(super) fn quota(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let parts = fields.list(|fields| {
        let part = QuotaEntityPart { kind: fields.string()?, name: fields.nullable_string()? };
        fields.close(part)
    })?;
    let (key, value, is_removal) = (fields.string()?, fields.f64()?, fields.bool()?);
    fields.close(ClientQuotaRecord { parts, key, value: (!is_removal).then_some(value) }.into())
}
