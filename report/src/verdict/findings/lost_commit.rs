//! Offset commits that were acknowledged, and that the group's new coordinator does not have.

use std::collections::BTreeMap;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, Offset, PartitionId, TopicName};
use mootlog_coordinator::partition_for;

use super::Detector;
use crate::verdict::evidence::{Client, Context, ENTRY_BYTES, Event, Position};
use crate::verdict::output::{Finding, FindingKind};

const PREVENTION: &str = "three replicas of __consumer_offsets and no unclean election; flush.messages=1 on it if \
    every replica can lose power";

#[derive(Debug, Default)]
pub(super) struct LostCommit {
    /// By group.
    last: BTreeMap<StrBytes, Commit>,
    /// The losses that a later commit of the group has written over.
    earlier: Vec<Finding>,
}

#[derive(Debug)]
struct Commit {
    client: Client,
    partition: PartitionId,
    offset: Offset,
    at: MonoTime,
    /// The coordinator's partition, and the last record that it had replicated by then.
    stored: (PartitionId, Position),
}

impl Detector for LostCommit {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        if let Event::Committed { client, group, partition, offset } = event
            && let Some(stored) = last_replicated(cx, group)
        {
            let commit = Commit { client: client.clone(), partition, offset, at: cx.now(), stored };
            // Within one epoch a log only grows.
            let before =
                self.last.insert(group.clone(), commit).filter(|it| it.stored.1.epoch != stored.1.epoch);
            self.earlier.extend(before.and_then(|before| judge(cx, group, &before)));
        }
    }

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        let lost = self.last.iter().filter_map(|(group, commit)| judge(cx, group, commit));
        self.earlier.iter().cloned().chain(lost).collect()
    }

    fn bytes(&self) -> usize {
        self.last
            .keys()
            .map(|group| ENTRY_BYTES / 2 + group.len())
            .chain(self.earlier.iter().map(Finding::bytes))
            .sum()
    }
}

fn last_replicated(cx: Context<'_>, group: &str) -> Option<(PartitionId, Position)> {
    let id = partition_for(cx.cluster.image()?, TopicName::CONSUMER_OFFSETS, group)?;
    let log = cx.cluster.leader(id)?.log();
    let offset = log.high_watermark() - 1;
    Some((id, Position { epoch: log.epoch_at(offset)?, offset }))
}

/// It goes by the log and not by the group's offsets, which a user may delete and which expire.
fn judge(cx: Context<'_>, group: &str, commit: &Commit) -> Option<Finding> {
    let (id, position) = commit.stored;
    let leader = cx.cluster.leader(id).filter(|it| it.leader_epoch() > position.epoch)?;
    if position.offset < leader.log().start_offset() || position.is_in(leader.log()) {
        return None;
    }
    let evidence = format!(
        "group {group:?} committed offset {} of {}, and broker {} was elected its coordinator without that",
        commit.offset,
        cx.name(commit.partition),
        leader.leader()?
    );
    let finding = cx.finding(FindingKind::LostCommit, &commit.client, id, commit.at);
    Some(Finding { unavoidable: true, ..finding.explained(evidence, &cx.faults(id, commit.at), PREVENTION) })
}
