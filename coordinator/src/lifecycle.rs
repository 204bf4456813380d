//! What a broker tells every coordinator, whatever its kind.

use mootlog_base::{ErrorCode, LeaderEpoch, MonoTime, NodeId, PartitionId};
use mootlog_metadata::MetadataDelta;
use mootlog_protocol::ConnectionId;

use crate::host::{CommitId, Host};

/// The other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Client(ConnectionId),
    Broker(NodeId),
}

/// A state machine over those partitions of one internal topic that its broker leads.
///
/// Requests are not part of this trait, as each kind of coordinator has its own.
pub trait Coordinator {
    /// The internal topic that holds its state.
    fn topic(&self) -> &'static str;

    /// The broker leads `partition` in a new leader epoch.
    ///
    /// Another broker may have led in between, so the coordinator forgets what it knew and reads the log again.
    fn elected(&mut self, host: &mut dyn Host, partition: PartitionId, epoch: LeaderEpoch);

    /// The broker does not lead `partition`, and may never have. Whoever waits on it gets `NOT_COORDINATOR`.
    fn resigned(&mut self, host: &mut dyn Host, partition: PartitionId);

    /// The host's image now includes `delta`. This follows the elections and resignations that `delta` caused.
    fn metadata_changed(&mut self, host: &mut dyn Host, delta: &MetadataDelta);

    /// A [`Host::await_commit`] has ended. Every coordinator hears of each one, and ignores those of the others.
    fn committed(&mut self, host: &mut dyn Host, id: CommitId, result: Result<(), ErrorCode>);

    /// When [`Self::fire_timers`] next has something to do.
    fn next_deadline(&self) -> Option<MonoTime>;

    /// Does whatever is due. The broker also calls it when the wall clock has jumped.
    fn fire_timers(&mut self, host: &mut dyn Host);

    /// A connection has closed, so what was sent on it may never be answered.
    fn connection_closed(&mut self, host: &mut dyn Host, peer: Peer);
}
