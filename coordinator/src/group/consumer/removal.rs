//! How members are taken out of a consumer group.

use std::collections::BTreeSet;

use mootlog_base::ErrorCode;

use super::draft::Draft;
use crate::group::context::Context;
use crate::group::ids::MemberId;
use crate::group::records::{ConsumerRecord, TargetEpoch};
use crate::group::sender::LeavingMember;

impl Draft {
    /// Removes members. The next heartbeat computes a new target, unless only classic members are left.
    pub(crate) fn fence<'a>(
        &mut self,
        cx: &Context,
        ids: impl IntoIterator<Item = &'a MemberId>,
    ) -> Result<(), ErrorCode> {
        ids.into_iter().for_each(|id| self.remove_member(id));
        if self.group.can_downgrade(cx.config) {
            return self.downgrade(cx, None);
        }
        self.update_epoch(cx);
        if self.group.is_empty() && cx.config.behaviour.empty_group_has_target {
            let target = TargetEpoch { epoch: self.group.epoch(), computed_at: None };
            self.write(ConsumerRecord::TargetEpoch(Some(target)));
        }
        Ok(())
    }

    /// LeaveGroup. Returns each one's own error. All are checked first, so a member may be named twice.
    pub(crate) fn leave(
        &mut self,
        cx: &Context,
        leaving: &[LeavingMember],
    ) -> Result<Vec<ErrorCode>, ErrorCode> {
        let mut found = BTreeSet::new();
        let errors = leaving.iter().map(|(id, instance)| {
            // An administrator removes a static member by its instance id alone.
            let holder =
                instance.as_ref().filter(|_| id.is_empty()).and_then(|it| self.group.instances.get(it));
            let id = holder.unwrap_or(id);
            let checked = self.group.check_member(id, instance.as_ref());
            found.extend(checked.is_ok().then(|| id.clone()));
            checked.err().unwrap_or_default()
        });
        let errors = errors.collect();
        if !found.is_empty() {
            self.fence(cx, &found)?;
        }
        Ok(errors)
    }
}
