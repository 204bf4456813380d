//! A leader never gives a latest offset below what its predecessors committed (KAFKA-2334).

use super::{CheckResult, Checker, require};
use crate::ledger::{Fact, Ledger};

#[derive(Debug, Default)]
pub(super) struct LatestOffset;

impl Checker for LatestOffset {
    fn name(&self) -> &'static str {
        "latest-regressed"
    }

    fn fact(&mut self, ledger: &Ledger, client: &str, fact: &Fact) -> CheckResult {
        let Fact::Latest(id, epoch, latest) = *fact else { return Ok(()) };
        let Some(partition) = ledger.partition(id) else { return Ok(()) };
        let known = partition.committed_before(epoch);
        // ListOffsets names its topic, so the answer may be about another of that name.
        require!(
            latest >= known || ledger.has_namesake(id),
            id,
            "{client} was told in epoch {epoch} that the latest offset is {latest}, after it had been {known}"
        );
        Ok(())
    }
}
