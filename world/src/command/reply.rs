//! Replies as people read them.

use std::fmt;

use super::CommandReply;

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
            Self::Groups(groups) => groups.iter().try_for_each(|group| group.fmt(f)),
            Self::Group(group) => group.fmt(f),
            Self::Requests(requests) => requests.iter().try_for_each(|request| writeln!(f, "{request}")),
        }
    }
}
