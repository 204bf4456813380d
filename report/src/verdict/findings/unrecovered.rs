//! The last request of each client that a fault failed, if none like it has succeeded since.
//!
//! That is nothing against a client, which may have been done. But if its test fails or hangs, this is the likely reason.

use std::collections::BTreeMap;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, PartitionId};

use super::Detector;
use crate::verdict::evidence::{Ask, Context, Event, Exchange, Failure, Reply};
use crate::verdict::output::{Finding, FindingKind};

#[derive(Debug, Default)]
pub(super) struct Unrecovered {
    /// By `client.id`, since a client comes back on new connections and as a new producer.
    setbacks: BTreeMap<StrBytes, BTreeMap<Step, Setback>>,
}

/// The requests of which any one shows, by succeeding, that the client has got past the failure of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Write,
    Commit,
    Membership,
    Transaction,
    /// A request of this API, which changes nothing.
    Read(&'static str),
}

#[derive(Debug)]
struct Setback {
    first: Failure,
    api: &'static str,
    partition: PartitionId,
    attempts: u64,
    /// When the last attempt failed, on the client's clock.
    last: MonoTime,
}

impl Detector for Unrecovered {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        if let Event::Answered(exchange) = event
            && let Some(step) = Step::of(exchange)
        {
            match exchange.failure() {
                None => self.succeeded(&exchange.client.name, step),
                // A client that closes leaves its last fetch unanswered.
                Some(_) if exchange.is_abandoned && exchange.rule.is_none() => {}
                Some(reply) => self.failed(cx, exchange, step, reply),
            }
        }
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        Vec::new()
    }

    fn pending(&self, cx: Context<'_>) -> Vec<Finding> {
        let latest = self.setbacks.values().filter_map(|steps| steps.iter().max_by_key(|(_, it)| it.last));
        latest.map(|(step, setback)| setback.judge(cx, *step)).collect()
    }

    fn bytes(&self) -> usize {
        self.setbacks.values().flat_map(BTreeMap::values).map(|it| it.first.bytes()).sum()
    }
}

impl Unrecovered {
    fn succeeded(&mut self, client: &StrBytes, step: Step) {
        if let Some(steps) = self.setbacks.get_mut(client)
            && steps.remove(&step).is_some()
            && steps.is_empty()
        {
            self.setbacks.remove(client);
        }
    }

    fn failed(&mut self, cx: Context<'_>, exchange: &Exchange, step: Step, reply: Reply) {
        let (name, last) = (&exchange.client.name, cx.client_time());
        if let Some(setback) = self.setbacks.get_mut(name).and_then(|steps| steps.get_mut(&step)) {
            (setback.attempts, setback.last) = (setback.attempts + 1, last);
        } else if let Some(partition) = cx.subject(exchange) {
            let first = cx.failure_heard_late(exchange, partition, reply);
            if !first.faults.is_empty() {
                let setback = Setback { first, api: exchange.api, partition, attempts: 1, last };
                self.setbacks.entry(name.clone()).or_default().insert(step, setback);
            }
        }
    }
}

impl Step {
    /// None for a request that a client may well send only once, whatever comes of it.
    fn of(exchange: &Exchange) -> Option<Self> {
        Some(match &exchange.ask {
            Ask::Produce { transactional_id: None, .. } => Self::Write,
            Ask::Commit { transactional_id: None, .. } => Self::Commit,
            Ask::Join { .. } | Ask::Heartbeat { .. } => Self::Membership,
            Ask::Produce { .. }
            | Ask::Commit { .. }
            | Ask::InitProducer { .. }
            | Ask::AddToTransaction { .. }
            | Ask::EndTransaction { .. } => Self::Transaction,
            Ask::Fetch { .. } | Ask::Share { .. } | Ask::FetchOffsets { .. } | Ask::Other => {
                Self::Read(exchange.api)
            }
            Ask::Leave { .. } => return None,
        })
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Write => "send again until the cluster heals, and act on every failed delivery",
            Self::Commit => "catch a failed commit and poll on, since its records will come again",
            Self::Membership => {
                "keep polling, which joins the group again, and restart the consumer if its loop ends; see if a newer client library mends it"
            }
            Self::Transaction => {
                "retry a call that fails with a retriable error; after any other, abort or replace the producer, and go back to the committed offsets"
            }
            Self::Read(_) => {
                "catch the error and ask again until the cluster heals; see if a newer client library does that by itself"
            }
        }
    }
}

impl Setback {
    fn judge(&self, cx: Context<'_>, step: Step) -> Finding {
        let Failure { client, reply, faults, at, client_time, .. } = &self.first;
        let next = match self.attempts - 1 {
            0 => "it did not try again".to_owned(),
            more => {
                let lasted = (self.last - *client_time).as_secs_f64();
                format!("it tried {more} more in {lasted:.1}s, of which none succeeded")
            }
        };
        let evidence = format!("its {} {reply}, and {next}", self.api);
        cx.finding(FindingKind::Unrecovered, client, self.partition, *at).explained(
            evidence,
            faults,
            step.advice(),
        )
    }
}
