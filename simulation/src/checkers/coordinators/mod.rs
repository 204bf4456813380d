//! The promises of the group and transaction coordinators. They are judged by what the clients saw; the ledger is
//! asked only for excuses, and for how much input there is.

mod aborted_read;
mod copied_once;
mod double_assignment;
mod double_ownership;
#[cfg(test)]
mod fixture;
mod hanging_transaction;
mod losses;
mod lost_offset;
mod torn_transaction;
mod unsettled_group;

use super::Checker;

pub(super) fn all() -> [Box<dyn Checker>; 8] {
    [
        Box::new(double_assignment::DoubleAssignment::default()),
        Box::new(double_ownership::DoubleOwnership::default()),
        Box::new(aborted_read::AbortedRead),
        Box::new(torn_transaction::TornTransaction),
        Box::new(lost_offset::LostOffset::default()),
        Box::new(hanging_transaction::HangingTransaction::default()),
        Box::new(unsettled_group::UnsettledGroup::default()),
        Box::new(copied_once::CopiedOnce::default()),
    ]
}
