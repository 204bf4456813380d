//! What one pass of compaction keeps.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use mootlog_base::{Bug, LeaderEpoch, Offset, Probes, ProducerId, WallTime};

use crate::batch::{RawRecord, SoundBatch, walk};
use crate::producer::Producers;
use crate::segment::{BULK, Scan, Segment};
use crate::{AbortedTransaction, BatchBuilder, BatchError, BatchHeader, Disk, DiskError, LogConfig};

/// What a pass may spend on remembering keys.
const KEY_BUDGET: usize = 32 << 20;
/// About what a key costs beyond its own bytes.
const KEY_OVERHEAD: usize = 64;

pub(crate) struct Cleaner<'a> {
    config: &'a LogConfig,
    now: WallTime,
    /// By producer and marker offset.
    aborted: BTreeMap<(ProducerId, Offset), AbortedTransaction>,
    /// Each key's last offset in the dirty range.
    latest: BTreeMap<Box<[u8]>, Offset>,
    /// Keys are known up to here, so later records are all kept.
    end: Offset,
    /// The producers of which this pass has met a transactional batch since their last marker.
    in_transaction: BTreeSet<ProducerId>,
    /// The leader epoch of the last batch that this pass has met. It begins at 0, since no records can precede that epoch.
    epoch: LeaderEpoch,
    probes: &'a Probes,
}

/// What becomes of a batch's records, whatever their keys.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Keep,
    Drop,
    /// A marker whose transaction has no records left. Like a tombstone it stays for a while, for consumers that
    /// read the rest.
    Expire,
    ByKey,
}

impl<'a> Cleaner<'a> {
    pub(crate) fn new(
        config: &'a LogConfig,
        aborted: Vec<AbortedTransaction>,
        now: WallTime,
        probes: &'a Probes,
    ) -> Self {
        let aborted =
            aborted.into_iter().map(|abort| ((abort.producer_id, abort.last_offset), abort)).collect();
        Self {
            config,
            now,
            aborted,
            latest: BTreeMap::new(),
            end: Offset::ZERO,
            in_transaction: BTreeSet::new(),
            epoch: LeaderEpoch::ZERO,
            probes,
        }
    }

    /// Reads the keys in `dirty` until the budget is spent, and returns how far it got.
    pub(crate) fn learn_keys(
        &mut self,
        disk: &dyn Disk,
        segments: &[Segment],
        dirty: Range<Offset>,
    ) -> Result<Offset, DiskError> {
        self.end = dirty.end;
        let mut spent = 0;
        for segment in segments.iter().filter(|segment| segment.end() > dirty.start) {
            let mut scan = segment.scan_near(disk, dirty.start, BULK)?;
            while let Some(header) = scan.next_header()? {
                if header.base_offset() >= self.end {
                    return Ok(self.end);
                }
                if !header.is_control() && !self.is_aborted(&header) {
                    let learned = self.learn_batch(&scan.batch()?, dirty.start, &mut spent);
                    learned.map_err(|error| scan.damage(&error.reason))?;
                }
            }
        }
        Ok(self.end)
    }

    fn learn_batch(&mut self, batch: &SoundBatch, from: Offset, spent: &mut usize) -> Result<(), BatchError> {
        walk(batch, &batch.payload()?, |_, record| {
            let offset = record.offset(batch);
            let Some(key) = record.key.filter(|_| (from..self.end).contains(&offset)) else { return };
            if let Some(latest) = self.latest.get_mut(key) {
                *latest = offset;
            } else if *spent < KEY_BUDGET {
                *spent += key.len() + KEY_OVERHEAD;
                self.latest.insert(key.into(), offset);
            } else {
                self.end = offset;
            }
        })
    }

    /// Appends what is left of `source` to `cleaned`. Segments must come in order, from the log's first.
    pub(crate) fn clean(
        &mut self,
        disk: &dyn Disk,
        source: &Segment,
        producers: &Producers,
        cleaned: &mut Segment,
    ) -> Result<(), DiskError> {
        let mut aborts =
            source.aborts_from(disk, source.base())?.collect::<Result<Vec<_>, _>>()?.into_iter().peekable();
        let mut scan = Scan::new(disk, source, 0, BULK);
        while let Some(header) = scan.next_header()? {
            let verdict = self.judge(&header);
            // Unlike Kafka we also keep an epoch's first batch. A replica that copies this log would otherwise
            // place the epoch's start too late and, as the leader, let followers keep records that diverge.
            let begins_epoch =
                std::mem::replace(&mut self.epoch, header.leader_epoch()) != header.leader_epoch();
            let begins_epoch = begins_epoch && !self.probes.planted(Bug::CompactedEpochStart);
            // An emptied batch stays if producer state is rebuilt from it, or if consumers need it to get past the gap.
            let is_needed = header.next_offset() == self.end
                || begins_epoch
                || producers.get(header.producer_id()).is_some_and(|producer| producer.rests_on(&header));
            let filtered = self.filter(scan.batch()?, verdict).map_err(|error| scan.damage(&error.reason))?;
            if filtered.record_count() > 0 || is_needed || header.base_offset() >= self.end {
                cleaned.append(disk, filtered, self.config, self.now)?;
            }
            let abort = aborts.next_if(|abort| abort.last_offset <= header.last_offset());
            if let Some(abort) = abort.filter(|_| verdict == Verdict::Keep) {
                cleaned.index_abort(disk, abort);
            }
        }
        Ok(())
    }

    fn is_aborted(&self, header: &BatchHeader) -> bool {
        let (id, offset) = (header.producer_id(), header.last_offset());
        let mut later_aborts = self.aborted.range((id, offset)..=(id, Offset::MAX));
        header.is_transactional()
            && later_aborts.next().is_some_and(|(_, abort)| abort.first_offset <= offset)
    }

    fn judge(&mut self, header: &BatchHeader) -> Verdict {
        if header.base_offset() >= self.end {
            return Verdict::Keep;
        }
        if header.is_control() {
            return if self.in_transaction.remove(&header.producer_id()) {
                Verdict::Keep
            } else {
                Verdict::Expire
            };
        }
        if header.is_transactional() {
            self.in_transaction.insert(header.producer_id());
        }
        if self.is_aborted(header) { Verdict::Drop } else { Verdict::ByKey }
    }

    /// The batch itself if nothing changes, and else its replacement, which may be empty.
    fn filter(&self, batch: SoundBatch, verdict: Verdict) -> Result<SoundBatch, BatchError> {
        if verdict == Verdict::Keep {
            return Ok(batch);
        }
        let horizon = batch.delete_horizon();
        let expires = |record: &RawRecord<'_>| verdict == Verdict::Expire || record.value.is_none();
        let keeps = |record: &RawRecord<'_>| {
            let offset = record.offset(&batch);
            let is_latest = |key| self.latest.get(key).is_none_or(|latest| offset >= *latest);
            let is_expired = expires(record) && horizon.is_some_and(|horizon| horizon <= self.now);
            match verdict {
                Verdict::Drop => false,
                Verdict::ByKey => offset >= self.end || (record.key.is_some_and(is_latest) && !is_expired),
                Verdict::Keep | Verdict::Expire => !is_expired,
            }
        };
        let payload = batch.payload()?;
        let (mut kept, mut needs_horizon) = (0, false);
        walk(&batch, &payload, |_, record| {
            if keeps(&record) {
                kept += 1;
                needs_horizon |= horizon.is_none() && expires(&record);
            }
        })?;
        if kept == batch.record_count() && !needs_horizon {
            return Ok(batch);
        }
        let horizon = if needs_horizon { Some(self.now + self.config.delete_retention) } else { horizon };
        let mut builder = BatchBuilder::replacing(&batch, horizon).levels(self.config.compression_levels);
        walk(&batch, &payload, |_, record| {
            if keeps(&record) {
                builder.push_raw(record.offset_delta, &record);
            }
        })?;
        Ok(SoundBatch::build(builder))
    }
}
