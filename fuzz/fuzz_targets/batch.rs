//! No bytes panic a reader of batches, and whatever a leader accepts can be replicated and read.

#![no_main]

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use mootlog_base::{LeaderEpoch, Now, Offset, Probes, TopicId, TopicPartition};
use mootlog_storage::{
    BatchHeader, Batches, CheckedBatch, Codec, Log, LogConfig, LogDir, MemoryDisk, Origin, TimestampType,
    check_produced, peek_message_set, peek_produced,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&settings, wire)) = input.split_first() else { return };
    read_as_is(wire);
    if wire.len() >= BatchHeader::SIZE {
        produce(framed(wire), config(settings));
    }
});

fn read_as_is(wire: &[u8]) {
    drop((peek_produced(wire), check_produced(wire, 7)));
    drop(CheckedBatch::from_client(
        wire.into(),
        &LogConfig::default(),
        Now::default().wall,
        &Probes::default(),
    ));
    drop(peek_message_set(wire, &mut (1 << 20)));
    for batch in Batches::new(Bytes::copy_from_slice(wire)).flatten() {
        drop((batch.for_each_record(drop), batch.marker()));
    }
}

/// Puts right the fields that a fuzzer would seldom guess, so that it reaches the records.
fn framed(wire: &[u8]) -> BytesMut {
    let mut batch = BytesMut::from(wire);
    batch[..12].copy_from_slice(&(wire.len() as u128 - 12).to_be_bytes()[4..]);
    batch[16] = 2;
    batch[17..21].copy_from_slice(&crc_fast::crc32_iscsi(&wire[21..]).to_be_bytes());
    batch
}

fn config(settings: u8) -> Arc<LogConfig> {
    let mut config = LogConfig::default();
    config.compression = Codec::ALL.get(usize::from(settings & 7)).copied();
    config.compact = settings & 8 != 0;
    if settings & 16 != 0 {
        config.timestamp_type = TimestampType::LogAppendTime;
    }
    Arc::new(config)
}

fn produce(wire: BytesMut, config: Arc<LogConfig>) {
    let (now, epoch, probes) = (Now::default(), LeaderEpoch(0), Probes::default());
    let Ok(batch) = CheckedBatch::from_client(wire, &config, now.wall, &probes) else { return };
    let count = batch.header().record_count();
    let [mut leader, mut follower] = [(); 2].map(|()| {
        let dir = LogDir::new(Arc::new(MemoryDisk::new()), probes.clone());
        Log::new(dir, TopicPartition::new("t", 0), TopicId::ZERO, config.clone())
    });
    leader.append_as_leader(batch, epoch, Origin::Coordinator, now).unwrap();
    let fetched = leader.read(Offset::ZERO, Offset::MAX, 0, true).unwrap();
    follower.append_as_follower(&fetched, epoch, now).unwrap();
    follower.max_timestamp().unwrap();
    let mut read = 0;
    fetched.batches().next().unwrap().unwrap().for_each_record(|_| read += 1).unwrap();
    assert_eq!((read, follower.end_offset()), (count, Offset(count.into())));
}
