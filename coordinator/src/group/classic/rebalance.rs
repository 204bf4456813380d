//! What starts a classic rebalance and what ends its join phase.

use std::time::Duration;

use mootlog_base::{ErrorCode, Mark};
use mootlog_protocol::wire::millis;

use super::{ClassicGroup, InitialDelay, State};
use crate::event::GroupReason;
use crate::group::context::{Context, Timer};
use crate::group::ids::MemberId;
use crate::group::records;
use crate::group::sender::LeavingMember;

impl ClassicGroup {
    /// Starts a rebalance or, if one is under way, ends its join phase if every member has joined.
    pub(crate) fn rebalance(&mut self, cx: &mut Context) {
        match self.state {
            State::Empty => return self.start_first_rebalance(cx),
            State::PreparingRebalance(_) => {}
            State::CompletingRebalance(_) | State::Stable => {
                self.abandon_sync_phase(cx, ErrorCode::REBALANCE_IN_PROGRESS);
                self.enter(cx, State::PreparingRebalance(None));
                cx.start_timer(Timer::JoinPhase, self.rebalance_timeout());
            }
        }
        // The initial delay runs its course, however many have joined.
        if self.state == State::PreparingRebalance(None) {
            self.end_join_phase_if_complete(cx);
        }
    }

    fn start_first_rebalance(&mut self, cx: &mut Context) {
        let delay = cx.config.initial_rebalance_delay;
        if delay.is_zero() {
            return self.end_join_phase(cx);
        }
        let remaining = self.rebalance_timeout().saturating_sub(delay);
        self.enter(cx, State::PreparingRebalance(Some(InitialDelay { remaining, extended: false })));
        cx.start_timer(Timer::JoinPhase, delay);
    }

    fn rebalance_timeout(&self) -> Duration {
        millis(self.members.values().map(|member| member.rebalance_timeout_ms).max().unwrap_or(0))
    }

    fn end_join_phase_if_complete(&mut self, cx: &mut Context) {
        let all_joined = self.joins.len() == self.members.len() && self.pending.is_empty();
        if matches!(self.state, State::PreparingRebalance(_)) && all_joined {
            self.end_join_phase(cx);
        }
    }

    fn end_join_phase(&mut self, cx: &mut Context) {
        cx.cancel_timer(Timer::JoinPhase);
        let absent =
            self.members.iter().filter(|(id, it)| it.instance.is_none() && !self.joins.contains_key(*id));
        for id in Vec::from_iter(absent.map(|(id, _)| id.clone())) {
            cx.mark(Mark::MemberMissedRebalance);
            cx.reasons.push(GroupReason::MissedRebalance(id.clone()));
            self.remove(cx, &id);
        }
        if self.joins.is_empty() && !self.members.is_empty() {
            // Only silent static members are left, and none can lead. They stay until their sessions end, and
            // the first to rejoin before then must not find the phase without a deadline.
            const SHORTEST_WAIT: Duration = Duration::from_millis(100);
            self.state = State::PreparingRebalance(None);
            return cx.start_timer(Timer::JoinPhase, self.rebalance_timeout().max(SHORTEST_WAIT));
        }
        let leader = self.leader.take().filter(|leader| self.joins.contains_key(leader));
        self.leader = leader.or_else(|| self.joins.keys().next().cloned());
        self.generation = self.generation.saturating_add(1);
        self.protocol = self.vote();
        self.subscribed_topics = self.read_subscriptions();
        if self.members.is_empty() {
            self.enter(cx, State::Empty);
            // Should this write fail, a new coordinator finds the old members, whose sessions then run out.
            _ = cx.append(vec![records::classic(cx.id, Some(&self.to_value()))]);
            return cx.review_soon();
        }
        self.enter(cx, State::CompletingRebalance(None));
        self.members.values_mut().for_each(|member| member.is_new = false);
        for (id, (call, _)) in std::mem::take(&mut self.joins) {
            cx.host.reply(call, self.join_reply(&id).into());
            self.restart_session(cx, &id);
        }
        self.unsynced = self.members.keys().cloned().collect();
        cx.start_timer(Timer::SyncPhase, self.rebalance_timeout());
    }

    /// Returns each member's own error.
    pub(crate) fn leave(&mut self, cx: &mut Context, leaving: &[LeavingMember]) -> Vec<ErrorCode> {
        let errors =
            Vec::from_iter(leaving.iter().map(|it| self.remove_leaving(cx, it).err().unwrap_or_default()));
        // In the newer coordinator even a pending member's leaving starts a rebalance.
        if cx.config.is_new && errors.contains(&ErrorCode::NONE) && !self.is_empty() {
            self.rebalance(cx);
        }
        errors
    }

    fn remove_leaving(&mut self, cx: &mut Context, (id, instance): &LeavingMember) -> Result<(), ErrorCode> {
        // An administrator removes a static member by its instance id alone.
        let holder = instance.as_ref().filter(|_| id.is_empty()).and_then(|it| self.instances.get(it));
        let id = holder.unwrap_or(id).clone();
        let is_pending = self.pending.contains(&id);
        if !is_pending {
            self.check_member(&id, instance.as_ref())?;
        }
        self.remove(cx, &id);
        // The older one acts on each departure at once. That of a pending member can only end a join phase.
        if !cx.config.is_new && (!is_pending || matches!(self.state, State::PreparingRebalance(_))) {
            self.rebalance(cx);
        }
        Ok(())
    }

    pub(crate) fn timer_fired(&mut self, cx: &mut Context, timer: Timer) {
        match (timer, self.state) {
            (Timer::Session(id), _) => self.session_ended(cx, &id),
            (
                Timer::JoinPhase,
                State::PreparingRebalance(Some(InitialDelay { remaining, extended: true })),
            ) if !remaining.is_zero() => {
                let delay = cx.config.initial_rebalance_delay.min(remaining);
                self.state = State::PreparingRebalance(Some(InitialDelay {
                    remaining: remaining - delay,
                    extended: false,
                }));
                cx.start_timer(Timer::JoinPhase, delay);
            }
            (Timer::JoinPhase, State::PreparingRebalance(_)) => self.end_join_phase(cx),
            (Timer::SyncPhase, State::CompletingRebalance(_) | State::Stable) => {
                for id in std::mem::take(&mut self.unsynced) {
                    cx.mark(Mark::MemberMissedRebalance);
                    cx.reasons.push(GroupReason::MissedRebalance(id.clone()));
                    self.remove(cx, &id);
                }
                self.rebalance(cx);
            }
            (timer, state) => panic!("{timer:?} outlived its phase in a classic group that is {state:?}"),
        }
    }

    fn session_ended(&mut self, cx: &mut Context, id: &MemberId) {
        if self.pending.remove(id) {
            return self.end_join_phase_if_complete(cx);
        }
        // A member cannot heartbeat while its call is parked. Its session starts again with the answer.
        let parked = self.joins.contains_key(id) || self.syncs.contains_key(id);
        if self.members.get(id).is_some_and(|member| member.is_new || !parked) {
            cx.mark(Mark::GroupSessionExpired);
            cx.reasons.push(GroupReason::SessionExpired(id.clone()));
            tracing::info!(group = ?cx.id, member = ?id, "removed a member whose session ran out");
            self.remove(cx, id);
            self.rebalance(cx);
            // Unlike a member that leaves, one that expires can cut the initial delay short.
            self.end_join_phase_if_complete(cx);
        }
    }
}
