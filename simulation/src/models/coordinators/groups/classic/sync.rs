//! SyncGroup: the leader's assignment is stored, and only then handed out.

use kafka_protocol::messages::SyncGroupRequest;
use mootlog_base::{ErrorCode, Offset};
use mootlog_protocol::CallId;

use super::{Classic, Phase, check_named_protocol};
use crate::models::coordinators::groups::answers::{Answer, Sender};
use crate::models::coordinators::groups::step::{Step, Timer};

impl Classic {
    pub(in super::super) fn sync(
        &mut self,
        step: &mut Step<'_>,
        call: CallId,
        sender: Sender<'_>,
        request: &SyncGroupRequest,
    ) -> Result<(), ErrorCode> {
        self.check_sender(sender)?;
        check_named_protocol(request, &self.protocol_type, self.protocol.as_ref())?;
        if self.is_joining() {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        let is_stable = self.phase == Phase::Stable;
        self.members
            .entry(sender.id.clone())
            .and_modify(|it| (it.must_sync, it.sync) = (false, (!is_stable).then_some(call)));
        if self.members.values().all(|member| !member.must_sync) {
            step.cancel(Timer::SyncPhase);
        }
        if is_stable {
            self.restart_session(step, sender.id);
            step.answer_once_committed(call, Answer::Synced(self.members[sender.id].assignment.clone()));
        } else if self.leads(sender.id) && self.phase == Phase::Syncing(None) {
            for (id, member) in &mut self.members {
                let given = request.assignments.iter().rfind(|it| it.member_id == *id);
                member.assignment = given.map(|it| it.assignment.clone()).unwrap_or_default();
            }
            match step.store(self.as_stored()) {
                Ok(end) => {
                    self.phase = Phase::Syncing(Some((end, step.now.mono + step.rules.commit_timeout)))
                }
                Err(code) => self.fail_sync_phase(step, code),
            }
        }
        Ok(())
    }

    /// Hands the assignment out if it has committed, and gives it up if that has taken too long.
    pub(in super::super) fn settle(&mut self, step: &mut Step<'_>, high_watermark: Offset, is_timers: bool) {
        let Phase::Syncing(Some((end, deadline))) = self.phase else { return };
        if high_watermark >= end {
            self.enter(step, Phase::Stable);
            self.answer_parked(
                step,
                |member| member.sync.take(),
                |group, id| Answer::Synced(group.members[id].assignment.clone()),
            );
        } else if is_timers && deadline <= step.now.mono {
            self.fail_sync_phase(step, ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
    }

    fn fail_sync_phase(&mut self, step: &mut Step<'_>, code: ErrorCode) {
        self.answer_parked(step, |member| member.sync.take(), |_, _| code.into());
        self.rebalance(step);
    }
}
