//! Which partitions of a decided transaction still need their markers, and from whom.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{ErrorCode, LeaderEpoch, MonoTime, NodeId, TopicPartition};
use mootlog_broker::Message;
use mootlog_coordinator::transaction::{REQUEST_TIMEOUT, RequestId, TxnMessage};
use mootlog_metadata::{MetadataImage, PartitionState};

use super::STEP;
use crate::models::{Turn, Verdict, must};

#[derive(Debug, Default)]
pub(super) struct Markers {
    unmarked: BTreeSet<TopicPartition>,
    /// The unmarked partitions that have heard from a later coordinator.
    fenced: BTreeSet<TopicPartition>,
    under_way: BTreeMap<RequestId, Sent>,
}

#[derive(Debug)]
struct Sent {
    to: NodeId,
    partitions: Vec<(TopicPartition, LeaderEpoch)>,
    deadline: MonoTime,
}

fn state_of<'a>(image: &'a MetadataImage, partition: &TopicPartition) -> Option<&'a PartitionState> {
    image.topic_named(&partition.topic)?.partition(partition.index).map(AsRef::as_ref)
}

impl Markers {
    pub(super) fn new(partitions: &BTreeSet<TopicPartition>) -> Self {
        Self { unmarked: partitions.clone(), ..Self::default() }
    }

    /// Takes the turn's answer, and gives up the requests that will have none that counts.
    pub(super) fn take_input(&mut self, turn: &Turn<'_>, image: &MetadataImage) {
        match turn.received() {
            Some((_, Message::Transaction(TxnMessage::MarkersWritten { request, results }))) => {
                let answered = self.under_way.remove(request).into_iter().flat_map(|sent| sent.partitions);
                for ((partition, _), result) in answered.zip(results) {
                    match *result {
                        ErrorCode::NONE => _ = self.unmarked.remove(&partition),
                        ErrorCode::TRANSACTION_COORDINATOR_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH => {
                            self.fenced.insert(partition);
                        }
                        _ => {}
                    }
                }
            }
            Some((from, Message::Reset)) => self.under_way.retain(|_, sent| sent.to != from),
            _ => {}
        }
        let is_current =
            |(partition, epoch): &_| state_of(image, partition).is_some_and(|it| it.leader_epoch == *epoch);
        self.under_way.retain(|_, sent| {
            sent.partitions.iter().all(is_current) && !(turn.is_timers && sent.deadline <= turn.now.mono)
        });
    }

    pub(super) fn take_sent(
        &mut self,
        turn: &Turn<'_>,
        image: &MetadataImage,
        (to, request): (NodeId, RequestId),
        partitions: &[(TopicPartition, LeaderEpoch)],
    ) -> Verdict {
        for (partition, epoch) in partitions {
            let leader = state_of(image, partition).map(|it| (it.leader, it.leader_epoch));
            must!(
                STEP,
                leader == Some((Some(to), *epoch)),
                "sends broker {to} a marker for {partition}, led by {leader:?}"
            );
            must!(
                STEP,
                self.needs_request(partition),
                "sends a marker that {partition} has, or is being sent"
            );
        }
        let deadline = turn.now.mono + REQUEST_TIMEOUT;
        self.under_way.insert(request, Sent { to, partitions: partitions.to_vec(), deadline });
        Ok(())
    }

    fn needs_request(&self, partition: &TopicPartition) -> bool {
        let mut asked = self.under_way.values().flat_map(|sent| &sent.partitions);
        self.unmarked.contains(partition)
            && !self.fenced.contains(partition)
            && asked.all(|it| it.0 != *partition)
    }

    /// A partition that has been deleted needs none, unless it had refused one: the coordinator has then given up.
    pub(super) fn are_written(&self, image: &MetadataImage) -> bool {
        self.unmarked.iter().all(|it| state_of(image, it).is_none() && !self.fenced.contains(it))
    }

    pub(super) fn can_send(&self, image: &MetadataImage) -> bool {
        let has_leader = |partition| state_of(image, partition).is_some_and(|state| state.leader.is_some());
        self.unmarked.iter().any(|partition| self.needs_request(partition) && has_leader(partition))
    }
}
