//! Both requests in one form.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::{GroupId, ShareAcknowledgeRequest, ShareFetchRequest};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode, Offset, PartitionId};
use mootlog_protocol::rule::ShareRequest;
use mootlog_protocol::wire::{millis, topic_id};

use crate::share::{AckRange, AckType, Member, Wish};

/// The length of a UUID as text.
const MAX_MEMBER_ID: usize = 36;
const RECORD_LIMIT_MODE: i8 = 1;

#[derive(Debug)]
pub(super) struct Parsed {
    pub(super) is_fetch: bool,
    pub(super) names_group: bool,
    /// Whether its member id and its other fields are ones that Kafka takes.
    pub(super) is_valid: bool,
    pub(super) member: Member,
    pub(super) epoch: i32,
    pub(super) added: Vec<PartitionId>,
    pub(super) forgotten: Vec<PartitionId>,
    /// Each partition's ranges, or what is wrong with them.
    pub(super) acknowledgements: BTreeMap<PartitionId, Result<Vec<AckRange>, ApiError>>,
    /// None if it fetches nothing.
    pub(super) appetite: Option<Appetite>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Appetite {
    pub(super) wish: Wish,
    pub(super) min_bytes: usize,
    pub(super) max_bytes: usize,
    pub(super) max_wait: Duration,
}

/// Each partition of a request with its ranges. The two requests have like fields but unlike types.
macro_rules! ranges {
    ($request:ident) => {
        $request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| {
                let batches = it.acknowledgement_batches.iter();
                let ranges = batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..]));
                let ranges = check_ranges(ranges, $request.is_renew_ack);
                (PartitionId::new(topic_id(topic.topic_id), it.partition_index), ranges)
            })
        })
    };
}

impl Parsed {
    pub(super) fn new(request: ShareRequest) -> Self {
        match request {
            ShareRequest::Fetch(request) => Self::fetch(&request),
            ShareRequest::Acknowledge(request) => Self::acknowledge(&request),
        }
    }

    fn fetch(request: &ShareFetchRequest) -> Self {
        let bytes = |count: i32| usize::try_from(count).unwrap_or(0);
        let appetite = Appetite {
            wish: Wish {
                max_records: request.max_records.into(),
                batch_size: request.batch_size.into(),
                is_exact: request.share_acquire_mode == RECORD_LIMIT_MODE,
            },
            min_bytes: bytes(request.min_bytes),
            max_bytes: bytes(request.max_bytes),
            max_wait: millis(request.max_wait_ms),
        };
        let forgotten = request.forgotten_topics_data.iter().flat_map(|topic| {
            topic.partitions.iter().map(|index| PartitionId::new(topic_id(topic.topic_id), *index))
        });
        let (added, mut acknowledgements): (Vec<_>, BTreeMap<_, _>) =
            ranges!(request).map(|(id, ranges)| (id, (id, ranges))).unzip();
        acknowledgements.retain(|_, ranges| !ranges.as_ref().is_ok_and(Vec::is_empty));
        let limits = [request.max_wait_ms, request.min_bytes, request.max_bytes, request.max_records];
        let common = Self::of(&request.group_id, &request.member_id, request.share_session_epoch);
        Self {
            is_fetch: true,
            is_valid: common.is_valid && (!request.is_renew_ack || limits == [0; 4]),
            added,
            forgotten: forgotten.collect(),
            acknowledgements,
            appetite: (!request.is_renew_ack).then_some(appetite),
            ..common
        }
    }

    fn acknowledge(request: &ShareAcknowledgeRequest) -> Self {
        let common = Self::of(&request.group_id, &request.member_id, request.share_session_epoch);
        let mut acknowledgements = BTreeMap::from_iter(ranges!(request));
        // Kafka answers for a partition without ranges only beside one that has some.
        if !acknowledgements.values().any(|it| it.as_ref().is_ok_and(|ranges| !ranges.is_empty())) {
            acknowledgements.retain(|_, ranges| ranges.is_err());
        }
        Self { acknowledgements, ..common }
    }

    fn of(group: &Option<GroupId>, member: &Option<StrBytes>, epoch: i32) -> Self {
        let id = member.as_deref().unwrap_or_default();
        Self {
            is_fetch: false,
            names_group: group.is_some(),
            is_valid: (1..=MAX_MEMBER_ID).contains(&id.encode_utf16().count()),
            member: Member { group: group.as_ref().map_or("", |it| it.as_str()).into(), id: id.into() },
            epoch,
            added: Vec::new(),
            forgotten: Vec::new(),
            acknowledgements: BTreeMap::new(),
            appetite: None,
        }
    }
}

fn check_ranges<'a>(
    ranges: impl Iterator<Item = (i64, i64, &'a [i8])>,
    may_renew: bool,
) -> Result<Vec<AckRange>, ApiError> {
    let invalid = |reason: &str| ErrorCode::INVALID_REQUEST.because(reason);
    let mut checked: Vec<AckRange> = Vec::new();
    for (first, last, types) in ranges {
        let (first, last) = (Offset(first), Offset(last));
        // Kafka lets a range begin at the last offset of the one before, and then finds that offset not acquired.
        if last < first || first < checked.last().map_or(Offset::NONE, |before| before.last) {
            return Err(invalid("ranges of offsets must ascend, and must not overlap"));
        }
        if types.len() != 1 && types.len() as i64 - 1 != last - first {
            return Err(invalid("a range has one type, or one for each offset"));
        }
        let types = types.iter().map(|code| match code {
            0 => Ok(AckType::Gap),
            1 => Ok(AckType::Accept),
            2 => Ok(AckType::Release),
            3 => Ok(AckType::Reject),
            4 if may_renew => Ok(AckType::Renew),
            4 => Err(invalid("a renewal needs IsRenewAck")),
            _ => Err(invalid("a type of acknowledgement is from 0 to 4")),
        });
        checked.push(AckRange { first, last, types: types.collect::<Result<_, _>>()? });
    }
    Ok(checked)
}
