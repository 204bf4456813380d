//! The finer faults of the network and the clocks.

use std::fmt;
use std::time::Duration;

use super::parse::{Words, number};
use super::{Command, Held, Target, compact};

/// Messages that are held back take memory.
const MAX_HOLD: Duration = Duration::from_secs(600);

/// Messages of one kind that arrive late, while others overtake them as they would on another connection.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HoldBack {
    /// Their kind.
    pub kind: Held,
    /// How long from now they are held.
    pub span: Duration,
    /// Only this node's.
    pub from: Option<Target>,
    /// Only those for this node.
    pub to: Option<Target>,
    /// How many at most.
    pub times: Option<u32>,
}

impl HoldBack {
    /// Holds back every message of this kind for `span`. Set the other fields to narrow that.
    pub fn new(kind: Held, span: Duration) -> Self {
        Self { kind, span, from: None, to: None, times: None }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.span > MAX_HOLD {
            return Err(format!("messages are held for at most {}", compact(MAX_HOLD)));
        }
        Ok(())
    }
}

/// How one node's clocks differ from the world's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skew {
    /// How many milliseconds its wall clock is ahead, or behind.
    pub wall_millis: i64,
    /// The pace of its timers, in percent.
    pub speed: u8,
}

impl Default for Skew {
    fn default() -> Self {
        Self { wall_millis: 0, speed: 100 }
    }
}

pub(super) fn read_hold_back(words: &mut Words<'_>) -> Result<Command, String> {
    let mut hold = HoldBack::new(words.next()?, words.span()?);
    hold.check()?;
    for (key, value) in words.options(&["from", "to", "times"])? {
        match key.as_str() {
            "from" => hold.from = Some(value.parse()?),
            "to" => hold.to = Some(value.parse()?),
            _ => hold.times = Some(number(&value)?),
        }
    }
    Ok(Command::HoldBack(hold))
}

pub(super) fn read_skew(words: &mut Words<'_>) -> Result<Command, String> {
    let (node, mut skew) = (words.next()?, Skew::default());
    for (key, value) in words.options(&["wall", "speed"])? {
        if key == "speed" {
            let percent =
                value.trim_end_matches('%').parse().ok().filter(|percent| (50..=200).contains(percent));
            skew.speed = percent.ok_or_else(|| format!("{value:?} is not from 50% to 200%"))?;
        } else {
            let span = humantime::parse_duration(value.trim_start_matches(['+', '-'])).ok();
            let millis =
                span.and_then(|span| i64::try_from(span.as_millis()).ok()).filter(|millis| *millis < 1 << 40);
            let millis = millis
                .ok_or_else(|| format!("{value:?} is not a time like 5s or -2m, of at most 30 years"))?;
            skew.wall_millis = if value.starts_with('-') { -millis } else { millis };
        }
    }
    Ok(Command::SkewClock(node, skew))
}

impl fmt::Display for HoldBack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, compact(self.span))?;
        self.from.iter().try_for_each(|from| write!(f, " from={from}"))?;
        self.to.iter().try_for_each(|to| write!(f, " to={to}"))?;
        self.times.iter().try_for_each(|times| write!(f, " times={times}"))
    }
}

impl fmt::Display for Skew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, span) = (if self.wall_millis < 0 { "-" } else { "" }, self.wall_millis.unsigned_abs());
        write!(f, "wall={sign}{} speed={}%", compact(Duration::from_millis(span)), self.speed)
    }
}
