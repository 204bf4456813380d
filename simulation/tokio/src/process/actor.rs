//! A process as the simulator sees it: an actor that gives its threads a turn whenever they may have work.

use std::time::Duration;

use bytes::Bytes;
use mootlog_base::MonoTime;
use mootlog_simulation::{Activity, Actor, ConnectionId, Context, Failure, Reply};

use super::life::{Life, Main};
use super::links::Links;
use super::logging;
use super::machine::{Effect, MAX_TURN_SECONDS, Stuck};

/// How often an idle process is looked at, since another may have woken it through a channel that they share.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// A process whose next timer is this far off has chosen to sleep.
const LONG_SLEEP: Duration = Duration::from_secs(60);
/// How long a service stays down after an error.
const RESTART_DELAY: Duration = Duration::from_millis(250);
/// To count as running again it must then last twice as long as it did, within these bounds.
const MIN_RECOVERY: Duration = Duration::from_secs(10);
const MAX_RECOVERY: Duration = Duration::from_secs(120);

// The timers' tokens.
const START: u64 = 0;
const WAKE: u64 = 1;
const RECOVERED: u64 = 2;

pub(super) struct Process {
    main: Main,
    is_service: bool,
    life: Option<Life>,
    started: MonoTime,
    links: Links,
    /// When the timer [`WAKE`] fires.
    wake_at: Option<MonoTime>,
    activity: Activity,
    /// The error of a service that has not yet recovered from it.
    last_error: Option<String>,
}

impl Process {
    pub(super) fn new(main: Main, is_service: bool) -> Self {
        let (life, started, links, wake_at, last_error) = Default::default();
        Self { main, is_service, life, started, links, wake_at, activity: Activity::Working, last_error }
    }

    /// Runs the threads until they all wait, and carries out what they did.
    fn take_turn(&mut self, cx: &mut Context<'_>) {
        let Some(machine) = self.life.as_ref().map(|life| life.machine.clone()) else { return };
        let refusing = cx.endpoints().iter().map(|it| it.broker).filter(|it| !cx.is_listening(*it)).collect();
        machine.with_state(|state| {
            state.set_clock(cx.now());
            state.network.set_brokers(cx.endpoints().iter().map(|it| (it.broker, it.host.as_str(), it.port)));
            state.network.refusing = refusing;
        });
        logging::prepare();
        self.links.write();
        let mut has_run = false;
        while let Some(life) = &self.life
            && !cx.has_crashed()
        {
            machine.with_state(|state| std::mem::swap(&mut state.disk, cx.disk()));
            let ran = run_threads(life);
            let effects = machine.with_state(|state| {
                std::mem::swap(&mut state.disk, cx.disk());
                if ran.is_err() {
                    state.push(Effect::Escape(stuck()));
                }
                state.take_effects()
            });
            if matches!(ran, Ok(false)) && effects.is_empty() {
                break;
            }
            has_run = true;
            effects.into_iter().for_each(|effect| self.apply(effect, cx));
            if !(self.links.read() | self.links.write()) {
                break;
            }
        }
        self.links.send(cx, self.life.is_none());
        if self.life.is_some() {
            self.sleep(machine.lock().next_deadline(), has_run, cx);
        }
    }

    fn sleep(&mut self, deadline: Option<MonoTime>, has_run: bool, cx: &mut Context<'_>) {
        let now = cx.now().mono;
        if has_run {
            let is_long = deadline.is_some_and(|at| at - now >= LONG_SLEEP);
            self.activity = if is_long { Activity::Asleep } else { Activity::Working };
        }
        let at = deadline.unwrap_or(now + LOOK_INTERVAL).min(now + LOOK_INTERVAL);
        if self.wake_at.is_none_or(|set| at < set) {
            self.wake_at = Some(at);
            cx.cancel_timer(WAKE);
            cx.set_timer(at - now, WAKE);
        }
    }

    fn apply(&mut self, effect: Effect, cx: &mut Context<'_>) {
        // A crash may still fall on the last write, and the process has then not finished.
        if matches!(effect, Effect::Exit(_)) {
            self.links.read();
            self.links.send(cx, false);
        }
        match effect {
            Effect::Panic(how) => self.fail("panic", &how, cx),
            Effect::Escape(how) => self.fail(Failure::ESCAPE, &how, cx),
            _ if cx.has_crashed() => {}
            Effect::Connect(broker, socket) => self.links.add(cx.connect(broker), socket),
            Effect::Store(key, value) => cx.store(&key, value),
            Effect::Log(line) => cx.log(format_args!("{line}")),
            Effect::Exit(Ok(())) => {
                self.end(cx);
                (self.activity, self.last_error) = (Activity::Exited, None);
                cx.log(format_args!("has finished"));
            }
            Effect::Exit(Err(why)) if self.is_service => {
                self.end(cx);
                cx.log(format_args!("ends with an error, and starts again: {why}"));
                self.last_error = Some(why);
                cx.set_timer(RESTART_DELAY, START);
                cx.cancel_timer(RECOVERED);
                cx.set_timer(
                    (2 * (cx.now().mono - self.started)).clamp(MIN_RECOVERY, MAX_RECOVERY),
                    RECOVERED,
                );
            }
            Effect::Exit(Err(why)) => self.fail("process", &format!("ended with an error: {why}"), cx),
        }
    }

    fn end(&mut self, cx: &mut Context<'_>) {
        (self.life, self.activity) = (None, Activity::Working);
        cx.note_exit();
    }

    fn fail(&mut self, checker: &str, how: &str, cx: &mut Context<'_>) {
        self.end(cx);
        cx.fail(checker, format!("{} {}", cx.name(), how.replace(char::is_control, " ")));
    }
}

/// Whether any thread has run.
fn run_threads(life: &Life) -> Result<bool, Stuck> {
    let mut has_run = false;
    while !life.machine.lock().is_dead && life.run_a_thread()? {
        has_run = true;
    }
    Ok(has_run)
}

fn stuck() -> String {
    format!(
        "has run for {MAX_TURN_SECONDS} s of real time without waiting for anything that is simulated. It may loop \
         without end, read from a blocking socket, or wait for a foreign thread or in a C library such as librdkafka"
    )
}

impl Actor for Process {
    /// Its first turn comes after the plan has begun, so that even a program which fails at once has a story.
    fn start(&mut self, cx: &mut Context<'_>) {
        cx.set_timer(Duration::ZERO, START);
    }

    fn timer(&mut self, cx: &mut Context<'_>, token: u64) {
        match token {
            START => match Life::start(self.main.clone(), cx) {
                Ok(life) => (self.life, self.started) = (Some(life), cx.now().mono),
                Err(error) => self.fail(Failure::ESCAPE, &format!("cannot start its thread: {error}"), cx),
            },
            RECOVERED => self.last_error = None,
            _ => self.wake_at = None,
        }
        self.take_turn(cx);
    }

    fn received(&mut self, cx: &mut Context<'_>, connection: ConnectionId, bytes: Bytes) {
        self.links.receive(connection, &bytes);
        self.take_turn(cx);
    }

    fn closed(&mut self, cx: &mut Context<'_>, connection: ConnectionId) {
        self.links.hang_up(connection);
        self.take_turn(cx);
    }

    fn reply(&mut self, _: &mut Context<'_>, _: Reply) {}

    fn pending(&self) -> Option<String> {
        match &self.last_error {
            Some(why) => Some(format!("fails again and again: {}", why.replace(char::is_control, " "))),
            None => {
                (!self.is_service && self.activity != Activity::Exited).then(|| "has not finished".into())
            }
        }
    }

    fn activity(&self) -> Activity {
        self.activity
    }
}
