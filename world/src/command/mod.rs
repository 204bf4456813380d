//! The one vocabulary of commands, which the Rust API, the control endpoint, scenario files and the simulator share.

mod access;
mod choice;
mod data;
pub(crate) mod effect;
mod family;
mod fault;
mod features;
mod held;
mod injection;
mod records;
mod rule;
mod run;
mod syntax;
mod topic;
mod wait;

use std::time::Duration;

use mootlog_base::{NodeId, Offset, TopicName, TopicPartition};
use mootlog_protocol::Release;
use serde::{Deserialize, Serialize};

pub use access::{Access, BadCertificate, Password, Quota, Rights};
pub use data::Data;
pub use family::{Families, Family, Guards};
pub use fault::{HoldBack, Skew};
pub use features::FeatureLevels;
pub use held::Held;
pub use injection::{Brokers, Extent, Injection, On, Outage, Site};
pub use records::{RecordQuery, SeedRecord, SeedRecords};
pub use rule::api_named;
pub use rule::{Rule, RuleAction, RuleId, RuleInfo};
pub use run::{AppAction, Judging};
pub use topic::TopicSpec;
pub use wait::{Condition, Wait};

use crate::line::Target;

/// The lowest id of a controller. Brokers count from 1.
pub const FIRST_CONTROLLER: NodeId = NodeId(100);

/// Pairs a command with its outcome. Whoever drives the world picks the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommandId(pub u64);

/// Something to do to a cluster. It is read from one line of text, and displays and is stored as that line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Command {
    /// Does something to one node.
    Node(NodeAction, Target),
    /// Shuts a broker down in a controlled way, and starts it as this release. One that is down stays down.
    Upgrade(Target, Release),
    /// Finalises these levels of features, all or none.
    SetFeatures(FeatureLevels),
    /// Raises every feature to the level that a new cluster of the brokers' release has.
    FinalizeUpgrade,
    /// Starts one more broker, on an empty disk. Without an id it takes the one after the highest.
    AddBroker(Option<NodeId>),
    /// Moves a broker's replicas to the others, stops it, and unregisters it.
    RemoveBroker {
        /// The broker.
        broker: Target,
        /// Whether a partition that is on every broker may go on with one replica less.
        shrink: bool,
    },
    /// Restarts a broker at a new address.
    MoveBroker(Target),
    /// Drops every message between two nodes.
    Cut(Target, Target),
    /// Drops every message from the first node to the second.
    CutOneWay(Target, Target),
    /// Makes every message between two nodes take this long.
    Delay(Target, Target, Duration),
    /// Holds back the next message of this kind from the first node to the second. Later ones overtake it.
    HoldNext(Target, Target, Held),
    /// Sends on what was held back on its way from the first node to the second.
    Deliver(Target, Target),
    /// Makes messages of one kind arrive late.
    HoldBack(HoldBack),
    /// Sets one node's clocks apart from the others'.
    SkewClock(Target, Skew),
    /// Ends every cut, isolation, delay and hold-back.
    Heal,
    /// Does something to the application of `mootlog run --app`.
    App(AppAction),
    /// In a script of `mootlog run`, says how the run is judged. A cluster refuses it.
    Judge(Judging),
    /// Makes one replica the leader.
    Elect {
        /// The partition.
        partition: TopicPartition,
        /// Its new leader.
        broker: Target,
        /// Whether to go ahead even if that broker may lack committed records.
        unclean: bool,
    },
    /// Creates a topic.
    CreateTopic(TopicSpec),
    /// Deletes a topic.
    DeleteTopic(TopicName),
    /// Starts moving a partition to these replicas or, with none, cancels the move.
    Reassign(TopicPartition, Option<Vec<NodeId>>),
    /// Changes settings of a topic.
    Configure(TopicName, Vec<(String, String)>),
    /// Changes settings of a group, which need not exist yet.
    ConfigureGroup(String, Vec<(String, String)>),
    /// Makes brokers mistreat the requests that match.
    AddRule(Rule),
    /// Removes one rule or, with none, all.
    RemoveRule(Option<RuleId>),
    /// Waits for a request, and then stages a fault that is aimed at it.
    On(On),
    /// Keeps the clients' requests from now on, for the report.
    Trace,
    /// Has the verdict check that every key of one topic reaches another.
    Expect(mootlog_report::verdict::Expectation),
    /// Lists the rules with their hits.
    Rules,
    /// Has the members of a classic group join again, or raises the epoch of a consumer group.
    Rebalance(String),
    /// Removes members from a group, as if their sessions had run out.
    Evict {
        /// The group.
        group: String,
        /// Only the members with this `client.id`.
        client: Option<String>,
    },
    /// Has one more consumer join a group, take its share of the partitions, read nothing, and leave.
    AddMember {
        /// The group, which must have a member whose subscription it can copy.
        group: String,
        /// How long it stays.
        span: Duration,
    },
    /// Aborts the open transaction of a transactional id, as if its timeout had run out.
    ExpireTransaction(String),
    /// Closes the connections of the clients with this `client.id`, or of all.
    Disconnect(Option<String>),
    /// Rolls every written log and runs the cleaner, without making any record older.
    Compact,
    /// Has every partition forget the producers that have no open transaction in it.
    ExpireProducers,
    /// Changes users, rights, quotas or certificates.
    Access(Access),
    /// Lists the ACLs or, if true, those that the clients' requests have needed.
    Acls(bool),
    /// Moves the clocks on, firing every timer on the way.
    Advance(Duration),
    /// Does at once what this much time would do to segments, producers, offsets and transactional ids.
    Skip(Duration),
    /// Writes records to a topic.
    Seed(SeedRecords),
    /// Deletes a partition's records before this offset or, with none, before its high watermark.
    DeleteRecords(TopicPartition, Option<Offset>),
    /// Waits for a condition, and moves no clock.
    Wait(Wait),
    /// Describes one partition and its replicas.
    Partition(TopicPartition),
    /// Lists a topic's records.
    Records(RecordQuery),
    /// Describes every group.
    Groups,
    /// Describes one group.
    Group(String),
    /// Lists the latest requests, at most this many.
    Requests(Option<usize>),
    /// Advances until fencing, elections and ISR changes have finished among the nodes that can reach each other.
    Settle,
    /// Describes the cluster.
    State,
    /// Gives the verdict on the clients.
    Report,
    /// Starts the verdict afresh, so that it is only about what clients do from now on.
    ResetReport,
}

/// What can be done to one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeAction {
    /// A controlled shutdown.
    Stop,
    /// SIGKILL: connections are reset, and what was written but not synced survives.
    Kill,
    /// A kill that also loses what was not synced.
    PowerCut,
    /// A kill that also empties a broker's disk.
    Wipe,
    /// Starts it on what its disk holds.
    Start,
    /// SIGSTOP: connections are accepted, and input queues.
    Pause,
    /// SIGCONT.
    Resume,
    /// Cuts it off from the other nodes. Clients still reach it.
    Isolate,
    /// Stops a broker fetching from its leaders.
    HoldReplication,
    /// Stops a broker replaying the metadata log. Its heartbeats go on.
    HoldMetadata,
    /// Ends both holds.
    Release,
    /// Makes a broker's disk take no more bytes.
    FillDisk,
    /// Makes a broker's disk refuse reads and writes.
    FailDisk,
    /// Makes a broker's disk work again.
    MendDisk,
}

/// Why a command was not carried out, in one sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CommandError {
    /// The text is not a command.
    #[error("{0}")]
    Malformed(String),
    /// It names a node, topic or partition that does not exist.
    #[error("{0}")]
    Unknown(String),
    /// The cluster cannot do it in its present state.
    #[error("{0}")]
    Refused(String),
}
