//! The second phase: getting a decided transaction's marker into each of its partitions, however long that takes.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{ErrorCode, LeaderEpoch, Mark, NodeId, PartitionId, TopicPartition};
use mootlog_metadata::{MetadataImage, PartitionState};

use super::state::{Outcome, Producer};
use super::{Key, Marker, REQUEST_TIMEOUT, RequestId, Timer, TransactionCoordinator, TxnMessage};
use crate::host::Host;

/// How far one transaction's markers have come.
#[derive(Debug, Default)]
pub(super) struct MarkerProgress {
    pub(super) unmarked: BTreeSet<TopicPartition>,
    /// The unmarked partitions for which no request is under way.
    unsent: BTreeSet<TopicPartition>,
}

impl MarkerProgress {
    pub(super) fn new(partitions: &BTreeSet<TopicPartition>) -> Self {
        Self { unmarked: partitions.clone(), unsent: partitions.clone() }
    }

    pub(super) fn is_done(&self) -> bool {
        self.unmarked.is_empty()
    }
}

/// A request for markers that a leader has yet to answer.
#[derive(Debug)]
pub(super) struct MarkerRequest {
    key: Key,
    pub(super) leader: NodeId,
    partitions: Vec<(TopicPartition, LeaderEpoch)>,
}

impl TransactionCoordinator {
    /// Sends each leader one request for those of its partitions that have none under way.
    pub(super) fn send_markers(
        &mut self,
        host: &mut dyn Host,
        key: &Key,
        producer: Producer,
        outcome: Outcome,
    ) {
        let marker = Marker { producer, outcome, coordinator_epoch: self.shards[&key.shard].epoch };
        let markers = self.markers(key);
        let mut by_leader: BTreeMap<NodeId, Vec<_>> = BTreeMap::new();
        for partition in std::mem::take(&mut markers.unsent) {
            match look_up(host.image(), &partition).map(|state| (state.leader, state.leader_epoch)) {
                Some((Some(leader), epoch)) => by_leader.entry(leader).or_default().push((partition, epoch)),
                Some((None, _)) => drop(markers.unsent.insert(partition)),
                // The topic was deleted, and the transaction's records with it.
                None => drop(markers.unmarked.remove(&partition)),
            }
        }
        if markers.is_done() {
            return self.advance(host, key);
        }
        if !markers.unsent.is_empty() {
            // Only new metadata can bring a leader, so no timer is set.
            self.retrying.insert(key.clone());
        }
        for (leader, partitions) in by_leader {
            let request = self.last_request.advance();
            let message = TxnMessage::WriteMarkers { request, marker, partitions: partitions.clone() };
            self.outbox.push_back((leader, message));
            self.marker_requests.insert(request, MarkerRequest { key: key.clone(), leader, partitions });
            self.timers.set(Timer::MarkerRequest(request), host.now().mono + REQUEST_TIMEOUT);
        }
    }

    /// Takes a leader's [`TxnMessage::MarkersWritten`].
    pub fn markers_written(&mut self, host: &mut dyn Host, request: RequestId, results: &[ErrorCode]) {
        let Some(MarkerRequest { key, partitions, .. }) = self.take_marker_request(request) else { return };
        assert_eq!(results.len(), partitions.len(), "a leader answers for every partition");
        let markers = self.markers(&key);
        let mut failed = false;
        for ((partition, _), &result) in partitions.into_iter().zip(results) {
            match result {
                ErrorCode::NONE => drop(markers.unmarked.remove(&partition)),
                // The partition has heard from a later coordinator, which finishes the job.
                ErrorCode::TRANSACTION_COORDINATOR_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH => {
                    tracing::info!("{partition} refused the marker of {:?}: {result}", key.id);
                }
                _ => {
                    failed = true;
                    markers.unsent.insert(partition);
                }
            }
        }
        if failed {
            host.probes().mark(Mark::MarkerRetried);
            self.retry_later(host, &key);
        } else if markers.is_done() {
            self.advance(host, &key);
        }
    }

    /// Gives up on the requests that were sent in a leader epoch which has since ended.
    pub(super) fn resend_to_new_leaders(&mut self, host: &dyn Host) {
        let moved = |(partition, epoch): &(TopicPartition, LeaderEpoch)| {
            look_up(host.image(), partition).is_none_or(|state| state.leader_epoch != *epoch)
        };
        for request in self.marker_requests_where(|sent| sent.partitions.iter().any(moved)) {
            self.resend_later(host, request);
        }
    }

    /// Gives up on a request, and plans another. A partition may thus get the same marker twice.
    pub(super) fn resend_later(&mut self, host: &dyn Host, request: RequestId) {
        let MarkerRequest { key, partitions, .. } =
            self.take_marker_request(request).expect("it is under way");
        self.markers(&key).unsent.extend(partitions.into_iter().map(|(partition, _)| partition));
        host.probes().mark(Mark::MarkerRetried);
        self.retry_later(host, &key);
    }

    pub(super) fn drop_marker_requests(&mut self, shard: PartitionId) {
        for request in self.marker_requests_where(|sent| sent.key.shard == shard) {
            self.take_marker_request(request);
        }
    }

    pub(super) fn marker_requests_where(&self, wanted: impl Fn(&MarkerRequest) -> bool) -> Vec<RequestId> {
        self.marker_requests.iter().filter(|(_, sent)| wanted(sent)).map(|(request, _)| *request).collect()
    }

    fn take_marker_request(&mut self, request: RequestId) -> Option<MarkerRequest> {
        self.timers.cancel(&Timer::MarkerRequest(request));
        self.marker_requests.remove(&request)
    }

    fn markers(&mut self, key: &Key) -> &mut MarkerProgress {
        &mut self.entries.get_mut(key).expect("a forgotten id has no marker requests").markers
    }
}

pub(super) fn look_up<'a>(
    image: &'a MetadataImage,
    partition: &TopicPartition,
) -> Option<&'a PartitionState> {
    image.topic_named(&partition.topic)?.partition(partition.index).map(AsRef::as_ref)
}
