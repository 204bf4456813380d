//! No follower cuts off a committed record, or one that it took for committed, without an unclean election.

use super::{Checker, Verdict, require};
use crate::{Ledger, ReplicaChange};

#[derive(Debug)]
pub(super) struct CommittedTruncated;

impl Checker for CommittedTruncated {
    fn name(&self) -> &'static str {
        "committed-truncated"
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> Verdict {
        let (id, broker) = (change.after.partition, change.after.broker);
        let Some((cut, partition)) = change.truncated.zip(ledger.partition(id)) else { return Ok(()) };
        if partition.unclean_epoch() > cut.last_epoch {
            return Ok(());
        }
        let (to, held, high_watermark) = (cut.to, cut.held, cut.high_watermark);
        require!(
            to >= held,
            id,
            "broker {broker} truncated to {to}, though it held the committed log up to {held}"
        );
        require!(
            to >= high_watermark,
            id,
            "broker {broker} truncated to {to}, below its high watermark {high_watermark}"
        );
        Ok(())
    }
}
