//! A share group (KIP-932), whose members may read the same partition at once.
//!
//! It has a consumer group's three epochs, but a member gives nothing up before it follows its target. The group
//! also records for which partitions share coordinators hold its state, and assigns only those. All of this is in
//! the log: a group changes only by applying its records, whether they are new or being loaded.

mod assignor;
mod members;
mod states;

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use mootlog_base::{ErrorCode, PartitionId, TopicName};
use mootlog_protocol::settings::ShareSettings;

pub(super) use self::assignor::NAME as ASSIGNOR;
pub(super) use self::states::StateOps;
use super::consumer::replace;
use super::context::{Context, Timer};
use super::ids::{MemberId, Partitions};
use super::records::{GroupEpoch, ShareAssignment, ShareMember, ShareRecord, States, TargetEpoch};

/// Both its kind and its protocol type.
pub(super) const KIND: &str = "share";

/// Copying one is cheap, as the maps share structure, so each change is worked out on a [`Draft`].
#[derive(Clone, Debug, Default)]
pub(super) struct ShareGroup {
    epoch: Option<GroupEpoch>,
    target_epoch: TargetEpoch,
    members: OrdMap<MemberId, Arc<ShareMember>>,
    targets: OrdMap<MemberId, Arc<Partitions>>,
    current: OrdMap<MemberId, Arc<ShareAssignment>>,
    states: Arc<States>,
    has_had_states: bool,
    /// The partitions whose states this coordinator is having initialized.
    asked: OrdSet<PartitionId>,
    /// The coordinator's count of topic changes when this group last looked at its topics and states.
    topics_version: u64,
}

/// A changed copy of a group, with the records that made it so.
struct Draft {
    group: ShareGroup,
    records: Vec<ShareRecord>,
}

impl Draft {
    fn write(&mut self, record: ShareRecord) {
        self.group.apply(record.clone());
        self.records.push(record);
    }
}

impl ShareGroup {
    /// A group that is not in the log until its first change is.
    pub(super) fn new(cx: &Context) -> Self {
        let epoch = cx.config.first_share_epoch;
        Self { target_epoch: TargetEpoch { epoch, computed_at: None }, ..Self::default() }
    }

    pub(super) fn apply(&mut self, record: ShareRecord) {
        match record {
            ShareRecord::Epoch(epoch) => self.epoch = epoch,
            ShareRecord::TargetEpoch(epoch) => self.target_epoch = epoch.unwrap_or_default(),
            ShareRecord::Member(id, member) => _ = replace(&mut self.members, id, member),
            ShareRecord::Target(id, target) => _ = replace(&mut self.targets, id, target),
            ShareRecord::CurrentAssignment(id, current) => _ = replace(&mut self.current, id, current),
            ShareRecord::States(states) => {
                (self.has_had_states, self.states) = (states.is_some(), states.unwrap_or_default())
            }
        }
    }

    /// Appends the records that `edit` writes, and only if that works changes the group.
    fn change<T>(
        &mut self,
        cx: &mut Context,
        edit: impl FnOnce(&mut Draft, &Context) -> T,
    ) -> Result<T, ErrorCode> {
        let mut draft = Draft { group: self.clone(), records: Vec::new() };
        let result = edit(&mut draft, cx);
        if !draft.records.is_empty() {
            cx.append(draft.records.iter().map(|record| record.encode(cx.id, cx.host.image())).collect())?;
            // Every member that comes or goes raises the epoch.
            let is_assignment = |record: &ShareRecord| matches!(record, ShareRecord::CurrentAssignment(..));
            cx.has_changed |= draft.group.epoch != self.epoch || draft.records.iter().any(is_assignment);
        }
        *self = draft.group;
        Ok(result)
    }

    /// Whether the records applied so far make a group.
    pub(super) fn exists(&self) -> bool {
        self.epoch.is_some()
    }

    /// Starts the timers of a group that has just been loaded.
    pub(super) fn resume(self, cx: &mut Context) -> Self {
        let timeout = settings(cx).session_timeout;
        self.members.keys().for_each(|id| cx.start_timer(Timer::Session(id.clone()), timeout));
        self
    }

    /// Only an empty group is deleted, so no member has a record left.
    pub(super) fn tombstones() -> [ShareRecord; 3] {
        [ShareRecord::TargetEpoch(None), ShareRecord::States(None), ShareRecord::Epoch(None)]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn state_name(&self) -> &'static str {
        if self.is_empty() { "Empty" } else { "Stable" }
    }

    pub(super) fn epoch(&self) -> i32 {
        self.epoch.map_or(self.target_epoch.epoch, |it| it.epoch)
    }

    pub(super) fn target_epoch(&self) -> i32 {
        self.target_epoch.epoch
    }

    pub(super) fn members(&self) -> impl Iterator<Item = (&MemberId, &ShareMember)> {
        self.members.iter().map(|(id, member)| (id, member.as_ref()))
    }

    pub(super) fn current(&self, id: &MemberId) -> &ShareAssignment {
        static NEW: ShareAssignment =
            ShareAssignment { epoch: 0, previous_epoch: -1, assigned: Partitions::new() };
        self.current.get(id).map_or(&NEW, Arc::as_ref)
    }

    fn target(&self, id: &MemberId) -> &Partitions {
        static NONE: Partitions = Partitions::new();
        self.targets.get(id).map_or(&NONE, Arc::as_ref)
    }

    pub(super) fn subscribed_topics(&self) -> BTreeSet<&TopicName> {
        self.members.values().flat_map(|member| &member.topics).collect()
    }

    pub(super) fn has_had_states(&self) -> bool {
        self.has_had_states
    }

    /// The partitions that have a state, of which some may be of deleted topics.
    pub(super) fn initialized(&self) -> &Partitions {
        &self.states.initialized
    }
}

fn settings(cx: &Context) -> ShareSettings {
    cx.config.of_group(cx.host.image(), cx.id).share()
}
