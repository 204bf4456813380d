//! Staying awake for a client that sends one request after another.
//!
//! Waking a sleeping thread takes longer than answering a small request, above all in a virtual machine.

use std::time::{Duration, Instant};

/// The longest that the server looks for a request instead of sleeping, and so the most CPU that one can waste.
const SPAN: Duration = Duration::from_micros(60);

#[derive(Debug, Default)]
pub(super) struct Vigil {
    /// When the last request had been dealt with.
    served: Option<Instant>,
    /// Whether that request came so soon after the one before that the next may too.
    brisk: bool,
}

impl Vigil {
    pub(super) fn serve(&mut self, request: impl FnOnce()) {
        self.brisk = self.is_fresh();
        request();
        self.served = Some(Instant::now());
    }

    pub(super) fn is_kept(&self) -> bool {
        self.brisk && self.is_fresh()
    }

    /// Has the runtime look at its sockets without sleeping. A client that shares this core runs first.
    pub(super) async fn turn() {
        std::thread::yield_now();
        tokio::task::yield_now().await;
    }

    fn is_fresh(&self) -> bool {
        self.served.is_some_and(|served| served.elapsed() < SPAN)
    }
}
