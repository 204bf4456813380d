//! The shards that one broker leads, and the answers that wait for their logs.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mootlog_base::{ErrorCode, NodeId, Offset, PartitionId, Timers};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::CallId;
use mootlog_protocol::settings::{Settings, keys};

use super::RequestId;
use super::message::{Answer, ShareKey, ShareMessage, ShareState, StateOp, StateResult};
use super::shard::Shard;
use super::wire::PartialReply;
use crate::codec::fits;
use crate::host::{CommitId, Host};

/// Keeps the share state of the `__share_group_state` partitions that one broker leads.
#[derive(Debug)]
pub struct ShareCoordinator {
    pub(super) config: Config,
    pub(super) shards: BTreeMap<PartitionId, Shard>,
    pub(super) waits: BTreeMap<CommitId, (PartitionId, AfterCommit)>,
    pub(super) partial_replies: BTreeMap<CallId, PartialReply>,
    pub(super) timers: Timers<(PartitionId, Timer)>,
    outbox: VecDeque<(NodeId, ShareMessage)>,
}

#[derive(Debug)]
pub(super) struct Config {
    pub(super) updates_per_snapshot: usize,
    pub(super) write_timeout: Duration,
    pub(super) trim_interval: Duration,
    pub(super) cold_snapshot_age: Duration,
}

#[derive(Debug)]
pub(super) enum AfterCommit {
    Answer(Requester, StateResult),
    /// The records before this offset are deleted.
    Trim(Offset),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Requester {
    Broker(NodeId, RequestId),
    /// The partition at this place in a client's request.
    Client(CallId, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// The log could not be read.
    Load,
    Trim,
}

impl ShareCoordinator {
    pub fn new(settings: &Settings) -> Self {
        Self {
            config: Config {
                updates_per_snapshot: settings.get(keys::SHARE_UPDATES_PER_SNAPSHOT),
                write_timeout: settings.get(keys::SHARE_WRITE_TIMEOUT),
                trim_interval: settings.get(keys::SHARE_TOPIC_PRUNE_INTERVAL),
                cold_snapshot_age: settings.get(keys::SHARE_COLD_SNAPSHOT_INTERVAL),
            },
            shards: BTreeMap::new(),
            waits: BTreeMap::new(),
            partial_replies: BTreeMap::new(),
            timers: Timers::default(),
            outbox: VecDeque::new(),
        }
    }

    /// How many states it holds.
    pub fn state_count(&self) -> usize {
        self.shards.values().map(Shard::len).sum()
    }

    /// A key's state, if this broker holds it, with the writes that have yet to commit.
    pub fn state(&self, image: &MetadataImage, key: &ShareKey) -> Option<&ShareState> {
        self.shards.get(&key.shard(image)?)?.state(key)
    }

    /// The next message to send, with its destination, which may be this broker.
    pub fn poll_message(&mut self) -> Option<(NodeId, ShareMessage)> {
        self.outbox.pop_front()
    }

    /// Takes another broker's question.
    pub fn ask(
        &mut self,
        host: &mut dyn Host,
        from: NodeId,
        request: RequestId,
        key: &ShareKey,
        op: StateOp,
    ) {
        self.serve(host, Requester::Broker(from, request), key, op);
    }

    pub(super) fn serve(&mut self, host: &mut dyn Host, requester: Requester, key: &ShareKey, op: StateOp) {
        if !fits(&key.group) {
            return self.answer(host, requester, Err(ErrorCode::INVALID_REQUEST));
        }
        let found = key.shard(host.image()).and_then(|id| Some((id, self.shards.get_mut(&id)?)));
        let Some((partition, shard)) = found else {
            return self.answer(host, requester, Err(ErrorCode::NOT_COORDINATOR));
        };
        // A refusal waits too, as it may rest on a record that a fail-over can undo.
        let result = shard.serve(host, key, op);
        self.after_commit(host, partition, AfterCommit::Answer(requester, result));
        self.trim_later(host, partition);
    }

    pub(super) fn after_commit(&mut self, host: &mut dyn Host, partition: PartitionId, then: AfterCommit) {
        self.waits.insert(host.await_commit(partition, self.config.write_timeout), (partition, then));
    }

    pub(super) fn trim_later(&mut self, host: &dyn Host, partition: PartitionId) {
        self.timers.set_at_latest((partition, Timer::Trim), host.now().mono + self.config.trim_interval);
    }

    pub(super) fn answer(&mut self, host: &mut dyn Host, requester: Requester, result: StateResult) {
        match requester {
            Requester::Broker(node, request) => {
                self.outbox
                    .push_back((node, ShareMessage::Answered { request, result: result.map(Answer::State) }));
            }
            Requester::Client(call, place) => self.fill_reply(host, call, place, result),
        }
    }
}
