//! DescribeConfigs, which a broker answers from its own image.

use std::borrow::Cow;
use std::collections::BTreeSet;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode, TopicName};
use mootlog_metadata::{ConfigResource, Configs};
use mootlog_protocol::settings::{self, Described, keys};
use mootlog_protocol::wire::text;

use super::Context;
use super::forward::with_status;
use super::resource::Resource;
use crate::Listing;

/// The most settings in one response, which is enough for 30,000 topics. A few bytes of a request can ask for
/// hundreds of settings, so its size alone would not bound the response.
pub(super) const MAX_DESCRIBED_SETTINGS: usize = 1_000_000;

pub(crate) fn describe(request: &DescribeConfigsRequest, context: &Context<'_>) -> DescribeConfigsResponse {
    let mut response = DescribeConfigsResponse::default();
    let mut described = 0;
    // As in Kafka, one resource of an unknown type fails them all.
    let known = request.resources.iter().try_for_each(|it| Resource::check_kind(it.resource_type, context));
    for resource in &request.resources {
        let outcome = if let Err(error) = &known {
            Err(error.clone())
        } else if described < MAX_DESCRIBED_SETTINGS {
            settings_of(resource, context)
        } else {
            let reason = format!("one request describes at most {MAX_DESCRIBED_SETTINGS} settings");
            Err(ErrorCode::POLICY_VIOLATION.because(reason))
        };
        let result = with_status!(DescribeConfigsResult, &outcome)
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone());
        let mut settings = outcome.unwrap_or_default();
        described += settings.len();
        let wanted: BTreeSet<&str> =
            resource.configuration_keys.iter().flatten().map(|key| key.as_str()).collect();
        settings.retain(|setting| wanted.is_empty() || wanted.contains(&*setting.name));
        response
            .results
            .push(result.with_configs(settings.into_iter().map(|it| entry(it, request)).collect()));
    }
    response
}

fn settings_of(
    resource: &DescribeConfigsResource,
    context: &Context<'_>,
) -> Result<Vec<Described>, ApiError> {
    let Resource::Stored(resource) =
        Resource::named(resource.resource_type, &resource.resource_name, context)?
    else {
        return Ok(Vec::new());
    };
    let view = context.view();
    match &resource {
        ConfigResource::Topic(name) => {
            TopicName::check(name).map_err(|reason| ErrorCode::INVALID_TOPIC_EXCEPTION.because(reason))?;
            let unknown = || ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because(format!("there is no {resource}"));
            context.image.topic_named(name).map(|_| view.topic(name).describe()).ok_or_else(unknown)
        }
        ConfigResource::Group(id) => settings::check_name(&resource).map(|()| view.group(id).describe()),
        ConfigResource::Broker(_) => {
            let mut settings = view.describe_broker(listeners(context));
            settings.retain(|it| context.listing == Listing::Whole || !it.is_dormant());
            Ok(settings)
        }
        _ => Ok(view.describe_cluster()),
    }
}

/// This broker's own addresses, in place of the settings that give those of broker 1.
fn listeners(context: &Context<'_>) -> Configs {
    let endpoints = context.image.broker(context.broker).into_iter().flat_map(|broker| &broker.endpoints);
    let addresses = Vec::from_iter(endpoints.map(|endpoint| {
        let host =
            if endpoint.host.contains(':') { format!("[{}]", endpoint.host) } else { endpoint.host.clone() };
        format!("{}://{host}:{}", endpoint.listener, endpoint.port)
    }));
    [keys::LISTENERS, keys::ADVERTISED_LISTENERS].map(|key| (key.name().into(), addresses.join(","))).into()
}

fn entry(setting: Described, request: &DescribeConfigsRequest) -> DescribeConfigsResourceResult {
    let (definition, source, is_sensitive) = (setting.definition, setting.source(), setting.is_sensitive());
    let synonyms = setting.layers.into_iter().filter(|_| request.include_synonyms).map(|layer| {
        DescribeConfigsSynonym::default()
            .with_name(name(layer.name))
            .with_value(layer.value.map(text))
            .with_source(layer.source as i8)
    });
    DescribeConfigsResourceResult::default()
        .with_name(name(setting.name))
        .with_is_sensitive(is_sensitive)
        .with_value(setting.value.map(text))
        .with_read_only(setting.read_only)
        .with_config_source(source as i8)
        .with_synonyms(synonyms.collect())
        .with_config_type(definition.map_or(0, |known| known.kind as i8))
        .with_documentation(definition.filter(|_| request.include_documentation).map(|known| text(known.doc)))
}

pub(super) fn name(name: Cow<'static, str>) -> StrBytes {
    match name {
        Cow::Borrowed(known) => StrBytes::from_static_str(known),
        Cow::Owned(unknown) => text(unknown),
    }
}
