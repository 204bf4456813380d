//! One controller process: a voter at all times, and the active controller while it leads.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;

use mootlog_base::{LeaderEpoch, Mark, MonoTime, NodeId, Now, Probes, Rng};
use mootlog_storage::{Disk, DiskError};

use super::ControllerConfig;
use super::active::Active;
use super::consensus::Consensus;
use super::message::{Body, Message, Outbox, Reply};
use crate::controller::Controller;
use crate::{MetadataBatch, MetadataImage};

/// One voter of the controller quorum.
///
/// # Panics
/// Its methods panic if the disk fails, since a voter that forgets what it has promised breaks Raft.
#[derive(Debug)]
pub struct ControllerNode {
    config: Arc<ControllerConfig>,
    consensus: Consensus,
    active: Option<Active>,
    /// The brokers that looked for the active controller here in vain.
    seekers: BTreeSet<NodeId>,
    /// A lone voter has nobody to time out, and never ticks.
    next_tick: Option<MonoTime>,
    outbox: Outbox,
    rng: Rng,
    probes: Probes,
}

/// Why a controller cannot start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// Its settings make no sense.
    #[error("{0}")]
    Config(&'static str),
    /// Its disk refused.
    #[error("the metadata log cannot be opened: {0}")]
    Disk(#[from] DiskError),
    /// One of its files does not hold what it should.
    #[error("{path} cannot be used: {reason}")]
    Damaged {
        /// The file, within the controller's folder.
        path: String,
        /// What is wrong with it.
        reason: String,
    },
    /// Its log belongs to another quorum.
    #[error("the metadata log was written by controllers {stored:?}, and cannot pass to {configured:?}")]
    OtherVoters {
        /// The voters that wrote the log.
        stored: Vec<NodeId>,
        /// The voters asked for now.
        configured: Vec<NodeId>,
    },
}

impl ControllerNode {
    /// Starts on what `disk` holds, which may be nothing. A lone voter is active when this returns.
    pub fn start(
        config: ControllerConfig,
        disk: Arc<dyn Disk>,
        mut rng: Rng,
        probes: Probes,
        now: Now,
    ) -> Result<Self, StartError> {
        config.check().map_err(StartError::Config)?;
        let mut node = Self {
            consensus: Consensus::open(&config, disk, rng.fork(), probes.clone())?,
            active: None,
            seekers: BTreeSet::new(),
            next_tick: (config.voters.len() > 1).then(|| now.mono + config.election_tick),
            outbox: Outbox::new(),
            config: Arc::new(config),
            rng,
            probes,
        };
        node.campaign_if_first();
        node.try_advance(now)?;
        Ok(node)
    }

    /// Takes over those of `config`'s settings that depend on Kafka's release, as an upgrade would.
    #[doc(hidden)]
    pub fn change_release(&mut self, config: &ControllerConfig) {
        self.config = Arc::new(self.config.with_release_of(config));
        self.active.iter_mut().for_each(|active| active.controller.set_config(self.config.clone()));
    }

    /// Whether this is the active controller, as far as it knows.
    pub fn is_active(&self) -> bool {
        self.active.is_some()
    }

    /// The Raft term in which it is active. Of two that believe they are, the one with the higher term is right.
    pub fn active_term(&self) -> Option<LeaderEpoch> {
        self.active.as_ref().map(|active| active.term)
    }

    /// The cluster as of the last record that this voter knows to be committed.
    pub fn image(&self) -> &MetadataImage {
        self.consensus.committed().image()
    }

    /// While it is active: the cluster as it will be once all that it has written is committed, and where the log
    /// will then end.
    #[doc(hidden)]
    pub fn decided(&self) -> Option<(&MetadataImage, mootlog_base::Offset)> {
        self.active.as_ref().map(|active| active.controller.decided())
    }

    /// Whether it holds records that it does not know to be committed, or part of a transaction.
    pub fn has_pending_work(&self) -> bool {
        self.image().end_offset() < self.consensus.log().end_offset()
            || self.active.as_ref().is_some_and(|active| !active.controller.is_committed(self.image()))
    }

    /// The next batch that this voter has seen committed, if [`ControllerConfig::observe_commits`] is on.
    ///
    /// After a restart they begin again at its snapshot, and those that reach it inside a snapshot are missed.
    pub fn poll_committed(&mut self) -> Option<Arc<MetadataBatch>> {
        self.consensus.observed.as_mut().and_then(VecDeque::pop_front)
    }

    /// Takes a message from a voter or a broker.
    pub fn receive(&mut self, from: NodeId, message: Message, now: Now) {
        match (message.0, &mut self.active) {
            (Body::Raft(message), active) => {
                if let Some(last_heard) = active.as_mut().and_then(|active| active.voters.get_mut(&from)) {
                    *last_heard = now.wall;
                }
                self.consensus.step(Arc::unwrap_or_clone(message));
            }
            (Body::Seek(attempt), Some(active)) => active.accept(from, attempt, &mut self.outbox),
            (Body::Seek(_), None) => drop(self.seekers.insert(from)),
            (Body::Request(connection, request), Some(active)) if active.is_connected(from, connection) => {
                active.handle(from, request, &self.consensus, now);
            }
            (Body::Request(connection, _), _) => {
                self.probes.mark(Mark::AbandonedConnectionRefused);
                self.outbox.push_back((from, Message(Body::Reply(connection, Reply::Disconnected))));
            }
            (Body::Elected(_) | Body::Reply(..), _) => {}
        }
        self.advance(now);
    }

    /// Learns that whatever was in flight to or from `peer` is lost.
    pub fn peer_reset(&mut self, peer: NodeId, now: Now) {
        // A broker reconnects by itself, and only its silence gets it fenced.
        if peer != self.config.id && self.config.voters.contains(&peer) {
            self.consensus.probe(peer);
            self.campaign_if_first();
            self.advance(now);
        }
    }

    /// Does what has come due.
    pub fn fire_timers(&mut self, now: Now) {
        if self.next_tick.is_some_and(|tick| tick <= now.mono) {
            self.next_tick = Some(now.mono + self.config.election_tick);
            self.consensus.tick();
            self.advance(now);
        }
        if let Some(active) = &mut self.active {
            active.controller.fire_timers(now.mono);
            self.advance(now);
        }
    }

    /// When to call [`ControllerNode::fire_timers`].
    pub fn next_deadline(&self) -> Option<MonoTime> {
        MonoTime::earliest(
            self.next_tick,
            self.active.as_ref().and_then(|active| active.controller.next_deadline()),
        )
    }

    /// The next message to send, and to whom.
    pub fn poll_message(&mut self) -> Option<(NodeId, Message)> {
        self.outbox.pop_front()
    }

    /// One voter does not wait for an election timeout, so that a cluster that starts together starts at once.
    fn campaign_if_first(&mut self) {
        if self.config.voters.iter().min() == Some(&self.config.id) {
            self.consensus.campaign();
        }
    }

    fn advance(&mut self, now: Now) {
        if let Err(error) = self.try_advance(now) {
            panic!("controller {} cannot write its metadata log: {error}", self.config.id);
        }
    }

    fn try_advance(&mut self, now: Now) -> Result<(), DiskError> {
        let high_watermark = self.consensus.high_watermark();
        self.consensus.advance(now.wall, &mut self.outbox)?;
        // This comes before any reply, as the offsets that replies wait for may now hold another leader's records.
        self.follow_leadership(now);
        if let Some(active) = &mut self.active {
            while let Some(batch) = active.controller.journal().poll_batch(now) {
                self.consensus.propose(batch);
            }
            self.consensus.advance(now.wall, &mut self.outbox)?;
            active.flush(&self.consensus, &mut self.outbox);
        }
        if self.consensus.high_watermark() > high_watermark {
            if let Some(active) = &mut self.active {
                active.controller.share_image(self.consensus.committed().image());
            }
            self.consensus.compact(self.config.snapshot_threshold_bytes)?;
        }
        Ok(())
    }

    fn follow_leadership(&mut self, now: Now) {
        let (id, led_term) = (self.config.id, self.consensus.led_term());
        if self.active_term() == led_term {
            return;
        }
        if let Some(Active { term, .. }) = self.active.take() {
            tracing::info!(controller = %id, %term, "is no longer the active controller");
            self.probes.mark(Mark::ControllerResigned);
        }
        let Some(term) = led_term else { return };
        tracing::info!(controller = %id, %term, "is the active controller");
        let (config, committed) = (self.config.clone(), self.consensus.committed());
        let controller =
            Controller::activate(config, committed, self.rng.fork(), self.probes.clone(), now.mono);
        self.active = Some(Active::new(id, &self.config.voters, term, controller, self.probes.clone()));

        let mut brokers = mem::take(&mut self.seekers);
        brokers.extend(committed.image().brokers().map(|broker| broker.id));
        self.outbox.extend(brokers.into_iter().map(|broker| (broker, Message(Body::Elected(term)))));
    }
}
