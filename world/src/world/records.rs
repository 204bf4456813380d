//! Looking at a topic's records.

use std::fmt;
use std::ops::Range;

use mootlog_base::{
    ApiError, LeaderEpoch, NodeId, Offset, PartitionId, PartitionIndex, TopicPartition, WallTime,
};
use mootlog_replica::Partition;
use mootlog_storage::{Batch, Log, Record};
use serde::{Deserialize, Serialize};

use super::World;
use crate::{CommandError, Data, RecordQuery, Target};

const USUAL_RECORDS: usize = 1000;
/// A listing ends with the record that takes it past this size.
const MAX_LISTED_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 256 << 10;

/// Some of a topic's records, by partition and offset, without transaction markers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Records {
    /// The records.
    pub records: Vec<RecordInfo>,
    /// Whether others were left out, because of the query's limit or because these fill 16 MiB.
    pub more: bool,
}

/// One record in a log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecordInfo {
    /// Its partition.
    pub partition: PartitionIndex,
    /// Its offset.
    pub offset: Offset,
    /// The epoch of the leader that appended it.
    pub leader_epoch: LeaderEpoch,
    /// Its timestamp.
    pub timestamp: WallTime,
    /// Its key.
    pub key: Option<Data>,
    /// Its value.
    pub value: Option<Data>,
    /// Its headers.
    pub headers: Vec<(Data, Option<Data>)>,
    /// Whether it belongs to a transaction that was aborted.
    pub aborted: bool,
}

impl Records {
    /// The most that one query lists.
    pub const MAX: usize = 100_000;

    /// The values as text. A null one is empty, and what is not UTF-8 is replaced.
    pub fn values(&self) -> Vec<String> {
        let text = |it: &RecordInfo| String::from_utf8_lossy(it.value.as_deref().unwrap_or_default()).into();
        self.records.iter().map(text).collect()
    }
}

/// Visits the batches of data that have offsets in `range`, for as long as `visit` says to go on.
pub(super) fn scan(
    log: &Log,
    range: Range<Offset>,
    mut visit: impl FnMut(&Batch) -> Result<bool, ApiError>,
) -> Result<(), CommandError> {
    let mut offset = range.start.max(log.start_offset());
    let mut read = || -> Result<(), ApiError> {
        while offset < range.end {
            let (from, chunks) = (offset, log.read(offset, range.end, READ_BYTES, true)?);
            for batch in chunks.batches() {
                let batch = batch.map_err(|error| error.code.because(error.reason))?;
                if !batch.is_control() && !visit(&batch)? {
                    return Ok(());
                }
                offset = offset.max(batch.next_offset());
            }
            if offset == from {
                break;
            }
        }
        Ok(())
    };
    read().map_err(|error| CommandError::Refused(format!("cannot read {}: {error}", log.partition())))
}

pub(super) fn is_aborted(log: &Log, batch: &Batch) -> Result<bool, ApiError> {
    Ok(batch.is_transactional()
        && (log.aborted_transactions(batch.base_offset(), batch.next_offset())?.iter())
            .any(|it| it.producer_id == batch.producer_id() && it.first_offset <= batch.base_offset()))
}

impl World {
    /// A partition's leader, with its replica.
    pub(super) fn leader_replica(&self, name: &TopicPartition) -> Result<(NodeId, &Partition), CommandError> {
        let leader = self.resolve(&Target::LeaderOf(name.clone()))?;
        let id = PartitionId::new(self.topic_named(&name.topic)?.id(), name.index);
        let refused = |why| CommandError::Refused(format!("broker {leader}, the leader of {name}, {why}"));
        let broker = self.broker(leader).ok_or_else(|| refused("is down"))?;
        Ok((leader, broker.replicas().partition(id).ok_or_else(|| refused("has no replica of it yet"))?))
    }

    /// Reads records, without any effect on the cluster.
    pub fn records(&self, query: &RecordQuery) -> Result<Records, CommandError> {
        let (topic, limit) = (self.topic_named(&query.topic)?, query.limit.unwrap_or(USUAL_RECORDS));
        if limit > Records::MAX {
            return Err(CommandError::Malformed(format!(
                "at most {} records are listed at once",
                Records::MAX
            )));
        }
        query
            .partition
            .map(|index| self.partition_named(&TopicPartition::new(topic.name().clone(), index)))
            .transpose()?;
        let broker = query.broker.as_ref().map(|target| {
            let id = self.resolve(target)?;
            self.broker(id).ok_or_else(|| CommandError::Refused(format!("node {id} is not a running broker")))
        });
        let broker = broker.transpose()?;
        let mut listing = Listing { found: Records::default(), limit, bytes: 0 };
        for (id, _) in
            topic.partitions().filter(|(id, _)| query.partition.is_none_or(|index| index == id.index))
        {
            let (log, end) = match broker.map(|broker| broker.replicas().partition(id)) {
                _ if listing.found.more => break,
                Some(None) => continue,
                Some(Some(replica)) => (replica.log(), replica.log().end_offset()),
                None => {
                    let log =
                        self.leader_replica(&TopicPartition::new(topic.name().clone(), id.index))?.1.log();
                    (log, log.high_watermark())
                }
            };
            let range = query.from.unwrap_or_default().max(log.start_offset())..end;
            scan(log, range.clone(), |batch| listing.take(log, batch, &range))?;
        }
        Ok(listing.found)
    }
}

struct Listing {
    found: Records,
    limit: usize,
    bytes: usize,
}

impl Listing {
    /// Returns whether there is room for more.
    fn take(&mut self, log: &Log, batch: &Batch, range: &Range<Offset>) -> Result<bool, ApiError> {
        let aborted = is_aborted(log, batch)?;
        let visit = |Record { offset, timestamp, key, value, headers }| {
            let is_full = self.found.records.len() == self.limit || self.bytes >= MAX_LISTED_BYTES;
            self.found.more |= is_full && range.contains(&offset);
            if is_full || !range.contains(&offset) {
                return;
            }
            // Copies, since a slice would keep its whole unpacked batch alive.
            let mut copy = |bytes: bytes::Bytes| {
                self.bytes += bytes.len() + size_of::<Data>();
                Data(bytes.to_vec().into())
            };
            self.found.records.push(RecordInfo {
                partition: log.partition().index,
                offset,
                leader_epoch: batch.leader_epoch(),
                timestamp,
                key: key.map(&mut copy),
                value: value.map(&mut copy),
                headers: headers.into_iter().map(|it| (copy(it.key), it.value.map(&mut copy))).collect(),
                aborted,
            });
        };
        batch.for_each_record(visit).map_err(|error| error.code.because(error.reason))?;
        Ok(!self.found.more)
    }
}

impl fmt::Display for RecordInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_null = |data: &Option<Data>| data.as_ref().map_or("null".into(), Data::to_string);
        write!(f, "partition={} offset={} leader-epoch={}", self.partition, self.offset, self.leader_epoch)?;
        write!(f, " key={} value={}", or_null(&self.key), or_null(&self.value))?;
        self.headers.iter().try_for_each(|(key, value)| write!(f, " header:{key}={}", or_null(value)))?;
        f.write_str(if self.aborted { " aborted" } else { "" })
    }
}

impl fmt::Display for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.records.iter().try_for_each(|record| writeln!(f, "{record}"))?;
        f.write_str(if self.more { "more follow: use partition=, from= or limit=\n" } else { "" })
    }
}
