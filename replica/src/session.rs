//! A leader's side of replication: what one follower has asked for, and which partitions must be checked again.

use std::collections::VecDeque;

use mootlog_base::{MonoTime, PartitionId};

use crate::collections::PartitionMap;
use crate::message::{Fetch, FetchId, Position};

/// One follower's fetch session.
///
/// Every fetch asks for all of the session's partitions, but only those in `unsettled` are looked at. A
/// partition is settled while the follower has all that the leader has and is not about to join the ISR, so idle
/// ones are free.
#[derive(Debug)]
pub(crate) struct Session {
    pub(crate) last_fetch: FetchId,
    pub(crate) last_fetch_at: MonoTime,
    /// When the last fetch must be answered; none once it has been.
    pub(crate) parked_until: Option<MonoTime>,
    /// Whether anything has happened since the parked fetch was last looked at.
    pub(crate) woken: bool,
    entries: PartitionMap<Entry>,
    unsettled: VecDeque<PartitionId>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) position: Position,
    /// The last fetch in which this position was found valid and counted as progress.
    pub(crate) counted_in: Option<u64>,
    queued: bool,
}

impl Session {
    pub(crate) fn open(fetch: Fetch, now: MonoTime) -> Self {
        let mut session = Self {
            last_fetch: fetch.id,
            last_fetch_at: now,
            parked_until: None,
            woken: false,
            entries: PartitionMap::default(),
            unsettled: VecDeque::new(),
        };
        session.update(fetch, now);
        session
    }

    /// Takes the next fetch, which supersedes a parked one.
    pub(crate) fn update(&mut self, fetch: Fetch, now: MonoTime) {
        (self.last_fetch, self.last_fetch_at) = (fetch.id, now);
        (self.parked_until, self.woken) = (Some(now + fetch.max_wait), true);
        for partition in fetch.forgotten {
            self.entries.swap_remove(&partition);
        }
        for (partition, position) in fetch.positions {
            let entry = self.entries.get_or_insert_with(partition, || Entry {
                position,
                counted_in: None,
                queued: false,
            });
            (entry.position, entry.counted_in) = (position, None);
            if !std::mem::replace(&mut entry.queued, true) {
                self.unsettled.push_back(partition);
            }
        }
    }

    /// Has `partition` checked again, and returns its entry if the follower fetches it.
    pub(crate) fn unsettle(&mut self, partition: PartitionId) -> Option<&Entry> {
        let entry = self.entries.get_mut(&partition)?;
        if !std::mem::replace(&mut entry.queued, true) {
            self.unsettled.push_back(partition);
        }
        self.woken = true;
        Some(entry)
    }

    pub(crate) fn unsettle_all(&mut self) {
        for (partition, entry) in self.entries.iter_mut() {
            if !std::mem::replace(&mut entry.queued, true) {
                self.unsettled.push_back(partition);
            }
        }
        self.woken = true;
    }

    pub(crate) fn unsettled_count(&self) -> usize {
        self.unsettled.len()
    }

    /// The next partition to check. It counts as settled unless [`Session::unsettle`] says otherwise.
    pub(crate) fn next_unsettled(&mut self) -> Option<(PartitionId, &mut Entry)> {
        let partition = self.unsettled.pop_front()?;
        let entry = self.entries.get_mut(&partition).filter(|entry| entry.queued)?;
        entry.queued = false;
        Some((partition, entry))
    }
}
