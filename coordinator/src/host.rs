//! What a coordinator needs from the broker that it runs in.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use mootlog_base::{
    ErrorCode, Now, Offset, PartitionId, PartitionIndex, Probes, ProducerEpoch, ProducerId, Rng, TopicName,
};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::wire::Response;
use mootlog_protocol::{Call, CallId};

use crate::event::CoordinatorEvent;
use crate::share::{Question, RequestId, ShareKey};

/// A record of an internal topic. No value makes it a tombstone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateRecord {
    pub key: Bytes,
    pub value: Option<Bytes>,
}

/// One entry of an internal topic's log, as a newly elected coordinator reads it back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stored {
    /// A record, which counts only if its transaction, if it has one, commits.
    Record { offset: Offset, record: StateRecord, transaction: Option<ProducerId> },
    /// The end of a transaction.
    Marker { producer: ProducerId, committed: bool },
}

/// Names one wait for a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommitId(pub u64);

/// The broker, as a coordinator sees it.
///
/// A coordinator appends, changes its memory to match, and answers only once the append has committed. Memory
/// thus always mirrors the leader's log, and a coordinator that loses its leadership just forgets everything.
pub trait Host {
    fn now(&self) -> Now;

    fn image(&self) -> &MetadataImage;

    fn rng(&mut self) -> &mut Rng;

    fn probes(&self) -> &Probes;

    /// A producer id that nobody has had, unless the broker is still waiting for a block of them.
    fn next_producer_id(&mut self) -> Option<ProducerId>;

    /// Appends `records` as one batch, and returns the first one's offset. On an error nothing was written.
    ///
    /// The errors are those of a produce with acks=all, such as `NOT_ENOUGH_REPLICAS` and `MESSAGE_TOO_LARGE`.
    fn append(
        &mut self,
        partition: PartitionId,
        records: Vec<StateRecord>,
        transaction: Option<(ProducerId, ProducerEpoch)>,
    ) -> Result<Offset, ErrorCode>;

    /// Waits until all that is now in the partition's log has committed.
    ///
    /// The outcome reaches the coordinator's `committed` method exactly once, and never during this call. Waits
    /// on one partition succeed in the order they began. After an error the records may still commit.
    fn await_commit(&mut self, partition: PartitionId, timeout: Duration) -> CommitId;

    /// Passes every entry of the partition's log to `visit`, up to its end.
    fn load(&self, partition: PartitionId, visit: &mut dyn FnMut(Stored)) -> Result<(), ErrorCode>;

    /// Moves the start of the partition's log up to `offset`, which has committed.
    fn delete_before(&mut self, partition: PartitionId, offset: Offset) -> Result<(), ErrorCode>;

    /// Asks another broker, or this one, on behalf of the group coordinator.
    ///
    /// One answer reaches its `share_answered` method, and never during this call. A key's changes are made in order.
    fn ask_about_share(&mut self, key: ShareKey, question: Question) -> RequestId;

    /// Has a question asked no more. It may have arrived already.
    fn withdraw_share_question(&mut self, request: RequestId);

    fn reply(&mut self, call: CallId, response: Response);

    /// Passes an event on to observers.
    fn tell(&mut self, event: CoordinatorEvent);

    /// Whether an authorizer may hide topics from clients.
    fn hides_topics(&self) -> bool {
        false
    }

    /// Takes out the topics that the sender of `call` may not describe.
    fn retain_visible(&self, _call: &Call, _topics: &mut BTreeSet<TopicName>) {}

    /// Takes note of a call that will never be answered. Its connection stays open until the client gives up.
    fn leave_unanswered(&mut self, call: CallId) {
        tracing::info!(
            ?call,
            "like Kafka, not answering a parked request whose member has sent another or left"
        );
    }
}

/// The partition of the internal topic `topic` that holds `key`, if that topic exists.
///
/// Tools compute this themselves, so it is Kafka's formula: Java's string hash without its sign.
pub fn partition_for(image: &MetadataImage, topic: &str, key: &str) -> Option<PartitionId> {
    let topic = image.topic_named(topic)?;
    Some(PartitionId::new(topic.id(), partition_among(topic.partition_count(), key)?))
}

/// Which of so many partitions holds `key`.
pub(crate) fn partition_among(count: usize, key: &str) -> Option<PartitionIndex> {
    java_hash(key).checked_abs().unwrap_or(0).checked_rem(i32::try_from(count).ok()?).map(PartitionIndex)
}

/// Java's `String.hashCode`.
pub(crate) fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

/// What a client is told when a write to an internal topic fails with `cause`.
pub(crate) fn client_error(cause: ErrorCode) -> ErrorCode {
    match cause {
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        | ErrorCode::UNKNOWN_TOPIC_ID
        | ErrorCode::NOT_ENOUGH_REPLICAS
        | ErrorCode::REQUEST_TIMED_OUT => ErrorCode::COORDINATOR_NOT_AVAILABLE,
        ErrorCode::NOT_LEADER_OR_FOLLOWER
        | ErrorCode::FENCED_LEADER_EPOCH
        | ErrorCode::KAFKA_STORAGE_ERROR => ErrorCode::NOT_COORDINATOR,
        ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE => ErrorCode::UNKNOWN_SERVER_ERROR,
        other => other,
    }
}

/// What a client is told of a [`Host::await_commit`].
///
/// Like Kafka's, a group or share coordinator asks only that the high watermark has passed, however small the ISR is.
pub(crate) fn commit_outcome(result: Result<(), ErrorCode>) -> Result<(), ErrorCode> {
    if result == Err(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND) {
        Ok(())
    } else {
        result.map_err(client_error)
    }
}
