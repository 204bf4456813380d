//! Looking at the groups and their lag.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use mootlog_base::{NodeId, Offset, PartitionId, TopicName, TopicPartition};
use mootlog_coordinator::group::{GroupSummary, OffsetSummary, ShareSummary};
use mootlog_coordinator::partition_for;
use mootlog_coordinator::share::{ShareKey, ShareState};
use serde::{Deserialize, Serialize};

use super::World;
use crate::CommandError;
use crate::line::quote;

/// A group, with how far behind it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupInfo {
    /// Its state, members and offsets.
    #[serde(flatten)]
    pub summary: GroupSummary,
    /// The broker that coordinates it.
    pub coordinator: NodeId,
    /// Each partition that it is assigned or has an offset for.
    pub lag: Vec<PartitionLag>,
}

/// How far a group is behind on one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartitionLag {
    /// The partition.
    pub partition: TopicPartition,
    /// The group's offset, if it has committed one. A share group's is the first that it has not finished.
    pub committed: Option<Offset>,
    /// The high watermark, if a leader is up.
    pub high_watermark: Option<Offset>,
    /// The offsets from the committed one, or else the log's start, to the high watermark. It is negative if the
    /// log was truncated below the committed offset. Those that a share group has finished do not count.
    pub lag: Option<i64>,
}

impl World {
    /// The groups whose coordinators are up, by id.
    pub fn groups(&self) -> Vec<GroupInfo> {
        let brokers = self.config.broker_ids().filter_map(|id| Some((id, self.broker(id)?)));
        // A broker with stale metadata may still hold a group that has moved.
        let held = brokers.flat_map(|(id, broker)| broker.groups().map(move |summary| (id, summary)));
        let current = held.filter(|(id, summary)| self.coordinator_of(&summary.id) == Ok(*id));
        let mut groups: Vec<_> =
            current.map(|(id, summary)| self.describe_group(id, self.with_share_offsets(summary))).collect();
        groups.sort_by(|a, b| a.summary.id.cmp(&b.summary.id));
        groups
    }

    /// Describes one group.
    pub fn group(&self, id: &str) -> Result<GroupInfo, CommandError> {
        Ok(self.describe_group(self.coordinator_of(id)?, self.group_summary(id)?))
    }

    pub(super) fn group_summary(&self, id: &str) -> Result<GroupSummary, CommandError> {
        let coordinator = self.coordinator_of(id)?;
        let broker = self.broker(coordinator).ok_or_else(|| {
            CommandError::Refused(format!("broker {coordinator}, the coordinator of group {id:?}, is down"))
        })?;
        broker.group(id).map(|summary| self.with_share_offsets(summary)).ok_or_else(|| no_group(id))
    }

    /// What only a share group has.
    pub(super) fn share_group(&self, id: &str) -> Option<ShareSummary> {
        self.broker(self.coordinator_of(id).ok()?)?.share_group(id)
    }

    /// The stored outcomes of a share group in one partition, if it has a state whose coordinator is up.
    pub(super) fn share_state(&self, group: &str, name: &TopicPartition) -> Option<&ShareState> {
        let image = self.image();
        let partition = PartitionId::new(image.topic_named(&name.topic)?.id(), name.index);
        let key = ShareKey { group: group.into(), partition };
        self.broker(image.partition(key.shard(image)?)?.leader?)?.share_state(&key)
    }

    /// The partitions for which a share group has a state, in order.
    fn share_partitions(&self, id: &str) -> BTreeSet<TopicPartition> {
        let named = |id: PartitionId| {
            Some(TopicPartition::new(self.image().topic(id.topic)?.name().clone(), id.index))
        };
        self.share_group(id).into_iter().flat_map(|it| it.partitions).filter_map(named).collect()
    }

    /// A share group's coordinator does not know how far it has read.
    fn with_share_offsets(&self, mut summary: GroupSummary) -> GroupSummary {
        for name in self.share_partitions(&summary.id) {
            let first = self.share_state(&summary.id, &name).and_then(ShareState::first_unfinished);
            summary.offsets.extend(first.map(|offset| OffsetSummary::of_share_group(name, offset)));
        }
        summary
    }

    pub(super) fn coordinator_of(&self, group: &str) -> Result<NodeId, CommandError> {
        let image = self.image();
        let partition =
            partition_for(image, TopicName::CONSUMER_OFFSETS, group).ok_or_else(|| no_group(group))?;
        let leader = image.partition(partition).and_then(|state| state.leader);
        leader.ok_or_else(|| CommandError::Refused(format!("group {group:?} has no coordinator")))
    }

    fn describe_group(&self, coordinator: NodeId, summary: GroupSummary) -> GroupInfo {
        let assigned = summary.members.iter().flat_map(|member| &member.assignment).map(|it| (it, None));
        let shared = self.share_partitions(&summary.id);
        let mut partitions: BTreeMap<_, _> = assigned.chain(shared.iter().map(|it| (it, None))).collect();
        partitions.extend(summary.offsets.iter().map(|it| (&it.partition, Some(it.offset))));
        let lag = partitions.into_iter().map(|(partition, committed)| {
            let log = self.leader_replica(partition).ok().map(|(_, replica)| replica.log());
            PartitionLag {
                partition: partition.clone(),
                committed,
                high_watermark: log.map(|log| log.high_watermark()),
                lag: log.map(|log| {
                    let state =
                        self.share_state(&summary.id, partition).filter(|_| shared.contains(partition));
                    let finished = state.map_or(0, ShareState::finished_out_of_order);
                    let behind =
                        log.high_watermark().0.saturating_sub(committed.unwrap_or(log.start_offset()).0);
                    behind.saturating_sub(finished)
                }),
            }
        });
        GroupInfo { lag: lag.collect(), summary, coordinator }
    }
}

fn no_group(id: &str) -> CommandError {
    CommandError::Unknown(format!("there is no group {id:?}"))
}

/// A line for the group, and one for each member and partition.
impl fmt::Display for GroupInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let GroupSummary { id, kind, state, generation, members, .. } = &self.summary;
        writeln!(
            f,
            "group {} {kind} {state} generation={generation} coordinator={}",
            quote(id),
            self.coordinator
        )?;
        for member in members {
            let assigned: Vec<_> = member.assignment.iter().map(ToString::to_string).collect();
            let (id, client) = (quote(&member.id), quote(&member.client_id));
            writeln!(f, "  member {id} client={client} assigned={}", quote(&assigned.join(",")))?;
        }
        let or_none = |number: Option<i64>| number.map_or("none".into(), |number| number.to_string());
        for it in &self.lag {
            let [committed, end] =
                [it.committed, it.high_watermark].map(|offset| or_none(offset.map(|it| it.0)));
            let partition = it.partition.to_string();
            writeln!(
                f,
                "  {} committed={committed} high-watermark={end} lag={}",
                quote(&partition),
                or_none(it.lag)
            )?;
        }
        Ok(())
    }
}
