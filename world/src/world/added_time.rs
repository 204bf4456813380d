//! The time that `advance`, `settle` and `skip` add to a cluster's.
//!
//! Clients go on stamping records with the real time, so the wall clock that they see stays the driver's. What the
//! cluster holds is made older instead: see [`AddedTime`].

use std::collections::BTreeSet;
use std::time::Duration;

use mootlog_base::{MonoTime, NodeId, Now};
use mootlog_storage::{AddedTime, Disk};

use super::{FIRST_CONTROLLER, World};
use crate::command::CommandError;

const MAX_ADDED: Duration = Duration::from_secs(100 * 366 * 24 * 60 * 60);

#[derive(Debug)]
pub(super) struct Added {
    pub(super) time: AddedTime,
    /// How much of it has passed on the monotonic clock. A skip fires no timers, and so is not part of this.
    passed: Duration,
    /// The total that is on the disk.
    saved: Duration,
    /// The brokers that did not serve at the last skip, and do its upkeep when they next do.
    missed_skip: BTreeSet<NodeId>,
}

impl Added {
    /// Takes up what an earlier world left on the first controller's disk, which no command wipes or breaks.
    pub(super) fn load(disk: &dyn Disk) -> Result<Self, String> {
        let time = AddedTime::load(disk).map_err(|error| format!("cannot read the added time: {error}"))?;
        Ok(Self { saved: time.total(), time, passed: Duration::ZERO, missed_skip: BTreeSet::new() })
    }
}

impl World {
    /// How much older than their timestamps commands may have made records.
    pub fn added_time(&self) -> Duration {
        self.added.time.total()
    }

    /// Moves the clocks to `mono`. They catch up with the driver's first, and whatever lies beyond is added time.
    pub(super) fn move_clocks(&mut self, mono: MonoTime) {
        let further = (mono - self.reading.mono).saturating_sub(self.added.passed);
        if !further.is_zero() {
            self.added.passed += further;
            self.added.time.add(further);
        }
        self.now = Now { mono, wall: self.reading.wall - (self.reading.mono + self.added.passed - mono) };
    }

    /// Stores the added time if it has grown, so that it outlasts this process.
    pub(super) fn save_added_time(&mut self) {
        let total = self.added_time();
        if std::mem::replace(&mut self.added.saved, total) != total
            && let Err(error) = self.added.time.save(&*self.machines[FIRST_CONTROLLER].disk)
        {
            tracing::warn!("cannot store the added time, so a new start will not know it: {error}");
        }
    }

    pub(super) fn skip(&mut self, span: Duration) -> Result<(), CommandError> {
        // What was written in this very millisecond must be more than a week old after a week's skip.
        let span = span.saturating_add(Duration::from_millis(1));
        if self.added_time().saturating_add(span) > MAX_ADDED {
            return Err(CommandError::Refused("a cluster skips at most a hundred years in all".into()));
        }
        self.added.time.add(span);
        for node in self.config.broker_ids() {
            self.added.missed_skip.insert(node);
            self.make_up_for_skip(node);
            if self.machines[node].is_awake() {
                self.with_broker(node, |broker| broker.fire_timers());
            }
        }
        Ok(())
    }

    /// Has a broker that has loaded its logs do the upkeep of a skip, unless it has done that already.
    pub(super) fn make_up_for_skip(&mut self, node: NodeId) {
        let now = self.now_at(node);
        if let Some(broker) = self.machines[node].broker_mut().filter(|broker| broker.is_serving())
            && self.added.missed_skip.remove(&node)
        {
            broker.at(now).maintain_logs();
        }
    }
}
