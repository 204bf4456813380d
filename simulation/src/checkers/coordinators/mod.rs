//! The promises of the group and transaction coordinators. They are judged by what the clients saw; the ledger is
//! asked only for excuses, and for how much input there is.

mod aborted_read;
pub(super) mod copied_once;
mod double_assignment;
mod double_ownership;
#[cfg(test)]
mod fixture;
mod hanging_transaction;
pub(super) mod losses;
pub(super) mod lost_offset;
pub(crate) mod share_losses;
mod torn_transaction;
mod unsettled_group;

super::checker_set! {
    /// The promises of the coordinators.
    Coordinators {
        double_assignment: DoubleAssignment,
        double_ownership: DoubleOwnership,
        aborted_read: AbortedRead,
        torn_transaction: TornTransaction,
        lost_offset: LostOffset,
        hanging_transaction: HangingTransaction,
        unsettled_group: UnsettledGroup,
        copied_once: CopiedOnce,
    }
}
