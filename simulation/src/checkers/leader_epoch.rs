//! An update that keeps the leader epoch changes neither the epoch's start, nor the followers' progress, nor the
//! fetcher (KAFKA-13790).

use mootlog_replica::FetcherAction;
use mootlog_world::{Event, World};

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange};

#[derive(Debug, Default)]
pub(super) struct LeaderEpochs;

impl Checker for LeaderEpochs {
    fn name(&self) -> &'static str {
        "leader-epoch-reset"
    }

    fn event(&mut self, ledger: &Ledger, _: &World, event: &Event) -> CheckResult {
        let Event::Applied { broker, transitions, .. } = event else { return Ok(()) };
        for update in transitions.iter().filter(|update| update.fetcher == FetcherAction::Started) {
            // The ledger's view of the replica is still that from before this step.
            let before = ledger.partition(update.partition).and_then(|partition| partition.replica(*broker));
            let epoch = update.leader_epoch;
            let kept = before.is_none_or(|before| before.leader_epoch != epoch);
            require!(kept, update.partition, "broker {broker} restarted its fetcher within epoch {epoch}");
        }
        Ok(())
    }

    fn replica(&mut self, _: &Ledger, change: &ReplicaChange) -> CheckResult {
        let after = &change.after;
        let (id, broker, epoch) = (after.partition, after.broker, after.leader_epoch);
        let before = change.before.as_ref().filter(|before| before.leader_epoch == epoch);
        let Some((old, new)) = before.and_then(|it| it.leading.as_ref()).zip(after.leading.as_ref()) else {
            return Ok(());
        };
        let (from, to) = (old.epoch_start, new.epoch_start);
        require!(from == to, id, "broker {broker} moved the start of epoch {epoch} from {from} to {to}");
        for (follower, _) in new.followers.iter().filter(|(_, log_end)| log_end.known().is_none()) {
            let known =
                old.followers.iter().any(|(other, log_end)| other == follower && log_end.known().is_some());
            require!(
                !known,
                id,
                "broker {broker} forgot how far broker {follower} has come, within epoch {epoch}"
            );
        }
        Ok(())
    }
}
