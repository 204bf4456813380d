//! Checks and decodes a segment's batches on a second thread, while the caller replays those before them.

use std::io::{self, Read};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use mootlog_metadata::MetadataBatch;
use mootlog_metadata::kraft::{ReadError, SegmentReader, Skipped};

/// Handing over each batch alone would cost more than decoding it.
const RECORDS_PER_HANDOVER: usize = 4096;

/// What a [`SegmentReader`] gave, and what it would then have said.
pub(super) struct ReadBatch {
    pub(super) batch: Result<MetadataBatch, ReadError>,
    pub(super) position: u64,
    /// In the segment so far. How far the second thread has come must not show in the account.
    pub(super) skipped: Skipped,
}

/// Gives `replay` the reader's batches in order. It may stop before their end.
pub(super) fn read_ahead<T>(
    reader: SegmentReader<impl Read + Send>,
    replay: impl FnOnce(&mut dyn Iterator<Item = ReadBatch>) -> T,
) -> io::Result<T> {
    thread::scope(|scope| {
        // Without a queue, the memory holds two handovers at most.
        let (sender, handovers) = mpsc::sync_channel(0);
        thread::Builder::new().spawn_scoped(scope, move || hand_over(reader, &sender))?;
        Ok(replay(&mut handovers.into_iter().flatten()))
    })
}

fn hand_over(mut reader: SegmentReader<impl Read>, sender: &SyncSender<Vec<ReadBatch>>) {
    loop {
        let (mut batches, mut records) = (Vec::new(), 0);
        while records < RECORDS_PER_HANDOVER
            && let Some(batch) = reader.next()
        {
            records += batch.as_ref().map_or(0, |batch| batch.records.len());
            batches.push(ReadBatch {
                batch,
                position: reader.batch_position(),
                skipped: reader.skipped().clone(),
            });
        }
        if batches.is_empty() || sender.send(batches).is_err() {
            return;
        }
    }
}
