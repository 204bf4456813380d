//! A member of a group that copies one topic to another, and commits its offsets in the same transactions.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use mootlog_base::{Offset, PartitionId, ProducerId};
use mootlog_protocol::settings::keys;

use super::feed::Feed;
use super::producer::{Options, Producer, Work};
use crate::actor::{Actor, Context, Reply, Router};
use crate::clients::group::asking::Asking;
use crate::clients::group::{Session, Subscription, Topic};
use crate::engine::Simulation;
use crate::ledger::{Fact, Intent, TransactionFact};
use crate::outcome::SimulationError;
use crate::plan::NewCopier;

/// Small enough that a backlog makes several transactions.
const MAX_BYTES: i32 = 600;

#[derive(Debug)]
pub(in crate::clients) struct Copier {
    pub(in crate::clients) session: Session,
    producer: Producer,
    pacing: Pacing,
    begun: u64,
    router: Router,
    /// Asks for the offsets of the assignment with this number.
    asking: Asking<u64>,
    /// The assignment whose committed offsets the sources started from, unless they must be read again.
    resumed: Option<u64>,
    sources: Vec<Source>,
}

#[derive(Clone, Copy, Debug)]
struct Pacing {
    /// The longest that a transaction stays open after its last write.
    linger: Duration,
    /// It aborts its first transaction, and then one in so many. A random choice would change as a plan shrinks.
    abort: Option<u64>,
}

#[derive(Debug)]
struct Source {
    feed: Feed,
    /// Where the input that is in no transaction yet begins, and the offsets of its records.
    start: Offset,
    records: Vec<Offset>,
    /// The start as the checkers last heard of it.
    told: Option<Offset>,
}

pub(crate) fn spawn(simulation: &mut Simulation, new: &NewCopier) -> Result<(), SimulationError> {
    let NewCopier { name, from, to, .. } = new;
    let (id, is_old) = (new.id.as_ref().unwrap_or(name), new.version.is_some_and(|it| it.0 == 1));
    let timeout = new.timeout.map_or(Duration::from_secs(10), |it| it.0).max(Duration::from_millis(1));
    let pacing = Pacing { linger: new.linger.unwrap_or_default().0, abort: new.abort.map(|it| it.0) };
    let (input, output) = (Topic::named(simulation, from)?, Topic::named(simulation, to)?);
    let subscription = Subscription::new(simulation, format!("{from}-to-{to}"), input, new.membership);
    let longest = simulation.world().config().settings.get(keys::TRANSACTION_MAX_TIMEOUT);
    if timeout > longest {
        return Err(SimulationError::Refused(format!("the timeout may be {longest:?} at most")));
    }
    let options = Options { id: id.as_str().into(), output, is_old, timeout };
    simulation.spawn_client(name, move || Copier {
        session: Session::new(subscription.clone()),
        producer: Producer::new(options.clone()),
        pacing,
        begun: 0,
        router: Router::default(),
        asking: Asking::default(),
        resumed: None,
        sources: Vec::new(),
    })
}

impl Copier {
    fn pump(&mut self, cx: &mut Context<'_>) {
        if let Some(producer) = self.producer.ready() {
            if std::mem::take(&mut self.producer.has_failed)
                || self.resumed != Some(self.session.assignment_number())
            {
                self.resume(cx);
            } else {
                self.copy(cx, producer);
            }
        }
        self.producer.pump(cx, &mut self.session);
        self.session.pump(cx);
    }

    /// Asks for the group's committed offsets.
    fn resume(&mut self, cx: &mut Context<'_>) {
        (self.resumed, self.sources) = (None, Vec::new());
        if self.session.held().is_empty() || !self.asking.is_free(cx) {
            return;
        }
        let Some(broker) = self.session.coordinator(cx) else { return };
        // A deposed coordinator still answers with its old offsets, as Kafka's does. A new member needs a write to
        // commit, and so proves that its coordinator has all that came before.
        if self.session.has_moved() {
            return self.session.start_afresh(cx);
        }
        self.session.fetch_offsets(cx, broker, &mut self.asking, self.session.assignment_number());
    }

    fn copy(&mut self, cx: &mut Context<'_>, producer: ProducerId) {
        let group = &self.session.subscription.group;
        for source in self.sources.iter_mut().filter(|source| source.told != Some(source.start)) {
            source.told = Some(source.start);
            cx.record(Fact::Transaction(TransactionFact::Reached(
                group.clone(),
                source.feed.partition,
                source.start,
            )));
        }
        if self.sources.iter().any(|source| source.start < source.feed.position) {
            self.begin(cx, producer);
        }
        for source in &mut self.sources {
            source.feed.ask(cx, &mut self.router, &self.session.subscription.topic, MAX_BYTES);
        }
    }

    fn begin(&mut self, cx: &mut Context<'_>, producer: ProducerId) {
        let tag = cx.env.ledger.history.transactions.next_tag();
        let (outputs, mut inputs) = (&self.producer.options.output.partitions, Vec::new());
        let mut copies = BTreeMap::<PartitionId, Vec<Bytes>>::new();
        for Source { feed, start, records, .. } in
            self.sources.iter_mut().filter(|it| it.start < it.feed.position)
        {
            for offset in records.drain(..) {
                let value = format!("{tag}{}@{offset}", feed.partition.index);
                copies.entry(outputs[offset.0 as usize % outputs.len()]).or_default().push(value.into());
            }
            inputs.push((feed.partition, std::mem::replace(start, feed.position)..feed.position));
        }
        let offsets = inputs.iter().map(|(partition, range)| (*partition, range.end)).collect();
        let (id, group) = (self.producer.options.id.clone(), self.session.subscription.group.clone());
        cx.record(Fact::Transaction(TransactionFact::Began(tag, Intent { id, producer, group, inputs })));
        let linger = cx.rng().duration(Duration::ZERO..=self.pacing.linger);
        let commit = !self.pacing.abort.is_some_and(|period| self.begun.is_multiple_of(period));
        self.begun += 1;
        self.producer.begin(
            cx,
            Work {
                tag,
                copies,
                offsets,
                assignment_number: self.session.assignment_number(),
                linger,
                commit,
            },
        );
    }

    fn take_offsets(&mut self, cx: &mut Context<'_>, assignment_number: u64, reply: &Reply) {
        let source =
            |(id, start)| Source { feed: Feed::new(id, start), start, records: Vec::new(), told: None };
        match self.session.fetched_offsets(cx, reply) {
            Ok(offsets) => {
                (self.resumed, self.sources) =
                    (Some(assignment_number), offsets.into_iter().map(source).collect())
            }
            Err(code) => {
                self.session.heed(code);
                self.asking.back_off(cx);
            }
        }
    }
}

impl Actor for Copier {
    fn start(&mut self, cx: &mut Context<'_>) {
        let Subscription { group, topic, .. } = &self.session.subscription;
        for id in &topic.partitions {
            cx.record(Fact::Transaction(TransactionFact::Reached(group.clone(), *id, Offset::ZERO)));
        }
        self.session.start_afresh(cx);
        self.pump(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        self.session.take(cx, &reply);
        self.producer.take(cx, &mut self.session, &reply);
        self.router.take(&reply);
        if let Some((assignment_number, _)) = self.asking.take(cx, &reply) {
            self.take_offsets(cx, assignment_number, &reply);
        }
        for Source { feed, start, records, .. } in &mut self.sources {
            let was_lost = feed.is_lost();
            let read = feed.take(cx, &mut self.router, &self.session.subscription.topic, &reply);
            records.extend(read.iter().map(|record| record.offset));
            if was_lost && *start < feed.position {
                let (group, gone) = (self.session.subscription.group.clone(), *start..feed.position);
                cx.record(Fact::Transaction(TransactionFact::FoundDeleted(group, feed.partition, gone)));
                *start = feed.position;
            }
        }
        self.pump(cx);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        self.pump(cx);
    }

    fn wind_down(&mut self, cx: &mut Context<'_>) {
        self.pacing = Pacing { linger: Duration::ZERO, abort: None };
        self.session.wind_down();
        self.pump(cx);
    }
}
