//! SyncGroup: the leader's assignment is stored, and only then handed out.

use bytes::Bytes;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, Mark};
use mootlog_protocol::CallId;

use super::{ClassicGroup, State};
use crate::event::GroupReason;
use crate::group::context::{Context, Timer};
use crate::group::ids::{MemberId, own};
use crate::group::records;
use crate::group::sender::Sender;
use crate::host::CommitId;

pub(crate) fn sync_refusal(error: ErrorCode) -> SyncGroupResponse {
    SyncGroupResponse::default().with_error_code(error.0)
}

/// Checks that a request that names its protocol names the right one (KIP-559).
pub(crate) fn check_protocol(
    request: &SyncGroupRequest,
    protocol_type: &str,
    protocol: Option<&StrBytes>,
) -> Result<(), ErrorCode> {
    let fits = request.protocol_type.as_ref().is_none_or(|named| named == protocol_type)
        && request.protocol_name.as_ref().is_none_or(|named| Some(named) == protocol);
    if fits { Ok(()) } else { Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) }
}

impl ClassicGroup {
    /// Returns nothing if the group has taken the call.
    pub(crate) fn sync(
        &mut self,
        cx: &mut Context,
        call: CallId,
        sender: Sender,
        request: &SyncGroupRequest,
    ) -> Result<Option<SyncGroupResponse>, ErrorCode> {
        self.check_sender(sender)?;
        check_protocol(request, &self.protocol_type, self.protocol())?;
        if matches!(self.state, State::PreparingRebalance(_)) {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        let id = sender.member;
        self.unsynced.remove(id);
        if self.unsynced.is_empty() {
            cx.cancel_timer(Timer::SyncPhase);
        }
        if self.is_stable() {
            self.restart_session(cx, id);
            return Ok(Some(self.sync_reply(id)));
        }
        if let Some(earlier) = self.syncs.insert(own(id), call) {
            cx.host.leave_unanswered(earlier);
        }
        if self.is_leader(id) && self.state == State::CompletingRebalance(None) {
            self.store_assignment(cx, request);
        }
        Ok(None)
    }

    fn store_assignment(&mut self, cx: &mut Context, request: &SyncGroupRequest) {
        self.clear_assignments();
        for given in &request.assignments {
            if let Some(member) = self.members.get_mut(&given.member_id) {
                member.assignment = Bytes::copy_from_slice(&given.assignment);
            }
        }
        match cx.append(vec![records::classic(cx.id, Some(&self.to_value()))]) {
            Ok(_) => self.state = State::CompletingRebalance(Some(cx.await_assignment())),
            Err(error) => self.assignment_failed(cx, error),
        }
    }

    pub(crate) fn assignment_committed(
        &mut self,
        cx: &mut Context,
        write: CommitId,
        result: Result<(), ErrorCode>,
    ) {
        if self.state != State::CompletingRebalance(Some(write)) {
            return cx.mark(Mark::AssignmentOvertaken);
        }
        if let Err(error) = result {
            return self.assignment_failed(cx, error);
        }
        self.enter(cx, State::Stable);
        cx.review_soon();
        for (id, call) in std::mem::take(&mut self.syncs) {
            cx.host.reply(call, self.sync_reply(&id).into());
            self.restart_session(cx, &id);
        }
    }

    fn assignment_failed(&mut self, cx: &mut Context, error: ErrorCode) {
        cx.reasons.push(GroupReason::AssignmentFailed(error));
        self.abandon_sync_phase(cx, error);
        self.rebalance(cx);
    }

    /// Stops waiting for members to sync, and answers those that have with `error`.
    pub(super) fn abandon_sync_phase(&mut self, cx: &mut Context, error: ErrorCode) {
        if !self.is_stable() {
            self.clear_assignments();
        }
        for (id, call) in std::mem::take(&mut self.syncs) {
            cx.host.reply(call, sync_refusal(error).into());
            self.restart_session(cx, &id);
        }
        self.unsynced.clear();
        cx.cancel_timer(Timer::SyncPhase);
    }

    fn clear_assignments(&mut self) {
        self.members.values_mut().for_each(|member| member.assignment = Bytes::new());
    }

    fn sync_reply(&self, id: &MemberId) -> SyncGroupResponse {
        SyncGroupResponse::default()
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(self.protocol.clone())
            .with_assignment(self.members[id].assignment.clone())
    }
}
