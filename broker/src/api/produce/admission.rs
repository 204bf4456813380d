//! The checks of a Produce request that Kafka makes before it asks a transaction coordinator or looks at a log.

use std::time::Duration;

use bytes::BytesMut;
use mootlog_base::{ApiError, ErrorCode, PartitionId, PartitionIndex, merge_mentions};
use mootlog_coordinator::transaction::Producer;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{ProduceRequest, TopicKey};
use mootlog_storage::{BatchError, BatchHeader, RecordError, check_produced, peek_produced};

use super::FIRST_VERSION_OF_BATCHES;
use crate::api::Services;

/// A request that has passed the checks which need no replica, with each of its partitions once.
#[derive(Debug)]
pub(crate) struct Admitted {
    pub(super) acks: i16,
    pub(super) timeout: Duration,
    pub(super) room: u64,
    pub(super) parts: Vec<Part>,
    /// The producer of its transactional batches, if it has any.
    pub(crate) producer: Option<Producer>,
}

/// One partition of a request. If it was named twice it can have both a batch and a refusal. As in Kafka, the
/// batch is then written and the refusal is the answer.
#[derive(Debug)]
pub(super) struct Part {
    pub(super) topic: TopicKey,
    pub(super) index: PartitionIndex,
    pub(super) batch: Option<(PartitionId, BytesMut)>,
    pub(super) refusal: Option<Refusal>,
}

/// Why one partition's records were not stored.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) error: ApiError,
    pub(super) records: Vec<RecordError>,
}

impl Admitted {
    /// The batches that belong to a transaction. One without a producer id does not, whatever its flag says.
    pub(crate) fn transactional(&self) -> impl Iterator<Item = (PartitionId, BatchHeader)> {
        let batches = self.parts.iter().filter_map(|part| part.batch.as_ref());
        batches
            .filter_map(|(id, records)| Some((*id, peek_produced(records).ok()??)))
            .filter(|(_, header)| header.is_transactional() && header.producer_id().known().is_some())
    }

    fn find_producer(&self, must_be_one: bool) -> Result<Option<Producer>, ApiError> {
        let mut producers =
            self.transactional().map(|(_, it)| Producer { id: it.producer_id(), epoch: it.producer_epoch() });
        let first = producers.next();
        if must_be_one && producers.any(|other| Some(other) != first) {
            let reason = "one request holds two producers' transactions";
            return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING.because(reason));
        }
        Ok(first)
    }
}

impl Services {
    pub(crate) fn admit(&self, call: &Call, request: ProduceRequest) -> Admitted {
        let authorized = check_transactional_id(&request);
        let mentions = request.topics.into_iter().flat_map(|entry| {
            entry.partitions.into_iter().map(move |(index, records)| {
                let (batch, refusal) = match self.admit_batch(call, &entry.topic, index, records.as_deref()) {
                    Ok(id) => (records.map(|records| (id, records)), None),
                    Err(refusal) => (None, Some(refusal)),
                };
                Part { topic: entry.topic.clone(), index, batch, refusal }
            })
        });
        let key = |part: &Part| (part.topic.clone(), part.index);
        let mut parts = merge_mentions(mentions.collect(), key, |kept, later| match later.refusal {
            Some(refusal) => kept.refusal = Some(refusal),
            None => kept.batch = later.batch,
        });
        // Null records pass Kafka's checks, so a later mention can replace them. If none does, Kafka never answers.
        for part in parts.iter_mut().filter(|part| part.batch.is_none()) {
            part.refusal
                .get_or_insert_with(|| ErrorCode::INVALID_RECORD.because("the records are null").into());
        }
        let mut admitted = Admitted {
            acks: request.acks,
            timeout: request.timeout,
            room: request.room,
            parts,
            producer: None,
        };
        match authorized.and_then(|()| admitted.find_producer(self.behaviour().verifies_writes)) {
            Ok(producer) => admitted.producer = producer,
            Err(error) => {
                for part in &mut admitted.parts {
                    (part.batch, part.refusal) = (None, Some(error.clone().into()));
                }
            }
        }
        admitted
    }

    fn admit_batch(
        &self,
        call: &Call,
        topic: &TopicKey,
        index: PartitionIndex,
        records: Option<&[u8]>,
    ) -> Result<PartitionId, Refusal> {
        let topic = topic.find(self.controller.image())?;
        topic.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        // These checks came with batches.
        let checked = records.filter(|_| call.version >= FIRST_VERSION_OF_BATCHES);
        checked.map(|records| check_produced(records, call.version)).transpose()?;
        Ok(PartitionId::new(topic.id(), index))
    }
}

/// Refuses a transactional batch that comes without a transactional id. Kafka stops looking at the first such
/// batch, so damage to an earlier batch fails the whole request, and damage to a later one only its partition.
fn check_transactional_id(request: &ProduceRequest) -> Result<(), ApiError> {
    for (_, records) in request.topics.iter().flat_map(|topic| &topic.partitions) {
        if peek_produced(records.as_deref().unwrap_or_default())?
            .is_some_and(|header| header.is_transactional())
        {
            let reason = "a transactional batch came without a transactional id";
            let refusal = || ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED.because(reason);
            return request.transactional_id.as_ref().map(drop).ok_or_else(refusal);
        }
    }
    Ok(())
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self { error, records: Vec::new() }
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        ApiError::from(code).into()
    }
}

impl From<BatchError> for Refusal {
    fn from(error: BatchError) -> Self {
        Self { error: error.code.because(error.reason), records: error.records }
    }
}
