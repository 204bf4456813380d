//! The Produce request, whose records stay in the frame that brought them.

use std::time::Duration;

use bytes::{Buf, BytesMut};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{PartitionIndex, TopicId, Uuid};

use super::api::Decode;
use super::reader::Reader;
use super::{TopicKey, WireError, millis};

/// The most topics, and the most partitions, in one Produce request.
const MAX_ENTRIES: usize = 200_000;
/// A shorter batch is always copied out of its frame.
const MIN_SHARED_BYTES: usize = 4 << 10;

#[derive(Clone, Debug)]
pub struct ProduceRequest {
    pub transactional_id: Option<StrBytes>,
    pub acks: i16,
    pub timeout: Duration,
    pub topics: Vec<ProduceTopic>,
    /// How many bytes its batches may take once stored. It is not on the wire: a memory limit lowers it.
    pub room: u64,
    /// The size of its frame, which is what a quota counts.
    pub frame_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct ProduceTopic {
    pub topic: TopicKey,
    pub partitions: Vec<(PartitionIndex, Option<BytesMut>)>,
}

impl Decode for ProduceRequest {
    fn decode(mut reader: Reader, version: i16) -> Result<Self, WireError> {
        let frame_bytes = reader.bytes.len();
        let transactional_id = if version >= 3 { reader.nullable_string()? } else { None };
        let (acks, timeout) = (reader.bytes.try_get_i16()?, millis(reader.bytes.try_get_i32()?));
        let (mut topic_room, mut partition_room) = (MAX_ENTRIES, MAX_ENTRIES);
        let topics = array(&mut reader, &mut topic_room, |reader| {
            let topic = match version {
                13.. => TopicKey::Id(TopicId(Uuid::from_u128(reader.bytes.try_get_u128()?))),
                _ => TopicKey::Name(
                    reader.nullable_string()?.ok_or_else(|| WireError("a topic is null".into()))?,
                ),
            };
            let partitions = array(reader, &mut partition_room, |reader| {
                let (index, records) = (reader.bytes.try_get_i32()?, reader.nullable_bytes()?);
                // A stored batch keeps the frame's whole buffer alive. So it is copied out unless it fills nearly all
                // of the frame, and always if it is short, since short frames share a buffer.
                let least = (frame_bytes - frame_bytes / 16).max(MIN_SHARED_BYTES);
                let records = records.map(|it| if it.len() < least { BytesMut::from(&it[..]) } else { it });
                Ok((PartitionIndex(index), records))
            })?;
            Ok(ProduceTopic { topic, partitions })
        })?;
        reader.skip_tags()?;
        Ok(Self { transactional_id, acks, timeout, topics, room: u64::MAX, frame_bytes })
    }
}

fn array<T>(
    reader: &mut Reader,
    room: &mut usize,
    mut element: impl FnMut(&mut Reader) -> Result<T, WireError>,
) -> Result<Vec<T>, WireError> {
    let length = reader.array_length()?;
    *room =
        room.checked_sub(length).ok_or_else(|| WireError(format!("it has over {MAX_ENTRIES} entries")))?;
    let mut elements = Vec::with_capacity(length);
    for _ in 0..length {
        elements.push(element(reader)?);
        reader.skip_tags()?;
    }
    Ok(elements)
}
