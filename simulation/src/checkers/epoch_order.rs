//! Within one run of a broker, a replica's epochs never go back, and its cache and fetcher keep up with them.

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange, ReplicaView};

#[derive(Debug, Default)]
pub(super) struct EpochOrder;

impl Checker for EpochOrder {
    fn name(&self) -> &'static str {
        "epoch-order"
    }

    fn replica(&mut self, _: &Ledger, change: &ReplicaChange) -> CheckResult {
        let after = &change.after;
        let (id, broker, epoch) = (after.partition, after.broker, after.leader_epoch);
        if let Some(before) = &change.before {
            let epochs = |view: &ReplicaView| (view.leader_epoch, view.partition_epoch);
            let (old, new) = (epochs(before), epochs(after));
            require!(
                old.0 <= new.0 && old.1 <= new.1,
                id,
                "broker {broker} went from leader and partition epochs {old:?} back to {new:?}"
            );
        }
        // Followers must be able to learn where the previous epoch ended (KAFKA-7415).
        let cached = after.leading.is_none() || after.cached_epoch == Some(epoch);
        require!(
            cached,
            id,
            "broker {broker} leads in epoch {epoch}, which is not the newest in its epoch cache"
        );
        // A fetcher that outlives its epoch has skipped the comparison of the logs (KAFKA-7164).
        let fetching = after.fetcher.map_or(epoch, |(_, epoch)| epoch);
        require!(
            fetching == epoch,
            id,
            "broker {broker} is in epoch {epoch}, and still fetches in epoch {fetching}"
        );
        Ok(())
    }
}
