//! What a broker tells the witness that neither a request nor its reply shows.

use std::ops::Range;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, Offset, PartitionId, ProducerId, WallTime};
use mootlog_storage::{BatchHeader, Chunks, Hazard};
use smallvec::SmallVec;

use crate::ConnectionId;

#[derive(Debug)]
pub(crate) enum Sighting {
    /// A client's batch is in the leader's log.
    Stored(ConnectionId, Write),
    /// These records are about to be sent to a client.
    Fetched { connection: ConnectionId, partition: PartitionId, committed_only: bool, spans: Spans },
    /// A leader wrote the marker that ends a producer's transaction.
    Marker { partition: PartitionId, epoch: LeaderEpoch, producer: ProducerId, committed: bool },
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(crate) client: StrBytes,
    pub(crate) partition: PartitionId,
    pub(crate) span: Span,
    pub(crate) acks: i16,
    pub(crate) stamp: Stamp,
    /// Whether the leader knew it for a retry, and wrote nothing.
    pub(crate) deduplicated: bool,
    pub(crate) hazard: Option<Hazard>,
}

/// Records that one leader wrote. The epoch tells them from any that later took their offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) epoch: LeaderEpoch,
    pub(crate) offsets: Range<Offset>,
}

pub(crate) type Spans = SmallVec<[Span; 1]>;

/// What the header of a batch says, as its producer sent it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub(super) crc: u32,
    pub(super) created: WallTime,
    pub(super) records: i32,
    /// None without idempotence.
    pub(super) producer: Option<ProducerId>,
    pub(super) transactional: bool,
}

impl Stamp {
    pub(crate) fn of(batch: &[u8]) -> Option<Self> {
        BatchHeader::parse(batch).ok().map(|header| Self {
            crc: header.crc(),
            created: header.base_timestamp(),
            records: header.record_count(),
            producer: header.producer_id().known(),
            transactional: header.is_transactional(),
        })
    }
}

impl Span {
    /// The records from `from` on in the whole batches of a Fetch reply, without the markers.
    pub(crate) fn fetched(records: &Chunks, from: Offset) -> Spans {
        let mut spans = Spans::new();
        for batch in records.batches().flatten().filter(|batch| !batch.is_control()) {
            let offsets = batch.base_offset().max(from)..batch.next_offset();
            Self { epoch: batch.leader_epoch(), offsets }.append_to(&mut spans);
        }
        spans
    }

    /// Returns whether the list grew, as opposed to its last span.
    pub(super) fn append_to(self, spans: &mut Spans) -> bool {
        match spans.last_mut() {
            Some(last) if last.epoch == self.epoch && last.offsets.end == self.offsets.start => {
                last.offsets.end = self.offsets.end;
                false
            }
            _ => {
                spans.push(self);
                true
            }
        }
    }
}
