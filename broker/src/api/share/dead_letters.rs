//! Dead letters (KIP-1191): a record in another topic for each offset that a share group gives up.
//!
//! The offsets hold back their window until the letters are committed. As in Kafka, they are archived without them if
//! the topic is unfit or stays out of reach.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use mootlog_base::{ApiError, ErrorCode, NodeId, Offset, PartitionId, TopicName};
use mootlog_coordinator::share::{DeliveryState, RequestId, ShareKey};
use mootlog_metadata::quorum::{ControllerRequest, NewTopic};
use mootlog_protocol::settings::keys;
use mootlog_replica::Acks;
use mootlog_storage::{BatchBuilder, CheckedBatch, Origin, Record, RecordHeader};

use super::Timer;
use super::read::read_whole;
use crate::api::{Asked, CONTROLLER_TIMEOUT, Services, Waiter};
use crate::share::{Cause, Change, Update};
use crate::{Message, Outgoing};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The pauses between attempts. The first is short, since it may only be for the topic to be created.
const BACKOFF_MS: [u64; 5] = [50, 1000, 2000, 4000, 8000];
/// Room for a record's lengths and deltas, besides its key, value and headers.
const RECORD_OVERHEAD: usize = 64;

/// Between the leader of a share group's partition and the leader of its dead-letter partition.
#[derive(Clone, Debug)]
pub enum DeadLetterMessage {
    /// Append this batch to this partition.
    Write(RequestId, PartitionId, Bytes),
    /// It is committed, or has failed.
    Written(RequestId, ErrorCode),
}

impl fmt::Display for DeadLetterMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write(_, partition, batch) => {
                write!(f, "dead letters for {partition}, {} bytes", batch.len())
            }
            Self::Written(_, code) => write!(f, "dead letters reply {code}"),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct DeadLetters {
    /// Drawn at its first use, so that a cluster without dead letters draws nothing.
    last_request: Option<RequestId>,
    unwritten: BTreeMap<RequestId, Letters>,
}

#[derive(Debug)]
struct Letters {
    key: ShareKey,
    read: RequestId,
    offsets: Range<Offset>,
    delivery_count: i16,
    /// What gave the offsets up, unless that was under an earlier leader.
    change: Option<Change>,
    failures: usize,
    /// The offset after those whose letters are on their way. None between two attempts.
    sent_until: Option<Offset>,
}

impl Services {
    pub(super) fn post_dead_letters(
        &mut self,
        key: &ShareKey,
        offsets: Range<Offset>,
        delivery_count: i16,
        change: Option<Change>,
    ) {
        if let Some(read) = self.shares.led.get(key).map(|led| led.read) {
            let key = key.clone();
            self.send_letters(Letters {
                key,
                read,
                offsets,
                delivery_count,
                change,
                failures: 0,
                sent_until: None,
            });
        }
    }

    pub(super) fn dead_letters_due(&mut self, request: RequestId) {
        match self.shares.dead_letters.unwritten.remove(&request) {
            Some(letters) if letters.sent_until.is_none() => self.send_letters(letters),
            Some(letters) => self.letters_failed(letters, ErrorCode::REQUEST_TIMED_OUT.into()),
            None => {}
        }
    }

    pub(crate) fn receive_dead_letters(&mut self, from: NodeId, message: DeadLetterMessage) {
        match message {
            DeadLetterMessage::Write(request, partition, batch) => {
                match self.append_letters(partition, batch) {
                    Ok(end) => {
                        let wait = self.replicas.await_commit(partition, end, TIMEOUT, self.now);
                        self.waiters.insert(wait, Waiter::DeadLetters(from, request));
                    }
                    Err(error) => self.dead_letters_ended(from, request, Err(error.code)),
                }
            }
            DeadLetterMessage::Written(request, code) => {
                let Some(letters) = self.shares.dead_letters.unwritten.remove(&request) else { return };
                self.shares.timers.cancel(&Timer::DeadLetters(request));
                let Some(next) = letters.sent_until.filter(|_| !code.is_error()) else {
                    return self.letters_failed(letters, code.into());
                };
                self.archive_lettered(&letters, letters.offsets.start..next);
                self.send_letters(Letters { offsets: next..letters.offsets.end, failures: 0, ..letters });
            }
        }
    }

    pub(crate) fn dead_letters_ended(
        &mut self,
        from: NodeId,
        request: RequestId,
        result: Result<(), ErrorCode>,
    ) {
        let message = DeadLetterMessage::Written(request, result.err().unwrap_or(ErrorCode::NONE));
        self.outbox.push_back(Outgoing::Send(from, Message::DeadLetters(message)));
    }

    fn append_letters(&mut self, partition: PartitionId, batch: Bytes) -> Result<Offset, ApiError> {
        let config = self.replicas.writable(partition, Acks::All)?.log().config();
        let batch = CheckedBatch::from_client(batch.into(), config, self.now.wall, &self.probes)?;
        let appended =
            self.replicas.append(partition, batch, Origin::Client { guard: None }, Acks::All, self.now)?;
        Ok(appended.last_offset.next())
    }

    fn send_letters(&mut self, letters: Letters) {
        // The next leader finds the offsets in the stored state, and writes their letters.
        if letters.offsets.is_empty() || self.shares.read_by(&letters.key, letters.read).is_none() {
            return;
        }
        let addressed =
            self.dead_letter_partition(&letters.key).and_then(|(partition, leader, max_bytes)| {
                Ok((partition, leader, self.compose_letters(&letters, max_bytes)?))
            });
        match addressed {
            Ok((partition, leader, (batch, next))) => {
                let request = self.await_letters(Letters { sent_until: Some(next), ..letters }, TIMEOUT);
                let message = DeadLetterMessage::Write(request, partition, batch);
                self.outbox.push_back(Outgoing::Send(leader, Message::DeadLetters(message)));
            }
            Err(error) => self.letters_failed(letters, error),
        }
    }

    fn await_letters(&mut self, letters: Letters, span: Duration) -> RequestId {
        let DeadLetters { last_request, unwritten } = &mut self.shares.dead_letters;
        let request = last_request.get_or_insert_with(|| RequestId::first(&mut self.rng)).advance();
        unwritten.insert(request, letters);
        self.shares.timers.set(Timer::DeadLetters(request), self.now.mono + span);
        request
    }

    fn letters_failed(&mut self, letters: Letters, error: ApiError) {
        let is_retriable =
            kafka_protocol::ResponseError::try_from_code(error.code.0).is_some_and(|it| it.is_retriable());
        if let Some(pause) = BACKOFF_MS.get(letters.failures).filter(|_| is_retriable) {
            let letters = Letters { failures: letters.failures + 1, sent_until: None, ..letters };
            self.await_letters(letters, Duration::from_millis(*pause));
            return;
        }
        let (key, first, last) = (&letters.key, letters.offsets.start, letters.offsets.end - 1);
        tracing::warn!(broker = %self.id, "offsets {first} to {last} of {key} get no dead letters: {error}");
        if let Some(mut change) = letters.change.clone() {
            (change.offsets, change.state) = (letters.offsets.clone(), DeliveryState::Archived);
            self.tell_unlocked(key, &change);
        }
        self.archive_lettered(&letters, letters.offsets.clone());
    }

    fn archive_lettered(&mut self, letters: &Letters, offsets: Range<Offset>) {
        let batches = self.shares.read_by(&letters.key, letters.read).map(|it| it.archive(offsets));
        if let Some(batches) = batches.filter(|it| !it.is_empty()) {
            self.write_share_state(&letters.key, batches, Update::default(), None);
        }
    }

    /// Where the letters go: the partition, its leader, and the most bytes that it takes in one batch.
    fn dead_letter_partition(&mut self, key: &ShareKey) -> Result<(PartitionId, NodeId, usize), ApiError> {
        let unfit = |reason: String| ErrorCode::INVALID_CONFIG.because(reason);
        let name = self.shares.led[key].settings.dead_letter_topic.clone();
        let name = name.ok_or_else(|| unfit("the group names no topic for them".into()))?;
        let prefix = self.view().get(keys::DEAD_LETTER_TOPIC_PREFIX);
        if !name.starts_with(&prefix) || TopicName::is_internal(&name) {
            return Err(unfit(format!("the name of topic {name} does not begin with {prefix:?}")));
        }
        let Some(topic) = self.controller.image().topic_named(&name) else {
            if !self.view().get(keys::DEAD_LETTER_AUTO_CREATE) {
                return Err(unfit(format!("topic {name} does not exist")));
            }
            self.create_dead_letter_topic(name);
            return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into());
        };
        let view = self.view();
        if !view.topic(&name).takes_dead_letters() {
            return Err(unfit(format!("topic {name} lacks errors.deadletterqueue.group.enable=true")));
        }
        let place = (key.partition.index.0 as usize).checked_rem(topic.partitions().count());
        let (id, state) =
            place.and_then(|it| topic.partitions().nth(it)).ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?;
        let leader = state.leader.ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?;
        Ok((id, leader, view.topic(&name).log_config().max_message_bytes as usize))
    }

    fn create_dead_letter_topic(&mut self, name: TopicName) {
        let topic = NewTopic::new(name.clone(), -1, -1)
            .with_config("errors.deadletterqueue.group.enable", "true")
            .with_config("message.timestamp.type", "CreateTime");
        let request = ControllerRequest::CreateTopics { topics: vec![topic], validate_only: false };
        self.ask(request, CONTROLLER_TIMEOUT, Asked::AutoCreation(vec![name]));
    }

    /// One batch of letters, and the offset after those that it is about.
    fn compose_letters(&self, letters: &Letters, max_bytes: usize) -> Result<(Bytes, Offset), ApiError> {
        let (led, replica) = (&self.shares.led[&letters.key], self.replica(letters.key.partition)?);
        let (log, first) = (replica.log(), letters.offsets.start);
        // Any offsets at all can be put into the stored state, but only those of the log get a letter.
        let mut end = letters.offsets.end.min(log.end_offset());
        if end <= first {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE.into());
        }
        let mut originals = BTreeMap::new();
        if led.settings.copies_dead_letters {
            for batch in read_whole(log, first.max(log.start_offset())..log.end_offset(), 1, true)? {
                end = end.min(batch.next_offset());
                let records = if batch.is_control() { Vec::new() } else { batch.records()? };
                originals.extend(records.into_iter().map(|it| (it.offset, it)));
            }
        }
        let is_rejected = letters
            .change
            .as_ref()
            .map_or(letters.delivery_count < led.limits.deliveries, |it| it.cause == Cause::Rejected);
        let (mut batch, mut next) = (BatchBuilder::new(), first);
        while next < end {
            let headers = headers(letters, replica.topic(), next, is_rejected);
            let (key, value) = originals.remove(&next).map(|it| (it.key, it.value)).unwrap_or_default();
            let mut letter = Record { offset: next, timestamp: self.now.wall, key, value, headers };
            if batch.size() + size_of_letter(&letter) > max_bytes {
                if next > first {
                    break;
                }
                // A copy that is too large must not cost the letter too.
                (letter.key, letter.value) = (None, None);
            }
            batch.push_record(&letter);
            next += 1;
        }
        Ok((batch.build(), next))
    }
}

fn headers(letters: &Letters, topic: &TopicName, offset: Offset, is_rejected: bool) -> Vec<RecordHeader> {
    let reason = if is_rejected {
        "Offset rejected by client."
    } else {
        "Offset delivery count exceeded the threshold."
    };
    let headers = [
        ("__dlq.errors.topic", topic.to_string()),
        ("__dlq.errors.partition", letters.key.partition.index.to_string()),
        ("__dlq.errors.offset", offset.to_string()),
        ("__dlq.errors.group", letters.key.group.to_string()),
        ("__dlq.errors.delivery.count", letters.delivery_count.to_string()),
        ("__dlq.errors.message", reason.into()),
    ];
    headers.map(|(key, value)| RecordHeader { key: key.into(), value: Some(value.into()) }).into()
}

fn size_of_letter(letter: &Record) -> usize {
    let size = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
    let headers = letter.headers.iter().map(|it| it.key.len() + size(&it.value));
    RECORD_OVERHEAD + size(&letter.key) + size(&letter.value) + headers.sum::<usize>()
}
