//! What a test or a person can see of the groups.

use mootlog_base::{LeaderEpoch, Offset, PartitionId, TopicPartition};
use mootlog_metadata::MetadataImage;
use serde::{Deserialize, Serialize};

use super::classic::ClassicGroup;
use super::consumer::{ConsumerGroup, by_name};
use super::coordinator::{Group, GroupCoordinator};
use super::embedded::Assignment;
use super::membership::Membership;
use super::share::{ASSIGNOR, ShareGroup};

/// A group as its coordinator has it, which includes writes that have yet to commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupSummary {
    /// Its id.
    pub id: String,
    /// The protocol by which it rebalances: `classic`, `consumer` or `share`.
    pub kind: String,
    /// Kafka's name for its state, such as `Stable`.
    pub state: String,
    /// What its members are, such as `consumer` or `connect`. Empty if it only stores offsets.
    pub protocol_type: String,
    /// The protocol that a classic group has chosen, or the assignor of another.
    pub protocol: Option<String>,
    /// The generation of a classic group, or the epoch of another.
    pub generation: i32,
    /// Its members, by id.
    pub members: Vec<MemberSummary>,
    /// Its committed offsets, by partition, without those of open transactions.
    ///
    /// A share group has the first offset of each partition that it has neither acknowledged nor archived.
    pub offsets: Vec<OffsetSummary>,
}

/// A member of a group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemberSummary {
    /// Its member id.
    pub id: String,
    /// Its `group.instance.id`, if it is static.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// Where it connects from.
    pub client_host: String,
    /// The partitions that it is assigned. Empty if it is not a consumer.
    pub assignment: Vec<TopicPartition>,
}

/// A group's committed offset for one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OffsetSummary {
    /// The partition.
    pub partition: TopicPartition,
    /// The next record that the group is to read.
    pub offset: Offset,
    /// The leader epoch of the last record that it read, if the client said.
    pub leader_epoch: Option<LeaderEpoch>,
    /// Whatever the client stored with the offset.
    pub metadata: String,
}

/// What only a share group has.
#[derive(Clone, Debug)]
pub struct ShareSummary {
    /// Whether every member has been told its part of an assignment that covers all their topics. Kafka calls the
    /// group stable even before.
    pub is_settled: bool,
    /// The partitions for which share coordinators hold its state.
    pub partitions: Vec<PartitionId>,
}

impl OffsetSummary {
    #[doc(hidden)]
    pub fn of_share_group(partition: TopicPartition, offset: Offset) -> Self {
        Self { partition, offset, leader_epoch: None, metadata: String::new() }
    }
}

impl GroupCoordinator {
    /// More about one group, if it is a share group that this broker coordinates.
    pub fn share_summary(&self, image: &MetadataImage, id: &str) -> Option<ShareSummary> {
        let group = self.share_group(image, id)?;
        let partitions = group.initialized().iter().copied().collect();
        Some(ShareSummary { is_settled: group.is_settled(image), partitions })
    }

    /// Every group that this broker coordinates.
    pub fn summaries<'a>(&'a self, image: &'a MetadataImage) -> impl Iterator<Item = GroupSummary> {
        let groups = self.shards.values().flat_map(|shard| &shard.entries);
        groups.map(|(id, entry)| self.summarise(image, id, &entry.group))
    }

    /// One group, if this broker coordinates it.
    pub fn summary(&self, image: &MetadataImage, id: &str) -> Option<GroupSummary> {
        let entry =
            self.shards[&self.shard_of(image, id).ok()?].entries.get(&mootlog_protocol::wire::text(id))?;
        Some(self.summarise(image, id, &entry.group))
    }

    fn summarise(
        &self,
        image: &MetadataImage,
        id: &str,
        Group { membership, offsets }: &Group,
    ) -> GroupSummary {
        let (protocol, generation, members) = match membership {
            Membership::Absent => (None, 0, Vec::new()),
            Membership::Classic(group) => {
                (group.protocol().map(ToString::to_string), group.generation(), classic_members(group))
            }
            Membership::Consumer(group) => (
                Some(group.assignor(&self.config).name().into()),
                group.epoch(),
                consumer_members(image, group),
            ),
            Membership::Share(group) => (Some(ASSIGNOR.into()), group.epoch(), share_members(image, group)),
        };
        let offsets = offsets.iter().map(|(partition, value)| OffsetSummary {
            partition: partition.clone(),
            offset: value.offset,
            leader_epoch: value.leader_epoch.known(),
            metadata: value.metadata.to_string(),
        });
        GroupSummary {
            id: id.into(),
            kind: membership.kind_name().into(),
            state: membership.state_name().into(),
            protocol_type: membership.protocol_type().to_string(),
            protocol,
            generation,
            members,
            offsets: offsets.collect(),
        }
    }
}

fn classic_members(group: &ClassicGroup) -> Vec<MemberSummary> {
    let members = group.members().iter().map(|(id, member)| {
        let assignment = Assignment::decode(&member.assignment).filter(|_| group.has_consumers());
        MemberSummary {
            id: id.to_string(),
            instance_id: member.instance.as_ref().map(ToString::to_string),
            client_id: member.client_id.to_string(),
            client_host: member.client_host.to_string(),
            assignment: Vec::from_iter(assignment.unwrap_or_default().partitions),
        }
    });
    members.collect()
}

fn consumer_members(image: &MetadataImage, group: &ConsumerGroup) -> Vec<MemberSummary> {
    let members = group.members().map(|(id, member)| MemberSummary {
        id: id.to_string(),
        instance_id: member.instance.as_ref().map(ToString::to_string),
        client_id: member.client_id.to_string(),
        client_host: member.client_host.to_string(),
        assignment: Vec::from_iter(by_name(image, &group.current(id).assigned)),
    });
    members.collect()
}

fn share_members(image: &MetadataImage, group: &ShareGroup) -> Vec<MemberSummary> {
    let members = group.members().map(|(id, member)| MemberSummary {
        id: id.to_string(),
        instance_id: None,
        client_id: member.client_id.to_string(),
        client_host: member.client_host.to_string(),
        assignment: Vec::from_iter(by_name(image, &group.current(id).assigned)),
    });
    members.collect()
}
