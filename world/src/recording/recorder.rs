//! Writing a recording.

use std::borrow::Cow;
use std::io::{self, Write};

use mootlog_base::Now;
use mootlog_protocol::wire::conceal;

use super::RELEASE;
use super::entry::{Answers, Entry, Header, MAGIC, VERSION, append_frame};
use crate::{Command, CommandError, Event, Input, Output, WorldConfig};

/// Writes down a world that started on empty disks.
///
/// The driver must step its world to a standstill after each input, and show the recorder every output before the
/// next input. After a failed write nothing more is written, so the file stays a playable prefix.
///
/// No password, token or key is written. To find them it needs whole requests, as a `RequestBuffer` gives them.
#[derive(Debug)]
pub struct Recorder<W> {
    sink: W,
    answers: Answers,
    unwritten: Vec<u8>,
    /// How much of that is about logins, which a playback must read before it feeds the input.
    login_bytes: usize,
    error: Option<io::Error>,
}

impl<W: Write> Recorder<W> {
    /// Begins the recording of a world that was made with `config` at `began`. `sink` should not buffer.
    pub fn new(mut sink: W, config: &WorldConfig, began: Now) -> io::Result<Self> {
        let mut start = [MAGIC, &VERSION.to_be_bytes()].concat();
        append_frame(&mut start, &Header { release: RELEASE.into(), config: Cow::Borrowed(config), began })?;
        sink.write_all(&start)?;
        Ok(Self { sink, answers: Answers::default(), login_bytes: 0, unwritten: Vec::new(), error: None })
    }

    /// What it writes to.
    pub fn sink(&mut self) -> &mut W {
        &mut self.sink
    }

    /// Refuses a command that would not be played as it was given, since each is stored as its line.
    pub fn check(&self, command: &Command) -> Result<(), CommandError> {
        let line = command.to_string();
        let reason = match line.parse::<Command>() {
            Ok(read) if read.to_string() == line && read == *command => return Ok(()),
            Ok(_) => "it would be read back as another command".into(),
            Err(error) => error.to_string(),
        };
        let line = command.concealed().map_or(line, |it| it.to_string());
        Err(CommandError::Malformed(format!("{line:?} cannot be recorded: {reason}")))
    }

    /// Notes an input that the world is about to take. It is written at once, in case it is the process's last.
    pub fn input(&mut self, input: &Input) {
        let concealed = match input {
            Input::Bytes(connection, bytes) => match conceal(bytes) {
                Cow::Owned(bytes) => Some(Input::Bytes(*connection, bytes[..].into())),
                Cow::Borrowed(_) => None,
            },
            Input::Command(id, command) => command.concealed().map(|it| Input::Command(*id, it)),
            _ => None,
        };
        self.append(&Entry::In(concealed.map_or(Cow::Borrowed(input), Cow::Owned)));
        self.flush();
    }

    /// Notes an output. It is written by the next input or [`flush`](Self::flush).
    pub fn output(&mut self, output: &Output) {
        if let Output::Event(Event::Login(_, step)) = output {
            let later = self.unwritten.split_off(self.login_bytes);
            self.append(&Entry::Login(step.clone()));
            self.login_bytes = self.unwritten.len();
            self.unwritten.extend(later);
        }
        if let Some(answer) = self.answers.of(output) {
            self.append(&Entry::Out(answer));
        }
    }

    /// Writes what has been noted.
    pub fn flush(&mut self) {
        if self.error.is_none()
            && let Err(error) = self.sink.write_all(&self.unwritten)
        {
            tracing::error!("the recording stops here: {error}");
            self.error = Some(error);
        }
        self.unwritten.clear();
        self.login_bytes = 0;
    }

    /// Marks the recording as whole, or says why it is not.
    pub fn finish(mut self) -> io::Result<W> {
        self.append(&Entry::End);
        self.flush();
        self.error.map_or(Ok(self.sink), Err)
    }

    fn append(&mut self, entry: &Entry<'_>) {
        if self.error.is_none() {
            self.error = append_frame(&mut self.unwritten, entry).err();
        }
    }
}
