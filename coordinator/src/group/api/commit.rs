//! OffsetCommit, TxnOffsetCommit and OffsetDelete.

use std::collections::BTreeSet;

use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetDeleteRequest, OffsetDeleteResponse,
    TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{
    ApiError, Bug, ErrorCode, LeaderEpoch, Offset, PartitionId, ProducerEpoch, ProducerId, TopicName,
    TopicPartition, WallTime,
};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{TopicKey, commit_time};

use super::{FIRST_WITH_TOPIC_IDS, ZOOKEEPER_VERSION, check_partition, code_of, find_partition, topic_key};
use crate::codec::fits;
use crate::group::classic::ClassicGroup;
use crate::group::context::Context;
use crate::group::coordinator::{Group, GroupCoordinator};
use crate::group::ids::own;
use crate::group::membership::Membership;
use crate::group::records::OffsetValue;
use crate::group::sender::{CommitKind, Sender};
use crate::group::waits::Outcome;
use crate::host::Host;

/// From this version on, TxnOffsetCommit names topics by id.
const FIRST_TXN_WITH_TOPIC_IDS: i16 = 6;

/// The offsets of one request, divided into those to store and those refused for reasons of their own.
struct CheckedOffsets {
    offsets: Vec<(TopicPartition, OffsetValue)>,
    /// One for each partition of the request, in its order.
    errors: Vec<ErrorCode>,
    metadata_max_length: usize,
    committed_at: WallTime,
    expires_at: Option<WallTime>,
}

impl CheckedOffsets {
    fn add(
        &mut self,
        image: &MetadataImage,
        at: (&TopicKey, i32),
        offset: i64,
        epoch: i32,
        metadata: Option<&StrBytes>,
    ) {
        // Despite the setting's name, Kafka measures a Java string: in UTF-16 code units.
        let too_long =
            |text: &StrBytes| !fits(text) || text.encode_utf16().count() > self.metadata_max_length;
        let error = match find_partition(image, at.0, at.1) {
            Err(unknown) => unknown,
            Ok(_) if metadata.is_some_and(too_long) => ErrorCode::OFFSET_METADATA_TOO_LARGE,
            Ok(topic) => {
                let value = OffsetValue {
                    offset: Offset(offset),
                    leader_epoch: LeaderEpoch(epoch),
                    metadata: metadata.map(own).unwrap_or_default(),
                    committed_at: self.committed_at,
                    expires_at: self.expires_at,
                    topic: Some(topic.id()),
                };
                self.offsets.push((TopicPartition::new(topic.name().clone(), at.1), value));
                ErrorCode::NONE
            }
        };
        self.errors.push(error);
    }

    fn names_a_partition(&self) -> bool {
        self.errors.iter().any(|error| !is_unknown(*error))
    }
}

fn is_unknown(error: ErrorCode) -> bool {
    matches!(error, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID)
}

/// Yields each partition's error in turn. An error of the group replaces all but that of an unknown partition.
fn partition_errors(errors: Vec<ErrorCode>, of_group: ErrorCode) -> impl FnMut() -> i16 {
    let mut errors = errors.into_iter();
    move || match errors.next().expect("each partition has been looked at") {
        own if is_unknown(own) || !of_group.is_error() => own.0,
        _ => of_group.0,
    }
}

/// The older coordinator keeps a request's offsets in a map, so it answers once for a partition that is named twice.
macro_rules! keep_last_mentions {
    ($topics:expr, $image:expr) => {
        let mut seen = BTreeSet::new();
        for topic in $topics.iter_mut().rev() {
            topic.partitions.reverse();
            topic.partitions.retain(|it| {
                check_partition($image, &topic.name, it.partition_index).is_err()
                    || seen.insert((topic.name.clone(), it.partition_index))
            });
            topic.partitions.reverse();
        }
        $topics.retain(|topic| !topic.partitions.is_empty());
    };
}

impl GroupCoordinator {
    pub fn offset_commit(&mut self, host: &mut dyn Host, call: &Call, mut request: OffsetCommitRequest) {
        if !self.config.is_new {
            keep_last_mentions!(request.topics, host.image());
        }
        let mut checked = self.start_checks(host, request.retention_time_ms);
        for topic in &request.topics {
            let key = topic_key(&topic.name, topic.topic_id, call.version >= FIRST_WITH_TOPIC_IDS);
            for it in &topic.partitions {
                let (at, metadata) = ((&key, it.partition_index), it.committed_metadata.as_ref());
                checked.committed_at = commit_time(it, call.version).unwrap_or(host.now().wall);
                checked.add(host.image(), at, it.committed_offset, it.committed_leader_epoch, metadata);
            }
        }
        let (instance, generation) =
            (request.group_instance_id.as_ref(), request.generation_id_or_member_epoch);
        let sender = Sender { member: &request.member_id, instance, generation };
        let mut outcome = if call.version == ZOOKEEPER_VERSION {
            Outcome::refused(ErrorCode::UNSUPPORTED_VERSION)
        } else if checked.names_a_partition() {
            self.operate(host, &request.group_id, |group, cx| {
                group.commit(cx, sender, CommitKind::Plain { version: call.version }, checked.offsets, None)
            })
        } else {
            Outcome::refused(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        };
        if host.probes().planted(Bug::AckOffsetsBeforeReplication) {
            outcome.shard = None;
        }
        self.answer(host, call, outcome, move |result| {
            let mut next_error = partition_errors(checked.errors, code_of(&result));
            let topics = request.topics.into_iter().map(|topic| {
                let partitions = topic.partitions.iter().map(|it| {
                    OffsetCommitResponsePartition::default()
                        .with_partition_index(it.partition_index)
                        .with_error_code(next_error())
                });
                OffsetCommitResponseTopic::default()
                    .with_partitions(partitions.collect())
                    .with_name(topic.name)
                    .with_topic_id(topic.topic_id)
            });
            OffsetCommitResponse::default().with_topics(topics.collect())
        });
    }

    /// The partition that a TxnOffsetCommit writes to, or why it is refused before its transaction is verified.
    pub fn txn_offsets_partition(
        &self,
        image: &MetadataImage,
        request: &TxnOffsetCommitRequest,
    ) -> Result<PartitionId, ErrorCode> {
        let names_a_partition = request.topics.iter().any(|topic| {
            let key = TopicKey::either(&topic.name, topic.topic_id);
            topic.partitions.iter().any(|it| find_partition(image, &key, it.partition_index).is_ok())
        });
        if !names_a_partition {
            Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        } else if request.group_id.is_empty() {
            Err(ErrorCode::INVALID_GROUP_ID)
        } else {
            self.shard_of(image, &request.group_id)
        }
    }

    /// The older coordinator creates the group of a TxnOffsetCommit before it verifies the transaction.
    pub fn expect_txn_offsets(&mut self, host: &mut dyn Host, group: &str) {
        if !self.config.is_new {
            self.operate(host, group, |group, cx| {
                if matches!(group.membership, Membership::Absent) {
                    cx.check_room_for_group()?;
                    group.membership = Membership::Classic(ClassicGroup::new(cx.wall()));
                }
                Ok(())
            });
        }
    }

    /// Stores offsets that count once their transaction commits.
    ///
    /// `verified` says whether the transaction includes this group's partition, in the codes of the call's version.
    pub fn txn_offset_commit(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        mut request: TxnOffsetCommitRequest,
        verified: Result<(), ErrorCode>,
    ) {
        if !self.config.is_new {
            keep_last_mentions!(request.topics, host.image());
        }
        let mut checked = self.start_checks(host, -1);
        for topic in &request.topics {
            let key = topic_key(&topic.name, topic.topic_id, call.version >= FIRST_TXN_WITH_TOPIC_IDS);
            for it in &topic.partitions {
                let (at, metadata) = ((&key, it.partition_index), it.committed_metadata.as_ref());
                checked.add(host.image(), at, it.committed_offset, it.committed_leader_epoch, metadata);
            }
        }
        let (instance, generation) =
            (request.group_instance_id.as_ref(), request.generation_id_or_member_epoch);
        let sender = Sender { member: &request.member_id, instance, generation };
        let producer = (ProducerId(request.producer_id.0), ProducerEpoch(request.producer_epoch));
        let stores = !checked.offsets.is_empty();
        // Its topics may have been deleted during the verification. It then creates no group, as if it had come later.
        let outcome =
            match verified.and_then(|()| self.txn_offsets_partition(host.image(), &request).map(drop)) {
                Err(error) => Outcome::refused(error),
                // Where nothing verifies it, no marker would ever end the transaction of a producer that has no id.
                Ok(()) if producer.0.known().is_none() || producer.1.known().is_none() => {
                    Outcome::refused(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
                }
                Ok(()) => self.operate(host, &request.group_id, |group, cx| {
                    group.commit(
                        cx,
                        sender,
                        CommitKind::Transactional { version: call.version },
                        checked.offsets,
                        Some(producer),
                    )
                }),
            };
        let stored_in = outcome.shard.filter(|_| stores && outcome.result.is_ok());
        if let Some(shard) = stored_in.and_then(|shard| self.shards.get_mut(&shard)) {
            shard.transactions.entry(producer.0).or_default().insert(own(&request.group_id));
        }
        self.answer(host, call, outcome, move |result| {
            let mut next_error = partition_errors(checked.errors, code_of(&result));
            let topics = request.topics.into_iter().map(|topic| {
                let partitions = topic.partitions.iter().map(|it| {
                    TxnOffsetCommitResponsePartition::default()
                        .with_partition_index(it.partition_index)
                        .with_error_code(next_error())
                });
                TxnOffsetCommitResponseTopic::default()
                    .with_partitions(partitions.collect())
                    .with_name(topic.name)
                    .with_topic_id(topic.topic_id)
            });
            TxnOffsetCommitResponse::default().with_topics(topics.collect())
        });
    }

    fn start_checks(&self, host: &dyn Host, retention_ms: i64) -> CheckedOffsets {
        let now = host.now().wall;
        CheckedOffsets {
            offsets: Vec::new(),
            errors: Vec::new(),
            metadata_max_length: self.config.offset_metadata_max_bytes,
            committed_at: now,
            expires_at: (retention_ms != -1).then(|| WallTime(now.0.saturating_add(retention_ms))),
        }
    }

    pub fn offset_delete(&mut self, host: &mut dyn Host, call: &Call, request: OffsetDeleteRequest) {
        let outcome = if request.group_id.is_empty() {
            Outcome::refused(ErrorCode::INVALID_GROUP_ID)
        } else {
            self.operate(host, &request.group_id, |group, cx| Ok(group.delete_offsets(cx, &request)?))
        };
        self.answer(host, call, outcome.of_deletion(&self.config), |result| match result {
            Ok(topics) => OffsetDeleteResponse::default().with_topics(topics),
            Err(error) => OffsetDeleteResponse::default().with_error_code(error.code.0),
        });
    }
}

impl Group {
    fn commit(
        &mut self,
        cx: &mut Context,
        sender: Sender,
        kind: CommitKind,
        offsets: Vec<(TopicPartition, OffsetValue)>,
        transaction: Option<(ProducerId, ProducerEpoch)>,
    ) -> Result<(), ApiError> {
        let ids = offsets
            .iter()
            .filter_map(|(partition, value)| Some(PartitionId::new(value.topic?, partition.index)));
        self.membership.admit_commit(cx, sender, kind, &Vec::from_iter(ids))?;
        if !offsets.is_empty() {
            self.offsets.commit(cx, offsets, transaction)?;
        }
        if matches!(self.membership, Membership::Absent) {
            // Kafka creates the group even if it refuses every offset. Only stored offsets bring it back at a load.
            self.membership = Membership::Classic(ClassicGroup::new(cx.wall()));
        }
        Ok(())
    }

    fn delete_offsets(
        &mut self,
        cx: &mut Context,
        request: &OffsetDeleteRequest,
    ) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode> {
        match &self.membership {
            Membership::Absent | Membership::Share(_) => return Err(ErrorCode::GROUP_ID_NOT_FOUND),
            Membership::Classic(group) if !group.is_empty() && !group.has_consumers() => {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            Membership::Classic(_) | Membership::Consumer(_) => {}
        }
        let is_subscribed_to = self.membership.subscription();
        let (mut to_delete, mut topics) = (BTreeSet::new(), Vec::new());
        for topic in &request.topics {
            let name = TopicName::from(topic.name.as_str());
            let in_use = is_subscribed_to(&name);
            let partitions = topic.partitions.iter().map(|it| {
                let partition = TopicPartition::new(name.clone(), it.partition_index);
                let mut error = check_partition(cx.host.image(), &name, it.partition_index).err();
                error = error.or(in_use.then_some(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC));
                if error.is_none()
                    && (self.offsets.get(&partition).is_some() || self.offsets.is_pending(&partition))
                {
                    to_delete.insert(partition);
                }
                OffsetDeleteResponsePartition::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(error.unwrap_or_default().0)
            });
            let partitions = partitions.collect();
            topics.push(
                OffsetDeleteResponseTopic::default()
                    .with_name(topic.name.clone())
                    .with_partitions(partitions),
            );
        }
        drop(is_subscribed_to);
        let was_pending = self.offsets.has_pending();
        self.offsets.delete(cx, to_delete)?;
        let has_succeeded = topics.iter().flat_map(|it| &it.partitions).any(|it| it.error_code == 0);
        if has_succeeded {
            self.delete_if_unused(cx, was_pending)?;
        }
        Ok(topics)
    }
}
