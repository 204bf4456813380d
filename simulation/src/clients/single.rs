//! Requests that a scenario sends once, to the broker that it names, and whose answers it prints.

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{LeaderEpoch, NodeId, Offset, PartitionId, ProducerEpoch, ProducerId, TopicPartition};
use mootlog_storage::BatchBuilder;

use super::was_not_appended;
use crate::actor::{Actor, Context, FetchOptions, Reply, RequestId, Route};
use crate::engine::Simulation;
use crate::ledger::{Fact, Fate, Poll, Write, WriteId};
use crate::outcome::SimulationError;
use crate::plan::{Acks, Fetch, Produce};

const NAME: &str = "client";
/// How many values of a fetch are printed.
const SHOWN: usize = 8;

#[derive(Debug, Default)]
struct Client {
    asked: BTreeMap<RequestId, (Route, Question)>,
}

#[derive(Clone, Copy, Debug)]
enum Question {
    Produce(WriteId),
    Fetch(Offset),
    Latest,
}

/// The partition that a request is for, and where it goes if not to the leader.
#[derive(Clone, Debug)]
struct Destination<'a> {
    partition: &'a TopicPartition,
    broker: Option<NodeId>,
    epoch: Option<i32>,
}

impl Destination<'_> {
    /// A request for the leader names the leader's epoch; one for a given broker names none unless told to.
    fn ask(
        &self,
        simulation: &mut Simulation,
        send: impl FnOnce(&mut Context<'_>, &Route) -> Option<(RequestId, Question)>,
    ) -> Result<(), SimulationError> {
        let name = self.partition;
        let partition = simulation.known_partition(name)?;
        let broker = self.broker.or(partition.state().leader);
        let broker = broker.ok_or_else(|| SimulationError::Refused(format!("{name} has no leader")))?;
        let known_epoch =
            if self.broker.is_none() { partition.state().leader_epoch } else { LeaderEpoch::NONE };
        let leader_epoch = self.epoch.map_or(known_epoch, LeaderEpoch);
        let mut route = Route {
            topic: name.topic.clone(),
            id: partition.id(),
            broker,
            leader_epoch,
            lane: 0,
            listener: 0,
        };
        _ = simulation.spawn_client(NAME, Client::default);
        simulation.tell(NAME, |client: &mut Client, cx| {
            // No request waits behind another.
            route.lane = client.asked.values().map(|(route, _)| route.lane + 1).max().unwrap_or(0);
            client.asked.extend(send(cx, &route).map(|(request, question)| (request, (route, question))));
        })
    }
}

pub(crate) fn produce(simulation: &mut Simulation, request: &Produce) -> Result<(), SimulationError> {
    let (acks, producer) = (request.acks.unwrap_or(Acks::All), request.producer_id.map(ProducerId));
    let timeout = request.timeout.map_or(Duration::from_secs(30), |it| it.0);
    Destination { partition: &request.partition, broker: request.to, epoch: None }.ask(
        simulation,
        |cx, route| {
            let mut batch = BatchBuilder::new().codec(request.codec.unwrap_or_default());
            if let Some(producer) = producer {
                batch = batch.producer(producer, ProducerEpoch::ZERO, request.sequence.unwrap_or(0));
            }
            let values = request.payload.fill(&mut batch, cx);
            let (write, mut batch) = (cx.begin_write(Write::new(values, acks, producer)), batch.build_mut());
            cx.record(Fact::Sent(write));
            if request.damaged {
                // A bit of the first timestamp, which only the checksum protects.
                batch[34] ^= 1;
                cx.record(Fact::Ended(write, Fate::Failed));
            }
            let request = cx.produce(route, batch.freeze(), acks, timeout);
            (acks != Acks::None).then_some((request, Question::Produce(write)))
        },
    )
}

pub(crate) fn fetch(simulation: &mut Simulation, request: &Fetch) -> Result<(), SimulationError> {
    let offset = request.offset.unwrap_or_default();
    let options = FetchOptions {
        max_wait: request.wait.unwrap_or_default().0,
        last_fetched_epoch: request.last_epoch.map(LeaderEpoch),
        ..FetchOptions::default()
    };
    Destination { partition: &request.partition, broker: request.to, epoch: request.epoch }
        .ask(simulation, |cx, route| Some((cx.fetch(route, offset, options), Question::Fetch(offset))))
}

pub(crate) fn latest(
    simulation: &mut Simulation,
    partition: &TopicPartition,
    broker: Option<NodeId>,
    epoch: Option<i32>,
) -> Result<(), SimulationError> {
    Destination { partition, broker, epoch }
        .ask(simulation, |cx, route| Some((cx.list_offset(route, -1), Question::Latest)))
}

impl Actor for Client {
    fn start(&mut self, _: &mut Context<'_>) {}

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        let Some((route, question)) = self.asked.remove(&reply.request()) else { return };
        let (api, answer) = match question {
            Question::Produce(write) => ("produce", produced(cx, route.id, write, &reply)),
            Question::Fetch(offset) => ("fetch", fetched(cx, route.id, offset, &reply)),
            Question::Latest => ("latest", listed(cx, &route, &reply)),
        };
        let answer = reply.frame().map_or_else(|why| why.to_string(), |_| answer);
        cx.say(format_args!("{api} {}-{} from b{}: {answer}", route.topic, route.id.index, route.broker));
    }

    fn pending(&self) -> Option<String> {
        self.asked.values().next().map(|(route, _)| format!("awaits an answer from broker {}", route.broker))
    }
}

fn produced(cx: &mut Context<'_>, partition: PartitionId, write: WriteId, reply: &Reply) -> String {
    match reply.produced() {
        Ok(offset) => {
            cx.record(Fact::Ended(write, Fate::Acked(partition, offset)));
            format!("ok offset={offset}")
        }
        Err(code) => {
            cx.record(Fact::Refused(write, partition, code));
            if was_not_appended(code) {
                cx.record(Fact::Ended(write, Fate::Failed));
            }
            code.to_string()
        }
    }
}

fn fetched(cx: &mut Context<'_>, partition: PartitionId, from: Offset, reply: &Reply) -> String {
    let fetched = match reply.fetched() {
        Ok(fetched) => fetched,
        Err(code) => return code.to_string(),
    };
    if let Some((epoch, end)) = fetched.diverged {
        return format!("diverged: epoch {epoch} ends at {end}");
    }
    let (records, mut text) = (fetched.records(from), format!("high-watermark={}", fetched.high_watermark));
    for record in records.iter().take(SHOWN) {
        text += &format!(" {}={}", record.offset, crate::checkers::quoted(record.value.as_ref()));
    }
    if records.len() > SHOWN {
        text += &format!(" and {} more", records.len() - SHOWN);
    }
    cx.record(Fact::Polled(Poll::new(partition, from, fetched.next_offset().unwrap_or(from), records)));
    text
}

fn listed(cx: &mut Context<'_>, route: &Route, reply: &Reply) -> String {
    let record = |offset| {
        cx.record(Fact::Latest(route.id, route.leader_epoch, offset));
        format!("offset={offset}")
    };
    reply.listed().map_or_else(|code| code.to_string(), record)
}
