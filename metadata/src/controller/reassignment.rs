//! Starts, cancels and lists reassignments. They end by themselves, in the change that puts the target in sync.

use std::sync::Arc;

use mootlog_base::{ApiError, ErrorCode, Mark, NodeId, TopicPartition};

use super::Controller;
use super::response::Outcomes;
use crate::change::Election;
use crate::{Nodes, PartitionState};

impl Controller {
    pub(super) fn alter_reassignments(
        &mut self,
        targets: &[(TopicPartition, Option<Vec<NodeId>>)],
        allow_replication_factor_change: bool,
    ) -> Outcomes<TopicPartition> {
        let alter = |(name, target): &(TopicPartition, Option<Vec<NodeId>>)| {
            let outcome = match target {
                Some(target) => self.reassign(name, target, allow_replication_factor_change),
                None => self.cancel_reassignment(name),
            };
            (name.clone(), outcome)
        };
        targets.iter().map(alter).collect()
    }

    pub(super) fn list_reassignments(
        &self,
        partitions: Option<&[TopicPartition]>,
    ) -> Vec<(TopicPartition, Arc<PartitionState>)> {
        let all = || self.index.reassigning.iter().map(|id| self.name_of(id)).collect();
        let under_way = |name: TopicPartition| {
            let state = self.find(&name).ok()?.1.clone();
            state.is_reassigning().then_some((name, state))
        };
        partitions.map_or_else(all, Vec::from).into_iter().filter_map(under_way).collect()
    }

    fn reassign(
        &mut self,
        name: &TopicPartition,
        target: &[NodeId],
        may_resize: bool,
    ) -> Result<(), ApiError> {
        let (id, state) = self.find(name)?;
        self.check_replicas(target)?;
        // A reassignment may replace another, whose additions are then still only additions.
        let original = except(&state.replicas, &state.adding);
        if !may_resize && target.len() != original.len() {
            let reason = format!("{name} would go from {} replicas to {}", original.len(), target.len());
            return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(reason));
        }
        let mut change = self.change(id).with_election(Election::Clean);
        change.target.adding = except(target, &original);
        change.target.adding.sort();
        change.target.removing = except(&state.replicas, target);
        change.target.removing.sort();
        change.target.replicas = target.iter().chain(&change.target.removing).copied().collect();
        self.write(change.into_record());
        Ok(())
    }

    /// The replicas keep the order that the reassignment gave them, since the log no longer has the old one.
    fn cancel_reassignment(&mut self, name: &TopicPartition) -> Result<(), ApiError> {
        let (id, state) = self.find(name)?;
        if !state.is_reassigning() {
            return Err(
                ErrorCode::NO_REASSIGNMENT_IN_PROGRESS.because(format!("{name} is not being reassigned"))
            );
        }
        let mut change = self.change(id);
        change.target.replicas = except(&state.replicas, &state.adding);
        change.target.isr = except(&state.isr, &state.adding);
        (change.target.adding, change.target.removing) = Default::default();
        if change.target.isr.is_empty() && change.election != Election::Unclean {
            let reason =
                format!("no original replica of {name} is in sync, so going back needs an unclean election");
            return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(reason));
        }
        self.probes.mark(Mark::ReassignmentCancelled);
        self.write(change.into_record());
        Ok(())
    }
}

fn except(brokers: &[NodeId], unwanted: &[NodeId]) -> Nodes {
    brokers.iter().copied().filter(|broker| !unwanted.contains(broker)).collect()
}
