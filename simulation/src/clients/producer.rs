//! A producer that finds leaders, pipelines and retries much as Kafka's own does.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use mootlog_base::{ErrorCode, MonoTime, PartitionId, ProducerEpoch, ProducerId, TopicPartition};
use mootlog_storage::{BatchBuilder, Codec};

use super::{RetryTimer, was_not_appended};
use crate::actor::{Actor, Context, Reply, RequestId, Route, Router};
use crate::engine::Simulation;
use crate::ledger::{Fact, Fate, Write, WriteId};
use crate::outcome::SimulationError;
use crate::plan::{Acks, NewProducer, Payload};

/// How long a batch is retried.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    acks: Acks,
    idempotent: bool,
    codec: Codec,
    in_flight: usize,
    timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            acks: Acks::All,
            idempotent: false,
            codec: Codec::None,
            in_flight: 5,
            timeout: Duration::from_secs(2),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Producer {
    options: Options,
    router: Router,
    id: Option<ProducerId>,
    asking_for_id: Option<RequestId>,
    queues: BTreeMap<TopicPartition, Queue>,
    retry: RetryTimer,
    /// How many batches have been acknowledged.
    pub(super) acked: usize,
}

/// One partition's batches, oldest first.
#[derive(Debug, Default)]
struct Queue {
    sealed: VecDeque<Sealed>,
    waiting: VecDeque<(Payload, MonoTime)>,
    epoch: ProducerEpoch,
    sequence: i32,
    /// Whether an error has stopped the sending until the retry timer fires with nothing in flight.
    backing_off: bool,
}

/// A batch that has its sequence numbers.
#[derive(Debug)]
struct Sealed {
    write: WriteId,
    partition: PartitionId,
    bytes: Bytes,
    deadline: MonoTime,
    request: Option<RequestId>,
    /// Whether some attempt may have been appended.
    in_doubt: bool,
}

pub(crate) fn spawn(simulation: &mut Simulation, new: &NewProducer) -> Result<(), SimulationError> {
    let usual = Options::default();
    let options = Options {
        acks: new.acks.unwrap_or(usual.acks),
        idempotent: new.idempotent,
        codec: new.codec.unwrap_or(usual.codec),
        in_flight: new.in_flight.map_or(usual.in_flight, |it| it.0 as usize),
        timeout: new.timeout.map_or(usual.timeout, |it| it.0),
    };
    simulation.spawn_client(&new.name, move || Producer { options, ..Producer::default() })
}

pub(crate) fn send(
    simulation: &mut Simulation,
    name: &str,
    partition: &TopicPartition,
    payload: &Payload,
) -> Result<(), SimulationError> {
    simulation.tell(name, |it: &mut Producer, cx| it.write(cx, partition, payload.clone()))
}

impl Producer {
    pub(super) fn write(&mut self, cx: &mut Context<'_>, partition: &TopicPartition, payload: Payload) {
        let queue = self.queues.entry(partition.clone()).or_default();
        queue.waiting.push_back((payload, cx.now().mono + DELIVERY_TIMEOUT));
        self.pump(cx);
    }

    fn pump(&mut self, cx: &mut Context<'_>) {
        if self.options.idempotent && self.id.is_none() {
            return self.ask_for_id(cx);
        }
        for (partition, queue) in self.queues.iter_mut().filter(|(_, queue)| !queue.is_empty()) {
            queue.expire(cx);
            match (!queue.backing_off).then(|| self.router.route(cx, partition)).flatten() {
                Some(route) => queue.send(cx, &route, &self.options, self.id),
                None => self.retry.set(cx),
            }
        }
    }

    fn ask_for_id(&mut self, cx: &mut Context<'_>) {
        if self.asking_for_id.is_none() && !self.retry.set {
            let (request, broker) =
                (InitProducerIdRequest::default().with_transactional_id(None), cx.any_broker());
            self.asking_for_id = Some(cx.request(broker, &request, 4, Duration::from_millis(500)));
        }
    }

    fn take_answer(&mut self, cx: &mut Context<'_>, reply: &Reply) {
        let found = self.queues.iter_mut().find_map(|(partition, queue)| {
            let place = queue.sealed.iter().position(|batch| batch.request == Some(reply.request()))?;
            Some((partition, queue, place))
        });
        let Some((partition, queue, place)) = found else { return };
        let batch = &mut queue.sealed[place];
        batch.request = None;
        match reply.produced() {
            Ok(offset) => {
                cx.record(Fact::Ended(batch.write, Fate::Acked(batch.partition, offset)));
                queue.sealed.remove(place);
                self.acked += 1;
            }
            Err(code) => {
                cx.record(Fact::Refused(batch.write, batch.partition, code));
                batch.in_doubt |= !was_not_appended(code);
                // A batch behind one that failed is out of order only until that one has been sent again.
                if place == 0 && was_not_appended(code) && code != ErrorCode::NOT_ENOUGH_REPLICAS {
                    queue.give_up(cx);
                }
                queue.backing_off = true;
                self.router.forget(partition);
                self.retry.set(cx);
            }
        }
    }
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.sealed.is_empty() && self.waiting.is_empty()
    }

    fn expire(&mut self, cx: &mut Context<'_>) {
        let now = cx.now().mono;
        if self.sealed.front().is_some_and(|batch| batch.deadline <= now) {
            self.give_up(cx);
        }
        while self.waiting.front().is_some_and(|(_, deadline)| *deadline <= now) {
            self.waiting.pop_front();
        }
    }

    /// Abandons the sealed batches. A new epoch fences whatever of them is still on its way (KIP-360).
    fn give_up(&mut self, cx: &mut Context<'_>) {
        for batch in self.sealed.drain(..) {
            let fate = if batch.in_doubt || batch.request.is_some() { Fate::Unknown } else { Fate::Failed };
            cx.record(Fact::Ended(batch.write, fate));
        }
        (self.epoch, self.sequence) = (self.epoch.next(), 0);
    }

    fn send(&mut self, cx: &mut Context<'_>, route: &Route, options: &Options, id: Option<ProducerId>) {
        // The topic has been re-created. The sequence goes on, as in Kafka's producer.
        for batch in self.sealed.iter().filter(|batch| batch.partition != route.id) {
            cx.record(Fact::Ended(batch.write, Fate::Unknown));
        }
        self.sealed.retain(|batch| batch.partition == route.id);
        while (self.sealed.len() < options.in_flight || options.acks == Acks::None)
            && let Some((payload, deadline)) = self.waiting.pop_front()
        {
            let mut batch = BatchBuilder::new().codec(options.codec);
            if let Some(id) = id {
                batch = batch.producer(id, self.epoch, self.sequence);
            }
            let values = payload.fill(&mut batch, cx);
            self.sequence += values.len() as i32;
            let (write, bytes) = (cx.begin_write(Write::new(values, options.acks, id)), batch.build());
            self.sealed.push_back(Sealed {
                write,
                partition: route.id,
                bytes,
                deadline,
                request: None,
                in_doubt: false,
            });
        }
        for batch in self.sealed.iter_mut().filter(|batch| batch.request.is_none()) {
            cx.record(Fact::Sent(batch.write));
            batch.request = Some(cx.produce(route, batch.bytes.clone(), options.acks, options.timeout));
        }
        if options.acks == Acks::None {
            self.sealed.clear();
        }
    }
}

impl Actor for Producer {
    fn start(&mut self, cx: &mut Context<'_>) {
        self.pump(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        if self.asking_for_id.take_if(|asked| *asked == reply.request()).is_some() {
            let response = reply.decode::<InitProducerIdResponse>().ok().filter(|it| it.error_code == 0);
            self.id = response.map(|it| ProducerId(it.producer_id.0));
            if self.id.is_none() {
                self.retry.set(cx);
            }
        } else if !self.router.take(&reply) {
            self.take_answer(cx, &reply);
        }
        self.pump(cx);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        self.retry.fired();
        for queue in self.queues.values_mut() {
            queue.backing_off &= queue.sealed.iter().any(|batch| batch.request.is_some());
        }
        self.pump(cx);
    }

    fn pending(&self) -> Option<String> {
        let (partition, _) = self.queues.iter().find(|(_, queue)| !queue.is_empty())?;
        Some(format!("has batches for {partition} that are not acknowledged"))
    }
}
