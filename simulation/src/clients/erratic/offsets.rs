//! The erratic client's commits, fetches and deletions of offsets.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    DeleteGroupsRequest, OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest, TopicName,
    TxnOffsetCommitRequest,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::NodeId;

use super::Sending;
use super::members::{Identity, Member};
use crate::clients::group::Topic;
use crate::clients::group::asking::text;

/// The client's present group, and its coordinator.
pub(super) struct Group<'a> {
    pub(super) broker: NodeId,
    pub(super) id: &'a StrBytes,
    pub(super) topic: &'a Topic,
}

/// A member's identity, or that of an administrator.
fn sender(out: &mut Sending<'_, '_>, member: &Member) -> Identity {
    match out.rng().below(12) {
        0..=2 => Identity { epoch: -1, ..Identity::default() },
        3 => Identity { epoch: out.pick(&[-2, -1, -1, 0]), ..member.claim(member, out.rng()) },
        4 => Identity { epoch: out.pick(&[-2, 0]), ..Identity::default() },
        _ => member.claim(member, out.rng()),
    }
}

impl Group<'_> {
    /// One or two partitions of a topic that members may read or not. A few do not exist.
    fn partitions(&self, out: &mut Sending<'_, '_>) -> (TopicName, Vec<i32>) {
        let name = if out.rng().one_in(3) { text("orders").into() } else { self.topic.wire_name() };
        (name, out.pick(&[&[0][..], &[0], &[0], &[1], &[0, 1], &[0, 99], &[99]]).into())
    }

    pub(super) fn ask(&self, out: &mut Sending<'_, '_>, member: &Member) {
        let (id, (name, indexes)) = (self.id.clone().into(), self.partitions(out));
        match out.rng().below(12) {
            0 => out.send(self.broker, &DeleteGroupsRequest::default().with_groups_names(vec![id]), 2),
            1 | 2 => {
                let partitions = indexes
                    .iter()
                    .map(|it| OffsetDeleteRequestPartition::default().with_partition_index(*it));
                let topic =
                    OffsetDeleteRequestTopic::default().with_name(name).with_partitions(partitions.collect());
                out.send(
                    self.broker,
                    &OffsetDeleteRequest::default().with_group_id(id).with_topics(vec![topic]),
                    0,
                );
            }
            3..=6 => self.fetch(out, member, name, indexes),
            _ => self.commit(out, member, name, indexes),
        }
    }

    fn commit(&self, out: &mut Sending<'_, '_>, member: &Member, name: TopicName, indexes: Vec<i32>) {
        let sender = sender(out, member);
        let version = out.pick(if sender.instance.is_some() { &[8, 9, 9, 9] } else { &[3, 8, 9, 9] });
        let partitions = indexes.into_iter().map(|index| {
            let length = [4096, 4097].get(out.rng().index(30)).copied().unwrap_or(0);
            OffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(out.rng().below(1 << 20) as i64)
                .with_committed_metadata(Some(text(&"m".repeat(length))))
        });
        let topic = OffsetCommitRequestTopic::default().with_name(name).with_partitions(partitions.collect());
        let request = OffsetCommitRequest::default()
            .with_group_id(self.id.clone().into())
            .with_member_id(sender.id)
            .with_group_instance_id(sender.instance)
            .with_generation_id_or_member_epoch(sender.epoch)
            .with_retention_time_ms(if version == 3 { out.pick(&[-1, 100, 1000]) } else { -1 })
            .with_topics(vec![topic]);
        out.send(self.broker, &request, version);
    }

    fn fetch(&self, out: &mut Sending<'_, '_>, member: &Member, name: TopicName, indexes: Vec<i32>) {
        let (version, sender) = (out.pick(&[1, 2, 7, 8, 9, 9]), sender(out, member));
        let names_topics = version == 1 || !out.rng().one_in(4);
        let request = OffsetFetchRequest::default().with_require_stable(version >= 7 && !out.rng().one_in(3));
        if version < 8 {
            let topic = OffsetFetchRequestTopic::default().with_name(name).with_partition_indexes(indexes);
            let request =
                request.with_group_id(self.id.clone().into()).with_topics(names_topics.then(|| vec![topic]));
            return out.send(self.broker, &request, version);
        }
        let topic = OffsetFetchRequestTopics::default().with_name(name).with_partition_indexes(indexes);
        let group = OffsetFetchRequestGroup::default()
            .with_group_id(self.id.clone().into())
            .with_member_id(Some(sender.id).filter(|id| !id.is_empty()))
            .with_member_epoch(sender.epoch)
            .with_topics(names_topics.then(|| vec![topic]));
        out.send(self.broker, &request.with_groups(vec![group]), version);
    }

    /// It lacks its producer.
    pub(super) fn transactional_commit(
        &self,
        out: &mut Sending<'_, '_>,
        member: &Member,
    ) -> TxnOffsetCommitRequest {
        let (sender, (name, indexes)) = (sender(out, member), self.partitions(out));
        let partitions = indexes.into_iter().map(|index| {
            TxnOffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(out.rng().below(1 << 20) as i64)
        });
        let topic =
            TxnOffsetCommitRequestTopic::default().with_name(name).with_partitions(partitions.collect());
        TxnOffsetCommitRequest::default()
            .with_group_id(self.id.clone().into())
            .with_member_id(sender.id)
            .with_group_instance_id(sender.instance)
            .with_generation_id_or_member_epoch(sender.epoch)
            .with_topics(vec![topic])
    }
}
