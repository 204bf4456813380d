//! Reading what a share group's member accepts, and what it is told of that.

use std::collections::BTreeMap;
use std::ops::Range;

use kafka_protocol::messages::{ShareAcknowledgeRequest, ShareFetchRequest};
use mootlog_base::{Offset, PartitionId};
use mootlog_protocol::wire::{Response, topic_id};

use super::exchange::{Ask, Reply};

const ACCEPT: i8 = 1;

/// Offsets that a member says it has processed.
#[derive(Debug)]
pub(crate) struct Acceptance {
    pub(crate) partition: PartitionId,
    pub(crate) offsets: Range<Offset>,
    pub(crate) reply: Reply,
}

/// The messages have like fields but unlike types.
macro_rules! partitions {
    ($topics:expr) => {
        $topics.iter().flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|it| (PartitionId::new(topic_id(topic.topic_id), it.partition_index), it))
        })
    };
}
pub(super) use partitions;

macro_rules! ask {
    ($request:ident) => {{
        let ranges = partitions!($request.topics).flat_map(|(partition, it)| {
            let batches = it.acknowledgement_batches.iter();
            let runs =
                batches.flat_map(|it| accepted(it.first_offset, it.last_offset, &it.acknowledge_types));
            runs.map(move |offsets| Acceptance { partition, offsets, reply: Reply::Ok })
        });
        let group = $request.group_id.clone().unwrap_or_default().0;
        Ask::Share {
            group,
            member: $request.member_id.clone().unwrap_or_default(),
            accepts: ranges.collect(),
        }
    }};
}

pub(super) fn fetch(request: &ShareFetchRequest) -> Ask {
    ask!(request)
}

pub(super) fn acknowledge(request: &ShareAcknowledgeRequest) -> Ask {
    ask!(request)
}

fn accepted(first: i64, last: i64, types: &[i8]) -> impl Iterator<Item = Range<Offset>> {
    let mut next = Offset(first);
    types.chunk_by(|a, b| a == b).filter_map(move |run| {
        let end = if types.len() == 1 { Offset(last).next() } else { next + run.len() as i64 };
        let offsets = std::mem::replace(&mut next, end)..end;
        (run[0] == ACCEPT).then_some(offsets)
    })
}

/// Fills in what each acceptance got, given what the request got as a whole.
pub(super) fn answer(accepts: &mut [Acceptance], whole: Reply, response: Option<&Response>) {
    let codes: BTreeMap<_, _> = match response {
        Some(Response::ShareFetch(it)) => {
            partitions!(it.responses).map(|(id, it)| (id, it.acknowledge_error_code)).collect()
        }
        Some(Response::ShareAcknowledge(it)) => {
            partitions!(it.responses).map(|(id, it)| (id, it.error_code)).collect()
        }
        _ => BTreeMap::new(),
    };
    accepts.iter_mut().for_each(|it| it.reply = codes.get(&it.partition).copied().map_or(whole, Reply::of));
}
