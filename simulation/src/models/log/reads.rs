//! What a replica must answer a reader. Consumers ask few of the possible questions, so some more are put to it here.

use mootlog_base::{ErrorCode, LeaderEpoch, NodeId, Offset, Probes, Rng, WallTime};
use mootlog_replica::{FetchSpec, Isolation, OffsetQuery, Partition};
use mootlog_storage::{Batch, Chunks, Marker};

use super::compaction::outcome;
use super::{LogModel, Standing};
use crate::models::{Verdict, must, must_have};

const READ: &str = "read-answer";

/// One change of a log in this many is followed by a read.
const PACE: u64 = 6;

impl LogModel {
    pub(in crate::models) fn visible_end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadCommitted => self.stable,
            Isolation::ReadUncommitted => self.bounds.high_watermark,
            Isolation::LogEnd => self.bounds.end,
        }
    }

    /// The batches of one segment, from the one that holds `from` up to the one that holds `until`.
    pub(in crate::models) fn readable(&self, from: Offset, until: Offset) -> &[Batch] {
        let batches = if from < until { self.segments.from(from) } else { &[] };
        let segment = batches.first().and_then(|first| self.segments.holding(first.base_offset()));
        let until = segment.map_or(until, |segment| segment.limit.min(until));
        &batches[..batches.partition_point(|batch| batch.last_offset() < until)]
    }

    pub(in crate::models) fn goes_past_segment(&self, from: Offset, until: Offset) -> bool {
        self.segments.holding(from).is_some_and(|segment| segment.limit < until)
    }

    pub(super) fn try_reads(&mut self, real: &Partition) -> Verdict {
        self.looks += 1;
        if !self.looks.is_multiple_of(PACE) {
            return Ok(());
        }
        let rng = &mut Rng::new(self.looks ^ (self.bounds.end.0 as u64) << 20, "reads");
        let isolation =
            [Isolation::ReadCommitted, Isolation::ReadUncommitted, Isolation::LogEnd][rng.index(3)];
        if rng.one_in(3) {
            self.try_lookup(real, isolation, rng)
        } else {
            self.try_fetch(real, isolation, rng)
        }
    }

    fn try_fetch(&self, real: &Partition, isolation: Isolation, rng: &mut Rng) -> Verdict {
        let (start, end, epoch) = (self.bounds.start, self.bounds.end, real.leader_epoch());
        let near = [start, self.visible_end(isolation), end][rng.index(3)] + (rng.below(3) as i64 - 1);
        let offset = if rng.one_in(3) { near } else { start + rng.below((end - start) as u64 + 1) as i64 };
        let mut spec = FetchSpec::new(offset, [1, 300, 1 << 20][rng.index(3)], isolation);
        spec.leader_only = rng.one_in(4);
        spec.replica = rng.one_in(2).then(|| NodeId(rng.range(1..=4) as i32));
        let is_stranger =
            spec.replica.is_some_and(|id| !real.replicas().contains(&id) || real.leader() == Some(id));
        spec.current_epoch = rng.one_in(4).then(|| LeaderEpoch(epoch.0 + rng.below(3) as i32 - 1));
        spec.last_fetched_epoch = rng.one_in(3).then(|| LeaderEpoch(rng.below(epoch.0 as u64 + 2) as i32));
        let is_whole = rng.one_in(2);

        let due = match self.standing(offset, spec.last_fetched_epoch) {
            _ if spec.current_epoch.is_some_and(|it| it < epoch) => Err(ErrorCode::FENCED_LEADER_EPOCH),
            _ if spec.current_epoch.is_some_and(|it| it > epoch) => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ if spec.leader_only && real.leadership().is_none() => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            _ if spec.leader_only && is_stranger && spec.current_epoch.is_some() => {
                Err(ErrorCode::UNKNOWN_LEADER_EPOCH)
            }
            _ if spec.leader_only && is_stranger => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            Standing::OutOfRange => Err(ErrorCode::OFFSET_OUT_OF_RANGE),
            Standing::Diverged(epoch, end) => Ok(Some((epoch, end))),
            Standing::Within => Ok(None),
        };
        let fetched = real.fetch(&spec, is_whole);
        let given =
            fetched.as_ref().map(|it| it.diverged.map(|at| (at.epoch, at.end_offset))).map_err(|code| *code);
        must!(READ, given == due, "answers {spec:?} with {given:?}, and must answer {due:?}");
        let Some(fetched) = fetched.ok().filter(|_| due == Ok(None)) else { return Ok(()) };

        let batches = self.readable(offset, self.visible_end(isolation));
        let first = batches.first().map_or(0, |batch| batch.size());
        let most = if first <= spec.max_bytes { spec.max_bytes } else { first * usize::from(is_whole) };
        let bytes = batches.iter().map(|batch| batch.size()).sum::<usize>().min(most);
        let is_right = fetched.records.len() == bytes && begins_with(&fetched.records, batches.first());
        must!(
            READ,
            is_right,
            "answers {spec:?} with {} bytes, and must give {bytes} from that offset",
            fetched.records.len()
        );

        // Kafka leaves the list out together with a first batch that is over the limit.
        let is_cut_off = bytes == 0 && offset < self.stable;
        let has_list = isolation == Isolation::ReadCommitted && !is_cut_off;
        must!(
            READ,
            fetched.aborted.is_some() == has_list,
            "answers {spec:?} with the aborts {:?}",
            fetched.aborted
        );
        let all = self.segments.from(offset);
        for (place, batch) in all.iter().enumerate().take(fetched.records.batches().count()) {
            if isolation == Isolation::ReadCommitted
                && batch.is_transactional()
                && !batch.is_control()
                && batch.record_count() > 0
            {
                let (id, at) = (batch.producer_id(), batch.base_offset());
                let mut listed = fetched.aborted.iter().flatten();
                let is_listed = listed.any(|it| {
                    it.producer_id == id && (it.first_offset..it.last_offset).contains(&batch.last_offset())
                });
                let outcome = outcome(&all[place..]);
                let is_right = outcome.is_some() && is_listed == (outcome == Some(Marker::Abort));
                must!(
                    READ,
                    is_right || at < start,
                    "shows offset {at}, whose marker is {outcome:?}, with the aborts {:?}",
                    fetched.aborted
                );
            }
        }
        Ok(())
    }

    fn try_lookup(&self, real: &Partition, isolation: Isolation, rng: &mut Rng) -> Verdict {
        let (batches, start) = (self.segments.from(Offset::ZERO), self.bounds.start);
        let time = rng
            .pick(batches)
            .map_or(WallTime(0), |batch| WallTime(batch.max_timestamp().0.max(1) + rng.below(3) as i64 - 1));
        let greatest = batches.iter().map(|batch| batch.max_timestamp()).max().filter(|time| time.0 >= 0);
        let visible_end = self.visible_end(isolation);
        let (query, found) = match rng.below(5) {
            0 => (
                OffsetQuery::Earliest,
                Some((start, WallTime::NONE, self.epochs.at(start).unwrap_or(LeaderEpoch::NONE))),
            ),
            1 => (OffsetQuery::Latest, None),
            2 => (OffsetQuery::MaxTimestamp, greatest.and_then(|time| self.first_at(time, Offset::ZERO))),
            _ => (OffsetQuery::Time(time), self.first_at(time, start)),
        };
        // A new leader cannot tell yet what its predecessor had committed (KIP-207).
        let is_behind =
            real.leadership().is_some_and(|it| self.bounds.high_watermark < it.epoch_start_offset());
        let due = match found {
            Some(found) if found.0 < visible_end || query == OffsetQuery::Earliest => Ok(Some(found)),
            _ if is_behind && isolation != Isolation::LogEnd => Err(ErrorCode::OFFSET_NOT_AVAILABLE),
            _ => {
                Ok((query == OffsetQuery::Latest).then(|| (visible_end, WallTime::NONE, real.leader_epoch())))
            }
        };
        let given = real.list_offset(query, isolation, &Probes::default());
        let given = given.map(|it| it.map(|it| (it.offset, it.timestamp, it.leader_epoch)));
        must_have!(READ, format!("for {query:?} under {isolation:?} the answer"), given, due);
        Ok(())
    }

    /// The first record from `from` on whose timestamp is `time` or later.
    fn first_at(&self, time: WallTime, from: Offset) -> Option<(Offset, WallTime, LeaderEpoch)> {
        for segment in self.segments.iter().filter(|segment| segment.newest() >= Some(time)) {
            let mut batches =
                segment.batches.iter().filter(|it| it.max_timestamp() >= time && it.last_offset() >= from);
            let found = batches.find_map(|batch| {
                let record =
                    batch.records().ok()?.into_iter().find(|it| it.timestamp >= time && it.offset >= from)?;
                Some((record.offset, record.timestamp, batch.leader_epoch()))
            });
            // Kafka looks no further than a segment whose matches have been deleted.
            if found.is_some() || segment.base < from {
                return found;
            }
        }
        None
    }
}

/// Whether `records` is empty, or begins with `batch`.
pub(in crate::models) fn begins_with(records: &Chunks, batch: Option<&Batch>) -> bool {
    records.is_empty()
        || records
            .batches()
            .next()
            .and_then(Result::ok)
            .is_some_and(|first| Some(first.header()) == batch.map(Batch::header))
}
