//! Which value of a setting is in force.

use std::time::Duration;

use mootlog_base::{NodeId, PartitionIndex};
use mootlog_metadata::{ConfigResource, Configs, MetadataImage};
use mootlog_replica::ThrottledReplicas;
use mootlog_storage::{Codec, LogConfig, TimestampType};

use super::definition::{Definition, Value};
use super::keys::{self, Key};
use super::topic::{self, TopicSetting};
use super::{SettingError, Settings, group};
use crate::Release;

static NO_CONFIGS: Configs = Configs::new();

/// The settings in force on one node: its own dynamic ones, over the cluster's, over the static ones.
///
/// Each read searches and parses, so a hot path keeps what it read until the metadata's settings change.
#[derive(Clone, Copy, Debug)]
pub struct SettingsView<'a> {
    pub(super) settings: &'a Settings,
    pub(super) node: NodeId,
    pub(super) image: Option<&'a MetadataImage>,
    pub(super) own: &'a Configs,
    pub(super) cluster: &'a Configs,
}

/// The settings in force for one topic.
#[derive(Clone, Copy, Debug)]
pub struct TopicView<'a> {
    pub(super) broker: SettingsView<'a>,
    pub(super) own: &'a Configs,
}

/// The settings in force for one group.
#[derive(Clone, Copy, Debug)]
pub struct GroupView<'a> {
    pub(super) broker: SettingsView<'a>,
    pub(super) own: &'a Configs,
}

/// The value that `configs` holds for a setting. One that another program wrote and we cannot read counts as unset.
pub(super) fn lookup<'a>(configs: &'a Configs, definition: &Definition) -> Option<Value<'a>> {
    let text = configs.get(definition.name)?;
    // A value stays in force through an upgrade to a release that would not have taken it.
    definition.parse(text).or_else(|_| definition.of(Release::ALL[0]).parse(text)).ok()
}

fn configs_in<'a>(image: Option<&'a MetadataImage>, resource: &ConfigResource) -> &'a Configs {
    image.map_or(&NO_CONFIGS, |image| image.configs(resource))
}

impl<'a> SettingsView<'a> {
    pub(super) fn new(settings: &'a Settings, node: NodeId, image: Option<&'a MetadataImage>) -> Self {
        let own = configs_in(image, &ConfigResource::Broker(node));
        Self { settings, node, image, own, cluster: configs_in(image, &ConfigResource::Cluster) }
    }

    /// A broker setting's value.
    pub fn get<T>(&self, key: &Key<T>) -> T {
        (key.read)(self.value(&key.definition))
    }

    /// The settings of the topic with this name.
    pub fn topic(self, name: &str) -> TopicView<'a> {
        self.topic_with(configs_in(self.image, &ConfigResource::Topic(name.into())))
    }

    /// The settings of a topic that has none of its own.
    pub fn topic_defaults(self) -> TopicView<'a> {
        self.topic_with(&NO_CONFIGS)
    }

    /// The settings of a topic whose own are `configs`.
    pub fn topic_with(self, configs: &'a Configs) -> TopicView<'a> {
        TopicView { broker: self, own: configs }
    }

    /// The settings of the group with this id.
    pub fn group(self, id: &str) -> GroupView<'a> {
        GroupView { broker: self, own: configs_in(self.image, &ConfigResource::Group(id.into())) }
    }

    pub(super) fn value(&self, definition: &Definition) -> Value<'a> {
        let layers = [self.own, self.cluster, &self.settings.given, &self.settings.defaults];
        let layers = if definition.dynamic { &layers[..] } else { &layers[2..] };
        layers
            .iter()
            .find_map(|layer| lookup(layer, definition))
            .unwrap_or_else(|| definition.of(self.settings.release).default_value())
    }
}

impl<'a> TopicView<'a> {
    /// `min.insync.replicas`, which may exceed a partition's number of replicas.
    pub fn min_insync_replicas(&self) -> usize {
        self.value(topic::MIN_INSYNC_REPLICAS).size()
    }

    /// `unclean.leader.election.enable`
    pub fn unclean_leader_election(&self) -> bool {
        self.value(topic::UNCLEAN_ELECTION).flag()
    }

    /// `errors.deadletterqueue.group.enable`
    pub fn takes_dead_letters(&self) -> bool {
        self.value(topic::DEAD_LETTERS).flag()
    }

    /// `message.downconversion.enable`
    pub fn allows_down_conversion(&self) -> bool {
        self.value(topic::DOWN_CONVERSION).flag()
    }

    /// The replicas whose replication is throttled: as leaders, and as followers.
    pub fn throttled_replicas(&self) -> [ThrottledReplicas; 2] {
        [topic::THROTTLED_LEADERS, topic::THROTTLED_FOLLOWERS].map(|setting| {
            let value = self.value(setting);
            let read = |(index, id): (&str, &str)| {
                Some((PartitionIndex(index.parse().ok()?), NodeId(id.parse().ok()?)))
            };
            let mut replicas = Vec::from_iter(value.items().filter_map(|item| read(item.split_once(':')?)));
            replicas.sort();
            match value {
                Value::List("*") => ThrottledReplicas::All,
                _ if replicas.is_empty() => ThrottledReplicas::None,
                _ => ThrottledReplicas::Listed(replicas),
            }
        })
    }

    /// The settings that the topic's logs act on.
    pub fn log_config(&self) -> LogConfig {
        let bytes = |setting| self.value(setting).int().max(0).unsigned_abs();
        let span = |setting| match self.value(setting) {
            Value::Whole(i64::MAX) => Duration::MAX,
            value => value.millis(),
        };
        let policy = |word| self.value(topic::CLEANUP_POLICY).items().any(|item| item == word);
        let overridden = self.value(topic::INTERNAL_SEGMENT_BYTES).is_given();

        let mut config = LogConfig::default();
        config.segment_bytes =
            bytes(if overridden { topic::INTERNAL_SEGMENT_BYTES } else { topic::SEGMENT_BYTES });
        config.segment_age = span(topic::SEGMENT_AGE);
        config.segment_jitter = span(topic::SEGMENT_JITTER);
        config.segment_index_bytes = bytes(topic::SEGMENT_INDEX_BYTES);
        config.index_interval_bytes = bytes(topic::INDEX_INTERVAL_BYTES);
        config.retention = self.value(topic::RETENTION).limit();
        config.retention_bytes = self.value(topic::RETENTION_BYTES).long().try_into().ok();
        config.delete = policy("delete");
        config.compact = policy("compact");
        config.delete_retention = span(topic::DELETE_RETENTION);
        config.min_compaction_lag = span(topic::MIN_COMPACTION_LAG);
        config.max_compaction_lag = span(topic::MAX_COMPACTION_LAG);
        // No log's ratio exceeds NaN, and none exceeds 1, which `min` turns it into.
        config.min_cleanable_dirty_ratio = self.value(topic::MIN_CLEANABLE_RATIO).double().min(1.0);
        config.compression = self.codec();
        config.compression_levels.gzip = self.value(topic::GZIP_LEVEL).int();
        config.compression_levels.zstd = self.value(topic::ZSTD_LEVEL).int();
        config.max_message_bytes = bytes(topic::MAX_MESSAGE_BYTES);
        config.timestamp_type = match self.value(topic::TIMESTAMP_TYPE) {
            Value::Text("LogAppendTime") => TimestampType::LogAppendTime,
            _ => TimestampType::CreateTime,
        };
        let release = self.broker.settings.release;
        let either_way = Some(topic::TIMESTAMP_DIFFERENCE_MAX).filter(|it| it.definition.is_in(release));
        [config.timestamp_before_max, config.timestamp_after_max] =
            [topic::TIMESTAMP_BEFORE_MAX, topic::TIMESTAMP_AFTER_MAX].map(|setting| match span(setting) {
                Duration::MAX => either_way.map_or(Duration::MAX, span),
                limit => limit,
            });
        config.flush_messages = match self.value(topic::FLUSH_MESSAGES).long() {
            i64::MAX => u64::MAX,
            count => count.unsigned_abs(),
        };
        config.flush_interval = span(topic::FLUSH_INTERVAL);
        config.stable_offset_is_log_start = release.quirks().stable_offset_is_log_start;
        // A producer lasted as long as a transactional id, until it got a setting of its own (KIP-854).
        let own = keys::PRODUCER_ID_EXPIRATION;
        let is_shared =
            own.definition.is_later_than(release) && !self.broker.settings.given.contains_key(own.name());
        config.producer_id_expiration =
            self.broker.get(if is_shared { keys::TRANSACTIONAL_ID_EXPIRATION } else { own });
        config
    }

    fn codec(&self) -> Option<Codec> {
        match self.value(topic::COMPRESSION_TYPE) {
            Value::Text("uncompressed") => Some(Codec::None),
            Value::Text("gzip") => Some(Codec::Gzip),
            Value::Text("snappy") => Some(Codec::Snappy),
            Value::Text("lz4") => Some(Codec::Lz4),
            Value::Text("zstd") => Some(Codec::Zstd),
            _ => None,
        }
    }

    pub(super) fn value(&self, setting: &TopicSetting) -> Value<'a> {
        let inherited = || {
            let mut values =
                setting.synonyms.iter().map(|it| it.convert(setting, self.broker.value(&it.definition)));
            values.find(|value| *value != Value::Unset)
        };
        let own = lookup(self.own, &setting.definition);
        own.or_else(inherited).unwrap_or_else(|| setting.definition.default_value())
    }

    /// Whether the values in force hold together.
    pub(super) fn check(&self) -> Result<(), SettingError> {
        let (min, max) = (self.value(topic::MIN_COMPACTION_LAG), self.value(topic::MAX_COMPACTION_LAG));
        if min.long() > max.long() {
            let message = format!("min.compaction.lag.ms={min} may not exceed max.compaction.lag.ms={max}");
            return Err(SettingError::Conflict(message));
        }
        // Before tiered storage was released, Kafka stored this setting and did nothing about it.
        if self.value(topic::REMOTE_STORAGE).flag()
            && topic::REMOTE_STORAGE.definition.is_in(self.broker.settings.release)
        {
            let name = topic::REMOTE_STORAGE.definition.name.into();
            return Err(SettingError::NotImplemented { name, feature: "tiered storage" });
        }
        Ok(())
    }
}

impl<'a> GroupView<'a> {
    /// How often its members are told to send a heartbeat.
    pub fn heartbeat_interval(&self) -> Duration {
        self.value(&group::HEARTBEAT_INTERVAL).millis()
    }

    /// The least time between two of its target assignments.
    pub fn assignment_interval(&self) -> Duration {
        self.value(&group::ASSIGNMENT_INTERVAL).millis()
    }

    /// How long after its last heartbeat a member is removed.
    pub fn session_timeout(&self) -> Duration {
        self.value(&group::SESSION_TIMEOUT).millis()
    }

    pub(super) fn value(&self, setting: &Definition) -> Value<'a> {
        let inherited = || match group::BOUNDED.iter().find(|it| it.own.name == setting.name) {
            Some(bounded) => self.broker.value(bounded.default),
            None => setting.default_value(),
        };
        lookup(self.own, setting).unwrap_or_else(inherited)
    }
}
