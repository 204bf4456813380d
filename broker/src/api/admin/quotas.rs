//! DescribeClientQuotas and AlterClientQuotas (KIP-546).

use std::collections::BTreeMap;

use kafka_protocol::messages::{
    AlterClientQuotasRequest, AlterClientQuotasResponse, DescribeClientQuotasRequest,
    DescribeClientQuotasResponse, alter_client_quotas_response as altered,
    describe_client_quotas_response as described,
};
use mootlog_base::{ApiError, ErrorCode};
use mootlog_metadata::access::{QuotaEntity, QuotaKey};
use mootlog_metadata::quorum::{ControllerRequest, QuotaChange};
use mootlog_protocol::wire::text;

use super::Context;
use super::forward::{Step, or_each_failed, payload, with_status};

/// The parts of an entity, as the response in this module lists them.
macro_rules! parts {
    ($module:ident, $entity:expr) => {
        Vec::from_iter($entity.0.iter().map(|(kind, name)| {
            $module::EntityData::default()
                .with_entity_type(text(kind))
                .with_entity_name(name.as_ref().map(text))
        }))
    };
}

/// Each type that an entity must have, with the name or the default that it must have, unless any will do.
type Filter<'a> = BTreeMap<&'a str, Option<Option<&'a str>>>;

pub(crate) fn describe(
    request: &DescribeClientQuotasRequest,
    context: &Context<'_>,
) -> DescribeClientQuotasResponse {
    let filter = filter(request);
    let entries = filter.as_ref().ok().map(|filter| {
        let selected = context.image.access().quotas().iter().filter(|(entity, _)| {
            let has = |(kind, wanted): (&&str, &Option<_>)| {
                entity.0.get(*kind).is_some_and(|name| wanted.is_none_or(|wanted| wanted == name.as_deref()))
            };
            filter.iter().all(has) && (!request.strict || entity.0.len() == filter.len())
        });
        Vec::from_iter(selected.map(|(entity, values)| {
            let values = values
                .iter()
                .map(|(key, value)| described::ValueData::default().with_key(text(key)).with_value(*value));
            described::EntryData::default()
                .with_entity(parts!(described, entity))
                .with_values(values.collect())
        }))
    });
    with_status!(DescribeClientQuotasResponse, &filter).with_entries(entries)
}

fn filter(request: &DescribeClientQuotasRequest) -> Result<Filter<'_>, ApiError> {
    let (mut filter, invalid) =
        (Filter::new(), |reason: &str| Err(ErrorCode::INVALID_REQUEST.because(reason)));
    for component in &request.components {
        let kind = component.entity_type.as_str();
        if kind.is_empty() || filter.contains_key(kind) {
            return invalid("a filter names each type of entity once");
        }
        if ![QuotaEntity::USER, QuotaEntity::CLIENT_ID, QuotaEntity::IP].contains(&kind) {
            return Err(ErrorCode::UNSUPPORTED_VERSION.because(format!("there is no type of entity {kind}")));
        }
        let wanted = match (component.match_type, component._match.as_deref()) {
            (0, name @ Some(_)) | (1, name @ None) => Some(name),
            (2, None) => None,
            _ => return invalid("a filter has a name if, and only if, it matches by name"),
        };
        filter.insert(kind, wanted);
    }
    if filter.len() > 1 && filter.contains_key(QuotaEntity::IP) {
        return invalid("an ip is an entity by itself");
    }
    Ok(filter)
}

pub(crate) fn alter(request: &AlterClientQuotasRequest) -> Step {
    let changes = Vec::from_iter(request.entries.iter().map(|entry| QuotaChange {
        entity: QuotaEntity::of(
            entry.entity.iter().map(|it| (it.entity_type.as_str(), it.entity_name.as_deref())),
        ),
        edits: entry.ops.iter().map(|it| (it.key.to_string(), (!it.remove).then_some(it.value))).collect(),
    }));
    let idle = QuotaKey::RequestPercentage.name();
    if changes.iter().flat_map(|it| &it.edits).any(|(key, value)| key == idle && value.is_some()) {
        tracing::warn!("{idle} is stored and has no effect in mootlog, whose requests take no time");
    }
    let entities = changes.iter().map(|it| it.entity.clone()).collect();
    let ask = ControllerRequest::AlterQuotas { changes, validate_only: request.validate_only };
    Step::ask(ask, None, |answer, _| {
        let entries = or_each_failed(payload!(answer, AlterQuotas), entities).into_iter();
        let entries = entries
            .map(|(entity, it)| with_status!(altered::EntryData, &it).with_entity(parts!(altered, entity)));
        AlterClientQuotasResponse::default().with_entries(entries.collect())
    })
}
