//! The simulator finds a real bug in a change-data connector: Debezium's DBZ-8594.
//!
//! The connector turns one source transaction into several records. A change of a row's key, for one, is a
//! delete, a tombstone and a create. Each record carries a source position, which is stored once the record is
//! acknowledged, and a restart resumes there. If every record carries the position *after* its transaction, a
//! crash between two of them loses the rest for good.
//!
//! `cargo run --example connector` shows the loss, shrunk, and then tries the corrected connector.

use std::time::Duration;

use mootlog::simulation::{
    Acks, Actor, Aftermath, BatchBuilder, Context, Fault, Reply, Router, Simulation, SimulationBuilder,
    SimulationError, TopicPartition,
};

/// A record's key and value. One without a value is a tombstone.
type Change = (&'static str, Option<&'static str>);

/// The database's log of transactions. A position is a number of transactions.
const SOURCE: &[&[Change]] = &[
    &[("ada", Some("create"))],
    &[("ada", Some("delete")), ("ada", None), ("lovelace", Some("create"))],
    &[("lovelace", Some("update"))],
];
const TOPIC: &str = "customers";
const POSITION: &str = "position";
const RETRY: Duration = Duration::from_millis(100);

/// Which position a record carries.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Resume {
    /// The bug: the one after its transaction.
    AfterAnyRecord,
    /// The one before its transaction, unless it is that transaction's last record.
    AfterLastRecord,
}

struct Connector {
    resume: Resume,
    router: Router,
    /// The record in hand: its transaction, and its place within that.
    transaction: usize,
    place: usize,
    sending: bool,
}

impl Connector {
    fn new(resume: Resume) -> Self {
        Self { resume, router: Router::default(), transaction: 0, place: 0, sending: false }
    }

    fn send(&mut self, cx: &mut Context<'_>) {
        let Some(changes) = SOURCE.get(self.transaction).filter(|_| !self.sending) else { return };
        let Some(route) = self.router.route(cx, &TopicPartition::new(TOPIC, 0)) else {
            return cx.set_timer(RETRY, 0);
        };
        let (key, value) = changes[self.place];
        let batch = BatchBuilder::new().record(cx.now().wall, Some(key.as_bytes()), value.map(str::as_bytes));
        cx.produce(&route, batch.build(), Acks::All, Duration::from_secs(1));
        self.sending = true;
    }

    fn acknowledged(&mut self, cx: &mut Context<'_>) {
        let changes = SOURCE[self.transaction];
        let last = self.place + 1 == changes.len();
        let position = self.transaction + usize::from(last || self.resume == Resume::AfterAnyRecord);
        cx.store(POSITION, position.to_string());
        cx.say(format_args!("wrote {}, stored position {position}", describe(changes[self.place])));
        (self.transaction, self.place) =
            if last { (self.transaction + 1, 0) } else { (self.transaction, self.place + 1) };
    }
}

impl Actor for Connector {
    fn start(&mut self, cx: &mut Context<'_>) {
        let stored = cx.stored(POSITION).and_then(|bytes| str::from_utf8(bytes).ok()?.parse().ok());
        self.transaction = stored.unwrap_or(0);
        cx.say(format_args!("starts at position {}", self.transaction));
        self.send(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        if !self.router.take(&reply) {
            self.sending = false;
            if reply.produced().is_ok() {
                self.acknowledged(cx);
            } else {
                self.router.forget(&TopicPartition::new(TOPIC, 0));
                return cx.set_timer(RETRY, 0);
            }
        }
        self.send(cx);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _token: u64) {
        self.send(cx);
    }

    fn pending(&self) -> Option<String> {
        (self.transaction < SOURCE.len()).then(|| format!("is at position {}", self.transaction))
    }
}

fn describe((key, value): Change) -> String {
    format!("{} of {key}", value.unwrap_or("tombstone"))
}

/// Every change is in the topic, in the source's order. Repeats are allowed.
fn nothing_is_lost(end: &Aftermath<'_>) -> Result<(), String> {
    let mut records = end.records(TOPIC, 0).into_iter();
    for (key, value) in SOURCE.concat() {
        let wanted = (Some(key.as_bytes()), value.map(str::as_bytes));
        if !records.any(|record| (record.key.as_deref(), record.value.as_deref()) == wanted) {
            return Err(format!("the {} never reached the topic", describe((key, value))));
        }
    }
    Ok(())
}

/// The bug is the connector's own, so one broker will do, which makes a seed cheap.
fn test_of(resume: Resume) -> SimulationBuilder {
    Simulation::builder()
        .brokers(1)
        .topic(TOPIC, 1, 1)
        .faults([Fault::ActorCrash, Fault::LostReplies])
        .actor("connector", move || Connector::new(resume))
        .duration(Duration::from_millis(50))
        .check("lost-change", nothing_is_lost)
}

fn main() -> Result<(), SimulationError> {
    for resume in [Resume::AfterAnyRecord, Resume::AfterLastRecord] {
        match test_of(resume).search(0..1000)? {
            Some(counterexample) => println!("{resume:?} fails on {counterexample}"),
            None => println!("{resume:?} passes 1,000 seeds"),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_crash_inside_a_transaction_loses_its_rest() {
        let faulty = test_of(Resume::AfterAnyRecord);
        let found = faulty.search(0..1000).unwrap().expect("some seed loses a change");
        assert_eq!((found.failure.checker.as_str(), found.steps), ("lost-change", 1), "{found}");
        assert!(
            found.scenario.contains("crash connector") && found.scenario.contains("brokers=1"),
            "{found}"
        );

        let again = faulty.play(&found.scenario).unwrap();
        assert_eq!((again.outcome.failure, again.mismatch), (Some(found.failure), None));
        assert_eq!(test_of(Resume::AfterLastRecord).play(&found.scenario).unwrap().outcome.failure, None);
    }

    #[test]
    fn the_corrected_connector_passes_ten_thousand_seeds() {
        let corrected = &test_of(Resume::AfterLastRecord);
        std::thread::scope(|scope| {
            for first in (0..10_000).step_by(1250) {
                scope.spawn(move || corrected.assert_passes(first..first + 1250));
            }
        });
    }
}
