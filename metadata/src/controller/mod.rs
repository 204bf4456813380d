//! The active controller's decisions: requests and time go in, records come out.
//!
//! Nothing here knows about Raft or messages. A [`Controller`] exists for one Raft term in which its voter leads,
//! decides on an image that includes the records it has yet to see committed, and is dropped when that leadership
//! ends.

mod acls;
mod alter_partition;
mod brokers;
mod configs;
mod credentials;
mod elections;
mod features;
mod index;
mod journal;
mod mutations;
mod partition_set;
mod placement;
mod quotas;
mod reassignment;
pub(crate) mod request;
pub(crate) mod response;
pub(crate) mod settings;
#[cfg(test)]
mod tests;
mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::{
    ApiError, BrokerEpoch, ErrorCode, Mark, MonoTime, NodeId, PartitionId, Probes, ProducerId, Rng, Timers,
    TopicPartition,
};

pub use brokers::{Heartbeat, Registration};

use self::brokers::Session;
use self::index::Index;
use self::journal::Journal;
use self::mutations::Mutations;
use self::request::ControllerRequest;
use self::response::ControllerResponse;
use self::settings::ControllerConfig;
use crate::change::Change;
use crate::image::DeltaBuilder;
use crate::record::{MetadataRecord, ProducerIdsRecord};
use crate::{Loader, MetadataImage, PartitionState};

const PRODUCER_ID_BLOCK: i64 = 1000;

/// The state of the active controller. All that one call of its methods writes is one atomic change.
#[derive(Debug)]
pub(crate) struct Controller {
    config: Arc<ControllerConfig>,
    /// The cluster as it will be once everything written is committed.
    image: MetadataImage,
    index: Index,
    journal: Journal,
    sessions: BTreeMap<NodeId, Session>,
    mutations: Mutations,
    timers: Timers<Timer>,
    rng: Rng,
    probes: Probes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// An unfenced broker has been silent for too long.
    Session(NodeId),
    LeaderRebalance,
    UncleanSweep,
}

impl Controller {
    /// Takes over a log that `committed` has replayed to its end.
    pub(crate) fn activate(
        config: Arc<ControllerConfig>,
        committed: &Loader,
        mut rng: Rng,
        probes: Probes,
        now: MonoTime,
    ) -> Self {
        let mut controller = Self {
            config,
            image: committed.image().clone(),
            index: Index::of(committed.image()),
            journal: Journal::new(committed.next_offset(), rng.fork(), probes.clone()),
            sessions: BTreeMap::new(),
            mutations: Mutations::default(),
            timers: Timers::default(),
            rng,
            probes,
        };
        if committed.in_transaction() {
            controller.probes.mark(Mark::InheritedTransactionAborted);
            controller.journal.abort_inherited_transaction();
        }
        if controller.image.features().next().is_none() {
            controller.bootstrap();
        }
        controller.inherit_sessions(now);
        controller.schedule(Timer::UncleanSweep, now);
        if controller.config.auto_leader_rebalance {
            controller.schedule(Timer::LeaderRebalance, now);
        }
        controller
    }

    /// Carries out a request from `broker`. The answer holds once the journal's records are committed.
    pub(crate) fn handle(
        &mut self,
        broker: NodeId,
        epoch: BrokerEpoch,
        request: &ControllerRequest,
        now: MonoTime,
    ) -> Result<ControllerResponse, ApiError> {
        use {ControllerRequest as Request, ControllerResponse as Response};
        self.atomically(|this| match request {
            Request::AlterPartition(proposals) => {
                this.alter_partitions(broker, epoch, proposals).map(Response::AlterPartition)
            }
            Request::AllocateProducerIds => this.allocate_producer_ids(broker, epoch),
            Request::CreateTopics { topics, validate_only } => {
                Ok(Response::CreateTopics(this.create_topics(topics, *validate_only)))
            }
            Request::DeleteTopics(topics) => Ok(Response::DeleteTopics(this.delete_topics(topics))),
            Request::CreatePartitions { topics, validate_only } => {
                Ok(Response::CreatePartitions(this.create_partitions(topics, *validate_only)))
            }
            Request::AlterConfigs { changes, validate_only } => {
                Ok(Response::AlterConfigs(this.alter_configs(changes, *validate_only)))
            }
            Request::ElectLeaders { election, partitions } => {
                Ok(Response::ElectLeaders(this.elect_leaders(*election, partitions.as_deref())))
            }
            Request::ElectReplica { partition, broker, unclean } => {
                this.elect_replica(partition, *broker, *unclean).map(|()| Response::ElectReplica)
            }
            Request::AlterPartitionReassignments { targets, allow_replication_factor_change } => {
                let results = this.alter_reassignments(targets, *allow_replication_factor_change);
                Ok(Response::AlterPartitionReassignments(results))
            }
            Request::ListPartitionReassignments(partitions) => {
                Ok(Response::ListPartitionReassignments(this.list_reassignments(partitions.as_deref())))
            }
            Request::UnregisterBroker(id) => this.unregister(*id).map(|()| Response::UnregisterBroker),
            Request::UpdateFeatures { updates, is_atomic, validate_only } => {
                Ok(Response::UpdateFeatures(this.update_features(updates, *is_atomic, *validate_only)))
            }
            Request::CreateAcls(acls) => this.create_acls(acls).map(Response::CreateAcls),
            Request::DeleteAcls(filters) => this.delete_acls(filters).map(Response::DeleteAcls),
            Request::AlterCredentials { deletions, upsertions } => {
                Ok(Response::AlterCredentials(this.alter_credentials(deletions, upsertions)))
            }
            Request::AlterQuotas { changes, validate_only } => {
                Ok(Response::AlterQuotas(this.alter_quotas(changes, *validate_only)))
            }
            Request::ChangeAccess(changes) => this.change_access(changes).map(|()| Response::ChangeAccess),
            Request::Metered { client, is_strict, request } => {
                let (response, throttle) =
                    this.metered(client, *is_strict, now, |this| this.handle(broker, epoch, request, now));
                Ok(Response::Metered(Box::new(response?), throttle))
            }
            Request::DescribeQuorum => unreachable!("the quorum describes itself"),
        })
    }

    pub(crate) fn next_deadline(&self) -> Option<MonoTime> {
        MonoTime::earliest(self.timers.next_deadline(), self.journal.next_deadline())
    }

    pub(crate) fn fire_timers(&mut self, now: MonoTime) {
        while let Some(timer) = self.timers.pop_due(now) {
            self.atomically(|this| match timer {
                Timer::Session(broker) => this.expire_session(broker),
                Timer::LeaderRebalance => {
                    this.rebalance_leaders();
                    this.schedule(timer, now);
                }
                Timer::UncleanSweep => {
                    this.elect_for_leaderless();
                    this.schedule(timer, now);
                }
            });
        }
    }

    pub(crate) fn set_config(&mut self, config: Arc<ControllerConfig>) {
        self.config = config;
    }

    /// What has been written and awaits the log.
    pub(crate) fn journal(&mut self) -> &mut Journal {
        &mut self.journal
    }

    /// The image that it decides on, and the offset at which the log will have caught up with that.
    pub(crate) fn decided(&self) -> (&MetadataImage, mootlog_base::Offset) {
        (&self.image, self.journal.end_offset())
    }

    /// Whether everything written lies within `committed`.
    pub(crate) fn is_committed(&self, committed: &MetadataImage) -> bool {
        self.journal.end_offset() == committed.end_offset()
    }

    /// Swaps the working image for the committed one when they are equal, so that memory holds one and not two.
    pub(crate) fn share_image(&mut self, committed: &MetadataImage) {
        if self.is_committed(committed) {
            self.image = committed.clone();
        }
    }

    fn schedule(&mut self, timer: Timer, now: MonoTime) {
        let wait = match timer {
            Timer::Session(_) => self.config.session_timeout,
            Timer::LeaderRebalance => self.config.leader_rebalance_interval,
            Timer::UncleanSweep => self.config.unclean_sweep_interval,
        };
        self.timers.set(timer, now + wait);
    }

    fn atomically<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        let result = change(self);
        self.journal.seal();
        result
    }

    /// Adds records to the change under way. The next decision already sees them.
    fn write<R: Into<MetadataRecord>>(&mut self, records: impl IntoIterator<Item = R>) {
        let mut delta = DeltaBuilder::default();
        for record in records.into_iter().map(R::into) {
            if let Err(error) = self.image.replay(&record, &mut delta) {
                panic!("the controller wrote {record:?}, but {error}");
            }
            self.journal.push(record);
        }
        self.index.update(&delta.finish(), &self.image);
    }

    fn change(&self, id: PartitionId) -> Change<'_> {
        Change::new(&self.image, id, self.config.defaults(), &self.probes)
    }

    fn allocate_producer_ids(
        &mut self,
        broker: NodeId,
        broker_epoch: BrokerEpoch,
    ) -> Result<ControllerResponse, ApiError> {
        self.check_epoch(broker, broker_epoch)?;
        let first = self.image.next_producer_id();
        let next_producer_id = ProducerId(first.0 + PRODUCER_ID_BLOCK);
        self.write([ProducerIdsRecord { broker, broker_epoch, next_producer_id }]);
        Ok(ControllerResponse::AllocateProducerIds(first..next_producer_id))
    }

    /// The partition that a request names.
    fn find(&self, name: &TopicPartition) -> Result<(PartitionId, &Arc<PartitionState>), ApiError> {
        let found = self
            .image
            .topic_named(&name.topic)
            .and_then(|topic| Some((PartitionId::new(topic.id(), name.index), topic.partition(name.index)?)));
        found.ok_or_else(|| {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because(format!("there is no partition {name}"))
        })
    }

    /// The name of a partition that exists.
    fn name_of(&self, id: PartitionId) -> TopicPartition {
        let topic = self.image.topic(id.topic).expect("the index holds only partitions that exist");
        TopicPartition::new(topic.name().clone(), id.index)
    }
}

/// Each distinct key of `items` once, in order, with its item; or with an error if several items share it.
fn refuse_duplicates<'a, T, K: Ord + std::fmt::Display>(
    items: &'a [T],
    key: impl Fn(&'a T) -> &'a K,
) -> Vec<(&'a K, Result<&'a T, ApiError>)> {
    let mut counts = BTreeMap::<&K, usize>::new();
    items.iter().for_each(|item| *counts.entry(key(item)).or_default() += 1);
    let judge = |item| {
        let key = key(item);
        Some(match counts.remove(key)? {
            1 => (key, Ok(item)),
            _ => (
                key,
                Err(ErrorCode::INVALID_REQUEST.because(format!("the request names {key} more than once"))),
            ),
        })
    };
    items.iter().filter_map(judge).collect()
}
