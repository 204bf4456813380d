//! ApiVersions.

use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use mootlog_base::ErrorCode;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{ServedApi, text};

use crate::api::Services;

impl Services {
    pub(super) fn api_versions(&self, call: &Call, request: &ApiVersionsRequest) -> ApiVersionsResponse {
        let (apis, response) = (self.config.release.apis(), ApiVersionsResponse::default());
        let this_api = apis.iter().filter(|api| api.key == ApiKey::ApiVersions);
        if this_api.clone().any(|api| !api.versions.contains(&call.version)) {
            return response
                .with_error_code(ErrorCode::UNSUPPORTED_VERSION.0)
                .with_api_keys(this_api.map(advertise).collect());
        }
        if call.version >= 3
            && !(is_label(&request.client_software_name) && is_label(&request.client_software_version))
        {
            return response.with_error_code(ErrorCode::INVALID_REQUEST.0);
        }
        let listed = apis.iter().filter(|api| self.config.lists_security_apis || !is_of_security(api.key));
        let mut response = response.with_api_keys(listed.map(advertise).collect());
        response.api_keys.sort_by_key(|api| api.api_key);
        if call.version >= 3 {
            let image = self.controller.image();
            response.finalized_features_epoch = (image.end_offset() - 1).0;
            for (name, level) in image.features() {
                // mootlog cannot change a feature's level, so it supports only the level in force.
                let level = i16::try_from(level).unwrap_or(i16::MAX);
                let supported = SupportedFeatureKey::default().with_name(text(name));
                response.supported_features.push(supported.with_min_version(level).with_max_version(level));
                let finalized = FinalizedFeatureKey::default().with_name(text(name));
                response
                    .finalized_features
                    .push(finalized.with_min_version_level(level).with_max_version_level(level));
            }
        }
        response
    }
}

/// The two of SASL, the four of delegation tokens, and those of quotas and credentials.
fn is_of_security(api: ApiKey) -> bool {
    matches!(api as i16, 17 | 36 | 38..=41 | 48..=51)
}

fn advertise(api: &ServedApi) -> ApiVersion {
    // As in Kafka: librdkafka stops compressing, in silence, unless Produce v0 is listed (KAFKA-18659).
    let min = if api.key == ApiKey::Produce { 0 } else { *api.versions.start() };
    ApiVersion::default()
        .with_api_key(api.key as i16)
        .with_min_version(min)
        .with_max_version(*api.versions.end())
}

/// Letters and digits, with dots and dashes between them (KIP-511).
fn is_label(label: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    label.starts_with(plain)
        && label.ends_with(plain)
        && label.chars().all(|c| plain(c) || c == '.' || c == '-')
}
