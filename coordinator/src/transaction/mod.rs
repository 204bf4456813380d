//! The transaction coordinator: two-phase commit over `__transaction_state`.
//!
//! ```text
//! Empty or Complete --add--> Ongoing --end, fence or timeout--> Prepare --every marker written--> Complete
//! ```
//!
//! Each step appends the id's whole new state. An id has one step under way at a time, and no reply or marker
//! that depends on a step is sent until it has committed. So whoever leads the partition next finds every decision
//! that anyone has heard of, and finishes it.

mod faults;
mod inspect;
mod lifecycle;
mod load;
mod markers;
mod message;
mod record;
mod requests;
mod state;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use mootlog_base::{
    ErrorCode, LeaderEpoch, MonoTime, NodeId, Now, PartitionId, Rng, Timers, TopicName, WallTime,
};
use mootlog_protocol::settings::{Settings, keys};
use mootlog_protocol::{CallId, Release};

use self::markers::{MarkerProgress, MarkerRequest};

pub use self::message::{Enlistment, Marker, RequestId, TxnMessage};
use self::requests::{AddPartitionsReply, Requester};

pub use self::state::{Outcome, Producer, Protocol, Status};

use self::state::{Rules, Transaction, TransactionalId};
use super::host::{CommitId, Host, partition_for};

/// How long to wait for another broker's answer: Kafka's default `request.timeout.ms`.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait before trying again, unless new metadata comes first.
const BACKOFF: Duration = Duration::from_millis(100);

/// The broker settings that the coordinator obeys.
#[derive(Clone, Copy, Debug)]
struct TransactionSettings {
    max_timeout: Duration,
    abort_interval: Duration,
    id_expiration: Duration,
    expiry_interval: Duration,
    /// How many partitions `__consumer_offsets` will have, for as long as it does not exist.
    offsets_partitions: usize,
    release: Release,
}

impl TransactionSettings {
    fn new(settings: &Settings) -> Self {
        Self {
            offsets_partitions: settings.get(keys::OFFSETS_TOPIC_PARTITIONS) as usize,
            release: settings.release(),
            max_timeout: settings.get(keys::TRANSACTION_MAX_TIMEOUT),
            abort_interval: settings.get(keys::TRANSACTION_ABORT_CHECK_INTERVAL),
            id_expiration: settings.get(keys::TRANSACTIONAL_ID_EXPIRATION),
            expiry_interval: settings.get(keys::TRANSACTIONAL_ID_EXPIRATION_CHECK_INTERVAL),
        }
    }

    fn rules(&self, host: &dyn Host) -> Rules {
        Rules {
            own_protocol: if host.image().rules().has_transactions_v2 { Protocol::V2 } else { Protocol::V1 },
            init_clears_start_time: self.release.behaviour().init_clears_start_time,
        }
    }
}

/// Coordinates the transactional ids of the `__transaction_state` partitions that one broker leads.
#[derive(Debug)]
pub struct TransactionCoordinator {
    settings: TransactionSettings,
    shards: BTreeMap<PartitionId, Shard>,
    entries: BTreeMap<Key, Entry>,
    /// The ids with no transaction, the longest unused first.
    idle: BTreeSet<(WallTime, Key)>,
    /// When they are next checked for expiry: as soon as either clock gets there.
    next_sweep: Option<Now>,
    /// The ids whose next step failed, and is tried again after a back-off or on new metadata.
    retrying: BTreeSet<Key>,
    waits: BTreeMap<CommitId, Wait>,
    partial_replies: BTreeMap<CallId, AddPartitionsReply>,
    marker_requests: BTreeMap<RequestId, MarkerRequest>,
    last_request: RequestId,
    timers: Timers<Timer>,
    outbox: VecDeque<(NodeId, TxnMessage)>,
}

/// A partition of `__transaction_state` that this broker leads.
#[derive(Debug)]
struct Shard {
    /// The coordinator epoch, by which partitions tell our markers from a predecessor's.
    epoch: LeaderEpoch,
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// The log could not be read.
    Unread,
    /// The log is loaded, but its end may not have committed, so another leader could still undo it.
    Unconfirmed,
    Ready,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    shard: PartitionId,
    id: TransactionalId,
}

#[derive(Debug, Default)]
struct Entry {
    /// None until the id's first record has committed.
    committed: Option<Transaction>,
    pending: Option<Pending>,
    /// When the open transaction times out.
    deadline: Option<MonoTime>,
    markers: MarkerProgress,
}

/// A step that is in the log but has not committed.
#[derive(Debug)]
struct Pending {
    /// None removes the id.
    next: Option<Transaction>,
    progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    Awaited,
    /// The wait failed. The record may commit yet, so the step stays pending and the wait is begun again.
    Failed,
    AwaitedAgain,
}

#[derive(Debug)]
enum Wait {
    Load(PartitionId),
    Step(Key, Option<PendingReply>),
}

/// The reply to send once a step has committed.
#[derive(Debug)]
struct PendingReply {
    requester: Requester,
    answer: Result<Producer, ErrorCode>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Load(PartitionId),
    Timeout(Key),
    Retry(Key),
    MarkerRequest(RequestId),
}

impl TransactionCoordinator {
    /// How many transactional ids it holds.
    pub fn id_count(&self) -> usize {
        self.entries.len()
    }

    pub fn new(settings: &Settings, rng: &mut Rng) -> Self {
        Self {
            settings: TransactionSettings::new(settings),
            shards: BTreeMap::new(),
            entries: BTreeMap::new(),
            idle: BTreeSet::new(),
            next_sweep: None,
            retrying: BTreeSet::new(),
            waits: BTreeMap::new(),
            partial_replies: BTreeMap::new(),
            marker_requests: BTreeMap::new(),
            last_request: RequestId::first(rng),
            timers: Timers::default(),
            outbox: VecDeque::new(),
        }
    }

    /// The next message to send, with its destination, which may be this broker.
    pub fn poll_message(&mut self) -> Option<(NodeId, TxnMessage)> {
        self.outbox.pop_front()
    }

    /// Where `id` is kept, if that is here and has reached `phase`.
    fn locate(&self, host: &dyn Host, id: &str, phase: Phase) -> Result<Key, ErrorCode> {
        if id.is_empty() || id.len() > record::MAX_ID_BYTES {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let partition = partition_for(host.image(), TopicName::TRANSACTION_STATE, id);
        match partition.and_then(|partition| self.shards.get_key_value(&partition)) {
            None => Err(ErrorCode::NOT_COORDINATOR),
            Some((_, shard)) if shard.phase < phase => Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
            Some((&shard, _)) => Ok(Key { shard, id: id.into() }),
        }
    }
}

impl Entry {
    /// Fails while a step is under way.
    fn check_no_pending_step(&self) -> Result<(), ErrorCode> {
        match self.pending {
            None => Ok(()),
            Some(Pending { progress: Progress::Awaited, .. }) => Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            Some(_) => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
        }
    }

    fn transaction(&self) -> Result<&Transaction, ErrorCode> {
        self.committed.as_ref().ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
    }
}
