//! The Fetch response, whose records go out as the pieces in which they are stored.

use bytes::{BufMut, BytesMut};
use mootlog_base::flexible::{self, Prefix};
use mootlog_base::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionIndex};
use mootlog_replica::Fetched;
use mootlog_storage::Chunks;

use super::api::Encode;
use super::{TopicKey, WireError};

/// Stored records of this size or more are sent without a copy. Smaller ones cost less to copy into the response.
const SHARE_FROM_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FetchResponse {
    pub throttle_time_ms: i32,
    pub error: ErrorCode,
    pub session_id: i32,
    /// Adjacent partitions of one topic are encoded as one entry for that topic.
    pub partitions: Vec<FetchedPartition>,
    /// The brokers that `current_leader` names (KIP-951).
    pub endpoints: Vec<BrokerAddress>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FetchedPartition {
    pub topic: TopicKey,
    pub index: PartitionIndex,
    pub error: ErrorCode,
    pub high_watermark: Offset,
    pub last_stable_offset: Offset,
    pub log_start: Offset,
    pub fetched: Fetched,
    pub current_leader: Option<(NodeId, LeaderEpoch)>,
    pub preferred_replica: Option<NodeId>,
}

/// Where clients reach a broker through one listener.
#[derive(Clone, Debug, PartialEq)]
pub struct BrokerAddress {
    pub id: NodeId,
    pub host: String,
    pub port: i32,
    pub rack: Option<String>,
}

impl FetchedPartition {
    pub fn new(topic: TopicKey, index: PartitionIndex, error: ErrorCode) -> Self {
        Self {
            topic,
            index,
            error,
            high_watermark: Offset::NONE,
            last_stable_offset: Offset::NONE,
            log_start: Offset::NONE,
            fetched: Fetched::default(),
            current_leader: None,
            preferred_replica: None,
        }
    }
}

struct Writer {
    version: i16,
    done: Chunks,
    out: BytesMut,
}

impl Encode for FetchResponse {
    fn encode(&self, version: i16, head: &mut BytesMut) -> Result<Chunks, WireError> {
        if version >= 1 {
            head.put_i32(self.throttle_time_ms);
        }
        if version >= 7 {
            head.put_i16(self.error.0);
            head.put_i32(self.session_id);
        }
        let mut writer = Writer { version, done: Chunks::new(), out: BytesMut::with_capacity(256) };
        let topics = || self.partitions.chunk_by(|a, b| a.topic == b.topic);
        writer.length(Some(topics().count()));
        for partitions in topics() {
            match &partitions[0].topic {
                TopicKey::Id(id) => writer.out.put_u128(id.0.as_u128()),
                TopicKey::Name(name) => writer.string(Some(name)),
            }
            writer.length(Some(partitions.len()));
            partitions.iter().for_each(|partition| writer.partition(partition));
            writer.tags([]);
        }
        writer.tags([
            (version >= 16 && !self.endpoints.is_empty()).then(|| endpoints(&self.endpoints, version))
        ]);
        writer.done.push(writer.out.freeze());
        Ok(writer.done)
    }
}

fn endpoints(brokers: &[BrokerAddress], version: i16) -> BytesMut {
    let mut writer = Writer { version, done: Chunks::new(), out: BytesMut::new() };
    writer.length(Some(brokers.len()));
    for broker in brokers {
        writer.out.put_i32(broker.id.0);
        writer.string(Some(&broker.host));
        writer.out.put_i32(broker.port);
        writer.string(broker.rack.as_deref());
        writer.tags([]);
    }
    writer.out
}

/// A tagged structure of two numbers.
fn pair(first: &[u8], second: &[u8]) -> BytesMut {
    BytesMut::from(&[first, second, &[0]].concat()[..])
}

impl Writer {
    fn partition(&mut self, partition: &FetchedPartition) {
        self.out.put_i32(partition.index.0);
        self.out.put_i16(partition.error.0);
        self.out.put_i64(partition.high_watermark.0);
        if self.version < 4 {
            return self.records(&partition.fetched.records);
        }
        self.out.put_i64(partition.last_stable_offset.0);
        if self.version >= 5 {
            self.out.put_i64(partition.log_start.0);
        }
        let Fetched { records, aborted, diverged, .. } = &partition.fetched;
        self.length(aborted.as_ref().map(Vec::len));
        for transaction in aborted.iter().flatten() {
            self.out.put_i64(transaction.producer_id.0);
            self.out.put_i64(transaction.first_offset.0);
            self.tags([]);
        }
        if self.version >= 11 {
            self.out.put_i32(partition.preferred_replica.unwrap_or(NodeId::NONE).0);
        }
        self.records(records);
        self.tags([
            diverged.map(|at| pair(&at.epoch.0.to_be_bytes(), &at.end_offset.0.to_be_bytes())),
            partition.current_leader.map(|(id, epoch)| pair(&id.0.to_be_bytes(), &epoch.0.to_be_bytes())),
        ]);
    }

    fn records(&mut self, records: &Chunks) {
        self.length(Some(records.len()));
        for piece in records {
            if piece.len() < SHARE_FROM_BYTES {
                self.out.put_slice(piece);
            } else {
                self.done.extend([self.out.split().freeze(), piece.clone()]);
            }
        }
    }

    fn flexible(&self) -> bool {
        self.version >= 12
    }

    fn length(&mut self, length: Option<usize>) {
        Prefix::I32.or_compact(self.flexible()).write(length, |bytes| self.out.put_slice(bytes));
    }

    fn string(&mut self, text: Option<&str>) {
        Prefix::I16.or_compact(self.flexible()).write(text.map(str::len), |bytes| self.out.put_slice(bytes));
        self.out.put_slice(text.unwrap_or_default().as_bytes());
    }

    /// Ends a structure. A field's tag is its place in `fields`.
    fn tags<const N: usize>(&mut self, fields: [Option<BytesMut>; N]) {
        if self.flexible() {
            flexible::write_tags(&fields.each_ref().map(Option::as_deref), |bytes| self.out.put_slice(bytes));
        }
    }
}
