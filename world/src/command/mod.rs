//! The one vocabulary of commands, which the Rust API, the control endpoint, scenario files and the simulator share.

mod data;
pub(crate) mod effect;
mod fault;
mod held;
mod parse;
mod records;
mod reply;
mod rule;
mod topic;
mod wait;
mod words;

use std::fmt;
use std::time::Duration;

use mootlog_base::{NodeId, TopicName, TopicPartition};
use serde::{Deserialize, Serialize};

pub use data::Data;
pub use fault::{HoldBack, Skew};
pub use held::Held;
pub use parse::{USAGE, Usage};
pub use records::{RecordQuery, SeedRecords};
pub(crate) use rule::api_named;
pub use rule::{Rule, RuleAction, RuleId, RuleInfo};
pub use topic::TopicSpec;
pub use wait::{CONDITIONS, Condition, Wait};
pub use words::quote;

use crate::{ClusterState, GroupInfo, PartitionInfo, Records, RequestInfo};

/// Pairs a command with its outcome. Whoever drives the world picks the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommandId(pub u64);

/// Something to do to a cluster. It is read from one line of text, and displays and is stored as that line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Command {
    /// Does something to one node.
    Node(NodeAction, Target),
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
    /// Makes brokers mistreat the requests that match.
    AddRule(Rule),
    /// Removes one rule or, with none, all.
    RemoveRule(Option<RuleId>),
    /// Lists the rules with their hits.
    Rules,
    /// Moves the clocks on, firing every timer on the way.
    Advance(Duration),
    /// Does at once what this much time would do to segments, producers, offsets and transactional ids.
    Skip(Duration),
    /// Writes records to a partition.
    Seed(SeedRecords),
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

/// A node, by its id or by what it is when the command runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// `2`, `b2` or `c100`.
    Node(NodeId),
    /// `controller`: the active one.
    ActiveController,
    /// `leader:orders-0`.
    LeaderOf(TopicPartition),
    /// `coordinator:billing`: the broker that coordinates this group.
    CoordinatorOf(String),
}

/// What a command that succeeded has to say.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum CommandReply {
    /// Nothing.
    Done {},
    /// The answer to [`Command::State`].
    State(Box<ClusterState>),
    /// The answer to [`Command::Report`].
    Report(crate::Report),
    /// The answer to [`Command::AddRule`].
    Rule(RuleInfo),
    /// The answer to [`Command::Rules`].
    Rules(Vec<RuleInfo>),
    /// The answer to [`Command::Partition`].
    Partition(Box<PartitionInfo>),
    /// The answer to [`Command::Records`].
    Records(Records),
    /// The answer to [`Command::Groups`].
    Groups(Vec<GroupInfo>),
    /// The answer to [`Command::Group`].
    Group(Box<GroupInfo>),
    /// The answer to [`Command::Requests`].
    Requests(Vec<RequestInfo>),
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

impl From<NodeId> for Target {
    fn from(id: NodeId) -> Self {
        Self::Node(id)
    }
}

impl From<i32> for Target {
    fn from(id: i32) -> Self {
        Self::Node(NodeId(id))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(id) => id.fmt(f),
            Self::ActiveController => f.write_str("controller"),
            Self::LeaderOf(partition) => write!(f, "leader:{partition}"),
            Self::CoordinatorOf(group) => write!(f, "coordinator:{}", quote(group)),
        }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(action, node) => write!(f, "{} {node}", action.verb()),
            Self::Cut(a, b) => write!(f, "cut {a} {b}"),
            Self::CutOneWay(a, b) => write!(f, "cut-one-way {a} {b}"),
            Self::Delay(a, b, span) => write!(f, "delay {a} {b} {}", compact(*span)),
            Self::HoldNext(from, to, kind) => write!(f, "hold-next {from} {to} {kind}"),
            Self::Deliver(from, to) => write!(f, "deliver {from} {to}"),
            Self::HoldBack(hold) => write!(f, "hold-back {hold}"),
            Self::SkewClock(node, skew) => write!(f, "skew-clock {node} {skew}"),
            Self::Heal => f.write_str("heal"),
            Self::Elect { partition, broker, unclean } => {
                write!(f, "elect {partition} {broker}{}", if *unclean { " --unclean" } else { "" })
            }
            Self::CreateTopic(topic) => write!(f, "create-topic {topic}"),
            Self::DeleteTopic(topic) => write!(f, "delete-topic {topic}"),
            Self::Reassign(partition, Some(replicas)) => {
                write!(f, "reassign {partition} {}", commas(replicas))
            }
            Self::Reassign(partition, None) => write!(f, "reassign {partition} cancel"),
            Self::Configure(topic, configs) => {
                write!(f, "configure {topic}")?;
                configs.iter().try_for_each(|(key, value)| write!(f, " {}={}", quote(key), quote(value)))
            }
            Self::AddRule(rule) => write!(f, "rule {rule}"),
            Self::RemoveRule(Some(id)) => write!(f, "remove-rule {id}"),
            Self::RemoveRule(None) => f.write_str("remove-rule all"),
            Self::Rules => f.write_str("rules"),
            Self::Advance(span) => write!(f, "advance {}", compact(*span)),
            Self::Skip(span) => write!(f, "skip {}", compact(*span)),
            Self::Seed(records) => write!(f, "seed {records}"),
            Self::Wait(wait) => write!(f, "wait {wait}"),
            Self::Partition(partition) => write!(f, "partition {partition}"),
            Self::Records(query) => write!(f, "records {query}"),
            Self::Groups => f.write_str("groups"),
            Self::Group(id) => write!(f, "group {}", quote(id)),
            Self::Requests(None) => f.write_str("requests"),
            Self::Requests(Some(limit)) => write!(f, "requests limit={limit}"),
            Self::Settle => f.write_str("settle"),
            Self::State => f.write_str("state"),
            Self::Report => f.write_str("report"),
        }
    }
}

impl From<Command> for String {
    fn from(command: Command) -> Self {
        command.to_string()
    }
}

/// A span as one word.
pub(crate) fn compact(span: Duration) -> String {
    humantime::format_duration(span).to_string().replace(' ', "")
}

pub(crate) fn commas(ids: &[NodeId]) -> String {
    ids.iter().map(NodeId::to_string).collect::<Vec<_>>().join(",")
}
