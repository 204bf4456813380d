//! ApiVersions.

use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use mootlog_base::ErrorCode;
use mootlog_metadata::record::SupportedFeature;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{ServedApi, text};

use crate::Listing;
use crate::api::Services;

impl Services {
    pub(super) fn api_versions(&self, call: &Call, request: &ApiVersionsRequest) -> ApiVersionsResponse {
        let (apis, response) = (self.config.release().apis(), ApiVersionsResponse::default());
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
        // A client that names the node which it expects has found another at that address (KIP-1242).
        match (&request.cluster_id, request.node_id) {
            (None, -1) => {}
            (None, _) | (Some(_), -1) => return response.with_error_code(ErrorCode::INVALID_REQUEST.0),
            (Some(cluster), node)
                if node == self.id.0 && **cluster == *self.config.cluster_id.to_string() => {}
            (Some(_), _) => return response.with_error_code(ErrorCode::REBOOTSTRAP_REQUIRED.0),
        }
        let listed = apis.iter().filter(|api| is_listed(api.key, self.config.listing));
        let mut response = response.with_api_keys(listed.map(advertise).collect());
        response.api_keys.sort_by_key(|api| api.api_key);
        if call.version >= 3 {
            let image = self.controller.image();
            response.finalized_features_epoch = (image.end_offset() - 1).0;
            response.supported_features = self.supported_features(call.version);
            response.finalized_features = Vec::from_iter(image.features().map(|(name, level)| {
                let finalized = FinalizedFeatureKey::default().with_name(text(name));
                finalized.with_min_version_level(short(level)).with_max_version_level(short(level))
            }));
        }
        response
    }

    fn supported_features(&self, version: i16) -> Vec<SupportedFeatureKey> {
        let in_force = |(name, level)| SupportedFeature::new(name, level..=level);
        let supported = match self.config.listing {
            Listing::Whole => self.config.release().supported_features(),
            Listing::WithoutSecurity | Listing::Implemented => {
                self.controller.image().features().map(in_force).collect()
            }
        };
        // Clients that ask below version 4 cannot read a range that starts at 0 (KAFKA-17011).
        let readable = supported.iter().filter(|it| it.min > 0 || version >= 4);
        Vec::from_iter(readable.map(|it| {
            let key = SupportedFeatureKey::default().with_name(text(&it.name));
            key.with_min_version(short(it.min)).with_max_version(short(it.max))
        }))
    }
}

fn short(level: i32) -> i16 {
    level.try_into().unwrap_or(i16::MAX)
}

fn is_listed(api: ApiKey, listing: Listing) -> bool {
    // The two of SASL, the four of delegation tokens, and those of quotas and credentials.
    let is_of_security = matches!(api as i16, 17 | 36 | 38..=41 | 48..=51);
    // AlterReplicaLogDirs, UpdateFeatures, and those of share groups and voters.
    let came_later = matches!(api as i16, 34 | 57 | 76..);
    match listing {
        Listing::WithoutSecurity => !is_of_security && !came_later,
        Listing::Implemented => !came_later,
        Listing::Whole => true,
    }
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
