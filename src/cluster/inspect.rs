//! The commands that have something to say, as methods.

use mootlog_world::{
    Acls, Command, CommandReply, GroupInfo, RecordQuery, Records, RequestInfo, Rule, RuleId, RuleInfo,
};

use super::Cluster;
use crate::{Error, Report};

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
    /// The verdict on the clients so far: what they lost, doubled or skipped, and why.
    ///
    /// A write is lost only once a leader without it has been elected, so [`settle`](Self::settle) first.
    pub fn report(&self) -> Result<Report, Error> {
        Ok(ask!(self, Command::Report => Report))
    }

    /// Starts the verdict afresh, so that tests which share a cluster are each judged on their own.
    pub fn reset_report(&self) -> Result<(), Error> {
        self.command(Command::ResetReport).map(drop)
    }

    /// Makes the brokers mistreat the requests that match. If several rules match, the oldest acts.
    pub fn add_rule(&self, rule: Rule) -> Result<RuleId, Error> {
        Ok(ask!(self, Command::AddRule(rule) => Rule).id)
    }

    /// The request rules, with their hits.
    pub fn rules(&self) -> Result<Vec<RuleInfo>, Error> {
        Ok(ask!(self, Command::Rules => Rules))
    }

    /// A topic's records, or those that a [`RecordQuery`] selects. At most 100,000 or 16 MiB come at once, and
    /// [`Records::more`] says if others were left out.
    ///
    /// ```
    /// use mootlog::{Cluster, SeedRecords};
    ///
    /// let cluster = Cluster::builder().topic("orders", 1, 3).start()?;
    /// cluster.seed_records(SeedRecords::to("orders", 0).values(["tea", "toast"]))?;
    /// assert_eq!(cluster.records("orders")?.values(), ["tea", "toast"]);
    /// # Ok::<(), mootlog::Error>(())
    /// ```
    pub fn records(&self, query: impl Into<RecordQuery>) -> Result<Records, Error> {
        let mut query = query.into();
        // The usual limit suits a terminal, and would cut a test's records short.
        query.limit.get_or_insert(Records::MAX);
        Ok(ask!(self, Command::Records(query) => Records))
    }

    /// Every group, with its members and lag.
    pub fn groups(&self) -> Result<Vec<GroupInfo>, Error> {
        Ok(ask!(self, Command::Groups => Groups))
    }

    /// One group, with its members and lag.
    pub fn group(&self, id: &str) -> Result<GroupInfo, Error> {
        Ok(*ask!(self, Command::Group(id.into()) => Group))
    }

    /// The fewest ACLs that allow all that the users' clients have asked for. They display as `kafka-acls` commands.
    pub fn needed_acls(&self) -> Result<Acls, Error> {
        Ok(ask!(self, Command::Acls(true) => Acls))
    }

    /// The last 1,024 requests from clients, the oldest first.
    pub fn requests(&self) -> Result<Vec<RequestInfo>, Error> {
        Ok(ask!(self, Command::Requests(None) => Requests))
    }
}
