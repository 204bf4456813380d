//! A client that sends the coordinators, among its proper requests, all that they must refuse or recognise.
//!
//! It stands for a few members of a group and for a transactional producer, which repeat themselves, fall silent,
//! change their minds and use each other's names. It judges no answer, as the coordinators' models do that. Its
//! groups and its transactional id are its own, so it harms no other client.

mod members;
mod offsets;
mod producer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::protocol::{Request, StrBytes};
use mootlog_base::{ErrorCode, NodeId, Rng};

use members::Member;
use producer::Producer;

use super::group::Topic;
use super::group::asking::{Coordinator, text};
use crate::actor::{Actor, Address, Context, Reply, RequestId};
use crate::engine::Simulation;
use crate::outcome::SimulationError;
use crate::swarm::one_of;

/// Long enough for most parked requests.
const TIMEOUT: Duration = Duration::from_millis(2500);
/// Each request in flight has a connection of its own, apart from those that look things up.
const LANES: std::ops::Range<u32> = 10..18;

#[derive(Debug)]
struct Erratic {
    topic: Topic,
    requests_left: u64,
    groups: u32,
    group: StrBytes,
    coordinator: Coordinator,
    members: Vec<Member>,
    producer: Option<Producer>,
    in_flight: BTreeMap<RequestId, (u32, Asked)>,
}

/// Who waits for an answer, and to what.
#[derive(Clone, Copy, Debug)]
enum Asked {
    Member { group: u32, place: usize, question: members::Question },
    Producer(producer::Question),
    Nobody,
}

/// A free connection to a broker.
struct Sending<'a, 'b> {
    cx: &'a mut Context<'b>,
    lane: u32,
    sent: Option<RequestId>,
}

impl Sending<'_, '_> {
    fn send(&mut self, to: NodeId, request: &impl Request, version: i16) {
        self.sent = Some(self.cx.request_up_to(Address::new(to, self.lane), request, version, TIMEOUT));
    }

    fn rng(&mut self) -> &mut Rng {
        self.cx.rng()
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        one_of(self.rng(), items)
    }
}

pub(crate) fn spawn(
    simulation: &mut Simulation,
    name: &str,
    topic: &str,
    requests: u64,
    has_transactions: bool,
) -> Result<(), SimulationError> {
    let (topic, id) = (Topic::named(simulation, topic)?, Arc::<str>::from(name));
    simulation.spawn_client(name, move || Erratic {
        topic: topic.clone(),
        requests_left: requests,
        groups: 0,
        group: StrBytes::new(),
        coordinator: Coordinator::of_group(&id),
        members: Vec::new(),
        producer: has_transactions.then(|| Producer::new(&id)),
        in_flight: BTreeMap::new(),
    })
}

impl Erratic {
    /// Leaves its group to its fate, and begins another.
    fn begin_group(&mut self, cx: &mut Context<'_>) {
        self.groups += 1;
        self.group = text(&format!("{}-{}", cx.name(), self.groups));
        self.coordinator = Coordinator::of_group(&self.group.as_str().into());
        let has_consumer_protocol = cx.env.ledger.image().rules().has_consumer_protocol;
        let (rng, topic) = (cx.rng(), &self.topic);
        let classic_in_four = if has_consumer_protocol { [0, 1, 2, 3, 4, 4][rng.index(6)] } else { 4 };
        self.members =
            (0..rng.range(1..=4)).map(|_| Member::draw(topic, rng.below(4) < classic_in_four, rng)).collect();
    }

    fn ask(&mut self, out: &mut Sending<'_, '_>) -> Option<Asked> {
        let broker = self.coordinator.find(out.cx)?;
        let place = out.rng().index(self.members.len());
        let other = out.pick(&self.members);
        let is_busy = |is_such: &dyn Fn(&Asked) -> bool, rng: &mut Rng| {
            self.in_flight.values().any(|it| is_such(&it.1)) && !rng.one_in(10)
        };
        let group = offsets::Group { broker, id: &self.group, topic: &self.topic };
        match (&mut self.producer, out.rng().below(10)) {
            (Some(producer), 0..4) if !is_busy(&|it| matches!(it, Asked::Producer(_)), out.rng()) => {
                producer.ask(out, &group, &other).map(Asked::Producer)
            }
            (_, 8..) => {
                group.ask(out, &other);
                Some(Asked::Nobody)
            }
            _ if is_busy(
                &|it| matches!(it, Asked::Member { place: own, .. } if *own == place),
                out.rng(),
            ) =>
            {
                None
            }
            _ => {
                let question = self.members[place].ask(out, &group, &other);
                Some(Asked::Member { group: self.groups, place, question })
            }
        }
    }
}

impl Actor for Erratic {
    fn start(&mut self, cx: &mut Context<'_>) {
        self.begin_group(cx);
        self.timer(cx, 1);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        self.coordinator.take(cx, &reply);
        self.producer.iter_mut().for_each(|producer| producer.take_lookup(cx, &reply));
        let code = match (self.in_flight.remove(&reply.request()).map(|it| it.1), &mut self.producer) {
            (Some(Asked::Member { group, place, question }), _) if group == self.groups => {
                self.members[place].take(&reply, question).err()
            }
            (Some(Asked::Producer(question)), Some(producer)) => return producer.take(&reply, question),
            _ => None,
        };
        self.coordinator.heed(code.unwrap_or(ErrorCode::NONE));
    }

    /// Its own timer has the token 1. Those of its lookups wake nobody, as it asks again soon enough.
    fn timer(&mut self, cx: &mut Context<'_>, token: u64) {
        if token != 1 || self.requests_left == 0 {
            return;
        }
        if cx.rng().one_in(120) {
            self.begin_group(cx);
        }
        if let Some(lane) = LANES.into_iter().find(|lane| self.in_flight.values().all(|it| it.0 != *lane)) {
            let mut out = Sending { cx, lane, sent: None };
            if let Some((asked, request)) = self.ask(&mut out).zip(out.sent) {
                self.in_flight.insert(request, (lane, asked));
                self.requests_left -= 1;
            }
        }
        let longest = if cx.rng().one_in(70) { 1600 } else { 30 };
        let pause = cx.rng().duration(Duration::from_millis(1)..=Duration::from_millis(longest));
        cx.set_timer(pause, 1);
    }

    fn wind_down(&mut self, _: &mut Context<'_>) {
        self.requests_left = 0;
    }
}
