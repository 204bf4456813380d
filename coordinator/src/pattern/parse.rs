//! Reads RE2/J's syntax. Only whether a name matches is of interest, so captures and greed are checked and dropped.

use std::collections::BTreeSet;

use regex_syntax::hir::{Class, ClassUnicode, Dot, Hir, Look, Repetition};

use super::PatternError::{self, Syntax, TooCostly};
use super::classes;

/// Parsing and compiling both recurse, so nesting is limited.
const MAX_DEPTH: usize = 100;
/// The most ranges in all of a pattern's classes, plus the characters whose case is folded.
const MAX_CLASS_WORK: usize = 2_000_000;
const MAX_REPEAT: u32 = 1000;

type Result<T> = std::result::Result<T, PatternError>;

pub(super) fn parse(pattern: &str) -> Result<Hir> {
    if !crate::codec::fits(pattern) {
        return Err(TooCostly);
    }
    let mut parser =
        Parser { rest: pattern, flags: Flags::default(), group_names: BTreeSet::new(), class_work: 0 };
    let (parsed, _) = parser.alternatives(0)?;
    if parser.rest.is_empty() { Ok(parsed) } else { Err(Syntax("unexpected )")) }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    multi_line: bool,
    dot_matches_newline: bool,
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    group_names: BTreeSet<&'a str>,
    class_work: usize,
}

/// An expression, and how deeply groups and repetitions nest in it.
type Nested = (Hir, usize);

impl<'a> Parser<'a> {
    /// Reads up to a closing parenthesis or the end, inside `open_groups` groups.
    fn alternatives(&mut self, open_groups: usize) -> Result<Nested> {
        let (mut alternatives, mut deepest) = (Vec::new(), 0);
        loop {
            let (items, depths): (Vec<_>, Vec<_>) = self.sequence(open_groups)?.into_iter().unzip();
            deepest = depths.into_iter().fold(deepest, usize::max);
            alternatives.push(Hir::concat(items));
            if !self.eat("|") {
                return Ok((Hir::alternation(alternatives), deeper(deepest)?));
            }
        }
    }

    fn sequence(&mut self, open_groups: usize) -> Result<Vec<Nested>> {
        let (mut items, mut after_repeat) = (Vec::<Nested>::new(), false);
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            if let Some((min, max)) = self.repeat()? {
                if std::mem::replace(&mut after_repeat, true) {
                    return Err(Syntax("invalid nested repetition operator"));
                }
                self.eat("?");
                let (sub, depth) = items.pop().ok_or(Syntax("missing argument to repetition operator"))?;
                items.push((
                    Hir::repetition(Repetition { min, max, greedy: true, sub: sub.into() }),
                    deeper(depth)?,
                ));
                continue;
            }
            // A brace that begins no count is a literal, but RE2/J refuses to repeat it.
            after_repeat = self.rest.starts_with('{');
            if self.eat("(") {
                items.extend(self.group(deeper(open_groups)?)?);
            } else if self.eat(r"\Q") {
                let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                for character in quoted.chars() {
                    items.push((self.literal(character.into())?, 0));
                }
            } else {
                items.push((self.atom()?, 0));
            }
        }
        Ok(items)
    }

    /// Reads `*`, `+`, `?`, `{n}`, `{n,}` or `{n,m}`, if one comes next.
    fn repeat(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        let operators = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        if let Some((_, bounds)) = operators.into_iter().find(|(operator, _)| self.eat(operator)) {
            return Ok(Some(bounds));
        }
        let Some((min, max, rest)) = counts(self.rest) else { return Ok(None) };
        self.rest = rest;
        let valid = (min..=MAX_REPEAT).contains(&max.unwrap_or(min));
        if valid { Ok(Some((min, max))) } else { Err(Syntax("invalid repeat count")) }
    }

    /// Reads what follows `(`. Flags alone, as in `(?i)`, give nothing, and hold until the enclosing group ends.
    fn group(&mut self, open_groups: usize) -> Result<Option<Nested>> {
        let outer_flags = self.flags;
        if self.eat("?P<") || self.eat("?<") {
            let is_word = |name: &&str| {
                !name.is_empty() && name.bytes().all(|it| it == b'_' || it.is_ascii_alphanumeric())
            };
            let name = self.until(">").filter(is_word).ok_or(Syntax("invalid named capture"))?;
            if !self.group_names.insert(name) {
                return Err(Syntax("duplicate capture group name"));
            }
        } else if self.eat("?") && self.set_flags()? == ')' {
            return Ok(None);
        }
        let inner = self.alternatives(open_groups)?;
        self.flags = outer_flags;
        if self.eat(")") { Ok(Some(inner)) } else { Err(Syntax("missing closing )")) }
    }

    /// Returns the character that ends the flags.
    fn set_flags(&mut self) -> Result<char> {
        let mut on = true;
        loop {
            match self.next() {
                Some('i') => self.flags.ignore_case = on,
                Some('m') => self.flags.multi_line = on,
                Some('s') => self.flags.dot_matches_newline = on,
                Some('U') => {}
                Some('-') if on && !self.rest.starts_with([':', ')']) => on = false,
                Some(end @ (':' | ')')) => return Ok(end),
                _ => return Err(Syntax("invalid or unsupported Perl syntax")),
            }
        }
    }

    fn atom(&mut self) -> Result<Hir> {
        let Flags { multi_line, dot_matches_newline, .. } = self.flags;
        let assertions = [
            ("^", if multi_line { Look::StartLF } else { Look::Start }),
            ("$", if multi_line { Look::EndLF } else { Look::End }),
            (r"\A", Look::Start),
            (r"\z", Look::End),
            (r"\b", Look::WordAscii),
            (r"\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = assertions.into_iter().find(|(text, _)| self.eat(text)) {
            Ok(Hir::look(look))
        } else if self.eat(".") {
            Ok(Hir::dot(if dot_matches_newline { Dot::AnyChar } else { Dot::AnyCharExceptLF }))
        } else if self.eat("[") {
            Ok(Hir::class(Class::Unicode(self.bracketed_class()?)))
        } else if let Some(class) = self.escaped_class()? {
            Ok(Hir::class(Class::Unicode(class)))
        } else {
            self.code_point().and_then(|it| self.literal(it))
        }
    }

    fn literal(&mut self, code_point: u32) -> Result<Hir> {
        Ok(Hir::class(Class::Unicode(self.fold(classes::range(code_point, code_point), false)?)))
    }

    /// Reads what follows `[`. A `]` in first place is a literal, and so is a `-` that joins no two characters.
    fn bracketed_class(&mut self) -> Result<ClassUnicode> {
        let (negated, mut ranges) = (self.eat("^"), Vec::new());
        loop {
            ranges.extend(self.class_item()?.iter());
            if self.eat("]") {
                let mut class = ClassUnicode::new(ranges);
                if negated {
                    class.negate();
                }
                return Ok(class);
            }
        }
    }

    fn class_item(&mut self) -> Result<ClassUnicode> {
        if self.rest.starts_with("[:")
            && let Some(opened) = self.until(":]")
        {
            let (negated, name) = strip_caret(opened.strip_prefix("[:").unwrap_or_default());
            return self.fold(classes::posix(name).ok_or(Syntax("unknown POSIX class"))?, negated);
        }
        if let Some(class) = self.escaped_class()? {
            return Ok(class);
        }
        let low = self.code_point()?;
        let high = if !self.rest.starts_with("-]") && self.eat("-") { self.code_point()? } else { low };
        if high < low {
            return Err(Syntax("invalid character class range"));
        }
        self.fold(classes::range(low, high), false)
    }

    /// Reads the likes of `\d`, `\pL` and `\P{Greek}`, if one comes next. A capital letter negates.
    fn escaped_class(&mut self) -> Result<Option<ClassUnicode>> {
        let Some(letter) = self.rest.strip_prefix('\\').and_then(|rest| rest.chars().next()) else {
            return Ok(None);
        };
        let negated = letter.is_ascii_uppercase();
        if let Some(class) = classes::perl(letter.to_ascii_lowercase()) {
            self.rest = &self.rest[2..];
            return self.fold(class, negated).map(Some);
        }
        if !self.eat(r"\p") && !self.eat(r"\P") {
            return Ok(None);
        }
        let name =
            if self.eat("{") { self.until("}").map(String::from) } else { self.next().map(String::from) };
        let (caret, name) = strip_caret(name.as_deref().unwrap_or_default());
        self.fold(classes::unicode(name).ok_or(Syntax("unknown Unicode class"))?, negated != caret).map(Some)
    }

    /// Adds the other cases of its letters to a class if case is ignored, and only then negates it.
    fn fold(&mut self, mut class: ClassUnicode, negated: bool) -> Result<ClassUnicode> {
        let ignore_case = self.flags.ignore_case;
        self.class_work += class.iter().map(|range| if ignore_case { range.len() } else { 1 }).sum::<usize>();
        if self.class_work > MAX_CLASS_WORK {
            return Err(TooCostly);
        }
        if ignore_case {
            class.case_fold_simple();
        }
        if negated {
            class.negate();
        }
        Ok(class)
    }

    /// Reads one character, plain or escaped. The pattern can end here only inside a class.
    fn code_point(&mut self) -> Result<u32> {
        match self.next().ok_or(Syntax("missing closing ]"))? {
            '\\' => self.escape().ok_or(Syntax("invalid escape sequence")),
            plain => Ok(plain.into()),
        }
    }

    fn escape(&mut self) -> Option<u32> {
        let octal_digits = self.rest.bytes().take(3).take_while(|it| matches!(it, b'0'..=b'7')).count();
        // One digit other than 0 would be a back-reference.
        if octal_digits > 1 || self.rest.starts_with('0') {
            return u32::from_str_radix(self.take(octal_digits)?, 8).ok();
        }
        Some(match self.next()? {
            'x' => {
                let digits = if self.eat("{") { self.until("}") } else { self.take(2) };
                let digits = digits.filter(|it| it.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
                u32::from_str_radix(digits, 16).ok().filter(|it| *it <= char::MAX.into())?
            }
            'a' => 0x07,
            't' => 0x09,
            'n' => 0x0a,
            'v' => 0x0b,
            'f' => 0x0c,
            'r' => 0x0d,
            other if other.is_ascii_alphanumeric() => return None,
            other => other.into(),
        })
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.take(next.len_utf8()).and(Some(next))
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(bytes)?;
        Some(taken)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.starts_with(prefix) && self.take(prefix.len()).is_some()
    }

    /// Reads past the next `end`, if there is one, and returns what came before it.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let before;
        (before, self.rest) = self.rest.split_once(end)?;
        Some(before)
    }
}

fn deeper(depth: usize) -> Result<usize> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(TooCostly) }
}

fn strip_caret(name: &str) -> (bool, &str) {
    name.strip_prefix('^').map_or((false, name), |name| (true, name))
}

/// The bounds of the `{n}`, `{n,}` or `{n,m}` that `text` starts with, and what follows it.
fn counts(text: &str) -> Option<(u32, Option<u32>, &str)> {
    let number = |digits: &str| {
        let plain = digits == "0" || digits.starts_with(|it| matches!(it, '1'..='9'));
        (plain && digits.bytes().all(|it| it.is_ascii_digit())).then(|| digits.parse().unwrap_or(u32::MAX))
    };
    let (inside, rest) = text.strip_prefix('{')?.split_once('}')?;
    let (min, max) = inside.split_once(',').unwrap_or((inside, inside));
    Some((number(min)?, if max.is_empty() { None } else { Some(number(max)?) }, rest))
}
