//! Clients that send too much, read too little, or do not speak Kafka.

use bytes::{Buf, BytesMut};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    ApiVersionsRequest, CreateTopicsRequest, CreateTopicsResponse, FetchRequest, GroupId, MetadataRequest,
    OffsetCommitRequest, OffsetCommitResponse, ProduceResponse, TopicName,
};
use kafka_protocol::protocol::Decodable;
use mootlog_base::{ErrorCode, Rng};
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::Settings;
use mootlog_protocol::wire::SERVED;
use mootlog_storage::Codec;
use mootlog_world::{CommandId, Input, Output, WorldConfig};

use crate::{ADMIN, Cluster, frame};

fn replies(outputs: &[Output]) -> usize {
    outputs.iter().filter(|output| matches!(output, Output::Send { .. })).count()
}

fn reply_in<R: Decodable>(outputs: &[Output], version: i16) -> R {
    let frame = outputs.iter().find_map(|output| match output {
        Output::Send { frame, .. } => Some(frame.to_bytes()),
        _ => None,
    });
    let mut body = frame.unwrap();
    body.advance(8);
    R::decode(&mut body, version).unwrap()
}

impl Cluster {
    fn produce(&mut self, topic: &'static str, bytes: usize) -> ErrorCode {
        self.produce_in(Codec::None, topic, bytes)
    }

    fn produce_in(&mut self, codec: Codec, topic: &'static str, bytes: usize) -> ErrorCode {
        let outputs = self.send(&self.write_in(codec, topic, &vec![0; bytes]).with_timeout_ms(1000), 7);
        ErrorCode(reply_in::<ProduceResponse>(&outputs, 7).responses[0].partition_responses[0].error_code)
    }
}

#[test]
fn the_memory_limit_counts_replicas_once_and_lifts_when_room_is_freed() {
    // A batch counts by its size as stored, however small it was sent.
    for codec in [Codec::None, Codec::Gzip] {
        let mut config = WorldConfig::new(Settings::for_brokers(3), 0);
        config.memory_limit = Some(35_000);
        let mut cluster = Cluster::start_with(config);
        cluster.command("create-topic old replicas=1,2,3 compression.type=uncompressed");
        cluster.command("create-topic new replicas=1,2,3 compression.type=uncompressed");
        assert_eq!([0; 3].map(|_| cluster.produce_in(codec, "old", 10_000)), [ErrorCode::NONE; 3]);
        assert_eq!(
            [0; 3].map(|_| cluster.produce_in(codec, "new", 10_000)),
            [ErrorCode::KAFKA_STORAGE_ERROR; 3]
        );
        cluster.command("delete-topic old");
        assert_eq!(cluster.produce_in(codec, "new", 10_000), ErrorCode::NONE);
    }
}

fn limited_to(bytes: u64) -> Cluster {
    let mut config = WorldConfig::new(Settings::for_brokers(3), 0);
    config.memory_limit = Some(bytes);
    let mut cluster = Cluster::start_with(config);
    cluster.command("create-topic orders replicas=1,2,3");
    cluster
}

#[test]
fn a_small_batch_counts_with_what_it_takes_to_keep_it() {
    let (limit, mut cluster) = (300_000, limited_to(300_000));
    let stored = (0..limit / 72).take_while(|_| cluster.produce("orders", 1) == ErrorCode::NONE).count();
    // Its 72 bytes take about 300 of a server's memory. The first 256 KiB of overhead are free.
    assert!((limit / 300..(limit + (256 << 10)) / 300).contains(&stored), "{stored}");
}

#[test]
fn a_seed_must_fit_the_memory_limit() {
    let mut cluster = limited_to(1000);
    cluster.command("seed orders-0 tea");
    let seed = format!("seed orders-0 {}", "x".repeat(1000)).parse().unwrap();
    let outputs = cluster.run(Input::Command(CommandId(0), seed));
    assert!(
        outputs
            .iter()
            .any(|it| matches!(it, Output::Done(_, Err(why)) if why.to_string().contains("memory limit")))
    );
}

#[test]
fn deleting_the_records_of_a_full_topic_frees_their_room() {
    let mut cluster = limited_to(35_000);
    for _ in 0..2 {
        assert_eq!([0; 3].map(|_| cluster.produce("orders", 10_000)), [ErrorCode::NONE; 3]);
        assert_eq!(cluster.produce("orders", 10_000), ErrorCode::KAFKA_STORAGE_ERROR);
        cluster.command("delete-records orders-0");
        cluster.command("advance 1s");
    }
}

#[test]
fn a_new_topic_must_fit_the_memory_limit_however_it_is_created() {
    let mut cluster = limited_to(1);
    let outputs = cluster.run(Input::Command(CommandId(0), "create-topic big:9000".parse().unwrap()));
    assert!(
        outputs
            .iter()
            .any(|it| matches!(it, Output::Done(_, Err(why)) if why.to_string().contains("memory limit")))
    );

    let topic = CreatableTopic::default()
        .with_name(TopicName("big".into()))
        .with_num_partitions(9000)
        .with_replication_factor(1);
    let reply: CreateTopicsResponse =
        reply_in(&cluster.send(&CreateTopicsRequest::default().with_topics(vec![topic]), 4), 4);
    assert_eq!(ErrorCode(reply.topics[0].error_code), ErrorCode::POLICY_VIOLATION);

    for (count, is_created) in [(2000, false), (2, true)] {
        let topics = (0..count)
            .map(|n| MetadataRequestTopic::default().with_name(Some(TopicName(format!("auto{n}").into()))));
        cluster.send(&MetadataRequest::default().with_topics(Some(topics.collect())), 4);
        cluster.command("advance 1s");
        assert_eq!(cluster.0.image().topic_named("auto0").is_some(), is_created);
    }
}

#[test]
fn groups_go_on_past_the_memory_limit_but_not_for_ever() {
    let mut cluster = limited_to(1);
    assert_eq!(cluster.produce("orders", 1), ErrorCode::KAFKA_STORAGE_ERROR);
    cluster.command("create-topic __consumer_offsets replicas=1,2,3");
    let partition =
        OffsetCommitRequestPartition::default().with_committed_metadata(Some("x".repeat(4000).into()));
    let topic = OffsetCommitRequestTopic::default()
        .with_name(TopicName("orders".into()))
        .with_partitions(vec![partition]);
    let commit =
        OffsetCommitRequest::default().with_group_id(GroupId("shop".into())).with_topics(vec![topic]);
    let errors = Vec::from_iter((0..300).map(|_| {
        let reply: OffsetCommitResponse = reply_in(&cluster.send(&commit, 7), 7);
        ErrorCode(reply.topics[0].partitions[0].error_code)
    }));
    assert_eq!([errors[100], errors[299]], [ErrorCode::NONE, ErrorCode::COORDINATOR_NOT_AVAILABLE]);
}

#[test]
fn a_client_that_never_reads_is_sent_little_and_delays_nobody() {
    let (mut cluster, deaf) = (Cluster::start(), ConnectionId(2));
    cluster.command("create-topic orders");
    cluster.produce("orders", 300_000);
    let partition = FetchPartition::default().with_partition_max_bytes(1 << 20);
    let topic = FetchTopic::default().with_topic(TopicName("orders".into())).with_partitions(vec![partition]);
    let flood = frame(&FetchRequest::default().with_topics(vec![topic]), 11).repeat(2000);

    assert!(cluster.admits(deaf));
    assert_eq!(replies(&cluster.run(Input::Bytes(deaf, flood[..].into()))), 1);
    assert!(!cluster.0.wants_bytes(deaf));
    assert_eq!(cluster.produce("orders", 1), ErrorCode::NONE);
    assert_eq!(replies(&cluster.run(Input::Drained(deaf))), 1);
}

#[test]
fn writes_without_acks_are_stored_although_their_client_has_left() {
    let mut cluster = Cluster::start();
    cluster.command("create-topic orders");
    cluster.0.input(Input::Bytes(
        ADMIN,
        frame(&cluster.write("orders", b"tea").with_acks(0), 7).repeat(3)[..].into(),
    ));
    cluster.run(Input::Close(ADMIN));
    assert_eq!(cluster.0.state().partitions[0].logs[0].log_end.0, 3);
}

#[test]
fn bytes_that_are_not_kafka_close_only_their_connection() {
    let (mut cluster, stranger) = (Cluster::start(), ConnectionId(2));
    assert!(cluster.admits(stranger));
    let outputs = cluster.run(Input::Bytes(stranger, BytesMut::from("GET / HTTP/1.1\r\n\r\n")));
    assert!(matches!(outputs[..], [Output::Close(closed)] if closed == stranger));
    assert_eq!(replies(&cluster.send(&ApiVersionsRequest::default(), 0)), 1);
}

#[test]
fn arbitrary_bodies_of_every_api_and_version_harm_nobody() {
    let newest = WorldConfig::new(Settings::new(mootlog_protocol::Release::NEWEST, 1), 0);
    let (mut cluster, mut rng, mut next) = (Cluster::start_with(newest), Rng::new(0, "bodies"), 2..);
    cluster.command("create-topic orders");
    let pieces: [&[u8]; 8] =
        [b"\0", b"\0\0\0\0", b"\0\0\0\x01", b"\x01", b"\x02", b"\0\x01t", b"\x7f\xff\xff\xff", b"\xff\xff"];
    for (api, version) in
        SERVED.iter().flat_map(|api| api.versions.clone().map(move |version| (api, version)))
    {
        for _ in 0..30 {
            let mut request = [&(api.key as i16).to_be_bytes()[..], &version.to_be_bytes(), &[0; 7]].concat();
            (0..rng.below(30)).for_each(|_| request.extend(*rng.pick(&pieces).unwrap()));
            let connection = ConnectionId(next.next().unwrap());
            assert!(cluster.admits(connection));
            let frame = [&(request.len() as u32).to_be_bytes()[..], &request].concat();
            assert!(replies(&cluster.run(Input::Bytes(connection, frame[..].into()))) <= 1);
            cluster.run(Input::Close(connection));
        }
    }
    assert_eq!(replies(&cluster.send(&ApiVersionsRequest::default(), 0)), 1);
}
