//! Records whose write failed under a fault, and that were never stored.
//!
//! They count as stored if anyone writes the same key and value to any topic: an application may send them again
//! itself, after a restart, or to a dead-letter topic.

use std::collections::BTreeMap;

use mootlog_base::{ErrorCode, PartitionId};

use super::Detector;
use crate::verdict::evidence::{
    Ask, Client, ClientKey, Context, Event, Exchange, Failure, Position, RANGE_BYTES, Reply, Role,
    fingerprints_of,
};
use crate::verdict::output::{Finding, FindingKind};

/// How many later records are searched for the failed ones. It takes decoding them, which must come to an end.
const SEARCHED_RECORDS: usize = 1_000_000;

#[derive(Debug, Default)]
pub(super) struct GaveUp {
    attempts: BTreeMap<(PartitionId, ClientKey), Attempts>,
    searched: usize,
    concluded: Vec<Finding>,
}

/// One client's failed writes to one partition.
#[derive(Debug)]
struct Attempts {
    last: Failure,
    /// By a hash of key and value, each with where it is if an attempt stored it.
    records: BTreeMap<u64, Option<Position>>,
    /// Whether no retry could have helped, or the application had no chance of one.
    is_hopeless: bool,
    /// For a transaction's records, whether it was committed without them.
    is_committed: Option<bool>,
    /// Whether a retry would have been taken: the client wrote other records, or left a healthy cluster.
    had_the_chance: bool,
    has_left: bool,
}

impl Detector for GaveUp {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        if let Event::WriteFailed { exchange, partition, failure, header, records, is_stored } = event {
            let key = (partition, failure.client.key());
            let has_cause =
                !failure.faults.is_empty() && (failure.reply.is_retriable() || exchange.rule.is_some());
            if failure.reply == Reply::Error(ErrorCode::DUPLICATE_SEQUENCE_NUMBER) {
                return self.strike_off(records.iter().map(|record| record.content));
            } else if records.is_empty() || !has_cause {
                return;
            }
            let mut known = self.attempts.remove(&key).map(|it| it.records).unwrap_or_default();
            for record in records {
                let place = known.entry(record.content).or_default();
                *place = is_stored.then_some(record.position).or(*place);
            }
            let attempts = Attempts {
                last: failure.clone(),
                records: known,
                is_hopeless: !failure.reply.is_retriable()
                    || exchange.rule.as_ref().is_some_and(|it| it.persists),
                is_committed: header.is_transactional().then_some(false),
                had_the_chance: false,
                has_left: false,
            };
            self.attempts.insert(key, attempts);
            self.searched = 0;
        } else if !self.attempts.is_empty() {
            self.follow(cx, event);
        }
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        self.concluded.clone()
    }

    fn pending(&self, cx: Context<'_>) -> Vec<Finding> {
        let over = self.attempts.iter().filter(|((id, _), attempts)| attempts.are_over(cx, *id));
        over.filter_map(|((id, _), attempts)| attempts.judge(cx, *id)).collect()
    }

    fn bytes(&self) -> usize {
        let attempts = self.attempts.values().map(|it| it.last.bytes() + it.records.len() * RANGE_BYTES);
        attempts.chain(self.concluded.iter().map(Finding::bytes)).sum()
    }
}

impl GaveUp {
    /// Sees what clients do while any failed records are missing.
    fn follow(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::Stored { write, log, .. } => {
                let records = fingerprints_of(log, &write.span);
                self.strike_off(records.iter().map(|record| record.content));
                self.searched += records.len();
                if self.searched > SEARCHED_RECORDS {
                    let attempts = std::mem::take(&mut self.attempts).into_iter();
                    let passed =
                        attempts.filter(|(_, it)| it.had_the_chance && it.is_committed != Some(false));
                    self.concluded.extend(passed.filter_map(|((id, _), attempts)| attempts.judge(cx, id)));
                }
            }
            Event::Answered(exchange) => self.answered(exchange),
            Event::Marker { producer, committed: false, .. } => {
                self.aborted(|it| it.producer == Some(producer))
            }
            Event::Closed { connection, by_client: true, .. } => {
                for ((id, _), it) in self
                    .attempts
                    .iter_mut()
                    .filter(|(_, it)| connection.may_be(&it.last.client, Role::Producer))
                {
                    it.had_the_chance = it.had_the_chance || cx.is_available(*id);
                    it.has_left = true;
                }
            }
            Event::Stopped(stop) => self
                .attempts
                .values_mut()
                .for_each(|it| it.is_hopeless |= stop.strikes(it.last.client.connection)),
            _ => {}
        }
    }

    fn answered(&mut self, exchange: &Exchange) {
        for (write, _) in exchange.acknowledged() {
            self.attempts
                .entry((write.partition, exchange.client.key()))
                .and_modify(|it| it.had_the_chance = true);
        }
        match exchange.ask {
            Ask::EndTransaction { commits: true, .. } if exchange.reply == Reply::Ok => {
                let own = self
                    .attempts
                    .values_mut()
                    .filter(|it| it.last.client.producer == exchange.client.producer);
                own.for_each(|it| it.is_committed = Some(true));
            }
            Ask::EndTransaction { commits: false, .. } => {
                self.aborted(|it| it.producer == exchange.client.producer)
            }
            Ask::InitProducer { .. } => self.aborted(|it| it.name == exchange.client.name),
            _ => {}
        }
    }

    /// Forgets the failed records of these clients' transactions, which nobody expects to be stored any more.
    fn aborted(&mut self, is_owner: impl Fn(&Client) -> bool) {
        self.attempts.retain(|_, it| it.is_committed != Some(false) || !is_owner(&it.last.client));
    }

    fn strike_off(&mut self, contents: impl Iterator<Item = u64> + Clone) {
        self.attempts.retain(|_, attempts| {
            contents.clone().for_each(|content| _ = attempts.records.remove(&content));
            !attempts.records.is_empty()
        });
    }
}

impl Attempts {
    /// Whether the client is past retrying.
    fn are_over(&self, cx: Context<'_>, id: PartitionId) -> bool {
        let is_connected = || cx.connections.of(&self.last.client, Role::Producer).next().is_some();
        self.is_committed.unwrap_or_else(|| {
            let has_waited = || cx.has_outwaited(id, self.last.client_time).is_some();
            if self.has_left {
                self.had_the_chance && (!is_connected() || has_waited())
            } else {
                has_waited()
            }
        })
    }

    fn judge(&self, cx: Context<'_>, id: PartitionId) -> Option<Finding> {
        let missing =
            self.records.values().filter(|place| place.is_none_or(|it| !cx.partitions.is_kept(id, it)));
        let count = Some(missing.count() as u64).filter(|count| *count > 0)?;
        let next = match (self.is_committed, self.has_left) {
            (Some(_), _) => "committed its transaction",
            (None, true) => "left",
            (None, false) => "went on",
        };
        let Failure { client, reply, faults, at, .. } = &self.last;
        let evidence = format!("its last attempt {reply}, and it {next} without sending them again");
        let prevention = match reply.is_retriable() {
            true => {
                "retry until the cluster heals (retries, delivery.timeout.ms), flush before closing, and act on every failed delivery"
            }
            false => {
                "no client library retries this error, so check each delivery's result and resend, set aside or fail"
            }
        };
        let finding =
            cx.finding(FindingKind::GaveUp, client, id, *at).explained(evidence, faults, prevention);
        Some(Finding { count, unavoidable: self.is_hopeless, ..finding })
    }
}
