//! The group coordinator: who is in each group, what they are assigned, and how far they have read.
//!
//! A group belongs to one partition of `__consumer_offsets`, and that partition's leader keeps a *shard* of its
//! groups in memory. A *classic* group rebalances through JoinGroup and SyncGroup, and a *consumer* group through
//! ConsumerGroupHeartbeat (KIP-848). A *share* group has ShareGroupHeartbeat (KIP-932), and share coordinators keep
//! how far it has read. A request appends first and changes memory only if that worked, and its reply
//! is held until everything in the shard's log has committed, so no client learns of a state that a fail-over can
//! undo. The exception is Kafka's own: between two assignments, a classic group's membership is only in memory.
//!
//! Imports run one way. From the top: `api` and `lifecycle` take requests and the broker's events; `coordinator`
//! finds the group; `membership` picks its kind; `share`, `consumer` and `classic` hold the rules; `context` is what
//! those rules may use; `records` is what they store.

mod api;
mod assignor;
mod classic;
mod config;
mod consumer;
mod context;
mod coordinator;
mod embedded;
mod expiry;
mod faults;
mod ids;
mod inquiries;
mod lifecycle;
mod load;
mod membership;
mod offsets;
mod protocols;
mod records;
mod sender;
mod share;
mod summary;
#[cfg(test)]
mod tests;
mod waits;

pub use self::coordinator::GroupCoordinator;
pub use self::faults::Joining;
pub use self::summary::{GroupSummary, MemberSummary, OffsetSummary, ShareSummary};
