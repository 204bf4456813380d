//! The entries of a recording, and the frames that hold them.
//!
//! CBOR names each field and variant, so the types inside may grow without a new version. A new field needs
//! `#[serde(default)]`, and nothing may be renamed.

use std::borrow::Cow;
use std::io::{self, Read};

use mootlog_base::Now;
use mootlog_protocol::ConnectionId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::PlaybackError;
use crate::{CommandId, Event, Input, LoginStep, Output, WorldConfig};

/// How every recording begins. The first byte is not UTF-8, so no scenario file begins like this.
pub const MAGIC: &[u8] = b"\x89mootlog\r\n";
pub(super) const VERSION: u16 = 1;
/// The payload's length, that length's CRC and the payload's CRC. The second tells damage from a cut.
const FRAME_HEAD_BYTES: usize = 12;

/// The first entry.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Header<'a> {
    pub(super) release: Cow<'a, str>,
    pub(super) config: Cow<'a, WorldConfig>,
    /// The clocks with which the world was made.
    pub(super) began: Now,
}

/// Each later entry.
#[derive(Debug, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "one lives at a time")]
pub(super) enum Entry<'a> {
    In(Cow<'a, Input>),
    /// What a SASL token of the last input led to. These come before its other outputs.
    Login(LoginStep),
    /// Something that the last input led to.
    Out(Answer),
    End,
}

/// As much of an output as it takes to tell it from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Answer {
    Reply { to: ConnectionId, correlation: i32, bytes: usize, digest: u64 },
    Close(ConnectionId),
    Done { command: CommandId, ok: bool },
}

/// Makes answers of a world's outputs.
#[derive(Debug, Default)]
pub(super) struct Answers {
    /// The connection whose token has just been judged.
    logging_in: Option<ConnectionId>,
}

impl Answers {
    /// The reply to a token gets no digest, since that would let a password be guessed.
    pub(super) fn of(&mut self, output: &Output) -> Option<Answer> {
        if let Output::Event(Event::Login(connection, step)) = output {
            self.logging_in = Some(*connection).filter(|_| !matches!(step, LoginStep::Refused { .. }));
        }
        let mut answer = Answer::of(output)?;
        if let Answer::Reply { to, correlation, digest, .. } = &mut answer
            && self.logging_in.take_if(|it| it == to).is_some()
        {
            // A bare token has no correlation id, and its own bytes are in that place.
            (*correlation, *digest) = (0, 0);
        }
        Some(answer)
    }
}

impl Answer {
    fn of(output: &Output) -> Option<Self> {
        match output {
            Output::Send { connection, frame, .. } => {
                let mut hasher = XxHash64::with_seed(0);
                frame.iter().for_each(|piece| std::hash::Hasher::write(&mut hasher, piece));
                let correlation = frame.iter().flat_map(|piece| piece.iter()).skip(4).take(4);
                Some(Self::Reply {
                    to: *connection,
                    correlation: correlation.fold(0, |id, byte| id << 8 | i32::from(*byte)),
                    bytes: frame.len(),
                    digest: std::hash::Hasher::finish(&hasher),
                })
            }
            Output::Close(connection) => Some(Self::Close(*connection)),
            Output::Done(command, outcome) => Some(Self::Done { command: *command, ok: outcome.is_ok() }),
            _ => None,
        }
    }
}

pub(super) fn append_frame(out: &mut Vec<u8>, entry: &impl Serialize) -> io::Result<()> {
    let start = out.len();
    out.extend([0; FRAME_HEAD_BYTES]);
    ciborium::into_writer(entry, &mut *out).map_err(io::Error::other)?;
    let (head, payload) = out[start..].split_at_mut(FRAME_HEAD_BYTES);
    let length = u32::try_from(payload.len()).map_err(io::Error::other)?.to_be_bytes();
    head[..4].copy_from_slice(&length);
    head[4..8].copy_from_slice(&crc_fast::crc32_iscsi(&length).to_be_bytes());
    head[8..].copy_from_slice(&crc_fast::crc32_iscsi(payload).to_be_bytes());
    Ok(())
}

#[derive(Debug)]
pub(super) struct Frames<R> {
    source: R,
    /// Where the last frame began.
    pub(super) position: u64,
    pub(super) bytes_read: u64,
    buffer: Vec<u8>,
}

impl<R: Read> Frames<R> {
    pub(super) fn open(source: R) -> Result<Self, PlaybackError> {
        let mut frames = Self { source, position: 0, bytes_read: 0, buffer: Vec::new() };
        frames.fill(MAGIC.len() as u64 + 2)?;
        match frames
            .buffer
            .strip_prefix(MAGIC)
            .and_then(<[u8]>::first_chunk)
            .map(|it| u16::from_be_bytes(*it))
        {
            Some(VERSION) => Ok(frames),
            Some(other) => {
                Err(frames.fault(format!("its format is version {other}, and this release reads {VERSION}")))
            }
            None => Err(frames.fault("it does not begin as a recording does")),
        }
    }

    /// The next entry, unless the file ends before that does.
    pub(super) fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, PlaybackError> {
        self.position = self.bytes_read;
        if !self.fill(FRAME_HEAD_BYTES as u64)? {
            return Ok(None);
        }
        let word = |at: usize| u32::from_be_bytes([0, 1, 2, 3].map(|index| self.buffer[at + index]));
        let (length, length_crc, crc) = (word(0), word(4), word(8));
        if crc_fast::crc32_iscsi(&length.to_be_bytes()) != length_crc {
            return Err(self.fault("an entry's length is damaged"));
        }
        if !self.fill(length.into())? {
            return Ok(None);
        }
        if crc_fast::crc32_iscsi(&self.buffer) != crc {
            return Err(self.fault("an entry is damaged"));
        }
        ciborium::from_reader(&self.buffer[..]).map(Some).map_err(|error| {
            let reason = match error {
                ciborium::de::Error::Semantic(_, reason) => reason,
                _ => "it is not CBOR".into(),
            };
            let reason: String = reason.chars().take(300).collect();
            self.fault(format!("this release cannot read an entry: {reason:?}"))
        })
    }

    pub(super) fn at_end(&mut self) -> io::Result<bool> {
        self.position = self.bytes_read;
        self.fill(1).map(|more| !more)
    }

    pub(super) fn fault(&self, reason: impl ToString) -> PlaybackError {
        PlaybackError::Unplayable { position: self.position, reason: reason.to_string() }
    }

    /// The buffer grows as bytes arrive, so a length alone reserves nothing.
    fn fill(&mut self, length: u64) -> io::Result<bool> {
        self.buffer.clear();
        let read = self.source.by_ref().take(length).read_to_end(&mut self.buffer)? as u64;
        self.bytes_read += read;
        Ok(read == length)
    }
}
