//! A poll moves its consumer forward, through rising offsets.

use super::{CheckResult, Checker, require};
use crate::ledger::{Fact, Ledger};

#[derive(Debug, Default)]
pub(super) struct NonmonotonicPoll;

impl Checker for NonmonotonicPoll {
    fn name(&self) -> &'static str {
        "nonmonotonic-poll"
    }

    fn fact(&mut self, _: &Ledger, client: &str, fact: &Fact) -> CheckResult {
        let Fact::Polled(poll) = fact else { return Ok(()) };
        let mut position = poll.from;
        for offset in poll.records.iter().map(|record| record.offset).chain([poll.next]) {
            require!(
                offset >= position,
                poll.partition,
                "{client} went back from offset {position} to {offset}"
            );
            position = offset.next();
        }
        Ok(())
    }
}
