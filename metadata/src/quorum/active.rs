//! What the active controller does for brokers: it holds their connections, fetches and replies.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use mootlog_base::{BrokerEpoch, LeaderEpoch, NodeId, Now, Offset, Probes, RarePath, WallTime};

use super::consensus::Consensus;
use super::message::{Attempt, Body, Connection, Fetch, Message, Outbox, Reply, Request};
use super::{ControllerRequest, ControllerResponse, QuorumDescription, QuorumMember, RequestId};
use crate::controller::Controller;

/// One term as the active controller. Its connections and pending replies are dropped when it resigns.
#[derive(Debug)]
pub(super) struct Active {
    pub(super) term: LeaderEpoch,
    pub(super) controller: Controller,
    /// When each voter was last heard from.
    pub(super) voters: BTreeMap<NodeId, WallTime>,
    id: NodeId,
    brokers: BTreeMap<NodeId, Peer>,
    /// Each reply waits for the high watermark to reach its offset. Even a refusal may rest on uncommitted records.
    replies: VecDeque<(Offset, NodeId, Message)>,
    probes: Probes,
}

#[derive(Debug)]
struct Peer {
    connection: Connection,
    /// Where its latest fetch starts, and whether that still waits for an answer.
    position: Offset,
    fetching: bool,
    last_heard: WallTime,
}

impl Active {
    pub(super) fn new(
        id: NodeId,
        voters: &[NodeId],
        term: LeaderEpoch,
        controller: Controller,
        probes: Probes,
    ) -> Self {
        let voters = voters.iter().map(|voter| (*voter, WallTime::NONE)).collect();
        Self { term, controller, voters, id, brokers: BTreeMap::new(), replies: VecDeque::new(), probes }
    }

    /// Makes `attempt` the broker's connection, unless the same process has since made a later one.
    pub(super) fn accept(&mut self, broker: NodeId, attempt: Attempt, outbox: &mut Outbox) {
        let connection = Connection { attempt, term: self.term };
        match self.brokers.get(&broker).map(|peer| peer.connection.attempt) {
            Some(known) if known.incarnation == attempt.incarnation && known.number > attempt.number => {
                return;
            }
            Some(known) if known == attempt => {}
            _ => {
                let peer =
                    Peer { connection, position: Offset::NONE, fetching: false, last_heard: WallTime::NONE };
                self.brokers.insert(broker, peer);
            }
        }
        outbox.push_back((broker, Message(Body::Reply(connection, Reply::Connected))));
    }

    pub(super) fn is_connected(&self, broker: NodeId, connection: Connection) -> bool {
        self.brokers.get(&broker).is_some_and(|peer| peer.connection == connection)
    }

    /// Takes a request from a broker that [is connected](Active::is_connected).
    pub(super) fn handle(&mut self, broker: NodeId, request: Request, consensus: &Consensus, now: Now) {
        self.peer(broker).last_heard = now.wall;
        let reply = match request {
            Request::Register(registration) => {
                Reply::Registered(self.controller.register(broker, &registration))
            }
            Request::Heartbeat(heartbeat, fetch) => {
                match fetch {
                    Some(fetch) => self.park(broker, fetch),
                    None => self.peer(broker).fetching = false,
                }
                Reply::Heartbeat(self.controller.heartbeat(broker, heartbeat, now.mono))
            }
            Request::Fetch(fetch) => {
                self.park(broker, fetch);
                return self.controller.note_progress(broker, fetch.applied);
            }
            Request::Call(id, epoch, request) => self.answer(broker, epoch, id, &request, consensus, now),
        };
        self.reply_once_committed(broker, reply);
    }

    /// Sends what the high watermark allows: metadata first, so that an answer finds the broker up to date.
    pub(super) fn flush(&mut self, consensus: &Consensus, outbox: &mut Outbox) {
        let high_watermark = consensus.high_watermark();
        let mut snapshot = None;
        for (broker, peer) in
            self.brokers.iter_mut().filter(|(_, peer)| peer.fetching && peer.position < high_watermark)
        {
            let reply = if peer.position < consensus.log().base().end_offset {
                let snapshot =
                    snapshot.get_or_insert_with(|| Arc::new(consensus.committed().image().snapshot()));
                Reply::Snapshot { snapshot: snapshot.clone(), high_watermark }
            } else {
                let most = if self.probes.rare(RarePath::ShortMetadataFetch) { 1 } else { usize::MAX };
                let batches = consensus.log().batches(peer.position, high_watermark).take(most).collect();
                Reply::Batches { batches, high_watermark }
            };
            peer.fetching = false;
            outbox.push_back((*broker, Message(Body::Reply(peer.connection, reply))));
        }
        while let Some(broker) = self.controller.poll_may_stop() {
            self.reply_once_committed(broker, Reply::Heartbeat(Ok(true)));
        }
        let ready = self.replies.partition_point(|(offset, ..)| *offset <= high_watermark);
        outbox.extend(self.replies.drain(..ready).map(|(_, broker, reply)| (broker, reply)));
    }

    fn park(&mut self, broker: NodeId, fetch: Fetch) {
        let peer = self.peer(broker);
        peer.position = peer.position.max(fetch.from);
        peer.fetching = true;
    }

    fn answer(
        &mut self,
        broker: NodeId,
        epoch: BrokerEpoch,
        id: RequestId,
        request: &ControllerRequest,
        consensus: &Consensus,
        now: Now,
    ) -> Reply {
        let result = match request {
            ControllerRequest::DescribeQuorum => {
                Ok(ControllerResponse::DescribeQuorum(self.describe(consensus, now)))
            }
            _ => self.controller.handle(broker, epoch, request, now.mono),
        };
        Reply::Answer { id, offset: self.controller.journal().end_offset(), result: Arc::new(result) }
    }

    fn describe(&self, consensus: &Consensus, now: Now) -> QuorumDescription {
        let voters = self.voters.iter().map(|(&id, &last_heard)| QuorumMember {
            id,
            log_end_offset: consensus.log_end_of(id).unwrap_or(Offset::NONE),
            last_heard: if id == self.id { now.wall } else { last_heard },
        });
        let observers = (self.brokers.iter()).map(|(&id, peer)| QuorumMember {
            id,
            log_end_offset: peer.position,
            last_heard: peer.last_heard,
        });
        QuorumDescription {
            leader: self.id,
            leader_epoch: self.term,
            high_watermark: consensus.high_watermark(),
            voters: voters.collect(),
            observers: observers.collect(),
        }
    }

    fn reply_once_committed(&mut self, broker: NodeId, reply: Reply) {
        let message = Message(Body::Reply(self.peer(broker).connection, reply));
        self.replies.push_back((self.controller.journal().end_offset(), broker, message));
    }

    fn peer(&mut self, broker: NodeId) -> &mut Peer {
        self.brokers.get_mut(&broker).expect("a broker that has made a request has a connection")
    }
}
