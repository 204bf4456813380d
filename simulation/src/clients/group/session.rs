//! One client's membership of a group: what the two protocols have in common.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::messages::GroupId;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, MonoTime, NodeId, PartitionId};

use super::asking::{Asking, Coordinator, text};
use super::{Protocol, Subscription};
use crate::actor::{Context, Reply};
use crate::ledger::{Fact, GroupFact};

pub(super) type Partitions = BTreeSet<PartitionId>;

#[derive(Debug)]
pub(in crate::clients) struct Session {
    pub(in crate::clients) subscription: Subscription,
    coordinator: Coordinator,
    /// The coordinator that it last spoke to.
    state: Option<NodeId>,
    has_moved: bool,
    pub(super) asking: Asking<Question>,
    pub(super) stage: Stage,
    pub(super) id: StrBytes,
    /// Its generation, or its member epoch.
    pub(super) generation: i32,
    pub(super) held: Partitions,
    /// What it keeps once the revocation that ends at this time is over.
    pub(super) revoking: Option<(MonoTime, Partitions)>,
    /// Whether the coordinator is known to have heard of everything that it holds.
    pub(super) reported: bool,
    assignment_number: u64,
    silent_until: MonoTime,
    /// Whether the run is ending, so that it gives partitions up at once.
    hurried: bool,
}

#[derive(Debug)]
pub(super) enum Stage {
    Joining,
    Syncing { leader: StrBytes, assignments: Vec<SyncGroupRequestAssignment> },
    Member,
    Leaving,
    Left,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Question {
    Join,
    Sync,
    Heartbeat,
    ConsumerHeartbeat,
    Leave,
}

impl Session {
    pub(in crate::clients) fn new(subscription: Subscription) -> Self {
        Self {
            coordinator: Coordinator::of_group(&subscription.group),
            subscription,
            state: None,
            has_moved: false,
            asking: Asking::default(),
            stage: Stage::Joining,
            id: StrBytes::default(),
            generation: 0,
            held: Partitions::new(),
            revoking: None,
            reported: false,
            assignment_number: 0,
            silent_until: MonoTime::ZERO,
            hurried: false,
        }
    }

    /// The partitions that it takes for its own.
    pub(in crate::clients) fn held(&self) -> &Partitions {
        &self.held
    }

    /// A number that changes whenever those partitions do.
    pub(in crate::clients) fn assignment_number(&self) -> u64 {
        self.assignment_number
    }

    /// Whether it has spoken to more than one coordinator under its present id.
    pub(in crate::clients) fn has_moved(&self) -> bool {
        self.has_moved
    }

    pub(in crate::clients) fn coordinator(&mut self, cx: &mut Context<'_>) -> Option<NodeId> {
        let broker = self.coordinator.find(cx)?;
        self.has_moved |= !self.id.is_empty() && self.state.is_some_and(|state| state != broker);
        self.state = Some(broker);
        Some(broker)
    }

    /// Takes note of an error that the coordinator gave to any request.
    pub(in crate::clients) fn heed(&mut self, code: ErrorCode) {
        self.coordinator.heed(code);
    }

    /// Joins as a new member.
    pub(in crate::clients) fn start_afresh(&mut self, cx: &mut Context<'_>) {
        (self.id, self.has_moved, self.asking) = (StrBytes::default(), false, Asking::default());
        self.rejoin(cx);
    }

    /// Sends no heartbeat for this long, although the application goes on.
    pub(in crate::clients) fn fall_silent(&mut self, cx: &mut Context<'_>, span: Duration) {
        self.silent_until = cx.now().mono + span;
        cx.set_timer(span, 0);
    }

    pub(in crate::clients) fn wind_down(&mut self) {
        (self.hurried, self.silent_until) = (true, MonoTime::ZERO);
    }

    pub(super) fn leave(&mut self, cx: &mut Context<'_>) {
        self.give_up_all();
        (self.stage, self.asking) = (Stage::Leaving, Asking::default());
        self.record(cx, GroupFact::Left);
    }

    pub(in crate::clients) fn pump(&mut self, cx: &mut Context<'_>) {
        let now = cx.now().mono;
        if now < self.silent_until || matches!(self.stage, Stage::Left) {
            return;
        }
        if let Some((_, kept)) = self.revoking.take_if(|(until, _)| *until <= now) {
            self.asking.end_pause();
            if self.is_classic() { self.rejoin(cx) } else { self.hold(cx, &self.held & &kept) }
        }
        if self.asking.is_free(cx)
            && let Some(broker) = self.coordinator(cx)
        {
            if self.is_classic() { self.ask_classic(cx, broker) } else { self.ask_consumer(cx, broker) }
        }
    }

    pub(in crate::clients) fn take(&mut self, cx: &mut Context<'_>, reply: &Reply) {
        self.coordinator.take(cx, reply);
        let Some((question, exchange)) = self.asking.take(cx, reply) else { return };
        let outcome = match question {
            Question::Join => self.joined(reply),
            Question::Sync => self.synced(cx, reply, exchange),
            Question::Heartbeat => self.heard(cx, reply, exchange),
            Question::ConsumerHeartbeat => self.reconcile(cx, reply, exchange),
            Question::Leave => return self.stage = Stage::Left,
        };
        if let Err(code) = outcome {
            self.recover(cx, question, code);
        }
    }

    fn recover(&mut self, cx: &mut Context<'_>, question: Question, code: ErrorCode) {
        self.heed(code);
        self.reported = false;
        match code {
            ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID if self.is_classic() => {
                self.start_afresh(cx)
            }
            ErrorCode::UNKNOWN_MEMBER_ID
            | ErrorCode::FENCED_INSTANCE_ID
            | ErrorCode::FENCED_MEMBER_EPOCH
            | ErrorCode::GROUP_ID_NOT_FOUND
            | ErrorCode::ILLEGAL_GENERATION => self.rejoin(cx),
            _ if matches!(question, Question::Sync) => self.rejoin(cx),
            _ => {}
        }
        self.asking.back_off(cx);
    }

    /// Starts to give up all but `kept`.
    pub(super) fn revoke(&mut self, cx: &mut Context<'_>, kept: Partitions) {
        let until = self.revoking.take().map(|(until, _)| until).unwrap_or_else(|| {
            let span = if self.hurried {
                Duration::ZERO
            } else {
                self.subscription.membership.revoke.unwrap_or_default().0
            };
            cx.set_timer(span, 0);
            cx.now().mono + span
        });
        self.revoking = Some((until, kept));
    }

    pub(super) fn hold(&mut self, cx: &mut Context<'_>, partitions: Partitions) {
        self.record(cx, GroupFact::Holds(partitions.iter().copied().collect()));
        (self.held, self.stage, self.reported) = (partitions, Stage::Member, false);
        self.assignment_number += 1;
    }

    fn rejoin(&mut self, cx: &mut Context<'_>) {
        self.give_up_all();
        self.stage = Stage::Joining;
        self.record(cx, GroupFact::Joining(self.subscription.topic.partitions.clone()));
    }

    fn give_up_all(&mut self) {
        (self.held, self.revoking, self.reported) = (Partitions::new(), None, false);
        self.assignment_number += 1;
    }

    fn is_classic(&self) -> bool {
        self.subscription.membership.protocol != Some(Protocol::Consumer)
    }

    pub(super) fn group_id(&self) -> GroupId {
        text(&self.subscription.group).into()
    }

    pub(super) fn instance(&self, cx: &Context<'_>) -> Option<StrBytes> {
        self.subscription.membership.is_static.then(|| text(cx.name()))
    }

    pub(in crate::clients) fn record(&self, cx: &mut Context<'_>, fact: GroupFact) {
        cx.record(Fact::Group(self.subscription.group.clone(), fact));
    }
}
