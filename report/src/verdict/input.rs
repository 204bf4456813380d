//! All that the verdict is told, and all that it may look at.

use std::collections::BTreeSet;
use std::time::Duration;

use mootlog_base::{MonoTime, NodeId, Now, PartitionId};
use mootlog_broker::{Broker, Demand, LogAccess};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::wire::{Request, Response};
use mootlog_protocol::{Call, ConnectionId};
use mootlog_replica::{Change, Partition, Role, Transition};

use super::output::Expectation;
use crate::{Fault, FaultChange};

/// One thing that has happened in a cluster.
#[derive(Debug)]
pub enum Input<'a> {
    /// A broker has taken a connection's next request.
    Request {
        /// The broker.
        broker: NodeId,
        /// Who asked.
        call: &'a Call,
        /// The name of the API.
        api: &'static str,
        /// What was asked.
        request: &'a Request,
        /// Whether the client has closed the connection already.
        is_abandoned: bool,
    },
    /// A rule is about to act on this request, which is the connection's current one.
    Rule(ConnectionId, &'a Request, RuleEffect),
    /// The ACLs have refused a part of a request.
    Denied(Denial<'a>),
    /// A quota has a connection wait this long after its current request.
    Throttled(ConnectionId, Duration),
    /// A broker wrote to or read from a log on a client's behalf.
    Log(NodeId, LogAccess),
    /// The connection's request is over: this is being sent or, with none, the client will get nothing.
    Reply(ConnectionId, Option<&'a Response>),
    /// A broker, which still has its logs, is about to reset a connection.
    Resetting {
        /// The connection.
        connection: ConnectionId,
        /// Whether its client has been seen to send a request without waiting for the reply before.
        pipelines: bool,
    },
    /// A connection is gone.
    Closed {
        /// The connection.
        connection: ConnectionId,
        /// Whether the client closed it, and not the broker.
        by_client: bool,
    },
    /// A broker applied metadata to its replicas.
    Applied(NodeId, &'a [Transition]),
    /// Something else happened to a replica.
    Replica(PartitionId, Change),
    /// The faults in force have changed.
    Fault(&'a FaultChange),
    /// Something is about to be done to the application under test.
    Application,
    /// A process of that application is about to be killed or paused, so that it cannot finish what it has begun.
    Stop(&'a Stop),
}

/// The kill or the pause of a process.
#[derive(Clone, Debug)]
pub struct Stop {
    /// Which of the two, as a cause.
    pub fault: Fault,
    /// Every connection that the process has opened. With none given, any connection may be its own.
    pub connections: Option<BTreeSet<ConnectionId>>,
}

impl Stop {
    /// Whether it can have stopped the client of this connection, which may be closed by now.
    pub(super) fn strikes(&self, connection: ConnectionId) -> bool {
        self.connections.as_ref().is_none_or(|own| own.contains(&connection))
    }
}

/// A right that a request needed, that its client lacks, and that no fault took away.
#[derive(Debug)]
pub struct Denial<'a> {
    /// Who asked.
    pub call: &'a Call,
    /// The right.
    pub demand: &'a Demand,
    /// Who was refused what, in words.
    pub evidence: &'a str,
    /// What would allow it.
    pub remedy: &'a str,
}

/// What a rule does to one request.
#[derive(Clone, Debug)]
pub struct RuleEffect {
    /// The rule, as a cause.
    pub fault: Fault,
    /// Whether the broker carries the request out all the same.
    pub is_carried_out: bool,
    /// Whether it only makes the request late, so that an error or a lost reply has another cause.
    pub only_delays: bool,
    /// Whether the rule will act on a retry too.
    pub persists: bool,
    /// How long the client is told to send nothing more.
    pub throttle: Duration,
}

/// The cluster as it stands when an [`Input`] is given or a report is made.
pub trait ClusterView {
    /// The cluster's clock.
    fn now(&self) -> MonoTime;

    /// The clients' clocks, which no command moves on.
    fn client_now(&self) -> Now;

    /// A broker, unless it is down.
    fn broker(&self, id: NodeId) -> Option<&Broker>;

    /// The brokers that are not down.
    fn brokers(&self) -> Vec<&Broker>;

    /// The first thing that has yet to finish, in words.
    fn unsettled(&self) -> Option<String>;

    /// The pipelines that the clients are expected to be.
    fn expectations(&self) -> &[Expectation];

    /// Whether it has settled with no fault in force, except for nodes that are down.
    fn is_healed(&self) -> bool;
}

impl dyn ClusterView + '_ {
    pub(super) fn replica(&self, broker: NodeId, id: PartitionId) -> Option<&Partition> {
        self.broker(broker)?.replicas().partition(id)
    }

    pub(super) fn replicas(&self, id: PartitionId) -> impl Iterator<Item = &Partition> {
        self.brokers().into_iter().filter_map(move |broker| broker.replicas().partition(id))
    }

    /// Of the replicas that believe they lead, the one in the highest epoch.
    pub(crate) fn leader(&self, id: PartitionId) -> Option<&Partition> {
        self.replicas(id).filter(|it| it.role() == Role::Leader).max_by_key(|it| it.leader_epoch())
    }

    /// The newest metadata that any broker has.
    pub(super) fn image(&self) -> Option<&MetadataImage> {
        self.brokers().into_iter().map(Broker::image).max_by_key(|image| image.end_offset())
    }
}
