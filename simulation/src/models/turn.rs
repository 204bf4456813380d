//! What one node was given in one step of the world, and what came out of it.

use std::time::Duration;

use mootlog_base::{MonoTime, NodeId, Now, PartitionId, RarePath};
use mootlog_broker::Message;
use mootlog_protocol::wire::Response;
use mootlog_protocol::{Behaviour, CallId, Release};
use mootlog_replica::Change;
use mootlog_storage::{DiskHealth, MemoryDisk};
use mootlog_world::{Tapped, World};

use super::{Verdict, must};

#[derive(Clone, Copy)]
pub(super) struct Turn<'a> {
    pub(super) node: NodeId,
    pub(super) world: &'a World,
    pub(super) disk: &'a MemoryDisk,
    /// By the node's own clocks.
    pub(super) now: Now,
    /// Whether it has done all that was due by now.
    pub(super) is_timers: bool,
    /// Whether a command acted on it, such as `compact`, whose effects no rule foretells.
    pub(super) is_forced: bool,
    /// Whether its disk takes writes.
    pub(super) is_healthy: bool,
    /// Whether its segments hold flipped bits, and whether any broker's ever have.
    pub(super) is_rotten: bool,
    pub(super) has_rotted: bool,
    pub(super) rare_paths: &'a [RarePath],
    /// These two hold those of other nodes as well.
    pub(super) tapped: &'a [(NodeId, Tapped)],
    pub(super) changes: &'a [(NodeId, PartitionId, Change)],
}

impl<'a> Turn<'a> {
    pub(super) fn new(
        node: NodeId,
        world: &'a World,
        disk: &'a MemoryDisk,
        tapped: &'a [(NodeId, Tapped)],
    ) -> Self {
        let (mut is_timers, mut calls) = (false, 0);
        for (_, tapped) in tapped.iter().filter(|(of, _)| *of == node) {
            match tapped {
                Tapped::Timers => is_timers = true,
                Tapped::Request(..) | Tapped::Authorized(..) => calls -= 1,
                Tapped::Called => calls += 1,
                _ => {}
            }
        }
        Self {
            node,
            world,
            disk,
            now: world.now_at(node),
            is_timers,
            is_forced: calls > 0,
            is_healthy: world.disk_health(node) == DiskHealth::Healthy,
            is_rotten: false,
            has_rotted: false,
            rare_paths: &[],
            tapped,
            changes: &[],
        }
    }

    /// The rules of the release that the node runs.
    pub(super) fn behaviour(&self) -> Behaviour {
        self.release().behaviour()
    }

    pub(super) fn release(&self) -> Release {
        self.world.release_of(self.node).unwrap_or_default()
    }

    /// The node's inputs and outputs, in order.
    pub(super) fn all(&self) -> impl Iterator<Item = &'a Tapped> + use<'a> {
        let node = self.node;
        self.tapped.iter().filter(move |(of, _)| *of == node).map(|(_, tapped)| tapped)
    }

    /// The message that it was given, with its sender.
    pub(super) fn received(&self) -> Option<(NodeId, &'a Message)> {
        self.all().find_map(|it| {
            if let Tapped::Received(from, message) = it { Some((*from, message)) } else { None }
        })
    }

    pub(super) fn sent(&self) -> impl Iterator<Item = (NodeId, &'a Message)> + use<'a> {
        self.all()
            .filter_map(|it| if let Tapped::Sent(to, message) = it { Some((*to, message)) } else { None })
    }

    /// The response with which it ended this request, if it did end it.
    pub(super) fn reply_to(&self, call: CallId) -> Option<Option<&'a Response>> {
        self.all().find_map(|it| match it {
            Tapped::Replied(to, response) if *to == call => Some(response.as_ref()),
            Tapped::HungUp(to) if *to == call => Some(None),
            _ => None,
        })
    }

    /// Whether it reported such a change of one replica.
    pub(super) fn reported(&self, id: PartitionId, is_such: impl Fn(&Change) -> bool) -> bool {
        self.changes.iter().any(|(node, of, change)| (*node, *of) == (self.node, id) && is_such(change))
    }

    /// A broker has other timers, which would hide that one of them is set too late.
    pub(super) fn check_wakes_by(&self, model: &'static str, deadline: Option<MonoTime>) -> Verdict {
        must!(
            model,
            deadline.is_none_or(|deadline| self.wakes_by(deadline)),
            "sets no timer for {deadline:?}"
        );
        Ok(())
    }

    fn wakes_by(&self, deadline: MonoTime) -> bool {
        self.world
            .broker(self.node)
            .is_none_or(|broker| broker.next_deadline().is_some_and(|next| next <= deadline))
    }

    /// Whether the age of a record is what its timestamp says, as it is until a test adds time.
    pub(super) fn has_plain_time(&self) -> bool {
        self.world.added_time().is_zero()
    }
}

/// Watches something that a node looks for once in a period.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Duty {
    since: Option<MonoTime>,
}

impl Duty {
    /// Notes whether the node has something to do, and says whether it has missed a whole period.
    pub(super) fn is_overdue(&mut self, is_due: bool, period: Duration, turn: &Turn<'_>) -> bool {
        self.since = is_due.then(|| self.since.unwrap_or(turn.now.mono));
        let Some(latest) = self.since.map(|since| since + period + Duration::from_millis(1)) else {
            return false;
        };
        // A node that was paused takes its messages before its timers.
        (turn.is_timers && turn.now.mono > latest) || !turn.wakes_by(latest)
    }
}
