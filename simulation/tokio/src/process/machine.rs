//! One life of a process: what its threads and the simulator share, and whose turn it is.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use mootlog_base::{MonoTime, NodeId, Now, Rng};
use tracing::Level;

use super::entropy::Entropy;
use super::network::Network;

/// How many seconds of real time a thread may run without waiting for anything that the simulation controls.
pub(super) const MAX_TURN_SECONDS: u32 = 20;

thread_local! {
    /// Whether the C library's functions serve this thread from a simulation.
    ///
    /// It has no destructor, so it can be read inside an allocator and while a thread ends.
    pub(super) static IS_SIMULATED: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Machine {
    state: Mutex<State>,
    /// Tells the simulator that no thread is running.
    idle: Condvar,
    /// Stands for the thread that runs the simulation.
    pub(super) simulator: usize,
}

pub(super) struct State {
    pub(super) now: Now,
    pub(super) running: Option<ThreadId>,
    /// Those that have not ended.
    pub(super) threads: BTreeMap<ThreadId, Thread>,
    threads_started: u64,
    effects: Vec<Effect>,
    /// Once it has exited or crashed, nothing that it does has an effect.
    pub(super) is_dead: bool,
    /// The actor's, for the length of a turn.
    pub(super) disk: BTreeMap<String, Bytes>,
    pub(super) network: Network,
    pub(super) entropy: Entropy,
    /// How much it has done since the clock last moved, and at how many times in a row that was too much.
    pub(super) work: u32,
    pub(super) busy_turns: u32,
    pub(super) log_level: Level,
    /// How many events each place in the source has logged.
    pub(super) logged: BTreeMap<usize, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ThreadId(u64);

pub(super) struct Thread {
    pub(super) wait: Wait,
    /// When it stops waiting.
    pub(super) deadline: Option<MonoTime>,
    /// The C library's name for it.
    pub(super) handle: Option<libc::pthread_t>,
    pub(super) turn: Arc<Condvar>,
}

/// What a thread waits for, besides its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    Turn,
    Deadline,
    /// It has been busy, and is held up wherever it was: perhaps inside a lock that the whole binary shares.
    Rest,
    /// An event of this epoll instance.
    Events(RawFd),
    /// A change of the word at this address from this value.
    Futex(usize, u32),
    Join(libc::pthread_t),
    /// Its process is gone, so it is to end where it stands.
    Abandoned,
}

/// What the threads have done, which the simulator applies in order once they all wait.
#[derive(Debug)]
pub(super) enum Effect {
    Connect(NodeId, UnixStream),
    Store(String, Bytes),
    Log(String),
    Exit(Result<(), String>),
    Panic(String),
    Escape(String),
}

/// A thread has not come back within [`MAX_TURN_SECONDS`].
#[derive(Debug)]
pub(super) struct Stuck;

impl Machine {
    pub(super) fn new(now: Now, rng: Rng, network: Network) -> Arc<Self> {
        let state = State {
            now,
            running: None,
            threads: BTreeMap::new(),
            threads_started: 0,
            effects: Vec::new(),
            is_dead: false,
            disk: BTreeMap::new(),
            network,
            entropy: Entropy::new(rng),
            work: 0,
            busy_turns: 0,
            log_level: Level::INFO,
            logged: BTreeMap::new(),
        };
        Arc::new(Self { state: Mutex::new(state), idle: Condvar::new(), simulator: this_thread() })
    }

    /// Only for a thread that is not being simulated, or its wait for the lock would be.
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For any thread.
    pub(super) fn with_state<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        let was_simulated = IS_SIMULATED.replace(false);
        let result = act(&mut self.lock());
        IS_SIMULATED.set(was_simulated);
        result
    }

    /// Lets one thread run until it waits again or ends.
    pub(super) fn run_thread(&self, id: ThreadId) -> Result<(), Stuck> {
        let mut state = self.lock();
        state.running = Some(id);
        let turn = state.threads[&id].turn.clone();
        drop(state);
        turn.notify_one();
        // In many short waits, so that time spent suspended or in a debugger counts once.
        let is_running = |state: &mut State| state.running.is_some();
        let has_returned = (0..MAX_TURN_SECONDS).any(|_| {
            let waited = self.idle.wait_timeout_while(self.lock(), Duration::from_secs(1), is_running);
            !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
        });
        has_returned.then_some(()).ok_or(Stuck)
    }

    /// Ends the running thread's turn.
    pub(super) fn end_turn(&self, mut state: MutexGuard<'_, State>) {
        state.running = None;
        drop(state);
        self.idle.notify_one();
    }
}

impl State {
    pub(super) fn add_thread(&mut self) -> (ThreadId, Arc<Condvar>) {
        self.threads_started += 1;
        let (id, turn) = (ThreadId(self.threads_started), Arc::<Condvar>::default());
        self.threads
            .insert(id, Thread { wait: Wait::Turn, deadline: None, handle: None, turn: turn.clone() });
        (id, turn)
    }

    pub(super) fn has_thread(&self, handle: libc::pthread_t) -> bool {
        self.threads.values().any(|thread| thread.handle == Some(handle))
    }

    pub(super) fn push(&mut self, effect: Effect) {
        if !self.is_dead {
            self.is_dead = matches!(effect, Effect::Exit(_) | Effect::Panic(_) | Effect::Escape(_));
            self.effects.push(effect);
        }
    }

    pub(super) fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub(super) fn next_deadline(&self) -> Option<MonoTime> {
        self.threads.values().filter_map(|thread| thread.deadline).min()
    }
}

/// A number that no other living thread has.
pub(super) fn this_thread() -> usize {
    IS_SIMULATED.with(|flag| std::ptr::from_ref(flag).addr())
}
