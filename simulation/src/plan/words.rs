//! The words of one command.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use mootlog_base::{NodeId, nearest};

/// Every timer on the way is fired, so a longer time would keep a run busy for minutes.
pub(super) const MAX_TIME: Duration = Duration::from_secs(24 * 60 * 60);

/// What follows a verb: arguments in order, `KEY=VALUE` options, bare flags and `"quoted values"`.
///
/// Each is taken out as it is read, and [`Words::end`] refuses what nobody asked for.
#[derive(Debug)]
pub(crate) struct Words<'a> {
    words: Vec<&'a str>,
    asked: Vec<&'static str>,
}

impl<'a> Words<'a> {
    pub(crate) fn new(mut line: &'a str) -> Result<Self, String> {
        let mut words = Vec::new();
        while let Some(start) = line.find(|it: char| !it.is_whitespace()) {
            line = &line[start..];
            let end = match line.strip_prefix('"') {
                Some(rest) => rest.find('"').ok_or_else(|| format!("{line:?} has no closing quote"))? + 2,
                None => line.find(char::is_whitespace).unwrap_or(line.len()),
            };
            words.push(&line[..end]);
            line = &line[end..];
        }
        Ok(Self { words, asked: Vec::new() })
    }

    /// The next argument.
    pub(crate) fn next<T: Word>(&mut self) -> Result<T, String> {
        if self.words.is_empty() { Err("an argument is missing".into()) } else { read(self.words.remove(0)) }
    }

    /// The value of `key=`.
    pub(crate) fn option<T: Word>(&mut self, key: &'static str) -> Result<Option<T>, String> {
        self.asked.push(key);
        let place = self.words.iter().position(|word| word.split_once('=').is_some_and(|(it, _)| it == key));
        place.map(|place| read(&self.words.remove(place)[key.len() + 1..])).transpose()
    }

    /// The value of `key=`, which must lie in `range`.
    pub(crate) fn count(
        &mut self,
        key: &'static str,
        range: RangeInclusive<u64>,
    ) -> Result<Option<u64>, String> {
        match self.option(key)? {
            Some(count) if !range.contains(&count) => {
                Err(format!("\"{key}={count}\" is outside {} to {}", range.start(), range.end()))
            }
            count => Ok(count),
        }
    }

    pub(crate) fn flag(&mut self, name: &'static str) -> bool {
        self.asked.push(name);
        self.words.iter().position(|word| *word == name).map(|place| self.words.remove(place)).is_some()
    }

    /// The quoted values, without their quotes.
    pub(crate) fn quoted(&mut self) -> Vec<&'a str> {
        self.words.extract_if(.., |word| word.starts_with('"')).map(|word| &word[1..word.len() - 1]).collect()
    }

    /// The options whose keys have a dot, as Kafka's settings do.
    pub(crate) fn settings(&mut self) -> Vec<(&'a str, &'a str)> {
        let is_setting = |word: &mut &str| word.split_once('=').is_some_and(|(key, _)| key.contains('.'));
        self.words.extract_if(.., is_setting).filter_map(|word| word.split_once('=')).collect()
    }

    pub(crate) fn end(self) -> Result<(), String> {
        let Some(word) = self.words.first() else { return Ok(()) };
        let key = word.split('=').next().unwrap_or(word);
        Err(match nearest(key, self.asked) {
            Some(nearest) if nearest != key => {
                format!("{word:?} is not known here; the nearest is {nearest}")
            }
            _ => format!("{word:?} is one word too many"),
        })
    }
}

fn read<T: Word>(word: &str) -> Result<T, String> {
    T::read(word)
        .map_err(|why| if why.contains(word) && !word.is_empty() { why } else { format!("{word:?}: {why}") })
}

/// Something that is written as one word.
pub(crate) trait Word: Sized {
    fn read(word: &str) -> Result<Self, String>;
}

fn parsed<T: FromStr<Err: Display>>(word: &str) -> Result<T, String> {
    word.parse().map_err(|error: T::Err| error.to_string())
}

macro_rules! parsed_words {
    ($($kind:ty),*) => {$(
        impl Word for $kind {
            fn read(word: &str) -> Result<Self, String> {
                parsed(word)
            }
        }
    )*};
}
parsed_words!(u64, i64, i32, String, mootlog_base::TopicPartition, mootlog_storage::Codec, crate::Acks);

impl Word for NodeId {
    fn read(word: &str) -> Result<Self, String> {
        let id = word.strip_prefix(['b', 'c']).unwrap_or(word).parse();
        id.map(NodeId).map_err(|_| format!("{word:?} is not a node's id"))
    }
}

impl Word for Duration {
    fn read(word: &str) -> Result<Self, String> {
        let span = humantime::parse_duration(word).ok().filter(|span| *span <= MAX_TIME);
        span.ok_or_else(|| format!("{word:?} is not a time like 250ms or 30s, of at most a day"))
    }
}

/// `2ms` or `1ms..5ms`.
impl Word for RangeInclusive<Duration> {
    fn read(word: &str) -> Result<Self, String> {
        let (least, most) = word.split_once("..").unwrap_or((word, word));
        let range = Duration::read(least)?..=Duration::read(most)?;
        if range.is_empty() { Err(format!("{word:?} ends before it starts")) } else { Ok(range) }
    }
}
