//! A partition that has never seen a producer takes any sequence from it. No other checker notices a refusal,
//! since a refused write loses nothing.

use mootlog_base::ErrorCode;

use super::{CheckResult, Checker, require};
use crate::ledger::{Fact, Ledger};

#[derive(Debug, Default)]
pub(super) struct RefusedProducer;

impl Checker for RefusedProducer {
    fn name(&self) -> &'static str {
        "refused-unknown-producer"
    }

    fn fact(&mut self, ledger: &Ledger, client: &str, fact: &Fact) -> CheckResult {
        let Fact::Refused(write, id, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER) = *fact else { return Ok(()) };
        let Some((partition, producer)) = ledger.partition(id).zip(ledger.history().write(write).producer)
        else {
            return Ok(());
        };
        let known = partition.written().any(|written| written.batch.producer_id() == producer);
        require!(
            known,
            id,
            "{client} was refused for its sequence, though producer {producer} has written nothing here"
        );
        Ok(())
    }
}
