//! The coordinator's requests: what is checked before a group is looked at, and how each version is answered.
//!
//! Every entry point replies through the host exactly once, at once or later.

mod admin;
mod commit;
mod fetch;
mod members;
mod share_lag;
mod share_members;
mod share_offsets;

use std::collections::BTreeSet;

use kafka_protocol::messages::TopicName;
use mootlog_base::{ApiError, ErrorCode};
use mootlog_metadata::{MetadataImage, TopicImage};
use mootlog_protocol::Call;
use mootlog_protocol::wire::{Response, TopicKey, topic_id};

use super::coordinator::GroupCoordinator;
use super::waits::Outcome;
use crate::host::Host;

impl GroupCoordinator {
    /// Replies to a request about one group.
    fn answer<T: Send + Sync + 'static, R: Into<Response>>(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        outcome: Outcome<T>,
        build: impl FnOnce(Result<T, ApiError>) -> R + Send + Sync + 'static,
    ) {
        let logs = outcome.shard.map(|shard| &self.shards[&shard].log);
        self.waits.hold(host, call.id, logs, self.config.commit_timeout, move |failures| {
            build(outcome.settle(failures)).into()
        });
    }

    /// The result of a request's first step. If that step failed, the request is refused.
    fn take_or_refuse<T: Send + Sync + 'static, R: Into<Response> + Default>(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        outcome: Outcome<T>,
        refusal: impl FnOnce(ApiError) -> R + Send + Sync + 'static,
    ) -> Option<T> {
        if outcome.result.is_ok() {
            return outcome.result.ok();
        }
        self.answer(host, call, outcome, move |result| result.err().map(refusal).unwrap_or_default());
        None
    }

    /// Replies to a request about several groups, each of which fails or succeeds with its own shard.
    fn answer_each<T: Send + Sync + 'static, R: Into<Response>>(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        outcomes: Vec<Outcome<T>>,
        build: impl FnOnce(Vec<Result<T, ApiError>>) -> R + Send + Sync + 'static,
    ) {
        let shards: BTreeSet<_> = outcomes.iter().filter_map(|outcome| outcome.shard).collect();
        let logs = shards.iter().map(|shard| &self.shards[shard].log);
        self.waits.hold(host, call.id, logs, self.config.commit_timeout, move |failures| {
            build(outcomes.into_iter().map(|outcome| outcome.settle(failures)).collect()).into()
        });
    }
}

/// This version of OffsetCommit and OffsetFetch means offsets that are kept in ZooKeeper.
const ZOOKEEPER_VERSION: i16 = 0;
/// From this one on, they name topics by id.
const FIRST_WITH_TOPIC_IDS: i16 = 10;

/// The most that one reply tells about groups. A request can name a large group any number of times.
const MAX_REPLY_BYTES: usize = 100 << 20;

/// About what a member or an offset takes in a reply, besides the parts that a client can make long.
const ENTRY_BYTES: usize = 64;

/// What is left of [`MAX_REPLY_BYTES`].
struct ReplyBudget(Option<usize>);

impl ReplyBudget {
    fn new() -> Self {
        Self(Some(MAX_REPLY_BYTES))
    }

    /// Adds one group's part to the reply. Once a part has not fitted, no more are even built.
    fn spend<T>(
        &mut self,
        build: impl FnOnce() -> Result<T, ApiError>,
        size: impl FnOnce(&T) -> usize,
    ) -> Result<T, ApiError> {
        if let Some(left) = self.0 {
            let part = build()?;
            self.0 = left.checked_sub(size(&part));
            if self.0.is_some() {
                return Ok(part);
            }
        }
        Err(ErrorCode::INVALID_REQUEST.because(format!("a reply holds at most {MAX_REPLY_BYTES} bytes")))
    }
}

fn code_of<T>(result: &Result<T, ApiError>) -> ErrorCode {
    result.as_ref().err().map(|error| error.code).unwrap_or_default()
}

fn check_partition(image: &MetadataImage, topic: &str, index: i32) -> Result<(), ErrorCode> {
    let partition = image.topic_named(topic).and_then(|topic| topic.partition(index.into()));
    partition.map(|_| ()).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

fn topic_key(name: &TopicName, id: uuid::Uuid, is_by_id: bool) -> TopicKey {
    if is_by_id { TopicKey::Id(topic_id(id)) } else { TopicKey::Name(name.0.clone()) }
}

/// The topic, if it has this partition.
fn find_partition<'a>(
    image: &'a MetadataImage,
    topic: &TopicKey,
    index: i32,
) -> Result<&'a TopicImage, ErrorCode> {
    let topic = topic.find(image)?;
    topic.partition(index.into()).map(|_| topic).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}
