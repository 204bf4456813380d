//! A group's offsets as its log has them, who may commit, fetch and delete them, and when they expire (KIP-211, KIP-447).

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::{OffsetDeleteRequest, OffsetFetchRequest};
use mootlog_base::{ErrorCode, PartitionId, ProducerId, TopicId, TopicPartition};
use mootlog_metadata::MetadataImage;

use super::answers::{Answer, Sender};
use super::classic::Phase;
use super::membership::Membership;
use super::records::Committed;
use super::step::Step;
use super::{CONSUMER, Id};

#[derive(Debug, Default)]
pub(super) struct Offsets {
    pub(super) committed: BTreeMap<TopicPartition, Committed>,
    pending: BTreeMap<(TopicPartition, ProducerId), Committed>,
}

pub(super) fn exists(image: &MetadataImage, partition: &TopicPartition) -> bool {
    image.topic_named(&partition.topic).is_some_and(|topic| topic.partition(partition.index).is_some())
}

fn is_orphan(image: &MetadataImage, partition: &TopicPartition, value: &Committed) -> bool {
    image.topic_named(&partition.topic).is_none_or(|topic| value.topic.is_some_and(|id| id != topic.id()))
}

impl Offsets {
    /// Whether a partition has an offset without a topic id, and its topic was replaced in one step. The record cannot
    /// show that it belongs to the old topic, but the coordinator has seen that one go.
    pub(super) fn belongs_to_replaced_topic(
        &self,
        partition: &TopicPartition,
        ids: [Option<TopicId>; 2],
    ) -> bool {
        matches!(ids, [Some(before), Some(now)] if before != now)
            && self.all().any(|(of, value)| of == partition && value.topic.is_none())
    }
    pub(super) fn apply(
        &mut self,
        producer: Option<ProducerId>,
        partition: &TopicPartition,
        value: Option<&Committed>,
    ) {
        match (value.cloned(), producer) {
            (Some(value), Some(producer)) => _ = self.pending.insert((partition.clone(), producer), value),
            (Some(value), None) => _ = self.committed.insert(partition.clone(), value),
            (None, _) => {
                self.committed.remove(partition);
                self.pending.retain(|key, _| key.0 != *partition);
            }
        }
    }

    /// Of two offsets, the one later in the log counts. Returns whether the transaction had any.
    pub(super) fn end_transaction(&mut self, producer: ProducerId, commits: bool) -> bool {
        let (own, others): (BTreeMap<_, _>, _) =
            std::mem::take(&mut self.pending).into_iter().partition(|(key, _)| key.1 == producer);
        self.pending = others;
        for ((partition, _), value) in own.iter().filter(|_| commits) {
            if self.committed.get(partition).is_none_or(|old| old.position < value.position) {
                self.committed.insert(partition.clone(), value.clone());
            }
        }
        !own.is_empty()
    }

    fn all(&self) -> impl Iterator<Item = (&TopicPartition, &Committed)> {
        self.committed.iter().chain(self.pending.iter().map(|(key, value)| (&key.0, value)))
    }

    pub(super) fn partitions(&self) -> BTreeSet<TopicPartition> {
        self.all().map(|it| it.0.clone()).collect()
    }

    pub(super) fn is_pending(&self, partition: &TopicPartition) -> bool {
        self.pending.keys().any(|key| key.0 == *partition)
    }

    /// Those whose topics have been deleted, and those that have expired.
    pub(super) fn lapsed(&self, step: &Step<'_>, group: &Membership) -> BTreeSet<TopicPartition> {
        let has_expired = |partition: &TopicPartition, value: &Committed| {
            let is_unread = |topics: &BTreeSet<String>| !topics.contains(partition.topic.as_str());
            let since = match group {
                Membership::Absent => None,
                Membership::Classic(group) if group.protocol_type.is_empty() => Some(value.at),
                Membership::Classic(group) if group.phase == Phase::Empty => Some(group.changed_at),
                Membership::Classic(group) => (group.phase == Phase::Stable
                    && group.topics.as_ref().is_some_and(is_unread))
                .then_some(value.at),
                Membership::Consumer(group) => is_unread(&group.subscribed_topics()).then_some(value.at),
            };
            since.is_some_and(|since| {
                value.expires_at.unwrap_or(since + step.rules.retention) <= step.now.wall
            })
        };
        let mut lapsed = self.partitions();
        lapsed.retain(|partition| {
            self.all().filter(|it| it.0 == partition).all(|it| is_orphan(step.image, partition, it.1))
                || (!self.is_pending(partition) && has_expired(partition, &self.committed[partition]))
        });
        lapsed
    }

    pub(super) fn fetch(
        &self,
        image: &MetadataImage,
        group: &Membership,
        request: &OffsetFetchRequest,
    ) -> Result<Answer, ErrorCode> {
        macro_rules! named {
            ($asked:expr) => {
                $asked.topics.as_ref().map(|topics| {
                    Vec::from_iter(topics.iter().flat_map(|topic| {
                        topic
                            .partition_indexes
                            .iter()
                            .map(|index| TopicPartition::new(topic.name.as_str(), *index))
                    }))
                })
            };
        }
        if let (Membership::Consumer(group), Some(asked)) = (group, request.groups.first())
            && (asked.member_id.is_some() || asked.member_epoch >= 0)
        {
            let id: Id = asked.member_id.clone().unwrap_or_default();
            group.check_epoch(Sender { id: &id, instance: None, generation: asked.member_epoch })?;
        }
        let named = request.groups.first().map_or_else(|| named!(request), |asked| named!(asked));
        let offsets =
            named.unwrap_or_else(|| self.committed.keys().cloned().collect()).into_iter().map(|partition| {
                let known =
                    self.committed.get(&partition).filter(|value| !is_orphan(image, &partition, value));
                match request.require_stable && self.is_pending(&partition) {
                    true => (partition, Err(ErrorCode::UNSTABLE_OFFSET_COMMIT)),
                    false => (partition.clone(), Ok(known.map_or(-1, |value| value.offset))),
                }
            });
        Ok(Answer::offsets(offsets.collect()))
    }

    /// OffsetDelete: the answer, and the partitions that get a tombstone.
    pub(super) fn delete(
        &self,
        image: &MetadataImage,
        group: &Membership,
        request: &OffsetDeleteRequest,
    ) -> Result<(Answer, BTreeSet<TopicPartition>), ErrorCode> {
        let read = match group {
            Membership::Absent => return Err(ErrorCode::GROUP_ID_NOT_FOUND),
            Membership::Classic(group) if group.protocol_type == *CONSUMER => group.topics.clone(),
            Membership::Classic(group) if group.phase == Phase::Empty => Some(BTreeSet::new()),
            Membership::Classic(_) => return Err(ErrorCode::NON_EMPTY_GROUP),
            Membership::Consumer(group) => Some(group.subscribed_topics()),
        };
        let named = request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| TopicPartition::new(topic.name.as_str(), it.partition_index))
        });
        let code = |partition: &TopicPartition| match &read {
            _ if !exists(image, partition) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Some(topics) if !topics.contains(partition.topic.as_str()) => ErrorCode::NONE,
            Some(_) | None => ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC,
        };
        let deleted = named.clone().filter(|partition| code(partition) == ErrorCode::NONE).collect();
        Ok((Answer::each(named.map(|it| code(&it))), &self.partitions() & &deleted))
    }
}

impl Membership {
    /// Whether `sender` may commit, with an OffsetCommit of this version or, given none, in a transaction.
    pub(super) fn check_commit(
        &self,
        step: &Step<'_>,
        sender: Sender<'_>,
        version: Option<i16>,
        partitions: impl Iterator<Item = TopicPartition>,
    ) -> Result<(), ErrorCode> {
        let known = partitions.filter(|it| exists(step.image, it));
        let ids =
            known.filter_map(|it| Some(PartitionId::new(step.image.topic_named(&it.topic)?.id(), it.index)));
        let has_no_epoch =
            sender.generation == -1 || (sender.generation < 0 && matches!(self, Self::Classic(_)));
        let is_nobody = has_no_epoch && sender.id.is_empty() && sender.instance.is_none();
        match (self, version) {
            _ if sender.generation < 0 && self.is_empty() => Ok(()),
            (_, None) if is_nobody => Ok(()),
            (Self::Absent, Some(9..)) => Err(ErrorCode::GROUP_ID_NOT_FOUND),
            (Self::Absent, _) => Err(ErrorCode::ILLEGAL_GENERATION),
            (Self::Classic(group), _) => group.check_sender(sender).and(match (group.phase, version) {
                (Phase::Syncing(_), Some(_)) => Err(ErrorCode::REBALANCE_IN_PROGRESS),
                _ => Ok(()),
            }),
            (Self::Consumer(group), _) => match (&group.check_member(sender.id, None)?.said.classic, version)
            {
                (None, Some(..9)) => Err(ErrorCode::UNSUPPORTED_VERSION),
                _ if step.rules.behaviour.has_assignment_epochs
                    && group.members[sender.id].has_held_since(sender.generation, &ids.collect()) =>
                {
                    Ok(())
                }
                (_, Some(_)) => group.check_epoch(sender),
                (_, None) => group.check_epoch(sender).or(Err(ErrorCode::ILLEGAL_GENERATION)),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use mootlog_base::{Offset, Uuid, WallTime};

    use super::*;

    #[test]
    fn only_an_offset_without_a_topic_id_is_excused_and_only_as_its_topic_is_replaced() {
        let [old, new] = [1, 2].map(|id| Some(TopicId(Uuid::from_u128(id))));
        let is_excused = |topic, ids| {
            let (partition, mut offsets) = (TopicPartition::new("orders", 0), Offsets::default());
            let value =
                Committed { offset: 5, position: Offset::ZERO, at: WallTime(0), expires_at: None, topic };
            offsets.apply(None, &partition, Some(&value));
            offsets.belongs_to_replaced_topic(&partition, ids)
        };
        assert!(is_excused(None, [old, new]));
        assert!(!is_excused(None, [old, old]));
        assert!(!is_excused(None, [None, new]));
        assert!(!is_excused(new, [old, new]));
    }
}
