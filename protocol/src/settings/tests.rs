use std::collections::BTreeSet;
use std::time::Duration;

use mootlog_base::{NodeId, Offset, TopicId, Uuid};
use mootlog_metadata::record::{ConfigRecord, TopicRecord};
use mootlog_metadata::{ConfigResource, Loader, MetadataBatch, MetadataImage};
use mootlog_storage::LogConfig;

use super::*;

pub(super) fn with(file: &str) -> Settings {
    let mut settings = Settings::for_brokers(3);
    settings.set_properties(file.as_bytes()).unwrap();
    settings
}

/// An image that holds the topic `orders` and these settings.
pub(super) fn image(configs: &[(ConfigResource, &str, &str)]) -> MetadataImage {
    let mut records = vec![TopicRecord::new("orders", TopicId(Uuid::from_u128(7))).into()];
    records.extend(
        configs.iter().map(|(of, name, value)| ConfigRecord::new(of, *name, Some((*value).into())).into()),
    );
    let mut loader = Loader::new();
    loader.load([&MetadataBatch::new(Offset(0), records)]).unwrap();
    loader.image().clone()
}

fn refusal(file: &str) -> String {
    let mut settings = Settings::for_brokers(3);
    settings.set_properties(file.as_bytes()).and_then(|_| settings.check()).unwrap_err().to_string()
}

#[test]
fn the_tables_are_consistent() {
    let mut names = BTreeSet::new();
    for (definition, _) in catalog::all() {
        assert!(names.insert(definition.name), "{} is defined twice", definition.name);
        assert_eq!(definition.default_value().shown().as_deref(), definition.default);
    }
    for brokers in 1..=4 {
        assert_eq!(Settings::for_brokers(brokers).check(), Ok(()));
    }
    let settings = Settings::for_brokers(3);
    let defaults = settings.at_start().topic_defaults();
    assert_eq!(defaults.log_config(), LogConfig::default());
    for setting in topic::ALL {
        assert_eq!(defaults.value(setting), setting.definition.default_value());
    }
}

#[test]
fn a_topic_outranks_a_broker_which_outranks_the_cluster_and_the_file() {
    let settings = with("log.retention.hours=2");
    let layers = [
        (ConfigResource::Cluster, "log.retention.ms", "3000"),
        (ConfigResource::Broker(NodeId(1)), "log.retention.ms", "2000"),
        (ConfigResource::Topic("orders".into()), "retention.ms", "1000"),
    ];
    let seconds = |count, broker| {
        let config = settings.view(NodeId(broker), &image(&layers[..count])).topic("orders").log_config();
        config.retention.unwrap().as_secs()
    };
    assert_eq!([0, 1, 2, 3].map(|count| seconds(count, 1)), [7200, 3, 2, 1]);
    assert_eq!(seconds(2, 2), 3);
}

#[test]
fn the_finest_unit_wins_and_negative_means_for_ever() {
    let retention = |file| with(file).at_start().topic_defaults().log_config().retention;
    assert_eq!(retention("log.retention.hours=1\nlog.retention.minutes=2"), Some(Duration::from_secs(120)));
    assert_eq!(retention("log.retention.hours=-1"), None);
}

#[test]
fn a_group_outranks_its_broker() {
    let (settings, image) =
        (with(""), image(&[(ConfigResource::Group("g".into()), "consumer.session.timeout.ms", "50000")]));
    let view = settings.view(NodeId(1), &image);
    assert_eq!(["g", "h"].map(|id| view.group(id).session_timeout().as_secs()), [50, 45]);
}

#[test]
fn a_refusal_names_its_cause() {
    for (file, expected) in [
        ("\nnum.partitons=3", r#"line 2: unknown setting "num.partitons"; did you mean num.partitions?"#),
        ("segment.ms=5", "did you mean log.roll.ms?"),
        ("KAFKA_NUM_PARTITIONS=5", "did you mean num.partitions?"),
        ("Log.Retention.Days=5", "did you mean log.retention."),
        ("auto.create.topics=false", "did you mean auto.create.topics.enable?"),
        ("{\"brokers\": 3}", "unknown setting"),
        ("broker.rack=${env:ZONE}", "does not have config providers"),
        ("group.consumer.assignors=com.example.RangeAssignor", "must be one of uniform, range"),
        ("num.partitions=0", r#"num.partitions must be at least 1, not "0""#),
        ("num.io.threads=many", "must be a whole number"),
        ("authorizer.class.name=x", "must be one of org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
        ("listener.name.a.ssl.keystore.locaton=a", "did you mean ssl.keystore.location?"),
        ("listener.name.a.plain.sasl.server.callback.handler.class=A", "does not have plug-ins for logins"),
        ("listener.name.a.plain.sasl.jaas.config=A required user_a=\"secret\"", "must end in a semicolon"),
        ("super.users=alice", "like User:alice"),
        ("default.replication.factor=4", "needs 4 brokers, and the cluster has 3"),
        ("broker.session.timeout.ms=250", "broker.heartbeat.interval.ms=250 must be less than"),
        ("listeners=SASL_SSL://:9092", r#"OAUTHBEARER for listener SASL_SSL, not "GSSAPI""#),
        ("listeners=A://:9092\nlistener.security.protocol.map=A:TLS", "SASL_PLAINTEXT or SASL_SSL"),
        ("listeners=A://:9092,B://:9094", "listeners A and B overlap"),
        ("listeners=A://:65534", "run past 65535"),
        ("listeners=localhost:9092", "like NAME://HOST:PORT"),
        ("advertised.listeners=B://b:1", "names B, which listeners does not"),
    ] {
        let message = refusal(file);
        assert!(message.contains(expected) && !message.contains('\n'), "{message}");
    }
}

#[test]
fn our_defaults_make_room_for_kafkas() {
    let settings = with("broker.heartbeat.interval.ms=2000\nreplica.fetch.wait.max.ms=5000");
    assert_eq!(settings.check(), Ok(()));
    assert_eq!(settings.get(keys::BROKER_SESSION_TIMEOUT), Duration::from_secs(8));
}

#[test]
fn a_file_for_a_real_broker_loads() {
    let mut settings = Settings::for_brokers(3);
    let file = "process.roles=broker,controller\nnode.id=1\nnum.partitions=none\nnum.partitions=2\n\
        listeners=PLAINTEXT://:9092,CONTROLLER://:9093,docker://[::]:19092\n\
        advertised.listeners=DOCKER://kafka:29092,CONTROLLER://localhost:9093\n\
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,SSL:SSL,DOCKER:PLAINTEXT\n\
        share.coordinator.threads=1\nsecurity.inter.broker.protocol=PLAINTEXT";
    let ignored = settings.set_properties(file.as_bytes()).unwrap().join(" ");
    assert_eq!(ignored, "process.roles node.id share.coordinator.threads security.inter.broker.protocol");
    assert_eq!(settings.get(keys::NUM_PARTITIONS), 2);
    let address = |host: &str, port| Some(Address { host: host.into(), port });
    let protocol = SecurityProtocol::default();
    let expected = [
        Listener { name: "PLAINTEXT".into(), protocol, bind: address("", 9092), advertised: None },
        Listener {
            name: "DOCKER".into(),
            protocol,
            bind: address("::", 19092),
            advertised: address("kafka", 29092),
        },
    ];
    assert_eq!(settings.listeners().unwrap(), expected);
}

#[test]
fn a_file_may_hold_old_names_and_those_of_plug_ins() {
    let mut settings = Settings::for_brokers(3);
    let ignored = "port=9092\nadvertised.host.name=a\nreplica.lag.max.messages=4000\nconfig.providers=env\n\
        config.providers.env.class=A\nconfluent.license=secret\ncruise.control.metrics.topic=a\nnode.id=${env:ID}";
    let file = format!(
        "{ignored}\ngroup.consumer.assignors=org.apache.kafka.coordinator.group.assignor.RangeAssignor"
    );
    let names = ignored.lines().map(|line| line.split_once('=').unwrap().0);
    assert_eq!(settings.set_properties(file.as_bytes()).unwrap(), Vec::from_iter(names));
    assert_eq!(settings.get(keys::CONSUMER_ASSIGNORS), ["range"]);
    assert!(!serde_json::to_string(&settings).unwrap().contains("secret"));
    // A name that is typed for mootlog itself is meant to do something.
    assert!(settings.set("cruise.control.metrics.topic", "a").is_err());
    assert!(settings.set("portal", "a").is_err());
}

#[test]
fn a_listener_outranks_the_broker_and_its_secrets_are_never_shown() {
    let settings = with(
        "listeners=A://:0,B.C://:0\nlistener.security.protocol.map=A:SASL_PLAINTEXT,B.C:SASL_SSL\n\
         sasl.enabled.mechanisms=GSSAPI,PLAIN\nconnections.max.reauth.ms=1\nssl.client.auth=required\n\
         listener.name.B.C.plain.connections.max.reauth.ms=2\nssl.key.password=hush\nsuper.users=User:a\n\
         listener.name.a.plain.sasl.jaas.config=A required user_a=hush;\nlistener.name.d.ssl.cipher.suites=x",
    );
    let offer = |place: usize| {
        settings.sasl(&settings.listeners().unwrap()[place]).unwrap().unwrap().offers.remove(0)
    };
    assert_eq!([0, 1].map(|place| offer(place).max_session.unwrap().as_millis()), [1, 2]);
    assert_eq!(offer(0).jaas.unwrap().password_of("a"), Some("hush"));
    assert_eq!(settings.of_listener("B.C").get(keys::SSL_KEY_PASSWORD).as_deref(), Some("hush"));
    let unused =
        "listener.name.d.ssl.cipher.suites, ssl.client.auth, super.users, GSSAPI in sasl.enabled.mechanisms";
    assert_eq!(settings.unused().join(", "), unused);
    let described = settings.at_start().describe_broker(Default::default());
    let shown =
        format!("{settings:?} {:?} {described:?} {}", offer(0), serde_json::to_string(&settings).unwrap());
    assert!(!shown.contains("hush"));
}

#[test]
fn a_bad_file_changes_nothing() {
    let mut settings = with("");
    assert!(settings.set_properties(b"num.partitions=2\nnonsense").is_err());
    assert_eq!(settings, with(""));
}

#[test]
fn racks_are_dealt_out_in_turn() {
    let settings = with("broker.rack=a, b");
    assert_eq!([1, 2, 3].map(|id| settings.rack(NodeId(id)).unwrap()), ["a", "b", "a"]);
    assert_eq!(with("").rack(NodeId(1)), None);
}

#[test]
fn stored_settings_come_back_and_are_checked_again() {
    let settings = with("num.partitions=12");
    let stored = serde_json::to_string(&settings).unwrap();
    assert_eq!(serde_json::from_str::<Settings>(&stored).unwrap(), settings);
    let error = serde_json::from_str::<Settings>(&stored.replace("\"12\"", "\"0\"")).unwrap_err();
    assert!(error.to_string().starts_with("num.partitions must be at least 1"), "{error}");
}
