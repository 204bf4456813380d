//! Reading a partition's log for a share group.

use std::ops::Range;
use std::sync::Arc;

use mootlog_base::{ApiError, ErrorCode, Offset, ProducerId};
use mootlog_coordinator::share::ShareKey;
use mootlog_storage::{Batch, Chunks, Log};

use super::{Led, Timer};
use crate::api::Services;
use crate::share::{Acquired, Extent, Holder, Lock, Wish};

/// What one partition gives a fetch.
#[derive(Debug)]
pub(super) struct Served {
    pub(super) acquired: Vec<Acquired>,
    /// The stored batches, from that of the first acquired offset to that of the last.
    pub(super) batches: Vec<Batch>,
}

impl Served {
    pub(super) fn records(&self) -> Chunks {
        self.batches.iter().map(|batch| batch.bytes().clone()).collect()
    }
}

impl Led {
    fn visible_end(&self, log: &Log) -> Offset {
        if self.settings.reads_committed { log.last_stable_offset() } else { log.high_watermark() }
    }
}

impl Services {
    /// How many bytes the log has from the next offset to acquire. None if there is no such offset.
    pub(super) fn share_bytes(&self, key: &ShareKey) -> Option<usize> {
        let (led, log) = (self.shares.led.get(key)?, self.replicas.partition(key.partition)?.log());
        let from = led.partition.as_ref()?.next_offset(&led.limits)?;
        let bytes =
            if from < log.start_offset() { u64::MAX } else { log.bytes_between(from, led.visible_end(log)) };
        Some(usize::try_from(bytes).unwrap_or(usize::MAX))
    }

    /// `bytes` is the limit, and whether a first batch may exceed it.
    pub(super) fn acquire_records(
        &mut self,
        key: &ShareKey,
        holder: &Arc<Holder>,
        wish: Wish,
        bytes: (usize, bool),
    ) -> Result<Option<Served>, ErrorCode> {
        let log = self.replicas.partition(key.partition).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?.log();
        let Some(led) = self.shares.led.get_mut(key) else { return Ok(None) };
        let (end, limits, hides_aborted) = (led.visible_end(log), led.limits, led.settings.reads_committed);
        let Some(partition) = &mut led.partition else { return Ok(None) };
        let Some(from) = partition.next_offset(&limits) else { return Ok(None) };
        if from < log.start_offset() {
            // As in Kafka, the fetch that finds the records deleted gets neither others nor an error.
            partition.skip_to(log.start_offset());
            return Ok(None);
        }
        if wish.max_records <= 0 {
            return Ok(None);
        }
        let reach = |first: Offset| first.max(partition.end()) + wish.max_records.min(limits.window);
        let mut batches = read_batches(log, from..end, reach, bytes).map_err(|error| error.code)?;
        let extents = extents(log, &batches, hides_aborted).map_err(|error| error.code)?;
        let lock = Lock { holder: holder.clone(), until: self.now.mono + limits.lock_duration };
        let acquired = partition.acquire(&lock, wish, &extents, &limits);
        let Some((first, last)) = acquired.first().zip(acquired.last()) else { return Ok(None) };
        batches.retain(|it| it.next_offset() > first.offsets.start && it.base_offset() < last.offsets.end);
        self.shares.timers.set_at_latest(Timer::Locks(key.clone()), lock.until);
        Ok(Some(Served { acquired, batches }))
    }
}

/// Whole batches of `offsets`, as far as the offset that `reach` names for the first of them.
///
/// A backlog is far longer than what one fetch may acquire, so the limit on bytes alone would read too much.
fn read_batches(
    log: &Log,
    offsets: Range<Offset>,
    reach: impl Fn(Offset) -> Offset,
    (max_bytes, may_exceed): (usize, bool),
) -> Result<Vec<Batch>, ApiError> {
    let (mut batches, mut from, mut room) = (Vec::new(), offsets.start, max_bytes);
    let mut until = None;
    while until.is_none_or(|until| from < until) {
        // A read leaves out the batch that its end falls into, so that one is read by itself.
        let mut read = read_whole(log, from..until.unwrap_or(from), room, false)?;
        if read.is_empty() {
            read = read_whole(log, from..offsets.end, 1, true)?;
            read.retain(|batch| batch.size() <= room || (may_exceed && until.is_none()));
        }
        let Some((first, last)) = read.first().zip(read.last()) else { break };
        until.get_or_insert_with(|| reach(first.base_offset()).min(offsets.end));
        from = last.next_offset();
        room = room.saturating_sub(read.iter().map(|batch| batch.size()).sum());
        batches.extend(read);
    }
    Ok(batches)
}

pub(super) fn read_whole(
    log: &Log,
    offsets: Range<Offset>,
    max_bytes: usize,
    at_least_one: bool,
) -> Result<Vec<Batch>, ApiError> {
    let chunks = log.read(offsets.start, offsets.end, max_bytes, at_least_one)?;
    let batches: Vec<_> = chunks.batches().collect::<Result<_, _>>()?;
    // Only a damaged file has a batch that ends before the offset at which it was found.
    if batches.iter().any(|it| it.next_offset() <= offsets.start.max(it.base_offset())) {
        return Err(ErrorCode::CORRUPT_MESSAGE.into());
    }
    Ok(batches)
}

fn extents(log: &Log, batches: &[Batch], hides_aborted: bool) -> Result<Vec<Extent>, ApiError> {
    let mut aborted: Vec<(ProducerId, Offset, Offset)> = Vec::new();
    if let Some((first, last)) = batches.first().zip(batches.last()).filter(|_| hides_aborted) {
        let found = log.aborted_transactions(first.base_offset(), last.next_offset())?;
        aborted.extend(found.iter().map(|it| (it.producer_id, it.last_offset, it.first_offset)));
        aborted.sort_unstable();
    }
    let extent = |batch: &Batch| {
        let (producer, base) = (batch.producer_id(), batch.base_offset());
        let next_abort = aborted.get(aborted.partition_point(|it| (it.0, it.1) <= (producer, base)));
        let is_aborted = next_abort.is_some_and(|(of, _, first)| *of == producer && *first <= base);
        Extent { offsets: base..batch.next_offset(), is_aborted: is_aborted && batch.is_transactional() }
    };
    Ok(batches.iter().map(extent).collect())
}
