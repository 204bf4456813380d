//! A poll moves its consumer forward, through rising offsets.

use super::{Checker, Verdict, require};
use crate::{Fact, Ledger};

#[derive(Debug, Default)]
pub(super) struct NonmonotonicPoll;

impl Checker for NonmonotonicPoll {
    fn name(&self) -> &'static str {
        "nonmonotonic-poll"
    }

    fn fact(&mut self, _: &Ledger, client: &str, fact: &Fact) -> Verdict {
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
