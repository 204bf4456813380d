//! What the controller needs to know of settings: its own, and which changes to allow.

use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{ApiError, ErrorCode, NodeId, TopicName};
use mootlog_metadata::quorum::{ConfigSchema, ControllerConfig};
use mootlog_metadata::{ConfigResource, Configs};

use super::catalog::{self, Support};
use super::definition::{Definition, Kind};
use super::error::excerpt;
use super::{GroupView, SettingError, Settings, SettingsView, group, keys, topic};
use crate::Release;

/// The longest name of a setting that Kafka does not define.
const MAX_NAME_BYTES: usize = 1024;

impl Settings {
    /// The settings of controller `id`, which is one of `voters`.
    pub fn controller_config(&self, id: NodeId, voters: &[NodeId]) -> ControllerConfig {
        let topics = self.at_start().topic_defaults();
        let mut config = ControllerConfig::new(id, voters.iter().copied(), Arc::new(self.clone()));
        config.session_timeout = self.get(keys::BROKER_SESSION_TIMEOUT);
        config.election_tick = (self.get(keys::QUORUM_ELECTION_TIMEOUT) / 10).max(Duration::from_millis(1));
        config.min_insync_replicas = topics.min_insync_replicas();
        config.unclean_leader_election = topics.unclean_leader_election();
        config.obeys_unclean_setting = self.release.behaviour().obeys_unclean_setting;
        config.initial_features = self.release.initial_features();
        config.supported_features = self.release.supported_features();
        config.turns_off_unknown_features = self.release.quirks().turns_off_unknown_features;
        config.num_partitions = self.get(keys::NUM_PARTITIONS);
        config.default_replication_factor = self.get(keys::DEFAULT_REPLICATION_FACTOR);
        config.auto_leader_rebalance = self.get(keys::AUTO_LEADER_REBALANCE);
        config.leader_rebalance_interval = self.get(keys::LEADER_IMBALANCE_CHECK_INTERVAL);
        config.unclean_sweep_interval = self.get(keys::UNCLEAN_ELECTION_INTERVAL);
        config.delete_topic_enable = self.get(keys::DELETE_TOPIC_ENABLE);
        config.mutation_window =
            self.window(keys::CONTROLLER_QUOTA_SAMPLES, keys::CONTROLLER_QUOTA_SAMPLE).whole();
        config.snapshot_threshold_bytes = self.get(keys::METADATA_BYTES_BETWEEN_SNAPSHOTS);
        config
    }

    /// Refuses a topic's setting that a command may give under any release, but a client only under those that have it.
    pub fn check_from_client<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> Result<(), ApiError> {
        let (own, release) = (&topic::INTERNAL_SEGMENT_BYTES.definition, self.release);
        if own.is_later_than(release) && names.any(|name| name == own.name) {
            return Err(
                ErrorCode::INVALID_CONFIG.because(format!("Kafka {release} has no setting {}", own.name))
            );
        }
        Ok(())
    }
}

impl ConfigSchema for Settings {
    fn validate(&self, resource: &ConfigResource, configs: &Configs) -> Result<(), ApiError> {
        check_name(resource)?;
        let view = self.at_start();
        let (code, verdict) = match resource {
            ConfigResource::Topic(_) => (ErrorCode::INVALID_CONFIG, check_topic(view, configs)),
            ConfigResource::Group(_) => (ErrorCode::INVALID_CONFIG, check_group(view, configs)),
            ConfigResource::Broker(_) | ConfigResource::Cluster => {
                (ErrorCode::INVALID_REQUEST, check_broker(view, configs))
            }
            _ => return Err(ErrorCode::INVALID_REQUEST.because(format!("{resource} has no settings"))),
        };
        verdict.map_err(|error| code.because(error.to_string()))
    }

    fn list_default(&self, resource: &ConfigResource, key: &str) -> Option<String> {
        let definition = match resource {
            ConfigResource::Topic(_) => &topic::find(key)?.definition,
            ConfigResource::Broker(_) | ConfigResource::Cluster => catalog::find(key)?.0,
            _ => return None,
        };
        (definition.kind == Kind::List).then(|| definition.default_value().to_string())
    }
}

/// Refuses a topic or a group that cannot exist under its name.
pub fn check_name(resource: &ConfigResource) -> Result<(), ApiError> {
    match resource {
        ConfigResource::Topic(_) | ConfigResource::Group(_) if resource.name().is_empty() => {
            Err(ErrorCode::INVALID_REQUEST.because("only a broker resource may have an empty name"))
        }
        ConfigResource::Topic(name) => {
            TopicName::check(name).map_err(|reason| ErrorCode::INVALID_TOPIC_EXCEPTION.because(reason))
        }
        _ => Ok(()),
    }
}

/// Whether a setting that the metadata log accepts for `resource` changes anything.
pub fn has_effect(resource: &ConfigResource, name: &str) -> bool {
    match resource {
        ConfigResource::Topic(_) => topic::find(name).is_some_and(|setting| setting.has_effect),
        ConfigResource::Group(_) => {
            !name.starts_with("streams.") && group::ALL.iter().any(|it| it.name == name)
        }
        _ => catalog::find(name).is_some_and(|(_, support)| support == Support::Implemented),
    }
}

fn check_each(
    configs: &Configs,
    release: Release,
    known: impl Iterator<Item = &'static Definition> + Clone,
) -> Result<(), SettingError> {
    for (name, value) in configs {
        let found = known.clone().find(|definition| definition.name == name);
        if found.is_some_and(|definition| !definition.is_taken_by(release)) {
            return Err(SettingError::Conflict(format!("Kafka {release} has no setting {name}")));
        }
        let Some(definition) = found else {
            let known = known.filter(|definition| definition.is_in(release));
            let nearest = mootlog_base::nearest(name, known.map(|definition| definition.name));
            return Err(SettingError::Unknown { name: excerpt(name), nearest: nearest.unwrap_or_default() });
        };
        definition
            .of(release)
            .parse(value)
            .map_err(|expected| SettingError::invalid(definition.name, value, expected))?;
    }
    Ok(())
}

fn check_topic(view: SettingsView<'_>, configs: &Configs) -> Result<(), SettingError> {
    check_each(configs, view.settings.release, topic::ALL.iter().map(|setting| &setting.definition))?;
    view.topic_with(configs).check()
}

fn check_group(view: SettingsView<'_>, configs: &Configs) -> Result<(), SettingError> {
    check_each(configs, view.settings.release, group::ALL.iter())?;
    let own = GroupView { broker: view, own: configs };
    for it in group::BOUNDED.iter().filter(|it| configs.contains_key(it.own.name)) {
        let (value, min, max) =
            (own.value(it.own).long(), view.value(it.min).long(), view.value(it.max).long());
        if !(min..=max).contains(&value) {
            let expected = format!("from {min} to {max}, as {} and {} say", it.min.name, it.max.name);
            return Err(SettingError::invalid(it.own.name, &value.to_string(), expected));
        }
    }
    for [heartbeat, session] in &group::SESSIONS {
        let is_set = configs.contains_key(heartbeat.name) || configs.contains_key(session.name);
        if is_set && own.value(heartbeat).long() >= own.value(session).long() {
            return Err(SettingError::Conflict(format!(
                "{} must be less than {}",
                heartbeat.name, session.name
            )));
        }
    }
    Ok(())
}

fn check_broker(view: SettingsView<'_>, configs: &Configs) -> Result<(), SettingError> {
    for (name, value) in configs {
        if name.len() > MAX_NAME_BYTES {
            return Err(SettingError::Syntax(format!("a setting's name has at most {MAX_NAME_BYTES} bytes")));
        }
        let bare = catalog::unprefixed(name);
        match catalog::find(bare).filter(|(definition, _)| !definition.is_dropped_by(view.settings.release)) {
            Some((definition, _)) if !definition.dynamic || bare != name => {
                return Err(SettingError::Conflict(format!("{name} cannot change while the cluster runs")));
            }
            Some(_) => catalog::check(name, value, view.settings.release).map(drop)?,
            // Kafka stores a setting that it does not know, since it may belong to a plug-in.
            None => {}
        }
    }
    SettingsView { own: configs, ..view }.topic_defaults().check()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(resource: ConfigResource, settings: &str) -> ErrorCode {
        let pairs = settings.split(' ').filter_map(|setting| setting.split_once('='));
        let configs = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        Settings::for_brokers(3)
            .validate(&resource, &configs)
            .map_or_else(|error| error.code, |()| ErrorCode::NONE)
    }

    #[test]
    fn each_kind_of_resource_has_its_own_error() {
        let (topic, group) = (ConfigResource::Topic("t".into()), ConfigResource::Group("g".into()));
        for (resource, settings, expected) in [
            (
                &topic,
                "min.cleanable.dirty.ratio=NaN retention.ms=-1 cleanup.policy=compact,delete",
                ErrorCode::NONE,
            ),
            (&topic, "log.retention.ms=1", ErrorCode::INVALID_CONFIG),
            (&topic, "min.compaction.lag.ms=2 max.compaction.lag.ms=1", ErrorCode::INVALID_CONFIG),
            (&topic, "remote.storage.enable=true", ErrorCode::INVALID_CONFIG),
            (&ConfigResource::Topic("a b".into()), "", ErrorCode::INVALID_TOPIC_EXCEPTION),
            (&group, "consumer.session.timeout.ms=50000", ErrorCode::NONE),
            (&group, "consumer.session.timeout.ms=1000", ErrorCode::INVALID_CONFIG),
            (&ConfigResource::Cluster, "log.retention.ms=1 a.plug-in=1", ErrorCode::NONE),
            (&ConfigResource::Cluster, "log.retention.hours=1", ErrorCode::INVALID_REQUEST),
            (&ConfigResource::Cluster, "ssl.key.password=secret", ErrorCode::INVALID_REQUEST),
        ] {
            assert_eq!(verdict(resource.clone(), settings), expected, "{resource}: {settings}");
        }
    }
}
