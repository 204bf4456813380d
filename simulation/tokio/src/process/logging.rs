//! Puts a process's `tracing` events and panics into its story.

use std::fmt::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing::dispatcher::{DefaultGuard, Dispatch};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};

use super::guest::with_guest;
use super::machine::Effect;

/// After so many events from one place in the source, only every power of two is told.
const EVENTS_IN_FULL: u64 = 100;

/// While it knows only one subscriber, `tracing` lets whichever thread first reaches an event turn it off for all.
static DISPATCHES: LazyLock<[Dispatch; 2]> = LazyLock::new(|| [Story, Story].map(Dispatch::new));

struct Story;

static IS_HOOKED: AtomicBool = AtomicBool::new(false);

/// The panic hook owns it, so it is dropped if a program sets a hook of its own.
struct Hooked;

impl Drop for Hooked {
    fn drop(&mut self) {
        IS_HOOKED.store(false, Relaxed);
    }
}

/// Prepares what all processes share, before each turn and on a thread that is not simulated.
pub(super) fn prepare() {
    LazyLock::force(&DISPATCHES);
    // tokio catches the panic of a spawned task, and a program that never joins that task would pass.
    if !IS_HOOKED.load(Relaxed) && !IS_HOOKED.swap(true, Relaxed) {
        let (earlier, hooked) = (std::panic::take_hook(), Hooked);
        std::panic::set_hook(Box::new(move |panic| {
            let _owned = &hooked;
            let was_dead = with_guest(|guest| {
                let mut state = guest.state();
                let was_dead = state.is_dead;
                state.push(Effect::Panic(panic.to_string().replace('\n', " ")));
                Some(was_dead)
            });
            if was_dead != Some(true) {
                earlier(panic);
            }
        }));
    }
}

pub(super) fn capture_this_thread() -> DefaultGuard {
    tracing::dispatcher::set_default(&DISPATCHES[0])
}

impl Subscriber for Story {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if metadata.is_span() { Interest::never() } else { Interest::sometimes() }
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let level = with_guest(|guest| Some(guest.state().log_level));
        !metadata.is_span() && level.is_some_and(|level| *metadata.level() <= level)
    }

    /// The fields are formatted even if no story is kept, since that runs the program's own code.
    fn event(&self, event: &Event<'_>) {
        let metadata = event.metadata();
        let count = with_guest(|guest| {
            let place = std::ptr::from_ref(metadata).addr();
            Some(*guest.state().logged.entry(place).and_modify(|count| *count += 1).or_insert(1))
        });
        let Some(count) = count.filter(|count| *count <= EVENTS_IN_FULL || count.is_power_of_two()) else {
            return;
        };
        let mut line = format!("{} {}:", metadata.level(), metadata.target());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        if count > EVENTS_IN_FULL {
            _ = write!(line, " (number {count} of its kind; most are left out)");
        }
        with_guest(|guest| {
            guest.state().push(Effect::Log(line));
            Some(())
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
