//! The controller's half of AlterPartition: judging the ISR that a leader proposes.

use mootlog_base::{BrokerEpoch, Bug, ErrorCode, Mark, NodeId, Probes};

use crate::change::{Change, Defaults};
use crate::record::PartitionChangeRecord;
use crate::{AlterPartitionOutcome, IsrAccepted, IsrProposal, MetadataImage, Nodes, PartitionState};

/// What a controller does about one [`IsrProposal`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IsrDecision {
    /// What to commit to the metadata log first, if anything. A refusal can have a record too.
    pub record: Option<PartitionChangeRecord>,
    /// What to answer the leader then.
    pub outcome: AlterPartitionOutcome,
}

impl IsrProposal {
    /// Decides as Kafka's controller does on this proposal from `sender`, for a controller of your own.
    ///
    /// `image` must include the record of every earlier decision.
    pub fn decide(&self, sender: NodeId, image: &MetadataImage) -> IsrDecision {
        if image.broker(sender).is_none() {
            return IsrDecision { record: None, outcome: Err(ErrorCode::STALE_BROKER_EPOCH) };
        }
        let defaults =
            Defaults { min_insync_replicas: 1, unclean_leader_election: false, obeys_unclean_setting: true };
        self.decide_with(sender, image, defaults, &Probes::default())
    }

    pub(crate) fn decide_with(
        &self,
        sender: NodeId,
        image: &MetadataImage,
        defaults: Defaults,
        probes: &Probes,
    ) -> IsrDecision {
        let isr: Nodes = self.isr.iter().map(|(broker, _)| *broker).collect();
        let before = match self.check(sender, &isr, image, probes) {
            Ok(state) => state,
            Err(code) => return IsrDecision { record: None, outcome: Err(code) },
        };
        let mut change = Change::new(image, self.partition, defaults, probes);
        change.target.isr = isr;
        change.target.recovering = self.recovering;
        let record = change.into_record();

        let after = record.as_ref().map_or_else(|| before.clone(), |record| before.changed_by(record));
        if after.leader != Some(sender) {
            // The new ISR completed a reassignment away from the sender. Despite the error, it is written.
            probes.mark(Mark::IsrChangeReplacedLeader);
            return IsrDecision { record, outcome: Err(ErrorCode::NEW_LEADER_ELECTED) };
        }
        IsrDecision {
            record,
            outcome: Ok(IsrAccepted::new(after.leader_epoch, after.partition_epoch, &after.isr)),
        }
    }

    /// The partition's present state, unless the proposal is to be refused.
    fn check<'a>(
        &self,
        sender: NodeId,
        isr: &[NodeId],
        image: &'a MetadataImage,
        probes: &Probes,
    ) -> Result<&'a PartitionState, ErrorCode> {
        let topic = image.topic(self.partition.topic).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
        let state = topic.partition(self.partition.index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        if probes.planted(Bug::AcceptStaleProposal) && self.partition_epoch < state.partition_epoch {
            let renewed = Self { partition_epoch: state.partition_epoch, ..self.clone() };
            return renewed.check(sender, isr, image, probes);
        }
        check_epochs(sender, self, state).inspect_err(|_| probes.mark(Mark::StaleIsrProposalRefused))?;
        check_isr(sender, isr, self.recovering, state)?;
        if !self.isr.iter().all(|&(broker, epoch)| may_be_in_sync(broker, epoch, image, probes)) {
            probes.mark(Mark::IneligibleReplicaRefused);
            return Err(ErrorCode::INELIGIBLE_REPLICA);
        }
        Ok(state)
    }
}

/// The leader's view of a follower can be old: the follower may have been fenced since its last fetch, or
/// have come back with an empty disk (KIP-841, KIP-903).
fn may_be_in_sync(id: NodeId, fetched_as: BrokerEpoch, image: &MetadataImage, probes: &Probes) -> bool {
    image.broker(id).is_some_and(|broker| {
        let active = broker.is_active() || probes.planted(Bug::Kafka13916);
        let same_process = fetched_as.known().is_none_or(|epoch| epoch == broker.epoch);
        active && (same_process || probes.planted(Bug::Kafka14617))
    })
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
