//! All that enters a world, and all that leaves it.

use std::sync::Arc;

use bytes::BytesMut;
use mootlog_base::{NodeId, Now, Offset, PartitionId};
use mootlog_broker::{Message, Traffic};
use mootlog_metadata::MetadataBatch;
use mootlog_protocol::ConnectionId;
use mootlog_replica::{Change, Transition};
use mootlog_report::FaultChange;
use mootlog_storage::Chunks;
use serde::{Deserialize, Serialize};

use super::{Advertised, LoginStep, NodeStatus, RuleHit};
use crate::{Command, CommandError, CommandId, CommandReply};

/// One thing that happens to a [`World`](super::World). The same inputs always give the same outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    /// The driver's clocks now read this. The world's monotonic one is ahead by whatever commands have added.
    Clock(Now),
    /// A client has connected.
    Connect {
        /// A number that no connection has had.
        connection: ConnectionId,
        /// The broker that it reached.
        broker: NodeId,
        /// Which of that broker's listeners, by its place among them.
        listener: usize,
        /// The client's address, without its port.
        host: String,
    },
    /// A client has sent these bytes. Records are kept without a copy if their frame arrives in one piece.
    Bytes(ConnectionId, BytesMut),
    /// A client has shown a trusted certificate with this subject, in the form of RFC 2253, before its first request.
    Certified(ConnectionId, String),
    /// A client has gone.
    Close(ConnectionId),
    /// Everything up to an [`Output::Send`] that asked for confirmation has been written.
    Drained(ConnectionId),
    /// A command, whose outcome is an [`Output::Done`].
    Command(CommandId, Command),
    /// The answer to [`Output::Place`]: the broker's endpoints in the order of the listeners, or why it can have none.
    Placed(NodeId, Result<Vec<Advertised>, String>),
}

/// One thing that a [`World`](super::World) does.
#[derive(Debug)]
pub enum Output {
    /// Write one whole response to a client.
    Send {
        /// The client.
        connection: ConnectionId,
        /// The response, with its length.
        frame: Chunks,
        /// Whether the connection now waits for [`Input::Drained`], so that one that is not read fills no memory.
        confirm: bool,
    },
    /// Close a connection, after what was sent before.
    Close(ConnectionId),
    /// [`World::wants_bytes`](super::World::wants_bytes) has become true again.
    Readable(ConnectionId),
    /// A command has ended.
    Done(CommandId, Result<CommandReply, CommandError>),
    /// Find a broker addresses that no broker has had, in place of any that it has, and answer with [`Input::Placed`].
    Place {
        /// The broker, which is not running.
        broker: NodeId,
        /// Whether it is being added, and so can be [given a disk](super::World::provide_disk).
        is_new: bool,
    },
    /// For observers.
    Event(Event),
}

/// Something that happened inside a world.
#[derive(Clone, Debug)]
pub enum Event {
    /// A command is about to be carried out, or refused. Its targets have been replaced by the nodes that they meant.
    Command(Command),
    /// The faults in force changed.
    Fault(FaultChange),
    /// A request rule acted.
    Rule(RuleHit),
    /// A client's SASL token was judged.
    Login(ConnectionId, LoginStep),
    /// A node's status changed.
    Node(NodeId, NodeStatus),
    /// A broker, which was down and held no replica, has ceased to be part of the cluster.
    Removed(NodeId),
    /// A controller learned that a batch is committed. Each controller reports it, and again after a restart.
    Committed(NodeId, Arc<MetadataBatch>),
    /// A broker applied metadata.
    Applied {
        /// The broker.
        broker: NodeId,
        /// Where its image now ends.
        end_offset: Offset,
        /// What that did to its replicas.
        transitions: Vec<Transition>,
    },
    /// Something else happened to a replica.
    Replica {
        /// Its broker.
        broker: NodeId,
        /// Its partition.
        partition: PartitionId,
        /// What happened.
        change: Change,
    },
    /// A broker's group or transaction coordinator has read this partition's log, to take it over.
    CoordinatorLoaded(NodeId, PartitionId),
    /// A message is about to be delivered. Only [`World::trace_messages`](super::World::trace_messages) reports these.
    Message {
        /// Its sender.
        from: NodeId,
        /// Its receiver.
        to: NodeId,
        /// What it says.
        message: Message,
    },
}

/// What one [`World::step`](super::World::step) did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A message went from the first node to the second.
    Delivered(NodeId, NodeId, Traffic),
    /// A message arrived at a node that could not take it.
    Undelivered,
    /// A node's timers fired.
    Timer(NodeId),
    /// A broker took a connection's next request.
    Request(ConnectionId),
    /// A command ended or moved the clock, or idle connections were closed.
    Command,
}
