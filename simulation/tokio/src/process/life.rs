//! Starting a process, running its threads, and ending them.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use mootlog_simulation::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::oneshot;

use super::guest::Guest;
use super::host::{Error, Host};
use super::machine::{Effect, Machine, State, Stuck, Thread, ThreadId, Wait};
use super::network::Network;
use super::{logging, sys};

/// What a real main thread has.
const STACK_BYTES: usize = 8 << 20;
/// How often the threads of a dead process may run to free what it holds.
const MAX_LAST_TURNS: usize = 1000;

pub(super) type Main = Arc<dyn Fn(Host) -> Pin<Box<dyn Future<Output = Result<(), Error>>>> + Send + Sync>;

/// A process from its start to its exit or crash. Dropping it is the crash.
pub(super) struct Life {
    pub(super) machine: Arc<Machine>,
    kill: Option<oneshot::Sender<()>>,
}

impl Life {
    pub(super) fn start(main: Main, cx: &mut Context<'_>) -> io::Result<Self> {
        let machine = Machine::new(cx.now(), cx.rng().fork(), Network::new());
        let bootstrap = cx.endpoints().iter().map(ToString::to_string).collect();
        let host = Host { name: cx.name().into(), bootstrap, machine: machine.clone() };
        let (guest, (kill, killed)) = (Guest::new(&machine), oneshot::channel());
        let thread = std::thread::Builder::new().name(cx.name().replace('\0', "")).stack_size(STACK_BYTES);
        thread.spawn(move || {
            sys::forbid_network();
            if guest.enter().is_ok() {
                run_main(&main, &host, killed);
            }
        })?;
        Ok(Self { machine, kill: Some(kill) })
    }

    /// Runs one thread that can go on, chosen by the seed, and returns whether there was any.
    pub(super) fn run_a_thread(&self) -> Result<bool, Stuck> {
        let mut state = self.machine.lock();
        let ready =
            Vec::from_iter(state.threads.iter().filter(|(_, it)| can_go_on(it, &state)).map(|(id, _)| *id));
        let id: ThreadId = match ready[..] {
            [] => return Ok(false),
            [only] => only,
            _ => ready[state.entropy.choices.index(ready.len())],
        };
        drop(state);
        self.machine.run_thread(id).map(|()| true)
    }
}

fn can_go_on(thread: &Thread, state: &State) -> bool {
    (!state.is_dead && thread.deadline.is_some_and(|at| at <= state.now.mono))
        || match thread.wait {
            Wait::Turn | Wait::Abandoned => true,
            Wait::Deadline => false,
            Wait::Rest => state.is_dead,
            Wait::Events(epoll) => sys::readable([epoll])[0],
            Wait::Futex(address, value) => sys::futex_word(address) != value,
            Wait::Join(handle) => !state.has_thread(handle),
        }
}

fn run_main(main: &Main, host: &Host, killed: oneshot::Receiver<()>) {
    let _capture = logging::capture_this_thread();
    let end = |effect| host.machine.with_state(|state| state.push(effect));
    // A thread of the blocking pool ends with its work, so that a crash seldom finds one.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(Duration::ZERO).build();
    let runtime = match runtime {
        Ok(runtime) => runtime,
        Err(error) => return end(Effect::Escape(format!("cannot start its runtime: {error}"))),
    };
    let run = async {
        sys::seed_select();
        tokio::select! {
            biased;
            _ = killed => {}
            exit = main(host.clone()) => end(Effect::Exit(exit.map_err(|Error(why)| why))),
        }
    };
    // The panic hook has told more, unless the test has replaced it.
    if catch_unwind(AssertUnwindSafe(|| runtime.block_on(run))).is_err() {
        end(Effect::Panic("panicked".into()));
    }
    runtime.shutdown_background();
}

impl Drop for Life {
    /// The runtime drops its tasks, which ends most threads. Those that sleep or wait on must never wake, or they
    /// would finish work that the crash has cut short. So they end where they stand, and what they hold is leaked.
    fn drop(&mut self) {
        let is_stuck = self.machine.with_state(|state| {
            state.is_dead = true;
            state.running.is_some()
        });
        drop(self.kill.take());
        let mut turns = std::iter::repeat_with(|| self.run_a_thread()).take(MAX_LAST_TURNS);
        if is_stuck || turns.find(|ran| !matches!(ran, Ok(true))).is_some_and(|ran| ran.is_err()) {
            return;
        }
        let left = self.machine.with_state(|state| {
            state.network.sockets.clear();
            state.threads.values_mut().for_each(|thread| thread.wait = Wait::Abandoned);
            Vec::from_iter(state.threads.keys().copied())
        });
        if !left.is_empty() {
            // Over many seeds, the leaked descriptors would pass the usual limit of 1,024.
            let maximum = getrlimit(Resource::Nofile).maximum;
            _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        }
        left.into_iter().for_each(|id| _ = self.machine.run_thread(id));
    }
}
