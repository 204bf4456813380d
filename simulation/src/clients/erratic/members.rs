//! The erratic client's members, in both protocols.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition as AssignedTopic;
use kafka_protocol::messages::consumer_protocol_subscription::TopicPartition as OwnedTopic;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, ConsumerProtocolAssignment,
    ConsumerProtocolSubscription, HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse,
    LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use mootlog_base::{ErrorCode, Rng};

use super::Sending;
use super::offsets::Group;
use crate::actor::Reply;
use crate::clients::group::Topic;
use crate::clients::group::asking::{succeeded, text};

#[derive(Clone, Copy, Debug)]
pub(super) enum Question {
    Join,
    Sync,
    Heartbeat,
    Leave,
    ConsumerHeartbeat,
}

/// Who a request says that it comes from.
#[derive(Clone, Debug, Default)]
pub(super) struct Identity {
    pub(super) id: StrBytes,
    pub(super) instance: Option<StrBytes>,
    pub(super) epoch: i32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Member {
    identity: Identity,
    previous_epoch: i32,
    is_classic: bool,
    /// Whether it has only the versions from before static membership.
    pub(super) is_old: bool,
    topics: Vec<StrBytes>,
    pattern: StrBytes,
    protocols: Vec<&'static str>,
    stage: Stage,
    /// What it has been given, in either protocol, and in the second also what it has yet to give up.
    owned_by_name: Vec<OwnedTopic>,
    assigned: Vec<TopicPartitions>,
    owned: Vec<TopicPartitions>,
}

#[derive(Clone, Debug, Default)]
enum Stage {
    #[default]
    Joining,
    /// With the generation's protocol and, for its leader, its members.
    Syncing(StrBytes, Vec<StrBytes>),
    Member,
}

fn embed(message: &impl Encodable, version: i16) -> Bytes {
    let mut bytes = BytesMut::new();
    bytes.put_i16(version);
    message.encode(&mut bytes, version).expect("the message suits its version");
    bytes.freeze()
}

impl Member {
    pub(super) fn draw(topic: &Topic, is_classic: bool, rng: &mut Rng) -> Self {
        let is_old = is_classic && rng.one_in(4);
        let instance = (!is_old && rng.one_in(2)).then(|| text(["i", "j", "k"][rng.index(3)]));
        let mut member = Self {
            is_classic,
            is_old,
            identity: Identity { instance, ..Identity::default() },
            ..Self::default()
        };
        member.subscribe(topic, rng);
        member
    }

    fn subscribe(&mut self, topic: &Topic, rng: &mut Rng) {
        let name = topic.name.as_str();
        let topics: [&[&str]; 8] =
            [&[name], &[name], &[name], &[name], &[name], &[name, "orders"], &["nowhere"], &[]];
        self.topics = topics[rng.index(8)].iter().map(|name| text(name)).collect();
        let prefix = format!("{}.*", name.chars().take(2).collect::<String>());
        self.pattern = text([&prefix, &prefix, "nothing.*", "no.*"].get(rng.index(10)).unwrap_or(&""));
        let protocols: [&[&str]; 6] = [
            &["range"],
            &["range"],
            &["range", "sticky"],
            &["range", "sticky"],
            &["sticky", "range"],
            &["sticky"],
        ];
        self.protocols = protocols[rng.index(6)].into();
    }

    /// Mostly its own. Otherwise it has an old epoch or the next, or takes `other`'s id or instance id.
    pub(super) fn claim(&self, other: &Self, rng: &mut Rng) -> Identity {
        let mut claim = self.identity.clone();
        match rng.below(48) {
            0..=2 => claim.epoch = self.previous_epoch,
            3 => claim.epoch = claim.epoch.max(0) + 1,
            4 => claim.id = other.identity.id.clone(),
            5 => claim.instance = other.identity.instance.clone(),
            6 => claim.instance = None,
            7 => claim = other.identity.clone(),
            8 => claim.id = "stranger".into(),
            _ => {}
        }
        Identity { instance: claim.instance.filter(|_| !self.is_old), ..claim }
    }

    pub(super) fn ask(&mut self, out: &mut Sending<'_, '_>, group: &Group<'_>, other: &Self) -> Question {
        match out.rng().below(60) {
            0..=2 => self.subscribe(group.topic, out.rng()),
            // It is restarted, perhaps in the other protocol.
            3..=5 => {
                let stays = self.is_old || (self.is_classic && other.is_classic);
                self.is_classic ^= !stays && out.rng().one_in(2);
                self.start_over();
            }
            _ => {}
        }
        let claim = self.claim(other, out.rng());
        let question = match (self.is_classic, &self.stage, out.rng().below(40)) {
            (_, _, 0) | (true, _, 1) => Question::Leave,
            (_, _, 2) | (true, _, 3) => Question::Heartbeat,
            (false, ..) => Question::ConsumerHeartbeat,
            (true, _, 4 | 5) | (true, Stage::Syncing(..), 9..) => Question::Sync,
            (true, _, 6..=8) | (true, Stage::Joining, _) => Question::Join,
            (true, Stage::Member, _) => Question::Heartbeat,
        };
        match question {
            Question::Join => self.join(out, group, claim),
            Question::Sync => self.sync(out, group, claim),
            Question::Heartbeat => {
                let request = HeartbeatRequest::default()
                    .with_group_id(group.id.clone().into())
                    .with_member_id(claim.id)
                    .with_group_instance_id(claim.instance)
                    .with_generation_id(claim.epoch);
                out.send(group.broker, &request, if self.is_old { 2 } else { 4 });
            }
            Question::Leave => self.leave(out, group, claim, other),
            Question::ConsumerHeartbeat => self.heartbeat(out, group, claim),
        }
        question
    }

    fn start_over(&mut self) {
        self.identity = Identity { instance: self.identity.instance.take(), ..Identity::default() };
        (self.stage, self.owned_by_name, self.assigned, self.owned) = Default::default();
    }

    fn join(&self, out: &mut Sending<'_, '_>, group: &Group<'_>, claim: Identity) {
        let mut subscription = ConsumerProtocolSubscription::default().with_topics(self.topics.clone());
        // A cooperative member keeps its partitions while it joins.
        if self.protocols[0] == "sticky" {
            subscription.owned_partitions.clone_from(&self.owned_by_name);
        }
        let rack = (self.protocols.len() > 1).then(|| "west".into());
        let metadata = match out.rng().below(60) {
            0 => Bytes::from_static(b"?"),
            1 | 2 => Bytes::from_static(b"\0\0"),
            _ if self.is_old => embed(&subscription, 1),
            _ => embed(&subscription.with_rack_id(rack), 3),
        };
        let protocols = self.protocols.iter().map(|name| {
            JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(metadata.clone())
        });
        let version = out.pick(if self.is_old { &[0, 3, 4] } else { &[5, 9, 9] });
        let request = JoinGroupRequest::default()
            .with_group_id(group.id.clone().into())
            .with_member_id(claim.id)
            .with_group_instance_id(claim.instance)
            .with_session_timeout_ms(if out.rng().one_in(50) {
                1
            } else {
                out.pick(&[1200, 1200, 2000, 6000])
            })
            .with_rebalance_timeout_ms(out.pick(&[50, 300, 300, 700, 1500]))
            .with_protocol_type(text(["connect", ""].get(out.rng().index(50)).unwrap_or(&"consumer")))
            .with_protocols(protocols.collect());
        out.send(group.broker, &request, version);
    }

    fn sync(&self, out: &mut Sending<'_, '_>, group: &Group<'_>, claim: Identity) {
        let (protocol, members) = match &self.stage {
            Stage::Syncing(protocol, members) => (protocol.clone(), &members[..]),
            Stage::Joining | Stage::Member => (text(self.protocols[0]), &[][..]),
        };
        let user_data = out.rng().one_in(15).then(|| Bytes::from_static(b"mine"));
        let shares = members.iter().enumerate().map(|(place, id)| {
            let indexes =
                group.topic.partitions.iter().skip(place).step_by(members.len()).map(|id| id.index.0);
            let topic = AssignedTopic::default()
                .with_topic(group.topic.wire_name())
                .with_partitions(indexes.collect());
            let share = ConsumerProtocolAssignment::default().with_assigned_partitions(vec![topic]);
            SyncGroupRequestAssignment::default()
                .with_member_id(id.clone())
                .with_assignment(embed(&share.with_user_data(user_data.clone()), 1))
        });
        let request = SyncGroupRequest::default()
            .with_group_id(group.id.clone().into())
            .with_member_id(claim.id)
            .with_group_instance_id(claim.instance)
            .with_generation_id(claim.epoch)
            .with_protocol_type(Some(if out.rng().one_in(30) { "connect" } else { "consumer" }.into()))
            .with_protocol_name(Some(protocol))
            .with_assignments(shares.skip(usize::from(out.rng().one_in(8))).collect());
        out.send(group.broker, &request, if self.is_old { 2 } else { 5 });
    }

    fn leave(&self, out: &mut Sending<'_, '_>, group: &Group<'_>, claim: Identity, other: &Self) {
        let request = LeaveGroupRequest::default().with_group_id(group.id.clone().into());
        if self.is_old {
            return out.send(group.broker, &request.with_member_id(claim.id), 2);
        }
        let leaving = [claim, other.identity.clone()].map(|Identity { id, instance, .. }| {
            // An administrator names a static member by its instance id alone.
            let id = if out.rng().one_in(3) { StrBytes::new() } else { id };
            MemberIdentity::default().with_member_id(id).with_group_instance_id(instance)
        });
        let count = out.pick(&[1, 1, 2]);
        out.send(group.broker, &request.with_members(leaving[..count].into()), 5);
    }

    fn heartbeat(&mut self, out: &mut Sending<'_, '_>, group: &Group<'_>, mut claim: Identity) {
        if claim.id.is_empty() {
            claim.id = text(&format!("c{}", out.rng().below(1000)));
        }
        claim.epoch = match out.rng().below(40) {
            0 => -1,
            1..=3 if claim.instance.is_some() => -2,
            _ => claim.epoch.max(0),
        };
        // It is slow to give partitions up.
        if !out.rng().one_in(3) {
            self.owned.clone_from(&self.assigned);
        }
        let is_joining = claim.epoch == 0;
        let mut says = || is_joining || !out.rng().one_in(3);
        let (timeout, topics, pattern, owned) = (says(), says(), says(), says());
        let pattern = pattern.then(|| if out.rng().one_in(60) { "(".into() } else { self.pattern.clone() });
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(group.id.clone().into())
            .with_member_id(claim.id)
            .with_instance_id(claim.instance)
            .with_member_epoch(claim.epoch)
            .with_rack_id(out.rng().one_in(20).then(|| "east".into()))
            .with_server_assignor(out.rng().one_in(20).then(|| out.pick(&["range", "uniform"]).into()))
            .with_rebalance_timeout_ms(if timeout { 100 * self.protocols.len().pow(3) as i32 } else { -1 })
            .with_subscribed_topic_names(
                topics.then(|| self.topics.iter().cloned().map(Into::into).collect()),
            )
            .with_subscribed_topic_regex(pattern)
            .with_topic_partitions(owned.then(|| if is_joining { Vec::new() } else { self.owned.clone() }));
        out.send(group.broker, &request, 1);
    }

    pub(super) fn take(&mut self, reply: &Reply, question: Question) -> Result<(), ErrorCode> {
        let taken = self.take_answer(reply, question);
        match taken {
            Err(ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::ILLEGAL_GENERATION) => {
                self.stage = Stage::Joining
            }
            Err(
                ErrorCode::UNKNOWN_MEMBER_ID
                | ErrorCode::FENCED_INSTANCE_ID
                | ErrorCode::FENCED_MEMBER_EPOCH
                | ErrorCode::GROUP_ID_NOT_FOUND,
            ) => self.start_over(),
            Ok(()) | Err(_) => {}
        }
        taken
    }

    fn adopt(&mut self, id: StrBytes, epoch: i32) {
        if epoch != self.identity.epoch {
            self.previous_epoch = self.identity.epoch.max(0);
        }
        (self.identity.id, self.identity.epoch) = (id, epoch);
    }

    fn take_answer(&mut self, reply: &Reply, question: Question) -> Result<(), ErrorCode> {
        match question {
            Question::Join => {
                let it = reply.decode::<JoinGroupResponse>()?;
                if it.error_code == ErrorCode::MEMBER_ID_REQUIRED.0 {
                    self.identity.id = it.member_id.clone();
                }
                succeeded([it.error_code])?;
                self.adopt(it.member_id, it.generation_id);
                let members = it.members.into_iter().map(|member| member.member_id).collect();
                self.stage = Stage::Syncing(it.protocol_name.unwrap_or_default(), members);
            }
            Question::Sync => {
                let mut it = reply.decode::<SyncGroupResponse>()?;
                succeeded([it.error_code])?;
                let version = it.assignment.try_get_i16().unwrap_or(0);
                let given =
                    ConsumerProtocolAssignment::decode(&mut it.assignment, version).unwrap_or_default();
                let owned = |it: AssignedTopic| {
                    OwnedTopic::default().with_topic(it.topic).with_partitions(it.partitions)
                };
                self.owned_by_name = given.assigned_partitions.into_iter().map(owned).collect();
                self.stage = Stage::Member;
            }
            Question::Heartbeat => succeeded([reply.decode::<HeartbeatResponse>()?.error_code])?,
            Question::Leave => succeeded([reply.decode::<LeaveGroupResponse>()?.error_code])?,
            Question::ConsumerHeartbeat => {
                let it = reply.decode::<ConsumerGroupHeartbeatResponse>()?;
                succeeded([it.error_code])?;
                self.adopt(it.member_id.unwrap_or_default(), it.member_epoch);
                if let Some(assignment) = it.assignment {
                    let topics = assignment.topic_partitions.into_iter();
                    self.assigned = topics
                        .map(|it| {
                            TopicPartitions::default()
                                .with_topic_id(it.topic_id)
                                .with_partitions(it.partitions)
                        })
                        .collect();
                }
            }
        }
        Ok(())
    }
}
