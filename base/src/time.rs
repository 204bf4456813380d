//! The two clocks. Timers run on [`MonoTime`]; timestamps and long expiries use [`WallTime`], which may jump.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Time since the world began, to the microsecond. It never goes back.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MonoTime(u64);

impl MonoTime {
    /// The beginning.
    pub const ZERO: Self = Self(0);

    /// The moment this many microseconds after the beginning.
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// Microseconds since the beginning.
    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// The earlier of two optional deadlines.
    #[doc(hidden)]
    pub fn earliest(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        Self::earliest_of([a, b])
    }

    /// The earliest of some optional deadlines.
    #[doc(hidden)]
    #[inline]
    pub fn earliest_of(deadlines: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        // Every step of a cluster asks this several times, and so it is free of branches.
        let (mut least, mut any) = (u64::MAX, false);
        for deadline in deadlines {
            (least, any) = (least.min(deadline.map_or(u64::MAX, |at| at.0)), any | deadline.is_some());
        }
        any.then_some(Self(least))
    }
}

impl Add<Duration> for MonoTime {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(span.as_micros()).unwrap_or(u64::MAX)))
    }
}

impl AddAssign<Duration> for MonoTime {
    fn add_assign(&mut self, span: Duration) {
        *self = *self + span;
    }
}

impl Sub for MonoTime {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for MonoTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{:03}s", self.0 / 1_000_000, self.0 / 1000 % 1000))
    }
}

impl fmt::Debug for MonoTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}s", self.0 / 1_000_000, self.0 % 1_000_000)
    }
}

/// Milliseconds since 1970, as in a record's timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WallTime(pub i64);

impl WallTime {
    /// -1, Kafka's "no timestamp".
    pub const NONE: Self = Self(-1);
}

fn millis(span: Duration) -> i64 {
    i64::try_from(span.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for WallTime {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(millis(span)))
    }
}

impl Sub<Duration> for WallTime {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)))
    }
}

impl Sub for WallTime {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

impl fmt::Display for WallTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Now {
    /// For timers.
    pub mono: MonoTime,
    /// For timestamps and long expiries.
    pub wall: WallTime,
}

impl Add<Duration> for Now {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self { mono: self.mono + span, wall: self.wall + span }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_on_a_strangers_numbers_does_not_overflow() {
        assert_eq!(MonoTime::from_micros(5) + Duration::MAX, MonoTime::from_micros(u64::MAX));
        assert_eq!(WallTime(5) + Duration::MAX, WallTime(i64::MAX));
        assert_eq!(WallTime(i64::MIN) - WallTime(i64::MAX), Duration::ZERO);
        assert_eq!(MonoTime::ZERO - MonoTime::from_micros(1), Duration::ZERO);
    }
}
