//! What follows from any change of a partition: the end of its reassignment (KIP-455), its eligible leader replicas
//! (KIP-966), its leader and its epochs.

use mootlog_base::{NodeId, PartitionId};
use mootlog_metadata::Nodes;

use super::cluster::{MIN_ISR, State};
use super::controller::Active;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Election {
    Clean,
    Preferred,
    Unclean,
    Of(NodeId),
}

/// A broker that a change takes out, and whether it may have lost records.
#[derive(Clone, Copy, Debug)]
pub(super) struct Leaving {
    pub(super) broker: NodeId,
    pub(super) is_unclean: bool,
}

pub(super) fn without(nodes: &[NodeId], unwanted: &[NodeId]) -> Nodes {
    nodes.iter().copied().filter(|node| !unwanted.contains(node)).collect()
}

pub(super) fn sorted(mut nodes: Nodes) -> Nodes {
    nodes.sort();
    nodes
}

/// The replicas that are known to hold every committed record.
pub(super) fn complete(state: &State) -> &Nodes {
    if state.isr.is_empty() { &state.elr } else { &state.isr }
}

impl Active {
    /// The election that the topic's setting allows.
    pub(super) fn usual_election(&self, id: PartitionId) -> Election {
        let setting = self.cluster.setting(id.topic, "unclean.leader.election.enable");
        let is_unclean =
            setting.map_or(self.config.unclean_leader_election, |it| it.eq_ignore_ascii_case("true"));
        if is_unclean && self.config.obeys_unclean_setting { Election::Unclean } else { Election::Clean }
    }

    /// Makes the change that `edit` begins.
    pub(super) fn change(&mut self, id: PartitionId, election: Election, edit: impl FnOnce(&mut State)) {
        let mut next = self.cluster.partitions[&id].clone();
        edit(&mut next);
        self.set_state(id, self.conclude(id, next, election, None));
    }

    pub(super) fn set_state(&mut self, id: PartitionId, next: State) {
        self.has_written |= self.cluster.partitions[&id] != next;
        self.cluster.partitions.insert(id, next);
    }

    /// The state that a partition comes to once its ISR or its replicas are as in `next`.
    pub(super) fn conclude(
        &self,
        id: PartitionId,
        mut next: State,
        election: Election,
        leaving: Option<Leaving>,
    ) -> State {
        let old = &self.cluster.partitions[&id];

        let target = without(&next.replicas, &next.removing);
        let elects_removed = matches!(election, Election::Of(broker) if next.removing.contains(&broker));
        if without(&target, &next.isr).is_empty() && !elects_removed {
            (next.isr, next.replicas) = (without(&next.isr, &next.removing), target);
            (next.adding, next.removing) = Default::default();
        }

        let min_isr = self.cluster.setting(id.topic, MIN_ISR).and_then(|it| it.parse().ok());
        let min_isr = min_isr.unwrap_or(self.config.min_insync_replicas).min(next.replicas.len());
        next.elr = sorted(without(&next.replicas, &next.isr));
        next.elr.retain(|broker| {
            let has_lost_records = leaving.is_some_and(|it| it.is_unclean && it.broker == *broker);
            next.isr.len() < min_isr
                && (old.isr.contains(broker) || old.elr.contains(broker))
                && !has_lost_records
        });

        // Without ELR, the last replica in sync stays listed.
        let level = |feature| self.cluster.features.get(feature).copied().unwrap_or(0);
        let has_elr = level("eligible.leader.replicas.version") > 0;
        if !has_elr {
            (next.elr, next.last_leader) = Default::default();
            if next.isr.is_empty() {
                next.isr = without(&old.isr, &without(&old.isr, &next.replicas));
            }
        } else if old.leader.is_none() && next.isr.is_empty() && !old.isr.is_empty() {
            next.last_leader = old.isr[..1].into();
        }

        let can_lead = |broker: &NodeId| {
            next.replicas.contains(broker)
                && self.cluster.is_active(*broker)
                && leaving.is_none_or(|it| it.broker != *broker)
        };
        let is_clean = |broker: &NodeId| can_lead(broker) && complete(&next).contains(broker);
        let preferred = next.replicas.first().copied().filter(|_| election == Election::Preferred);
        next.leader = match election {
            Election::Of(broker) => Some(broker),
            _ => (preferred.into_iter().chain(old.leader).chain(next.replicas.clone()).find(is_clean))
                .or_else(|| {
                    next.last_leader.iter().copied().find(|it| complete(&next).is_empty() && can_lead(it))
                })
                .or_else(|| {
                    next.replicas.iter().copied().find(|it| election == Election::Unclean && can_lead(it))
                }),
        };

        match (next.leader, old.leader) {
            (None, Some(last)) if has_elr => next.last_leader = [last][..].into(),
            (None, _) => {}
            (Some(leader), _) => {
                if !complete(&next).contains(&leader) {
                    (next.isr, next.elr, next.recovering) = (Nodes::new(), Nodes::new(), true);
                }
                if next.isr.is_empty() {
                    (next.isr, next.elr) = ([leader][..].into(), without(&next.elr, &[leader]));
                }
                next.last_leader.clear();
            }
        }

        let has_lost_replica = !without(&old.replicas, &next.replicas).is_empty();
        // Before 3.6, so does a replica's leaving the ISR (KAFKA-15021).
        let has_shrunk = level("metadata.version") < 12 && !without(&old.isr, &next.isr).is_empty();
        next.partition_epoch += i32::from(next != *old);
        next.leader_epoch += i32::from(next.leader != old.leader || has_lost_replica || has_shrunk);
        next
    }

    /// Holds this election, or each topic's usual one, wherever it is needed.
    pub(super) fn elect_where(&mut self, election: Option<Election>, is_needed: fn(&State) -> bool) {
        for id in self.partitions_where(is_needed) {
            self.change(id, election.unwrap_or(self.usual_election(id)), |_| ());
        }
    }

    pub(super) fn partitions_where(&self, is_meant: impl Fn(&State) -> bool) -> Vec<PartitionId> {
        self.cluster.partitions.iter().filter(|(_, state)| is_meant(state)).map(|(id, _)| *id).collect()
    }
}

pub(super) fn is_leaderless(state: &State) -> bool {
    state.leader.is_none()
}

pub(super) fn is_imbalanced(state: &State) -> bool {
    state.leader != state.replicas.first().copied()
}
