//! The records of `__share_group_state`, in Kafka's formats because tools read them.

use bytes::Bytes;
use mootlog_base::{LeaderEpoch, Offset, PartitionId, WallTime};

use super::message::{DeliveryState, ShareKey, ShareState, StateBatch, StateEpoch};
use crate::codec::{Reader, Writer};
use crate::host::StateRecord;

const SNAPSHOT: i16 = 0;
const UPDATE: i16 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Record {
    /// A whole state. Its epoch counts the key's snapshots.
    Snapshot {
        epoch: i32,
        state: ShareState,
        created_at: WallTime,
        written_at: WallTime,
    },
    /// Changes to the snapshot of this epoch. Their state epoch is not stored.
    Update {
        epoch: i32,
        change: ShareState,
    },
    Tombstone,
}

impl Record {
    pub(super) fn encode(&self, key: &ShareKey) -> StateRecord {
        let mut writer = Writer::flexible(0);
        let start = |state: &ShareState| state.start_offset.unwrap_or(Offset::NONE).0;
        let (kind, value) = match self {
            Self::Snapshot { epoch, state, created_at, written_at } => {
                writer.i32(*epoch).i32(state.state_epoch.0).i32(state.leader_epoch.0).i64(start(state));
                (SNAPSHOT, Some(write_rest(writer.i64(created_at.0).i64(written_at.0), state)))
            }
            Self::Update { epoch, change } => {
                writer.i32(*epoch).i32(change.leader_epoch.0).i64(start(change));
                (UPDATE, Some(write_rest(&mut writer, change)))
            }
            Self::Tombstone => (SNAPSHOT, None),
        };
        let PartitionId { topic, index } = key.partition;
        StateRecord { key: Writer::new(kind).string(&key.group).topic_id(topic).i32(index.0).finish(), value }
    }

    /// Gives `None` for a record that is damaged, or of a kind or version that is not known here.
    pub(super) fn decode(record: &StateRecord) -> Option<(ShareKey, Self)> {
        let mut key = Reader::new(&record.key);
        let (kind, group) = (key.i16()?, key.string()?.as_str().into());
        let key = ShareKey { group, partition: PartitionId::new(key.topic_id()?, key.i32()?) };
        let Some(value) = &record.value else { return (kind == SNAPSHOT).then_some((key, Self::Tombstone)) };
        let mut value = Reader::new(value);
        value.flexible = true;
        let (_, epoch) = (value.i16().filter(|version| *version == 0)?, value.i32()?);
        let record = match kind {
            SNAPSHOT => {
                let head = (StateEpoch(value.i32()?), value.i32()?, value.i64()?);
                let (created_at, written_at) = (WallTime(value.i64()?), WallTime(value.i64()?));
                Self::Snapshot { epoch, state: read_rest(&mut value, head)?, created_at, written_at }
            }
            UPDATE => {
                let head = (StateEpoch(-1), value.i32()?, value.i64()?);
                Self::Update { epoch, change: read_rest(&mut value, head)? }
            }
            _ => return None,
        };
        Some((key, record))
    }
}

/// Writes what both kinds of value end with.
fn write_rest(writer: &mut Writer, state: &ShareState) -> Bytes {
    writer.array(&state.batches, |writer, it| {
        writer.i64(it.first.0).i64(it.last.0).i8(it.state as i8).i16(it.delivery_count).no_tags()
    });
    match state.finished_count {
        -1 => writer.no_tags().finish(),
        count => writer.first_tag(|tag| tag.i32(count)).finish(),
    }
}

fn read_rest(
    reader: &mut Reader,
    (state_epoch, leader_epoch, start): (StateEpoch, i32, i64),
) -> Option<ShareState> {
    let batches = reader.array(|reader| {
        let (first, last) = (Offset(reader.i64()?), Offset(reader.i64()?));
        let (state, delivery_count) = (DeliveryState::of_code(reader.i8()?)?, reader.i16()?);
        reader.tags().map(|_| StateBatch { first, last, state, delivery_count })
    })?;
    Some(ShareState {
        state_epoch,
        leader_epoch: LeaderEpoch(leader_epoch),
        start_offset: start_offset(start),
        finished_count: reader.tags()?.map_or(Some(-1), |mut tag| tag.i32())?,
        batches,
    })
}

/// Only -1 stands for none. Kafka stores any other number that an administrator gives.
pub(crate) fn start_offset(number: i64) -> Option<Offset> {
    Some(Offset(number)).filter(|offset| *offset != Offset::NONE)
}
