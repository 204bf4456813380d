//! An image's ACLs, credentials and quotas, as rows for a table or for JSON. No salt or key is among them.

use mootlog_metadata::MetadataImage;
use serde_json::{Value, json};

use super::text::escaped;

pub(super) const ACL_COLUMNS: [&str; 7] =
    ["PERMISSION", "PRINCIPAL", "OPERATION", "RESOURCE", "NAME", "PATTERN", "HOST"];
pub(super) const CREDENTIAL_COLUMNS: [&str; 3] = ["USER", "MECHANISM", "ITERATIONS"];
pub(super) const QUOTA_COLUMNS: [&str; 3] = ["ENTITY", "QUOTA", "VALUE"];

pub(super) fn acls(image: &MetadataImage) -> impl Iterator<Item = [Value; 7]> {
    image.access().acls().iter().map(|(_, it)| {
        let (permission, operation) = (it.permission.to_string(), it.operation.to_string());
        let (kind, pattern) = (it.resource_type.to_string(), it.pattern.to_string());
        [&permission, &it.principal, &operation, &kind, &it.name, &pattern, &it.host].map(|text| json!(text))
    })
}

pub(super) fn credentials(image: &MetadataImage) -> impl Iterator<Item = [Value; 3]> {
    image
        .access()
        .credentials()
        .map(|(user, it)| [json!(user), json!(it.mechanism.to_string()), json!(it.iterations)])
}

pub(super) fn quotas(image: &MetadataImage) -> impl Iterator<Item = [Value; 3]> {
    image.access().quotas().iter().flat_map(|(entity, values)| {
        values.iter().map(move |(key, value)| [json!(entity.to_string()), json!(key), json!(value)])
    })
}

pub(super) fn cells<const N: usize>(row: [Value; N]) -> [String; N] {
    row.map(|cell| cell.as_str().map_or_else(|| cell.to_string(), escaped))
}

/// An object whose fields are the columns' names in small letters.
pub(super) fn json<const N: usize>(columns: [&str; N], row: [Value; N]) -> Value {
    Value::Object(columns.map(str::to_lowercase).into_iter().zip(row).collect())
}
