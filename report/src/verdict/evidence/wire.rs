//! Reading an [`Exchange`] from Kafka's messages. An API that is not named here is of no concern to any finding.

use std::collections::BTreeMap;

use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, FetchRequest};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, MonoTime, NodeId, Offset, PartitionId, ProducerId, TopicId};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::wire::{Request, Response, millis, topic_id};
use mootlog_storage::{BatchHeader, peek_message_set};
use smallvec::SmallVec;

use super::exchange::{Ask, Client, Exchange, Part, Reply};
use super::shares::{self, partitions};
use super::writes::MAX_UNCHECKED_BYTES;

/// One entry for each partition of a message. The messages have like fields but unlike types.
macro_rules! entries {
    ($message:expr, $image:expr, |$id:ident, $it:ident| $entry:expr) => {
        entries!($message, name, partition_index, $image, |$id, $it| $entry)
    };
    ($message:expr, $name:ident $(| $topic_id:ident)?, $index:ident, $image:expr, |$id:ident, $it:ident| $entry:expr) => {{
        let topics = $message.topics.iter().filter_map(|it| {
            let topic = $image.topic_named(&it.$name)$(.or_else(|| $image.topic(topic_id(it.$topic_id))))?;
            Some((topic?.id(), it))
        });
        topics.flat_map(|(topic, it)| {
            it.partitions.iter().map(move |$it| {
                let $id = PartitionId::new(topic, $it.$index);
                $entry
            })
        })
    }};
}

impl Exchange {
    /// It leaves out the topics that are not in `image`, which is that of `broker`.
    pub(super) fn new(
        client: Client,
        (broker, image): (NodeId, &MetadataImage),
        api: &'static str,
        request: &Request,
        began: MonoTime,
    ) -> Self {
        let parts = parts(request, image);
        let producer = producer(request).or_else(|| parts.first()?.batch?.producer_id().known());
        Self {
            client: Client { producer, ..client },
            broker,
            api,
            began,
            ask: ask(request, image),
            parts,
            reply: Reply::Ok,
            rule: None,
            is_abandoned: false,
            assigned: None,
            writes: SmallVec::new(),
            reads: SmallVec::new(),
            delivered: Default::default(),
        }
    }

    /// Fills in what the request and each of its parts got.
    pub(super) fn answer(&mut self, response: Option<(&Response, &MetadataImage)>) {
        self.reply = match response {
            Some((response, _)) => Reply::of(error_code(response)),
            None if matches!(self.ask, Ask::Produce { acks: 0, .. }) => Reply::Ok,
            None => Reply::None,
        };
        let mut errors = response.map(|(response, image)| errors(response, image)).unwrap_or_default();
        for part in &mut self.parts {
            part.reply = errors.remove(&part.partition).map_or(self.reply, Reply::of);
        }
        // A fetch session answers for partitions that the request does not list.
        let unlisted =
            errors.into_iter().map(|(id, code)| Part { reply: Reply::of(code), ..Part::new(id, None, None) });
        self.parts.extend(unlisted);
        if let Ask::Share { accepts, .. } = &mut self.ask {
            shares::answer(accepts, self.reply, response.map(|it| it.0));
        }
        self.assigned = response.and_then(|(response, _)| assignment(response));
        if let (Ask::Join { member, .. }, Some(id)) = (&mut self.ask, response.and_then(|it| member_id(it.0)))
        {
            *member = id.clone();
        }
    }
}

impl Part {
    fn new(partition: PartitionId, offset: Option<Offset>, batch: Option<BatchHeader>) -> Self {
        Self { partition, offset, batch, records: Vec::new(), reply: Reply::Ok }
    }
}

impl Reply {
    pub(super) fn of(code: i16) -> Self {
        if code == 0 { Self::Ok } else { Self::Error(ErrorCode(code)) }
    }
}

fn ask(request: &Request, image: &MetadataImage) -> Ask {
    match request {
        Request::Produce(it) => Ask::Produce { acks: it.acks, transactional_id: it.transactional_id.clone() },
        Request::Fetch(it) => fetch(it, image),
        Request::ShareFetch(it) => shares::fetch(it),
        Request::ShareAcknowledge(it) => shares::acknowledge(it),
        Request::OffsetCommit(it) => {
            Ask::Commit { group: it.group_id.0.clone(), member: it.member_id.clone(), transactional_id: None }
        }
        Request::TxnOffsetCommit(it) => Ask::Commit {
            group: it.group_id.0.clone(),
            member: it.member_id.clone(),
            transactional_id: Some(it.transactional_id.0.clone()),
        },
        Request::OffsetFetch(it) => {
            Ask::FetchOffsets { group: it.groups.first().map_or(&it.group_id, |it| &it.group_id).0.clone() }
        }
        Request::JoinGroup(it) => Ask::Join {
            group: it.group_id.0.clone(),
            member: it.member_id.clone(),
            rebalance_timeout: millis(it.rebalance_timeout_ms.max(it.session_timeout_ms)),
        },
        Request::SyncGroup(it) => {
            Ask::Heartbeat { group: it.group_id.0.clone(), member: it.member_id.clone() }
        }
        Request::Heartbeat(it) => {
            Ask::Heartbeat { group: it.group_id.0.clone(), member: it.member_id.clone() }
        }
        Request::LeaveGroup(it) => Ask::Leave {
            group: it.group_id.0.clone(),
            member: it.members.first().map_or(&it.member_id, |it| &it.member_id).clone(),
            reason: it.members.first().and_then(|it| it.reason.clone()).unwrap_or_default(),
        },
        Request::ConsumerGroupHeartbeat(it) => consumer_heartbeat(it),
        Request::InitProducerId(it) => it.transactional_id.as_ref().map_or(Ask::Other, |id| {
            Ask::InitProducer { transactional_id: id.0.clone(), timeout: millis(it.transaction_timeout_ms) }
        }),
        Request::AddPartitionsToTxn(it) => {
            Ask::AddToTransaction { transactional_id: it.v3_and_below_transactional_id.0.clone() }
        }
        Request::AddOffsetsToTxn(it) => {
            Ask::AddToTransaction { transactional_id: it.transactional_id.0.clone() }
        }
        Request::EndTxn(it) => {
            Ask::EndTransaction { transactional_id: it.transactional_id.0.clone(), commits: it.committed }
        }
        _ => Ask::Other,
    }
}

fn fetch(request: &FetchRequest, image: &MetadataImage) -> Ask {
    let forgotten = request.forgotten_topics_data.iter().flat_map(|it| {
        let topic = named_or(image, &it.topic, topic_id(it.topic_id));
        it.partitions.iter().map(move |index| PartitionId::new(topic, *index))
    });
    let (committed_only, is_incremental) = (request.isolation_level == 1, request.session_epoch > 0);
    Ask::Fetch { committed_only, is_incremental, forgotten: forgotten.collect() }
}

/// KIP-848 has one request to join, stay and leave, and tells them apart by the member's epoch.
fn consumer_heartbeat(request: &ConsumerGroupHeartbeatRequest) -> Ask {
    let (group, member) = (request.group_id.0.clone(), request.member_id.clone());
    match request.member_epoch {
        0 => Ask::Join { group, member, rebalance_timeout: millis(request.rebalance_timeout_ms) },
        1.. => Ask::Heartbeat { group, member },
        ..0 => Ask::Leave { group, member, reason: StrBytes::default() },
    }
}

fn producer(request: &Request) -> Option<ProducerId> {
    let id = match request {
        Request::TxnOffsetCommit(it) => it.producer_id,
        Request::AddPartitionsToTxn(it) => it.v3_and_below_producer_id,
        Request::AddOffsetsToTxn(it) => it.producer_id,
        Request::EndTxn(it) => it.producer_id,
        _ => return None,
    };
    ProducerId(id.0).known()
}

fn parts(request: &Request, image: &MetadataImage) -> SmallVec<[Part; 1]> {
    let mut parts = SmallVec::new();
    match request {
        Request::Produce(request) => {
            let mut budget = MAX_UNCHECKED_BYTES;
            for it in &request.topics {
                let Ok(topic) = it.topic.find(image) else { continue };
                parts.extend(it.partitions.iter().map(|(index, records)| {
                    let header = records.as_ref().and_then(|records| {
                        let converted =
                            || peek_message_set(records, &mut budget).map(|batch| *batch.header());
                        BatchHeader::parse(records).ok().or_else(converted)
                    });
                    Part::new(PartitionId::new(topic.id(), *index), None, header)
                }));
            }
        }
        Request::Fetch(request) => {
            for it in &request.topics {
                let topic = named_or(image, &it.topic, topic_id(it.topic_id));
                parts.extend(it.partitions.iter().filter(|_| topic != TopicId::ZERO).map(|it| {
                    Part::new(PartitionId::new(topic, it.partition), Offset(it.fetch_offset).known(), None)
                }));
            }
        }
        Request::OffsetCommit(request) => {
            parts.extend(entries!(request, name | topic_id, partition_index, image, |id, it| {
                Part::new(id, Offset(it.committed_offset).known(), None)
            }))
        }
        Request::TxnOffsetCommit(request) => {
            parts.extend(entries!(request, name | topic_id, partition_index, image, |id, it| {
                Part::new(id, Offset(it.committed_offset).known(), None)
            }))
        }
        Request::ShareFetch(it) => {
            parts.extend(partitions!(it.topics).map(|(id, _)| Part::new(id, None, None)))
        }
        Request::ShareAcknowledge(it) => {
            parts.extend(partitions!(it.topics).map(|(id, _)| Part::new(id, None, None)))
        }
        Request::ListOffsets(request) => {
            parts.extend(entries!(request, image, |id, it| Part::new(id, None, None)))
        }
        Request::OffsetForLeaderEpoch(request) => {
            parts.extend(entries!(request, topic, partition, image, |id, it| Part::new(id, None, None)))
        }
        _ => {}
    }
    parts
}

/// A message names a topic or gives its id, by its version.
fn named_or(image: &MetadataImage, name: &str, id: TopicId) -> TopicId {
    if id == TopicId::ZERO { image.topic_named(name).map_or(id, |topic| topic.id()) } else { id }
}

/// The error of a reply as a whole.
fn error_code(response: &Response) -> i16 {
    match response {
        Response::Fetch(it) => it.error.0,
        Response::ShareFetch(it) => it.error_code,
        Response::ShareAcknowledge(it) => it.error_code,
        Response::OffsetFetch(it) => it.groups.first().map_or(it.error_code, |group| group.error_code),
        Response::JoinGroup(it) => it.error_code,
        Response::SyncGroup(it) => it.error_code,
        Response::Heartbeat(it) => it.error_code,
        Response::LeaveGroup(it) => it.error_code,
        Response::ConsumerGroupHeartbeat(it) => it.error_code,
        Response::InitProducerId(it) => it.error_code,
        Response::AddPartitionsToTxn(it) => {
            let results = it.results_by_topic_v3_and_below.iter().flat_map(|it| &it.results_by_partition);
            results.map(|it| it.partition_error_code).find(|code| *code != 0).unwrap_or(it.error_code)
        }
        Response::AddOffsetsToTxn(it) => it.error_code,
        Response::EndTxn(it) => it.error_code,
        _ => 0,
    }
}

/// The errors of single partitions.
fn errors(response: &Response, image: &MetadataImage) -> BTreeMap<PartitionId, i16> {
    let mut errors = BTreeMap::new();
    let is_error = |entry: &(PartitionId, i16)| entry.1 != 0;
    match response {
        Response::Produce(response) => {
            for topic in &response.responses {
                errors.extend(topic.partition_responses.iter().filter(|it| it.error_code != 0).map(|it| {
                    let id = named_or(image, &topic.name, topic_id(topic.topic_id));
                    (PartitionId::new(id, it.index), it.error_code)
                }));
            }
        }
        Response::Fetch(response) => {
            errors.extend(response.partitions.iter().filter(|it| it.error.is_error()).filter_map(|it| {
                Some((PartitionId::new(it.topic.find(image).ok()?.id(), it.index), it.error.0))
            }))
        }
        Response::OffsetCommit(response) => errors.extend(
            entries!(response, name | topic_id, partition_index, image, |id, it| (id, it.error_code))
                .filter(is_error),
        ),
        Response::TxnOffsetCommit(response) => errors.extend(
            entries!(response, name | topic_id, partition_index, image, |id, it| (id, it.error_code))
                .filter(is_error),
        ),
        Response::ShareFetch(it) => {
            errors.extend(partitions!(it.responses).map(|(id, it)| (id, it.error_code)).filter(is_error))
        }
        Response::ShareAcknowledge(it) => {
            errors.extend(partitions!(it.responses).map(|(id, it)| (id, it.error_code)).filter(is_error))
        }
        Response::ListOffsets(response) => {
            errors.extend(entries!(response, image, |id, it| (id, it.error_code)).filter(is_error))
        }
        Response::OffsetForLeaderEpoch(response) => errors.extend(
            entries!(response, topic, partition, image, |id, it| (id, it.error_code)).filter(is_error),
        ),
        _ => {}
    }
    errors
}

fn member_id(response: &Response) -> Option<&StrBytes> {
    match response {
        Response::JoinGroup(it) if it.error_code == 0 => Some(&it.member_id),
        Response::ConsumerGroupHeartbeat(it) if it.error_code == 0 => it.member_id.as_ref(),
        _ => None,
    }
}

fn assignment(response: &Response) -> Option<Vec<PartitionId>> {
    let Response::ConsumerGroupHeartbeat(heartbeat) = response else { return None };
    let topics = heartbeat.assignment.as_ref()?.topic_partitions.iter();
    Some(
        topics
            .flat_map(|it| it.partitions.iter().map(|index| PartitionId::new(topic_id(it.topic_id), *index)))
            .collect(),
    )
}
