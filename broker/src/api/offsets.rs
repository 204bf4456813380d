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
use mootlog_base::{ErrorCode, LeaderEpoch, WallTime, merge_mentions};
use mootlog_protocol::Call;
use mootlog_replica::{EpochEnd, Isolation, ListedOffset, OffsetQuery};
use mootlog_storage::Codec;

use crate::api::Services;

const CONSUMER: i32 = -1;
/// The replica id that Kafka's debugging tools send. Only with it may ListOffsets ask a follower.
const DEBUGGER: i32 = -2;

impl Services {
    pub(super) fn list_offsets(&self, call: &Call, request: ListOffsetsRequest) -> ListOffsetsResponse {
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
            (-1, _) => Some(OffsetQuery::Latest),
            (-2, _) | (-4, 8..) => Some(OffsetQuery::Earliest),
            (-3, 7..) => Some(OffsetQuery::MaxTimestamp),
            // The last offset in tiered storage, where there is nothing.
            (-5, 9..) => None,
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
