//! ListOffsets and OffsetForLeaderEpoch.

use std::collections::BTreeMap;

use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{
    ListOffsetsRequest, ListOffsetsResponse, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
    TopicName,
};
use mootlog_base::{ErrorCode, LeaderEpoch, Offset, WallTime, merge_mentions};
use mootlog_protocol::Call;
use mootlog_protocol::wire::{max_offsets, with_offset_list};
use mootlog_replica::{EpochEnd, Isolation, ListedOffset, OffsetQuery};
use mootlog_storage::Codec;

use crate::api::Services;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
/// The most segments that one request of version 0 has looked at. It may name a long log again and again.
const MAX_LISTED_OFFSETS: usize = 4_000_000;

const CONSUMER: i32 = -1;
/// The replica id that Kafka's debugging tools send. Only with it may ListOffsets ask a follower.
const DEBUGGER: i32 = -2;

impl Services {
    pub(super) fn list_offsets(&self, call: &Call, request: ListOffsetsRequest) -> ListOffsetsResponse {
        if call.version == 0 {
            return self.list_segment_starts(request);
        }
        let mentions = (request.topics.iter())
            .flat_map(|topic| topic.partitions.iter().map(|it| (&topic.name, it.partition_index, Ok(it))));
        let named = merge_mentions(
            mentions.collect(),
            |(topic, index, _)| (*topic, *index),
            |(.., wanted), _again| *wanted = Err(ErrorCode::INVALID_REQUEST),
        );
        let answer = |topic: &str, index, wanted: Result<&ListOffsetsPartition, ErrorCode>| {
            let listed = wanted.and_then(|wanted| self.list_offset(call, &request, topic, wanted));
            listed_reply(index, listed, call.version)
        };
        let reply = |name: &TopicName, partitions| {
            ListOffsetsTopicResponse::default().with_name(name.clone()).with_partitions(partitions)
        };
        if self.quirks().lists_each_mention {
            let named =
                BTreeMap::from_iter(named.iter().map(|(topic, index, wanted)| ((*topic, *index), *wanted)));
            let topics = request.topics.iter().map(|topic| {
                let indexes = topic.partitions.iter().map(|it| it.partition_index);
                reply(
                    &topic.name,
                    indexes.map(|it| answer(&topic.name, it, named[&(&topic.name, it)])).collect(),
                )
            });
            return ListOffsetsResponse::default().with_topics(topics.collect());
        }
        let topics = named.chunk_by(|a, b| a.0 == b.0).map(|named| {
            reply(
                named[0].0,
                named.iter().map(|(topic, index, wanted)| answer(topic, *index, *wanted)).collect(),
            )
        });
        ListOffsetsResponse::default().with_topics(topics.collect())
    }

    fn list_offset(
        &self,
        call: &Call,
        request: &ListOffsetsRequest,
        topic: &str,
        wanted: &ListOffsetsPartition,
    ) -> Result<Option<ListedOffset>, ErrorCode> {
        let quirks = self.quirks();
        let query = match (wanted.timestamp, call.version) {
            (time @ 0.., _) => Some(OffsetQuery::Time(WallTime(time))),
            (LATEST, _) => Some(OffsetQuery::Latest),
            (EARLIEST, _) | (-4, 8..) => Some(OffsetQuery::Earliest),
            (-3, 7..) => Some(OffsetQuery::MaxTimestamp),
            // The last offset in tiered storage, where there is nothing, and the first that waits to go there.
            (-5, 9..) | (-6, 11..) => None,
            _ if !quirks.ignores_timestamp_versions => return Err(ErrorCode::UNSUPPORTED_VERSION),
            (-3, _) => Some(OffsetQuery::MaxTimestamp),
            (-4, _) if !quirks.lacks_earliest_local => Some(OffsetQuery::Earliest),
            (time, _) => Some(OffsetQuery::Time(WallTime(time))),
        };
        let replica = self.replica_named(topic, wanted.partition_index)?;
        replica.check_epoch(claimed_epoch(wanted.current_leader_epoch))?;
        if request.replica_id != DEBUGGER {
            replica.check_leader(None)?;
        }
        let isolation = match (request.replica_id.0, request.isolation_level) {
            (CONSUMER, 1) => Isolation::ReadCommitted,
            (CONSUMER, _) => Isolation::ReadUncommitted,
            _ => Isolation::LogEnd,
        };
        let mut listed =
            query.map_or(Ok(None), |query| replica.list_offset(query, isolation, &self.probes))?;
        if let Some(found) = &mut listed
            && query == Some(OffsetQuery::MaxTimestamp)
            && quirks.greatest_time_ends_batch
        {
            let log = replica.log();
            let read = log.read(found.offset, log.end_offset(), 0, true).map_err(|error| error.code)?;
            let batch = read.batches().flatten().find(|batch| batch.codec() != Some(Codec::None));
            found.offset = batch.map_or(found.offset, |batch| batch.last_offset());
        }
        Ok(listed)
    }

    /// Version 0 knows no record's time. It lists where segments begin, the newest first.
    fn list_segment_starts(&self, request: ListOffsetsRequest) -> ListOffsetsResponse {
        let (replica_id, mut room) = (request.replica_id.0, MAX_LISTED_OFFSETS);
        let topics = request.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|wanted| {
                let reply =
                    ListOffsetsPartitionResponse::default().with_partition_index(wanted.partition_index);
                match self.segment_starts(replica_id, &topic.name, wanted, &mut room) {
                    Ok(offsets) => with_offset_list(reply, &offsets),
                    Err(code) => reply.with_error_code(code.0),
                }
            });
            ListOffsetsTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        ListOffsetsResponse::default().with_topics(topics.collect())
    }

    fn segment_starts(
        &self,
        replica_id: i32,
        topic: &str,
        wanted: &ListOffsetsPartition,
        room: &mut usize,
    ) -> Result<Vec<Offset>, ErrorCode> {
        let replica = self.replica_named(topic, wanted.partition_index)?;
        if replica_id != DEBUGGER {
            replica.check_leader(None)?;
        }
        let log = replica.log();
        *room = room.checked_sub(log.segment_count() + 1).ok_or(ErrorCode::POLICY_VIOLATION)?;
        let mut starts = Vec::from_iter(log.segment_starts());
        if starts.last().is_none_or(|(start, _)| *start < log.end_offset()) {
            starts.push((log.end_offset(), self.now.wall));
        }
        let count = match wanted.timestamp {
            LATEST => starts.len(),
            EARLIEST => 1,
            time => starts.iter().rposition(|(_, written)| written.0 <= time).map_or(0, |place| place + 1),
        };
        let most = usize::try_from(max_offsets(wanted)).map_err(|_| ErrorCode::UNKNOWN_SERVER_ERROR)?;
        let mut offsets = Vec::from_iter(starts[..count].iter().rev().take(most).map(|(start, _)| *start));
        let uncommitted = offsets.partition_point(|offset| *offset > log.high_watermark());
        if replica_id == CONSUMER && uncommitted > 0 {
            offsets.splice(..uncommitted, [log.high_watermark()]);
        }
        Ok(offsets)
    }

    pub(super) fn epoch_ends(&self, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
        let topics = request.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|wanted| {
                let reply = EpochEndOffset::default().with_partition(wanted.partition);
                match self.epoch_end(&topic.topic, wanted) {
                    Ok(Some(end)) => reply.with_leader_epoch(end.epoch.0).with_end_offset(end.end_offset.0),
                    Ok(None) => reply,
                    Err(code) => reply.with_error_code(code.0),
                }
            });
            OffsetForLeaderTopicResult::default()
                .with_partitions(partitions.collect())
                .with_topic(topic.topic)
        });
        OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
    }

    fn epoch_end(
        &self,
        topic: &str,
        wanted: &OffsetForLeaderPartition,
    ) -> Result<Option<EpochEnd>, ErrorCode> {
        let replica = self.replica_named(topic, wanted.partition)?;
        replica.check_leader(claimed_epoch(wanted.current_leader_epoch))?;
        Ok(replica.end_of_epoch(LeaderEpoch(wanted.leader_epoch)))
    }
}

/// In these two APIs only -1 stands for no epoch, and any lower number is a stale one. Fetch ignores them all.
fn claimed_epoch(epoch: i32) -> Option<LeaderEpoch> {
    Some(LeaderEpoch(epoch)).filter(|epoch| *epoch != LeaderEpoch::NONE)
}

fn listed_reply(
    index: i32,
    listed: Result<Option<ListedOffset>, ErrorCode>,
    version: i16,
) -> ListOffsetsPartitionResponse {
    let reply = ListOffsetsPartitionResponse::default().with_partition_index(index);
    match listed {
        Ok(Some(found)) => {
            let epoch = if version >= 4 { found.leader_epoch } else { LeaderEpoch::NONE };
            reply.with_offset(found.offset.0).with_timestamp(found.timestamp.0).with_leader_epoch(epoch.0)
        }
        Ok(None) => reply,
        Err(ErrorCode::OFFSET_NOT_AVAILABLE) if version < 5 => {
            reply.with_error_code(ErrorCode::LEADER_NOT_AVAILABLE.0)
        }
        Err(code) => reply.with_error_code(code.0),
    }
}
