//! Every consumer is shown, at each offset, the one record that is committed there.

use super::{CheckResult, Checker, quoted, require};
use crate::ledger::{Fact, Ledger};

#[derive(Debug, Default)]
pub(super) struct InconsistentOffsets;

impl Checker for InconsistentOffsets {
    fn name(&self) -> &'static str {
        "inconsistent-offsets"
    }

    fn fact(&mut self, ledger: &Ledger, client: &str, fact: &Fact) -> CheckResult {
        let Fact::Polled(poll) = fact else { return Ok(()) };
        let Some(partition) = ledger.partition(poll.partition) else { return Ok(()) };
        let mut committed = partition.committed_from(poll.from).peekable();
        for shown in &poll.records {
            while committed.next_if(|record| record.offset < shown.offset).is_some() {}
            let truth = committed.peek().filter(|record| record.offset == shown.offset);
            let agrees = truth.is_some_and(|truth| (&truth.key, &truth.value) == (&shown.key, &shown.value));
            require!(
                agrees || partition.was_forfeited(shown.offset, shown.value.as_deref()),
                poll.partition,
                "{client} read {} at offset {}, where {} is committed",
                quoted(shown.value.as_ref()),
                shown.offset,
                truth.map_or("nothing".into(), |truth| quoted(truth.value.as_ref()))
            );
        }
        Ok(())
    }
}
