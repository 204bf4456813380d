//! How groups, members and their partitions are named.

use std::collections::BTreeSet;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::PartitionId;
use mootlog_protocol::wire::text;

pub(super) type GroupId = StrBytes;
pub(super) type MemberId = StrBytes;
pub(super) type Partitions = BTreeSet<PartitionId>;

/// Copies a request's text. A clone would keep the connection's whole buffer alive.
pub(super) fn own(borrowed: &StrBytes) -> StrBytes {
    text(borrowed.as_str())
}
