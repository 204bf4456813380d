//! What a broker tells observers that neither a request nor its reply shows.

use std::ops::Range;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, Offset, PartitionId, ProducerId};
use mootlog_coordinator::share::{DeliveryState, ShareKey};
use mootlog_protocol::ConnectionId;
use mootlog_storage::{BatchHeader, Chunks, Hazard};
use smallvec::SmallVec;

use crate::{Cause, Holder};

/// Something that a broker did with a log on a client's behalf.
#[derive(Clone, Debug)]
pub enum LogAccess {
    /// A batch from this connection is in the leader's log.
    Stored(ConnectionId, Write),
    /// These records of a partition are about to be sent on this connection.
    Fetched(ConnectionId, PartitionId, Spans),
    /// A leader wrote the marker that ends a producer's transaction.
    Marker {
        /// The partition.
        partition: PartitionId,
        /// The leader's epoch.
        epoch: LeaderEpoch,
        /// The marker's offset.
        offset: Offset,
        /// Whose transaction it ends.
        producer: ProducerId,
        /// Whether with a commit.
        committed: bool,
    },
    /// Records are about to be sent on this connection to a share group's member, which has acquired them.
    Delivered(ConnectionId, Delivered),
    /// Such records have an outcome.
    Unlocked(Unlocked),
}

/// How many records a share group's member gets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delivered {
    /// All of them.
    pub records: u64,
    /// Those whose delivery count is above 1.
    pub again: u64,
}

/// Offsets that a share group's member held, and holds no longer.
#[derive(Clone, Debug)]
pub struct Unlocked {
    /// The group and the partition.
    pub key: ShareKey,
    /// The offsets, of which some may have no record.
    pub offsets: Range<Offset>,
    /// The member.
    pub holder: Arc<Holder>,
    /// Why.
    pub cause: Cause,
    /// What they are now. Offsets whose dead letters fail are told of again, as archived.
    pub state: DeliveryState,
    /// How often they have been delivered.
    pub delivery_count: i16,
}

/// A client's batch that a leader has.
#[derive(Clone, Debug)]
pub struct Write {
    /// The `client.id`.
    pub client: StrBytes,
    /// The partition.
    pub partition: PartitionId,
    /// Where its records are.
    pub span: Span,
    /// What the request asked for.
    pub acks: i16,
    /// As the producer sent it.
    pub header: BatchHeader,
    /// Whether the leader knew it for a retry, and wrote nothing.
    pub deduplicated: bool,
    /// Why some clients cannot read it, if they cannot.
    pub hazard: Option<Hazard>,
}

/// Records that one leader wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// That leader's epoch, which tells them from any that later took their offsets.
    pub epoch: LeaderEpoch,
    /// Their offsets.
    pub offsets: Range<Offset>,
}

/// Records in the order of a log. They are mostly of one epoch, and have no gap.
pub type Spans = SmallVec<[Span; 1]>;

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

    /// Adds it to the list, as part of the last span if it follows that.
    pub fn append_to(self, spans: &mut Spans) {
        match spans.last_mut() {
            Some(last) if last.epoch == self.epoch && last.offsets.end == self.offsets.start => {
                last.offsets.end = self.offsets.end
            }
            _ => spans.push(self),
        }
    }
}
