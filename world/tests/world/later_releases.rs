//! What Kafka 4.2 to 4.4 add, besides share groups.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;
use mootlog_base::ErrorCode;
use mootlog_protocol::Release::{self, *};
use mootlog_protocol::wire::{text, wire_uuid};
use uuid::Uuid;

use super::access::last_reply;
use super::*;

const UNKNOWN: Uuid = Uuid::from_u128(7);

impl Cluster {
    /// One broker with the topic `t`, whose id it returns, and with both coordinators.
    fn later(release: Release) -> (Self, Uuid) {
        let mut cluster = Self::start_with(WorldConfig::new(Settings::new(release, 1), 0));
        cluster.command("create-topic t");
        for kind in [0, 1] {
            cluster.send(&FindCoordinatorRequest::default().with_key("g".into()).with_key_type(kind), 3);
        }
        let id = wire_uuid(cluster.0.image().topic_named("t").unwrap().id());
        (cluster, id)
    }

    fn reply_to<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        last_reply(&self.send(request, version), version).unwrap()
    }

    /// Each topic's id, with the error and the offset of its first partition.
    fn offsets_by_id(&mut self, ids: Option<&[Uuid]>) -> Vec<(Uuid, ErrorCode, i64)> {
        let topic = |id: &Uuid| {
            OffsetFetchRequestTopics::default().with_topic_id(*id).with_partition_indexes(vec![0])
        };
        let group = OffsetFetchRequestGroup::default().with_group_id(text("g").into());
        let group = group.with_topics(ids.map(|ids| ids.iter().map(topic).collect()));
        let reply = self.reply_to(&OffsetFetchRequest::default().with_groups(vec![group]), 10);
        let topics = reply.groups[0].topics.iter().map(|it| (it.topic_id, &it.partitions[0]));
        topics.map(|(id, it)| (id, ErrorCode(it.error_code), it.committed_offset)).collect()
    }

    fn commit_by_id(&mut self, ids: &[Uuid]) -> Vec<(Uuid, ErrorCode)> {
        let partitions = vec![OffsetCommitRequestPartition::default().with_committed_offset(5)];
        let topic = |id: &Uuid| {
            OffsetCommitRequestTopic::default().with_topic_id(*id).with_partitions(partitions.clone())
        };
        let request = OffsetCommitRequest::default().with_group_id(text("g").into());
        let reply = self.reply_to(&request.with_topics(ids.iter().map(topic).collect()), 10);
        reply.topics.iter().map(|it| (it.topic_id, ErrorCode(it.partitions[0].error_code))).collect()
    }
}

#[test]
fn offsets_are_committed_and_fetched_by_topic_id() {
    let (mut cluster, id) = Cluster::later(V4_2);
    assert_eq!(
        cluster.commit_by_id(&[id, UNKNOWN]),
        [(id, ErrorCode::NONE), (UNKNOWN, ErrorCode::UNKNOWN_TOPIC_ID)]
    );
    let (known, unknown) = ((id, ErrorCode::NONE, 5), (UNKNOWN, ErrorCode::UNKNOWN_TOPIC_ID, -1));
    assert_eq!(cluster.offsets_by_id(Some(&[id, UNKNOWN])), [known, unknown]);
    assert_eq!(cluster.offsets_by_id(None), [known]);
    cluster.command("delete-topic t");
    cluster.command("create-topic t");
    assert_eq!(cluster.commit_by_id(&[id]), [(id, ErrorCode::UNKNOWN_TOPIC_ID)]);
}

#[test]
fn a_rule_for_a_topic_meets_offsets_that_name_it_by_id() {
    let (mut cluster, id) = Cluster::later(V4_2);
    let denied = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
    cluster.command("rule error TOPIC_AUTHORIZATION_FAILED topic=t");
    assert_eq!(cluster.commit_by_id(&[UNKNOWN, id]), [(UNKNOWN, ErrorCode::UNKNOWN_TOPIC_ID), (id, denied)]);
    assert_eq!(cluster.offsets_by_id(Some(&[id])), [(id, denied, -1)]);
}

#[test]
fn a_transaction_commits_offsets_by_topic_id() {
    let (mut cluster, id) = Cluster::later(V4_4);
    let start = InitProducerIdRequest::default().with_transactional_id(Some(text("x").into()));
    let producer = cluster.reply_to(&start.with_transaction_timeout_ms(60_000), 5);
    let partitions = vec![TxnOffsetCommitRequestPartition::default().with_committed_offset(9)];
    let topic =
        |id| TxnOffsetCommitRequestTopic::default().with_topic_id(id).with_partitions(partitions.clone());
    let request = TxnOffsetCommitRequest::default()
        .with_transactional_id(text("x").into())
        .with_group_id(text("g").into())
        .with_producer_id(producer.producer_id)
        .with_topics(vec![topic(id), topic(UNKNOWN)]);
    let topics = cluster.reply_to(&request, 6).topics;
    let answers =
        Vec::from_iter(topics.iter().map(|it| (it.topic_id, ErrorCode(it.partitions[0].error_code))));
    assert_eq!(answers, [(id, ErrorCode::NONE), (UNKNOWN, ErrorCode::UNKNOWN_TOPIC_ID)]);
    let end = EndTxnRequest::default()
        .with_transactional_id(text("x").into())
        .with_producer_id(producer.producer_id);
    cluster.send(&end.with_committed(true), 5);
    assert_eq!(cluster.offsets_by_id(None), [(id, ErrorCode::NONE, 9)]);
}

#[test]
fn a_client_that_expects_another_node_is_told_to_bootstrap_again() {
    let (mut cluster, _) = Cluster::later(V4_4);
    let own = cluster.0.config().cluster_id.to_string();
    for (cluster_id, node, expected) in [
        (None, -1, ErrorCode::NONE),
        (Some(own.as_str()), 1, ErrorCode::NONE),
        (Some(&own), 2, ErrorCode::REBOOTSTRAP_REQUIRED),
        (Some("other"), 1, ErrorCode::REBOOTSTRAP_REQUIRED),
        (Some(&own), -1, ErrorCode::INVALID_REQUEST),
        (None, 1, ErrorCode::INVALID_REQUEST),
    ] {
        let request = ApiVersionsRequest::default().with_cluster_id(cluster_id.map(text)).with_node_id(node);
        let request = request.with_client_software_name("a".into()).with_client_software_version("1".into());
        assert_eq!(ErrorCode(cluster.reply_to(&request, 5).error_code), expected, "{cluster_id:?} {node}");
    }
}

#[test]
fn share_groups_are_on_from_4_2_and_can_be_turned_on_in_4_1() {
    let rules = |cluster: &Cluster| {
        (cluster.0.image().rules().has_share_groups, cluster.0.image().rules().has_dead_letters)
    };
    assert_eq!(
        [V4_1, V4_2, V4_3, V4_4].map(|it| rules(&Cluster::later(it).0)),
        [(false, false), (true, false), (true, false), (true, true)]
    );
    let (mut cluster, _) = Cluster::later(V4_1);
    cluster.command("set-feature share.version=1");
    assert_eq!(rules(&cluster), (true, false));
    cluster.command("upgrade 1 to=4.4");
    cluster.command("finalize-upgrade");
    assert!(cluster.0.image().features().eq(Cluster::later(V4_4).0.0.image().features()));
}
