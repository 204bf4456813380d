//! Reading typed arguments from the words of a line, and writing them back.

use std::collections::VecDeque;
use std::time::Duration;

use mootlog_base::{ErrorCode, NodeId, Offset, PartitionIndex, TopicName, TopicPartition, nearest};
use mootlog_protocol::Release;
use mootlog_storage::Codec;

use super::secret::secret_start;
use super::target::{Target, node_id};
use super::tokens::{Token, quote, split};

/// The words of one line. Each is taken out as it is read, and [`Words::end`] refuses any that nobody asked for.
#[derive(Debug)]
pub struct Words {
    tokens: VecDeque<Token>,
    /// The options and flags that were looked for, from which an error suggests the nearest.
    asked: Vec<&'static str>,
}

impl Words {
    /// Splits a line.
    pub fn new(line: &str) -> Result<Self, String> {
        split(line).map(Self::from_iter).map_err(|why| match secret_start(line) {
            // The usual complaints quote a part of the word.
            Some(_) => "a line with a password or a key cannot be split into words; put that whole value in one pair of \
                        quotes, and within double ones write \\\" \\\\ and \\n"
                .into(),
            None => why,
        })
    }

    /// The next word, which stays where it is.
    pub fn peek(&self) -> Option<&str> {
        self.tokens.front().map(|token| token.text.as_str())
    }

    /// Takes the next argument.
    pub fn take<T: Argument>(&mut self) -> Result<T, String> {
        T::take(self)
    }

    /// Takes the option `key=` or the flag `key`, wherever it stands.
    pub fn named<T: Named>(&mut self, key: &'static str) -> Result<T, String> {
        self.asked.push(key);
        T::take(self, key)
    }

    /// Takes the words that were in quotes or brackets from start to end.
    pub fn quoted(&mut self) -> Vec<String> {
        self.extract(|token| token.quoted_from == Some(0) || token.text.starts_with(['{', '[']))
    }

    /// Takes each `KEY=VALUE` whose key is `wanted`.
    pub(crate) fn pairs(&mut self, wanted: impl Fn(&str) -> bool) -> Vec<(String, String)> {
        let words = self.extract(|token| token.text.split_once('=').is_some_and(|(key, _)| wanted(key)));
        words
            .iter()
            .filter_map(|word| word.split_once('='))
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }

    /// Takes all that are left.
    pub(crate) fn rest(&mut self) -> impl Iterator<Item = Token> {
        self.tokens.drain(..)
    }

    /// Refuses a word that has not been taken.
    pub fn end(&self) -> Result<(), String> {
        let Some(word) = self.peek() else { return Ok(()) };
        let key = word.split('=').next().unwrap_or(word);
        Err(match nearest(key, self.asked.iter().copied()) {
            Some(nearest) if nearest != key => {
                format!("{word:?} is not known here; the nearest is {nearest}")
            }
            Some(_) | None => format!("{word:?} is one word too many"),
        })
    }

    fn extract(&mut self, wanted: impl Fn(&Token) -> bool) -> Vec<String> {
        let (taken, kept): (VecDeque<Token>, _) = self.tokens.drain(..).partition(wanted);
        self.tokens = kept;
        taken.into_iter().map(|token| token.text).collect()
    }
}

impl FromIterator<Token> for Words {
    fn from_iter<I: IntoIterator<Item = Token>>(tokens: I) -> Self {
        Self { tokens: tokens.into_iter().collect(), asked: Vec::new() }
    }
}

/// A value that is written as one word.
pub trait Word: Sized {
    /// Reads the word. The error names it.
    fn read(word: &str) -> Result<Self, String>;

    /// The word, in quotes if it needs them.
    fn write(&self) -> String;

    /// The node that it names, if it does.
    fn target(&mut self) -> Option<&mut Target> {
        None
    }
}

/// A value that is written as any number of words. [`arguments!`](crate::arguments) implements it for a struct.
pub trait Argument: Sized {
    /// Takes its words.
    fn take(words: &mut Words) -> Result<Self, String>;

    /// Adds its words to a line.
    fn put(&self, line: &mut Vec<String>);

    /// The nodes that it names.
    fn targets(&mut self) -> Vec<&mut Target> {
        Vec::new()
    }

    /// Its words, with spaces between them.
    fn line(&self) -> String {
        let mut line = Vec::new();
        self.put(&mut line);
        line.join(" ")
    }
}

/// A value that is found by its key and may be left out: an `Option` is `key=WORD`, and a `bool` is `key` alone.
pub trait Named: Sized {
    /// Takes its word, if there is one.
    fn take(words: &mut Words, key: &str) -> Result<Self, String>;

    /// Adds its word to a line, if it has one.
    fn put(&self, key: &str, line: &mut Vec<String>);

    /// The node that it names, if it does.
    fn target(&mut self) -> Option<&mut Target> {
        None
    }
}

impl<T: Word> Argument for T {
    fn take(words: &mut Words) -> Result<Self, String> {
        T::read(&words.tokens.pop_front().ok_or("an argument is missing")?.text)
    }

    fn put(&self, line: &mut Vec<String>) {
        line.push(self.write());
    }

    fn targets(&mut self) -> Vec<&mut Target> {
        self.target().into_iter().collect()
    }
}

impl<T: Word> Named for Option<T> {
    fn take(words: &mut Words, key: &str) -> Result<Self, String> {
        match &words.pairs(|it| it == key)[..] {
            [] => Ok(None),
            [(_, value)] => T::read(value).map(Some),
            [_, _, ..] => Err(format!("{key} is given twice")),
        }
    }

    fn put(&self, key: &str, line: &mut Vec<String>) {
        line.extend(self.as_ref().map(|value| format!("{key}={}", value.write())));
    }

    fn target(&mut self) -> Option<&mut Target> {
        self.as_mut()?.target()
    }
}

impl Named for bool {
    fn take(words: &mut Words, key: &str) -> Result<Self, String> {
        Ok(!words.extract(|token| token.text == key).is_empty())
    }

    fn put(&self, key: &str, line: &mut Vec<String>) {
        line.extend(self.then(|| key.into()));
    }
}

/// A release has no default where it is named, as in `to=4.1`.
impl Named for Release {
    fn take(words: &mut Words, key: &str) -> Result<Self, String> {
        <Option<Self> as Named>::take(words, key)?.ok_or_else(|| format!("{key}=RELEASE is missing"))
    }

    fn put(&self, key: &str, line: &mut Vec<String>) {
        Some(*self).put(key, line);
    }
}

/// Settings: one `KEY=VALUE` or more.
impl Argument for Vec<(String, String)> {
    fn take(words: &mut Words) -> Result<Self, String> {
        let settings = words.pairs(|_| true);
        match words.peek() {
            Some(word) => Err(format!("{word:?} is not KEY=VALUE")),
            None if settings.is_empty() => Err("no setting is given".into()),
            None => Ok(settings),
        }
    }

    fn put(&self, line: &mut Vec<String>) {
        line.extend(self.iter().map(|(key, value)| match quote(key) {
            plain if plain == *key => format!("{key}={}", quote(value)),
            _ => format!("{key}={value}").write(),
        }));
    }
}

/// Implements [`Word`] for types that are written as they display.
macro_rules! displayed {
    ($($kind:ty => $read:expr;)*) => {$(
        impl Word for $kind {
            fn read(word: &str) -> Result<Self, String> {
                $read(word)
            }

            fn write(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

displayed! {
    u32 => number;
    u64 => number;
    usize => number;
    i32 => number;
    i64 => number;
    Offset => |word| number(word).map(Offset);
    PartitionIndex => |word| number(word).map(PartitionIndex);
    NodeId => |word| node_id(word).ok_or_else(|| format!("{word:?} is not a node's id"));
    TopicName => |word| TopicName::check(word).map(|()| TopicName::from(word));
    TopicPartition => str::parse;
    Codec => str::parse;
    Release => |word: &str| word.parse::<Release>().map_err(|error| error.to_string());
}

fn number<T: std::str::FromStr>(word: &str) -> Result<T, String> {
    word.parse().map_err(|_| format!("{word:?} is not a whole number"))
}

impl Word for String {
    fn read(word: &str) -> Result<Self, String> {
        Ok(word.into())
    }

    fn write(&self) -> String {
        quote(self).into()
    }
}

impl Word for Target {
    fn read(word: &str) -> Result<Self, String> {
        word.parse()
    }

    fn write(&self) -> String {
        self.to_string()
    }

    fn target(&mut self) -> Option<&mut Target> {
        Some(self)
    }
}

impl Word for ErrorCode {
    fn read(word: &str) -> Result<Self, String> {
        word.parse()
    }

    fn write(&self) -> String {
        self.name().map_or_else(|| self.0.to_string(), String::from)
    }
}

impl Word for Duration {
    fn read(word: &str) -> Result<Self, String> {
        humantime::parse_duration(word).map_err(|_| format!("{word:?} is not a time like 250ms, 30s or 7d"))
    }

    fn write(&self) -> String {
        compact(*self)
    }
}

impl Word for Vec<NodeId> {
    fn read(word: &str) -> Result<Self, String> {
        word.split(',').map(NodeId::read).collect()
    }

    fn write(&self) -> String {
        commas(self)
    }
}

/// A span as one word.
pub(crate) fn compact(span: Duration) -> String {
    humantime::format_duration(span).to_string().replace(' ', "")
}

pub(crate) fn commas(ids: &[NodeId]) -> String {
    ids.iter().map(NodeId::to_string).collect::<Vec<_>>().join(",")
}
