//! The resources that have settings, as requests name them, and ListConfigResources.

use kafka_protocol::messages::list_config_resources_response::ConfigResource as Listed;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};
use mootlog_base::{ApiError, ErrorCode};
use mootlog_metadata::ConfigResource;
use mootlog_protocol::wire::text;

use super::Context;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;
const KINDS: [i8; 5] = [GROUP, CLIENT_METRICS, BROKER_LOGGER, BROKER, TOPIC];

#[derive(Debug)]
pub(super) enum Resource {
    /// One whose settings the metadata log holds.
    Stored(ConfigResource),
    /// This broker's Log4j loggers, of which it has none.
    Loggers,
    /// A subscription to clients' metrics (KIP-714), which mootlog does not collect.
    ClientMetrics,
}

impl Resource {
    /// A broker answers only for itself, as it does not know the static settings of the others.
    pub(super) fn named(kind: i8, name: &str, context: &Context<'_>) -> Result<Self, ApiError> {
        Self::check_kind(kind, context)?;
        let this_broker = context.broker;
        match kind {
            BROKER if name.is_empty() => Ok(Self::Stored(ConfigResource::Cluster)),
            BROKER | BROKER_LOGGER if name.parse() != Ok(this_broker.0) => Err(ErrorCode::INVALID_REQUEST
                .because(format!("broker {this_broker} was asked about broker {name:?}"))),
            BROKER_LOGGER => Ok(Self::Loggers),
            CLIENT_METRICS => Ok(Self::ClientMetrics),
            _ => Ok(Self::Stored(ConfigResource::new(kind.into(), name))),
        }
    }

    pub(super) fn check_kind(kind: i8, context: &Context<'_>) -> Result<(), ApiError> {
        let unknown = || ErrorCode::INVALID_REQUEST.because(format!("there is no resource type {kind}"));
        let quirks = context.quirks();
        let is_later = (kind == GROUP && quirks.lacks_group_settings)
            || (kind == CLIENT_METRICS && quirks.lacks_client_metrics);
        (KINDS.contains(&kind) && !is_later).then_some(()).ok_or_else(unknown)
    }
}

pub(crate) fn list(
    request: &ListConfigResourcesRequest,
    context: &Context<'_>,
) -> ListConfigResourcesResponse {
    let mut response = ListConfigResourcesResponse::default();
    let wanted = match request.resource_types.as_slice() {
        // Version 0 is ListClientMetricsResources.
        _ if context.version == 0 => &[CLIENT_METRICS],
        [] => KINDS.as_slice(),
        kinds => kinds,
    };
    if !wanted.iter().all(|kind| KINDS.contains(kind)) {
        return response.with_error_code(ErrorCode::UNSUPPORTED_VERSION.0);
    }
    for kind in KINDS.into_iter().filter(|kind| wanted.contains(kind)) {
        let names: Vec<String> = match kind {
            TOPIC => context.image.topics().map(|topic| topic.name().to_string()).collect(),
            BROKER | BROKER_LOGGER => {
                context.listed_brokers(false).map(|(it, _)| it.id.to_string()).collect()
            }
            _ => {
                let configured = context.image.all_configs().map(|(resource, _)| resource);
                configured
                    .filter(|resource| resource.kind() == i32::from(kind))
                    .map(ConfigResource::name)
                    .collect()
            }
        };
        let listed = |name| Listed::default().with_resource_type(kind).with_resource_name(text(name));
        response.config_resources.extend(names.into_iter().map(listed));
    }
    response
}
