//! A transactional id's state, and what each request makes of it (KIP-98, KIP-360, KIP-890).

use std::collections::BTreeSet;
use std::time::Duration;

use mootlog_base::{ErrorCode, Offset, TopicPartition, WallTime};
use mootlog_storage::Batch;

use crate::models::coordinators::fields::Fields;

/// The last epoch that a producer is given. The next is for the markers that fence it.
const LAST_EPOCH: i16 = i16::MAX - 1;

/// A producer id and an epoch.
pub(super) type Producer = (i64, i16);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct State {
    pub(super) producer: Producer,
    /// The ids before and after this one, when a producer's epochs run out.
    previous_id: Option<i64>,
    next_id: Option<i64>,
    pub(super) timeout: Duration,
    pub(super) status: Status,
    pub(super) partitions: BTreeSet<TopicPartition>,
    pub(super) started: WallTime,
    pub(super) updated: WallTime,
}

/// Each end comes with whether it is a commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Status {
    Empty,
    Ongoing,
    Prepare(bool),
    Complete(bool),
}

/// One record of the log. An id that has expired has no state.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) id: String,
    pub(super) end: Offset,
    pub(super) state: Option<State>,
}

pub(super) fn read(batch: &Batch) -> impl Iterator<Item = Record> {
    batch.records().unwrap_or_default().into_iter().filter_map(|record| {
        let mut key = Fields(record.key?);
        let id = key.number(2).and_then(|_| key.text())?;
        Some(Record { id, end: record.offset.next(), state: record.value.map(Fields).and_then(read_state) })
    })
}

fn read_state(mut value: Fields) -> Option<State> {
    use Status::*;
    let (version, producer) = (value.number(2)?, (value.number(8)?, value.number(2)? as i16));
    let timeout = Duration::from_millis(value.number(4)?.try_into().ok()?);
    let statuses = [Empty, Ongoing, Prepare(true), Prepare(false), Complete(true), Complete(false)];
    let status = *statuses.get(value.number(1)? as usize)?;
    let partitions = value
        .partitions(version > 0, |it| if version > 0 { it.compact_text() } else { it.text() })?
        .into_iter()
        .map(|it| TopicPartition::new(it.0, it.1));
    let (updated, started, mut ids) = (WallTime(value.number(8)?), WallTime(value.number(8)?), [None; 2]);
    for _ in 0..value.varint().unwrap_or(0) {
        let (tag, length) = (value.varint()?, value.varint()?);
        let number = value.number(length)?;
        ids.get_mut(tag).into_iter().for_each(|id| *id = Some(number));
    }
    let ([previous_id, next_id], partitions) = (ids, partitions.collect());
    Some(State { producer, previous_id, next_id, timeout, status, partitions, started, updated })
}

#[derive(Debug)]
pub(super) enum Question {
    Init {
        claim: Option<Producer>,
        timeout: Duration,
    },
    Add(Producer, Vec<TopicPartition>),
    /// With whether it commits, and whether it raises the epoch.
    End {
        producer: Producer,
        commits: bool,
        is_second_protocol: bool,
    },
}

/// What the coordinator knows besides the id's state.
#[derive(Clone, Copy, Debug)]
pub(super) struct Circumstances {
    pub(super) now: WallTime,
    /// The epoch from which the present one was raised, with which a repeated InitProducerId comes.
    pub(super) last_epoch: Option<i16>,
    /// What it would pick for a new producer.
    pub(super) new_producer: Producer,
    /// Whether `transaction.version` is 2, and whether its release is 4.0 or later.
    pub(super) has_second_protocol: bool,
    pub(super) clears_start_time: bool,
}

#[derive(Debug)]
pub(super) struct Decision {
    pub(super) answer: Result<Producer, ErrorCode>,
    /// The state that must commit first, with its last epoch.
    pub(super) next: Option<(State, Option<i16>)>,
}

pub(super) fn decide(
    state: Option<&State>,
    question: &Question,
    cx: Circumstances,
) -> Result<Decision, ErrorCode> {
    let next = match (state, question) {
        (None, &Question::Init { timeout, .. }) => {
            let (producer, status, partitions) = (cx.new_producer, Status::Empty, BTreeSet::new());
            let (previous_id, next_id, started, updated) = (None, None, WallTime::NONE, cx.now);
            Some((
                State { producer, previous_id, next_id, timeout, status, partitions, started, updated },
                None,
            ))
        }
        (None, _) => return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING),
        (Some(state), &Question::Init { claim, timeout }) => Some(state.init(claim, timeout, cx)?),
        (Some(state), Question::Add(producer, partitions)) => state.add(*producer, partitions, cx)?,
        (Some(state), &Question::End { producer, commits, is_second_protocol: false }) => {
            state.end(producer, commits, cx)?
        }
        (Some(state), &Question::End { producer, commits, .. }) => {
            state.end_and_raise(producer, commits, cx)?
        }
    };
    let answer = match (next.as_ref().map(|next| &next.0).or(state), question) {
        // The open transaction is aborted, and the producer must ask again.
        (Some(State { status: Status::Prepare(_), .. }), Question::Init { .. }) | (None, _) => {
            Err(ErrorCode::CONCURRENT_TRANSACTIONS)
        }
        (Some(state), _) => Ok(state.next_id.map_or(state.producer, |id| (id, 0))),
    };
    Ok(Decision { answer, next })
}

type Next = (State, Option<i16>);

impl State {
    pub(super) fn is_idle(&self) -> bool {
        matches!(self.status, Status::Empty | Status::Complete(_))
    }

    /// The producer that a step into this state may have made up.
    pub(super) fn newest_producer(&self) -> Producer {
        self.next_id.map_or(self.producer, |id| (id, 0))
    }

    fn replaces(&self, (id, epoch): Producer) -> bool {
        self.previous_id == Some(id) && epoch >= LAST_EPOCH
    }

    fn init(&self, claim: Option<Producer>, timeout: Duration, cx: Circumstances) -> Result<Next, ErrorCode> {
        let ((id, epoch), claimed) = (self.producer, claim.map(|claim| claim.1));
        let started = if cx.clears_start_time { WallTime::NONE } else { self.started };
        let idle = Self { timeout, status: Status::Empty, started, updated: cx.now, ..self.clone() };
        match self.status {
            _ if claim.is_some_and(|claim| claim.0 != id && !self.replaces(claim)) => {
                Err(ErrorCode::PRODUCER_FENCED)
            }
            Status::Prepare(_) => Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            Status::Ongoing => Ok(self.fenced(cx)),
            _ if claimed.is_some_and(|claimed| claimed != epoch) => {
                if claimed == cx.last_epoch {
                    Ok((idle, claimed))
                } else {
                    Err(ErrorCode::PRODUCER_FENCED)
                }
            }
            _ if epoch >= LAST_EPOCH => {
                Ok((Self { producer: (cx.new_producer.0, 0), previous_id: Some(id), ..idle }, claimed))
            }
            _ => Ok((Self { producer: (id, epoch + 1), previous_id: None, ..idle }, claimed)),
        }
    }

    fn check_producer(&self, (id, epoch): Producer) -> Result<(), ErrorCode> {
        match self.producer {
            (own, _) if own != id => Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING),
            (_, own) if own != epoch => Err(ErrorCode::PRODUCER_FENCED),
            _ => Ok(()),
        }
    }

    /// Whether a producer may write to a partition that it says it has added.
    pub(super) fn verify(
        &self,
        producer: Producer,
        partition: &TopicPartition,
        not_added: ErrorCode,
    ) -> ErrorCode {
        self.check_producer(producer).err().unwrap_or(match self.status {
            Status::Prepare(_) => ErrorCode::CONCURRENT_TRANSACTIONS,
            Status::Ongoing if self.partitions.contains(partition) => ErrorCode::NONE,
            Status::Empty | Status::Ongoing | Status::Complete(_) => not_added,
        })
    }

    fn add(
        &self,
        producer: Producer,
        added: &[TopicPartition],
        cx: Circumstances,
    ) -> Result<Option<Next>, ErrorCode> {
        self.check_producer(producer)?;
        let started = match self.status {
            Status::Prepare(_) => return Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            Status::Ongoing if added.iter().all(|it| self.partitions.contains(it)) => return Ok(None),
            Status::Ongoing => self.started,
            Status::Empty | Status::Complete(_) => cx.now,
        };
        let partitions = self.partitions.iter().chain(added).cloned().collect();
        Ok(Some((
            Self { status: Status::Ongoing, partitions, started, updated: cx.now, ..self.clone() },
            cx.last_epoch,
        )))
    }

    fn end(&self, producer: Producer, commits: bool, cx: Circumstances) -> Result<Option<Next>, ErrorCode> {
        self.check_producer(producer)?;
        if self.status != Status::Ongoing {
            return self.end_again(commits);
        }
        Ok(Some((Self { status: Status::Prepare(commits), updated: cx.now, ..self.clone() }, cx.last_epoch)))
    }

    /// Each end raises the epoch, so a repeated one is an epoch behind, or has the id before this one.
    fn end_and_raise(
        &self,
        producer: Producer,
        commits: bool,
        cx: Circumstances,
    ) -> Result<Option<Next>, ErrorCode> {
        let is_repeat = match self.producer {
            (id, epoch) if id == producer.0 => producer.1 >= 0 && producer.1 == epoch - 1,
            (_, 0) if self.replaces(producer) => true,
            _ => return Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING),
        };
        match self.status {
            Status::Prepare(_) | Status::Complete(_) if is_repeat => self.end_again(commits),
            Status::Prepare(_) => Err(ErrorCode::PRODUCER_FENCED),
            _ if producer != self.producer => Err(ErrorCode::PRODUCER_FENCED),
            Status::Empty | Status::Complete(_) if commits => Err(ErrorCode::INVALID_TXN_STATE),
            Status::Empty | Status::Ongoing | Status::Complete(_) => {
                Ok(Some(self.prepare_and_raise(commits, cx)))
            }
        }
    }

    fn end_again(&self, commits: bool) -> Result<Option<Next>, ErrorCode> {
        match self.status {
            status if status == Status::Complete(commits) => Ok(None),
            status if status == Status::Prepare(commits) => Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            _ => Err(ErrorCode::INVALID_TXN_STATE),
        }
    }

    /// The coordinator's own abort. Only under the second protocol can the producer recover from it.
    pub(super) fn fenced(&self, cx: Circumstances) -> Next {
        if cx.has_second_protocol {
            return self.prepare_and_raise(false, cx);
        }
        let producer = (self.producer.0, self.producer.1.saturating_add(1));
        (Self { producer, status: Status::Prepare(false), updated: cx.now, ..self.clone() }, None)
    }

    fn prepare_and_raise(&self, commits: bool, cx: Circumstances) -> Next {
        let (id, epoch) = self.producer;
        let next = Self {
            producer: (id, epoch.saturating_add(1)),
            previous_id: None,
            next_id: (epoch >= LAST_EPOCH).then_some(cx.new_producer.0),
            status: Status::Prepare(commits),
            started: if self.is_idle() { cx.now } else { self.started },
            updated: cx.now,
            ..self.clone()
        };
        (next, Some(epoch))
    }

    pub(super) fn completed(&self, commits: bool, now: WallTime) -> Self {
        Self {
            producer: self.newest_producer(),
            previous_id: self.next_id.and(Some(self.producer.0)).or(self.previous_id),
            next_id: None,
            status: Status::Complete(commits),
            partitions: BTreeSet::new(),
            updated: now,
            ..self.clone()
        }
    }
}
