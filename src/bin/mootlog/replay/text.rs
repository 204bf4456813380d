//! How times, lists and the log's own words are printed.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use mootlog_base::{NodeId, WallTime};
use serde::Serialize;

use super::bound::Place;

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

/// Text from the log, made unable to move the cursor, start a line or turn the writing around.
pub(super) fn escaped(text: impl Display) -> String {
    let mut shown = String::new();
    for character in text.to_string().chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

pub(super) fn path(path: &Path) -> String {
    escaped(path.display())
}

pub(super) fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `1,2,3`, or `none`.
pub(super) fn nodes(nodes: &[NodeId]) -> String {
    if nodes.is_empty() { "none".into() } else { joined(nodes, ",") }
}

/// `1 broker`, `2 brokers`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// Prints rows in aligned columns. It goes through them twice, so that it need not hold them.
pub(super) fn table<const N: usize, Rows: Iterator<Item = [String; N]>>(
    out: &mut impl Write,
    heading: [&str; N],
    rows: impl Fn() -> Rows,
) -> io::Result<()> {
    // One overlong cell would otherwise pad every row.
    const MAX_WIDTH: usize = 80;
    if rows().next().is_none() {
        return Ok(());
    }
    let rows = || std::iter::once(heading.map(String::from)).chain(rows());
    let widths = rows().fold([0; N], |widths, row| {
        std::array::from_fn(|column| row[column].chars().count().clamp(widths[column], MAX_WIDTH))
    });
    writeln!(out)?;
    rows().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        writeln!(out, "{}", joined(cells, "  ").trim_end())
    })
}
