//! Judges the ISRs that leaders propose.

use mootlog_base::{ApiError, BrokerEpoch, Bug, ErrorCode, Mark, NodeId, PartitionId};

use super::Controller;
use crate::{AlterPartitionOutcome, IsrAccepted, IsrProposal, Nodes, PartitionState};

impl Controller {
    pub(super) fn alter_partitions(
        &mut self,
        sender: NodeId,
        epoch: BrokerEpoch,
        proposals: &[IsrProposal],
    ) -> Result<Vec<(PartitionId, AlterPartitionOutcome)>, ApiError> {
        self.check_epoch(sender, epoch)?;
        Ok(proposals
            .iter()
            .map(|proposal| (proposal.partition, self.alter_partition(sender, proposal)))
            .collect())
    }

    fn alter_partition(&mut self, sender: NodeId, proposal: &IsrProposal) -> AlterPartitionOutcome {
        let id = proposal.partition;
        let topic = self.image.topic(id.topic).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
        let state = topic.partition(id.index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let isr: Nodes = proposal.isr.iter().map(|(broker, _)| *broker).collect();
        check_epochs(sender, proposal, state)
            .inspect_err(|_| self.probes.mark(Mark::StaleIsrProposalRefused))?;
        check_isr(sender, &isr, proposal.recovering, state)?;
        if !proposal.isr.iter().all(|&(broker, epoch)| self.may_be_in_sync(broker, epoch)) {
            self.probes.mark(Mark::IneligibleReplicaRefused);
            return Err(ErrorCode::INELIGIBLE_REPLICA);
        }

        let mut change = self.change(id);
        change.target.isr = isr;
        change.target.recovering = proposal.recovering;
        self.write(change.into_record());

        let state = self.image.partition(id).expect("a change keeps its partition");
        if state.leader != Some(sender) {
            // The new ISR completed a reassignment away from the sender. Despite the error, it is written.
            self.probes.mark(Mark::IsrChangeReplacedLeader);
            return Err(ErrorCode::NEW_LEADER_ELECTED);
        }
        Ok(IsrAccepted::new(state.leader_epoch, state.partition_epoch, &state.isr))
    }

    /// The leader's view of a follower can be old: the follower may have been fenced since its last fetch, or
    /// have come back with an empty disk (KIP-841, KIP-903).
    fn may_be_in_sync(&self, id: NodeId, fetched_as: BrokerEpoch) -> bool {
        self.image.broker(id).is_some_and(|broker| {
            let active = broker.is_active() || self.probes.planted(Bug::Kafka13916);
            let same_process = fetched_as.known().is_none_or(|epoch| epoch == broker.epoch);
            active && (same_process || self.probes.planted(Bug::Kafka14617))
        })
    }
}

fn check_epochs(sender: NodeId, proposal: &IsrProposal, state: &PartitionState) -> Result<(), ErrorCode> {
    if proposal.leader_epoch > state.leader_epoch || proposal.partition_epoch > state.partition_epoch {
        // The leader knows higher epochs than this controller does, so a newer controller must exist.
        Err(ErrorCode::NOT_CONTROLLER)
    } else if proposal.leader_epoch < state.leader_epoch {
        Err(ErrorCode::FENCED_LEADER_EPOCH)
    } else if state.leader != Some(sender) {
        Err(ErrorCode::INVALID_REQUEST)
    } else if proposal.partition_epoch < state.partition_epoch {
        Err(ErrorCode::INVALID_UPDATE_VERSION)
    } else {
        Ok(())
    }
}

fn check_isr(
    leader: NodeId,
    isr: &[NodeId],
    recovering: bool,
    state: &PartitionState,
) -> Result<(), ErrorCode> {
    let distinct_replicas =
        state.replicas.iter().filter(|replica| isr.contains(replica)).count() == isr.len();
    // A recovering leader has no followers yet, and one that has recovered cannot go back (KIP-704).
    let recovery_is_sound = !recovering || (state.recovering && isr.len() == 1);
    let sound = distinct_replicas && isr.contains(&leader) && recovery_is_sound;
    if sound { Ok(()) } else { Err(ErrorCode::INVALID_REQUEST) }
}
