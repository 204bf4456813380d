//! How lists, tables, partitions and text from the log are printed.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use mootlog_base::NodeId;
use mootlog_metadata::PartitionState;
use serde::Serialize;

/// Text from the log, with the characters escaped that could move the cursor, start a line or reverse the text.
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

/// The fields that differ from `old`; with no `old`, those that are set.
pub(super) fn describe(old: Option<&PartitionState>, new: &PartitionState) -> String {
    type Field = fn(&PartitionState) -> &[NodeId];
    const FIELDS: [(&str, Field); 7] = [
        ("leader", |state| state.leader.as_slice()),
        ("isr", |state| &state.isr),
        ("replicas", |state| &state.replicas),
        ("adding", |state| &state.adding),
        ("removing", |state| &state.removing),
        ("elr", |state| &state.elr),
        ("last-leader", |state| &state.last_known_elr),
    ];
    let fields = FIELDS.iter().filter_map(|&(name, field)| match old.map(field) {
        Some(old) => (old != field(new)).then(|| format!("{name}={}->{}", nodes(old), nodes(field(new)))),
        None => (name == "leader" || !field(new).is_empty()).then(|| format!("{name}={}", nodes(field(new)))),
    });
    let recovery = (old.is_some_and(|old| old.recovering) != new.recovering)
        .then(|| if new.recovering { "recovering" } else { "recovered" }.into());
    let leader_epoch = match old.map(|old| old.leader_epoch).filter(|old| *old != new.leader_epoch) {
        Some(old) => format!("leader-epoch={old}->{}", new.leader_epoch),
        None => format!("leader-epoch={}", new.leader_epoch),
    };
    joined(
        fields.chain(recovery).chain([leader_epoch, format!("partition-epoch={}", new.partition_epoch)]),
        " ",
    )
}
