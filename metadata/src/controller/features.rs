//! Finalises the levels of features: those of a new cluster, and later changes (KIP-584, KIP-778).

use mootlog_base::{ApiError, ErrorCode};

use super::Controller;
use super::request::{FeatureChange, FeatureUpdate};
use super::response::Outcomes;
use crate::ConfigResource;
use crate::change::MIN_INSYNC_REPLICAS;
use crate::features::{ELR_VERSION, KRAFT_VERSION, METADATA_VERSION};
use crate::record::{ConfigRecord, FeatureLevelRecord, SupportedFeature};

/// The levels of `metadata.version` that changed the log's records, and so cannot be gone back from.
const FORMAT_CHANGES: [i32; 15] = [1, 3, 5, 6, 7, 8, 11, 13, 14, 15, 17, 23, 30, 32, 33];
/// 4.0-IV1, whose records have room for eligible leader replicas.
const FIRST_WITH_ELR_RECORDS: i32 = 23;

impl Controller {
    pub(super) fn bootstrap(&mut self) {
        let features = self.config.initial_features.clone();
        self.write(features.into_iter().map(|(name, level)| FeatureLevelRecord { name: name.into(), level }));
        if self.image.rules().has_elr {
            self.share_min_isr();
        }
        self.journal.seal_as_transaction(Some("Bootstrap records"));
    }

    pub(super) fn update_features(
        &mut self,
        updates: &[FeatureUpdate],
        is_atomic: bool,
        validate_only: bool,
    ) -> Outcomes<String> {
        let of_metadata = updates.iter().find(|it| it.name == METADATA_VERSION);
        let metadata_version = of_metadata
            .filter(|it| self.check_update(it, it.level).is_ok())
            .map_or(self.image.feature_level(METADATA_VERSION), |it| it.level);
        let outcomes: Outcomes<String> =
            updates.iter().map(|it| (it.name.clone(), self.check_update(it, metadata_version))).collect();
        if validate_only || (is_atomic && outcomes.iter().any(|(_, outcome)| outcome.is_err())) {
            return outcomes;
        }
        for (FeatureUpdate { name, level, .. }, (_, outcome)) in updates.iter().zip(&outcomes) {
            if outcome.is_ok() && self.image.feature_level(name) != *level {
                if name == ELR_VERSION && *level > 0 {
                    self.share_min_isr();
                }
                self.write([FeatureLevelRecord { name: name.clone(), level: *level }]);
            }
        }
        outcomes
    }

    /// Refuses a broker that cannot run at the levels in force.
    pub(super) fn check_features(&self, supported: &[SupportedFeature]) -> Result<(), ApiError> {
        let mut features = self.image.features().filter(|_| !supported.is_empty());
        match features.find(|(name, level)| !SupportedFeature::levels_of(supported, name).contains(level)) {
            Some((name, level)) => {
                Err(ErrorCode::UNSUPPORTED_VERSION.because(format!("it cannot run at {name} {level}")))
            }
            None => Ok(()),
        }
    }

    /// `metadata_version` is the level that will be in force after the request.
    fn check_update(&self, update: &FeatureUpdate, metadata_version: i32) -> Result<(), ApiError> {
        let FeatureUpdate { name, level, change } = update;
        let (level, current) = (*level, self.image.feature_level(name));
        let refuse = |reason: String| {
            Err(ErrorCode::INVALID_UPDATE_VERSION
                .because(format!("{name} cannot be set to {level}: {reason}")))
        };
        self.lacking_support(name, level).map_or(Ok(()), refuse)?;
        let crosses_format = FORMAT_CHANGES.iter().any(|changed| (level + 1..=current).contains(changed));
        let is_unknown = self.config.supported_features.iter().all(|it| it.name != *name);
        let reason = match (name.as_str(), change) {
            _ if is_unknown && !self.config.turns_off_unknown_features => "there is no such feature".into(),
            (_, None) => "that is no kind of change".into(),
            (_, Some(FeatureChange::Upgrade)) if level < current => {
                format!("it is at {current}, so that is no upgrade")
            }
            (_, Some(FeatureChange::Downgrade)) if level > current => {
                format!("it is at {current}, so that is no downgrade")
            }
            (METADATA_VERSION, _) if crosses_format => "going back would lose metadata".into(),
            (KRAFT_VERSION, _) if level < current => "it cannot be lowered".into(),
            (ELR_VERSION, _) if level > 0 && metadata_version < FIRST_WITH_ELR_RECORDS => {
                format!("that needs {METADATA_VERSION} {FIRST_WITH_ELR_RECORDS} or higher")
            }
            _ => return Ok(()),
        };
        refuse(reason)
    }

    /// Names a node that cannot run at this level. A broker counts for as long as it is registered, even when down.
    fn lacking_support(&self, name: &str, level: i32) -> Option<String> {
        let brokers = self.image.brokers().filter(|it| !it.features.is_empty());
        let nodes = brokers.map(|it| ("broker", it.id, &it.features));
        nodes.chain([("controller", self.config.id, &self.config.supported_features)]).find_map(
            |(kind, id, supported)| {
                let levels = SupportedFeature::levels_of(supported, name);
                let (min, max) = (levels.start(), levels.end());
                (!levels.contains(&level)).then(|| format!("{kind} {id} supports only levels {min} to {max}"))
            },
        )
    }

    /// Eligible leader replicas need every broker to agree on `min.insync.replicas`, so it goes in the log.
    fn share_min_isr(&mut self) {
        let setters = self.image.all_configs().filter(|(resource, configs)| {
            matches!(resource, ConfigResource::Broker(_)) && configs.contains_key(MIN_INSYNC_REPLICAS)
        });
        let mut records =
            Vec::from_iter(setters.map(|(broker, _)| ConfigRecord::new(broker, MIN_INSYNC_REPLICAS, None)));
        if !self.image.configs(&ConfigResource::Cluster).contains_key(MIN_INSYNC_REPLICAS) {
            let min_isr = self.config.min_insync_replicas.to_string();
            records.push(ConfigRecord::new(&ConfigResource::Cluster, MIN_INSYNC_REPLICAS, Some(min_isr)));
        }
        self.write(records);
    }
}
