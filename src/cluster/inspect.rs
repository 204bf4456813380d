//! The commands that have something to say, as methods.

use mootlog_broker::{Command, CommandReply, Rule, RuleId, RuleInfo};

use super::Cluster;
use crate::Error;

/// The contents of the one kind of reply that a command has.
macro_rules! ask {
    ($cluster:ident, $command:expr => $reply:ident) => {
        match $cluster.command($command)? {
            CommandReply::$reply(contents) => contents,
            other => unreachable!("{other:?} answers another command"),
        }
    };
}

impl Cluster {
    /// Makes the brokers mistreat the requests that match. If several rules match, the oldest acts.
    pub fn add_rule(&self, rule: Rule) -> Result<RuleId, Error> {
        Ok(ask!(self, Command::AddRule(rule) => Rule).id)
    }

    /// The request rules, with their hits.
    pub fn rules(&self) -> Result<Vec<RuleInfo>, Error> {
        Ok(ask!(self, Command::Rules => Rules))
    }
}
