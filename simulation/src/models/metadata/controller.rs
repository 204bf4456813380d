//! The active controller: which inputs it takes, and when it answers them.

use std::collections::{BTreeMap, VecDeque};

use mootlog_base::{LeaderEpoch, MonoTime, NodeId, Offset};
use mootlog_broker::Message;
use mootlog_metadata::MetadataImage;
use mootlog_metadata::quorum::message::{Attempt, Body, Fetch, Reply, Request};
use mootlog_metadata::quorum::{ControllerConfig, ControllerNode};

use super::brokers::{Session, Shutdown};
use super::cluster::Cluster;
use super::election::{Election, is_imbalanced, is_leaderless};
use super::mutations::Buckets;
use super::requests::Answer;
use super::{CONTROLLER, REPLAY, Replay};
use crate::models::{Turn, Verdict, must};

#[derive(Debug, Default)]
pub(in crate::models) struct ControllerModel {
    /// Where its committed image ended when it was last judged.
    committed: Offset,
    active: Option<Active>,
}

/// One term as the active controller.
#[derive(Debug)]
pub(super) struct Active {
    term: LeaderEpoch,
    pub(super) config: ControllerConfig,
    /// With what it has written and not yet seen committed.
    pub(super) cluster: Cluster,
    /// Where the log ended before this turn, and whether the turn adds to it.
    pub(super) written: Offset,
    pub(super) has_written: bool,
    pub(super) sessions: BTreeMap<NodeId, Session>,
    pub(super) buckets: Buckets,
    peers: BTreeMap<NodeId, Peer>,
    next_rebalance: Option<MonoTime>,
    next_sweep: MonoTime,
    /// In order, each with the offset that must commit first.
    answers: VecDeque<(NodeId, Offset, Answer)>,
}

#[derive(Debug)]
struct Peer {
    attempt: Attempt,
    /// How much of the log it has, and whether it waits for more.
    position: Offset,
    is_fetching: bool,
}

impl ControllerModel {
    pub(in crate::models) fn judge(
        &mut self,
        turn: &Turn<'_>,
        node: &ControllerNode,
        replay: &Replay,
    ) -> Verdict {
        let committed = node.image().end_offset();
        let has_committed = std::mem::replace(&mut self.committed, committed) != committed;
        if has_committed && committed == replay.end {
            replay.cluster.compare(REPLAY, node.image())?;
        }
        let Some((term, (image, written))) = node.active_term().zip(node.decided()) else {
            self.active = None;
            return Ok(());
        };
        let Some(active) = self.active.as_mut().filter(|active| active.term == term) else {
            self.active = Some(Active::new(turn, term, image, written));
            return Ok(());
        };
        // A controller takes a new release without a restart.
        active.config.obeys_unclean_setting = turn.behaviour().obeys_unclean_setting;
        active.take_input(turn, image, written)?;
        if active.has_written || has_committed || written != active.written {
            active.cluster.compare(CONTROLLER, image)?;
        }
        if has_committed && written == committed {
            active.cluster.compare(CONTROLLER, node.image())?;
        }
        (active.written, active.has_written) = (written, false);
        active.check_output(turn, committed)
    }
}

impl Active {
    fn new(turn: &Turn<'_>, term: LeaderEpoch, image: &MetadataImage, written: Offset) -> Self {
        let (world, now) = (turn.world.config(), turn.now.mono);
        let config = world.settings.controller_config(turn.node, &Vec::from_iter(world.controller_ids()));
        let mut active = Self {
            term,
            cluster: Cluster::of(image),
            written,
            has_written: false,
            sessions: BTreeMap::new(),
            buckets: Buckets::new(),
            peers: BTreeMap::new(),
            next_rebalance: config.auto_leader_rebalance.then(|| now + config.leader_rebalance_interval),
            next_sweep: now + config.unclean_sweep_interval,
            answers: VecDeque::new(),
            config,
        };
        image.brokers().for_each(|broker| active.renew_session(broker.id, now));
        active
    }

    /// `image` and `written` are the real controller's after the turn.
    fn take_input(&mut self, turn: &Turn<'_>, image: &MetadataImage, written: Offset) -> Verdict {
        if turn.is_timers {
            self.fire_timers(turn.now.mono);
        }
        if let Some((from, Message::Quorum(message))) = turn.received() {
            match &message.0 {
                Body::Seek(attempt) => self.connect(from, *attempt),
                // A request on any connection but the newest may have been repeated since, and must have no effect.
                Body::Request(connection, request)
                    if connection.term == self.term
                        && self.peers.get(&from).is_some_and(|peer| peer.attempt == connection.attempt) =>
                {
                    let answer = self.handle(from, request, turn.now.mono, image)?;
                    self.answers.extend(answer.map(|answer| (from, written, answer)));
                }
                _ => {}
            }
        }
        for (id, session) in &mut self.sessions {
            if session.shutdown == Shutdown::Draining(None) {
                session.shutdown = Shutdown::Draining(Some(written));
            } else if session.shutdown == Shutdown::Granted {
                session.shutdown = Shutdown::Announced;
                self.answers.push_back((*id, written, Answer::MayStop(true)));
            }
        }
        Ok(())
    }

    fn fire_timers(&mut self, now: MonoTime) {
        loop {
            let expiry = self.sessions.iter().filter_map(|(id, session)| Some((session.expires?, *id))).min();
            let due =
                MonoTime::earliest_of([expiry.map(|it| it.0), self.next_rebalance, Some(self.next_sweep)]);
            match expiry {
                _ if due > Some(now) => return,
                Some((at, broker)) if Some(at) == due => {
                    self.fence(broker);
                    self.finish_shutdowns();
                }
                _ if self.next_rebalance == due => {
                    self.elect_where(Some(Election::Preferred), is_imbalanced);
                    self.next_rebalance = Some(now + self.config.leader_rebalance_interval);
                }
                _ => {
                    self.elect_where(None, is_leaderless);
                    self.next_sweep = now + self.config.unclean_sweep_interval;
                }
            }
        }
    }

    fn connect(&mut self, broker: NodeId, attempt: Attempt) {
        let known = self.peers.get(&broker).map(|peer| peer.attempt);
        if known.is_none_or(|known| known.incarnation != attempt.incarnation || known.number < attempt.number)
        {
            self.peers.insert(broker, Peer { attempt, position: Offset::NONE, is_fetching: false });
        }
    }

    fn handle(
        &mut self,
        from: NodeId,
        request: &Request,
        now: MonoTime,
        image: &MetadataImage,
    ) -> Verdict<Option<Answer>> {
        let answer = match request {
            Request::Register(registration) => self.register(from, registration).map(Answer::Registered),
            Request::Heartbeat(beat, fetch) => {
                self.note_fetch(from, *fetch);
                self.heartbeat(from, beat, now).map(Answer::MayStop)
            }
            Request::Fetch(fetch) => {
                self.note_fetch(from, Some(*fetch));
                self.note_replayed(from, fetch.applied);
                return Ok(None);
            }
            Request::Call(_, epoch, request) => {
                self.has_written = true;
                Ok(self.answer(from, *epoch, request, now, image)?)
            }
        };
        Ok(Some(answer.unwrap_or_else(Answer::Refused)))
    }

    fn note_fetch(&mut self, broker: NodeId, fetch: Option<Fetch>) {
        self.peers.entry(broker).and_modify(|peer| {
            peer.position = fetch.map_or(peer.position, |fetch| fetch.from.max(peer.position));
            peer.is_fetching = fetch.is_some();
        });
    }

    fn check_output(&mut self, turn: &Turn<'_>, committed: Offset) -> Verdict {
        for (to, message) in turn.sent() {
            let Message::Quorum(message) = message else { continue };
            let Body::Reply(_, reply) = &message.0 else { continue };
            if matches!(reply, Reply::Batches { .. } | Reply::Snapshot { .. }) {
                self.note_fetch(to, None);
            }
            let Some(given) = Answer::of(reply) else { continue };
            let due = self.answers.pop_front();
            let is_right =
                due.as_ref().is_some_and(|it| it.0 == to && (it.2 == given || it.2 == Answer::Unknown));
            must!(
                CONTROLLER,
                is_right,
                "answers broker {to} with {given:?}, and must answer {:?}",
                due.map(|it| it.2)
            );
            let needed = due.map_or(Offset::ZERO, |it| it.1);
            must!(
                CONTROLLER,
                needed <= committed,
                "answers broker {to} before offset {needed} has committed"
            );
        }
        if let Some((to, needed, answer)) = self.answers.front() {
            must!(CONTROLLER, *needed > committed, "owes broker {to} the answer {answer:?}");
        }
        for (id, peer) in &self.peers {
            must!(
                CONTROLLER,
                !peer.is_fetching || peer.position >= committed,
                "keeps committed records from broker {id}"
            );
        }
        Ok(())
    }
}
