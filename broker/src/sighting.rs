//! What a broker tells observers that neither a request nor its reply shows.

#![allow(missing_docs)]

use std::ops::Range;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, Offset, PartitionId, ProducerId, WallTime};
use mootlog_protocol::ConnectionId;
use mootlog_storage::{BatchHeader, Chunks, Hazard};
use smallvec::SmallVec;

/// One piece of evidence about a client.
#[derive(Debug)]
pub enum Sighting {
    /// A client's batch is in the leader's log.
    Stored(ConnectionId, Write),
    /// These records are about to be sent to a client.
    Fetched { connection: ConnectionId, partition: PartitionId, committed_only: bool, spans: Spans },
    /// A leader wrote the marker that ends a producer's transaction.
    Marker { partition: PartitionId, epoch: LeaderEpoch, producer: ProducerId, committed: bool },
}

#[derive(Clone, Debug)]
pub struct Write {
    pub client: StrBytes,
    pub partition: PartitionId,
    pub span: Span,
    pub acks: i16,
    pub stamp: Stamp,
    /// Whether the leader knew it for a retry, and wrote nothing.
    pub deduplicated: bool,
    pub hazard: Option<Hazard>,
}

/// Records that one leader wrote. The epoch tells them from any that later took their offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub epoch: LeaderEpoch,
    pub offsets: Range<Offset>,
}

pub type Spans = SmallVec<[Span; 1]>;

/// What the header of a batch says, as its producer sent it.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub crc: u32,
    pub created: WallTime,
    pub records: i32,
    /// None without idempotence.
    pub producer: Option<ProducerId>,
    pub transactional: bool,
}

impl Stamp {
    pub fn of(batch: &[u8]) -> Option<Self> {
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
    pub fn fetched(records: &Chunks, from: Offset) -> Spans {
        let mut spans = Spans::new();
        for batch in records.batches().flatten().filter(|batch| !batch.is_control()) {
            let offsets = batch.base_offset().max(from)..batch.next_offset();
            Self { epoch: batch.leader_epoch(), offsets }.append_to(&mut spans);
        }
        spans
    }

    /// Returns whether the list grew, as opposed to its last span.
    pub fn append_to(self, spans: &mut Spans) -> bool {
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
