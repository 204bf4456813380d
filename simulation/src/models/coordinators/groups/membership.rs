//! Which rules a member's request falls under, by the kind of its group.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, SyncGroupRequest,
};
use mootlog_base::{ErrorCode, Timers};
use mootlog_protocol::Call;
use mootlog_protocol::wire::millis;

use super::Id;
use super::answers::{Answer, Sender};
use super::classic::{Classic, Phase};
use super::consumer::{Change, Consumers};
use super::step::{Step, Timer};

#[derive(Clone, Debug, Default)]
pub(super) enum Membership {
    #[default]
    Absent,
    Classic(Classic),
    Consumer(Consumers),
}

/// What shows of a group: its state, its generation, and its members with their instance ids.
pub(super) type Outline<'a> = (&'a str, &'a str, i32, Vec<(&'a str, Option<&'a str>)>);

impl Membership {
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Absent => true,
            Self::Classic(group) => group.phase == Phase::Empty,
            Self::Consumer(group) => group.members.is_empty(),
        }
    }

    pub(super) fn outline(&self) -> Option<Outline<'_>> {
        Some(match self {
            Self::Absent => return None,
            Self::Classic(group) => {
                let state = match group.phase {
                    Phase::Empty => "Empty",
                    Phase::Delayed(..) | Phase::Joining => "PreparingRebalance",
                    Phase::Syncing(_) => "CompletingRebalance",
                    Phase::Stable => "Stable",
                };
                let members = group.members.iter().map(|(id, it)| (id.as_str(), it.instance.as_deref()));
                ("classic", state, group.generation, members.collect())
            }
            Self::Consumer(group) => {
                let members = group.members.iter().map(|(id, it)| (id.as_str(), it.said.instance.as_deref()));
                ("consumer", group.state_name(), group.epoch, members.collect())
            }
        })
    }

    pub(super) fn join(
        &mut self,
        step: &mut Step<'_>,
        call: &Call,
        request: &JoinGroupRequest,
    ) -> Result<(), ErrorCode> {
        if !step.rules.sessions.contains(&millis(request.session_timeout_ms)) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        match self {
            Self::Classic(group) => group.join(step, call, request),
            Self::Consumer(group) if !group.members.is_empty() => {
                let change = Change::of(group);
                match self.change(step, change, |it, step| it.join(step, call, request))? {
                    answer @ Answer::NeedsId(_) => step.answer(call.id, answer),
                    answer => step.answer_once_committed(call.id, answer),
                }
                Ok(())
            }
            _ if !request.member_id.is_empty() => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Self::Absent | Self::Consumer(_) => {
                let group = Self::Classic(Classic::new(step.now.wall));
                if step.rules.is_new || !matches!(self, Self::Absent) {
                    step.store(group.clone())?;
                }
                *self = group;
                self.join(step, call, request)
            }
        }
    }

    pub(super) fn sync(
        &mut self,
        step: &mut Step<'_>,
        call: &Call,
        request: &SyncGroupRequest,
    ) -> Result<(), ErrorCode> {
        let instance = request.group_instance_id.as_ref();
        let sender = Sender { id: &request.member_id, instance, generation: request.generation_id };
        match self {
            Self::Absent => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Self::Classic(group) => group.sync(step, call.id, sender, request),
            Self::Consumer(group) => group.sync(step, call.id, sender, request),
        }
    }

    pub(super) fn heartbeat(&self, step: &mut Step<'_>, sender: Sender<'_>) -> Result<(), ErrorCode> {
        match self {
            Self::Absent => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Self::Classic(group) => group.heartbeat(step, sender),
            Self::Consumer(group) => group.heartbeat(step, sender),
        }
    }

    pub(super) fn leave(
        &mut self,
        step: &mut Step<'_>,
        call: &Call,
        request: &LeaveGroupRequest,
    ) -> Result<Answer, ErrorCode> {
        let leaving = match call.version {
            ..3 => vec![(&request.member_id, None)],
            _ => Vec::from_iter(
                request.members.iter().map(|it| (&it.member_id, it.group_instance_id.as_ref())),
            ),
        };
        let group = match self {
            Self::Absent => return Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Self::Classic(group) => return Ok(Answer::each(group.leave(step, &leaving))),
            Self::Consumer(group) => group.clone(),
        };
        let found = Vec::from_iter(leaving.iter().map(|&(id, instance)| {
            let id = instance.filter(|_| id.is_empty()).and_then(|it| group.holder(it)).unwrap_or(id);
            group.check_member(id, instance).map(|_| id)
        }));
        if found.iter().any(Result::is_ok) {
            self.remove(step, Change::of(&group), found.iter().flatten().copied().collect())?;
        }
        Ok(Answer::each(found.iter().map(|it| it.err().unwrap_or_default())))
    }

    pub(super) fn consumer_heartbeat(
        &mut self,
        step: &mut Step<'_>,
        call: &Call,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<Answer, ErrorCode> {
        let (id, epoch) = (&request.member_id, request.member_epoch);
        let change = match self {
            Self::Consumer(group) => Change::of(group),
            _ if epoch != 0 => return Err(ErrorCode::GROUP_ID_NOT_FOUND),
            Self::Classic(group) if group.phase != Phase::Empty => Change::upgrading(step, group)?,
            Self::Absent | Self::Classic(_) => Change::new(step),
        };
        let change = Change { has_caller: true, ..change };
        if epoch >= 0 {
            return self.change(step, change, |it, step| Ok((it.heartbeat(step, call, request)?, None)));
        }
        change.group.check_member(id, request.instance_id.as_ref())?;
        match epoch {
            -1 => self.remove(step, change, [id].into())?,
            _ => self.change(step, change, |it, step| Ok((it.step_away(step, id), None)))?,
        }
        Ok(Answer::Heard(epoch, None))
    }

    pub(super) fn fire(&mut self, step: &mut Step<'_>, timer: Timer) {
        match (&mut *self, &timer) {
            (Self::Classic(group), _) => group.fire(step, timer),
            (Self::Consumer(group), Timer::Session(id) | Timer::Rebalance(id) | Timer::Sync(id)) => {
                let change = Change::of(group);
                if self.remove(step, change, [id].into()).is_err() {
                    step.start(timer, Duration::from_millis(500));
                }
            }
            (Self::Absent | Self::Consumer(_), _) => {}
        }
    }

    fn remove(&mut self, step: &mut Step<'_>, change: Change, ids: BTreeSet<&Id>) -> Result<(), ErrorCode> {
        self.change(step, Change { has_new_subscriptions: true, ..change }, |change, step| {
            ids.into_iter().for_each(|id| _ = change.take(step, id));
            if change.group.must_downgrade(step) {
                return Ok(((), Some(change.group.downgraded(step, None)?)));
            }
            change.update_epoch(step);
            if change.group.members.is_empty() && step.rules.behaviour.empty_group_has_target {
                (change.group.target_epoch, change.group.target_at) = (change.group.epoch, None);
            }
            Ok(((), None))
        })
    }

    /// Has `make` change a consumer group or turn it into a classic one. Nothing changes unless that is stored.
    fn change<T>(
        &mut self,
        step: &mut Step<'_>,
        mut change: Change,
        make: impl FnOnce(&mut Change, &mut Step<'_>) -> Result<(T, Option<Classic>), ErrorCode>,
    ) -> Result<T, ErrorCode> {
        let timers = step.timers.clone();
        if !matches!(self, Self::Consumer(_)) {
            *step.timers = Timers::default();
            change.group.resume(step);
        }
        let made = make(&mut change, step).and_then(|(answer, classic)| {
            let Some(mut classic) = classic else {
                if change.must_store || !matches!(self, Self::Consumer(old) if *old == change.group) {
                    step.store(Self::Consumer(change.group.clone()))?;
                }
                return Ok((answer, Self::Consumer(change.group)));
            };
            // A record without a leader has the next coordinator start the rebalance too.
            let leader = classic.leader.clone().filter(|_| !change.has_new_subscriptions);
            step.store(Classic { leader, ..classic.clone() }.as_stored())?;
            *step.timers = Timers::default();
            classic.resume(step);
            if change.has_new_subscriptions {
                classic.rebalance(step);
            }
            Ok((answer, Self::Classic(classic)))
        });
        let (answer, group) = made.inspect_err(|_| *step.timers = timers)?;
        *self = group;
        Ok(answer)
    }
}
