//! The signals that are meant for the program, though they are sent to its parent.
//!
//! They are blocked and waited for, and never given a handler. A handler would replace an inherited "ignore", as
//! `nohup` sets it, and the program would then inherit the default action instead.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::task::Poll;

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, SigmaskHow, killpg, raise};
use nix::unistd::getpgrp;
use tokio::sync::mpsc;

const FORWARDED: [Signal; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];

/// Holds back the signals that would end this process, so that they can be passed on.
#[derive(Debug)]
pub struct Signals {
    arrivals: RefCell<mpsc::Receiver<Signal>>,
    /// Those that were not blocked already, and so must be unblocked for a program.
    pub(super) blocked: Vec<i32>,
    received: Cell<SigSet>,
    /// Ctrl-C or Ctrl-\, if it was typed while the program had the terminal.
    typed: Cell<Option<Signal>>,
}

impl Signals {
    /// Call it before any thread has started, since only later threads inherit the mask.
    pub fn hold() -> io::Result<Self> {
        let forwarded = SigSet::from_iter(FORWARDED);
        let before = forwarded.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let (sender, arrivals) = mpsc::channel(FORWARDED.len());
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            while forwarded.wait().is_ok_and(|signal| sender.blocking_send(signal).is_ok()) {}
        })?;
        let blocked = FORWARDED.into_iter().filter(|it| !before.contains(*it)).map(|it| it as i32).collect();
        Ok(Self { arrivals: arrivals.into(), blocked, received: SigSet::empty().into(), typed: None.into() })
    }

    pub(super) async fn next(&self) -> rustix::process::Signal {
        let signal = poll_fn(|context| match self.arrivals.borrow_mut().poll_recv(context) {
            Poll::Ready(Some(signal)) => Poll::Ready(signal),
            Poll::Ready(None) | Poll::Pending => Poll::Pending,
        });
        let signal = signal.await;
        self.received.set(self.received.get() | signal);
        rustix::process::Signal::from_named_raw(signal as i32).expect("every forwarded signal has a name")
    }

    /// Waits, while no program runs, for a signal that would have ended one, and gives the status for it.
    pub(in crate::run) async fn ending(&self) -> u8 {
        loop {
            let signal = self.next().await.as_raw();
            if signal != SIGWINCH as i32 {
                return 128 + signal as u8;
            }
        }
    }

    pub(super) fn note_typed(&self, signal: i32) {
        self.typed.set(Signal::try_from(signal).ok().filter(|it| !self.received.get().contains(*it)));
    }

    /// Call it just before exiting with `status`. It does not return if Ctrl-C ended the run.
    ///
    /// A shell stops its loop or script only if it got SIGINT itself and its child then died of SIGINT too.
    pub fn pass_interrupt_on(self, status: u8) {
        let (mut arrivals, typed) = (self.arrivals.into_inner(), self.typed.get());
        let came_late = std::iter::from_fn(|| arrivals.try_recv().ok()).any(|signal| signal == SIGINT);
        // The terminal would have sent it to our caller's group, had we not lent it to the program.
        typed.into_iter().for_each(|signal| _ = killpg(getpgrp(), signal));
        let interrupted = typed == Some(SIGINT) || self.received.get().contains(SIGINT);
        if came_late || interrupted && status == 128 + SIGINT as u8 {
            _ = SigSet::from(SIGINT).thread_unblock();
            _ = raise(SIGINT);
        }
    }
}
