//! The links between nodes. Like TCP, each keeps its messages in order, except those that are held back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use mootlog_base::{MonoTime, NodeId, Rng};
use mootlog_broker::{Message, Traffic};

use crate::Held;

type Link = (NodeId, NodeId);

#[derive(Debug)]
pub(super) struct Network {
    latency: RangeInclusive<Duration>,
    rng: Rng,
    /// In order of arrival, and of sending among those that arrive together.
    in_flight: VecDeque<Envelope>,
    cuts: BTreeSet<Link>,
    /// The nodes that are cut off from every other, also from one that is added later.
    isolated: BTreeSet<NodeId>,
    delays: BTreeMap<Link, Duration>,
    /// The messages to hold back, one of each.
    awaited: BTreeSet<(Link, Held)>,
    /// Those that have been, each with the run that it is meant for.
    held: BTreeMap<Link, Vec<(u64, Message)>>,
    /// Those that are held for a time instead.
    holds: Vec<Hold>,
    /// The brokers that do not fetch from their leaders.
    pub(super) replication_held: BTreeSet<NodeId>,
}

#[derive(Debug)]
pub(super) struct Envelope {
    pub(super) arrives: MonoTime,
    /// When it would arrive if no fault slowed it.
    undelayed: MonoTime,
    pub(super) from: NodeId,
    pub(super) to: NodeId,
    /// The run of the receiver that it is meant for.
    pub(super) run: u64,
    pub(super) message: Message,
    delivery: Delivery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Delivery {
    InOrder,
    /// Later messages may overtake it.
    Held,
    /// It has crossed the network, and waited for a paused node.
    Arrived,
}

/// Messages that do not arrive before `until`.
#[derive(Debug)]
pub(super) struct Hold {
    pub(super) kind: Held,
    pub(super) until: MonoTime,
    pub(super) from: Option<NodeId>,
    pub(super) to: Option<NodeId>,
    pub(super) times: Option<u32>,
}

impl Hold {
    /// Whether it would still take a message that arrives then.
    fn is_in_force(&self, at: MonoTime) -> bool {
        at < self.until && self.times != Some(0)
    }
}

impl Network {
    pub(super) fn new(latency: RangeInclusive<Duration>, rng: Rng) -> Self {
        let (cuts, delays, awaited, held, holds, replication_held) = Default::default();
        Self {
            latency,
            rng,
            in_flight: VecDeque::new(),
            cuts,
            isolated: BTreeSet::new(),
            delays,
            awaited,
            held,
            holds,
            replication_held,
        }
    }

    pub(super) fn send(&mut self, from: NodeId, to: NodeId, run: u64, message: Message, now: MonoTime) {
        if !self.awaited.is_empty()
            && Held::of(message.traffic()).is_some_and(|kind| self.awaited.remove(&((from, to), kind)))
        {
            return self.held.entry((from, to)).or_default().push((run, message));
        }
        let mut undelayed = now;
        if from != to && !self.latency.end().is_zero() {
            undelayed += self.rng.duration(self.latency.clone());
        }
        let mut arrives = undelayed + self.delays.get(&(from, to)).copied().unwrap_or_default();
        let held_until = self.held_until((from, to), &message, arrives);
        arrives = held_until.unwrap_or(arrives);
        let delivery = held_until.map_or(Delivery::InOrder, |_| Delivery::Held);
        // It passes the later arrivals of other links, but none of its own.
        let mut place = self.in_flight.len();
        while let Some(ahead) =
            place.checked_sub(1).map(|place| &self.in_flight[place]).filter(|it| it.arrives > arrives)
        {
            if (ahead.from, ahead.to) == (from, to) && ahead.delivery != Delivery::Held {
                arrives = ahead.arrives;
                break;
            }
            place -= 1;
        }
        self.in_flight.insert(place, Envelope { arrives, undelayed, from, to, run, message, delivery });
    }

    /// Has a copy of `message` arrive up to a second late. Nothing that asks for a change is copied: a connection
    /// repeats nothing, and those requests rely on that.
    pub(super) fn repeat(&mut self, from: NodeId, to: NodeId, run: u64, message: &Message, now: MonoTime) {
        use mootlog_metadata::quorum::MessageKind::{AlterPartition, Discovery, Request};
        if let Traffic::Controller(AlterPartition | Discovery | Request)
        | Traffic::Transaction
        | Traffic::Share
        | Traffic::Reset = message.traffic()
        {
            return;
        }
        let arrives = now + *self.latency.end() + self.rng.duration(Duration::ZERO..=Duration::from_secs(1));
        let (message, delivery) = (message.clone(), Delivery::Held);
        let place = self.in_flight.partition_point(|envelope| envelope.arrives <= arrives);
        self.in_flight.insert(place, Envelope { arrives, undelayed: now, from, to, run, message, delivery });
    }

    fn held_until(&mut self, (from, to): Link, message: &Message, arrives: MonoTime) -> Option<MonoTime> {
        let hold = self.holds.iter_mut().find(|hold| {
            let on_link = hold.from.is_none_or(|id| id == from) && hold.to.is_none_or(|id| id == to);
            on_link && hold.is_in_force(arrives) && Some(hold.kind) == Held::of(message.traffic())
        })?;
        hold.times = hold.times.map(|times| times - 1);
        Some(hold.until)
    }

    pub(super) fn hold_back(&mut self, hold: Hold, now: MonoTime) {
        self.holds.retain(|hold| hold.until > now);
        self.holds.push(hold);
    }

    /// Has what waited for a paused node delivered before anything else. One step each lets observers see every state.
    pub(super) fn hand_over(&mut self, inbox: VecDeque<(NodeId, Message)>, to: NodeId, run: u64) {
        for (from, message) in inbox.into_iter().rev() {
            self.in_flight.push_front(Envelope {
                arrives: MonoTime::ZERO,
                undelayed: MonoTime::ZERO,
                from,
                to,
                run,
                message,
                delivery: Delivery::Arrived,
            });
        }
    }

    pub(super) fn next_arrival(&self) -> Option<MonoTime> {
        self.in_flight.front().map(|envelope| envelope.arrives)
    }

    pub(super) fn take_next(&mut self) -> Option<Envelope> {
        self.in_flight.pop_front()
    }

    /// Whether a message that arrives now gets through.
    pub(super) fn admits(&self, envelope: &Envelope) -> bool {
        if envelope.delivery == Delivery::Arrived {
            return true;
        }
        let follower = match envelope.message.traffic() {
            Traffic::ReplicaFetch => Some(envelope.from),
            Traffic::ReplicaReply => Some(envelope.to),
            _ => None,
        };
        !self.cuts.contains(&(envelope.from, envelope.to))
            && follower.is_none_or(|id| !self.replication_held.contains(&id))
    }

    /// Whether messages pass both ways.
    pub(super) fn connects(&self, a: NodeId, b: NodeId) -> bool {
        !self.cuts.contains(&(a, b)) && !self.cuts.contains(&(b, a))
    }

    pub(super) fn cut(&mut self, from: NodeId, to: NodeId) {
        if from != to {
            self.cuts.insert((from, to));
        }
    }

    pub(super) fn isolate(&mut self, node: NodeId, all: Vec<NodeId>) {
        self.isolated.insert(node);
        let others = all.into_iter().filter(|other| *other != node);
        self.cuts.extend(others.flat_map(|other| [(node, other), (other, node)]));
    }

    /// Links a new node to the others.
    pub(super) fn add(&mut self, node: NodeId) {
        self.cuts.extend(self.isolated.iter().flat_map(|other| [(node, *other), (*other, node)]));
    }

    /// Forgets a node's links, with their faults and their messages, since a later node may take its id.
    pub(super) fn remove(&mut self, node: NodeId) {
        let stays = |(from, to): Link| from != node && to != node;
        self.in_flight.retain(|envelope| stays((envelope.from, envelope.to)));
        self.cuts.retain(|link| stays(*link));
        self.isolated.remove(&node);
        self.delays.retain(|link, _| stays(*link));
        self.awaited.retain(|(link, _)| stays(*link));
        self.held.retain(|link, _| stays(*link));
        self.holds.retain(|hold| hold.from != Some(node) && hold.to != Some(node));
    }

    /// The nodes that nothing from `from` reaches.
    pub(super) fn cut_from(&self, from: NodeId) -> impl Iterator<Item = NodeId> {
        self.cuts.iter().filter(move |link| link.0 == from).map(|link| link.1)
    }

    /// Sets a link's delay. A shorter one also applies to the messages that are on their way.
    pub(super) fn delay(&mut self, a: NodeId, b: NodeId, delay: Duration, now: MonoTime) {
        self.delays.extend([((a, b), delay), ((b, a), delay)]);
        self.hasten(now);
    }

    /// Lets each message in flight, unless it is held back, arrive as soon as its link's delay and order now allow.
    fn hasten(&mut self, now: MonoTime) {
        let mut last_arrivals = BTreeMap::<Link, MonoTime>::new();
        for envelope in self.in_flight.iter_mut().filter(|it| it.delivery == Delivery::InOrder) {
            let link = (envelope.from, envelope.to);
            let (delay, last) = (
                self.delays.get(&link).copied().unwrap_or_default(),
                last_arrivals.entry(link).or_insert(now),
            );
            envelope.arrives = envelope.arrives.min((envelope.undelayed + delay).max(*last));
            *last = envelope.arrives.max(*last);
        }
        self.in_flight.make_contiguous().sort_by_key(|envelope| envelope.arrives);
    }

    pub(super) fn hold_next(&mut self, from: NodeId, to: NodeId, kind: Held) {
        self.awaited.insert(((from, to), kind));
    }

    /// Ends every `hold-next` on one link and sends what they caught. Returns whether there were any.
    pub(super) fn deliver(&mut self, from: NodeId, to: NodeId, now: MonoTime) -> bool {
        let (awaited, held) = (self.awaited.len(), self.held.remove(&(from, to)));
        self.awaited.retain(|(link, _)| *link != (from, to));
        let were_any = held.is_some() || self.awaited.len() < awaited;
        held.into_iter().flatten().for_each(|(run, message)| self.send(from, to, run, message, now));
        were_any
    }

    /// The links on which `hold-next` has caught a message.
    pub(super) fn holding(&self) -> Vec<Link> {
        self.held.keys().copied().collect()
    }

    /// Ends every cut, delay and `hold-back`, also for the messages that are on their way. Returns both directions of
    /// the links that were cut.
    pub(super) fn heal(&mut self, now: MonoTime) -> BTreeSet<Link> {
        self.isolated.clear();
        self.delays.clear();
        self.holds.clear();
        for envelope in self.in_flight.iter_mut().filter(|it| it.delivery == Delivery::Held) {
            envelope.delivery = Delivery::InOrder;
        }
        self.hasten(now);
        std::mem::take(&mut self.cuts).into_iter().flat_map(|(a, b)| [(a, b), (b, a)]).collect()
    }
}
