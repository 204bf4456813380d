//! Places in a log, by offset and by time, and the range that `--since` and `--until` ask for.

use std::fmt::{self, Display};
use std::str::FromStr;

use anyhow::ensure;
use jiff::civil::DateTime;
use jiff::{Timestamp, tz};
use mootlog_base::{Offset, WallTime};
use serde::Serialize;

/// One end of the part of the log that was asked for. Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// The record at this offset.
    Offset(Offset),
    /// The records written at this time.
    Time(WallTime),
}

/// A record's place in the log.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) offset: Offset,
    /// [`WallTime::NONE`] if it is not known.
    pub(super) time: WallTime,
}

/// The part of the log that was asked for.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub(super) since: Option<Bound>,
    pub(super) until: Option<Bound>,
}

impl Bound {
    /// Whether `place` is known to come before this.
    pub(super) fn follows(self, place: Place) -> bool {
        match self {
            Self::Offset(offset) => place.offset < offset,
            Self::Time(time) => place.time != WallTime::NONE && place.time < time,
        }
    }

    /// Whether `place` is known to come after this.
    pub(super) fn precedes(self, place: Place) -> bool {
        match self {
            Self::Offset(offset) => place.offset > offset,
            Self::Time(time) => place.time > time,
        }
    }
}

impl Range {
    /// Refuses an end that comes before the start.
    pub fn new(since: Option<Bound>, until: Option<Bound>) -> anyhow::Result<Self> {
        if let (Some(since), Some(until)) = (since, until) {
            let backwards = match (since, until) {
                (Bound::Offset(since), Bound::Offset(until)) => since > until,
                (Bound::Time(since), Bound::Time(until)) => since > until,
                _ => false,
            };
            ensure!(!backwards, "--since ({since}) is later than --until ({until})");
        }
        Ok(Self { since, until })
    }
}

impl FromStr for Bound {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let bound = if text.bytes().all(|byte| byte.is_ascii_digit()) {
            text.parse().ok().map(|offset| Self::Offset(Offset(offset)))
        } else {
            let in_utc = || tz::Offset::UTC.to_timestamp(text.parse::<DateTime>()?);
            let time = text.parse::<Timestamp>().or_else(|_| in_utc());
            time.ok().map(|time| Self::Time(WallTime(time.as_millisecond())))
        };
        bound.ok_or(
            "write an offset, or a date and time such as 2026-03-01T03:12 or 2026-03-01T05:12:30+02:00",
        )
    }
}

impl Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Offset(offset) => write!(f, "offset {offset}"),
            Self::Time(time) => Time(*time).fmt(f),
        }
    }
}

/// A time in UTC, in a form that `--since` takes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Time(pub(super) WallTime);

impl Time {
    fn known(self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.0.0).ok().filter(|_| self.0 != WallTime::NONE)
    }
}

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.known() {
            Some(time) => f.pad(&format!("{time:.3}")),
            None => f.pad("unknown time"),
        }
    }
}

impl Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.known().map(|_| self.to_string()).serialize(serializer)
    }
}

/// The start of a line of history.
impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:24} {:>7}", Time(self.time), self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_an_offset_or_a_time_in_utc_unless_it_names_a_zone() {
        assert_eq!("42".parse(), Ok(Bound::Offset(Offset(42))));
        for text in ["1970-01-01T03:12", "1970-01-01 03:12:00.000Z", " 1970-01-01T05:12+02:00 "] {
            assert_eq!(text.parse(), Ok(Bound::Time(WallTime(192 * 60_000))), "{text}");
        }
        for text in ["", "03:12", "-1", "yesterday", "99999999999999999999"] {
            assert!(text.parse::<Bound>().is_err(), "{text}");
        }
    }
}
