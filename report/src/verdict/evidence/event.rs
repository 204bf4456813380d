//! What the findings are told.

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{Offset, PartitionId, ProducerId};
use mootlog_broker::{Span, Unlocked, Write};
use mootlog_protocol::ConnectionId;
use mootlog_replica::Partition;
use mootlog_storage::{BatchHeader, Log};

use super::connections::Connection;
use super::exchange::{Client, Exchange, Failure};
use super::records::{Fingerprint, Position};
use super::retries::Retry;
use crate::verdict::{Denial, Stop};

/// One thing that a client did, or that happened to its records. The shared evidence already shows it.
#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    /// A coordinator has taken a request, and may act on it before it replies.
    Asked(&'a Exchange),
    /// A request is over, with a reply or without.
    Answered(&'a Exchange),
    /// A batch is in this log. It may be one that the leader had already, and `retries` say which records others had.
    Stored { client: &'a Client, write: &'a Write, log: &'a Log, retries: &'a [Retry] },
    /// A batch was not acknowledged. `records` are empty if they are not known.
    WriteFailed {
        exchange: &'a Exchange,
        partition: PartitionId,
        failure: &'a Failure,
        header: &'a BatchHeader,
        records: &'a [Fingerprint],
        is_stored: bool,
    },
    /// Records are being sent to a client, which has been sent `again` of them before.
    Fetched { exchange: &'a Exchange, partition: PartitionId, span: &'a Span, again: u64 },
    /// Offsets that a share group's member held have an outcome.
    Unlocked(&'a Unlocked),
    /// A group's offset has moved: at once, or at the end of the transaction that held it.
    Committed { client: &'a Client, group: &'a StrBytes, partition: PartitionId, offset: Offset },
    /// A leader wrote the marker that ends a transaction with these records.
    Marker {
        partition: PartitionId,
        producer: ProducerId,
        committed: bool,
        at: Position,
        records: &'a [Span],
    },
    /// A partition that clients have used has a new leader, in the highest epoch so far.
    Elected(&'a Partition),
    /// A partition's high watermark has risen.
    HighWatermark(PartitionId, Offset),
    /// A connection that has sent a request is gone.
    Closed { id: ConnectionId, connection: &'a Connection, by_client: bool },
    /// The ACLs have refused a part of a request.
    Denied(&'a Denial<'a>),
    /// A process of the application is about to be killed or paused.
    Stopped(&'a Stop),
}
