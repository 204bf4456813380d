//! The requests that the tests send.

use bytes::Bytes;
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{self, ConsumerGroupHeartbeatResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::ErrorCode;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{Response, text, topic_name};

pub(super) use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, DeleteGroupsRequest, DescribeGroupsRequest,
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, ListGroupsRequest,
    OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest, SyncGroupRequest, TxnOffsetCommitRequest,
};

use super::Rig;
use crate::codec::Writer;
use crate::group::GroupCoordinator;
use crate::host::Host;

pub(super) trait Api {
    type Reply;

    fn serve(self, coordinator: &mut GroupCoordinator, host: &mut dyn Host, call: &Call);

    fn reply(response: Response) -> Self::Reply;
}

macro_rules! apis {
    ($($api:ident($request:ident, $response:ident) $method:ident $($extra:expr)?,)*) => {
        $(impl Api for $request {
            type Reply = messages::$response;

            fn serve(self, coordinator: &mut GroupCoordinator, host: &mut dyn Host, call: &Call) {
                coordinator.$method(host, call, self $(, $extra)?);
            }

            fn reply(response: Response) -> Self::Reply {
                let Response::$api(reply) = response else { panic!("the wrong kind of reply: {response:?}") };
                reply
            }
        })*
    };
}

apis! {
    JoinGroup(JoinGroupRequest, JoinGroupResponse) join_group,
    SyncGroup(SyncGroupRequest, SyncGroupResponse) sync_group,
    Heartbeat(HeartbeatRequest, HeartbeatResponse) heartbeat,
    LeaveGroup(LeaveGroupRequest, LeaveGroupResponse) leave_group,
    OffsetCommit(OffsetCommitRequest, OffsetCommitResponse) offset_commit,
    TxnOffsetCommit(TxnOffsetCommitRequest, TxnOffsetCommitResponse) txn_offset_commit Ok(()),
    OffsetFetch(OffsetFetchRequest, OffsetFetchResponse) offset_fetch,
    OffsetDelete(OffsetDeleteRequest, OffsetDeleteResponse) offset_delete,
    DescribeGroups(DescribeGroupsRequest, DescribeGroupsResponse) describe_groups,
    ListGroups(ListGroupsRequest, ListGroupsResponse) list_groups,
    DeleteGroups(DeleteGroupsRequest, DeleteGroupsResponse) delete_groups,
    ConsumerGroupHeartbeat(ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse) consumer_group_heartbeat,
    ConsumerGroupDescribe(ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse) consumer_group_describe,
}

pub(super) fn g() -> messages::GroupId {
    text("g").into()
}

/// The join of a consumer of `x` that owns nothing, with a session of 10 s and a rebalance timeout of 30 s.
pub(super) fn join(member: &str) -> JoinGroupRequest {
    join_reading(member, "x")
}

pub(super) fn join_reading(member: &str, topic: &str) -> JoinGroupRequest {
    let subscription = Writer::new(0).array([topic], |writer, topic| writer.string(topic)).i32(-1).finish();
    let protocol = JoinGroupRequestProtocol::default().with_name("range".into()).with_metadata(subscription);
    JoinGroupRequest::default()
        .with_group_id(g())
        .with_member_id(text(member))
        .with_session_timeout_ms(10_000)
        .with_rebalance_timeout_ms(30_000)
        .with_protocol_type("consumer".into())
        .with_protocols(vec![protocol])
}

pub(super) fn static_join(instance: &str) -> JoinGroupRequest {
    join("").with_group_instance_id(Some(text(instance)))
}

/// A classic member: its id and its generation.
pub(super) type Classic<'a> = (&'a str, i32);

pub(super) fn member(joined: &JoinGroupResponse) -> Classic<'_> {
    (&joined.member_id, joined.generation_id)
}

pub(super) fn sync((id, generation): Classic, assignments: &[(&str, Bytes)]) -> SyncGroupRequest {
    let assignments = assignments.iter().map(|(id, assignment)| {
        SyncGroupRequestAssignment::default().with_member_id(text(*id)).with_assignment(assignment.clone())
    });
    SyncGroupRequest::default()
        .with_group_id(g())
        .with_member_id(text(id))
        .with_generation_id(generation)
        .with_protocol_type(Some("consumer".into()))
        .with_protocol_name(Some("range".into()))
        .with_assignments(assignments.collect())
}

pub(super) fn heartbeat((id, generation): Classic) -> HeartbeatRequest {
    HeartbeatRequest::default().with_group_id(g()).with_member_id(text(id)).with_generation_id(generation)
}

pub(super) fn leave(id: &str) -> LeaveGroupRequest {
    let members = vec![MemberIdentity::default().with_member_id(text(id))];
    LeaveGroupRequest::default().with_group_id(g()).with_member_id(text(id)).with_members(members)
}

pub(super) const ANONYMOUS: Classic = ("", -1);

/// Commits an offset for `x-0`.
pub(super) fn commit((id, generation): Classic, offset: i64) -> OffsetCommitRequest {
    let partitions = vec![OffsetCommitRequestPartition::default().with_committed_offset(offset)];
    OffsetCommitRequest::default()
        .with_group_id(g())
        .with_member_id(text(id))
        .with_generation_id_or_member_epoch(generation)
        .with_topics(vec![
            OffsetCommitRequestTopic::default().with_name(topic_name("x")).with_partitions(partitions),
        ])
}

pub(super) fn txn_commit(producer: i64, (id, generation): Classic, offset: i64) -> TxnOffsetCommitRequest {
    let partitions = vec![TxnOffsetCommitRequestPartition::default().with_committed_offset(offset)];
    let topic = TxnOffsetCommitRequestTopic::default().with_name(topic_name("x")).with_partitions(partitions);
    TxnOffsetCommitRequest::default()
        .with_group_id(g())
        .with_producer_id(producer.into())
        .with_member_id(text(id))
        .with_generation_id_or_member_epoch(generation)
        .with_topics(vec![topic])
}

pub(super) fn fetch() -> OffsetFetchRequest {
    let topic = OffsetFetchRequestTopic::default().with_name(topic_name("x")).with_partition_indexes(vec![0]);
    OffsetFetchRequest::default().with_group_id(g()).with_topics(Some(vec![topic]))
}

pub(super) fn delete_offset() -> OffsetDeleteRequest {
    let partitions = vec![OffsetDeleteRequestPartition::default()];
    let topic = OffsetDeleteRequestTopic::default().with_name(topic_name("x")).with_partitions(partitions);
    OffsetDeleteRequest::default().with_group_id(g()).with_topics(vec![topic])
}

pub(super) fn delete_group() -> DeleteGroupsRequest {
    DeleteGroupsRequest::default().with_groups_names(vec![g()])
}

/// A member of the consumer protocol, as the full heartbeat that it would send next.
#[derive(Clone)]
pub(super) struct Consumer(pub(super) ConsumerGroupHeartbeatRequest);

impl Consumer {
    pub(super) fn new(id: &str) -> Self {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(g())
            .with_member_id(text(id))
            .with_rebalance_timeout_ms(30_000)
            .with_subscribed_topic_names(Some(vec![topic_name("x")]))
            .with_topic_partitions(Some(Vec::new()));
        Self(request)
    }

    pub(super) fn of_instance(self, instance: &'static str) -> Self {
        Self(self.0.with_instance_id(Some(StrBytes::from(instance))))
    }

    pub(super) fn at(&self, epoch: i32) -> Self {
        Self(self.0.clone().with_member_epoch(epoch))
    }

    pub(super) fn hear(&mut self, reply: ConsumerGroupHeartbeatResponse) -> ErrorCode {
        if reply.error_code == 0 {
            self.0.member_epoch = reply.member_epoch;
        }
        if let Some(assignment) = reply.assignment {
            let topics = assignment.topic_partitions.into_iter();
            let topics = topics.map(|it| {
                TopicPartitions::default().with_topic_id(it.topic_id).with_partitions(it.partitions)
            });
            self.0.topic_partitions = Some(topics.collect());
        }
        ErrorCode(reply.error_code)
    }

    /// Sends every field, which acknowledges the last assignment.
    pub(super) fn heartbeat(&mut self, rig: &mut Rig) -> ErrorCode {
        self.hear(rig.ask(1, self.0.clone()))
    }

    /// Acknowledges nothing.
    pub(super) fn ping(&mut self, rig: &mut Rig) -> ErrorCode {
        self.hear(rig.ask(1, self.0.clone().with_topic_partitions(None)))
    }

    pub(super) fn owned(&self) -> Vec<(uuid::Uuid, i32)> {
        let topics = self.0.topic_partitions.iter().flatten();
        topics.flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic_id, *index))).collect()
    }

    /// Its epoch, and how many partitions it owns.
    pub(super) fn epoch_and_size(&self) -> (i32, usize) {
        (self.0.member_epoch, self.owned().len())
    }
}

impl Rig {
    pub(super) fn heartbeat(&mut self, member: Classic) -> ErrorCode {
        ErrorCode(self.ask(4, heartbeat(member)).error_code)
    }

    pub(super) fn commit(&mut self, member: Classic, offset: i64) -> ErrorCode {
        ErrorCode(self.ask(9, commit(member, offset)).topics[0].partitions[0].error_code)
    }

    /// Deletes the offset of `x-0`.
    pub(super) fn delete_offset(&mut self) -> ErrorCode {
        ErrorCode(self.ask(0, delete_offset()).topics[0].partitions[0].error_code)
    }

    /// Asks for a member id, which makes a classic group wait for that member.
    pub(super) fn pending_member(&mut self) -> StrBytes {
        self.ask(9, join("")).member_id
    }

    /// The error of a JoinGroup that is answered at once, and the member id in the answer.
    pub(super) fn refused_join(&mut self, request: JoinGroupRequest) -> (ErrorCode, StrBytes) {
        let reply = self.ask(9, request);
        (ErrorCode(reply.error_code), reply.member_id)
    }

    /// The offset of `x-0`.
    pub(super) fn fetch(&mut self, stable: bool) -> Result<i64, ErrorCode> {
        let reply = self.ask(7, fetch().with_require_stable(stable));
        let partition = &reply.topics[0].partitions[0];
        if partition.error_code == 0 {
            Ok(partition.committed_offset)
        } else {
            Err(ErrorCode(partition.error_code))
        }
    }

    /// Makes a stable classic group of one member, which is assigned `assignment`.
    pub(super) fn form(&mut self, join: JoinGroupRequest, assignment: Bytes) -> JoinGroupResponse {
        let joined = self.ask(if join.group_instance_id.is_some() { 9 } else { 3 }, join);
        assert_eq!(self.ask(5, sync(member(&joined), &[(&joined.member_id, assignment)])).error_code, 0);
        joined
    }
}
