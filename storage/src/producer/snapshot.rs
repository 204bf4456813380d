//! Kafka's `.snapshot` file, which holds each producer's newest batch only.

use bytes::{Buf, BufMut, Bytes};
use mootlog_base::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, WallTime};

use super::{Producer, Producers, Remembered};

const VERSION: i16 = 1;
/// The version and the checksum.
const PREFIX: usize = 6;
const ENTRY_SIZE: usize = 46;

impl Producers {
    pub(crate) fn to_snapshot(&self) -> Bytes {
        let mut out = Vec::with_capacity(PREFIX + 4 + ENTRY_SIZE * self.by_id.len());
        out.put_i16(VERSION);
        out.put_u32(0);
        out.put_u32(self.by_id.len() as u32);
        for (id, producer) in &self.by_id {
            let last = producer.batches.last();
            out.put_i64(id.0);
            out.put_i16(producer.epoch.0);
            out.put_i32(producer.last_sequence());
            out.put_i64(last.map_or(-1, |batch| batch.last_offset.0));
            out.put_i32(last.map_or(0, |batch| batch.offset_delta));
            out.put_i64(producer.last_timestamp.0);
            out.put_i32(producer.coordinator_epoch.0);
            out.put_i64(producer.transaction_start.map_or(-1, |offset| offset.0));
        }
        let checksum = crc_fast::crc32_iscsi(&out[PREFIX..]);
        out[2..PREFIX].copy_from_slice(&checksum.to_be_bytes());
        out.into()
    }

    /// Reads the snapshot of the records before `end`. `None` if the file is damaged or of another version.
    pub(crate) fn from_snapshot(mut file: &[u8], end: Offset) -> Option<Self> {
        let sound = file.try_get_i16().ok()? == VERSION
            && file.try_get_u32().ok()? == crc_fast::crc32_iscsi(file)
            && (file.try_get_u32().ok()? as usize).checked_mul(ENTRY_SIZE)? == file.len();
        let by_id = sound.then(|| file.chunks_exact(ENTRY_SIZE).map(|entry| decode(entry, end)).collect())?;
        let mut producers = Self { by_id, ..Self::default() };
        producers.open = producers.by_id.values().filter_map(|producer| producer.transaction_start).collect();
        Some(producers)
    }
}

fn decode(mut entry: &[u8], end: Offset) -> (ProducerId, Producer) {
    let (id, epoch) = (ProducerId(entry.get_i64()), ProducerEpoch(entry.get_i16()));
    let last = Remembered {
        last_sequence: entry.get_i32(),
        last_offset: Offset(entry.get_i64()),
        offset_delta: entry.get_i32(),
        timestamp: WallTime(entry.get_i64()),
    };
    let producer = Producer {
        epoch,
        last_timestamp: last.timestamp,
        // The file does not say where a marker is, only that it is before the end.
        last_offset: last.last_offset.known().unwrap_or(end - 1),
        coordinator_epoch: LeaderEpoch(entry.get_i32()),
        transaction_start: Offset(entry.get_i64()).known(),
        batches: last.last_offset.known().map(|_| last).into_iter().collect(),
    };
    (id, producer)
}
