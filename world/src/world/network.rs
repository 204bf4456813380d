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
    pub(super) from: NodeId,
    pub(super) to: NodeId,
    /// The run of the receiver that it is meant for.
    pub(super) run: u64,
    pub(super) message: Message,
    course: Course,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Course {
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
        let mut arrives = now;
        if from != to {
            arrives += self.delays.get(&(from, to)).copied().unwrap_or_default();
            if !self.latency.end().is_zero() {
                arrives += self.rng.duration(self.latency.clone());
            }
        }
        let held_until = self.held_until((from, to), &message, arrives);
        arrives = held_until.unwrap_or(arrives);
        let course = held_until.map_or(Course::InOrder, |_| Course::Held);
        // It passes the later arrivals of other links, but none of its own.
        let mut place = self.in_flight.len();
        while let Some(ahead) =
            place.checked_sub(1).map(|place| &self.in_flight[place]).filter(|it| it.arrives > arrives)
        {
            if (ahead.from, ahead.to) == (from, to) && ahead.course != Course::Held {
                arrives = ahead.arrives;
                break;
            }
            place -= 1;
        }
        self.in_flight.insert(place, Envelope { arrives, from, to, run, message, course });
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
                from,
                to,
                run,
                message,
                course: Course::Arrived,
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
        if envelope.course == Course::Arrived {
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

    /// The nodes that nothing from `from` reaches.
    pub(super) fn cut_from(&self, from: NodeId) -> impl Iterator<Item = NodeId> {
        self.cuts.iter().filter(move |link| link.0 == from).map(|link| link.1)
    }

    pub(super) fn delay(&mut self, a: NodeId, b: NodeId, delay: Duration) {
        self.delays.extend([((a, b), delay), ((b, a), delay)]);
    }

    pub(super) fn hold_next(&mut self, from: NodeId, to: NodeId, kind: Held) {
        self.awaited.insert(((from, to), kind));
    }

    /// Sends what is held on one link, and says whether anything was.
    pub(super) fn send_held(&mut self, from: NodeId, to: NodeId, now: MonoTime) -> bool {
        let Some(held) = self.held.remove(&(from, to)) else { return false };
        held.into_iter().for_each(|(run, message)| self.send(from, to, run, message, now));
        true
    }

    /// Ends every cut, delay and hold, and returns both directions of the links that were cut.
    pub(super) fn heal(&mut self) -> BTreeSet<Link> {
        self.delays.clear();
        self.holds.clear();
        std::mem::take(&mut self.cuts).into_iter().flat_map(|(a, b)| [(a, b), (b, a)]).collect()
    }
}
