//! The last client of a run: it writes to every partition, and then reads each from its start.

use std::time::Duration;

use mootlog_base::TopicPartition;

use super::consumer::Consumer;
use super::producer::Producer;
use crate::actor::{Actor, Context, FetchOptions, Reply};
use crate::ledger::Fact;
use crate::plan::Payload;

#[derive(Debug)]
pub(crate) struct Auditor {
    /// The partitions still to audit. It works on the last.
    partitions: Vec<TopicPartition>,
    /// Whether to read as well.
    reads: bool,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    Writing(Box<Producer>),
    Reading(Box<Consumer>),
}

impl Auditor {
    pub(crate) fn new(partitions: Vec<TopicPartition>, reads: bool) -> Self {
        Self { partitions, reads, stage: Stage::Writing(Box::default()) }
    }

    fn client(&mut self) -> &mut dyn Actor {
        match &mut self.stage {
            Stage::Writing(producer) => producer.as_mut(),
            Stage::Reading(consumer) => consumer.as_mut(),
        }
    }

    fn next_partition(&mut self, cx: &mut Context<'_>) {
        self.partitions.pop();
        self.stage = Stage::Writing(Box::default());
        self.proceed(cx);
    }

    fn proceed(&mut self, cx: &mut Context<'_>) {
        let Some(partition) = self.partitions.last() else { return };
        // A deletion that was commanded before the end may be carried out after it.
        if cx.env.ledger.partition_named(partition).is_none() {
            return self.next_partition(cx);
        }
        match &mut self.stage {
            Stage::Writing(producer) if producer.acked > 0 && !self.reads => self.next_partition(cx),
            Stage::Writing(producer) if producer.acked > 0 => {
                cx.record(Fact::Auditing(partition.clone()));
                let options = FetchOptions { max_wait: Duration::from_millis(10), ..FetchOptions::default() };
                self.stage = Stage::Reading(Box::new(Consumer::new(partition.clone(), options)));
                self.client().start(cx);
            }
            Stage::Writing(producer) if producer.pending().is_none() => {
                producer.write(cx, partition, Payload::default())
            }
            Stage::Writing(_) => {}
            Stage::Reading(consumer) => {
                if let (Some(route), Some((start, position)), Some(latest)) =
                    (&consumer.route, consumer.read, consumer.latest)
                    && position >= latest
                {
                    cx.record(Fact::Audited(route.id, start, position));
                    self.next_partition(cx);
                }
            }
        }
    }
}

impl Actor for Auditor {
    fn start(&mut self, cx: &mut Context<'_>) {
        self.proceed(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        self.client().reply(cx, reply);
        self.proceed(cx);
    }

    fn timer(&mut self, cx: &mut Context<'_>, token: u64) {
        self.client().timer(cx, token);
        self.proceed(cx);
    }

    fn pending(&self) -> Option<String> {
        let verb = if matches!(self.stage, Stage::Writing(_)) { "write to" } else { "read all of" };
        self.partitions.last().map(|partition| format!("cannot {verb} {partition}"))
    }
}
