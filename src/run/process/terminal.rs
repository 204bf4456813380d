//! The controlling terminal, which only its foreground process group may read.

use std::fs::File;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use rustix::process::Pid;
use rustix::termios::{tcgetpgrp, tcsetpgrp};

#[derive(Debug)]
pub(super) struct Terminal(File);

impl Terminal {
    pub(super) fn open() -> Option<Self> {
        File::open("/dev/tty").ok().map(Self)
    }

    pub(super) fn is_held_by(&self, group: Pid) -> bool {
        tcgetpgrp(&self.0) == Ok(group)
    }

    /// Puts `to` in the foreground if `from` is there, and returns whether `to` is there now.
    pub(super) fn pass(&self, from: Pid, to: Pid) -> bool {
        // Doing this from the background would stop us with SIGTTOU.
        if self.is_held_by(from)
            && let Ok(mask) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)
        {
            _ = tcsetpgrp(&self.0, to);
            _ = mask.thread_set_mask();
        }
        self.is_held_by(to)
    }
}
