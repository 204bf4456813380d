//! Which states a share group has at the share coordinators.
//!
//! Each change takes two records. The first says what is about to be asked, so that no state exists of which the
//! group knows nothing. The second says what was done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mootlog_base::{ErrorCode, Offset, PartitionId, TopicId};
use mootlog_metadata::MetadataImage;

use super::{Draft, ShareGroup};
use crate::group::context::Context;
use crate::group::ids::Partitions;
use crate::group::records::{ShareRecord, States};
use crate::share::{StateEpoch, StateOp};

/// What to ask of each partition's share coordinator, once the group's records have committed.
pub(crate) type StateOps = BTreeMap<PartitionId, StateOp>;

impl States {
    fn topics(&self) -> BTreeSet<TopicId> {
        self.initializing
            .iter()
            .chain(&self.initialized)
            .map(|it| it.topic)
            .chain(self.deleting.clone())
            .collect()
    }

    fn forget(&mut self, topics: &BTreeSet<TopicId>) {
        self.initializing.retain(|it| !topics.contains(&it.topic));
        self.initialized.retain(|it| !topics.contains(&it.topic));
        self.deleting.retain(|topic| !topics.contains(topic));
    }
}

impl Draft {
    fn edit_states(&mut self, edit: impl FnOnce(&mut States)) {
        let mut states = States::clone(&self.group.states);
        edit(&mut states);
        if states != *self.group.states {
            self.write(ShareRecord::States(Some(Arc::new(states))));
        }
    }

    fn begin_initializing(&mut self, ops: StateOps) -> StateOps {
        if !ops.is_empty() {
            self.group.asked.extend(ops.keys().copied());
            self.edit_states(|states| {
                states.initializing.extend(ops.keys());
                ops.keys().for_each(|partition| _ = states.deleting.remove(&partition.topic));
            });
        }
        ops
    }

    /// Begins the states that the subscribed topics lack.
    pub(super) fn begin_creations(&mut self, cx: &Context) -> StateOps {
        let (group, image, mut ops) = (&self.group, cx.host.image(), StateOps::new());
        for topic in group.subscribed_topics().into_iter().filter_map(|name| image.topic_named(name)) {
            let partitions = || topic.partitions().map(|(id, _)| id);
            // All that a new partition holds came after the group began to read its topic.
            let is_read = partitions().any(|id| group.initialized().contains(&id));
            let start_offset =
                (is_read && cx.config.starts_added_share_partitions_at_zero).then_some(Offset::ZERO);
            let missing =
                partitions().filter(|id| !group.initialized().contains(id) && !group.asked.contains(id));
            ops.extend(
                missing
                    .map(|id| (id, StateOp::Create { state_epoch: StateEpoch(group.epoch()), start_offset })),
            );
        }
        self.begin_initializing(ops)
    }
}

impl ShareGroup {
    /// Begins to replace states with ones that have these start offsets.
    ///
    /// As in Kafka, a request that names a topic which exists creates the group, even if it has none of its partitions.
    pub(crate) fn begin_reset(
        &mut self,
        cx: &mut Context,
        offsets: &BTreeMap<PartitionId, Option<Offset>>,
        names_a_topic: bool,
    ) -> Result<StateOps, ErrorCode> {
        self.change(cx, |draft, cx| {
            if names_a_topic && !draft.group.exists() {
                draft.set_epoch(cx, draft.group.epoch());
            }
            if names_a_topic && !draft.group.has_had_states {
                draft.write(ShareRecord::States(Some(Arc::default())));
            }
            let state_epoch = StateEpoch(draft.group.epoch());
            let ops = offsets
                .iter()
                .map(|(id, &start_offset)| (*id, StateOp::Initialize { state_epoch, start_offset }));
            draft.begin_initializing(ops.collect())
        })
    }

    /// Takes the outcome of initializing `asked`. The next heartbeat assigns those that are `done`, and asks again
    /// for the rest.
    pub(crate) fn end_initializing(
        &mut self,
        cx: &mut Context,
        asked: &Partitions,
        done: &Partitions,
    ) -> Result<(), ErrorCode> {
        asked.iter().for_each(|partition| _ = self.asked.remove(partition));
        self.topics_version = 0;
        self.change(cx, |draft, _| {
            // One that is no longer initializing has been deleted meanwhile.
            draft.edit_states(|it| {
                it.initialized.extend(done.iter().filter(|done| it.initializing.remove(done)))
            });
        })
    }

    /// The topics of which there may be a state.
    pub(crate) fn topics_with_state(&self) -> BTreeSet<TopicId> {
        self.states.topics()
    }

    pub(crate) fn begin_deletion(
        &mut self,
        cx: &mut Context,
        topics: &BTreeSet<TopicId>,
    ) -> Result<StateOps, ErrorCode> {
        self.change(cx, |draft, cx| {
            // A share coordinator deletes by itself the states of a deleted topic.
            let live = Vec::from_iter(topics.iter().filter_map(|id| cx.host.image().topic(*id)));
            draft.edit_states(|states| {
                states.forget(topics);
                states.deleting.extend(live.iter().map(|topic| topic.id()));
            });
            live.iter().flat_map(|topic| topic.partitions()).map(|(id, _)| (id, StateOp::Delete)).collect()
        })
    }

    pub(crate) fn end_deletion(
        &mut self,
        cx: &mut Context,
        done: &BTreeSet<TopicId>,
    ) -> Result<(), ErrorCode> {
        self.change(cx, |draft, _| {
            draft.edit_states(|states| states.deleting.retain(|it| !done.contains(it)))
        })
    }

    pub(crate) fn deleted_topics(&self, image: &MetadataImage) -> BTreeSet<TopicId> {
        self.states.topics().into_iter().filter(|id| image.topic(*id).is_none()).collect()
    }

    pub(crate) fn forget_deleted_topics(&mut self, cx: &mut Context) -> Result<(), ErrorCode> {
        let deleted = self.deleted_topics(cx.host.image());
        self.change(cx, |draft, _| draft.edit_states(|states| states.forget(&deleted)))
    }
}
