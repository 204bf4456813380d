//! The host's clocks, as the world's inputs.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use mootlog_base::{MonoTime, Now, WallTime};

#[derive(Clone, Copy, Debug)]
pub(crate) struct HostClock {
    began: Instant,
}

impl HostClock {
    pub(crate) fn start() -> Self {
        Self { began: Instant::now() }
    }

    pub(crate) fn read(&self) -> Now {
        let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Now { mono: MonoTime::ZERO + self.began.elapsed(), wall: WallTime(0) + since_1970 }
    }

    /// When the clock will read `time`, or in an hour if that is sooner.
    pub(super) fn instant(&self, time: MonoTime) -> Instant {
        self.began + (time - MonoTime::ZERO).min(self.began.elapsed() + Duration::from_secs(3600))
    }
}
