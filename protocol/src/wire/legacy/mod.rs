//! The versions of requests that Kafka 4.0 dropped (KIP-896), and that `kafka-protocol` therefore lacks.
//!
//! A request is rewritten as the oldest version that the crate has, and then decoded behind the guard like any other.
//! Its response takes the same way back. `layouts.rs` says how each pair of versions differs.

mod layouts;
mod rewrite;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use kafka_protocol::messages::{ApiKey, ListOffsetsResponse};
use mootlog_base::{Offset, WallTime};
use mootlog_storage::Chunks;

use super::reader::Reader;
use super::{Request, Response, WireError};
use layouts::Layout;

/// Holds the one field of a partition that only old versions have. It is not from the wire, since they have no tags.
const OLD_FIELD: i32 = i32::MAX;

/// The layout of a version that is older than any in the crate.
pub(super) fn layout(key: ApiKey, version: i16) -> Option<Layout> {
    layouts::of(key).filter(|layout| version < layout.modern)
}

impl Layout {
    pub(super) fn decode(self, key: ApiKey, version: i16, body: Reader) -> Result<Request, WireError> {
        let Some(fields) = self.request else { return Request::decode(key, version, body) };
        let (bytes, old_fields) = rewrite::request(fields, version, self.is_flexible, &body.bytes)?;
        let mut request = Request::decode(key, self.modern, Reader { bytes, flexible: self.is_flexible })?;
        let keep = |(tags, value): (&mut BTreeMap<i32, Bytes>, Bytes)| _ = tags.insert(OLD_FIELD, value);
        if let Request::ListOffsets(it) = &mut request {
            let partitions = it.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
            partitions.map(|it| &mut it.unknown_tagged_fields).zip(old_fields).for_each(keep);
        } else if let Request::OffsetCommit(it) = &mut request {
            let partitions = it.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
            partitions.map(|it| &mut it.unknown_tagged_fields).zip(old_fields).for_each(keep);
        }
        Ok(request)
    }

    pub(super) fn encode(
        self,
        response: &Response,
        version: i16,
        head: &mut BytesMut,
    ) -> Result<Chunks, WireError> {
        match (response, self.response) {
            (Response::ListOffsets(response), _) => write_offset_lists(response, head),
            (_, None) => return response.encode(version, head),
            (_, Some(fields)) => {
                let mut modern = BytesMut::new();
                response.encode(self.modern, &mut modern)?;
                rewrite::response(fields, version, self.is_flexible, &modern, head)?;
            }
        }
        Ok(Chunks::new())
    }
}

fn old_field<const N: usize>(tags: &BTreeMap<i32, Bytes>) -> Option<[u8; N]> {
    tags.get(&OLD_FIELD)?.first_chunk().copied()
}

/// How many offsets a ListOffsets request of version 0 asks for.
pub fn max_offsets(partition: &ListOffsetsPartition) -> i32 {
    old_field(&partition.unknown_tagged_fields).map_or(1, i32::from_be_bytes)
}

/// Gives a ListOffsets response of version 0 its list.
pub fn with_offset_list(
    reply: ListOffsetsPartitionResponse,
    offsets: &[Offset],
) -> ListOffsetsPartitionResponse {
    reply.with_unknown_tagged_field(OLD_FIELD, offsets.iter().flat_map(|it| it.0.to_be_bytes()).collect())
}

/// The time of a commit, if the client has chosen it. Only version 1 of OffsetCommit lets it.
pub fn commit_time(partition: &OffsetCommitRequestPartition, version: i16) -> Option<WallTime> {
    let time = old_field(&partition.unknown_tagged_fields).map(i64::from_be_bytes).map(WallTime);
    time.filter(|time| version == 1 && *time != WallTime::NONE)
}

fn write_offset_lists(response: &ListOffsetsResponse, out: &mut BytesMut) {
    out.put_u32(response.topics.len() as u32);
    for topic in &response.topics {
        out.put_u16(topic.name.len() as u16);
        out.put_slice(topic.name.as_bytes());
        out.put_u32(topic.partitions.len() as u32);
        for partition in &topic.partitions {
            let list = partition.unknown_tagged_fields.get(&OLD_FIELD).map_or(&[][..], |list| list);
            out.put_i32(partition.partition_index);
            out.put_i16(partition.error_code);
            out.put_u32((list.len() / size_of::<i64>()) as u32);
            out.put_slice(list);
        }
    }
}
