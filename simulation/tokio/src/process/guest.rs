//! A thread of a process, as it sees itself: how it waits, and how it hands its turn back.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use mootlog_base::{MonoTime, Now};

use super::machine::{Effect, IS_SIMULATED, Machine, State, ThreadId, Wait, this_thread};

/// After this much work the clock moves on, so that a loop which polls without pause does not stop time.
const WORK_AT_ONCE: u32 = 10_000;

/// The descriptor through which each runtime is woken.
static WAKERS: Mutex<BTreeMap<RawFd, Weak<Machine>>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// It is set before the program's thread-locals and so dropped after them, which keeps their destructors in turn.
    static GUEST: RefCell<Option<Guest>> = const { RefCell::new(None) };
}

pub(super) struct Guest {
    pub(super) machine: Arc<Machine>,
    pub(super) id: ThreadId,
    turn: Arc<Condvar>,
}

/// The thread's process is gone. It has given up its turn, and must run none of the program's code again.
#[derive(Debug)]
pub(super) struct Abandoned;

/// What a thread can do in a loop without ever waiting.
#[derive(Clone, Copy, Debug)]
pub(super) enum Work {
    ReadClock = 1,
    Yield = 10,
    Poll = 100,
    Connect = 200,
}

/// Calls `act` if this thread belongs to a process. What `act` itself asks of the C library is real.
pub(super) fn with_guest<T>(act: impl FnOnce(&Guest) -> Option<T>) -> Option<T> {
    if !IS_SIMULATED.replace(false) {
        return None;
    }
    let result = GUEST.with_borrow(|guest| act(guest.as_ref()?));
    IS_SIMULATED.set(true);
    result
}

impl Guest {
    /// For a thread that is about to be started.
    pub(super) fn new(machine: &Arc<Machine>) -> Self {
        let (id, turn) = machine.lock().add_thread();
        Self { machine: machine.clone(), id, turn }
    }

    /// Makes it the calling thread, once its first turn comes.
    pub(super) fn enter(self) -> Result<(), Abandoned> {
        self.await_turn()?;
        GUEST.set(Some(self));
        IS_SIMULATED.set(true);
        Ok(())
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.machine.lock()
    }

    pub(super) fn now(&self) -> Now {
        self.state().now
    }

    /// The time after `span`, rounded up so that no sleep is short.
    pub(super) fn after(&self, span: Duration) -> MonoTime {
        self.now().mono + span.saturating_add(Duration::from_nanos(999))
    }

    /// Lets the simulation go on until `wait` is over or `deadline` has come.
    pub(super) fn wait(&self, wait: Wait, deadline: Option<MonoTime>) -> Result<(), Abandoned> {
        let mut state = self.state();
        state.threads.entry(self.id).and_modify(|thread| (thread.wait, thread.deadline) = (wait, deadline));
        self.machine.end_turn(state);
        self.await_turn()
    }

    fn await_turn(&self) -> Result<(), Abandoned> {
        let waited = self.turn.wait_while(self.state(), |state| state.running != Some(self.id));
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        if state.threads[&self.id].wait == Wait::Abandoned {
            state.threads.remove(&self.id);
            self.machine.end_turn(state);
            return Err(Abandoned);
        }
        Ok(())
    }

    /// A thread that stays busy is held up for longer and longer, so that minutes of it are quick to simulate.
    pub(super) fn work(&self, work: Work) -> Result<(), Abandoned> {
        let mut state = self.state();
        state.work = state.work.saturating_add(work as u32);
        if state.work < WORK_AT_ONCE {
            return Ok(());
        }
        let until = state.now.mono + Duration::from_millis(1) * (1 + state.busy_turns / 16);
        drop(state);
        self.wait(Wait::Rest, Some(until))
    }

    /// Wakes every thread of the process that waits on a futex, and counts them. One too many only looks again.
    pub(super) fn wake(&self, address: usize) -> usize {
        let mut state = self.state();
        let waiting =
            state.threads.values_mut().filter(|it| matches!(it.wait, Wait::Futex(on, _) if on == address));
        waiting.filter(|it| !Arc::ptr_eq(&it.turn, &self.turn)).map(|it| it.wait = Wait::Turn).count()
    }

    pub(super) fn add_waker(&self, descriptor: RawFd) {
        wakers().insert(descriptor, Arc::downgrade(&self.machine));
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        IS_SIMULATED.set(false);
        let mut state = self.state();
        state.threads.remove(&self.id);
        if state.running == Some(self.id) {
            self.machine.end_turn(state);
        }
    }
}

impl State {
    pub(super) fn set_clock(&mut self, now: Now) {
        if now.mono > self.now.mono {
            if self.work >= WORK_AT_ONCE {
                self.busy_turns += 1;
            } else if self.work > 0 {
                self.busy_turns = 0;
            }
            (self.now, self.work) = (now, 0);
        }
    }
}

fn wakers() -> MutexGuard<'static, BTreeMap<RawFd, Weak<Machine>>> {
    WAKERS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn forget_waker(descriptor: RawFd) {
    wakers().remove(&descriptor);
}

/// Fails a process whose runtime is woken from outside its simulation, since that comes at no simulated time.
pub(super) fn note_wake(descriptor: RawFd) {
    let own = with_guest(|guest| Some((wakers().get(&descriptor).cloned(), guest.machine.simulator)));
    // Any other thread may be in a signal handler or have just forked, so it must not wait for the lock.
    let other = || (WAKERS.try_lock().ok().and_then(|all| all.get(&descriptor).cloned()), this_thread());
    let (machine, simulator) = own.unwrap_or_else(other);
    let machine = machine.and_then(|machine| machine.upgrade());
    if let Some(machine) = machine.filter(|machine| machine.simulator != simulator) {
        let why =
            "was woken by a foreign thread, which runs in real time. Start that thread inside the process";
        machine.with_state(|state| state.push(Effect::Escape(why.into())));
    }
}
