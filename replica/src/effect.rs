//! What a manager asks of the broker around it, and what it reports.

use mootlog_base::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId};
use mootlog_metadata::IsrProposal;

use crate::{ReplicaMessage, WaitId};

/// One output of [`ReplicaManager::poll_effect`](crate::ReplicaManager::poll_effect).
#[derive(Debug)]
pub enum Effect {
    /// Pass this to another broker's [`receive`](crate::ReplicaManager::receive). It may be late, or lost.
    Send {
        /// The other broker.
        to: NodeId,
        /// A fetch, or the reply to one.
        message: ReplicaMessage,
    },
    /// Put these to the controller, and pass each outcome to
    /// [`isr_answered`](crate::ReplicaManager::isr_answered), a timeout included. A controller of your own gets the
    /// outcome from [`IsrProposal::decide`].
    AlterPartition(Vec<IsrProposal>),
    /// A parked request is over.
    Completed {
        /// Which one.
        wait: WaitId,
        /// How it ended. For a parked fetch this is always `Ok`, and the caller reads again to get the records or
        /// the error.
        result: Result<(), ErrorCode>,
    },
    /// For observers. Nothing needs to be done.
    Changed {
        /// The replica.
        partition: PartitionId,
        /// What happened to it.
        change: Change,
    },
}

/// Something that happened to a replica between two metadata updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The log grew.
    #[non_exhaustive]
    Appended {
        /// Its end before.
        from: Offset,
        /// Its end now.
        to: Offset,
        /// The replica's leader epoch.
        leader_epoch: LeaderEpoch,
        /// Whether it wrote as the leader.
        as_leader: bool,
    },
    /// A follower cut off what its leader does not have.
    #[non_exhaustive]
    Truncated {
        /// Its log's end before.
        from: Offset,
        /// Its log's end now.
        to: Offset,
        /// Its high watermark before. Only an unclean election justifies cutting below it.
        high_watermark: Offset,
    },
    /// A follower was behind its leader's log start, and emptied its log to begin again there.
    StartedOver(Offset),
    /// The high watermark moved here.
    HighWatermark(Offset),
    /// The log's start moved here.
    LogStart(Offset),
    /// The cleaner rewrote part of the log.
    Compacted,
    /// Producers that had been idle too long were forgotten.
    ProducersExpired,
    /// The leader learned where this follower's log ends.
    FollowerMoved(NodeId),
    /// The leader proposed an ISR, or learned what became of its proposal.
    Isr,
    /// The leader is in a later epoch, so the follower stopped fetching until it hears of that epoch.
    Fenced,
}
