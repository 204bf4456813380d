//! What commands answer, as values and as people read it.

use std::fmt;

use serde::Serialize;

use super::{Acls, ClusterState, GroupInfo, NodeState, PartitionInfo, Records, RequestInfo};
use crate::command::RuleInfo;

/// What a command that succeeded has to say.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "users match on `Report`, so it cannot be boxed")]
pub enum CommandReply {
    /// Nothing.
    Done {},
    /// The answer to [`Command::State`](crate::Command::State).
    State(Box<ClusterState>),
    /// The answer to [`Command::Report`](crate::Command::Report).
    Report(mootlog_report::verdict::Report),
    /// The answer to [`Command::AddRule`](crate::Command::AddRule).
    Rule(RuleInfo),
    /// The answer to [`Command::Rules`](crate::Command::Rules).
    Rules(Vec<RuleInfo>),
    /// The answer to [`Command::Partition`](crate::Command::Partition).
    Partition(Box<PartitionInfo>),
    /// The answer to [`Command::Records`](crate::Command::Records).
    Records(Records),
    /// The answer to [`Command::Groups`](crate::Command::Groups).
    Groups(Vec<GroupInfo>),
    /// The answer to [`Command::Group`](crate::Command::Group).
    Group(Box<GroupInfo>),
    /// The answer to [`Command::Requests`](crate::Command::Requests).
    Requests(Vec<RequestInfo>),
    /// The answer to [`Command::Acls`](crate::Command::Acls).
    Acls(Acls),
    /// The answer to [`Command::AddBroker`](crate::Command::AddBroker) and
    /// [`Command::MoveBroker`](crate::Command::MoveBroker).
    Broker(Box<NodeState>),
}

/// Whole lines, in which whatever a client chose is escaped.
impl fmt::Display for CommandReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done {} => Ok(()),
            Self::State(state) => state.fmt(f),
            Self::Report(report) => report.fmt(f),
            Self::Rule(rule) => writeln!(f, "{}", rule.id),
            Self::Rules(rules) => rules.iter().try_for_each(|rule| writeln!(f, "{rule}")),
            Self::Partition(partition) => {
                writeln!(f, "{partition}")?;
                partition.logs.iter().try_for_each(|replica| writeln!(f, "  {replica}"))
            }
            Self::Records(records) => records.fmt(f),
            Self::Broker(it) => writeln!(f, "{} {}", it.id, it.address.as_deref().unwrap_or_default()),
            Self::Acls(acls) => acls.fmt(f),
            Self::Groups(groups) => groups.iter().try_for_each(|group| group.fmt(f)),
            Self::Group(group) => group.fmt(f),
            Self::Requests(requests) => requests.iter().try_for_each(|request| writeln!(f, "{request}")),
        }
    }
}
