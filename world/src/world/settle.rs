//! Whether time alone would still change who is fenced, who leads and who is in sync.

use std::time::Duration;

use mootlog_base::{NodeId, PartitionId, TopicPartition};
use mootlog_metadata::{MetadataImage, PartitionState};
use mootlog_protocol::settings::keys;
use mootlog_replica::Partition;
use mootlog_storage::DiskHealth;

use super::machine::Machine;
use super::{FIRST_CONTROLLER, NodeStatus, World};
use crate::command::CommandError;

/// What would give a leader to a partition that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outlook {
    /// The return of a broker that may lead it. Time alone changes nothing, so it counts as settled.
    BrokerReturns,
    /// The controller's next periodic look, since unclean elections were allowed after it lost its leader.
    UncleanSweep,
    /// Nothing but an administrator's unclean election, even with every broker running.
    Stranded,
}

impl World {
    /// Long enough for every timeout that leads to a settled cluster, twice over.
    pub fn settle_limit(&self) -> Duration {
        let settings = &self.config.settings;
        let timeouts =
            [keys::REPLICA_LAG_TIME_MAX, keys::BROKER_SESSION_TIMEOUT, keys::REPLICA_SOCKET_TIMEOUT];
        let longest = timeouts
            .into_iter()
            .fold(Duration::from_secs(10), |sum, key| sum.saturating_add(settings.get(key)));
        let sweep = self.leaderless().any(|(_, outlook)| outlook == Outlook::UncleanSweep);
        let sweep = if sweep { settings.get(keys::UNCLEAN_ELECTION_INTERVAL) } else { Duration::ZERO };
        longest.saturating_mul(2).saturating_add(sweep).min(Duration::from_secs(60 * 60))
    }

    /// How a `settle` ends now, unless it should go on. Once it `is_late` it ends in any case.
    pub fn settle_outcome(&self, is_late: bool) -> Option<Result<(), CommandError>> {
        let first = |wanted| self.leaderless().find(|(_, outlook)| *outlook == wanted).map(|(name, _)| name);
        let pending = self.unsettled().or_else(|| {
            first(Outlook::UncleanSweep)
                .map(|name| format!("{name} awaits the next round of unclean elections"))
        });
        let reason = match (pending, first(Outlook::Stranded)) {
            (Some(_), _) if !is_late => return None,
            (Some(reason), _) => format!("the cluster has not settled: {reason}"),
            (None, Some(name)) => format!(
                "{name} has no leader and will not get one: its ISR and its eligible leader replicas are empty, as \
                 in Kafka after min.insync.replicas is set while a partition has no leader. Only an unclean \
                 election helps, such as: elect {name} BROKER --unclean"
            ),
            (None, None) => return Some(Ok(())),
        };
        Some(Err(CommandError::Refused(reason)))
    }

    /// The partitions that have no leader, and what could give each one.
    fn leaderless(&self) -> impl Iterator<Item = (TopicPartition, Outlook)> {
        let image = self.image();
        let partitions =
            image.topics().flat_map(|topic| topic.partitions().map(move |(id, state)| (topic, id, state)));
        partitions.filter(|(.., state)| state.leader.is_none()).map(|(topic, id, state)| {
            let settings = self.config.settings.view(FIRST_CONTROLLER, image);
            let allows_unclean = settings.topic(topic.name()).unclean_leader_election();
            let outlook = if allows_unclean && state.replicas.iter().any(|id| image.is_active(*id)) {
                Outlook::UncleanSweep
            } else if allows_unclean
                || [&state.isr, &state.elr, &state.last_known_elr].iter().any(|it| !it.is_empty())
            {
                Outlook::BrokerReturns
            } else {
                Outlook::Stranded
            };
            (TopicPartition::new(topic.name().clone(), id.index), outlook)
        })
    }

    /// The active controller, if it is awake and a majority of the voters can hear it.
    pub(super) fn reachable_controller(&self) -> Option<NodeId> {
        let active = self.active_controller()?;
        let voters = self.config.controller_ids().filter(|voter| self.can_talk(active, *voter));
        (voters.count() > self.config.controllers / 2).then_some(active)
    }

    fn can_talk(&self, a: NodeId, b: NodeId) -> bool {
        [a, b].into_iter().all(|id| self.machine(id).is_some_and(Machine::is_awake))
            && self.network.connects(a, b)
    }

    /// The first thing that has yet to finish, in words.
    pub fn unsettled(&self) -> Option<String> {
        if self.injections.is_under_way() {
            return Some("an injected fault has yet to heal".into());
        }
        if let Some(change) = self.membership.under_way() {
            return Some(change);
        }
        let Some((id, controller)) =
            self.reachable_controller().and_then(|id| Some((id, self.controller(id)?)))
        else {
            return Some("no controller is active with a majority of the voters".into());
        };
        if controller.has_pending_work() {
            return Some(format!("controller {id} has records that are not committed"));
        }
        let image = controller.image();
        let mut brokers = self.machines.iter().filter(|machine| !machine.is_controller());
        brokers
            .find_map(|machine| {
                Some(format!("{} {}", machine.name(), self.unsettled_broker(machine, id, image)?))
            })
            .or_else(|| {
                image.topics().find_map(|topic| {
                    topic.partitions().find_map(|(id, state)| {
                        Some(format!(
                            "{}-{}: {}",
                            topic.name(),
                            id.index,
                            self.unsettled_partition(id, state, image)?
                        ))
                    })
                })
            })
    }

    fn unsettled_broker(
        &self,
        machine: &Machine,
        controller: NodeId,
        image: &MetadataImage,
    ) -> Option<String> {
        let registration = image.broker(machine.id);
        if let Some(reason) = &machine.halted {
            return registration
                .is_some_and(|it| !it.fenced)
                .then(|| format!("{reason}, and is not yet fenced"));
        }
        let reason = match machine.broker().filter(|_| self.can_talk(machine.id, controller)) {
            _ if machine.status() == NodeStatus::Stopping => "is still stopping",
            // With only the replies cut off, its heartbeats can keep it unfenced, or not.
            None if machine.is_awake() && self.network.cut_from(machine.id).all(|to| to != controller) => {
                return None;
            }
            None if registration.is_some_and(|it| !it.fenced) => "is out of reach and not yet fenced",
            None => return None,
            // An administrator has unregistered it, and it stays so until it restarts.
            Some(broker) if registration.is_none() && broker.is_serving() => return None,
            Some(broker) if registration.map(|it| it.epoch) != broker.epoch() || broker.epoch().is_none() => {
                "has not registered"
            }
            Some(_) if machine.metadata_held => return None,
            Some(broker) if broker.image().end_offset() < image.end_offset() => "is behind the metadata log",
            Some(broker) if !broker.is_serving() || !image.is_active(machine.id) => "is not yet unfenced",
            Some(_) => return None,
        };
        Some(reason.into())
    }

    fn unsettled_partition(
        &self,
        id: PartitionId,
        state: &PartitionState,
        image: &MetadataImage,
    ) -> Option<String> {
        let leader = state.leader?;
        let informed =
            self.broker(leader).filter(|broker| broker.image().end_offset() == image.end_offset())?;
        let Some(led) = informed.replicas().partition(id) else {
            return Some(format!("broker {leader} has no replica"));
        };
        let leadership = led.leadership()?;
        if leadership.proposed_isr().is_some() {
            return Some("an ISR change is pending".into());
        }
        leadership.followers().iter().find_map(|follower| {
            let (in_isr, at_end) =
                (state.isr.contains(&follower.id), follower.log_end == led.log().end_offset());
            let reason = match self.is_replicating(follower.id, leader, led) {
                true if !at_end => "has not caught up",
                true if !in_isr && image.is_active(follower.id) => "has not joined the ISR",
                false if in_isr && !at_end => "lags and is still in the ISR",
                _ => return None,
            };
            Some(format!("broker {} {reason}", follower.id))
        })
    }

    fn is_replicating(&self, follower: NodeId, leader: NodeId, led: &Partition) -> bool {
        let replica = self.broker(follower).and_then(|broker| broker.replicas().partition(led.id()));
        replica.is_some_and(|replica| replica.fetcher() == Some((leader, led.leader_epoch())))
            && self.machines[follower].disk_health == DiskHealth::Healthy
            && self.machines[leader].disk_health != DiskHealth::Failing
            && self.can_talk(follower, leader)
            && !self.network.replication_held.contains(&follower)
    }
}
