//! Records that a group committed past, and that it had not fetched.
//!
//! A commit is judged when it takes effect. So it does not matter who reads the records later, or what becomes of
//! them or of the group.

use std::collections::BTreeMap;
use std::ops::Range;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, Offset, PartitionId};

use super::Detector;
use crate::verdict::evidence::{Client, Context, ENTRY_BYTES, Event, Offsets, readable};
use crate::verdict::output::{Finding, FindingKind};

#[derive(Debug, Default)]
pub(super) struct Skipped(BTreeMap<PartitionId, BTreeMap<StrBytes, Progress>>);

/// One group on one partition.
#[derive(Debug)]
struct Progress {
    last: Commit,
    /// The records from here up to the committed offset did not exist yet, or have been replaced since.
    judged_until: Offset,
    skipped: Offsets,
    /// The first commit that skipped any.
    culprit: Option<Commit>,
}

#[derive(Clone, Debug)]
struct Commit {
    client: Client,
    offset: Offset,
    at: MonoTime,
    /// How many requests the cluster had taken by then.
    request: u64,
    is_first: bool,
}

impl Detector for Skipped {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::Committed { client, group, partition, offset } => {
                let groups = self.0.entry(partition).or_default();
                let (at, request, is_first) =
                    (cx.now(), cx.connections.requests(), !groups.contains_key(group));
                let last = Commit { client: client.clone(), offset, at, request, is_first };
                let judged_until = cx.partitions.watched_from(partition);
                let new = || Progress {
                    last: last.clone(),
                    judged_until,
                    skipped: Offsets::default(),
                    culprit: None,
                };
                groups.entry(group.clone()).or_insert_with(new).commit(cx, group, partition, last);
            }
            // The consumer that committed too early may go on to fetch the records after all.
            Event::Fetched { exchange, partition, span, .. } => {
                let Client { name, connection, .. } = &exchange.client;
                for (group, progress) in self.0.get_mut(&partition).into_iter().flatten() {
                    if let Some(culprit) = &progress.culprit
                        && cx.reads.is_only_member_of(name, group)
                        && cx.connections.was_open(*connection, culprit.request)
                    {
                        progress.skipped.remove(span.offsets.clone());
                    }
                }
            }
            Event::Elected(leader) => {
                for progress in self.0.get_mut(&leader.id()).into_iter().flat_map(BTreeMap::values_mut) {
                    progress.judged_until = progress.judged_until.min(leader.log().end_offset());
                }
            }
            _ => {}
        }
    }

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        let groups = self.0.iter().flat_map(|(id, groups)| groups.iter().map(|(group, it)| (*id, group, it)));
        groups.filter_map(|(id, group, progress)| progress.judge(cx, group, id)).collect()
    }

    fn bytes(&self) -> usize {
        let groups = self.0.values().flatten();
        groups
            .map(|(group, it)| ENTRY_BYTES + group.len() + it.last.client.name.len() + it.skipped.bytes())
            .sum()
    }
}

impl Progress {
    fn commit(&mut self, cx: Context<'_>, group: &StrBytes, id: PartitionId, commit: Commit) {
        // A group that goes back will come to those records again.
        self.skipped.remove(commit.offset..Offset::MAX);
        self.judged_until = self.judged_until.min(commit.offset.max(cx.partitions.watched_from(id)));
        self.last = commit;
        if self.skipped.is_empty() {
            self.culprit = None;
        }
        let Some((until, skipped)) = self.unfetched(cx, group, id) else { return };
        self.judged_until = until;
        for range in skipped {
            self.skipped.insert(range);
            self.culprit.get_or_insert_with(|| self.last.clone());
        }
    }

    /// How far the last commit can be judged now, and the records up to there that the group has not fetched.
    fn unfetched(
        &self,
        cx: Context<'_>,
        group: &StrBytes,
        id: PartitionId,
    ) -> Option<(Offset, Vec<Range<Offset>>)> {
        let log = (self.judged_until < self.last.offset).then(|| cx.cluster.leader(id))??.log();
        let bounds = self.judged_until..self.last.offset.min(log.last_stable_offset()).max(self.judged_until);
        let fetched = cx.reads.by_group(&cx.partitions, group, (id, bounds.clone()));
        let gaps = Offsets::from_iter([bounds.clone()]).without(fetched);
        Some((bounds.end, gaps.iter().flat_map(|gap| readable(log, gap)).collect()))
    }

    fn judge(&self, cx: Context<'_>, group: &StrBytes, id: PartitionId) -> Option<Finding> {
        let lately = self.unfetched(cx, group, id).into_iter().flat_map(|(_, skipped)| skipped);
        let skipped: Offsets = self.skipped.iter().chain(lately).collect();
        let Commit { client, offset, at, is_first, .. } = self.culprit.as_ref().unwrap_or(&self.last);
        let finding = cx.finding(FindingKind::Skipped, client, id, *at).about(&skipped)?;
        let evidence = format!(
            "it committed offset {offset} for group {:?}, which had not fetched them",
            group.as_str()
        );
        let truncation = cx.partitions.truncation_since(id, *at).filter(|_| self.culprit.is_none());
        Some(match truncation {
            Some(truncation) => {
                let prevention = "no unclean election: it gave the offsets of records that were read to others";
                Finding { unavoidable: true, ..finding.explained(evidence, &truncation.faults, prevention) }
            }
            None if *is_first => finding.explained(
                evidence,
                &[],
                "auto.offset.reset=earliest, and commit only the offsets of records that were processed",
            ),
            None => finding.explained(
                evidence,
                &[],
                "commit the offset after the last record that was processed, and do not seek or reset past unread records",
            ),
        })
    }
}
