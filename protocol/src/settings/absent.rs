//! The broker settings of Kafka's that mootlog does not act on, and why.

use super::definition::Definition;

/// Settings that share one reason, which is also their documentation.
#[derive(Debug)]
pub(super) struct Family {
    pub(super) reason: &'static str,
    pub(super) settings: &'static [Definition],
}

macro_rules! families {
    ($($reason:literal { $($name:literal $kind:ident $default:literal $($flag:ident)*,)* })*) => {
        &[$(Family {
            reason: $reason,
            settings: &[$({
                use $crate::settings::definition::{Definition, Kind, Rule};
                Definition::new($name, Kind::$kind, $default, Rule::Any, $reason)$(.$flag())*
            }),*],
        }),*]
    };
}

pub(super) use families;

/// These mean nothing here. They are accepted, and the user is told.
pub(super) const INERT: &[Family] = families! {
    "mootlog names and connects its own nodes" {
        "broker.id" Int "-1",
        "controller.quorum.auto.join.enable" Boolean "false",
        "controller.quorum.bootstrap.servers" List "",
        "controller.quorum.voters" List "",
        "early.start.listeners" Text "",
        "inter.broker.listener.name" Text "",
        "node.id" Int "",
        "process.roles" List "",
        "sasl.mechanism.controller.protocol" Text "GSSAPI",
        "sasl.mechanism.inter.broker.protocol" Text "GSSAPI",
        "security.inter.broker.protocol" Text "PLAINTEXT",
        "ssl.endpoint.identification.algorithm" Text "https",
    }
    "mootlog's TLS is not Java's" {
        "security.providers" Text "",
        "ssl.allow.dn.changes" Boolean "false",
        "ssl.allow.san.changes" Boolean "false",
        "ssl.keymanager.algorithm" Text "SunX509",
        "ssl.protocol" Text "TLSv1.3",
        "ssl.provider" Text "",
        "ssl.secure.random.implementation" Text "",
        "ssl.trustmanager.algorithm" Text "PKIX",
    }
    "`--data-dir` says where data goes" {
        "log.dir" Text "/tmp/kafka-logs",
        "log.dirs" Text "",
        "metadata.log.dir" Text "",
    }
    "mootlog has no thread pools or request queues" {
        "background.threads" Int "10" dynamic,
        "delete.records.purgatory.purge.interval.requests" Int "1",
        "fetch.purgatory.purge.interval.requests" Int "1000",
        "group.coordinator.background.threads" Int "2",
        "group.coordinator.threads" Int "4",
        "log.cleaner.threads" Int "1" dynamic,
        "num.io.threads" Int "8" dynamic,
        "num.network.threads" Int "3" dynamic,
        "num.recovery.threads.per.data.dir" Int "2" dynamic,
        "num.replica.alter.log.dirs.threads" Int "",
        "num.replica.fetchers" Int "1" dynamic,
        "producer.purgatory.purge.interval.requests" Int "1000",
        "queued.max.request.bytes" Long "-1",
        "queued.max.requests" Int "500",
    }
    "mootlog sizes its own buffers" {
        "controller.quorum.fetch.max.bytes" Int "1048576",
        "controller.quorum.fetch.snapshot.max.bytes" Int "1048576",
        "group.coordinator.cached.buffer.max.bytes" Int "1048588" dynamic,
        "log.cleaner.dedupe.buffer.size" Long "134217728" dynamic,
        "log.cleaner.io.buffer.load.factor" Double "0.9" dynamic,
        "log.cleaner.io.buffer.size" Int "524288" dynamic,
        "offsets.load.buffer.size" Int "5242880",
        "replica.socket.receive.buffer.bytes" Int "65536",
        "socket.listen.backlog.size" Int "50",
        "socket.receive.buffer.bytes" Int "102400",
        "socket.send.buffer.bytes" Int "102400",
        "transaction.state.log.load.buffer.size" Int "5242880",
    }
    "mootlog has no JMX or metrics reporters" {
        "controller.performance.always.log.threshold.ms" Long "2000" hidden,
        "controller.performance.sample.period.ms" Long "60000" hidden,
        "kafka.metrics.polling.interval.secs" Int "10",
        "kafka.metrics.reporters" List "",
        "metric.reporters" List "org.apache.kafka.common.metrics.JmxReporter" dynamic,
        "metrics.num.samples" Int "2",
        "metrics.recording.level" Text "INFO",
        "metrics.sample.window.ms" Long "30000",
        "telemetry.max.bytes" Int "1048576",
    }
    "a broker has one log directory, and its cleaner takes no time" {
        "alter.log.dirs.replication.quota.window.num" Int "11",
        "alter.log.dirs.replication.quota.window.size.seconds" Int "1",
        "log.cleaner.io.max.bytes.per.second" Double "1.7976931348623157E308" dynamic,
        "replica.alter.log.dirs.io.max.bytes.per.second" Long "9223372036854775807" dynamic hidden unsigned,
    }
    "internal topics are not compressed" {
        "offsets.topic.compression.codec" Int "0",
    }
    "the metadata log is trimmed at each snapshot" {
        "internal.metadata.delete.delay.millis" Long "60000" hidden,
        "internal.metadata.log.segment.bytes" Int "" hidden,
        "internal.metadata.max.batch.size.in.bytes" Int "8388608" hidden,
        "internal.metadata.max.fetch.size.in.bytes" Int "8388608" hidden,
        "metadata.log.max.snapshot.interval.ms" Long "3600000",
        "metadata.log.segment.bytes" Int "1073741824",
        "metadata.log.segment.ms" Long "604800000",
        "metadata.max.idle.interval.ms" Int "500",
        "metadata.max.retention.bytes" Long "104857600",
        "metadata.max.retention.ms" Long "604800000",
    }
    "mootlog paces this by itself" {
        "add.partitions.to.txn.retry.backoff.max.ms" Int "100",
        "add.partitions.to.txn.retry.backoff.ms" Int "20",
        "controller.quorum.append.linger.ms" Int "25",
        "controller.quorum.election.backoff.max.ms" Int "1000",
        "controller.quorum.fetch.timeout.ms" Int "2000",
        "controller.quorum.request.timeout.ms" Int "2000",
        "controller.quorum.retry.backoff.ms" Int "20",
        "controller.socket.timeout.ms" Int "30000",
        "group.consumer.regex.refresh.interval.ms" Int "600000" hidden,
        "group.coordinator.append.linger.ms" Int "5",
        "initial.broker.registration.timeout.ms" Int "60000",
        "log.dir.failure.timeout.ms" Long "30000",
        "log.flush.offset.checkpoint.interval.ms" Int "60000",
        "log.flush.start.offset.checkpoint.interval.ms" Int "60000",
        "replica.fetch.min.bytes" Int "1",
        "request.timeout.ms" Int "30000",
        "server.max.startup.time.ms" Long "9223372036854775807" hidden,
        "socket.connection.setup.timeout.max.ms" Long "30000",
        "socket.connection.setup.timeout.ms" Long "10000",
    }
};

/// These switch on what mootlog lacks, so any value but the default is an error. The reason names the feature.
pub(super) const SWITCHES: &[Family] = families! {
    "plug-ins for logins, TLS or quotas" {
        "client.quota.callback.class" Class "",
        "principal.builder.class" Class "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
        "sasl.server.callback.handler.class" Class "",
        "ssl.engine.factory.class" Class "",
    }
    "cordoned log directories" {
        "cordoned.log.dirs" List "" dynamic,
    }
    "policy classes" {
        "alter.config.policy.class.name" Class "",
        "create.topic.policy.class.name" Class "",
    }
    "tiered storage" {
        "remote.log.storage.system.enable" Boolean "false",
    }
    "early access to share groups, which come with `--kafka-version 4.2`" {
        "group.share.enable" Boolean "false" hidden,
    }
    "two-phase commit" {
        "transaction.two.phase.commit.enable" Boolean "false",
    }
    "unstable APIs and features" {
        "unstable.api.versions.enable" Boolean "false" hidden,
        "unstable.feature.versions.enable" Boolean "false" hidden,
    }
};

/// Further inert settings, whose values are not checked, and why they are inert. Real files hold many of them.
///
/// A name that ends in a dot stands for all that begin with it.
pub(super) const INERT_PREFIXES: &[(&str, &str)] = &[
    ("sasl.login.", "mootlog names and connects its own nodes"),
    ("sasl.kerberos.", "Kerberos is off"),
    ("sasl.oauthbearer.", "OAUTHBEARER takes only unsigned tokens"),
    ("delegation.token.", "delegation tokens are off"),
    ("remote.", "tiered storage is off"),
    ("share.", "mootlog's share groups have no use for it"),
    ("group.share.", "mootlog's share groups have no use for it"),
    ("group.streams.", "streams groups are off"),
    ("config.providers.", "mootlog loads no plug-ins"),
    ("confluent.", "it is not Apache Kafka's"),
    ("zookeeper.", DROPPED),
    ("advertised.host.name", DROPPED),
    ("advertised.port", DROPPED),
    ("controller.message.queue.size", DROPPED),
    ("group.coordinator.new.enable", DROPPED),
    ("host.name", DROPPED),
    ("log.cleanup.interval.mins", DROPPED),
    ("metadata.log.segment.min.bytes", DROPPED),
    ("password.encoder.", DROPPED),
    ("port", DROPPED),
    ("quota.consumer.default", DROPPED),
    ("quota.producer.default", DROPPED),
    ("replica.lag.max.messages", DROPPED),
];

pub(super) const DROPPED: &str = "Kafka has dropped it";
