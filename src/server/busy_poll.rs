//! Polling instead of sleeping, for a client that sends one request right after another.
//!
//! Waking a sleeping thread takes longer than answering a small request, above all in a virtual machine.

use std::time::{Duration, Instant};

/// The longest that the server polls for a request, and so the most CPU time that one request can waste.
const WINDOW: Duration = Duration::from_micros(60);
/// A yield that takes this long gave the core to another program, since a client's turn is far shorter.
const LOST_TURN: Duration = Duration::from_millis(1);
/// How long the server then sleeps between requests. On a busy machine the kernel runs a thread that wakes at once,
/// whereas one that yields waits milliseconds for its next turn.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct BusyPoll {
    /// When the last request had been dealt with.
    served: Option<Instant>,
    /// Whether that request came so soon after the one before that the next may too.
    back_to_back: bool,
    lost_turn_at: Option<Instant>,
}

impl BusyPoll {
    pub(super) fn serve(&mut self, request: impl FnOnce()) {
        self.back_to_back = self.is_within_window();
        request();
        self.served = Some(Instant::now());
    }

    pub(super) fn is_worthwhile(&self) -> bool {
        self.back_to_back
            && self.is_within_window()
            && self.lost_turn_at.is_none_or(|at| at.elapsed() > PAUSE)
    }

    /// Has the runtime look at its sockets without sleeping. A client that shares this core runs first.
    pub(super) async fn poll_once(&mut self) {
        let began = Instant::now();
        std::thread::yield_now();
        if began.elapsed() > LOST_TURN {
            self.lost_turn_at = Some(Instant::now());
        }
        tokio::task::yield_now().await;
    }

    fn is_within_window(&self) -> bool {
        self.served.is_some_and(|served| served.elapsed() < WINDOW)
    }
}
