//! Finding and signalling the processes that a program started.

use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};

/// A program's process group and, on Linux, its descendants that have left the group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::run) struct Tree {
    pub(super) supervisor: Pid,
    pub(super) leader: Pid,
}

impl Tree {
    pub(in crate::run) fn kill(self) {
        self.signal(Signal::KILL);
    }

    pub(in crate::run) fn set_paused(self, paused: bool) {
        self.signal(if paused { Signal::STOP } else { Signal::CONT });
    }

    /// Sends `signal` once to each process.
    pub(super) fn signal(self, signal: Signal) {
        let mut descendants = Vec::new();
        let mut parents = vec![self.supervisor];
        while let Some(parent) = parents.pop() {
            let children = children_of(parent);
            descendants.extend(children.iter().filter(|id| getpgid(Some(**id)) != Ok(self.leader)));
            parents.extend(children);
        }
        _ = kill_process_group(self.leader, signal);
        descendants.into_iter().for_each(|id| _ = kill_process(id, signal));
    }
}

/// Passes a signal on to a program's group. A process that is stopped acts on it only when it runs again.
pub(super) fn forward(leader: Pid, signal: Signal) {
    _ = kill_process_group(leader, signal);
    if signal != Signal::WINCH {
        _ = kill_process_group(leader, Signal::CONT);
    }
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
    let lists = Vec::from_iter(lists).join(" ");
    lists.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}
