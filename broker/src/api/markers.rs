//! A leader's part in ending a transaction: it writes the marker with acks=all.

use std::collections::BTreeMap;

use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use mootlog_base::{Bug, ErrorCode, LeaderEpoch, Mark, NodeId, TopicPartition};
use mootlog_coordinator::group::GroupCoordinator;
use mootlog_coordinator::transaction::{Marker, Outcome, Producer, REQUEST_TIMEOUT, RequestId, TxnMessage};
use mootlog_protocol::CallId;
use mootlog_replica::{Acks, WaitId};
use mootlog_storage::{BatchBuilder, Origin};

use crate::Outgoing;
use crate::api::{Services, Waiter};
use crate::log_access::LogAccess;

/// The requests for markers that wait for followers.
#[derive(Debug, Default)]
pub(crate) struct MarkerWrites {
    open: BTreeMap<u64, MarkerWrite>,
    count: u64,
}

/// One marker's place among the results of its request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MarkerSlot {
    write: u64,
    index: usize,
}

#[derive(Debug)]
struct MarkerWrite {
    requester: Requester,
    results: Vec<ErrorCode>,
    waiting: usize,
}

#[derive(Debug)]
enum Requester {
    Coordinator(NodeId, RequestId),
    /// An administrator, who aborts a hanging transaction (KIP-664).
    Client(CallId, WriteTxnMarkersResponse),
}

impl Services {
    /// Takes a coordinator's [`TxnMessage::WriteMarkers`].
    pub(crate) fn write_markers(
        &mut self,
        groups: &mut GroupCoordinator,
        from: NodeId,
        request: RequestId,
        marker: Marker,
        partitions: &[(TopicPartition, LeaderEpoch)],
    ) {
        let appends = partitions.iter().map(|(partition, epoch)| {
            self.append_marker(groups, marker, &partition.topic, partition.index.0, Some(*epoch))
        });
        let appends = appends.collect();
        self.await_markers(Requester::Coordinator(from, request), appends);
    }

    pub(super) fn write_txn_markers(
        &mut self,
        groups: &mut GroupCoordinator,
        call: CallId,
        request: &WriteTxnMarkersRequest,
    ) {
        let mut appends = Vec::new();
        for entry in &request.markers {
            let marker = Marker {
                producer: Producer::new(entry.producer_id, entry.producer_epoch),
                outcome: Outcome::new(entry.transaction_result),
                coordinator_epoch: LeaderEpoch(entry.coordinator_epoch),
            };
            for topic in &entry.topics {
                let indexes = topic.partition_indexes.iter();
                appends.extend(
                    indexes.map(|&index| self.append_marker(groups, marker, &topic.name, index, None)),
                );
            }
        }
        let response = WriteTxnMarkersResponse::default()
            .with_markers(request.markers.iter().map(blank_result).collect());
        self.await_markers(Requester::Client(call, response), appends);
    }

    /// Appends a marker, unless it was meant for an earlier leader, and begins the wait for its commit.
    fn append_marker(
        &mut self,
        groups: &mut GroupCoordinator,
        marker: Marker,
        topic: &str,
        index: i32,
        meant_for: Option<LeaderEpoch>,
    ) -> Result<WaitId, ErrorCode> {
        let Marker { producer, outcome, coordinator_epoch } = marker;
        let replica = self.replica_named(topic, index)?;
        let (id, end_before) = (replica.id(), replica.log().end_offset());
        if meant_for.is_some_and(|epoch| epoch < replica.leader_epoch())
            && !self.probes.planted(Bug::LateMarker)
        {
            self.probes.mark(Mark::LateMarkerRefused);
            return Err(ErrorCode::FENCED_LEADER_EPOCH);
        }
        if producer.id.known().is_none() || producer.epoch.known().is_none() {
            return Err(ErrorCode::INVALID_RECORD);
        }
        let committed = outcome == Outcome::Commit;
        let kind = if committed { mootlog_storage::Marker::Commit } else { mootlog_storage::Marker::Abort };
        let batch = BatchBuilder::marker(kind, producer.id, producer.epoch, coordinator_epoch, self.now.wall);
        let appended =
            self.replicas.append(id, batch.build_checked(), Origin::Coordinator, Acks::All, self.now);
        // A marker stays in the log even if flushing it failed, so the group coordinator must learn of it either way.
        if self.replica(id)?.log().end_offset() > end_before {
            let epoch = self.replica(id)?.leader_epoch();
            let access = LogAccess::Marker {
                partition: id,
                epoch,
                offset: end_before,
                producer: producer.id,
                committed,
            };
            self.outbox.push_back(Outgoing::Accessed(access));
            groups.complete_transaction(self, id, producer.id, committed);
        }
        let end = appended.map_err(|error| error.code)?.last_offset.next();
        Ok(self.replicas.await_commit(id, end, REQUEST_TIMEOUT, self.now))
    }

    fn await_markers(&mut self, requester: Requester, appends: Vec<Result<WaitId, ErrorCode>>) {
        self.marker_writes.count += 1;
        let write = self.marker_writes.count;
        for (index, append) in appends.iter().enumerate() {
            if let Ok(wait) = append {
                self.waiters.insert(*wait, Waiter::Marker(MarkerSlot { write, index }));
            }
        }
        let results = appends.iter().map(|append| append.err().unwrap_or(ErrorCode::NONE)).collect();
        let waiting = appends.iter().flatten().count();
        self.answer_when_committed(write, MarkerWrite { requester, results, waiting });
    }

    /// Ends one marker's wait for its followers.
    pub(crate) fn marker_committed(&mut self, slot: MarkerSlot, result: Result<(), ErrorCode>) {
        let mut write = self.marker_writes.open.remove(&slot.write).expect("a wait ends once");
        write.results[slot.index] = result.err().unwrap_or(ErrorCode::NONE);
        write.waiting -= 1;
        self.answer_when_committed(slot.write, write);
    }

    fn answer_when_committed(&mut self, id: u64, write: MarkerWrite) {
        if write.waiting > 0 {
            self.marker_writes.open.insert(id, write);
            return;
        }
        match write.requester {
            Requester::Coordinator(node, request) => {
                self.send_txn(node, TxnMessage::MarkersWritten { request, results: write.results });
            }
            Requester::Client(call, mut response) => {
                let topics = response.markers.iter_mut().flat_map(|marker| &mut marker.topics);
                for (partition, result) in topics.flat_map(|topic| &mut topic.partitions).zip(write.results) {
                    partition.error_code = result.0;
                }
                self.reply(call, response);
            }
        }
    }
}

fn blank_result(marker: &WritableTxnMarker) -> WritableTxnMarkerResult {
    let partition = |&index| WritableTxnMarkerPartitionResult::default().with_partition_index(index);
    let topics = marker.topics.iter().map(|topic| {
        WritableTxnMarkerTopicResult::default()
            .with_name(topic.name.clone())
            .with_partitions(topic.partition_indexes.iter().map(partition).collect())
    });
    WritableTxnMarkerResult::default().with_producer_id(marker.producer_id).with_topics(topics.collect())
}
