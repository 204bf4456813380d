//! The broker settings that mootlog implements, each with the type in which it is read.
//!
//! Those that only give topics their defaults are defined with the topic settings.

use std::time::Duration;

use super::definition::Kind::{Boolean, Int, List, Long, Password, Short, Text};
use super::definition::Rule::{Any, AtLeast, Between, Custom, OneOf, OneOfAnyCase};
use super::definition::{Definition, Value};
use super::{limits, principals};

/// Names a broker setting whose value is a `T`.
#[derive(Debug)]
pub struct Key<T> {
    pub(super) definition: Definition,
    pub(super) read: fn(Value<'_>) -> T,
}

impl<T> Key<T> {
    /// The name that Kafka gives the setting.
    pub const fn name(&self) -> &'static str {
        self.definition.name
    }
}

macro_rules! keys {
    ($(
        #[doc = $doc:literal]
        $key:ident: $type:ty = $read:ident($name:literal, $kind:ident, $default:literal, $rule:expr)$(.$flag:ident())*;
    )*) => {
        $(
            #[doc = $doc]
            #[doc = concat!("\n\nKafka's `", $name, "`.")]
            pub const $key: &Key<$type> = &Key {
                definition: Definition::new($name, $kind, $default, $rule, $doc.trim_ascii())$(.$flag())*,
                read: |value| value.$read(),
            };
        )*

        pub(super) const IMPLEMENTED: &[Definition] = &[$($key.definition),*];

        #[cfg(test)]
        pub(super) const IDENTIFIERS: &[&str] = &[$(stringify!($key)),*];

        #[test]
        fn every_default_has_the_type_of_its_key() {
            $(let _: $type = ($key.read)($key.definition.default_value());)*
        }
    };
}

const RACK_AWARE: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

/// The one authorizer that `authorizer.class.name` can name.
pub const STANDARD_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
const STORE_TYPES: &[&str] = &["PEM", "PKCS12", "JKS"];
const ASSIGNORS: &[&str] = &[
    "uniform",
    "range",
    "org.apache.kafka.coordinator.group.assignor.UniformAssignor",
    "org.apache.kafka.coordinator.group.assignor.RangeAssignor",
];

keys! {
    // Topics.

    /// How many partitions a topic gets when its creator does not say.
    NUM_PARTITIONS: i32 = int("num.partitions", Int, "1", AtLeast(1));
    /// How many replicas a topic gets when its creator does not say.
    DEFAULT_REPLICATION_FACTOR: i16 = short("default.replication.factor", Int, "1", Between(1, 32767));
    /// Whether a Metadata request may create the topics that it names.
    AUTO_CREATE_TOPICS: bool = flag("auto.create.topics.enable", Boolean, "true", Any);
    /// Whether topics may be deleted.
    DELETE_TOPIC_ENABLE: bool = flag("delete.topic.enable", Boolean, "true", Any);

    // Replication.

    /// How long a follower may stay behind before it leaves the ISR.
    REPLICA_LAG_TIME_MAX: Duration = millis("replica.lag.time.max.ms", Long, "30000", AtLeast(1));
    /// How long a leader holds a follower's fetch that finds nothing.
    REPLICA_FETCH_WAIT_MAX: Duration = period("replica.fetch.wait.max.ms", Int, "500", AtLeast(0));
    /// How many bytes a follower asks for from one partition.
    REPLICA_FETCH_MAX_BYTES: usize = size("replica.fetch.max.bytes", Int, "1048576", AtLeast(0));
    /// How many bytes a follower asks for in one fetch.
    REPLICA_FETCH_RESPONSE_MAX_BYTES: usize =
        size("replica.fetch.response.max.bytes", Int, "10485760", AtLeast(0));
    /// How long a follower waits after a failed fetch.
    REPLICA_FETCH_BACKOFF: Duration = period("replica.fetch.backoff.ms", Int, "1000", AtLeast(0));
    /// How long a follower waits for its leader's answer.
    REPLICA_SOCKET_TIMEOUT: Duration = millis("replica.socket.timeout.ms", Int, "30000", AtLeast(1));
    /// How often high watermarks are written to disk.
    HIGH_WATERMARK_CHECKPOINT_INTERVAL: Duration =
        period("replica.high.watermark.checkpoint.interval.ms", Long, "5000", AtLeast(1));
    /// Kafka's rack-aware selector, if named here, sends a consumer to a replica in its own rack.
    RACK_AWARE_REPLICA_SELECTOR: bool = is_given("replica.selector.class", Text, "", OneOf(&[RACK_AWARE, ""]));
    /// The brokers' racks. Several, separated by commas, are dealt out to the brokers in turn.
    BROKER_RACK: String = to_string("broker.rack", Text, "", Any);

    // Clients.

    /// Where broker 1 listens; each further broker takes the next ports.
    LISTENERS: String = to_string("listeners", Text, "", Any);
    /// The addresses that broker 1 gives to clients; each further broker gives the next ports.
    ADVERTISED_LISTENERS: String = to_string("advertised.listeners", Text, "", Any);
    /// The listeners that are for controllers, and so are not opened.
    CONTROLLER_LISTENER_NAMES: String = to_string("controller.listener.names", Text, "", Any);
    /// Each listener's protocol: PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.
    LISTENER_PROTOCOLS: String = to_string("listener.security.protocol.map", Text, "", Any);
    /// The most bytes of records in one Fetch response.
    FETCH_MAX_BYTES: usize = size("fetch.max.bytes", Int, "57671680", AtLeast(1024));
    /// How many fetch sessions a broker keeps.
    FETCH_SESSION_SLOTS: usize = size("max.incremental.fetch.session.cache.slots", Int, "1000", AtLeast(0));
    /// The largest request; a larger one closes its connection.
    SOCKET_REQUEST_MAX_BYTES: usize = size("socket.request.max.bytes", Int, "104857600", AtLeast(1));
    /// How many client connections a broker holds at once.
    MAX_CONNECTIONS: usize = size("max.connections", Int, "2147483647", AtLeast(0)).dynamic().per_listener();
    /// How many of them come from one address.
    MAX_CONNECTIONS_PER_IP: usize = size("max.connections.per.ip", Int, "2147483647", AtLeast(0)).dynamic();
    /// Other limits for some addresses, such as `127.0.0.1:200`.
    MAX_CONNECTIONS_PER_IP_OVERRIDES: String =
        to_string("max.connections.per.ip.overrides", Text, "", Custom(limits::check_overrides)).dynamic();
    /// How many connections a second a broker takes before it makes new ones wait.
    MAX_CONNECTION_CREATION_RATE: Option<f64> =
        rate("max.connection.creation.rate", Int, "2147483647", AtLeast(0)).dynamic().per_listener();
    /// How long a client's connection stays open without traffic; -1 for ever. `advance` counts only if this is set.
    CONNECTIONS_MAX_IDLE: Option<Duration> = limit("connections.max.idle.ms", Long, "600000", Any);
    /// The most partitions in one page of DescribeTopicPartitions.
    MAX_REQUEST_PARTITIONS: usize = size("max.request.partition.size.limit", Int, "2000", AtLeast(1));

    // SASL.
    /// The mechanisms that a SASL listener offers: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER.
    SASL_MECHANISMS: Vec<String> = words("sasl.enabled.mechanisms", List, "GSSAPI", Any).per_listener();
    /// As `listener.name.NAME.MECHANISM.sasl.jaas.config`, the users of PLAIN or the options of OAUTHBEARER.
    SASL_JAAS: Option<String> = text("sasl.jaas.config", Password, "", Any).per_listener();
    /// The largest request of a client that has yet to log in.
    SASL_MAX_RECEIVE_BYTES: usize = size("sasl.server.max.receive.size", Int, "524288", AtLeast(1)).per_listener();
    /// How long a login lasts before its client must renew it; 0 for ever. A mechanism can have its own.
    MAX_REAUTH: Duration = millis("connections.max.reauth.ms", Long, "0", Any).per_listener();
    /// How long a failed login waits for its answer.
    FAILED_AUTHENTICATION_DELAY: Duration = millis("connection.failed.authentication.delay.ms", Int, "100", AtLeast(0));

    // TLS.
    /// A file with the broker's key and certificates, as PEM or PKCS#12.
    SSL_KEYSTORE: Option<String> = text("ssl.keystore.location", Text, "", Any).per_listener();
    /// That file's format. Under JKS it may be either of the others.
    SSL_KEYSTORE_TYPE: String = lowercase("ssl.keystore.type", Text, "JKS", OneOfAnyCase(STORE_TYPES)).per_listener();
    /// The password of a PKCS#12 key store.
    SSL_KEYSTORE_PASSWORD: Option<String> = text("ssl.keystore.password", Password, "", Any).per_listener();
    /// The broker's key as PEM, in place of a file.
    SSL_KEY: Option<String> = text("ssl.keystore.key", Password, "", Any).per_listener();
    /// Its certificates as PEM.
    SSL_CHAIN: Option<String> = text("ssl.keystore.certificate.chain", Password, "", Any).per_listener();
    /// The password of an encrypted PEM key.
    SSL_KEY_PASSWORD: Option<String> = text("ssl.key.password", Password, "", Any).per_listener();
    /// A file with the authorities that sign clients' certificates, as PEM or PKCS#12.
    SSL_TRUSTSTORE: Option<String> = text("ssl.truststore.location", Text, "", Any).per_listener();
    /// That file's format.
    SSL_TRUSTSTORE_TYPE: String =
        lowercase("ssl.truststore.type", Text, "JKS", OneOfAnyCase(STORE_TYPES)).per_listener();
    /// The password of a PKCS#12 trust store.
    SSL_TRUSTSTORE_PASSWORD: Option<String> = text("ssl.truststore.password", Password, "", Any).per_listener();
    /// Those authorities as PEM, in place of a file.
    SSL_TRUSTED: Option<String> = text("ssl.truststore.certificates", Password, "", Any).per_listener();
    /// Whether a client's certificate is `required`, `requested` or `none`. On SASL_SSL only a listener's own counts.
    SSL_CLIENT_AUTH: String =
        lowercase("ssl.client.auth", Text, "none", OneOfAnyCase(&["required", "requested", "none"])).per_listener();
    /// The versions of TLS. Those before 1.2 stay off even if listed.
    SSL_PROTOCOLS: Vec<String> = words(
        "ssl.enabled.protocols", List, "TLSv1.2,TLSv1.3", OneOf(&["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1"])
    ).per_listener();
    /// The cipher suites, by Java's names, if not all.
    SSL_CIPHER_SUITES: Vec<String> = words("ssl.cipher.suites", List, "", Any).per_listener();
    /// How a certificate's subject becomes a user's name.
    SSL_PRINCIPAL_RULES: String =
        to_string("ssl.principal.mapping.rules", Text, "DEFAULT", Custom(principals::check)).per_listener();

    // ACLs.
    /// Kafka's StandardAuthorizer, if named here, checks every request against the ACLs.
    AUTHORIZER: bool = is_given("authorizer.class.name", Text, "", OneOf(&[STANDARD_AUTHORIZER, ""]));
    /// The principals that may do anything, with semicolons between them.
    SUPER_USERS: String = to_string("super.users", Text, "", Custom(principals::check_list)).plug_in();
    /// Whether a resource that no ACL is about is open to all.
    ALLOW_EVERYONE_IF_NO_ACL: bool = flag("allow.everyone.if.no.acl.found", Boolean, "false", Any).plug_in();

    // Quotas.
    /// Over how many samples a client's rate is measured.
    QUOTA_SAMPLES: usize = size("quota.window.num", Int, "11", AtLeast(1));
    /// How long each is.
    QUOTA_SAMPLE: Duration = seconds("quota.window.size.seconds", Int, "1", AtLeast(1));
    /// How many samples' worth of `controller_mutation_rate` a client may use at once.
    CONTROLLER_QUOTA_SAMPLES: usize = size("controller.quota.window.num", Int, "11", AtLeast(1));
    /// How long each is.
    CONTROLLER_QUOTA_SAMPLE: Duration = seconds("controller.quota.window.size.seconds", Int, "1", AtLeast(1));
    /// Over how many samples throttled replication is measured.
    REPLICATION_QUOTA_SAMPLES: usize = size("replication.quota.window.num", Int, "11", AtLeast(1));
    /// How long each is.
    REPLICATION_QUOTA_SAMPLE: Duration = seconds("replication.quota.window.size.seconds", Int, "1", AtLeast(1));
    /// How many bytes a second a broker sends to followers that are throttled and out of sync.
    LEADER_THROTTLED_RATE: Option<f64> =
        rate("leader.replication.throttled.rate", Long, "9223372036854775807", AtLeast(0)).dynamic().hidden();
    /// How many bytes a second it fetches as such a follower.
    FOLLOWER_THROTTLED_RATE: Option<f64> =
        rate("follower.replication.throttled.rate", Long, "9223372036854775807", AtLeast(0)).dynamic().hidden();

    // The controller.

    /// How long after its last heartbeat a broker is fenced.
    BROKER_SESSION_TIMEOUT: Duration = millis("broker.session.timeout.ms", Int, "9000", AtLeast(1));
    /// How often a broker sends the controller a heartbeat.
    BROKER_HEARTBEAT_INTERVAL: Duration = period("broker.heartbeat.interval.ms", Int, "2000", AtLeast(1));
    /// Whether a stopping broker first hands over what it leads.
    CONTROLLED_SHUTDOWN: bool = flag("controlled.shutdown.enable", Boolean, "true", Any);
    /// Whether leadership returns to preferred replicas by itself.
    AUTO_LEADER_REBALANCE: bool = flag("auto.leader.rebalance.enable", Boolean, "true", Any);
    /// How often leadership is returned to preferred replicas.
    LEADER_IMBALANCE_CHECK_INTERVAL: Duration =
        seconds("leader.imbalance.check.interval.seconds", Long, "300", AtLeast(1));
    /// How often leaderless partitions that allow it get an unclean election.
    UNCLEAN_ELECTION_INTERVAL: Duration =
        period("unclean.leader.election.interval.ms", Long, "300000", AtLeast(1)).hidden();
    /// How many bytes of metadata records lead to a new snapshot.
    METADATA_BYTES_BETWEEN_SNAPSHOTS: usize =
        size("metadata.log.max.record.bytes.between.snapshots", Long, "20971520", AtLeast(1));
    /// How long a controller goes without a leader before it stands for election.
    QUORUM_ELECTION_TIMEOUT: Duration = period("controller.quorum.election.timeout.ms", Int, "1000", AtLeast(0));

    // Logs.

    /// How long after a broker's start retention first runs.
    LOG_INITIAL_TASK_DELAY: Duration = millis("log.initial.task.delay.ms", Long, "30000", AtLeast(0)).hidden();
    /// How often retention runs.
    LOG_RETENTION_CHECK_INTERVAL: Duration = period("log.retention.check.interval.ms", Long, "300000", AtLeast(1));
    /// Whether compaction runs.
    LOG_CLEANER_ENABLE: bool = flag("log.cleaner.enable", Boolean, "true", Any);
    /// How often compaction looks for work.
    LOG_CLEANER_BACKOFF: Duration = period("log.cleaner.backoff.ms", Long, "15000", AtLeast(0)).dynamic();
    /// How long a partition remembers a silent producer.
    PRODUCER_ID_EXPIRATION: Duration = millis("producer.id.expiration.ms", Int, "86400000", AtLeast(1)).dynamic();
    /// How often silent producers are forgotten.
    PRODUCER_ID_EXPIRATION_CHECK_INTERVAL: Duration =
        period("producer.id.expiration.check.interval.ms", Int, "600000", AtLeast(1)).hidden();

    // Groups.

    /// The group protocols that are on. Streams groups stay off even if listed, and share groups follow `share.version`.
    GROUP_PROTOCOLS: Vec<String> = words(
        "group.coordinator.rebalance.protocols", List, "classic,consumer,streams",
        OneOf(&["classic", "consumer", "share", "streams"])
    );
    /// How long a new classic group waits for more members.
    GROUP_INITIAL_REBALANCE_DELAY: Duration = millis("group.initial.rebalance.delay.ms", Int, "3000", AtLeast(0));
    /// The shortest session that a classic member may ask for.
    GROUP_MIN_SESSION_TIMEOUT: Duration = millis("group.min.session.timeout.ms", Int, "6000", AtLeast(0));
    /// The longest session that a classic member may ask for.
    GROUP_MAX_SESSION_TIMEOUT: Duration = millis("group.max.session.timeout.ms", Int, "1800000", AtLeast(0));
    /// The most members of a classic group.
    GROUP_MAX_SIZE: usize = size("group.max.size", Int, "2147483647", AtLeast(1));
    /// The assignors that consumer groups may name, by name or by Kafka's class; the first is the default.
    CONSUMER_ASSIGNORS: Vec<String> =
        assignors("group.consumer.assignors", List, "uniform,range", OneOf(ASSIGNORS));
    /// How often a consumer group's members are told to send a heartbeat.
    CONSUMER_HEARTBEAT_INTERVAL: Duration = millis("group.consumer.heartbeat.interval.ms", Int, "5000", AtLeast(1));
    /// The shortest heartbeat interval that a consumer group may be given.
    CONSUMER_MIN_HEARTBEAT_INTERVAL: Duration =
        millis("group.consumer.min.heartbeat.interval.ms", Int, "5000", AtLeast(1));
    /// The longest heartbeat interval that a consumer group may be given.
    CONSUMER_MAX_HEARTBEAT_INTERVAL: Duration =
        millis("group.consumer.max.heartbeat.interval.ms", Int, "15000", AtLeast(1));
    /// How long after its last heartbeat a consumer group's member is removed.
    CONSUMER_SESSION_TIMEOUT: Duration = millis("group.consumer.session.timeout.ms", Int, "45000", AtLeast(1));
    /// The shortest session that a consumer group may be given.
    CONSUMER_MIN_SESSION_TIMEOUT: Duration =
        millis("group.consumer.min.session.timeout.ms", Int, "45000", AtLeast(1));
    /// The longest session that a consumer group may be given.
    CONSUMER_MAX_SESSION_TIMEOUT: Duration =
        millis("group.consumer.max.session.timeout.ms", Int, "60000", AtLeast(1));
    /// From Kafka 4.3, the least time between two target assignments of a consumer group.
    CONSUMER_ASSIGNMENT_INTERVAL: Duration =
        millis("group.consumer.assignment.interval.ms", Int, "1000", AtLeast(0)).dynamic();
    /// The shortest such time that a consumer group may be given.
    CONSUMER_MIN_ASSIGNMENT_INTERVAL: Duration =
        millis("group.consumer.min.assignment.interval.ms", Int, "0", AtLeast(0));
    /// The longest such time that a consumer group may be given.
    CONSUMER_MAX_ASSIGNMENT_INTERVAL: Duration =
        millis("group.consumer.max.assignment.interval.ms", Int, "15000", AtLeast(0));
    /// The most members of a consumer group.
    CONSUMER_MAX_SIZE: usize = size("group.consumer.max.size", Int, "2147483647", AtLeast(1));
    /// In which directions a live group may change between the classic and the consumer protocol.
    CONSUMER_MIGRATION_POLICY: String = lowercase(
        "group.consumer.migration.policy", Text, "bidirectional",
        OneOfAnyCase(&["bidirectional", "upgrade", "downgrade", "disabled"])
    );
    /// The most bytes of metadata in a committed offset.
    OFFSET_METADATA_MAX_BYTES: usize = size("offset.metadata.max.bytes", Int, "4096", AtLeast(0));
    /// How long a group coordinator waits for its write to commit.
    OFFSETS_COMMIT_TIMEOUT: Duration = millis("offsets.commit.timeout.ms", Int, "5000", AtLeast(1));
    /// How long the offsets of an empty group are kept.
    OFFSETS_RETENTION: Duration = minutes("offsets.retention.minutes", Int, "10080", AtLeast(1));
    /// How often expired offsets are removed.
    OFFSETS_RETENTION_CHECK_INTERVAL: Duration =
        period("offsets.retention.check.interval.ms", Long, "600000", AtLeast(1));
    /// The partitions of `__consumer_offsets`.
    OFFSETS_TOPIC_PARTITIONS: i32 = int("offsets.topic.num.partitions", Int, "50", AtLeast(1));
    /// The replicas of `__consumer_offsets`.
    OFFSETS_TOPIC_REPLICATION_FACTOR: i16 = short("offsets.topic.replication.factor", Short, "3", AtLeast(1));
    /// The segment size of `__consumer_offsets`.
    OFFSETS_TOPIC_SEGMENT_BYTES: usize = size("offsets.topic.segment.bytes", Int, "104857600", AtLeast(1 << 20));

    // Share groups.

    /// The most members of a share group.
    SHARE_MAX_SIZE: usize = size("group.share.max.size", Int, "200", Between(1, 1000));
    /// How many share sessions a broker keeps.
    SHARE_MAX_SESSIONS: usize = size("group.share.max.share.sessions", Int, "2000", AtLeast(1));
    /// Whether a share group's topic for dead letters is created when it is first needed.
    DEAD_LETTER_AUTO_CREATE: bool = flag("errors.deadletterqueue.auto.create.topics.enable", Boolean, "false", Any).dynamic();
    /// What the name of a topic for dead letters must begin with.
    DEAD_LETTER_TOPIC_PREFIX: String = to_string("errors.deadletterqueue.topic.name.prefix", Text, "dlq.", Any).dynamic();
    /// How often a share group's members are told to send a heartbeat.
    SHARE_HEARTBEAT_INTERVAL: Duration = millis("group.share.heartbeat.interval.ms", Int, "5000", AtLeast(1));
    /// The shortest heartbeat interval that a share group may be given.
    SHARE_MIN_HEARTBEAT_INTERVAL: Duration = millis("group.share.min.heartbeat.interval.ms", Int, "5000", AtLeast(1));
    /// The longest heartbeat interval that a share group may be given.
    SHARE_MAX_HEARTBEAT_INTERVAL: Duration =
        millis("group.share.max.heartbeat.interval.ms", Int, "15000", AtLeast(1));
    /// How long after its last heartbeat a share group's member is removed.
    SHARE_SESSION_TIMEOUT: Duration = millis("group.share.session.timeout.ms", Int, "45000", AtLeast(1));
    /// The shortest session that a share group may be given.
    SHARE_MIN_SESSION_TIMEOUT: Duration = millis("group.share.min.session.timeout.ms", Int, "45000", AtLeast(1));
    /// The longest session that a share group may be given.
    SHARE_MAX_SESSION_TIMEOUT: Duration = millis("group.share.max.session.timeout.ms", Int, "60000", AtLeast(1));
    /// The least time between two assignments of a share group.
    SHARE_ASSIGNMENT_INTERVAL: Duration =
        millis("group.share.assignment.interval.ms", Int, "1000", AtLeast(0)).dynamic();
    /// The shortest assignment interval that a share group may be given.
    SHARE_MIN_ASSIGNMENT_INTERVAL: Duration = millis("group.share.min.assignment.interval.ms", Int, "0", AtLeast(0));
    /// The longest assignment interval that a share group may be given.
    SHARE_MAX_ASSIGNMENT_INTERVAL: Duration =
        millis("group.share.max.assignment.interval.ms", Int, "15000", AtLeast(0));
    /// How long a share group's member holds a record before it is delivered again.
    SHARE_LOCK_DURATION: Duration =
        millis("group.share.record.lock.duration.ms", Int, "30000", Between(1000, 3_600_000));
    /// The shortest lock that a share group may be given.
    SHARE_MIN_LOCK_DURATION: Duration =
        millis("group.share.min.record.lock.duration.ms", Int, "15000", Between(1000, 30_000));
    /// The longest lock that a share group may be given.
    SHARE_MAX_LOCK_DURATION: Duration =
        millis("group.share.max.record.lock.duration.ms", Int, "60000", Between(30_000, 3_600_000));
    /// How often a share group delivers a record before it archives it.
    SHARE_DELIVERY_LIMIT: i16 = short("group.share.delivery.count.limit", Int, "5", Between(2, 10));
    /// The lowest delivery limit that a share group may be given.
    SHARE_MIN_DELIVERY_LIMIT: i16 = short("group.share.min.delivery.count.limit", Int, "2", Between(2, 5));
    /// The highest delivery limit that a share group may be given.
    SHARE_MAX_DELIVERY_LIMIT: i16 = short("group.share.max.delivery.count.limit", Int, "10", Between(5, 25));
    /// How far a share group reads beyond a partition's oldest unfinished record.
    SHARE_WINDOW: usize = size("group.share.partition.max.record.locks", Int, "2000", Between(100, 10_000));
    /// The lowest such limit that a share group may be given.
    SHARE_MIN_WINDOW: usize = size("group.share.min.partition.max.record.locks", Int, "100", Between(100, 2000));
    /// The highest such limit that a share group may be given.
    SHARE_MAX_WINDOW: usize = size("group.share.max.partition.max.record.locks", Int, "4000", Between(2000, 10_000));
    /// The partitions of `__share_group_state`.
    SHARE_TOPIC_PARTITIONS: i32 = int("share.coordinator.state.topic.num.partitions", Int, "50", AtLeast(1));
    /// The replicas of `__share_group_state`.
    SHARE_TOPIC_REPLICATION_FACTOR: i16 =
        short("share.coordinator.state.topic.replication.factor", Short, "3", AtLeast(1));
    /// The `min.insync.replicas` of `__share_group_state`.
    SHARE_TOPIC_MIN_ISR: usize = size("share.coordinator.state.topic.min.isr", Short, "2", AtLeast(1));
    /// The segment size of `__share_group_state`.
    SHARE_TOPIC_SEGMENT_BYTES: usize =
        size("share.coordinator.state.topic.segment.bytes", Int, "104857600", AtLeast(1 << 20));
    /// How often `__share_group_state` is trimmed.
    SHARE_TOPIC_PRUNE_INTERVAL: Duration =
        period("share.coordinator.state.topic.prune.interval.ms", Int, "300000", AtLeast(1)).hidden();
    /// How old a snapshot of share state gets before it is written again, so that its log can be trimmed.
    SHARE_COLD_SNAPSHOT_INTERVAL: Duration =
        millis("share.coordinator.cold.partition.snapshot.interval.ms", Int, "300000", AtLeast(1)).hidden();
    /// After how many updates of a share state a snapshot follows.
    SHARE_UPDATES_PER_SNAPSHOT: usize =
        size("share.coordinator.snapshot.update.records.per.snapshot", Int, "500", AtLeast(0));
    /// How long a share coordinator waits for its write to commit.
    SHARE_WRITE_TIMEOUT: Duration = millis("share.coordinator.write.timeout.ms", Int, "5000", AtLeast(1));

    // Transactions.

    /// The longest timeout that a transactional producer may ask for.
    TRANSACTION_MAX_TIMEOUT: Duration = millis("transaction.max.timeout.ms", Int, "900000", AtLeast(1));
    /// How often transactions that have timed out are aborted.
    TRANSACTION_ABORT_CHECK_INTERVAL: Duration =
        period("transaction.abort.timed.out.transaction.cleanup.interval.ms", Int, "10000", AtLeast(1));
    /// How long an idle transactional id is kept.
    TRANSACTIONAL_ID_EXPIRATION: Duration = millis("transactional.id.expiration.ms", Int, "604800000", AtLeast(1));
    /// How often idle transactional ids are removed.
    TRANSACTIONAL_ID_EXPIRATION_CHECK_INTERVAL: Duration =
        period("transaction.remove.expired.transaction.cleanup.interval.ms", Int, "3600000", AtLeast(1));
    /// Whether a leader asks the coordinator before it takes a transaction's first write.
    TRANSACTION_PARTITION_VERIFICATION: bool =
        flag("transaction.partition.verification.enable", Boolean, "true", Any).dynamic();
    /// The partitions of `__transaction_state`.
    TRANSACTION_TOPIC_PARTITIONS: i32 = int("transaction.state.log.num.partitions", Int, "50", AtLeast(1));
    /// The replicas of `__transaction_state`.
    TRANSACTION_TOPIC_REPLICATION_FACTOR: i16 =
        short("transaction.state.log.replication.factor", Short, "3", AtLeast(1));
    /// The `min.insync.replicas` of `__transaction_state`.
    TRANSACTION_TOPIC_MIN_ISR: usize = size("transaction.state.log.min.isr", Int, "2", AtLeast(1));
    /// The segment size of `__transaction_state`.
    TRANSACTION_TOPIC_SEGMENT_BYTES: usize =
        size("transaction.state.log.segment.bytes", Int, "104857600", AtLeast(1 << 20));
}
