//! The sentences about a group.

use std::collections::BTreeMap;

use mootlog_coordinator::GroupReason;
use mootlog_coordinator::group::GroupSummary;

use super::note::{NoteKind, name};

/// How many members, and how many partitions of each, one sentence names.
const MAX_NAMED: usize = 4;

/// One thing that happened to a group, as a clause.
#[derive(Debug)]
pub(super) struct Change {
    /// Whether it was against a member's will.
    is_harm: bool,
    label: &'static str,
    words: String,
}

fn quoted(said: &str) -> String {
    if said.is_empty() { String::new() } else { format!(", saying “{}”", name(said)) }
}

fn listed(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more =
        items.len().checked_sub(MAX_NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    Vec::from_iter(items.take(MAX_NAMED).chain(more)).join(separator)
}

pub(super) fn arrival(called: &str) -> Change {
    Change { is_harm: false, label: "member joins", words: format!("member {called} joins") }
}

pub(super) fn departure(id: &str, called: &str, reasons: &[GroupReason]) -> Change {
    let explained = reasons.iter().find_map(|reason| {
        Some(match reason {
            GroupReason::Left { member, said } if member == id => {
                (false, "member leaves", format!("leaves{}", quoted(said)))
            }
            GroupReason::SessionExpired(member) if member == id => {
                (true, "session expires", "has sent no heartbeat within its session timeout".into())
            }
            GroupReason::MissedRebalance(member) if member == id => (
                true,
                "member too slow",
                "has not rejoined within its rebalance timeout (max.poll.interval.ms)".into(),
            ),
            GroupReason::Evicted(member) if member == id => (true, "member evicted", "is evicted".into()),
            GroupReason::Loaded => (true, "member unknown", "is not in the coordinator's log".into()),
            _ => return None,
        })
    });
    let (is_harm, label, words) = explained.unwrap_or((false, "member removed", "is removed".into()));
    Change { is_harm, label, words: format!("member {called} {words}") }
}

/// Why a rebalance begins, besides members that come and go. If `needs_one`, it gives at least one reason.
pub(super) fn other_reasons(
    reasons: &[GroupReason],
    members: &BTreeMap<String, String>,
    needs_one: bool,
) -> Vec<Change> {
    let describe = |reason: &GroupReason| match reason {
        GroupReason::Rejoined { member, has_resubscribed, said } => {
            let how = if *has_resubscribed { " with a changed subscription" } else { "" };
            Some((
                false,
                format!("member {} joins again{how}{}", members.get(member.as_str())?, quoted(said)),
            ))
        }
        GroupReason::Forced => Some((false, "it is made to".into())),
        GroupReason::AssignmentFailed(code) => {
            Some((true, format!("its assignment could not be stored ({code})")))
        }
        GroupReason::Loaded
        | GroupReason::Left { .. }
        | GroupReason::SessionExpired(_)
        | GroupReason::MissedRebalance(_)
        | GroupReason::Evicted(_) => None,
    };
    let mut found = Vec::from_iter(reasons.iter().filter_map(describe));
    if found.is_empty() && needs_one {
        let is_leaving = reasons.iter().any(|reason| matches!(reason, GroupReason::Left { .. }));
        let words =
            if is_leaving { "a client leaves for now" } else { "a subscription or its topics have changed" };
        found.push((false, words.into()));
    }
    found.into_iter().map(|(is_harm, words)| Change { is_harm, label: "rebalance", words }).collect()
}

/// The kind, the label and the clause of one note for all of `changes`, if there are any.
pub(super) fn join(changes: &[Change]) -> Option<(NoteKind, &'static str, String)> {
    let worst = changes.iter().find(|change| change.is_harm).or(changes.first())?;
    let kind = if worst.is_harm { NoteKind::Error } else { NoteKind::Other };
    Some((kind, worst.label, listed(changes.iter().map(|change| change.words.clone()), "; ")))
}

/// Which member has which partitions.
pub(super) fn assignment(summary: &GroupSummary, members: &BTreeMap<String, String>) -> String {
    let shares = summary.members.iter().map(|member| {
        let called = members.get(&member.id).map_or("", String::as_str);
        match listed(member.assignment.iter().map(ToString::to_string), ", ") {
            partitions if partitions.is_empty() => format!("{called} has no partition"),
            partitions => format!("{called} has {partitions}"),
        }
    });
    listed(shares, "; ")
}
