//! Answers AlterPartition.

use mootlog_base::{ApiError, BrokerEpoch, NodeId, PartitionId};

use super::Controller;
use crate::{AlterPartitionOutcome, IsrProposal};

impl Controller {
    pub(super) fn alter_partitions(
        &mut self,
        sender: NodeId,
        epoch: BrokerEpoch,
        proposals: &[IsrProposal],
    ) -> Result<Vec<(PartitionId, AlterPartitionOutcome)>, ApiError> {
        self.check_epoch(sender, epoch)?;
        let answer = |proposal: &IsrProposal| {
            let decision = proposal.decide_with(sender, &self.image, self.config.defaults(), &self.probes);
            self.write(decision.record);
            (proposal.partition, decision.outcome)
        };
        Ok(proposals.iter().map(answer).collect())
    }
}
