//! What a run says about itself: lines for people, and a digest for comparing runs.

use std::fmt;

use mootlog_base::MonoTime;

/// How much of a run is put into words. It changes nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Nothing.
    #[default]
    Quiet,
    /// What a scenario file records: changes of metadata, truncations, and the answers to its commands.
    Story,
    /// Also every change to a replica and all that clients see, each with its time.
    Trace,
    /// Also every message between nodes.
    Messages,
}

#[derive(Debug, Default)]
pub(crate) struct Journal {
    pub(crate) detail: Detail,
    pub(crate) now: MonoTime,
    pub(crate) lines: Vec<String>,
    pub(crate) digest: u64,
}

impl Journal {
    /// A line of the story.
    pub(crate) fn tell(&mut self, line: fmt::Arguments<'_>) {
        match self.detail {
            Detail::Quiet => {}
            Detail::Story => self.lines.push(printable(line)),
            Detail::Trace | Detail::Messages => self.trace(line),
        }
    }

    pub(crate) fn trace(&mut self, line: fmt::Arguments<'_>) {
        if self.is_tracing() {
            self.lines.push(format!("{:>11} {}", format!("{:?}", self.now), printable(line)));
        }
    }

    pub(crate) fn is_tracing(&self) -> bool {
        self.detail >= Detail::Trace
    }

    pub(crate) fn note(&mut self, value: u64) {
        self.digest = (self.digest.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    pub(crate) fn note_bytes(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|word| self.note(u64::from_le_bytes(*word)));
        self.note(rest.iter().fold(1, |word, byte| word << 8 | u64::from(*byte)));
    }
}

/// One line, whatever names and values it holds.
fn printable(line: fmt::Arguments<'_>) -> String {
    line.to_string().trim_end().replace(char::is_control, "\u{fffd}")
}
