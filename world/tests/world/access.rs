//! Logins, rights and quotas, as they lag, last and are recorded.

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, HeaderVersion};
use mootlog_base::ErrorCode;
use mootlog_protocol::settings::keys;
use mootlog_report::verdict::FindingKind;
use mootlog_world::recording::{Ending, Playback, Recorder};

use super::*;

/// Brokers with an authorizer, whose one listener takes the PLAIN logins of `ann` and `bea`.
pub(super) fn guarded(brokers: usize, seed: u64, more: &[(&str, &str)]) -> WorldConfig {
    guarded_as(Settings::for_brokers(brokers), seed, more)
}

pub(super) fn guarded_as(mut settings: Settings, seed: u64, more: &[(&str, &str)]) -> WorldConfig {
    let usual = [
        ("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT"),
        ("sasl.enabled.mechanisms", "PLAIN"),
        ("listener.name.plaintext.plain.sasl.jaas.config", "A required user_ann=ann-hush user_bea=bea-hush;"),
        ("authorizer.class.name", keys::STANDARD_AUTHORIZER),
    ];
    usual.iter().chain(more).for_each(|(name, value)| _ = settings.set(name, value).unwrap());
    WorldConfig::new(settings, seed)
}

/// A handshake and a token, sent together.
pub(super) fn login(user: &str, password: &str) -> BytesMut {
    let mut bytes = frame(&SaslHandshakeRequest::default().with_mechanism("PLAIN".into()), 1);
    bytes.put(frame(
        &SaslAuthenticateRequest::default().with_auth_bytes(format!("\0{user}\0{password}").into()),
        2,
    ));
    bytes
}

pub(super) fn decoded<R: Decodable + HeaderVersion>(frame: &mootlog_storage::Chunks, version: i16) -> R {
    let mut bytes =
        Bytes::from(frame.iter().flat_map(|piece| piece.iter().copied()).skip(4).collect::<Vec<_>>());
    ResponseHeader::decode(&mut bytes, R::header_version(version)).unwrap();
    R::decode(&mut bytes, version).unwrap()
}

pub(super) fn last_reply<R: Decodable + HeaderVersion>(outputs: &[Output], version: i16) -> Option<R> {
    outputs.iter().rev().find_map(|output| match output {
        Output::Send { frame, .. } => Some(decoded(frame, version)),
        _ => None,
    })
}

fn closes(outputs: &[Output]) -> bool {
    outputs.iter().any(|output| matches!(output, Output::Close(_)))
}

impl Cluster {
    /// With the topic `t` on broker 1, and `ann` logged in.
    pub(super) fn guarded(brokers: usize, more: &[(&str, &str)]) -> Self {
        Self::logged_in(guarded(brokers, 0, more))
    }

    pub(super) fn logged_in(config: WorldConfig) -> Self {
        let mut cluster = Self::start_with(config);
        cluster.command("create-topic t replicas=1");
        cluster.run(Input::Bytes(ADMIN, login("ann", "ann-hush")));
        cluster
    }

    fn writes(&mut self) -> Option<ErrorCode> {
        let reply: ProduceResponse = last_reply(&self.send(&self.write("t", b"tea"), 9), 9)?;
        Some(ErrorCode(reply.responses[0].partition_responses[0].error_code))
    }

    fn logs_in(&mut self, id: u64, user: &str, password: &str) -> bool {
        assert!(self.admits(ConnectionId(id)));
        let mut outputs = self.run(Input::Bytes(ConnectionId(id), login(user, password)));
        outputs.extend(self.wait(Duration::from_millis(100)));
        !closes(&outputs)
    }

    fn says(&mut self, line: &str) -> String {
        let outputs = self.run(Input::Command(CommandId(0), line.parse().unwrap()));
        let done =
            outputs.into_iter().find_map(|it| if let Output::Done(_, done) = it { Some(done) } else { None });
        done.unwrap().unwrap().to_string()
    }
}

const DENIED: Option<ErrorCode> = Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
const WRITTEN: Option<ErrorCode> = Some(ErrorCode::NONE);

#[test]
fn a_refusal_is_explained_and_its_right_is_listed_as_needed() {
    let mut cluster = Cluster::guarded(1, &[]);
    assert_eq!(cluster.writes(), DENIED);
    let findings = cluster.0.verdict().findings;
    let finding = findings.iter().find(|it| it.kind == FindingKind::Denied).unwrap();
    assert_eq!(finding.evidence, r#"User:ann may not Write Topic "t""#);
    cluster.command(finding.prevention.split_once(": ").unwrap().1);
    assert_eq!(cluster.writes(), WRITTEN);
    assert!(
        cluster.says("acls --needed").ends_with("--allow-principal User:ann --operation Write --topic=t\n")
    );
}

#[test]
fn a_revocation_overrules_a_wider_right_until_it_is_undone_and_is_no_finding() {
    let mut cluster = Cluster::guarded(1, &[]);
    cluster.command("grant ann all");
    let before = cluster.says("acls");
    cluster.command("revoke ann write topic=t");
    assert_eq!(cluster.writes(), DENIED);
    cluster.command("restore-access");
    assert_eq!((cluster.writes(), cluster.says("acls")), (WRITTEN, before));
    assert!(cluster.0.verdict().findings.iter().all(|it| it.kind != FindingKind::Denied));
}

#[test]
fn a_broker_goes_by_the_rights_that_it_has_replayed() {
    let mut cluster = Cluster::guarded(2, &[]);
    cluster.command("hold-metadata 1");
    cluster.run(Input::Command(CommandId(1), "grant ann write topic=t".parse().unwrap()));
    assert_eq!((cluster.0.image().access().acls().count(), cluster.writes()), (1, DENIED));
    cluster.command("release 1");
    assert_eq!(cluster.writes(), WRITTEN);
}

#[test]
fn rights_passwords_and_quotas_outlast_a_restart() {
    let mut cluster = Cluster::guarded(1, &[("metadata.log.max.record.bytes.between.snapshots", "1")]);
    ["grant ann write topic=t", "set-password cat tea", "quota user=ann producer_byte_rate=5"]
        .into_iter()
        .for_each(|line| cluster.command(line));
    let before = cluster.0.image().access().clone();
    ["kill 1", "kill 100", "start 100", "start 1", "settle"]
        .into_iter()
        .for_each(|line| cluster.command(line));
    assert_eq!(cluster.0.broker(NodeId(1)).unwrap().image().access(), &before);
    assert_eq!([cluster.logs_in(2, "cat", "tea"), cluster.logs_in(3, "cat", "toast")], [true, false]);
}

#[test]
fn a_rotation_spares_open_connections_and_an_expiry_does_not() {
    let mut cluster = Cluster::guarded(1, &[("super.users", "User:ann")]);
    cluster.command("rotate-password ann");
    assert_eq!((cluster.writes(), cluster.logs_in(2, "ann", "ann-hush")), (WRITTEN, false));
    cluster.command("restore-access");
    assert!(cluster.logs_in(3, "ann", "ann-hush"));
    cluster.command("expire-sessions user=ann");
    assert_eq!((cluster.writes(), cluster.0.records(&"t".into()).unwrap().values().len()), (None, 1));
}

#[test]
fn a_client_that_has_not_logged_in_gets_little_room_and_little_time() {
    let mut cluster = Cluster::start_with(guarded(1, 0, &[]));
    assert!(closes(&cluster.run(Input::Bytes(ADMIN, BytesMut::from(&(513u32 << 10).to_be_bytes()[..])))));
    assert!(cluster.admits(ConnectionId(2)));
    assert_eq!([29, 1].map(|seconds| closes(&cluster.wait(Duration::from_secs(seconds)))), [false, true]);
}

#[test]
fn an_address_is_held_to_its_number_of_connections_and_to_their_rate() {
    let mut cluster = Cluster::guarded(1, &[("max.connections.per.ip.overrides", "[::1]:2")]);
    assert_eq!([2, 3].map(|id| cluster.admits(ConnectionId(id))), [true, false]);
    let mut cluster = Cluster::guarded(1, &[]);
    cluster.command("quota ip=* connection_creation_rate=1");
    (2..13).for_each(|id| _ = cluster.admits(ConnectionId(id)));
    let outputs = cluster.wait(Duration::from_secs(1));
    assert_eq!(outputs.iter().filter(|it| matches!(it, Output::Close(_))).count(), 1);
}

#[test]
fn a_throttle_slows_a_reassignment() {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let mut cluster = Cluster::guarded(2, &[("super.users", "User:ann"), ("replica.fetch.max.bytes", "1")]);
    (0..40).for_each(|_| _ = cluster.send(&cluster.write("t", &[0; 1000]), 9));
    let rate = AlterableConfig::default()
        .with_name("leader.replication.throttled.rate".into())
        .with_value(Some("1000".into()));
    let broker = AlterConfigsResource::default().with_resource_type(4).with_resource_name("1".into());
    cluster.send(
        &IncrementalAlterConfigsRequest::default().with_resources(vec![broker.with_configs(vec![rate])]),
        1,
    );
    ["configure t leader.replication.throttled.replicas=0:1", "reassign t-0 1,2"]
        .into_iter()
        .for_each(|line| cluster.command(line));
    let in_sync = [15, 60].map(|seconds| {
        cluster.wait(Duration::from_secs(seconds));
        cluster.0.state().partitions[0].isr.len()
    });
    assert_eq!(in_sync, [1, 2]);
}

#[test]
fn a_recording_holds_no_secret_and_still_plays() {
    let config = guarded(1, 0, &[("super.users", "User:ann")]);
    let mut recorder = Recorder::new(Vec::new(), &config, Now::default()).unwrap();
    let mut cluster = Cluster(
        World::new(config, |_| Arc::new(MemoryDisk::new()), Probes::default(), Now::default()).unwrap(),
    );
    let mut bare = frame(&SaslHandshakeRequest::default().with_mechanism("PLAIN".into()), 0);
    bare.put(&b"\0\0\0\x0d\0cat\0cat-hush"[..]);
    let mut inputs = vec![Input::Clock(Now::default())];
    inputs.extend(
        ["create-topic t", "set-password cat cat-hush"]
            .map(|it| Input::Command(CommandId(0), it.parse().unwrap())),
    );
    for (id, mut bytes) in
        (1..).map(ConnectionId).zip([login("ann", "ann-hush"), login("ann", "wrong-hush"), bare])
    {
        bytes.put(frame(&cluster.write("t", b"tea"), 9));
        inputs.push(Input::Connect { connection: id, broker: NodeId(1), listener: 0, host: "::1".into() });
        inputs.push(Input::Bytes(id, bytes));
    }
    for input in inputs.into_iter().chain([Input::Clock(Now::default() + Duration::from_secs(1))]) {
        recorder.input(&input);
        cluster.run(input).iter().for_each(|output| recorder.output(output));
    }
    let recording = recorder.finish().unwrap();
    assert!(!String::from_utf8_lossy(&recording).contains("hush"));
    let mut playback = Playback::open(&recording[..]).unwrap();
    assert_eq!((playback.play().unwrap(), playback.replies()), (Ending::Whole, 8));
}
