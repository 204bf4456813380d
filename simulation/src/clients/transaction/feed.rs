//! Reading one partition at `read_committed`, with `auto.offset.reset=earliest`.

use std::collections::BTreeSet;
use std::time::Duration;

use mootlog_base::{ErrorCode, Offset, PartitionId};
use mootlog_storage::{Marker, Record};

use crate::actor::{Context, FetchOptions, Fetched, Reply, Router};
use crate::clients::group::Topic;
use crate::clients::group::asking::Asking;
use crate::ledger::{Fact, Tag, TransactionFact};

/// Above the lanes of a coordinator's requests.
const FIRST_LANE: u32 = 16;
const EARLIEST: i64 = -2;
const MAX_WAIT: Duration = Duration::from_millis(700);

#[derive(Debug)]
pub(super) struct Feed {
    pub(super) partition: PartitionId,
    pub(super) position: Offset,
    asking: Asking<()>,
    /// Whether its position was out of range, so that it asks where the log starts in place of fetching.
    is_lost: bool,
    /// The last stable offset and the high watermark that it last heard of.
    stable: Option<(Offset, Offset)>,
}

impl Feed {
    pub(super) fn new(partition: PartitionId, position: Offset) -> Self {
        Self { partition, position, asking: Asking::default(), is_lost: false, stable: None }
    }

    /// Whether the reply that it awaits may move it to the log's start, past records that have been deleted.
    pub(super) fn is_lost(&self) -> bool {
        self.is_lost
    }

    pub(super) fn ask(&mut self, cx: &mut Context<'_>, router: &mut Router, topic: &Topic, max_bytes: i32) {
        if !self.asking.is_free(cx) {
            return;
        }
        let Some(mut route) = router.route(cx, &topic.name_of(self.partition)) else {
            return self.asking.back_off(cx);
        };
        (route.id, route.lane) = (self.partition, FIRST_LANE + self.partition.index.0 as u32);
        let options =
            FetchOptions { read_committed: true, max_wait: MAX_WAIT, max_bytes, ..Default::default() };
        let request = if self.is_lost {
            cx.list_offset(&route, EARLIEST)
        } else {
            cx.fetch(&route, self.position, options)
        };
        self.asking.expect(cx, route.broker, request, ());
    }

    /// Moves on by what `reply` brings, if it is for this feed, and returns the records that count.
    pub(super) fn take(
        &mut self,
        cx: &mut Context<'_>,
        router: &mut Router,
        topic: &Topic,
        reply: &Reply,
    ) -> Vec<Record> {
        if self.asking.take(cx, reply).is_none() {
            return Vec::new();
        }
        let fetched = if std::mem::take(&mut self.is_lost) {
            match reply.listed() {
                Ok(start) if start > self.position => {
                    self.position = start;
                    return Vec::new();
                }
                // Its position is past the end of a log that has lost records, or the request failed.
                Ok(_) | Err(_) => None,
            }
        } else {
            reply.fetched().inspect_err(|code| self.is_lost = *code == ErrorCode::OFFSET_OUT_OF_RANGE).ok()
        };
        let Some(fetched) = fetched else {
            router.forget(&topic.name_of(self.partition));
            self.asking.back_off(cx);
            return Vec::new();
        };
        let (stable, end) = (fetched.last_stable_offset, fetched.high_watermark);
        if self.stable.replace((stable, end)) != Some((stable, end)) {
            cx.record(Fact::Transaction(TransactionFact::Stable(self.partition, stable, end)));
        }
        let records = self.sift(cx, &fetched);
        self.position = fetched.next_offset().unwrap_or(self.position);
        records
    }

    /// Drops aborted records as Kafka's consumer does: from a listed first offset to that producer's abort marker.
    fn sift(&self, cx: &mut Context<'_>, fetched: &Fetched) -> Vec<Record> {
        let (mut listed, mut aborting, mut kept) = (fetched.aborted.clone(), BTreeSet::new(), Vec::new());
        for batch in &fetched.batches {
            let begun = listed.extract_if(.., |(_, first)| *first <= batch.last_offset());
            aborting.extend(begun.map(|(producer, _)| producer));
            if let Some((marker, _)) = batch.marker() {
                if marker == Marker::Abort {
                    aborting.remove(&batch.producer_id());
                }
                continue;
            }
            let records = batch.records().expect("a broker serves batches that can be decoded");
            let aborted = batch.is_transactional() && aborting.contains(&batch.producer_id());
            if let Some(tag) = records.first().filter(|_| batch.is_transactional()).and_then(tag_of) {
                let fact = if aborted { TransactionFact::Skipped } else { TransactionFact::Shown };
                cx.record(Fact::Transaction(fact(tag, self.partition, batch.base_offset())));
            }
            kept.extend(records.into_iter().filter(|record| !aborted && record.offset >= self.position));
        }
        kept
    }
}

/// A copy has the tag of its transaction as its key.
fn tag_of(record: &Record) -> Option<Tag> {
    str::from_utf8(record.key.as_ref()?).ok()?.parse().ok()
}
