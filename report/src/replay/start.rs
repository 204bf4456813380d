//! Chooses the snapshot that a replay starts from, and loads it.

use anyhow::{Context, anyhow};
use mootlog_base::{Offset, WallTime};
use mootlog_metadata::Loader;
use mootlog_metadata::kraft::{Problem, ReadError, SnapshotReader};

use super::coverage::Coverage;
use super::folder::{Entry, Folder};
use super::place::{Bound, Place, Range, Time};
use super::text;

/// A loader, ready for the log that follows its snapshot.
pub(super) struct Start {
    pub(super) loader: Loader,
    pub(super) coverage: Coverage,
    /// Why a newer snapshot could not be used. The replay is complete without it, but ends with this error.
    pub(super) damage: Option<anyhow::Error>,
}

/// A snapshot, or the empty image before offset 0.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    snapshot: Option<&'a Entry>,
    /// The last record that it covers.
    last: Place,
}

/// Starts as late as still covers `range`: just before it for a history, and anywhere up to its end for a state.
pub(super) fn load(folder: &Folder, range: Range, for_history: bool) -> anyhow::Result<Start> {
    let mut candidates = candidates(folder);
    let oldest = candidates[0].last;
    if let Some(until) = range.until {
        candidates.retain(|candidate| !until.precedes(candidate.last));
    }
    let covering = candidates.iter().rposition(|candidate| candidate.covers(range, for_history));
    let (older, newer) = candidates.split_at(covering.map_or(0, |index| index + 1));

    let (mut warnings, mut failure, mut damage) = (Vec::new(), None, None);
    for candidate in older.iter().rev().chain(newer) {
        match candidate.load(folder) {
            Ok((loader, mut coverage)) => {
                coverage.warnings = warnings;
                if let Some(since) = range.since.filter(|_| !candidate.covers(range, for_history)) {
                    coverage.warn(format!("the log no longer reaches back to {since}"));
                }
                return Ok(Start { loader, coverage, damage });
            }
            // A node that dies while it writes or fetches a snapshot still has the log that it replaces.
            Err(error) if is_incomplete(&error) => {
                warnings.push(format!("{error:#}"));
                failure.get_or_insert(error);
            }
            Err(error) => damage = damage.or(Some(error)),
        }
    }
    Err(damage.or(failure).unwrap_or_else(|| {
        let (offset, time) = (oldest.offset, Time(oldest.time));
        anyhow!("--until is too early: the oldest state in the folder is that at offset {offset} ({time})")
    }))
}

/// The points from which the log goes on, oldest first. There is always one, even if it leads into a gap.
fn candidates(folder: &Folder) -> Vec<Candidate<'_>> {
    let origin = Candidate { snapshot: None, last: Place { offset: Offset::NONE, time: WallTime::NONE } };
    let snapshots = folder.snapshots.iter().map(|snapshot| {
        // Damage is reported if the snapshot comes to be loaded.
        let header = folder.open(snapshot).ok().and_then(|file| SnapshotReader::open(file).ok());
        let time = header.and_then(|header| header.last_timestamp()).unwrap_or(WallTime::NONE);
        Candidate { snapshot: Some(snapshot), last: Place { offset: snapshot.offset - 1, time } }
    });
    let mut candidates: Vec<_> = std::iter::once(origin).chain(snapshots).collect();
    let log_start = folder.segments.first().map_or(Offset::MAX, |segment| segment.offset);
    let before_log = candidates.partition_point(|candidate| candidate.last.offset.next() < log_start);
    candidates.split_off(before_log.min(candidates.len() - 1))
}

impl Candidate<'_> {
    fn covers(&self, range: Range, for_history: bool) -> bool {
        let is_undated = self.last.time == WallTime::NONE;
        let may_overshoot = is_undated && matches!(range.until, Some(Bound::Time(_)));
        let is_early_enough = !for_history || range.since.is_some_and(|since| since.follows(self.last));
        self.snapshot.is_none() || is_early_enough && !may_overshoot
    }

    fn load(&self, folder: &Folder) -> anyhow::Result<(Loader, Coverage)> {
        let (mut loader, mut coverage) = (Loader::new(), Coverage::new(folder));
        if let Some(entry) = self.snapshot {
            let name = || text::path(&entry.path);
            let read = SnapshotReader::open(folder.open(entry)?).and_then(|reader| reader.read(entry.offset));
            let (snapshot, skipped) = read.with_context(name)?;
            loader.load_snapshot(&snapshot).with_context(name)?;
            (coverage.snapshot, coverage.skipped) = (Some(self.last), skipped);
        }
        Ok((loader, coverage))
    }
}

fn is_incomplete(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ReadError>().is_some_and(|error| matches!(error.problem, Problem::Incomplete))
}
