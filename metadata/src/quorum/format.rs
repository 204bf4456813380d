//! The bytes of a voter's files. Batches and snapshots are laid out as Kafka lays out its own.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use mootlog_base::{LeaderEpoch, NodeId, Offset, WallTime};
use mootlog_storage::{Batch, BatchBuilder, BatchHeader, Batches, contains_sound_batch};

use crate::record::{MetadataRecord, frame};
use crate::{MetadataBatch, MetadataSnapshot};

const SNAPSHOT_BATCH_RECORDS: usize = 10_000;
const LARGE_BATCH_RECORDS: usize = 100;
/// The keys of Kafka's control records: a version and a type.
const SNAPSHOT_HEADER: [u8; 4] = [0, 0, 0, 3];
const SNAPSHOT_FOOTER: [u8; 4] = [0, 0, 0, 4];
/// A header's tag section, up to the Raft index: one field, with a tag that Kafka does not use, of eight bytes.
const RAFT_INDEX_TAG: [u8; 3] = [1, 100, 8];
const VOTE_VERSION: &str = "1";

/// Where a snapshot stands in the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct SnapshotId {
    pub(super) end_offset: Offset,
    /// The Raft term and index of the last batch that it covers. Later indexes follow by counting batches.
    pub(super) term: LeaderEpoch,
    pub(super) index: u64,
}

/// What Raft needs a voter to remember, beside its log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Vote {
    /// In order. A log is safe only among the voters that it was written by.
    pub(super) voters: Vec<NodeId>,
    pub(super) term: LeaderEpoch,
    pub(super) voted_for: NodeId,
}

/// A batch in both its forms: voters exchange the bytes, and brokers share the records.
#[derive(Debug)]
pub(super) struct LogEntry {
    pub(super) term: LeaderEpoch,
    pub(super) bytes: Bytes,
    pub(super) offsets: Range<Offset>,
    pub(super) timestamp: WallTime,
    /// The records take three times the memory of the bytes, so an old entry may have dropped them.
    decoded: Option<Arc<MetadataBatch>>,
}

impl LogEntry {
    pub(super) fn encode(batch: MetadataBatch, term: LeaderEpoch) -> Self {
        Self::new(term, encode_batch(&batch, term), batch)
    }

    pub(super) fn decode(stored: &Batch) -> Result<Self, String> {
        Ok(Self::new(stored.leader_epoch(), stored.bytes().clone(), decode_batch(stored)?))
    }

    fn new(term: LeaderEpoch, bytes: Bytes, batch: MetadataBatch) -> Self {
        let (offsets, timestamp) = (batch.base_offset..batch.end_offset(), batch.timestamp);
        Self { term, bytes, offsets, timestamp, decoded: Some(Arc::new(batch)) }
    }

    pub(super) fn batch(&self) -> Arc<MetadataBatch> {
        self.decoded.clone().unwrap_or_else(|| {
            let stored = Batch::parse(self.bytes.clone()).expect("an entry is a batch");
            Arc::new(decode_batch(&stored).expect("an entry's records can be read"))
        })
    }

    /// Keeps only the bytes, if that saves much.
    pub(super) fn shrink(&mut self) {
        self.decoded.take_if(|batch| batch.records.len() >= LARGE_BATCH_RECORDS);
    }
}

fn encode_batch(batch: &MetadataBatch, term: LeaderEpoch) -> Bytes {
    encode_records(&batch.records, batch.base_offset, term, batch.timestamp)
}

fn encode_records(records: &[MetadataRecord], base: Offset, term: LeaderEpoch, time: WallTime) -> Bytes {
    let (mut builder, mut value) = (BatchBuilder::new().stamped(base, term), Vec::new());
    for record in records {
        value.clear();
        frame::encode(record, &mut value);
        builder.push(time, None, Some(&value));
    }
    builder.build()
}

/// The records of a batch whose checksum is known to be right.
fn decode_batch(batch: &Batch) -> Result<MetadataBatch, String> {
    let decode = |value: Option<Bytes>| match value.as_deref() {
        Some([version, body @ ..]) if u32::from(*version) == frame::FRAME_VERSION => {
            frame::decode(body).map_err(|error| format!("a record cannot be read: {error}"))
        }
        _ => Err("a record was not written by this version of mootlog".to_string()),
    };
    let stored = batch.records().map_err(|error| error.to_string())?;
    let records = stored.into_iter().map(|record| decode(record.value)).collect::<Result<_, _>>()?;
    Ok(MetadataBatch { base_offset: batch.base_offset(), timestamp: batch.max_timestamp(), records })
}

/// The sound batches at the start of a segment. Only what an interrupted write leaves may follow them: the
/// beginning of one more batch, and zeros.
pub(super) fn split_segment(segment: &Bytes) -> Result<Vec<Batch>, String> {
    let batches = sound_batches(segment);
    let position: usize = batches.iter().map(|batch| batch.size()).sum();
    let rest = segment.slice(position..);
    let torn_size = BatchHeader::parse(&rest).map_or(BatchHeader::SIZE, |header| header.size());
    // A damaged length can make all that follows seem part of one torn batch.
    if rest.iter().skip(torn_size).any(|byte| *byte != 0) || contains_sound_batch(&rest) {
        return Err(format!("the batch at position {position} is damaged, and is not the last"));
    }
    Ok(batches)
}

fn sound_batches(bytes: &Bytes) -> Vec<Batch> {
    Batches::new(bytes.clone())
        .map_while(|batch| batch.ok().filter(|batch| batch.verify_checksum().is_ok()))
        .collect()
}

pub(super) fn encode_snapshot(id: SnapshotId, records: &[MetadataRecord], time: WallTime) -> Bytes {
    let control = |offset, key: &[u8], value: &[u8]| {
        BatchBuilder::new().control().stamped(offset, id.term).record(time, Some(key), Some(value)).build()
    };
    let version = 0i16.to_be_bytes();
    let header = [&version[..], &time.0.to_be_bytes(), &RAFT_INDEX_TAG, &id.index.to_be_bytes()].concat();
    let footer = [&version[..], &[0]].concat();

    let mut batches = vec![control(Offset(0), &SNAPSHOT_HEADER, &header)];
    let mut offset = Offset(1);
    for records in records.chunks(SNAPSHOT_BATCH_RECORDS) {
        batches.push(encode_records(records, offset, id.term, time));
        offset += records.len() as i64;
    }
    batches.push(control(offset, &SNAPSHOT_FOOTER, &footer));
    batches.concat().into()
}

/// Reads the snapshot whose file name says that it ends at `end_offset`.
pub(super) fn decode_snapshot(
    bytes: &Bytes,
    end_offset: Offset,
) -> Result<(SnapshotId, MetadataSnapshot), String> {
    let control = |batch: &Batch, key: [u8; 4]| {
        let record = batch.records().ok()?.into_iter().next()?;
        record.value.filter(|_| batch.is_control() && record.key.as_deref() == Some(&key))
    };
    let batches = sound_batches(bytes);
    let (header, body) = match &batches[..] {
        [header, body @ .., footer] if control(footer, SNAPSHOT_FOOTER).is_some() => (header, body),
        _ => return Err("the snapshot is damaged or incomplete".into()),
    };
    let index = control(header, SNAPSHOT_HEADER).and_then(|value| {
        let (front, index) = value.split_last_chunk()?;
        front.ends_with(&RAFT_INDEX_TAG).then_some(u64::from_be_bytes(*index))
    });
    let index = index.ok_or("the snapshot was not written by this version of mootlog")?;
    let mut records = Vec::new();
    for batch in body {
        records.append(&mut decode_batch(batch)?.records);
    }
    Ok((
        SnapshotId { end_offset, term: header.leader_epoch(), index },
        MetadataSnapshot::new(end_offset, records),
    ))
}

impl Vote {
    pub(super) fn encode(&self) -> Bytes {
        let Self { voters, term, voted_for } = self;
        let voters = voters.iter().map(NodeId::to_string).collect::<Vec<_>>().join(",");
        format!("version {VOTE_VERSION}\nvoters {voters}\nterm {term}\nvoted-for {voted_for}\n").into()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let words: Vec<&str> =
            str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}').split_whitespace().collect();
        let ["version", VOTE_VERSION, "voters", voters, "term", term, "voted-for", voted_for] = words[..]
        else {
            return None;
        };
        Some(Self {
            voters: voters.split(',').map(|id| id.parse().ok().map(NodeId)).collect::<Option<_>>()?,
            term: LeaderEpoch(term.parse().ok()?).known()?,
            voted_for: NodeId(voted_for.parse().ok()?),
        })
        // A file that is cut short can end in a part of a voter's id.
        .filter(|vote| vote.voted_for == NodeId::NONE || vote.voters.contains(&vote.voted_for))
    }
}
