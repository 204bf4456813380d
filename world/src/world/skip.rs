//! Doing in a moment what a long time would do.
//!
//! Clients go on stamping records with the real time, so the brokers' wall clock stays where it is, and what their
//! logs hold is made older instead. Coordinators compare only times of their own, so their wall clock does jump.

use std::time::Duration;

use super::World;
use crate::CommandError;

const MAX_SKIPPED: Duration = Duration::from_secs(100 * 366 * 24 * 60 * 60);

impl World {
    /// How much older than their timestamps `skip` may have made records.
    pub fn skipped(&self) -> Duration {
        self.skipped
    }

    pub(super) fn skip(&mut self, span: Duration) -> Result<(), CommandError> {
        // What was written in this very millisecond must be more than a week old after a week's skip.
        let span = span.saturating_add(Duration::from_millis(1));
        if self.skipped.saturating_add(span) > MAX_SKIPPED {
            return Err(CommandError::Refused("a cluster skips at most a hundred years in all".into()));
        }
        self.skipped += span;
        for node in self.machines.ids() {
            let now = self.machines[node].clock.read(self.now);
            if let Some(broker) = self.machines[node].broker_mut() {
                let broker = broker.at(now);
                broker.set_skipped(self.skipped);
                broker.age_logs(span);
            }
            if self.machines[node].is_awake() {
                self.with_broker(node, |broker| broker.fire_timers());
            }
        }
        Ok(())
    }
}
