//! Waiting for a user's clients to finish their work.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use mootlog_world::GroupInfo;

use crate::engine::{Aftermath, DEADLINE, POLL_INTERVAL, Simulation};

/// The longest that clients may go on making progress, and the longest that they may sleep.
const MAX_WORK: Duration = Duration::from_secs(30 * 60);
const MAX_SLEEP: Duration = Duration::from_secs(3 * 60 * 60);
/// Consumers commit every five seconds by default, so a service that has been quiet for longer has no commit to come.
const QUIET: Duration = Duration::from_secs(6);
/// The checks and the verdict read whole topics, so they are asked seldom.
const REST_INTERVAL: Duration = Duration::from_secs(1);

impl Simulation {
    /// A client that needs a repair to go on, such as the return of a broker that stays down, fails here.
    pub(super) fn drain(&mut self) {
        self.user.is_draining = true;
        self.wind_down_actors();
        self.await_user_code();
        self.user.is_draining = false;
        self.world.disarm(|_| false);
    }

    /// Runs until no actor has work pending and the services are at rest. If they never are, the checks say why.
    pub(super) fn await_user_code(&mut self) {
        self.await_pending_work();
        let deadline = self.now() + DEADLINE;
        while self.failure().is_none() && !self.user_code.services.is_empty() && !self.is_at_rest() {
            if self.now() >= deadline {
                self.run_user_checks();
                // A group that commits nothing may keep its positions elsewhere, and one without members has gone.
                let is_in_use = |group: &GroupInfo| {
                    !group.summary.members.is_empty() && !group.summary.offsets.is_empty()
                };
                let stuck =
                    self.first_lag(is_in_use).filter(|_| self.now() - self.env.last_progress >= QUIET);
                return stuck
                    .into_iter()
                    .for_each(|why| self.fail("liveness", format!("a client is stuck: {why}")));
            }
            self.advance(REST_INTERVAL);
            self.await_pending_work();
        }
    }

    fn await_pending_work(&mut self) {
        let (began, mut woke, mut slept) = (self.now(), self.now(), Duration::ZERO);
        self.advance(Duration::ZERO);
        while let Some(why) = self.pending_work().filter(|_| self.failure().is_none()) {
            let now = self.now();
            if self.awaits_sleeper() && slept < MAX_SLEEP {
                (woke, slept) = (now, slept + POLL_INTERVAL);
            } else if now - woke.max(self.env.last_progress) >= DEADLINE {
                return self.fail("liveness", format!("a client is stuck: {why}"));
            } else if now - began >= MAX_WORK + slept {
                return self.fail("liveness", format!("a client works without end: {why}"));
            }
            self.advance(POLL_INTERVAL);
        }
    }

    /// A group that lags may yet repeat records, however right the output looks now.
    fn is_at_rest(&self) -> bool {
        // A check that asserts may well panic at work that is half done.
        self.now() - self.env.last_progress >= QUIET
            && self.world.unsettled().is_none()
            && self.first_lag(|_| true).is_none()
            && catch_unwind(AssertUnwindSafe(|| self.judge_end().is_none())).unwrap_or(false)
    }

    /// Markers and aborted records are no lag, since many clients never commit past them.
    fn first_lag(&self, counts: impl Fn(&GroupInfo) -> bool) -> Option<String> {
        self.world.groups().iter().filter(|group| counts(group)).find_map(|group| {
            group.lag.iter().filter(|it| it.lag > Some(0)).find_map(|it| {
                let last = Aftermath(self).records(&it.partition.topic, it.partition.index.0).pop()?.offset;
                let words = || {
                    format!(
                        "group {:?} has not committed offset {last} of {}",
                        group.summary.id, it.partition
                    )
                };
                (it.committed <= Some(last)).then(words)
            })
        })
    }
}
