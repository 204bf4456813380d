//! Opening a log's files after a stop of any kind.

use std::sync::Arc;

use mootlog_base::{Bug, Mark, Now, Offset, Probes};

use super::{Files, Log};
use crate::checkpoints::{Point, Points};
use crate::epochs::EpochCache;
use crate::folder::{CLEANED, EPOCHS, Folder, LOG, SNAPSHOT, SWAP, numbered, parse_numbered};
use crate::producer::Producers;
use crate::segment::{BULK, INDEXES, LOOKUP, Scan, Segment};
use crate::{DiskError, LogConfig};

impl Log {
    pub(crate) fn load(mut self, points: Arc<Points>, clean: bool, now: Now) -> Result<Self, DiskError> {
        let folder = Folder::new(self.dir.disk(), &self.partition);
        let stored = folder.disk.read_file(&folder.path(EPOCHS))?.and_then(|file| {
            let parsed = EpochCache::parse(&file);
            parsed.inspect_err(|reason| tracing::warn!("rebuilding {}: {reason}", folder.path(EPOCHS))).ok()
        });
        let mut files = self.recover(Files::new(folder, points, now), stored.clone(), clean)?;
        if files.epochs_unwritten || stored.as_ref() != Some(&self.epochs) {
            files.note_epochs(&self.epochs);
        }
        self.files = Some(Box::new(files));
        self.cut_empty_tail()?;
        let files = self.files.as_mut().expect("a truncation keeps the files");
        files.producers.keep_newest_batches();
        if self.dir.probes().planted(Bug::ForgetProducersOnRestart) {
            files.producers = Producers::default();
        }
        self.note_end();
        self.expire_producers(now);
        Ok(self)
    }

    /// If a change was interrupted, recovers the log and returns that error, since offsets may have moved.
    #[inline]
    pub(super) fn repair(&mut self) -> Result<(), DiskError> {
        let Some(old @ Files { interrupted: Some(error), .. }) = self.files.as_deref() else { return Ok(()) };
        let (error, now) = (error.clone(), Now { wall: old.clock, ..Now::default() });
        let blank = Files::new(old.folder.clone(), old.points.clone(), now);
        let mut files = self.recover(blank, Some(self.epochs.clone()), false)?;
        files.note_epochs(&self.epochs);
        self.files = Some(Box::new(files));
        Err(error)
    }

    fn recover(&mut self, files: Files, epochs: Option<EpochCache>, clean: bool) -> Result<Files, DiskError> {
        let (config, probes) = (&*self.config, self.dir.probes());
        let mut recovery =
            Recovery { files, epochs: EpochCache::default(), epochs_from: Offset::ZERO, config, probes };
        recovery.run(epochs, clean)?;
        self.epochs = recovery.epochs;
        Ok(recovery.files)
    }
}

struct Recovery<'a> {
    files: Files,
    epochs: EpochCache,
    /// From this offset on, the epochs are rebuilt from the batches. Below it the stored cache is kept, since
    /// compaction may have removed an epoch's batches.
    epochs_from: Offset,
    config: &'a LogConfig,
    probes: &'a Probes,
}

impl Recovery<'_> {
    fn run(&mut self, stored_epochs: Option<EpochCache>, clean: bool) -> Result<(), DiskError> {
        let bases = self.tidy()?;
        if let Some(epochs) = stored_epochs {
            (self.epochs, self.epochs_from) = (epochs, bases[bases.len() - 1]);
            self.restore_first_epochs(&bases)?;
            self.load_sealed(&bases, clean)?;
        }
        let unsealed = &bases[self.files.segments.len()..];
        let trusted_end = unsealed.first().copied().unwrap_or_else(|| self.files.end());
        let expiry_cutoff = self.files.clock - self.config.producer_id_expiration;
        self.files.rebuild_producers(trusted_end, expiry_cutoff)?;
        if trusted_end > self.files.start() && self.files.snapshots.last() != Some(&trusted_end) {
            // The snapshot was damaged. Once retention has deleted their batches, only a new one keeps the producers.
            // The log is whole without it, so a full disk does not stop the recovery.
            self.files.write_snapshot(trusted_end).ok();
        }
        self.rescan(unsealed)?;
        self.files.end_compacted_transactions()?;

        let files = &mut self.files;
        if files.end() < files.start() {
            // The start was checkpointed, and the records up to it were lost.
            files.restart_at(files.start())?;
            self.epochs = EpochCache::default();
        }
        files.points.cut(files.end());
        files.points.set(Point::HighWatermark, files.points.get(Point::HighWatermark).max(files.start()));
        files.producers.note_high_watermark(files.points.get(Point::HighWatermark));
        files.producers.expire(|_| expiry_cutoff);
        self.epochs.cut_head(files.start());
        self.epochs.cut_tail(files.end());
        Ok(())
    }

    /// Finishes or undoes what a crash interrupted. Returns the segments' base offsets, of which there is at least one.
    fn tidy(&mut self) -> Result<Vec<Offset>, DiskError> {
        let folder = &self.files.folder;
        let mut names = folder.disk.list(&folder.name)?;
        for base in numbered(&names, SWAP) {
            finish_swap(folder, base)?;
            names = folder.disk.list(&folder.name)?;
        }
        let (mut bases, start) = (numbered(&names, LOG), self.files.start());
        let below_start = bases.partition_point(|base| *base <= start).saturating_sub(1);
        for base in bases.drain(..below_start) {
            Segment::remove_files(folder, base, "")?;
        }
        for name in &names {
            let is_orphan = parse_numbered(name).is_some_and(|(base, extension)| {
                INDEXES.contains(&extension) && bases.binary_search(&base).is_err()
            });
            if is_orphan || [CLEANED, ".deleted", ".tmp"].iter().any(|suffix| name.ends_with(suffix)) {
                folder.disk.remove(&folder.path(name))?;
            }
        }
        if bases.is_empty() {
            bases.push(start);
        }
        self.files.points.set(Point::LogStart, start.max(bases[0]));
        self.files.snapshots = numbered(&names, SNAPSHOT);
        self.files.remove_snapshots(|offset| offset <= bases[0])?;
        Ok(bases)
    }

    /// The stored cache follows a rising start at once, and the start itself is only checkpointed now and then. After
    /// a crash the log can so begin before its cache does, and the batches must tell which epochs lie between.
    fn restore_first_epochs(&mut self, bases: &[Offset]) -> Result<(), DiskError> {
        // A truncation to the start leaves the cache empty.
        let until = self.epochs.entries().first().map_or(Offset::MAX, |entry| entry.start_offset);
        if until <= self.files.start() {
            return Ok(());
        }
        let (folder, mut epochs) = (&self.files.folder, EpochCache::default());
        for base in bases.iter().take_while(|base| **base < until) {
            let segment = Segment::unindexed(folder, *base, "")?;
            let mut scan = Scan::new(&*folder.disk, &segment, 0, LOOKUP);
            while let Some(header) = next_readable(&mut scan)?.filter(|it| it.base_offset() < until) {
                if let Some(epoch) = header.leader_epoch().known() {
                    epochs.assign(epoch, header.base_offset());
                }
            }
        }
        self.epochs.entries().iter().for_each(|entry| _ = epochs.assign(entry.epoch, entry.start_offset));
        self.epochs = epochs;
        Ok(())
    }

    /// Loads segments for as long as they are sealed and sound. The last one counts only after a clean stop.
    fn load_sealed(&mut self, bases: &[Offset], clean: bool) -> Result<(), DiskError> {
        let files = &mut self.files;
        for (index, base) in bases.iter().enumerate().take(bases.len() - usize::from(!clean)) {
            let segment = match Segment::load(&files.folder, *base, files.clock) {
                Err(DiskError::Corrupt(_)) => break,
                loaded => loaded?,
            };
            let next = bases.get(index + 1).copied().unwrap_or(segment.end());
            if segment.end() > next || files.snapshots.binary_search(&next).is_err() {
                break;
            }
            files.segments.push(segment);
        }
        Ok(())
    }

    /// Checks every batch of these segments and rebuilds what derives from them. The log ends at the first bad one.
    fn rescan(&mut self, bases: &[Offset]) -> Result<(), DiskError> {
        if !bases.is_empty() {
            self.epochs.cut_tail(self.epochs_from);
        }
        for (index, base) in bases.iter().enumerate() {
            let later = &bases[index + 1..];
            let Some(reason) = self.rescan_segment(*base, later.first().copied().unwrap_or(Offset::MAX))?
            else {
                if let Some(next) = later.first() {
                    self.files.note_epochs(&self.epochs);
                    self.files.seal(&self.epochs, *next)?;
                    // The file now lacks the epochs of the segments still to come.
                    self.files.epochs_unwritten = true;
                }
                continue;
            };
            let (files, active) = (&self.files, self.files.active());
            self.probes.mark(Mark::TornTailCut);
            tracing::warn!("{}: cutting the log at offset {}: {reason}", files.folder.name, active.end());
            later.iter().rev().try_for_each(|base| Segment::remove_files(&files.folder, *base, ""))?;
            return files.folder.disk.truncate(active.file(), active.size());
        }
        Ok(())
    }

    /// Adds the segment with its sound batches, and says what is wrong with the next one, if there is one.
    fn rescan_segment(&mut self, base: Offset, next: Offset) -> Result<Option<String>, DiskError> {
        let files = &mut self.files;
        Segment::remove_indexes(&files.folder, base, "")?;
        files.add_segment(base)?;
        let (disk, segment) = (&*files.folder.disk, Files::active_mut(&mut files.segments));
        let source = Segment::unindexed(&files.folder, base, "")?;
        let mut scan = Scan::new(disk, &source, 0, BULK);
        let mut take_batches = || {
            while let Some(header) = scan.next_header()? {
                let (marker, last) = (scan.batch()?.marker(), header.last_offset());
                if header.base_offset() < segment.end() || last >= next || !segment.reaches(last) {
                    return Err(scan.damage("the offsets are out of order"));
                }
                segment.index(disk, &header, self.config, files.clock);
                if let Some(aborted) = files.producers.apply(&header, marker) {
                    segment.index_abort(disk, aborted);
                }
                let is_new = |epoch: &_| last >= self.epochs_from || self.epochs.latest() < Some(*epoch);
                if let Some(epoch) = header.leader_epoch().known().filter(is_new) {
                    self.epochs.assign(epoch, header.base_offset());
                }
            }
            Ok(())
        };
        match take_batches() {
            Err(DiskError::Corrupt(reason)) => Ok(Some(reason)),
            other => other.map(|()| None),
        }
    }
}

/// The next header, where damage counts as the end.
fn next_readable(scan: &mut Scan<'_>) -> Result<Option<crate::BatchHeader>, DiskError> {
    match scan.next_header() {
        Err(DiskError::Corrupt(_)) => Ok(None),
        next => next,
    }
}

/// Puts a compacted segment in the place of those that it overlaps. It gets no indexes, so it will be rescanned.
fn finish_swap(folder: &Folder, base: Offset) -> Result<(), DiskError> {
    let swap = Segment::unindexed(folder, base, &SWAP[LOG.len()..])?;
    let (mut scan, mut end) = (Scan::new(&*folder.disk, &swap, 0, LOOKUP), base.next());
    while let Some(header) = next_readable(&mut scan)? {
        end = header.next_offset();
    }
    for old in
        numbered(&folder.disk.list(&folder.name)?, LOG).into_iter().filter(|old| (base..end).contains(old))
    {
        Segment::remove_files(folder, old, "")?;
    }
    Segment::remove_indexes(folder, base, "")?;
    folder.disk.rename(&folder.numbered(base, SWAP), &folder.numbered(base, LOG))
}
