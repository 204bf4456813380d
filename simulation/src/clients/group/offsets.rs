//! Committing and fetching a group's offsets. Each bears the tag of its commit as its metadata.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetFetchRequest, OffsetFetchResponse, TxnOffsetCommitRequest,
};
use mootlog_base::{ErrorCode, NodeId, Offset, PartitionId};

use super::asking::{Asking, Lane, succeeded, text};
use super::{Protocol, Session};
use crate::actor::{Context, Reply};
use crate::ledger::{GroupFact, Tag};

/// The last version that asks about one group, and the first that can demand stable offsets.
const FETCH_VERSION: i16 = 7;
/// How long the oldest clients ask for their offsets to be kept, in milliseconds.
const RETENTION: i64 = 200;

impl Session {
    /// Asks for the stable offsets of what it holds.
    pub(in crate::clients) fn fetch_offsets<Q>(
        &self,
        cx: &mut Context<'_>,
        broker: NodeId,
        asking: &mut Asking<Q>,
        question: Q,
    ) {
        let topic = OffsetFetchRequestTopic::default()
            .with_name(self.subscription.topic.wire_name())
            .with_partition_indexes(self.held.iter().map(|id| id.index.0).collect());
        let request = OffsetFetchRequest::default()
            .with_group_id(self.group_id())
            .with_topics(Some(vec![topic]))
            .with_require_stable(true);
        self.record(cx, GroupFact::Fetching(broker));
        asking.ask(cx, (broker, Lane::Offsets), (&request, FETCH_VERSION), question);
    }

    /// Where to resume in each partition that was asked about.
    pub(in crate::clients) fn fetched_offsets(
        &self,
        cx: &mut Context<'_>,
        reply: &Reply,
    ) -> Result<Vec<(PartitionId, Offset)>, ErrorCode> {
        let response = reply.decode::<OffsetFetchResponse>()?;
        let answers = || response.topics.iter().flat_map(|topic| &topic.partitions);
        succeeded(answers().map(|it| it.error_code).chain([response.error_code]))?;
        let id = |index| PartitionId::new(self.subscription.topic.id, index);
        let tags =
            answers().map(|it| (id(it.partition_index), it.metadata.as_ref().and_then(|it| it.parse().ok())));
        self.record(cx, GroupFact::Fetched(tags.collect()));
        Ok(answers().map(|it| (id(it.partition_index), Offset(it.committed_offset.max(0)))).collect())
    }

    /// Commits a made-up offset for all that it holds.
    pub(super) fn commit<Q>(
        &self,
        cx: &mut Context<'_>,
        broker: NodeId,
        tag: Tag,
        asking: &mut Asking<Q>,
        question: Q,
    ) {
        let partition = |id: &PartitionId| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(id.index.0)
                .with_committed_offset(tag.0 as i64)
                .with_committed_metadata(Some(text(&tag.to_string())))
        };
        let topic = OffsetCommitRequestTopic::default()
            .with_name(self.subscription.topic.wire_name())
            .with_partitions(self.held.iter().map(partition).collect());
        let expires = self.subscription.membership.protocol == Some(Protocol::Oldest);
        let request = OffsetCommitRequest::default()
            .with_group_id(self.group_id())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance(cx))
            .with_generation_id_or_member_epoch(self.generation)
            .with_retention_time_ms(if expires { RETENTION } else { -1 })
            .with_topics(vec![topic]);
        self.record(
            cx,
            GroupFact::Committing { tag, partitions: self.held.iter().copied().collect(), expires },
        );
        asking.ask(cx, (broker, Lane::Offsets), (&request, if expires { 2 } else { 9 }), question);
    }

    /// The group's half of a commit in a transaction. It names the member, so that a zombie is fenced (KIP-447).
    pub(in crate::clients) fn transactional_commit(
        &self,
        cx: &mut Context<'_>,
        tag: Tag,
        offsets: &[(PartitionId, Offset)],
    ) -> TxnOffsetCommitRequest {
        let partition = |(id, offset): &(PartitionId, Offset)| {
            TxnOffsetCommitRequestPartition::default()
                .with_partition_index(id.index.0)
                .with_committed_offset(offset.0)
                .with_committed_metadata(Some(text(&tag.to_string())))
        };
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(self.subscription.topic.wire_name())
            .with_partitions(offsets.iter().map(partition).collect());
        let partitions = offsets.iter().map(|(id, _)| *id).collect();
        self.record(cx, GroupFact::Committing { tag, partitions, expires: false });
        TxnOffsetCommitRequest::default()
            .with_group_id(self.group_id())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance(cx))
            .with_generation_id_or_member_epoch(self.generation)
            .with_topics(vec![topic])
    }
}
