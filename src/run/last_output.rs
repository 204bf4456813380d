//! The end of what a process has printed.

use std::collections::VecDeque;
use std::io::{self, PipeWriter, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use parking_lot::Mutex;

/// How long a process that could not be ended may keep the pipe open.
const GRACE: Duration = Duration::from_secs(1);

/// Reads a pipe on a thread of its own, and keeps the last bytes.
#[derive(Debug)]
pub(crate) struct LastOutput {
    kept: Arc<Mutex<VecDeque<u8>>>,
    /// Its sender is dropped at the end of the pipe.
    ended: Mutex<Receiver<()>>,
}

impl LastOutput {
    /// Also returns the end of the pipe that processes write to.
    pub(crate) fn keep(bytes: usize) -> io::Result<(Self, PipeWriter)> {
        let ((mut reader, writer), (reading, ended)) = (io::pipe()?, channel());
        let output = Self { kept: Arc::default(), ended: Mutex::new(ended) };
        let kept = output.kept.clone();
        std::thread::Builder::new().name("output".into()).spawn(move || {
            let mut buffer = [0; 8 << 10];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                let mut kept = kept.lock();
                kept.extend(&buffer[..count]);
                let excess = kept.len().saturating_sub(bytes);
                kept.drain(..excess);
            }
            drop(reading);
        })?;
        Ok((output, writer))
    }

    /// Waits until every writer has been closed, but only for a moment.
    pub(crate) fn into_text(self) -> String {
        _ = self.ended.into_inner().recv_timeout(GRACE);
        String::from_utf8_lossy(self.kept.lock().make_contiguous()).into()
    }
}
