//! One transactional id's state, and the rules by which requests change it. Nothing here has an effect.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{ErrorCode, ProducerEpoch, ProducerId, TopicPartition, WallTime};

pub(crate) type TransactionalId = Arc<str>;

/// The last epoch that is given out. The one above it is kept for the markers that fence its holder.
pub(super) const LAST_EPOCH: ProducerEpoch = ProducerEpoch(i16::MAX - 1);

/// One instance of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: ProducerEpoch,
}

impl Producer {
    pub(super) const NONE: Self = Self { id: ProducerId::NONE, epoch: ProducerEpoch::NONE };

    pub fn new(id: impl Into<i64>, epoch: i16) -> Self {
        Self { id: ProducerId(id.into()), epoch: ProducerEpoch(epoch) }
    }

    fn fresh(id: ProducerId) -> Self {
        Self { id, epoch: ProducerEpoch::ZERO }
    }
}

/// How a transaction ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Commit,
    Abort,
}

impl Outcome {
    pub fn new(committed: bool) -> Self {
        if committed { Self::Commit } else { Self::Abort }
    }
}

/// The transaction protocol (KIP-890), which each request picks by its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The client adds its partitions, and keeps its epoch from one transaction to the next.
    V1,
    /// A write adds its partition, and every end raises the epoch.
    V2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Empty,
    Ongoing,
    /// The outcome is decided, and markers are being written.
    Prepare(Outcome),
    Complete(Outcome),
}

impl Status {
    /// In the order of their stored numbers.
    pub(super) const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::Prepare(Outcome::Commit),
        Self::Prepare(Outcome::Abort),
        Self::Complete(Outcome::Commit),
        Self::Complete(Outcome::Abort),
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::Prepare(Outcome::Commit) => "PrepareCommit",
            Self::Prepare(Outcome::Abort) => "PrepareAbort",
            Self::Complete(Outcome::Commit) => "CompleteCommit",
            Self::Complete(Outcome::Abort) => "CompleteAbort",
        }
    }

    pub(super) fn is_idle(self) -> bool {
        matches!(self, Self::Empty | Self::Complete(_))
    }
}

/// All that is known about a transactional id. Each record of `__transaction_state` holds a whole one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Transaction {
    pub(super) producer: Producer,
    /// The epoch with which a retried InitProducerId arrives. Kafka's format has no room for it.
    pub(super) last_epoch: Option<ProducerEpoch>,
    /// The producer id whose epochs ran out.
    pub(super) previous_id: Option<ProducerId>,
    /// The producer id that takes over when this transaction completes.
    pub(super) next_id: Option<ProducerId>,
    pub(super) timeout: Duration,
    pub(super) status: Status,
    pub(super) partitions: BTreeSet<TopicPartition>,
    pub(super) started: WallTime,
    pub(super) updated: WallTime,
    pub(super) protocol: Protocol,
}

/// What depends on the coordinator's release and on the cluster's `transaction.version`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    /// That of the aborts which the coordinator begins, whichever one the producer speaks.
    pub(super) own_protocol: Protocol,
    pub(super) init_clears_start_time: bool,
}

/// The state to write, or none if the request is already fulfilled.
pub(super) type Transition = Result<Option<Transaction>, ErrorCode>;

/// Where fresh producer ids come from.
pub(super) type IdSource<'a> = &'a mut dyn FnMut() -> Result<ProducerId, ErrorCode>;

impl Transaction {
    pub(super) fn new(id: ProducerId, timeout: Duration, now: WallTime) -> Self {
        Self {
            producer: Producer::fresh(id),
            last_epoch: None,
            previous_id: None,
            next_id: None,
            timeout,
            status: Status::Empty,
            partitions: BTreeSet::new(),
            started: WallTime::NONE,
            updated: now,
            protocol: Protocol::V1,
        }
    }

    /// The identity under which the producer carries on.
    pub(super) fn successor(&self) -> Producer {
        self.next_id.map_or(self.producer, Producer::fresh)
    }

    /// InitProducerId, from a new instance or from the one that `claim`s to hold the id (KIP-360).
    ///
    /// An open transaction is aborted instead, and the caller has to ask again.
    pub(super) fn init(
        &self,
        claim: Option<Producer>,
        timeout: Duration,
        rules: Rules,
        now: WallTime,
        ids: IdSource<'_>,
    ) -> Result<Self, ErrorCode> {
        if claim.is_some_and(|claim| claim.id != self.producer.id && !self.succeeded(claim)) {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        match self.status {
            Status::Prepare(_) => return Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            Status::Ongoing => return self.fence(rules, now, ids),
            Status::Empty | Status::Complete(_) => {}
        }
        let started = if rules.init_clears_start_time { WallTime::NONE } else { self.started };
        let mut next = Self { timeout, status: Status::Empty, started, updated: now, ..self.clone() };
        let claimed = claim.map(|claim| claim.epoch);
        if claimed.is_none_or(|epoch| epoch == self.producer.epoch) {
            next.last_epoch = claimed;
            if self.producer.epoch >= LAST_EPOCH {
                next.previous_id = Some(self.producer.id);
                next.producer = Producer::fresh(ids()?);
            } else {
                next.previous_id = None;
                next.producer.epoch = self.producer.epoch.next();
            }
        } else if claimed != self.last_epoch {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        Ok(next)
    }

    /// Whether the present producer id replaced this one, whose epochs had run out.
    fn succeeded(&self, producer: Producer) -> bool {
        self.previous_id == Some(producer.id) && producer.epoch >= LAST_EPOCH
    }

    /// Whether `producer` may write now.
    pub(super) fn admit(&self, producer: Producer) -> Result<(), ErrorCode> {
        if producer.id != self.producer.id {
            Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
        } else if producer.epoch != self.producer.epoch {
            Err(ErrorCode::PRODUCER_FENCED)
        } else if matches!(self.status, Status::Prepare(_)) {
            Err(ErrorCode::CONCURRENT_TRANSACTIONS)
        } else {
            Ok(())
        }
    }

    /// Adds partitions, which begins a transaction if none is open.
    pub(super) fn add(
        &self,
        producer: Producer,
        partitions: &[TopicPartition],
        protocol: Protocol,
        now: WallTime,
    ) -> Transition {
        self.admit(producer)?;
        let open = self.status == Status::Ongoing;
        if open && partitions.iter().all(|partition| self.partitions.contains(partition)) {
            return Ok(None);
        }
        let started = if open { self.started } else { now };
        let mut next = Self { status: Status::Ongoing, started, updated: now, protocol, ..self.clone() };
        next.partitions.extend(partitions.iter().cloned());
        Ok(Some(next))
    }

    /// EndTxn below version 5, where a retry looks just like the first attempt.
    pub(super) fn end_v1(&self, producer: Producer, outcome: Outcome, now: WallTime) -> Transition {
        if producer.id != self.producer.id {
            return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
        }
        if producer.epoch != self.producer.epoch {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        match self.status {
            Status::Ongoing => {
                let status = Status::Prepare(outcome);
                Ok(Some(Self { status, updated: now, protocol: Protocol::V1, ..self.clone() }))
            }
            Status::Empty | Status::Prepare(_) | Status::Complete(_) => self.end_again(outcome),
        }
    }

    /// EndTxn from version 5, where a retry is one epoch behind.
    pub(super) fn end_v2(
        &self,
        producer: Producer,
        outcome: Outcome,
        now: WallTime,
        ids: IdSource<'_>,
    ) -> Transition {
        let retry = if producer.id == self.producer.id {
            producer.epoch.known().is_some_and(|epoch| epoch.0.checked_add(1) == Some(self.producer.epoch.0))
        } else if self.succeeded(producer) && self.producer.epoch == ProducerEpoch::ZERO {
            true
        } else {
            return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING);
        };
        match self.status {
            Status::Prepare(_) | Status::Complete(_) if retry => self.end_again(outcome),
            Status::Prepare(_) => Err(ErrorCode::PRODUCER_FENCED),
            _ if producer != self.producer => Err(ErrorCode::PRODUCER_FENCED),
            // A client cannot know whether its failed write began a transaction, so it may always abort.
            status if status.is_idle() && outcome == Outcome::Commit => Err(ErrorCode::INVALID_TXN_STATE),
            Status::Empty | Status::Ongoing | Status::Complete(_) => {
                self.prepare_v2(outcome, now, ids).map(Some)
            }
        }
    }

    fn end_again(&self, outcome: Outcome) -> Transition {
        match self.status {
            Status::Complete(decided) if decided == outcome => Ok(None),
            Status::Prepare(decided) if decided == outcome => Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            Status::Empty | Status::Ongoing | Status::Prepare(_) | Status::Complete(_) => {
                Err(ErrorCode::INVALID_TXN_STATE)
            }
        }
    }

    /// Aborts at a higher epoch, so that the markers shut the producer out of every partition.
    ///
    /// Only version 2 remembers the epoch before, with which the producer can then recover.
    pub(super) fn fence(&self, rules: Rules, now: WallTime, ids: IdSource<'_>) -> Result<Self, ErrorCode> {
        match rules.own_protocol {
            Protocol::V2 => self.prepare_v2(Outcome::Abort, now, ids),
            Protocol::V1 => Ok(Self {
                producer: Producer::new(self.producer.id.0, self.producer.epoch.0.saturating_add(1)),
                last_epoch: None,
                status: Status::Prepare(Outcome::Abort),
                updated: now,
                protocol: Protocol::V1,
                ..self.clone()
            }),
        }
    }

    fn prepare_v2(&self, outcome: Outcome, now: WallTime, ids: IdSource<'_>) -> Result<Self, ErrorCode> {
        let Producer { id, epoch } = self.producer;
        Ok(Self {
            producer: Producer { id, epoch: epoch.next() },
            last_epoch: Some(epoch),
            previous_id: None,
            next_id: (epoch >= LAST_EPOCH).then(ids).transpose()?,
            status: Status::Prepare(outcome),
            started: if self.status.is_idle() { now } else { self.started },
            updated: now,
            protocol: Protocol::V2,
            ..self.clone()
        })
    }

    /// The state once every marker is written.
    pub(super) fn complete(&self, outcome: Outcome, now: WallTime) -> Self {
        Self {
            producer: self.successor(),
            previous_id: self.next_id.map(|_| self.producer.id).or(self.previous_id),
            next_id: None,
            status: Status::Complete(outcome),
            partitions: BTreeSet::new(),
            updated: now,
            ..*self
        }
    }

    pub(super) fn timeout_ms(&self) -> i32 {
        i32::try_from(self.timeout.as_millis()).unwrap_or(i32::MAX)
    }
}

/// Gathers partitions under their topics. Those of one topic must be neighbours, as they are in a set.
pub(super) fn by_topic(partitions: &BTreeSet<TopicPartition>) -> Vec<(&str, Vec<i32>)> {
    let mut topics: Vec<(&str, Vec<i32>)> = Vec::new();
    for partition in partitions {
        match topics.last_mut() {
            Some((topic, indexes)) if *topic == partition.topic.as_str() => indexes.push(partition.index.0),
            _ => topics.push((&partition.topic, vec![partition.index.0])),
        }
    }
    topics
}
