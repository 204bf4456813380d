//! What every partition of one broker shares.

use std::collections::{BTreeSet, VecDeque};

use mootlog_base::{BrokerEpoch, Bug, Mark, NodeId, PartitionId};
use mootlog_metadata::{IsrProposal, MetadataImage};

use crate::throttle::Throttle;
use crate::{Change, Effect, ReplicaConfig};

/// The broker's settings, its view of the other brokers, and the effects that have yet to be polled.
#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) config: ReplicaConfig,
    /// The registrations in the last image that was applied, by id.
    brokers: Vec<Registration>,
    /// The replicas' brokers that were found to have none, each of which is warned of once.
    unregistered: BTreeSet<NodeId>,
    /// This broker's own epoch. It is kept even if an administrator removes the registration.
    pub(crate) own_epoch: BrokerEpoch,
    pub(crate) effects: VecDeque<Effect>,
    /// Gathered so that many partitions share one request to the controller.
    pub(crate) proposals: Vec<IsrProposal>,
    /// Whether a follower's log start hides records that it never knew to be committed, and is not yet on the disk.
    pub(crate) needs_checkpoint: bool,
    pub(crate) leader_throttle: Throttle,
    pub(crate) follower_throttle: Throttle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Registration {
    id: NodeId,
    epoch: BrokerEpoch,
    fenced: bool,
    active: bool,
}

impl Context {
    pub(crate) fn new(config: ReplicaConfig) -> Self {
        Self {
            config,
            brokers: Vec::new(),
            unregistered: BTreeSet::new(),
            own_epoch: BrokerEpoch::NONE,
            effects: VecDeque::new(),
            proposals: Vec::new(),
            needs_checkpoint: false,
            leader_throttle: Throttle::default(),
            follower_throttle: Throttle::default(),
        }
    }

    pub(crate) fn me(&self) -> NodeId {
        self.config.broker
    }

    /// Returns the brokers that have become active.
    pub(crate) fn learn_brokers(&mut self, image: &MetadataImage) -> Vec<NodeId> {
        let brokers = image.brokers().map(|broker| Registration {
            id: broker.id,
            epoch: broker.epoch,
            fenced: broker.fenced,
            active: broker.is_active(),
        });
        let before = std::mem::replace(&mut self.brokers, brokers.collect());
        self.own_epoch = image.broker(self.me()).map_or(self.own_epoch, |me| me.epoch);
        self.brokers.iter().filter(|it| it.active && !before.contains(it)).map(|it| it.id).collect()
    }

    fn registration(&self, id: NodeId) -> Option<&Registration> {
        self.brokers.iter().find(|broker| broker.id == id)
    }

    pub(crate) fn broker_epoch(&self, id: NodeId) -> BrokerEpoch {
        self.registration(id).map_or(BrokerEpoch::NONE, |broker| broker.epoch)
    }

    pub(crate) fn warn_of_unregistered(&mut self, replicas: &[NodeId]) {
        for id in replicas {
            if self.registration(*id).is_none() && self.unregistered.insert(*id) {
                tracing::warn!(
                    broker = %self.me(),
                    "broker {id} has replicas but no RegisterBrokerRecord, so it cannot join or change an ISR"
                );
            }
        }
    }

    /// A fenced broker has no usable endpoint. One that was never registered is tried, since a controller that
    /// leaves registration out would otherwise get followers that never fetch.
    pub(crate) fn may_fetch_from(&self, id: NodeId) -> bool {
        self.registration(id).is_none_or(|broker| !broker.fenced)
    }

    pub(crate) fn is_alive(&self, id: NodeId) -> bool {
        self.registration(id).is_some_and(|broker| !broker.fenced)
    }

    /// Whether the controller would let into an ISR the run of this broker that fetched under `epoch`.
    pub(crate) fn is_eligible(&self, id: NodeId, epoch: BrokerEpoch) -> bool {
        self.registration(id).is_some_and(|broker| {
            let active = broker.active || self.planted(Bug::Kafka13916);
            active && (epoch == broker.epoch || epoch == BrokerEpoch::NONE)
        })
    }

    pub(crate) fn report(&mut self, partition: PartitionId, change: Change) {
        self.effects.push_back(Effect::Changed { partition, change });
    }

    pub(crate) fn mark(&self, mark: Mark) {
        self.config.probes.mark(mark);
    }

    pub(crate) fn planted(&self, bug: Bug) -> bool {
        self.config.probes.planted(bug)
    }
}
