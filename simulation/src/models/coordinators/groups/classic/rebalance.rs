//! How members are removed, what starts a rebalance, and what ends its join phase.

use std::time::Duration;

use mootlog_base::ErrorCode;

use super::{Classic, Member, Phase};
use crate::models::coordinators::groups::Id;
use crate::models::coordinators::groups::answers::Answer;
use crate::models::coordinators::groups::step::{Step, Timer};

impl Classic {
    pub(in super::super) fn leave(
        &mut self,
        step: &mut Step<'_>,
        leaving: &[(&Id, Option<&Id>)],
    ) -> Vec<ErrorCode> {
        let codes = Vec::from_iter(leaving.iter().map(|&(id, instance)| {
            let id = instance.filter(|_| id.is_empty()).and_then(|it| self.holder(it)).unwrap_or(id).clone();
            let refusal = self.check_member(&id, instance).err().filter(|_| !self.pending.contains(&id));
            refusal.unwrap_or_else(|| {
                let counts = self.members.contains_key(&id) || self.is_joining();
                self.remove(step, &id);
                // The older coordinator takes them one by one, and starts no rebalance for a pending member.
                if counts && !step.rules.is_new {
                    self.rebalance(step);
                }
                ErrorCode::NONE
            })
        }));
        if step.rules.is_new && codes.contains(&ErrorCode::NONE) && self.phase != Phase::Empty {
            self.rebalance(step);
        }
        codes
    }

    /// Its parked JoinGroup is refused, and its parked SyncGroup is never answered.
    pub(super) fn remove(&mut self, step: &mut Step<'_>, id: &Id) {
        if let Some(call) = self.members.remove(id).and_then(|member| member.join) {
            step.answer(call, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        self.pending.remove(id);
        step.cancel(Timer::Session(id.clone()));
        if self.leads(id) {
            self.leader = self.members.keys().next().cloned();
        }
    }

    fn remove_all(&mut self, step: &mut Step<'_>, is_such: impl Fn(&Member) -> bool) {
        for id in Vec::from_iter(self.members.iter().filter(|it| is_such(it.1)).map(|it| it.0.clone())) {
            self.remove(step, &id);
        }
    }

    fn longest_rebalance(&self) -> Duration {
        self.members.values().map(|member| member.rebalance).max().unwrap_or_default()
    }

    pub(in super::super) fn rebalance(&mut self, step: &mut Step<'_>) {
        let delay = step.rules.initial_delay;
        match self.phase {
            Phase::Empty if delay.is_zero() => self.end_join_phase(step),
            Phase::Empty => {
                self.enter(step, Phase::Delayed(self.longest_rebalance().saturating_sub(delay), false));
                step.start(Timer::JoinPhase, delay);
            }
            Phase::Delayed(..) => {}
            Phase::Joining => self.end_join_phase_if_all_joined(step),
            Phase::Syncing(_) | Phase::Stable => {
                for member in self.members.values_mut() {
                    member.must_sync = false;
                    member.assignment.truncate(if self.phase == Phase::Stable { usize::MAX } else { 0 });
                }
                self.answer_parked(step, |it| it.sync.take(), |_, _| ErrorCode::REBALANCE_IN_PROGRESS.into());
                step.cancel(Timer::SyncPhase);
                self.enter(step, Phase::Joining);
                step.start(Timer::JoinPhase, self.longest_rebalance());
                self.end_join_phase_if_all_joined(step);
            }
        }
    }

    fn end_join_phase_if_all_joined(&mut self, step: &mut Step<'_>) {
        if self.is_joining() && self.pending.is_empty() && self.members.values().all(|it| it.join.is_some()) {
            self.end_join_phase(step);
        }
    }

    fn end_join_phase(&mut self, step: &mut Step<'_>) {
        step.cancel(Timer::JoinPhase);
        self.remove_all(step, |member| member.instance.is_none() && member.join.is_none());
        let has_joined = |id: &&Id| self.members.get(*id).is_some_and(|member| member.join.is_some());
        let leader = self.leader.iter().chain(self.members.keys()).find(has_joined).cloned();
        if leader.is_none() && !self.members.is_empty() {
            // Silent static members stay until their sessions end, and none of them can lead.
            self.phase = Phase::Joining;
            return step.start(Timer::JoinPhase, self.longest_rebalance().max(Duration::from_millis(100)));
        }
        (self.leader, self.generation, self.protocol) = (leader, self.generation + 1, self.vote());
        self.topics = self.subscribed_topics();
        if self.members.is_empty() {
            self.enter(step, Phase::Empty);
            _ = step.store(self.as_stored());
            return;
        }
        self.enter(step, Phase::Syncing(None));
        self.members.values_mut().for_each(|member| (member.is_new, member.must_sync) = (false, true));
        self.answer_parked(step, |member| member.join.take(), |group, id| Answer::Joined(group.joined(id)));
        step.start(Timer::SyncPhase, self.longest_rebalance());
    }

    pub(in super::super) fn fire(&mut self, step: &mut Step<'_>, timer: Timer) {
        match (timer, self.phase) {
            (Timer::Session(id), _) => {
                let is_silent = |it: &Member| it.is_new || (it.join.is_none() && it.sync.is_none());
                if self.members.get(&id).is_some_and(is_silent) {
                    self.remove(step, &id);
                    self.rebalance(step);
                } else if !self.pending.remove(&id) {
                    return;
                }
                self.end_join_phase_if_all_joined(step);
            }
            (Timer::JoinPhase, Phase::Delayed(left, true)) if !left.is_zero() => {
                let delay = step.rules.initial_delay.min(left);
                self.phase = Phase::Delayed(left - delay, false);
                step.start(Timer::JoinPhase, delay);
            }
            (Timer::JoinPhase, _) => self.end_join_phase(step),
            (Timer::SyncPhase, _) => {
                self.remove_all(step, |member| member.must_sync);
                self.rebalance(step);
            }
            (Timer::Rebalance(_) | Timer::Sync(_), _) => {}
        }
    }
}
