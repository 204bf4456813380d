//! The sentences of the story.

use bytes::Bytes;
use mootlog_base::{NodeId, Offset};
use mootlog_metadata::{MetadataImage, PartitionState};
use mootlog_storage::Record;
use serde::Serialize;

use super::note::NoteKind;
use super::track::{Replica, Shortening};

/// How much of a key or a value is shown.
const MAX_SHOWN_BYTES: usize = 100;

/// Offsets that one replica had and a new leader did not.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Gap {
    pub(super) leader: NodeId,
    pub(super) holder: NodeId,
    pub(super) from: Offset,
    pub(super) to: Offset,
}

fn offsets(from: Offset, to: Offset) -> String {
    if to - from == 1 { format!("offset {from}") } else { format!("offsets {from}–{}", to - 1) }
}

/// Such as `40 ms` or `8.2 s`.
pub(super) fn duration(ms: i64) -> String {
    if ms < 1000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1000.0) }
}

fn commas(ids: &[NodeId]) -> String {
    ids.iter().map(NodeId::to_string).collect::<Vec<_>>().join(",")
}

fn brokers(ids: &[NodeId]) -> String {
    format!("broker{} {}", if ids.len() == 1 { "" } else { "s" }, commas(ids).replace(',', ", "))
}

pub(super) fn sentence(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

fn absent_from(set: &[NodeId], members: &[NodeId]) -> Vec<NodeId> {
    members.iter().copied().filter(|id| !set.contains(id)).collect()
}

/// None for a change that the chart does not show.
pub(super) fn describe_change(
    before: Option<&PartitionState>,
    after: Option<&PartitionState>,
    cause: Option<String>,
    gap: Option<Gap>,
) -> Option<(NoteKind, String, String)> {
    let (kind, label, mut words) = match (before, after) {
        (_, None) => (NoteKind::Other, "deleted".into(), "the partition is deleted".into()),
        (None, Some(new)) => {
            let leader = new.leader.map(|id| format!("; broker {id} leads")).unwrap_or_default();
            (
                NoteKind::Other,
                "created".into(),
                format!("the partition is created on {}{leader}", brokers(&new.replicas)),
            )
        }
        (Some(old), Some(new)) if old.leader != new.leader => describe_election(old, new),
        (Some(old), Some(new)) if old.replicas != new.replicas => {
            let label = format!("replicas {}", commas(&new.replicas));
            (NoteKind::Other, label, format!("the replicas are now on {}", brokers(&new.replicas)))
        }
        (Some(old), Some(new)) if old.isr != new.isr => {
            let isr = commas(&new.isr);
            (
                NoteKind::Other,
                format!("ISR {isr}"),
                format!("the in-sync replicas (ISR) go from [{}] to [{isr}]", commas(&old.isr)),
            )
        }
        _ => return None,
    };
    words.extend(cause.map(|cause| format!(" ({cause})")));
    let mut text = sentence(&words);
    text.extend(gap.map(|Gap { holder, from, to, .. }| {
        format!(" It lacks {}, which broker {holder} had.", offsets(from, to))
    }));
    Some((kind, label, text))
}

fn describe_election(old: &PartitionState, new: &PartitionState) -> (NoteKind, String, String) {
    let (label, words) = match new.leader {
        None => ("no leader".into(), "the partition has no leader".into()),
        Some(id) if new.is_unclean_election_after(old) => (
            format!("{id} elected uncleanly"),
            format!("broker {id} becomes leader in epoch {}, though it was not in sync", new.leader_epoch),
        ),
        Some(id) => (
            format!("broker {id} elected"),
            format!("broker {id} becomes leader in epoch {}", new.leader_epoch),
        ),
    };
    (NoteKind::Election, label, words)
}

/// Why the controller changed a partition, as far as the brokers' standing in `image` tells.
pub(super) fn likely_cause(
    old: &PartitionState,
    new: &PartitionState,
    image: &MetadataImage,
) -> Option<String> {
    let mut left = absent_from(&new.isr, &old.isr);
    left.retain(|id| new.replicas.contains(id));
    let (gone, lagging): (Vec<_>, Vec<_>) = left.into_iter().partition(|id| !image.is_active(*id));
    let joined = absent_from(&old.isr, &new.isr);
    if !gone.is_empty() {
        Some(format!("the controller has taken {} out of service", brokers(&gone)))
    } else if old.leader != new.leader {
        None
    } else if !lagging.is_empty() {
        Some(format!("{} fell behind", brokers(&lagging)))
    } else {
        (!joined.is_empty()).then(|| format!("{} caught up", brokers(&joined)))
    }
}

pub(super) fn describe_record(record: &Record) -> String {
    let quoted = |bytes: &Bytes| {
        let start = &bytes[..bytes.len().min(MAX_SHOWN_BYTES)];
        format!("“{}{}”", String::from_utf8_lossy(start), if start.len() < bytes.len() { "…" } else { "" })
    };
    let key = record.key.as_ref().map(|key| format!("the key {} and ", quoted(key))).unwrap_or_default();
    let value =
        record.value.as_ref().map_or("no value".into(), |value| format!("the value {}", quoted(value)));
    format!(" Offset {} had {key}{value}.", record.offset)
}

pub(super) fn describe_loss(
    broker: NodeId,
    before: Replica,
    end: Offset,
    how: Shortening,
    gap: Option<Gap>,
) -> (String, String) {
    let lost = offsets(end, before.end);
    let mut text = match (how, gap) {
        (Shortening::Reload, _) => {
            format!("Broker {broker} comes back without {lost}, which its disk did not keep.")
        }
        (_, Some(gap)) => {
            format!("Broker {broker} drops {lost} to match its new leader, broker {}.", gap.leader)
        }
        (_, None) => format!("Broker {broker} drops {lost} to match its leader."),
    };
    if end < before.committed {
        text += &format!(
            " Its high watermark had reached {}, so consumers could have read that far.",
            before.committed
        );
    } else if before.wrote_from.is_some_and(|from| from <= end) {
        text += " It took those writes as leader, but they were never committed.";
    }
    let count = before.end - end;
    (format!("{count} record{} dropped", if count == 1 { "" } else { "s" }), text)
}
