//! AlterConfigs and IncrementalAlterConfigs.

use std::collections::BTreeMap;

use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::{
    AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse, alter_configs_response, incremental_alter_configs_response,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode};
use mootlog_metadata::ConfigResource;
use mootlog_metadata::quorum::{ConfigChange, ConfigOp, ControllerRequest, Outcomes};
use mootlog_protocol::settings;
use mootlog_protocol::wire::Response;

use super::Context;
use super::forward::{Step, payload, with_status};
use super::resource::Resource;

/// A resource's type and name, as the request gave them and the response repeats them.
type Named = (i8, StrBytes);

pub(crate) fn replace(request: AlterConfigsRequest, context: &Context<'_>) -> Step {
    let changes = request.resources.into_iter().map(|part| {
        let change = stored(part.resource_type, &part.resource_name, ErrorCode::INVALID_REQUEST, context)
            .map(|of| {
                let configs = part
                    .configs
                    .iter()
                    .map(|it| (it.name.to_string(), it.value.as_deref().map(String::from)));
                ConfigChange::replace(of, configs)
            });
        ((part.resource_type, part.resource_name), change)
    });
    alter(changes.collect(), request.validate_only, context, |outcomes| {
        let responses = outcomes.into_iter().map(|((kind, name), outcome)| {
            with_status!(alter_configs_response::AlterConfigsResourceResponse, &outcome)
                .with_resource_type(kind)
                .with_resource_name(name)
        });
        AlterConfigsResponse::default().with_responses(responses.collect()).into()
    })
}

pub(crate) fn edit(request: IncrementalAlterConfigsRequest, context: &Context<'_>) -> Step {
    let changes = request.resources.into_iter().map(|part| {
        let change = stored(part.resource_type, &part.resource_name, ErrorCode::INVALID_CONFIG, context)
            .and_then(|of| {
                let edits: Result<Vec<_>, _> = part.configs.iter().map(one_edit).collect();
                Ok(ConfigChange::incremental(of, edits?))
            });
        ((part.resource_type, part.resource_name), change)
    });
    alter(changes.collect(), request.validate_only, context, |outcomes| {
        let responses = outcomes.into_iter().map(|((kind, name), outcome)| {
            with_status!(incremental_alter_configs_response::AlterConfigsResourceResponse, &outcome)
                .with_resource_type(kind)
                .with_resource_name(name)
        });
        IncrementalAlterConfigsResponse::default().with_responses(responses.collect()).into()
    })
}

/// The resource, if its settings can change. The two APIs refuse a logger with different codes.
fn stored(
    kind: i8,
    name: &str,
    for_loggers: ErrorCode,
    context: &Context<'_>,
) -> Result<ConfigResource, ApiError> {
    match Resource::named(kind, name, context)? {
        Resource::Stored(resource) => Ok(resource),
        Resource::Loggers => Err(for_loggers.because("mootlog has no Log4j loggers")),
        Resource::ClientMetrics => {
            Err(ErrorCode::INVALID_REQUEST.because("mootlog collects no client metrics"))
        }
    }
}

fn one_edit(config: &AlterableConfig) -> Result<(String, ConfigOp, Option<String>), ApiError> {
    let operation = match config.config_operation {
        0 => ConfigOp::Set,
        1 => ConfigOp::Delete,
        2 => ConfigOp::Append,
        3 => ConfigOp::Subtract,
        // Kafka does not check the operation, and fails later with this code.
        other => {
            return Err(ErrorCode::UNKNOWN_SERVER_ERROR.because(format!("there is no operation {other}")));
        }
    };
    Ok((config.name.to_string(), operation, config.value.as_deref().map(String::from)))
}

/// Asks the controller for those of the changes that this broker has not already refused.
fn alter(
    mut parts: Vec<(Named, Result<ConfigChange, ApiError>)>,
    validate_only: bool,
    context: &Context<'_>,
    respond: fn(Outcomes<Named>) -> Response,
) -> Step {
    for (_, part) in &mut parts {
        let of_topic = part.iter().filter(|it| matches!(it.resource, ConfigResource::Topic(_)));
        let set =
            of_topic.flat_map(|it| &it.edits).filter(|(_, operation, _)| *operation != ConfigOp::Delete);
        if let Err(error) = context.settings.check_from_client(set.map(|(name, ..)| name.as_str())) {
            *part = Err(error);
        }
    }
    let changes = parts.iter().filter_map(|(_, change)| change.as_ref().ok().cloned()).collect();
    Step::ask(ControllerRequest::AlterConfigs { changes, validate_only }, None, move |answer, _| {
        let outcomes = payload!(answer, AlterConfigs).map(BTreeMap::from_iter);
        let conclude = |change: ConfigChange| {
            outcomes.as_ref().map_err(ApiError::clone)?[&change.resource].clone()?;
            if !validate_only {
                let set = change.edits.iter().filter(|(_, operation, _)| *operation != ConfigOp::Delete);
                warn_of_idle_settings(&change.resource, set.map(|(name, ..)| name));
            }
            Ok(())
        };
        respond(parts.into_iter().map(|(named, change)| (named, change.and_then(conclude))).collect())
    })
}

/// A client cannot be told that a setting was stored to no effect, so the log says it.
pub(super) fn warn_of_idle_settings<'a>(resource: &ConfigResource, names: impl Iterator<Item = &'a String>) {
    let idle: Vec<&String> = names.filter(|name| !settings::has_effect(resource, name)).collect();
    if !idle.is_empty() {
        tracing::warn!(
            "these settings of {} have no effect in mootlog: {idle:?}",
            resource.to_string().escape_debug()
        );
    }
}
