//! Tables from which a type's usage, parsing and printing all derive, so that the three cannot disagree.

use std::fmt;

use mootlog_base::nearest;

use super::target::Target;
use super::words::Words;

/// How one verb is written, and what it does. It displays as the verb and its arguments.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The first word.
    pub verb: &'static str,
    /// What follows.
    pub arguments: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str([self.verb, self.arguments].join(" ").trim_end())
    }
}

/// An enum that is written as a verb and its arguments. [`syntax!`](crate::syntax) implements it.
pub trait Syntax: Sized {
    /// Every verb.
    fn usage() -> impl Iterator<Item = Usage>;

    /// The first word.
    fn verb(&self) -> &'static str;

    /// Takes what follows `verb`, unless that is not one of its verbs.
    fn take_arguments(verb: &str, words: &mut Words) -> Result<Option<Self>, String>;

    /// Adds what follows the verb to a line.
    fn put_arguments(&self, line: &mut Vec<String>);

    /// The nodes that it names.
    fn targets_mut(&mut self) -> Vec<&mut Target>;

    /// Its words, each in quotes if it needs them.
    fn words(&self) -> Vec<String> {
        let mut line = vec![self.verb().into()];
        self.put_arguments(&mut line);
        line
    }

    /// Takes a verb and its arguments from the middle of a line. The error lists the verbs.
    fn take_verb(words: &mut Words) -> Result<Self, String> {
        let verb: String = words.take()?;
        Self::take_arguments(&verb, words)?.ok_or_else(|| {
            let all = Vec::from_iter(Self::usage().map(|usage| usage.to_string()));
            format!("{verb:?} is not one of {}", all.join(" | "))
        })
    }

    /// Reads all of `words` as one command. The error shows how that command is written.
    fn from_words(mut words: Words) -> Result<Self, String> {
        let verb: String = words.take().unwrap_or_default();
        let read = Self::take_arguments(&verb, &mut words).transpose().ok_or_else(|| {
            let nearest = nearest(&verb, Self::usage().map(|usage| usage.verb)).unwrap_or_default();
            format!("unknown command {verb:?}; the nearest is {nearest}")
        })?;
        read.and_then(|command| words.end().map(|()| command)).map_err(|why| {
            Self::usage()
                .filter(|it| it.verb == verb)
                .fold(why, |why, usage| format!("{why} (usage: {usage})"))
        })
    }
}

/// Implements [`Syntax`] and `Display` for an enum, from one row for each verb:
///
/// ```text
/// "VERB" "ARGUMENTS" "What it does": field, other = "key" => Variant(field, other);
/// ```
///
/// The fields are read and printed in the order given. A plain one is an [`Argument`](super::Argument), and one
/// with a key is [`Named`](super::Named). What follows the arrow both builds the value and matches it, so the compiler
/// names any variant that has no row.
#[doc(hidden)]
#[macro_export]
macro_rules! syntax {
    ($kind:ty; $(
        $verb:literal $arguments:literal $summary:literal: $($field:ident $(= $key:literal)?),* =>
        $variant:ident $(($($tuple:tt)*))? $({$($named:tt)*})?;
    )*) => {
        impl $crate::line::Syntax for $kind {
            fn usage() -> impl Iterator<Item = $crate::line::Usage> {
                [$($crate::line::Usage { verb: $verb, arguments: $arguments, summary: $summary }),*].into_iter()
            }

            #[allow(unused_variables)]
            fn verb(&self) -> &'static str {
                match self {
                    $(Self::$variant $(($($tuple)*))? $({$($named)*})? => $verb,)*
                }
            }

            fn take_arguments(verb: &str, words: &mut $crate::line::Words) -> Result<Option<Self>, String> {
                Ok(match verb {
                    $($verb => {
                        $(let $field = $crate::field!(take words $($key)?);)*
                        Some(Self::$variant $(($($tuple)*))? $({$($named)*})?)
                    })*
                    _ => None,
                })
            }

            fn put_arguments(&self, line: &mut Vec<String>) {
                match self {
                    $(Self::$variant $(($($tuple)*))? $({$($named)*})? => {
                        $($crate::field!(put $field line $($key)?);)*
                    })*
                }
            }

            fn targets_mut(&mut self) -> Vec<&mut $crate::line::Target> {
                let mut targets = Vec::new();
                match self {
                    $(Self::$variant $(($($tuple)*))? $({$($named)*})? => {
                        $(targets.extend($crate::field!(targets $field $($key)?));)*
                    })*
                }
                targets
            }
        }

        impl std::fmt::Display for $kind {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&$crate::line::Syntax::words(self).join(" "))
            }
        }
    };
}

/// Implements [`Argument`](super::Argument) for a struct, from all its fields as [`syntax!`](crate::syntax) takes them.
/// A function after a semicolon checks the value, and may tidy it, once it is read.
#[doc(hidden)]
#[macro_export]
macro_rules! arguments {
    ($kind:ty: $($field:ident $(= $key:literal)?),* $(; $check:expr)?) => {
        impl $crate::line::Argument for $kind {
            fn take(words: &mut $crate::line::Words) -> Result<Self, String> {
                #[allow(unused_mut)]
                let mut value = Self { $($field: $crate::field!(take words $($key)?)),* };
                $($check(&mut value)?;)?
                Ok(value)
            }

            fn put(&self, line: &mut Vec<String>) {
                let Self { $($field),* } = self;
                $($crate::field!(put $field line $($key)?);)*
            }

            fn targets(&mut self) -> Vec<&mut $crate::line::Target> {
                let (Self { $($field),* }, mut targets) = (self, Vec::new());
                $(targets.extend($crate::field!(targets $field $($key)?));)*
                targets
            }
        }
    };
}

/// Chooses between [`Argument`](super::Argument) and [`Named`](super::Named), by whether a field has a key.
#[doc(hidden)]
#[macro_export]
macro_rules! field {
    (take $words:ident) => {
        $words.take()?
    };
    (take $words:ident $key:literal) => {
        $words.named($key)?
    };
    (put $field:ident $line:ident) => {
        $crate::line::Argument::put($field, $line)
    };
    (put $field:ident $line:ident $key:literal) => {
        $crate::line::Named::put($field, $key, $line)
    };
    (targets $field:ident) => {
        $crate::line::Argument::targets($field)
    };
    (targets $field:ident $key:literal) => {
        $crate::line::Named::target($field)
    };
}
