//! One sentence of a story, and the clock that gives it its place.

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::NodeId;
use serde::Serialize;

use super::words::Gap;

/// A command may be as long as its sender likes.
pub(super) const MAX_NOTE_CHARS: usize = 600;
/// So may a client's names. Two that begin with the same so many characters share a story.
const MAX_NAME_CHARS: usize = 256;
/// What a note takes in a page besides its texts.
const NOTE_BYTES: usize = 100;
/// What is counted for each tick of the clock, most of which are samples that replace the one before.
const TICK_BYTES: usize = 8;

/// The name of a client, a group or a transactional id.
pub(super) type Name = Arc<str>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(super) struct Moment {
    pub(super) at: u64,
    pub(super) ms: i64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clock {
    /// Its `at` rises with everything that is noted or sampled.
    pub(super) now: Moment,
    /// The first time that was known.
    pub(super) began_ms: Option<i64>,
    /// The `at` of the last fault, repair or other command.
    pub(super) era: u64,
    /// Roughly how many bytes the timeline has grown by since it was measured.
    pub(super) growth: usize,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Note {
    pub(super) at: u64,
    pub(super) ms: i64,
    pub(super) kind: NoteKind,
    /// A few words for the chart.
    pub(super) label: String,
    pub(super) text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) nodes: Vec<NodeId>,
    /// The one partition that a fault or an error is about, by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) partition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) aim: Option<Aim>,
    /// For a fault, what a finding calls it.
    #[serde(skip)]
    pub(super) command: String,
    /// How often the same happened again.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) repeats: u64,
    /// When a fault ended, a client got over an error, or else the last repeat came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) until: Option<Moment>,
    /// Whether the fault is still in force, or the client has yet to get over the error.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_open: bool,
    /// What a client did after an error, and how that ended.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) reaction: String,
    /// The offsets that a log lost: the first, and the one after the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) dropped: Option<(i64, i64)>,
    /// What a new leader lacked, for its election and for the truncations that this causes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) gap: Option<Gap>,
}

/// The one client, group or transactional id that a fault is meant for. The stories of the others leave it out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", content = "id", rename_all = "lowercase")]
pub enum Aim {
    /// By its `client.id`.
    Client(Name),
    /// By its id.
    Group(Name),
    /// By its transactional id.
    Transaction(Name),
}

/// What a note is about, which decides its colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NoteKind {
    /// A fault began, or a rule acted on a request.
    Fault,
    /// A fault ended.
    Repair,
    /// A rule was added or removed, which does nothing until it meets a request.
    Rule,
    /// A partition's leader, or a group's coordinator or generation, changed.
    Election,
    /// A log lost records.
    Loss,
    /// A request failed, a member was thrown out or a transaction was aborted.
    Error,
    /// Anything else.
    #[default]
    Other,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The part of a client's name by which its story is known.
pub(super) fn name(text: &str) -> &str {
    if text.len() <= MAX_NAME_CHARS {
        return text;
    }
    text.char_indices().nth(MAX_NAME_CHARS).map_or(text, |(end, _)| &text[..end])
}

/// The subject of this name, which is added if it is new. A known one costs no copy of the name.
pub(super) fn subject<'a, T: Default>(subjects: &'a mut BTreeMap<Name, T>, text: &str) -> &'a mut T {
    let name = name(text);
    if !subjects.contains_key(name) {
        subjects.insert(name.into(), T::default());
    }
    subjects.get_mut(name).expect("it was just added")
}

pub(super) fn clip(text: &str) -> String {
    match text.char_indices().nth(MAX_NOTE_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

impl Aim {
    /// With the name by which its story is known.
    pub(super) fn clipped(mut self) -> Self {
        let (Self::Client(known) | Self::Group(known) | Self::Transaction(known)) = &mut self;
        *known = name(known).into();
        self
    }
}

impl Clock {
    pub(super) fn set(&mut self, ms: i64) {
        self.now.ms = ms;
        self.began_ms = self.began_ms.or((ms >= 0).then_some(ms));
    }

    pub(super) fn tick(&mut self) -> Moment {
        self.now.at += 1;
        self.growth += TICK_BYTES;
        self.now
    }

    pub(super) fn note(&mut self, kind: NoteKind, label: &str, text: &str) -> Note {
        let Moment { at, ms } = self.tick();
        let note = Note { at, ms, kind, label: clip(label), text: clip(text), ..Note::default() };
        self.growth += note.bytes();
        note
    }
}

impl Note {
    pub(super) fn moment(&self) -> Moment {
        Moment { at: self.at, ms: self.ms }
    }

    /// Roughly what it takes in a page.
    pub(super) fn bytes(&self) -> usize {
        let aim = self
            .aim
            .as_ref()
            .map_or(0, |(Aim::Client(name) | Aim::Group(name) | Aim::Transaction(name))| 32 + name.len());
        let names = self.partition.as_ref().map_or(0, String::len) + aim;
        let span = self.until.map_or(0, |_| NOTE_BYTES / 2);
        NOTE_BYTES + self.label.len() + self.text.len() + self.reaction.len() + names + span
    }
}
