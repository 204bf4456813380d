//! Waiting for a user's clients to finish their work.

use std::time::Duration;

use crate::engine::{DEADLINE, POLL_INTERVAL, Simulation};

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
                return self.run_user_checks();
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
        let is_caught_up = || {
            self.world.groups().iter().all(|group| {
                let mut topics = group.lag.iter().map(|it| &it.partition.topic);
                topics.all(|topic| self.world.check_caught_up(&group.summary.id, topic).is_ok())
            })
        };
        self.now() - self.env.last_progress >= QUIET
            && self.world.unsettled().is_none()
            && is_caught_up()
            && self.judge_end().is_none()
    }
}
