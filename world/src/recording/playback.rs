//! Driving a new world with a recording's inputs, and comparing what comes out.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{MonoTime, Probes};
use mootlog_storage::MemoryDisk;

use super::PlaybackError;
use super::entry::{Answer, Answers, Entry, Frames, Header};
use super::requests::Requests;
use crate::{Input, World};

/// The longest gap between two readings of the clock. A server that is not suspended reads it several times a second.
const MAX_LEAP: Duration = Duration::from_secs(24 * 60 * 60);
/// A few bytes can ask for a day of timers, so work is bounded by the file's size: this much, and
/// [`STEPS_PER_BYTE`] more. An idle day of three brokers takes a few million steps.
const FREE_STEPS: u64 = 50_000_000;
const STEPS_PER_BYTE: u64 = 20;

/// A recording, and the world that repeats it.
#[derive(Debug)]
pub struct Playback<R> {
    frames: Frames<R>,
    release: String,
    world: World,
    reading: MonoTime,
    requests: Requests,
    answers: Answers,
    /// What the last input led to, and the recording has yet to confirm.
    unconfirmed: VecDeque<Answer>,
    replies: u64,
    steps: u64,
    pub(super) free_steps: u64,
}

/// How a recording that matched came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its cluster stopped cleanly.
    Whole,
    /// It stops short, as when its process was killed.
    Cut,
}

impl<R: Read> Playback<R> {
    /// Reads the header and starts the world. `source` should buffer.
    pub fn open(source: R) -> Result<Self, PlaybackError> {
        let mut frames = Frames::open(source)?;
        let Header { release, config, began } =
            frames.next()?.ok_or_else(|| frames.fault("it is cut short before its header ends"))?;
        check_leap(MonoTime::ZERO, began.mono).map_err(|reason| frames.fault(reason))?;
        let world =
            World::new(config.into_owned(), |_| Arc::new(MemoryDisk::new()), Probes::default(), began);
        Ok(Self {
            world: world.map_err(|error| frames.fault(error.to_string().escape_debug()))?,
            frames,
            release: release.into_owned(),
            reading: began.mono,
            requests: Requests::default(),
            answers: Answers::default(),
            unconfirmed: VecDeque::new(),
            replies: 0,
            steps: 0,
            free_steps: FREE_STEPS,
        })
    }

    /// The release that made the recording. Another than [`RELEASE`](super::RELEASE) may have answered differently.
    pub fn release(&self) -> &str {
        &self.release
    }

    /// The world, as far as it has been played.
    pub fn world(&mut self) -> &mut World {
        &mut self.world
    }

    /// How many replies to clients have matched.
    pub fn replies(&self) -> u64 {
        self.replies
    }

    /// Plays to the end, or to the first difference.
    pub fn play(&mut self) -> Result<Ending, PlaybackError> {
        self.play_watching(|_| {})
    }

    /// Like [`play`](Self::play), and shows `watch` the world after each input.
    pub fn play_watching(&mut self, mut watch: impl FnMut(&mut World)) -> Result<Ending, PlaybackError> {
        watch(&mut self.world);
        let mut ahead = None;
        while let Some(entry) = ahead.take().unwrap_or_else(|| self.frames.next())? {
            match entry {
                Entry::In(input) => {
                    self.confirm(None)?;
                    let position = self.frames.position;
                    ahead = Some(self.read_logins());
                    let next_position = std::mem::replace(&mut self.frames.position, position);
                    self.feed(input.into_owned())?;
                    self.frames.position = next_position;
                    watch(&mut self.world);
                }
                Entry::Login(_) => return Err(self.frames.fault("a login follows no input")),
                Entry::Out(answer) => self.confirm(Some(answer))?,
                Entry::End if self.frames.at_end()? => return self.confirm(None).map(|()| Ending::Whole),
                Entry::End => return Err(self.frames.fault("there are bytes after its end")),
            }
        }
        Ok(Ending::Cut)
    }

    /// Tells the world what the next input's tokens led to, and returns the entry after those.
    fn read_logins(&mut self) -> Result<Option<Entry<'static>>, PlaybackError> {
        loop {
            match self.frames.next()? {
                Some(Entry::Login(step)) => self.world.expect_login(step),
                other => return Ok(other),
            }
        }
    }

    fn feed(&mut self, input: Input) -> Result<(), PlaybackError> {
        if let Input::Clock(reading) = &input {
            check_leap(self.reading, reading.mono).map_err(|reason| self.frames.fault(reason))?;
            self.reading = self.reading.max(reading.mono);
        }
        self.requests.note(&input);
        self.world.input(input);
        let limit = self.free_steps + STEPS_PER_BYTE * self.frames.bytes_read;
        loop {
            let stepped = self.world.step().is_some();
            while let Some(output) = self.world.poll_output() {
                self.unconfirmed.extend(self.answers.of(&output));
            }
            if !stepped {
                return Ok(());
            }
            self.steps += 1;
            if self.steps > limit {
                return Err(self
                    .frames
                    .fault(format!("it asks for more than {limit} steps, the limit for its size")));
            }
        }
    }

    fn confirm(&mut self, recorded: Option<Answer>) -> Result<(), PlaybackError> {
        let played = self.unconfirmed.pop_front();
        match played {
            _ if played != recorded => {
                return Err(PlaybackError::Mismatch(format!(
                    "reply {} differs, at {}: the recording has {}, and playing it gave {}",
                    self.replies + 1,
                    self.world.now().mono,
                    self.requests.describe(recorded),
                    self.requests.describe(played)
                )));
            }
            Some(Answer::Reply { .. }) => self.replies += 1,
            Some(Answer::Close(connection)) => self.requests.forget(connection),
            _ => {}
        }
        Ok(())
    }
}

fn check_leap(from: MonoTime, to: MonoTime) -> Result<(), String> {
    if to - from > MAX_LEAP {
        Err(format!("the clock leaps from {from} to {to}, more than a day"))
    } else {
        Ok(())
    }
}
