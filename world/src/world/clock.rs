//! One machine's clocks, which may drift and jump against the world's.

use std::time::Duration;

use mootlog_base::{MonoTime, Now, WallTime};

use crate::Skew;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clock {
    skew: Skew,
    /// When the skew last changed, on the world's clock and on this one.
    world_then: MonoTime,
    local_then: MonoTime,
}

impl Clock {
    pub(super) fn set(&mut self, skew: Skew, world: Now) {
        *self = Self { skew, world_then: world.mono, local_then: self.read(world).mono };
    }

    /// What this clock shows when the world's shows `world`.
    pub(super) fn read(&self, world: Now) -> Now {
        let elapsed = world.mono.as_micros() - self.world_then.as_micros();
        let mono =
            self.local_then + Duration::from_micros(elapsed.saturating_mul(self.skew.speed.into()) / 100);
        Now { mono, wall: WallTime(world.wall.0.saturating_add(self.skew.wall_millis)) }
    }

    /// The first moment on the world's clock at which this one shows `local`.
    pub(super) fn when(&self, local: MonoTime) -> MonoTime {
        let elapsed = local.as_micros().saturating_sub(self.local_then.as_micros());
        self.world_then + Duration::from_micros(elapsed.saturating_mul(100).div_ceil(self.skew.speed.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_met_at_the_first_moment_that_the_drifting_clock_shows_it() {
        let at = |micros| Now { mono: MonoTime::from_micros(micros), wall: WallTime(0) };
        for speed in [50, 93, 100, 107, 200] {
            let mut clock = Clock::default();
            clock.set(Skew { wall_millis: -5, speed }, at(1000));
            let deadline = MonoTime::from_micros(1777);
            let due = clock.when(deadline).as_micros();
            assert!(clock.read(at(due - 1)).mono < deadline && deadline <= clock.read(at(due)).mono);
            assert_eq!(clock.read(at(due)).wall, WallTime(-5));
        }
    }
}
