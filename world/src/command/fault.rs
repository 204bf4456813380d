//! The finer faults of the network and the clocks.

use std::time::Duration;

use super::held::Held;
use crate::line::{Argument, Target, Word, Words, compact};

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

crate::arguments!(HoldBack: kind, span, from = "from", to = "to", times = "times"; HoldBack::check);

impl Argument for Skew {
    fn take(words: &mut Words) -> Result<Self, String> {
        let mut skew = Self::default();
        if let Some(word) = words.named::<Option<String>>("speed")? {
            let percent =
                word.trim_end_matches('%').parse().ok().filter(|percent| (50..=200).contains(percent));
            skew.speed = percent.ok_or_else(|| format!("{word:?} is not from 50% to 200%"))?;
        }
        if let Some(word) = words.named::<Option<String>>("wall")? {
            let span = Duration::read(word.trim_start_matches(['+', '-'])).ok();
            let millis = span.map(|span| span.as_millis()).filter(|millis| *millis < 1 << 40);
            let millis = millis
                .ok_or_else(|| format!("{word:?} is not a time like 5s or -2m, of at most 30 years"))?;
            skew.wall_millis = millis as i64 * if word.starts_with('-') { -1 } else { 1 };
        }
        Ok(skew)
    }

    fn put(&self, line: &mut Vec<String>) {
        let (sign, span) = (if self.wall_millis < 0 { "-" } else { "" }, self.wall_millis.unsigned_abs());
        line.extend([
            format!("wall={sign}{}", compact(Duration::from_millis(span))),
            format!("speed={}%", self.speed),
        ]);
    }
}
