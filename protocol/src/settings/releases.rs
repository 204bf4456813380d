//! Which releases have which settings, and where a default or a rule was different.

use super::definition::{Definition, Rule};
use super::{Settings, catalog, keys};
use crate::Release::{self, *};

/// The first release to list each of these settings, of brokers, topics or groups.
const ADDED: &[(Release, &str)] = &[
    (
        V3_4,
        "\
        auto.include.jmx.reporter metadata.log.max.snapshot.interval.ms producer.id.expiration.ms \
        zookeeper.metadata.migration.enable",
    ),
    (
        V3_6,
        "\
        local.retention.bytes local.retention.ms log.local.retention.bytes log.local.retention.ms \
        log.message.timestamp.after.max.ms log.message.timestamp.before.max.ms message.timestamp.after.max.ms \
        message.timestamp.before.max.ms remote.log.manager.task.interval.ms remote.log.manager.thread.pool.size \
        remote.log.metadata.custom.metadata.max.bytes remote.log.metadata.manager.class.name \
        remote.log.metadata.manager.class.path remote.log.metadata.manager.impl.prefix \
        remote.log.metadata.manager.listener.name remote.log.reader.max.pending.tasks remote.log.reader.threads \
        remote.log.storage.manager.class.name remote.log.storage.manager.class.path \
        remote.log.storage.manager.impl.prefix remote.log.storage.system.enable remote.storage.enable \
        transaction.partition.verification.enable",
    ),
    (
        V3_7,
        "\
        eligible.leader.replicas.enable group.consumer.assignors group.consumer.heartbeat.interval.ms \
        group.consumer.max.heartbeat.interval.ms group.consumer.max.session.timeout.ms group.consumer.max.size \
        group.consumer.min.heartbeat.interval.ms group.consumer.min.session.timeout.ms \
        group.consumer.session.timeout.ms group.coordinator.rebalance.protocols group.coordinator.threads \
        remote.log.index.file.cache.total.size.bytes ssl.allow.dn.changes ssl.allow.san.changes telemetry.max.bytes",
    ),
    (
        V3_8,
        "\
        compression.gzip.level compression.lz4.level compression.zstd.level group.consumer.migration.policy \
        group.coordinator.append.linger.ms log.dir.failure.timeout.ms max.request.partition.size.limit \
        remote.fetch.max.wait.ms remote.log.manager.copy.max.bytes.per.second \
        remote.log.manager.copy.quota.window.num remote.log.manager.copy.quota.window.size.seconds \
        remote.log.manager.fetch.max.bytes.per.second remote.log.manager.fetch.quota.window.num \
        remote.log.manager.fetch.quota.window.size.seconds",
    ),
    (
        V3_9,
        "\
        alter.config.policy.kraft.compatibility.enable controller.quorum.bootstrap.servers \
        group.share.delivery.count.limit group.share.heartbeat.interval.ms group.share.max.groups \
        group.share.max.heartbeat.interval.ms group.share.max.record.lock.duration.ms \
        group.share.max.session.timeout.ms group.share.max.size group.share.min.heartbeat.interval.ms \
        group.share.min.record.lock.duration.ms group.share.min.session.timeout.ms \
        group.share.partition.max.record.locks group.share.record.lock.duration.ms group.share.session.timeout.ms \
        remote.log.copy.disable remote.log.delete.on.disable remote.log.manager.copier.thread.pool.size \
        remote.log.manager.expiration.thread.pool.size",
    ),
    (
        V4_0,
        "\
        add.partitions.to.txn.retry.backoff.max.ms add.partitions.to.txn.retry.backoff.ms \
        remote.list.offsets.request.timeout.ms share.coordinator.append.linger.ms share.coordinator.load.buffer.size \
        share.coordinator.snapshot.update.records.per.snapshot share.coordinator.state.topic.compression.codec \
        share.coordinator.state.topic.min.isr share.coordinator.state.topic.num.partitions \
        share.coordinator.state.topic.replication.factor share.coordinator.state.topic.segment.bytes \
        share.coordinator.threads share.coordinator.write.timeout.ms share.fetch.purgatory.purge.interval.requests",
    ),
    (
        V4_1,
        "\
        group.share.assignors group.share.max.share.sessions internal.segment.bytes share.isolation.level streams.heartbeat.interval.ms \
        streams.num.standby.replicas streams.session.timeout.ms \
        group.streams.heartbeat.interval.ms \
        group.streams.max.heartbeat.interval.ms group.streams.max.session.timeout.ms group.streams.max.size \
        group.streams.max.standby.replicas group.streams.min.heartbeat.interval.ms \
        group.streams.min.session.timeout.ms group.streams.num.standby.replicas group.streams.session.timeout.ms \
        sasl.oauthbearer.assertion.algorithm sasl.oauthbearer.assertion.claim.aud \
        sasl.oauthbearer.assertion.claim.exp.seconds sasl.oauthbearer.assertion.claim.iss \
        sasl.oauthbearer.assertion.claim.jti.include sasl.oauthbearer.assertion.claim.nbf.seconds \
        sasl.oauthbearer.assertion.claim.sub sasl.oauthbearer.assertion.file \
        sasl.oauthbearer.assertion.private.key.file sasl.oauthbearer.assertion.private.key.passphrase \
        sasl.oauthbearer.assertion.template.file sasl.oauthbearer.client.credentials.client.id \
        sasl.oauthbearer.client.credentials.client.secret sasl.oauthbearer.jwt.retriever.class \
        sasl.oauthbearer.jwt.validator.class sasl.oauthbearer.scope transaction.two.phase.commit.enable",
    ),
    (
        V4_2,
        "\
        config.providers controller.quorum.auto.join.enable group.streams.initial.rebalance.delay.ms \
        max.decompressed.message.bytes remote.log.manager.follower.thread.pool.size \
        streams.initial.rebalance.delay.ms",
    ),
    (
        V4_3,
        "\
        consumer.assignment.interval.ms controller.quorum.fetch.max.bytes controller.quorum.fetch.snapshot.max.bytes \
        cordoned.log.dirs follower.fetch.last.tiered.offset.enable group.consumer.assignment.interval.ms \
        group.consumer.max.assignment.interval.ms group.consumer.min.assignment.interval.ms \
        group.coordinator.background.threads group.coordinator.cached.buffer.max.bytes \
        group.streams.assignment.interval.ms group.streams.max.assignment.interval.ms \
        group.streams.min.assignment.interval.ms streams.assignment.interval.ms share.coordinator.cached.buffer.max.bytes \
        group.share.assignment.interval.ms group.share.max.assignment.interval.ms group.share.max.delivery.count.limit \
        group.share.max.partition.max.record.locks group.share.min.assignment.interval.ms \
        group.share.min.delivery.count.limit group.share.min.partition.max.record.locks share.assignment.interval.ms \
        share.delivery.count.limit share.partition.max.record.locks share.renew.acknowledge.enable",
    ),
    (
        V4_4,
        "\
        errors.deadletterqueue.auto.create.topics.enable errors.deadletterqueue.copy.record.enable \
        errors.deadletterqueue.group.enable errors.deadletterqueue.topic.name errors.deadletterqueue.topic.name.prefix \
        group.streams.assignors group.streams.rack.aware.assignment.tags \
        group.streams.topology.description.plugin.class log.remote.copy.lag.bytes log.remote.copy.lag.ms \
        remote.copy.lag.bytes remote.copy.lag.ms sasl.oauthbearer.allow.unverified.audience \
        sasl.oauthbearer.allow.unverified.issuer streams.assignor.name streams.rack.aware.assignment.tags",
    ),
];

/// The last release to have each of these.
const DROPPED: &[(Release, &str)] = &[
    (
        V3_9,
        "\
        alter.config.policy.kraft.compatibility.enable auto.include.jmx.reporter broker.id.generation.enable \
        control.plane.listener.name controlled.shutdown.max.retries controlled.shutdown.retry.backoff.ms \
        delegation.token.master.key eligible.leader.replicas.enable inter.broker.protocol.version \
        leader.imbalance.per.broker.percentage log.message.downconversion.enable log.message.format.version \
        log.message.timestamp.difference.max.ms message.downconversion.enable message.format.version \
        message.timestamp.difference.max.ms offsets.commit.required.acks password.encoder.cipher.algorithm \
        password.encoder.iterations password.encoder.key.length password.encoder.keyfactory.algorithm \
        password.encoder.old.secret password.encoder.secret reserved.broker.max.id zookeeper.clientCnxnSocket \
        zookeeper.connect zookeeper.connection.timeout.ms zookeeper.max.in.flight.requests \
        zookeeper.metadata.migration.enable zookeeper.session.timeout.ms zookeeper.set.acl \
        zookeeper.ssl.cipher.suites zookeeper.ssl.client.enable zookeeper.ssl.crl.enable \
        zookeeper.ssl.enabled.protocols zookeeper.ssl.endpoint.identification.algorithm \
        zookeeper.ssl.keystore.location zookeeper.ssl.keystore.password zookeeper.ssl.keystore.type \
        zookeeper.ssl.ocsp.enable zookeeper.ssl.protocol zookeeper.ssl.truststore.location \
        zookeeper.ssl.truststore.password zookeeper.ssl.truststore.type",
    ),
    (
        V4_0,
        "\
        group.share.max.groups",
    ),
];

/// The settings of topics that a release takes before it lists them. Only commands may give it the first.
const ALWAYS_TAKEN: [&str; 4] =
    ["internal.segment.bytes", "local.retention.bytes", "local.retention.ms", "remote.storage.enable"];

/// A setting's default up to and including a release, the oldest first.
const EARLIER_DEFAULTS: &[(&str, Release, &str)] = &[
    ("group.consumer.migration.policy", V3_9, "disabled"),
    ("group.coordinator.rebalance.protocols", V3_9, "classic"),
    ("group.coordinator.rebalance.protocols", V4_0, "classic,consumer"),
    ("inter.broker.protocol.version", V3_3, "3.3-IV3"),
    ("inter.broker.protocol.version", V3_4, "3.4-IV0"),
    ("inter.broker.protocol.version", V3_5, "3.5-IV2"),
    ("inter.broker.protocol.version", V3_6, "3.6-IV2"),
    ("inter.broker.protocol.version", V3_7, "3.7-IV4"),
    ("inter.broker.protocol.version", V3_8, "3.8-IV0"),
    ("log.message.timestamp.after.max.ms", V3_9, "9223372036854775807"),
    ("message.timestamp.after.max.ms", V3_9, "9223372036854775807"),
];

/// A setting's default from a release on. Kafka's protocols still include `streams`, which mootlog has off.
const LATER_DEFAULTS: &[(&str, Release, &str)] = &[
    ("group.coordinator.append.linger.ms", V4_2, "-1"),
    ("group.coordinator.rebalance.protocols", V4_2, "classic,consumer"),
    ("share.coordinator.append.linger.ms", V4_2, "-1"),
];

/// The last release in which each of these may be as small as a record's overhead.
const SMALL_SEGMENTS: [(&str, Release); 2] = [("log.segment.bytes", V3_9), ("segment.bytes", V4_0)];
const RECORD_OVERHEAD_BYTES: i64 = 14;

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|it| it == name)
}

impl Definition {
    /// Whether `release` came before it.
    pub(super) fn is_later_than(&self, release: Release) -> bool {
        ADDED.iter().any(|(first, names)| release < *first && lists(names, self.name))
    }

    /// Whether `release` has dropped it.
    pub(super) fn is_dropped_by(&self, release: Release) -> bool {
        DROPPED.iter().any(|(last, names)| *last < release && lists(names, self.name))
    }

    pub(super) fn is_in(&self, release: Release) -> bool {
        !self.is_later_than(release) && !self.is_dropped_by(release)
    }

    pub(super) fn is_taken_by(&self, release: Release) -> bool {
        self.is_in(release) || ALWAYS_TAKEN.contains(&self.name)
    }

    /// It, with the default and the rule that it has in `release`.
    pub(super) fn of(mut self, release: Release) -> Self {
        let earlier = EARLIER_DEFAULTS.iter().find(|(name, last, _)| release <= *last && *name == self.name);
        let later = LATER_DEFAULTS.iter().find(|(name, first, _)| *first <= release && *name == self.name);
        self.default = earlier.or(later).map(|(.., default)| *default).or(self.default);
        if SMALL_SEGMENTS.iter().any(|(name, last)| release <= *last && *name == self.name) {
            self.rule = Rule::AtLeast(RECORD_OVERHEAD_BYTES);
        }
        self
    }
}

impl Settings {
    /// The settings that the release has dropped, or that ask for what it cannot do. Others that came later work all the same.
    pub(super) fn beyond_release(&self) -> impl Iterator<Item = String> {
        let (behaviour, protocols) = (self.release.behaviour(), keys::GROUP_PROTOCOLS);
        let wants = |protocol: &str| self.get(protocols).iter().any(|it| it == protocol);
        let interval = keys::CONSUMER_ASSIGNMENT_INTERVAL;
        let is_dropped =
            |name: &str| catalog::find(name).is_some_and(|(it, _)| it.is_dropped_by(self.release));
        let streams = (wants("streams") && behaviour.has_streams_groups)
            .then(|| format!("streams in {}", protocols.name()));
        let is_of_share_groups =
            |name: &&String| name.starts_with("group.share.") || name.starts_with("share.");
        let share = self.given.keys().filter(is_of_share_groups).filter(move |_| !behaviour.has_share_groups);
        let verification = keys::TRANSACTION_PARTITION_VERIFICATION;
        [
            (protocols.name(), wants("consumer") && !behaviour.has_new_group_coordinator),
            (interval.name(), !self.get(interval).is_zero() && !behaviour.assigns_at_intervals),
            (verification.name(), self.get(verification) && !behaviour.verifies_writes),
        ]
        .into_iter()
        .filter_map(|(name, is_beyond)| (is_beyond && self.given.contains_key(name)).then_some(name))
        .chain(share.map(String::as_str))
        .map(|name| format!("{name} in Kafka {}", self.release))
        .chain(streams)
        .chain(self.given.keys().filter(move |name| is_dropped(name)).cloned())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use mootlog_metadata::ConfigResource;
    use mootlog_metadata::quorum::ConfigSchema;

    use super::super::{SettingEffect, group, topic};
    use super::*;

    #[test]
    fn the_tables_name_only_settings_that_exist() {
        let listed = ADDED.iter().chain(DROPPED).flat_map(|(_, names)| names.split(' '));
        for name in listed.chain(EARLIER_DEFAULTS.iter().chain(LATER_DEFAULTS).map(|it| it.0)) {
            let is_of_groups = group::ALL.iter().any(|it| it.name == name);
            assert!(is_of_groups || catalog::find(name).is_some() || topic::find(name).is_some(), "{name}");
        }
    }

    /// The counts are those of the settings that each release's `KafkaConfig` defines and does not call internal,
    /// but for `group.consumer.migration.policy`, which 3.9 alone hides.
    #[test]
    fn a_broker_lists_as_many_settings_as_kafka() {
        let listed = |release: &Release| {
            Settings::new(*release, 3).at_start().describe_broker(Default::default()).len()
        };
        assert_eq!(
            Vec::from_iter(Release::ALL.iter().map(listed)),
            [248, 252, 252, 270, 285, 299, 316, 289, 316, 321, 341, 350]
        );
    }

    #[test]
    fn a_topic_takes_the_settings_of_its_release() {
        for (name, value, expected) in [
            ("segment.bytes", "14", [true, true, false]),
            ("message.format.version", "2.8-IV1", [true, true, false]),
            ("message.timestamp.after.max.ms", "1", [false, true, true]),
        ] {
            let (topic, configs) = (ConfigResource::Topic("t".into()), [(name.into(), value.into())].into());
            let takes = [V3_5, V3_9, V4_1].map(|it| Settings::new(it, 3).validate(&topic, &configs).is_ok());
            assert_eq!(takes, expected, "{name}");
        }
    }

    #[test]
    fn a_release_without_share_groups_says_that_it_ignores_their_settings() {
        let ignored = [V4_0, V4_1].map(|release| {
            let mut settings = Settings::new(release, 3);
            assert_eq!(settings.set("group.share.max.size", "5"), Ok(SettingEffect::Applied));
            settings.unused()
        });
        assert_eq!(ignored, [vec!["group.share.max.size in Kafka 4.0"], vec![]]);
    }

    #[test]
    fn the_limit_on_timestamps_follows_the_release() {
        let limits = |settings: &Settings| {
            let config = settings.at_start().topic_defaults().log_config();
            [config.timestamp_before_max, config.timestamp_after_max]
        };
        let (mut settings, name) = (Settings::new(V3_9, 3), "log.message.timestamp.difference.max.ms");
        assert_eq!(limits(&settings), [Duration::MAX; 2]);
        assert_eq!(settings.set(name, "5000"), Ok(SettingEffect::Applied));
        assert_eq!(limits(&settings), [Duration::from_secs(5); 2]);
        assert_eq!(limits(&settings.read_by(V4_0)), [Duration::MAX, Duration::from_secs(3600)]);
        assert!(matches!(settings.read_by(V4_0).set(name, "5000"), Ok(SettingEffect::Ignored(_))));
    }

    #[test]
    fn a_setting_for_what_the_release_cannot_do_is_reported() {
        let mut settings = Settings::new(V3_5, 3);
        let file = "transaction.partition.verification.enable=true\ngroup.coordinator.rebalance.protocols=classic,consumer";
        settings.set_properties(file.as_bytes()).unwrap();
        assert_eq!((settings.unused().len(), settings.read_by(V4_0).unused().len()), (2, 0));
    }
}
