//! Faults of groups and transactions, and what an injected error leaves behind.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use mootlog::{Cluster, ErrorCode, ErrorKind, Rule, TopicSpec};

use crate::common::{Answer, Client, Outcome, orders, text};

const SECOND: Duration = Duration::from_secs(1);
/// Version 1 of a subscription to `orders`, without and with the data of a sticky assignor.
const PLAIN: &[u8] = b"\0\x01\0\0\0\x01\0\x06orders\xff\xff\xff\xff\0\0\0\0";
const STICKY: &[u8] = b"\0\x01\0\0\0\x01\0\x06orders\0\0\0\x01x\0\0\0\0";

/// A member of the classic group `billing`.
struct Classic(Client, StrBytes, i32);

impl Classic {
    fn join(&mut self, protocol: &str) -> Answer<JoinGroupResponse> {
        let offer = JoinGroupRequestProtocol::default().with_name(text(protocol));
        let join = (JoinGroupRequest::default().with_group_id(text("billing").into()))
            .with_member_id(self.1.clone())
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![offer.with_metadata(Bytes::from_static(STICKY))]);
        let broker = self.0.coordinator(0, "billing")?;
        let joined = self.0.call(
            broker,
            3,
            &join.with_session_timeout_ms(45_000).with_rebalance_timeout_ms(60_000),
        )?;
        (self.1, self.2) = (joined.member_id.clone(), joined.generation_id);
        let sync = SyncGroupRequest::default().with_group_id(text("billing").into());
        self.0.call(broker, 2, &sync.with_member_id(self.1.clone()).with_generation_id(self.2))?;
        Ok(joined)
    }

    fn heartbeat(&mut self) -> Answer<ErrorCode> {
        let request = HeartbeatRequest::default().with_group_id(text("billing").into());
        let broker = self.0.coordinator(0, "billing")?;
        let reply =
            self.0.call(broker, 2, &request.with_member_id(self.1.clone()).with_generation_id(self.2))?;
        Ok(ErrorCode(reply.error_code))
    }
}

fn classic(protocol: &str) -> Answer<(Cluster, Classic)> {
    let (cluster, client) = orders();
    let mut member = Classic(client, text(""), 0);
    member.join(protocol)?;
    Ok((cluster, member))
}

/// A member of the consumer group `billing`, with its epoch and what it owns.
struct Consumer(Client, i32, Vec<TopicPartitions>);

impl Consumer {
    fn heartbeat(&mut self) -> Answer<ErrorCode> {
        let request = (ConsumerGroupHeartbeatRequest::default().with_group_id(text("billing").into()))
            .with_member_id(text("m"))
            .with_member_epoch(self.1)
            .with_rebalance_timeout_ms(60_000)
            .with_subscribed_topic_names(Some(vec![text("wide").into()]))
            .with_topic_partitions(Some(self.2.clone()));
        let broker = self.0.coordinator(0, "billing")?;
        let reply = self.0.call(broker, 1, &request)?;
        if let Some(assignment) = reply.assignment {
            let topics = assignment.topic_partitions.into_iter();
            let owned = topics.map(|it| {
                TopicPartitions::default().with_topic_id(it.topic_id).with_partitions(it.partitions)
            });
            (self.1, self.2) = (reply.member_epoch, owned.collect());
        }
        Ok(ErrorCode(reply.error_code))
    }
}

fn consumer() -> Answer<(Cluster, Consumer)> {
    let (cluster, client) = orders();
    cluster.create_topic(TopicSpec::new("wide").partition_on([1]).partition_on([2])).unwrap();
    let mut member = Consumer(client, 0, Vec::new());
    member.heartbeat()?;
    Ok((cluster, member))
}

fn shares(cluster: &Cluster) -> Vec<usize> {
    cluster.group("billing").unwrap().summary.members.iter().map(|it| it.assignment.len()).collect()
}

#[test]
fn a_group_rebalances_or_loses_a_member_on_command_and_after_such_an_error() -> Outcome {
    for (line, after) in [
        ("rebalance billing", ErrorCode::REBALANCE_IN_PROGRESS),
        ("rule error REBALANCE_IN_PROGRESS api=Heartbeat times=1", ErrorCode::REBALANCE_IN_PROGRESS),
        ("rule error ILLEGAL_GENERATION api=Heartbeat times=1", ErrorCode::REBALANCE_IN_PROGRESS),
        ("evict billing client=app", ErrorCode::UNKNOWN_MEMBER_ID),
        ("rule error UNKNOWN_MEMBER_ID api=Heartbeat times=1", ErrorCode::UNKNOWN_MEMBER_ID),
        ("rule error NOT_COORDINATOR api=Heartbeat times=1", ErrorCode::NONE),
    ] {
        let (cluster, mut member) = classic("range")?;
        cluster.command(line.parse()?)?;
        member.heartbeat()?;
        assert_eq!(member.heartbeat()?, after, "{line}");
    }
    Ok(())
}

#[test]
fn a_consumer_group_gets_a_new_epoch_and_loses_a_fenced_member() -> Outcome {
    let (cluster, mut member) = consumer()?;
    let epoch = member.1;
    cluster.rebalance("billing")?;
    member.heartbeat()?;
    assert_eq!(member.1, epoch + 1);
    assert_eq!(cluster.evict("billing", Some("another")).unwrap_err().kind(), ErrorKind::NotFound);
    cluster.add_rule(Rule::error(ErrorCode::FENCED_MEMBER_EPOCH).api("ConsumerGroupHeartbeat").times(1))?;
    member.heartbeat()?;
    assert_eq!(member.heartbeat()?, ErrorCode::UNKNOWN_MEMBER_ID);
    assert!(cluster.rebalance("billing").unwrap_err().to_string().contains("has no members"));
    Ok(())
}

#[test]
fn an_added_member_follows_a_classic_leader_with_the_same_topics_and_leaves() -> Outcome {
    let (cluster, mut member) = classic("cooperative-sticky")?;
    cluster.add_member("billing", 30 * SECOND)?;
    assert_eq!(member.heartbeat()?, ErrorCode::REBALANCE_IN_PROGRESS);
    let subscriptions = member.join("cooperative-sticky")?.members.into_iter().map(|it| it.metadata);
    assert_eq!(Vec::from_iter(subscriptions), [PLAIN, STICKY]);

    // Left alone it would lead, so it waits outside until there is a leader again.
    cluster.evict("billing", Some("app"))?;
    cluster.advance(SECOND)?;
    assert_eq!(shares(&cluster).len(), 0);
    member.1 = text("");
    member.join("cooperative-sticky")?;
    cluster.advance(SECOND)?;
    assert_eq!(member.join("cooperative-sticky")?.members.len(), 2);

    cluster.advance(30 * SECOND)?;
    assert_eq!(member.join("cooperative-sticky")?.members.len(), 1);
    let (cluster, _) = classic("stream")?;
    assert!(cluster.add_member("billing", SECOND).unwrap_err().to_string().contains("data of its own"));
    Ok(())
}

#[test]
fn an_added_member_keeps_its_share_of_a_consumer_group_through_a_fail_over() -> Outcome {
    let (cluster, mut member) = consumer()?;
    cluster.add_member("billing", 30 * SECOND)?;
    member.heartbeat()?;
    member.heartbeat()?;
    cluster.advance(SECOND)?;
    assert_eq!(shares(&cluster), [1, 1]);
    cluster.command("stop coordinator:billing".parse()?)?;
    cluster.advance(SECOND)?;
    assert_eq!(shares(&cluster), [1, 1]);
    cluster.advance(30 * SECOND)?;
    member.heartbeat()?;
    assert_eq!(shares(&cluster), [2]);
    Ok(())
}

#[test]
fn a_transaction_that_expired_or_was_told_so_cannot_commit() -> Outcome {
    let (cluster, mut client) = orders();
    let transaction = client.begin("checkout", "tea")?;
    cluster.expire_transaction("checkout")?;
    assert!(client.end(transaction).is_err());
    assert!(cluster.expire_transaction("checkout").unwrap_err().to_string().contains("no open transaction"));

    let transaction = client.begin("checkout", "toast")?;
    cluster.add_rule(Rule::error(ErrorCode::PRODUCER_FENCED).transactional_id("another"))?;
    cluster.add_rule(Rule::error(ErrorCode::PRODUCER_FENCED).api("EndTxn").transactional_id("checkout"))?;
    assert_eq!(client.end(transaction), Err(ErrorCode::PRODUCER_FENCED));
    assert_eq!(Vec::from_iter(cluster.records("orders")?.records.iter().map(|it| it.aborted)), [true, true]);
    assert_eq!(Vec::from_iter(cluster.rules()?.iter().map(|rule| rule.hits)), [0, 1]);
    Ok(())
}

#[test]
fn offsets_join_a_transaction_before_any_group_has_been_looked_up() {
    use kafka_protocol::messages::{AddOffsetsToTxnRequest, InitProducerIdRequest, TransactionalId};
    let (_cluster, mut app) = crate::common::orders();
    let (broker, id) =
        (app.coordinator(1, "copier").unwrap(), TransactionalId(crate::common::text("copier")));
    let init = InitProducerIdRequest::default()
        .with_transactional_id(Some(id.clone()))
        .with_transaction_timeout_ms(30_000);
    let granted = app.call(broker, 4, &init).unwrap();
    let add = AddOffsetsToTxnRequest::default()
        .with_transactional_id(id)
        .with_group_id(crate::common::text("billing").into());
    let add = add.with_producer_id(granted.producer_id).with_producer_epoch(granted.producer_epoch);
    assert_eq!(app.call(broker, 3, &add).unwrap().error_code, 0);
}
