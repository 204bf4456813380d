//! The classic protocol, with eager rebalances: a member gives everything up before it joins again.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition as AssignedTopic;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, HeartbeatRequest, HeartbeatResponse,
    JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest, SyncGroupResponse,
};
use kafka_protocol::protocol::{Decodable, Encodable};
use mootlog_base::{ErrorCode, NodeId, PartitionId};

use super::Protocol;
use super::asking::{Lane, TIMEOUT, succeeded, text};
use super::session::{Partitions, Question, Session, Stage};
use crate::actor::millis;
use crate::actor::{Address, Context, Reply};
use crate::ledger::{Exchange, GroupFact};

const PROTOCOL_TYPE: &str = "consumer";
const ASSIGNOR: &str = "rotating";
/// The version of the embedded subscription and assignment.
const EMBEDDED: i16 = 1;
const HEARTBEATS_IN_A_SESSION: u32 = 4;

impl Session {
    pub(super) fn ask_classic(&mut self, cx: &mut Context<'_>, broker: NodeId) {
        let to = Address::new(broker, Lane::Membership as u32);
        let parked = self.subscription.timeout * 2 + TIMEOUT;
        let (request, question) = match &self.stage {
            Stage::Joining => (cx.request(to, &self.join(cx), self.version(9), parked), Question::Join),
            Stage::Syncing { assignments, .. } => {
                let sync = self.sync(cx).with_assignments(assignments.clone());
                (cx.request(to, &sync, self.version(5), parked), Question::Sync)
            }
            Stage::Member => {
                (cx.request(to, &self.heartbeat(cx), self.version(4), TIMEOUT), Question::Heartbeat)
            }
            Stage::Leaving | Stage::Left => {
                (cx.request(to, &self.farewell(cx), self.version(5), TIMEOUT), Question::Leave)
            }
        };
        self.asking.expect(cx, broker, request, question);
    }

    fn version(&self, newest: i16) -> i16 {
        if self.subscription.membership.protocol == Some(Protocol::Oldest) { 0 } else { newest }
    }

    fn join(&self, cx: &Context<'_>) -> JoinGroupRequest {
        let topics = vec![text(&self.subscription.topic.name)];
        let metadata = embed(&ConsumerProtocolSubscription::default().with_topics(topics));
        let protocol = JoinGroupRequestProtocol::default().with_name(ASSIGNOR.into()).with_metadata(metadata);
        JoinGroupRequest::default()
            .with_group_id(self.group_id())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance(cx))
            .with_session_timeout_ms(millis(self.subscription.timeout))
            .with_rebalance_timeout_ms(millis(self.subscription.timeout))
            .with_protocol_type(PROTOCOL_TYPE.into())
            .with_protocols(vec![protocol])
    }

    fn sync(&self, cx: &Context<'_>) -> SyncGroupRequest {
        SyncGroupRequest::default()
            .with_group_id(self.group_id())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance(cx))
            .with_generation_id(self.generation)
            .with_protocol_type(Some(PROTOCOL_TYPE.into()))
            .with_protocol_name(Some(ASSIGNOR.into()))
    }

    fn heartbeat(&self, cx: &Context<'_>) -> HeartbeatRequest {
        HeartbeatRequest::default()
            .with_group_id(self.group_id())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance(cx))
            .with_generation_id(self.generation)
    }

    fn farewell(&self, cx: &Context<'_>) -> LeaveGroupRequest {
        let request = LeaveGroupRequest::default().with_group_id(self.group_id());
        if self.subscription.membership.protocol == Some(Protocol::Oldest) {
            return request.with_member_id(self.id.clone());
        }
        let member = MemberIdentity::default().with_member_id(self.id.clone());
        request.with_members(vec![member.with_group_instance_id(self.instance(cx))])
    }

    pub(super) fn joined(&mut self, reply: &Reply) -> Result<(), ErrorCode> {
        let response = reply.decode::<JoinGroupResponse>()?;
        if ErrorCode(response.error_code) == ErrorCode::MEMBER_ID_REQUIRED {
            self.id = response.member_id;
            return Ok(());
        }
        succeeded([response.error_code])?;
        let assignments = if response.skip_assignment { Vec::new() } else { self.assign(&response) };
        (self.id, self.generation) = (response.member_id, response.generation_id);
        self.stage = Stage::Syncing { leader: response.leader, assignments };
        Ok(())
    }

    /// Assigns the partitions in turn. Each generation begins with another member, so that they keep moving.
    fn assign(&self, response: &JoinGroupResponse) -> Vec<SyncGroupRequestAssignment> {
        let (topic, members) = (&self.subscription.topic, &response.members);
        let share = |place: usize| {
            let first = (place + response.generation_id as usize) % members.len();
            let indexes = topic.partitions.iter().skip(first).step_by(members.len()).map(|id| id.index.0);
            let share =
                AssignedTopic::default().with_topic(topic.wire_name()).with_partitions(indexes.collect());
            SyncGroupRequestAssignment::default()
                .with_member_id(members[place].member_id.clone())
                .with_assignment(embed(
                    &ConsumerProtocolAssignment::default().with_assigned_partitions(vec![share]),
                ))
        };
        (0..members.len()).map(share).collect()
    }

    pub(super) fn synced(
        &mut self,
        cx: &mut Context<'_>,
        reply: &Reply,
        exchange: Exchange,
    ) -> Result<(), ErrorCode> {
        let response = reply.decode::<SyncGroupResponse>()?;
        succeeded([response.error_code])?;
        let assigned = self.read_assignment(response.assignment);
        let partitions = Vec::from_iter(assigned.iter().copied());
        // A classic member of a consumer group has no leader, and its generation is its own.
        if let Stage::Syncing { leader, .. } = &self.stage
            && !leader.is_empty()
        {
            let (generation, leader) = (self.generation, leader.to_string());
            let holder = self.instance(cx).unwrap_or_else(|| self.id.clone()).to_string();
            self.record(cx, GroupFact::Synced { generation, leader, holder, partitions: partitions.clone() });
        }
        self.hold(cx, assigned);
        self.record(cx, GroupFact::Accepted(exchange, partitions));
        Ok(())
    }

    fn read_assignment(&self, mut bytes: Bytes) -> Partitions {
        let Ok(version) = bytes.try_get_i16() else { return Partitions::new() };
        let assignment = ConsumerProtocolAssignment::decode(&mut bytes, version);
        let topics = assignment.expect("an assignment can be decoded").assigned_partitions;
        let indexes = topics.into_iter().flat_map(|topic| topic.partitions);
        indexes.map(|index| PartitionId::new(self.subscription.topic.id, index)).collect()
    }

    pub(super) fn heard(
        &mut self,
        cx: &mut Context<'_>,
        reply: &Reply,
        exchange: Exchange,
    ) -> Result<(), ErrorCode> {
        let code = reply.decode::<HeartbeatResponse>()?.error_code;
        if !matches!(self.stage, Stage::Member) {
            return Ok(());
        } else if ErrorCode(code) == ErrorCode::REBALANCE_IN_PROGRESS {
            self.revoke(cx, Partitions::new());
        } else {
            succeeded([code])?;
            self.record(cx, GroupFact::Accepted(exchange, Vec::new()));
        }
        self.asking.pause(cx, self.subscription.timeout / HEARTBEATS_IN_A_SESSION);
        Ok(())
    }
}

fn embed(message: &impl Encodable) -> Bytes {
    let mut bytes = BytesMut::new();
    bytes.put_i16(EMBEDDED);
    message.encode(&mut bytes, EMBEDDED).expect("the message suits its version");
    bytes.freeze()
}
