//! What a coordinator tells observers that no reply shows. Nothing that it does depends on them.

use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, TopicPartition};

use crate::share::ShareKey;
use crate::transaction::{Producer, Status};

#[derive(Clone, Debug)]
pub enum CoordinatorEvent {
    /// A group's state, generation or members have changed, or it is gone. Its summary says how it stands now.
    Group {
        id: StrBytes,
        reasons: Vec<GroupReason>,
    },
    Transaction {
        id: Arc<str>,
        change: TransactionChange,
    },
    /// A share group's state in one partition has been written or deleted.
    ShareState(ShareKey),
}

/// Why a group changed. One that names a member counts only if the group's summary bears it out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupReason {
    /// The coordinator has read the group from its log.
    Loaded,
    /// `said` is the reason that the client gave (KIP-800), and may be empty.
    Left {
        member: StrBytes,
        said: StrBytes,
    },
    Rejoined {
        member: StrBytes,
        has_resubscribed: bool,
        said: StrBytes,
    },
    SessionExpired(StrBytes),
    /// The member did not rejoin, sync or give up its partitions within its rebalance timeout.
    MissedRebalance(StrBytes),
    /// A command removed the member.
    Evicted(StrBytes),
    /// A command asked for the rebalance.
    Forced,
    AssignmentFailed(ErrorCode),
}

#[derive(Clone, Debug)]
pub enum TransactionChange {
    /// This state has committed, or has been read from the log.
    State { producer: Producer, status: Status, first_partition: Option<TopicPartition> },
    /// The coordinator is about to abort the transaction, because its time is up.
    TimedOut,
    /// The coordinator is about to abort the transaction, because InitProducerId has come for its id.
    Fenced,
}
