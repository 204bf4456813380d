//! A client that has yet to come back to its work after a failure.

use std::time::Duration;

use mootlog_base::{MonoTime, Offset, PartitionId};

use crate::verdict::evidence::{Ask, Context, Failure, Role, readable};
use crate::verdict::output::{Finding, FindingKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Work {
    Fetching,
    Committing,
    Producing,
}

#[derive(Debug)]
pub(super) struct Suspect {
    pub(super) failure: Failure,
    /// What failed, in words.
    pub(super) setback: String,
    /// The next offset to fetch, or the last that was committed.
    pub(super) position: Offset,
    /// On the client's clock, since when there has been work for it. None while there is none.
    pub(super) due: Option<MonoTime>,
    /// If the failure was its group's, when that will have stopped its fetches. Any later one shows recovery.
    pub(super) group_error_known: Option<MonoTime>,
    /// When it closed a connection, unless a heartbeat has since shown that it is still there.
    pub(super) left: Option<MonoTime>,
    /// The finding as it stood then.
    pub(super) at_leaving: Option<Finding>,
    /// Whether its group has told it that the partition is not its own, or not yet (KIP-848).
    pub(super) is_unassigned: bool,
    /// How long it had gone between commits.
    pub(super) interval: Duration,
}

impl Work {
    pub(super) fn role(self) -> Role {
        match self {
            Self::Fetching | Self::Committing => Role::Consumer,
            Self::Producing => Role::Producer,
        }
    }
}

impl Suspect {
    pub(super) fn new(failure: Failure, setback: String) -> Self {
        Self {
            failure,
            setback,
            position: Offset::ZERO,
            due: None,
            group_error_known: None,
            left: None,
            at_leaving: None,
            is_unassigned: false,
            interval: Duration::ZERO,
        }
    }

    pub(super) fn fetcher(
        cx: Context<'_>,
        failure: Failure,
        setback: String,
        id: PartitionId,
        position: Offset,
    ) -> Self {
        let is_behind = cx.cluster.replicas(id).any(|it| it.log().high_watermark() > position);
        Self { position, due: is_behind.then_some(failure.client_time), ..Self::new(failure, setback) }
    }

    pub(super) fn judge(&self, cx: Context<'_>, id: PartitionId, work: Work) -> Option<Finding> {
        // A rebalance keeps a member waiting for as long as the slowest takes.
        let is_joining = (cx.connections.of(&self.failure.client, work.role()))
            .any(|it| matches!(it.asks(), Some(Ask::Join { .. } | Ask::Heartbeat { .. })));
        let is_waiting = is_joining || (self.is_unassigned && work != Work::Producing);
        let due = self.due.filter(|_| self.left.is_none() && !is_waiting)?;
        let waited = cx.has_outwaited(id, due + self.interval)?.as_secs();
        let (what, prevention) = match work {
            Work::Fetching => {
                let log = cx.cluster.leader(id)?.log();
                let position = self.position.max(cx.reads.furthest(&self.failure.client.name, id));
                let next = readable(log, position..log.last_stable_offset()).next()?.start;
                (
                    format!("stopped fetching, although records waited from offset {next}"),
                    "keep polling after an error, and restart the consumer if its loop ends or its lag only grows; see if a newer client library mends it",
                )
            }
            Work::Committing => (
                "stopped committing, although it went on fetching records".into(),
                "retry a commit that fails, and keep committing after an error; see if a newer client library mends it",
            ),
            Work::Producing => (
                "stopped producing, although that batch was not stored".into(),
                "if the producer gave that batch up, act on its delivery error. If it hangs, give each flush a timeout, replace the producer, and see if a newer client library mends it",
            ),
        };
        let evidence = format!(
            "{}, and it {what}; it stayed connected to a healthy cluster for {waited}s",
            self.setback
        );
        let Failure { client, faults, at, .. } = &self.failure;
        Some(cx.finding(FindingKind::Stalled, client, id, *at).explained(evidence, faults, prevention))
    }
}
