//! How members are taken out of a consumer group: by a timer, or by LeaveGroup.

use std::time::Duration;

use mootlog_base::{ApiError, ErrorCode, Mark};

use super::draft::Draft;
use crate::group::context::{Context, Timer};
use crate::group::membership::{Leaver, Membership};

/// How long a member lingers when its removal could not be written.
const RETRY_BACKOFF: Duration = Duration::from_millis(500);

impl Membership {
    /// Adopts a draft that has lost members. The target is left for the next heartbeat to compute.
    pub(super) fn adopt_removal(&mut self, cx: &mut Context, mut draft: Draft) -> Result<(), ErrorCode> {
        if draft.group.should_downgrade(cx.config) {
            return self.downgrade(cx, &draft.group);
        }
        draft.update_epoch(cx);
        self.adopt(cx, draft)
    }

    pub(crate) fn consumer_timer_fired(&mut self, cx: &mut Context, timer: Timer) {
        let (id, mark) = match &timer {
            Timer::Session(id) => (id, Mark::GroupSessionExpired),
            Timer::Rebalance(id) | Timer::Sync(id) => (id, Mark::MemberMissedRebalance),
            Timer::JoinPhase | Timer::SyncPhase => panic!("{timer:?} outlived the conversion of its group"),
        };
        let mut draft = self.draft();
        draft.remove_member(id);
        match self.adopt_removal(cx, draft) {
            Ok(()) => {
                cx.mark(mark);
                tracing::info!(group = ?cx.id, ?timer, "removed a member whose time ran out");
            }
            Err(_) => cx.start_timer(timer, RETRY_BACKOFF),
        }
    }

    /// Returns each leaver's own error.
    pub(crate) fn leave_consumer_group(
        &mut self,
        cx: &mut Context,
        leavers: &[Leaver],
    ) -> Result<Vec<ErrorCode>, ApiError> {
        let mut draft = self.draft();
        let errors =
            Vec::from_iter(leavers.iter().map(|leaver| draft.dismiss(leaver).err().unwrap_or_default()));
        if errors.contains(&ErrorCode::NONE) {
            self.adopt_removal(cx, draft)?;
        }
        Ok(errors)
    }

    pub(super) fn draft(&self) -> Draft {
        let Self::Consumer(group) = self else { panic!("only a consumer group is changed through a draft") };
        Draft::of(group)
    }
}

impl Draft {
    fn dismiss(&mut self, (id, instance): &Leaver) -> Result<(), ErrorCode> {
        // An administrator removes a static member by its instance id alone.
        let holder = instance.as_ref().filter(|_| id.is_empty()).and_then(|it| self.group.instances.get(it));
        let id = holder.unwrap_or(id).clone();
        self.group.check_member(&id, instance.as_ref())?;
        self.remove_member(&id);
        Ok(())
    }
}
