//! ShareFetch and ShareAcknowledge, and their answers, in one shape.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, Offset, PartitionId};
use mootlog_protocol::wire::{Request, Response, topic_id};
use mootlog_storage::Batches;

use super::deliveries::{Acknowledgement, Answer};

/// The errors with which a leader leaves every record of an acknowledgement as it was.
const REFUSALS: [ErrorCode; 4] = [
    ErrorCode::INVALID_RECORD_STATE,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::SHARE_SESSION_NOT_FOUND,
    ErrorCode::INVALID_SHARE_SESSION_EPOCH,
];

#[derive(Debug)]
pub(super) struct Asked {
    pub(super) group: StrBytes,
    pub(super) member: StrBytes,
    pub(super) session_epoch: i32,
    pub(super) is_fetch: bool,
    pub(super) acknowledgements: Vec<(PartitionId, Offset, Acknowledgement)>,
}

impl Asked {
    pub(super) fn of(request: &Request) -> Option<Self> {
        macro_rules! asked {
            ($request:ident, $is_fetch:expr) => {{
                let mut acknowledgements = Vec::new();
                for topic in &$request.topics {
                    for partition in &topic.partitions {
                        let id = PartitionId::new(topic_id(topic.topic_id), partition.partition_index);
                        for it in &partition.acknowledgement_batches {
                            let each = each_offset(it.first_offset..=it.last_offset, &it.acknowledge_types);
                            acknowledgements.extend(each.map(|(offset, said)| (id, offset, said)));
                        }
                    }
                }
                let (group, member) = ($request.group_id.clone()?.0, $request.member_id.clone()?);
                let session_epoch = $request.share_session_epoch;
                Some(Self { group, member, session_epoch, is_fetch: $is_fetch, acknowledgements })
            }};
        }
        match request {
            Request::ShareFetch(it) => asked!(it, true),
            Request::ShareAcknowledge(it) => asked!(it, false),
            _ => None,
        }
    }
}

/// A range has one type, or one for each offset. No leader holds a range that is longer than this takes.
fn each_offset(
    offsets: RangeInclusive<i64>,
    types: &[i8],
) -> impl Iterator<Item = (Offset, Acknowledgement)> {
    const LONGEST: usize = 1 << 16;
    offsets.take(LONGEST).zip(types.iter().cycle()).map(|(offset, kind)| {
        let said = match kind {
            0 => Acknowledgement::Gap,
            2 => Acknowledgement::Release,
            4 => Acknowledgement::Renew,
            _ => Acknowledgement::Finish,
        };
        (Offset(offset), said)
    })
}

#[derive(Debug, Default)]
pub(super) struct Told {
    /// The error of the whole request, and of each partition's acknowledgements.
    error: ErrorCode,
    errors: BTreeMap<PartitionId, ErrorCode>,
    /// Whether any part of the fetch failed.
    pub(super) has_failed: bool,
    /// The acquired offsets whose batches came with them, each with its delivery count.
    pub(super) delivered: Vec<(PartitionId, Offset, i16)>,
    /// The other acquired offsets, whose batches compaction has removed.
    pub(super) gaps: Vec<(PartitionId, Offset, i16)>,
}

impl Told {
    pub(super) fn of(response: Option<&Response>) -> Self {
        let mut told = Self::default();
        match response {
            Some(Response::ShareFetch(response)) => {
                told.error = ErrorCode(response.error_code);
                for topic in &response.responses {
                    for it in &topic.partitions {
                        let id = PartitionId::new(topic_id(topic.topic_id), it.partition_index);
                        told.errors.insert(id, ErrorCode(it.acknowledge_error_code));
                        told.has_failed |= it.error_code != 0;
                        let batches =
                            Batches::new(it.records.clone().unwrap_or_default()).map_while(Result::ok);
                        let stored = Vec::from_iter(batches.map(|it| it.base_offset()..it.next_offset()));
                        for range in &it.acquired_records {
                            for offset in (range.first_offset..=range.last_offset).map(Offset) {
                                let is_stored = stored.iter().any(|it| it.contains(&offset));
                                let list = if is_stored { &mut told.delivered } else { &mut told.gaps };
                                list.push((id, offset, range.delivery_count));
                            }
                        }
                    }
                }
            }
            Some(Response::ShareAcknowledge(response)) => {
                told.error = ErrorCode(response.error_code);
                for topic in &response.responses {
                    let id = |index| PartitionId::new(topic_id(topic.topic_id), index);
                    told.errors.extend(
                        topic.partitions.iter().map(|it| (id(it.partition_index), ErrorCode(it.error_code))),
                    );
                }
            }
            _ => told.error = ErrorCode::NETWORK_EXCEPTION,
        }
        told.has_failed |= told.error.is_error() && !REFUSALS.contains(&told.error);
        told
    }

    pub(super) fn answer(&self, partition: PartitionId) -> Answer {
        match Some(&self.error).filter(|it| it.is_error()).or(self.errors.get(&partition)) {
            Some(&ErrorCode::NONE) => Answer::Confirmed,
            Some(code) if REFUSALS.contains(code) => Answer::Refused,
            Some(_) | None => Answer::Unknown,
        }
    }
}
