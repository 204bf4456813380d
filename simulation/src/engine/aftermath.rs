//! A run as a user's checks see it.

use std::collections::BTreeMap;

use bytes::Bytes;
use mootlog_base::{Offset, TopicPartition};
use mootlog_report::verdict::Finding;
use mootlog_storage::{Marker, Record};

use crate::actor::Actor;
use crate::engine::Simulation;

/// What a run has left: at its end for a [check](crate::SimulationBuilder::check), and so far for an
/// [invariant](crate::SimulationBuilder::invariant).
///
/// Records come from the simulator's own ledger, so they include those that retention or compaction has since
/// removed. The methods for records panic if there is no such topic or partition.
#[derive(Debug)]
pub struct Aftermath<'a>(pub(crate) &'a Simulation);

impl Aftermath<'_> {
    /// The records that a partition has committed, in order. Those of aborted and open transactions are left out.
    #[track_caller]
    pub fn records(&self, topic: &str, partition: i32) -> Vec<Record> {
        self.records_that_end_in(Marker::Commit, topic, partition)
    }

    /// The [`records`](Self::records) of a whole topic, one partition after another.
    #[track_caller]
    pub fn topic_records(&self, topic: &str) -> Vec<Record> {
        let count = self.0.ledger().image().topic_named(topic).map_or(1, |it| it.partition_count());
        (0..count).flat_map(|index| self.records(topic, index as i32)).collect()
    }

    /// The records of a partition's aborted transactions, in order.
    #[track_caller]
    pub fn aborted_records(&self, topic: &str, partition: i32) -> Vec<Record> {
        self.records_that_end_in(Marker::Abort, topic, partition)
    }

    /// The offsets that a group has committed. There are none while its coordinator is away.
    pub fn group_offsets(&self, group: &str) -> BTreeMap<TopicPartition, Offset> {
        let offsets = self.0.world.group(group).into_iter().flat_map(|it| it.summary.offsets);
        offsets.map(|it| (it.partition, it.offset)).collect()
    }

    /// What the verdict finds, including what a fault made unavoidable, less what is
    /// [allowed](crate::SimulationBuilder::allow).
    pub fn findings(&self) -> Vec<Finding> {
        self.0.user_findings()
    }

    /// The actor of this name, if it is an `A`.
    pub fn actor<A: Actor>(&self, name: &str) -> Option<&A> {
        self.0.actor(name)
    }

    /// What an actor or a process last [stored](crate::Context::store) under `key`.
    pub fn stored(&self, actor: &str, key: &str) -> Option<&Bytes> {
        self.0.stored(actor, key)
    }

    /// A record outside any transaction counts as committed.
    #[track_caller]
    fn records_that_end_in(&self, wanted: Marker, topic: &str, partition: i32) -> Vec<Record> {
        let partition = match self.0.known_partition(&TopicPartition::new(topic, partition)) {
            Ok(partition) => partition,
            Err(error) => panic!("{error}"),
        };
        // From the end, so that each producer's next marker is known at each of its batches.
        let (mut markers, mut records) = (BTreeMap::new(), Vec::new());
        for written in partition.committed().iter().rev() {
            let batch = &written.batch;
            if batch.is_control() {
                markers.extend(batch.marker().map(|(marker, _)| (batch.producer_id(), marker)));
                continue;
            }
            let end = if batch.is_transactional() {
                markers.get(&batch.producer_id())
            } else {
                Some(&Marker::Commit)
            };
            records.extend(written.records.iter().rev().filter(|_| end == Some(&wanted)).cloned());
        }
        records.reverse();
        records
    }
}
