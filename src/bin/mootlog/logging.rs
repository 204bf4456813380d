//! The log on standard error.

use std::io::{self, Write};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

/// How many lines wait for a slow reader before further ones are dropped.
const BACKLOG_LINES: usize = 10_000;
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

/// Hands lines to a thread of their own. A fixture that pipes standard error and never reads it would
/// otherwise stop the whole cluster at its next warning.
#[derive(Debug, Default)]
pub(crate) struct Log {
    /// The thread starts with the first line, which most runs never have.
    queue: OnceLock<SyncSender<Entry>>,
}

enum Entry {
    Line(Vec<u8>),
    /// Dropped when all before it has been written.
    Flush(SyncSender<()>),
}

impl Log {
    /// Starts logging. Only a command that serves clients prefers losing lines to waiting.
    pub(crate) fn start(filter: Targets, serves_clients: bool) -> Arc<Self> {
        let log = Arc::new(Self::default());
        let writer =
            if serves_clients { BoxMakeWriter::new(log.clone()) } else { BoxMakeWriter::new(io::stderr) };
        let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
        tracing_subscriber::registry().with(filter).with(lines.log_internal_errors(false)).init();
        log
    }

    /// Gives the lines that are waiting a moment to be written.
    pub(crate) fn finish(&self) {
        let (done, written) = mpsc::sync_channel(0);
        if self.queue.get().is_some_and(|queue| queue.try_send(Entry::Flush(done)).is_ok()) {
            _ = written.recv_timeout(FLUSH_PATIENCE);
        }
    }
}

impl Write for &Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        _ = self.queue.get_or_init(start_writer).try_send(Entry::Line(line.into()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn start_writer() -> SyncSender<Entry> {
    let (queue, entries) = mpsc::sync_channel(BACKLOG_LINES);
    std::thread::spawn(move || {
        for entry in entries {
            match entry {
                Entry::Line(line) => _ = io::stderr().write_all(&line),
                Entry::Flush(done) => drop(done),
            }
        }
    });
    queue
}
