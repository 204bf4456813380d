//! A group of the classic protocol, whose members elect a leader that assigns for all of them.
//!
//! A rebalance has two phases. In the first every member sends JoinGroup, and in the second SyncGroup; both
//! requests are parked until their phase ends. What the members subscribe to and are assigned is opaque here.

mod join;
mod rebalance;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{Bug, ErrorCode, Mark, TopicName, WallTime};
use mootlog_protocol::CallId;
use mootlog_protocol::wire::millis;

pub(super) use self::join::{Joined, join_refusal, needs_member_id};
pub(super) use self::sync::{check_protocol, sync_refusal};
use super::context::{Context, Timer};
use super::embedded::{self, Subscription};
use super::ids::MemberId;
use super::offsets::Retention;
use super::protocols::{Protocol, SupportedProtocols};
use super::records::{ClassicMemberValue, ClassicValue};
use super::sender::{CommitKind, Sender, check_instance};
use crate::host::{CommitId, Host};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Empty,
    /// The join phase. A group that was empty first waits a little for more members.
    PreparingRebalance(Option<InitialDelay>),
    /// The sync phase, with the write of the leader's assignment once that has come.
    CompletingRebalance(Option<CommitId>),
    Stable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct InitialDelay {
    /// How much longer newcomers can put the first generation off.
    remaining: Duration,
    /// Whether one has arrived during the present wait.
    extended: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) instance: Option<StrBytes>,
    pub(super) client_id: StrBytes,
    pub(super) client_host: StrBytes,
    pub(super) rebalance_timeout_ms: i32,
    pub(super) session_timeout_ms: i32,
    /// In order of preference.
    pub(super) protocols: Vec<Protocol>,
    pub(super) assignment: Bytes,
    /// Whether its first join is still unanswered.
    pub(super) is_new: bool,
}

impl Member {
    /// Its metadata for `protocol` or, if it does not offer that one, for the one that it likes best.
    pub(super) fn metadata(&self, protocol: Option<&StrBytes>) -> Bytes {
        let offered = self.protocols.iter().find(|offered| Some(&offered.name) == protocol);
        offered.or(self.protocols.first()).map(|offered| offered.metadata.clone()).unwrap_or_default()
    }
}

#[derive(Debug)]
pub(super) struct ClassicGroup {
    state: State,
    changed_at: WallTime,
    generation: i32,
    /// Empty for a group that only stores offsets.
    protocol_type: StrBytes,
    protocol: Option<StrBytes>,
    leader: Option<MemberId>,
    members: BTreeMap<MemberId, Member>,
    instances: BTreeMap<StrBytes, MemberId>,
    supported: SupportedProtocols,
    /// What the members subscribed to when this generation began. `None` if they are not consumers, if a
    /// subscription is unreadable, and before the first generation.
    subscribed_topics: Option<BTreeSet<TopicName>>,
    /// Members that have been given an id and have yet to join with it (KIP-394).
    pending: BTreeSet<MemberId>,
    /// Parked JoinGroup calls, each with its version.
    joins: BTreeMap<MemberId, (CallId, i16)>,
    syncs: BTreeMap<MemberId, CallId>,
    /// Members that have not sent SyncGroup in this generation.
    unsynced: BTreeSet<MemberId>,
}

impl ClassicGroup {
    pub(super) fn new(now: WallTime) -> Self {
        Self {
            state: State::Empty,
            changed_at: now,
            generation: 0,
            protocol_type: StrBytes::new(),
            protocol: None,
            leader: None,
            members: BTreeMap::new(),
            instances: BTreeMap::new(),
            supported: SupportedProtocols::default(),
            subscribed_topics: None,
            pending: BTreeSet::new(),
            joins: BTreeMap::new(),
            syncs: BTreeMap::new(),
            unsynced: BTreeSet::new(),
        }
    }

    /// The group that a record describes, whose members carry on as if nothing had happened.
    pub(super) fn resume(cx: &mut Context, value: ClassicValue) -> Self {
        let ClassicValue { protocol_type, generation, protocol, leader, changed_at, members } = value;
        let name = protocol.clone().unwrap_or_default();
        let mut group = Self { protocol_type, generation, protocol, leader, ..Self::new(changed_at) };
        for stored in members {
            let member = Member {
                instance: stored.instance,
                client_id: stored.client_id,
                client_host: stored.client_host,
                rebalance_timeout_ms: stored.rebalance_timeout_ms,
                session_timeout_ms: stored.session_timeout_ms,
                protocols: vec![Protocol { name: name.clone(), metadata: stored.metadata }],
                assignment: stored.assignment,
                is_new: false,
            };
            group.insert(stored.id, member);
        }
        group.start(cx);
        group
    }

    /// The group that takes over the classic members of a consumer group. The first leads. It is not yet started.
    pub(super) fn downgraded(
        now: WallTime,
        generation: i32,
        members: impl Iterator<Item = (MemberId, Member)>,
    ) -> Self {
        let mut group = Self { generation, protocol_type: embedded::PROTOCOL_TYPE.into(), ..Self::new(now) };
        for (id, member) in members {
            group.leader.get_or_insert_with(|| id.clone());
            group.insert(id, member);
        }
        group.protocol = group.vote();
        group
    }

    /// Starts the sessions of a group that was loaded or converted.
    pub(super) fn start(&mut self, cx: &mut Context) {
        self.subscribed_topics = self.read_subscriptions();
        if self.members.is_empty() {
            return;
        }
        self.state = State::Stable;
        self.members.keys().for_each(|id| self.restart_session(cx, id));
        if self.leader.is_none() || self.members.len() > cx.config.classic_max_size {
            self.rebalance(cx);
        }
    }

    pub(super) fn to_value(&self) -> ClassicValue {
        let members = self.members.iter().map(|(id, member)| ClassicMemberValue {
            id: id.clone(),
            instance: member.instance.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            session_timeout_ms: member.session_timeout_ms,
            metadata: member.metadata(self.protocol.as_ref()),
            assignment: member.assignment.clone(),
        });
        ClassicValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            changed_at: self.changed_at,
            members: members.collect(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state == State::Empty
    }

    pub(super) fn is_stable(&self) -> bool {
        self.state == State::Stable
    }

    pub(super) fn has_pending_members(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Whether the members are consumers, whose subscriptions and assignments can be read.
    pub(super) fn has_consumers(&self) -> bool {
        self.protocol_type == *embedded::PROTOCOL_TYPE
    }

    pub(super) fn state_name(&self) -> &'static str {
        match self.state {
            State::Empty => "Empty",
            State::PreparingRebalance(_) => "PreparingRebalance",
            State::CompletingRebalance(_) => "CompletingRebalance",
            State::Stable => "Stable",
        }
    }

    pub(super) fn generation(&self) -> i32 {
        self.generation
    }

    pub(super) fn protocol_type(&self) -> &StrBytes {
        &self.protocol_type
    }

    pub(super) fn protocol(&self) -> Option<&StrBytes> {
        self.protocol.as_ref()
    }

    pub(super) fn members(&self) -> &BTreeMap<MemberId, Member> {
        &self.members
    }

    /// Whether the present generation reads `topic`. Consumers whose topics are unknown may read any.
    pub(super) fn is_subscribed_to(&self, topic: &TopicName) -> bool {
        self.subscribed_topics.as_ref().map_or(self.has_consumers(), |topics| topics.contains(topic))
    }

    fn read_subscriptions(&self) -> Option<BTreeSet<TopicName>> {
        let mut topics = self.has_consumers().then(BTreeSet::new)?;
        for member in self.members.values() {
            topics.extend(Subscription::topics_of(&member.metadata(self.protocol()))?);
        }
        Some(topics)
    }

    pub(super) fn retention(&self) -> Retention {
        match self.state {
            _ if self.protocol_type.is_empty() => Retention::SinceCommit(BTreeSet::new()),
            State::Empty => Retention::SinceEmpty(self.changed_at),
            State::Stable => {
                self.subscribed_topics.clone().map_or(Retention::Forever, Retention::SinceCommit)
            }
            State::PreparingRebalance(_) | State::CompletingRebalance(_) => Retention::Forever,
        }
    }

    pub(super) fn heartbeat(&self, cx: &mut Context, sender: Sender) -> Result<(), ErrorCode> {
        self.check_sender(sender)?;
        self.restart_session(cx, sender.member);
        match self.state {
            State::PreparingRebalance(_) => Err(ErrorCode::REBALANCE_IN_PROGRESS),
            State::Empty | State::CompletingRebalance(_) | State::Stable => Ok(()),
        }
    }

    pub(super) fn admit_commit(
        &self,
        cx: &mut Context,
        sender: Sender,
        kind: CommitKind,
    ) -> Result<(), ErrorCode> {
        if kind.is_transactional() && sender.is_anonymous() {
            return Ok(());
        }
        match self.check_sender(sender) {
            Err(_) if cx.host.probes().planted(Bug::StaleGenerationCommits) => return Ok(()),
            checked => checked.inspect_err(|_| cx.mark(Mark::StaleCommitRefused))?,
        }
        if kind.is_transactional() {
            return Ok(());
        }
        // The member knows its new generation, but cannot yet know what it owns in it.
        if matches!(self.state, State::CompletingRebalance(_)) {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        self.restart_session(cx, sender.member);
        Ok(())
    }

    /// Refuses every parked call. Those members can heartbeat again, so their sessions start.
    pub(super) fn ask_parked_to_rejoin(&mut self, cx: &mut Context) {
        self.joins.keys().chain(self.syncs.keys()).for_each(|id| self.restart_session(cx, id));
        self.refuse_parked(cx.host, ErrorCode::REBALANCE_IN_PROGRESS);
    }

    /// Answers every parked call with `error`.
    pub(super) fn refuse_parked(&mut self, host: &mut dyn Host, error: ErrorCode) {
        for (id, (call, version)) in std::mem::take(&mut self.joins) {
            host.reply(call, join_refusal(version, error, id).into());
        }
        for call in std::mem::take(&mut self.syncs).into_values() {
            host.reply(call, sync_refusal(error).into());
        }
    }

    fn check_member(&self, id: &MemberId, instance: Option<&StrBytes>) -> Result<&Member, ErrorCode> {
        check_instance(instance.map(|instance| self.instances.get(instance)), id)?;
        self.members.get(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    fn check_sender(&self, sender: Sender) -> Result<(), ErrorCode> {
        self.check_member(sender.member, sender.instance)?;
        if sender.generation == self.generation { Ok(()) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }

    fn is_leader(&self, id: &MemberId) -> bool {
        self.leader.as_ref() == Some(id)
    }

    fn enter(&mut self, cx: &mut Context, state: State) {
        cx.has_changed = true;
        self.state = state;
        self.changed_at = cx.wall();
        let (generation, members) = (self.generation, self.members.len());
        tracing::debug!(group = ?cx.id, generation, members, "classic group is {}", self.state_name());
    }

    fn restart_session(&self, cx: &mut Context, id: &MemberId) {
        if let Some((id, member)) = self.members.get_key_value(id) {
            cx.start_timer(Timer::Session(id.clone()), millis(member.session_timeout_ms));
        }
    }

    /// Adds a member, or replaces the one of that id.
    fn insert(&mut self, id: MemberId, member: Member) {
        self.take(&id);
        self.supported.add(&member.protocols);
        self.instances.extend(member.instance.clone().map(|instance| (instance, id.clone())));
        self.members.insert(id, member);
    }

    fn take(&mut self, id: &MemberId) -> Option<Member> {
        let member = self.members.remove(id)?;
        self.supported.remove(&member.protocols);
        if let Some(instance) = &member.instance {
            self.instances.remove(instance);
        }
        Some(member)
    }

    /// Removes a member or a pending one. As in Kafka, its parked JoinGroup is refused but its SyncGroup is not.
    fn remove(&mut self, cx: &mut Context, id: &MemberId) {
        if let Some((call, version)) = self.joins.remove(id) {
            cx.host.reply(call, join_refusal(version, ErrorCode::UNKNOWN_MEMBER_ID, MemberId::new()).into());
        }
        if let Some(call) = self.syncs.remove(id) {
            cx.host.leave_unanswered(call);
        }
        self.pending.remove(id);
        self.unsynced.remove(id);
        cx.cancel_timer(Timer::Session(id.clone()));
        cx.has_changed |= self.take(id).is_some();
        if self.is_leader(id) {
            self.leader = self.members.keys().next().cloned();
        }
    }

    fn vote(&self) -> Option<StrBytes> {
        self.supported.vote(self.members.values().map(|member| member.protocols.as_slice()))
    }
}
