//! UpdateFeatures.

use std::collections::BTreeMap;

use kafka_protocol::messages::update_features_response::UpdatableFeatureResult;
use kafka_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};
use mootlog_metadata::quorum::{ControllerRequest, FeatureChange, FeatureUpdate};
use mootlog_protocol::wire::text;

use super::Context;
use super::forward::{Step, payload, with_status};

pub(crate) fn update(request: &UpdateFeaturesRequest, context: &Context<'_>) -> Step {
    // As in Kafka, the last mention of a feature counts, and the flag by which version 0 allows a downgrade does not.
    let by_name = BTreeMap::from_iter(request.feature_updates.iter().map(|it| (it.feature.as_str(), it)));
    let updates = by_name.into_iter().map(|(name, update)| {
        let change = match update.upgrade_type {
            1 => Some(FeatureChange::Upgrade),
            2 | 3 => Some(FeatureChange::Downgrade),
            _ => None,
        };
        FeatureUpdate { name: name.into(), level: update.max_version_level.into(), change }
    });
    let is_atomic = context.settings.release().behaviour().updates_features_atomically;
    let ask = ControllerRequest::UpdateFeatures {
        updates: updates.collect(),
        is_atomic,
        validate_only: request.validate_only,
    };
    Step::ask(ask, Some(request.timeout_ms), move |answer, context| {
        let outcomes = payload!(answer, UpdateFeatures).and_then(|outcomes| {
            let refusal = outcomes.iter().find_map(|(_, outcome)| outcome.clone().err());
            refusal.filter(|_| is_atomic).map_or(Ok(outcomes), Err)
        });
        let results = outcomes.iter().flatten().filter(|_| context.version < 2);
        let results =
            results.map(|(name, it)| with_status!(UpdatableFeatureResult, it).with_feature(text(name)));
        with_status!(UpdateFeaturesResponse, &outcomes).with_results(results.collect())
    })
}
