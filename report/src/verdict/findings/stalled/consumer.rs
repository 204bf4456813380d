//! What a consumer was at work on.

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{MonoTime, Offset, PartitionId};

use crate::verdict::evidence::{Ask, Client, Exchange, Reply};

/// So many commits show that a consumer commits as it goes.
pub(super) const REGULAR_COMMITS: u32 = 3;

/// What one connection fetches and commits. Its times are on the client's clock.
#[derive(Debug)]
pub(super) struct Consumer {
    pub(super) client: Client,
    pub(super) last_fetch: MonoTime,
    /// The next offset of each partition that it fetches.
    pub(super) positions: BTreeMap<PartitionId, Offset>,
    pub(super) commits: BTreeMap<PartitionId, Commits>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Commits {
    pub(super) count: u32,
    pub(super) offset: Option<Offset>,
    pub(super) last: MonoTime,
    pub(super) longest_interval: Duration,
}

impl Consumer {
    pub(super) fn fetched(&mut self, exchange: &Exchange, now: MonoTime) {
        let Ask::Fetch { is_incremental, forgotten, .. } = &exchange.ask else { return };
        let listed = || exchange.parts.iter().filter_map(|part| Some((part.partition, part.offset?)));
        forgotten.iter().for_each(|id| _ = self.positions.remove(id));
        self.positions.extend(listed());
        if !is_incremental && self.positions.len() != exchange.parts.len() {
            self.positions = listed().collect();
        }
        let sent = exchange.reads.iter().filter(|_| exchange.reply == Reply::Ok);
        self.positions.extend(sent.map(|(id, span)| (*id, span.offsets.end)));
        self.last_fetch = now;
    }

    /// Returns whether any offset differs from the one before.
    pub(super) fn committed(&mut self, exchange: &Exchange, now: MonoTime) -> bool {
        let mut has_advanced = false;
        for part in &exchange.parts {
            let commits =
                self.commits.entry(part.partition).or_insert(Commits { last: now, ..Commits::default() });
            has_advanced |=
                std::mem::replace(&mut commits.offset, part.offset).is_some_and(|it| Some(it) != part.offset);
            commits.longest_interval = commits.longest_interval.max(now - commits.last);
            // One commit that fails shows as much about the consumer's intent as several that succeed.
            let weight = if part.reply == Reply::Ok { 1 } else { REGULAR_COMMITS };
            (commits.count, commits.last) = (commits.count.saturating_add(weight), now);
        }
        has_advanced
    }
}
