//! JoinGroup: how members enter a classic group, return to it, or replace a static member.

use std::time::Duration;

use kafka_protocol::messages::JoinGroupRequest;
use mootlog_base::ErrorCode;
use mootlog_protocol::{Call, CallId};

use super::{Classic, Member, Phase, first_common};
use crate::models::coordinators::groups::Id;
use crate::models::coordinators::groups::answers::{Answer, Joined};
use crate::models::coordinators::groups::step::{Step, Timer};

impl Classic {
    pub(in super::super) fn join(
        &mut self,
        step: &mut Step<'_>,
        call: &Call,
        request: &JoinGroupRequest,
    ) -> Result<(), ErrorCode> {
        let (id, joiner) = (&request.member_id, Member::of(call, request));
        // During a join phase only those count that have joined.
        let counts = |member: &Member| !self.is_joining() || member.join.is_some();
        let size = self.members.values().filter(|it| counts(it)).count();
        if size >= step.rules.classic_size && !self.members.get(id).is_some_and(counts) {
            self.remove(step, id);
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        let is_of_type = match self.phase {
            Phase::Empty => !request.protocol_type.is_empty(),
            _ => request.protocol_type == self.protocol_type,
        };
        if !is_of_type || first_common(&joiner.offer, self.members.values().map(|it| &it.offer)).is_none() {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let id = match (id.is_empty(), &joiner.instance) {
            (true, Some(instance)) => match self.holder(instance).cloned() {
                Some(holder) => return self.replace(step, call, &holder, joiner),
                None => step.new_id.clone(),
            },
            (true, None) if call.version >= 4 => {
                self.pending.insert(step.new_id.clone());
                step.start(Timer::Session(step.new_id.clone()), joiner.session);
                step.answer(call.id, Answer::NeedsId(step.new_id.clone()));
                return Ok(());
            }
            (true, None) => step.new_id.clone(),
            (false, Some(_)) if self.pending.contains(id) => return Err(ErrorCode::UNKNOWN_SERVER_ERROR),
            (false, _) => match self.pending.take(id) {
                Some(id) => id,
                None => return self.rejoin(step, call.id, id, joiner),
            },
        };
        if self.members.is_empty() {
            self.protocol_type = request.protocol_type.clone();
        }
        if let Phase::Delayed(_, is_extended) = &mut self.phase {
            *is_extended |= step.rules.is_new || self.generation == 0;
        }
        self.leader.get_or_insert(id.clone());
        step.start(Timer::Session(id.clone()), Duration::from_secs(5 * 60));
        self.members.insert(id, Member { is_new: true, join: Some(call.id), ..joiner });
        self.rebalance(step);
        Ok(())
    }

    fn rejoin(
        &mut self,
        step: &mut Step<'_>,
        call: CallId,
        id: &Id,
        joiner: Member,
    ) -> Result<(), ErrorCode> {
        let member = self.check_member(id, joiner.instance.as_ref())?;
        let can_stay =
            matches!(self.phase, Phase::Syncing(_)) || (self.phase == Phase::Stable && !self.leads(id));
        if can_stay && member.offer == joiner.offer {
            step.answer(call, Answer::Joined(self.joined(id)));
        } else {
            self.members.insert(id.clone(), Member { join: Some(call), ..member.renewed(joiner) });
            self.rebalance(step);
        }
        Ok(())
    }

    /// A static member's successor takes its place, and a stable group keeps its generation if it keeps its protocol.
    fn replace(
        &mut self,
        step: &mut Step<'_>,
        call: &Call,
        old_id: &Id,
        joiner: Member,
    ) -> Result<(), ErrorCode> {
        let (mut next, id, led) = (self.clone(), step.new_id.clone(), self.leads(old_id));
        let old = next.members.remove(old_id).unwrap_or_default();
        next.members
            .insert(id.clone(), Member { is_new: false, join: None, sync: None, ..old.renewed(joiner) });
        next.leader = if led { Some(id.clone()) } else { next.leader };
        let keeps_generation = next.phase == Phase::Stable && next.vote() == next.protocol;
        if keeps_generation {
            step.store(next.as_stored())?;
        }
        *self = next;
        old.join.iter().chain(&old.sync).for_each(|call| step.answer(*call, ErrorCode::FENCED_INSTANCE_ID));
        step.cancel(Timer::Session(old_id.clone()));
        step.start(Timer::Session(id.clone()), old.session);
        if !keeps_generation {
            self.members.entry(id).and_modify(|member| member.join = Some(call.id));
            self.rebalance(step);
            return Ok(());
        }
        let joined = match (self.joined(&id), led) {
            (joined, _) if call.version >= 9 => Joined { keeps_assignment: led, ..joined },
            // Before KIP-814 the only way to keep it from assigning is to hide that it leads.
            (joined, true) => Joined { leader: old_id.clone(), members: Vec::new(), ..joined },
            (joined, false) => joined,
        };
        step.answer_once_committed(call.id, Answer::Joined(joined));
        Ok(())
    }

    pub(super) fn joined(&self, id: &Id) -> Joined {
        let members = self.members.iter().filter(|_| self.leads(id));
        Joined {
            member: id.clone(),
            generation: self.generation,
            protocol: self.protocol.clone().unwrap_or_default(),
            leader: self.leader.clone().unwrap_or_default(),
            members: members
                .map(|(id, it)| (id.clone(), it.instance.clone(), it.metadata(self.protocol.as_ref())))
                .collect(),
            keeps_assignment: false,
        }
    }
}
