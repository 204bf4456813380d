//! Splitting a line into words, and writing any text as one word.
//!
//! A word holds exactly what was typed, less the quotes around it. A line that could mean two things is refused.

use std::borrow::Cow;
use std::fmt::Write;
use std::str::Chars;

/// One word of a line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Token {
    pub(crate) text: String,
    /// Where in `text` the part that was in quotes begins: at 0 for `"a b"`, and at 4 for `key="a b"`.
    pub(crate) quoted_from: Option<usize>,
}

/// Whether a quote or a bracket that follows `before` in a word begins a group of characters.
fn may_open(before: &str) -> bool {
    before.is_empty() || before.ends_with(['=', ':'])
}

/// `text` as one word of a command: as it is if that is safe, and otherwise in double quotes with escapes.
///
/// The result holds no control character, so it is also fit for a terminal.
pub fn quote(text: &str) -> Cow<'_, str> {
    let is_plain = |(place, c): (usize, char)| match c {
        '\'' | '{' | '[' | '“' | '‘' => !may_open(&text[..place]),
        '#' => place > 0,
        _ => !c.is_whitespace() && c.escape_debug().len() == 1,
    };
    if !text.is_empty() && text.char_indices().all(is_plain) {
        return text.into();
    }
    let mut word = String::from('"');
    for c in text.chars() {
        _ = if c == '\'' { word.write_char(c) } else { write!(word, "{}", c.escape_debug()) };
    }
    (word + "\"").into()
}

/// The words of a line, up to a `#` that stands alone.
pub(super) fn split(line: &str) -> Result<Vec<Token>, String> {
    let (mut chars, mut tokens) = (line.trim().chars(), Vec::new());
    loop {
        let rest = chars.as_str().trim_start();
        let comment = rest.strip_prefix('#');
        let passed = if comment.is_some() {
            chars.as_str()
        } else {
            &chars.as_str()[..chars.as_str().len() - rest.len()]
        };
        if passed.contains(['\n', '\r']) {
            return Err("a command is one line; within double quotes, \\n is a line break".into());
        }
        match comment {
            Some(text) if text.starts_with(|c: char| !c.is_whitespace()) => {
                return Err(
                    "a word that begins with # needs quotes, and a comment needs a space after its #".into(),
                );
            }
            None if !rest.is_empty() => chars = rest.chars(),
            Some(_) | None => return Ok(tokens),
        }
        tokens.push(next_token(&mut chars)?);
    }
}

fn next_token(chars: &mut Chars<'_>) -> Result<Token, String> {
    let mut token = Token::default();
    while let Some(c) = chars.clone().next().filter(|c| !c.is_whitespace()) {
        chars.next();
        match c {
            _ if token.quoted_from.is_some() => {
                return Err(format!(
                    "{c:?} follows a closing quote; put the whole word in one pair of quotes"
                ));
            }
            '"' | '\'' if may_open(&token.text) => {
                token.quoted_from = Some(token.text.len());
                take_quoted(c, chars, &mut token.text)?;
            }
            '{' | '[' if may_open(&token.text) => take_bracketed(c, chars, &mut token.text)?,
            '“' | '‘' if may_open(&token.text) => {
                return Err(format!("{c} does not group words; use a straight quote, \" or '"));
            }
            '"' => {
                return Err(format!(
                    "a double quote follows {:?}; put the whole word in single quotes",
                    token.text
                ));
            }
            _ => token.text.push(c),
        }
    }
    if token.quoted_from.is_none() && token.text.ends_with('\\') {
        return Err("a backslash does not join words; put the whole word in quotes".into());
    }
    Ok(token)
}

/// As in a shell, a backslash escapes within double quotes and is itself within single ones.
pub(super) fn take_quoted(quote: char, chars: &mut Chars<'_>, text: &mut String) -> Result<(), String> {
    loop {
        match chars.next() {
            Some(c) if c == quote => return Ok(()),
            Some('\\') if quote == '"' => text.push(unescape(chars)?),
            Some(c) => text.push(c),
            None => return Err(format!("the quote {quote} is not closed")),
        }
    }
}

/// Takes everything up to the matching bracket unchanged, so that JSON needs no quotes around it.
fn take_bracketed(bracket: char, chars: &mut Chars<'_>, text: &mut String) -> Result<(), String> {
    text.push(bracket);
    let (mut depth, mut in_string) = (1_usize, false);
    while depth > 0 {
        let c = chars
            .next()
            .ok_or_else(|| format!("the bracket {bracket} is not closed; put the word in quotes"))?;
        text.push(c);
        match c {
            '"' => in_string = !in_string,
            '\\' if in_string => text.extend(chars.next()),
            '{' | '[' if !in_string => depth += 1,
            '}' | ']' if !in_string => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

fn unescape(chars: &mut Chars<'_>) -> Result<char, String> {
    let escaped = match chars.next() {
        Some(c @ ('"' | '\\')) => Some(c),
        Some('n') => Some('\n'),
        Some('r') => Some('\r'),
        Some('t') => Some('\t'),
        Some('0') => Some('\0'),
        Some('u') if chars.next() == Some('{') => {
            let digits: String = chars.take_while(|c| *c != '}').collect();
            u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32)
        }
        _ => None,
    };
    escaped.ok_or_else(|| r#"within double quotes, the escapes are \" \\ \n \r \t \0 and \u{HEX}"#.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Result<Vec<String>, String> {
        Ok(split(line)?.into_iter().map(|token| token.text).collect())
    }

    #[test]
    fn a_word_is_what_was_typed() {
        for (line, wanted) in [
            (r#"{"id":1}"#, &[r#"{"id":1}"#][..]),
            (r#"{"a": ["}", "\""]} [1, 2]"#, &[r#"{"a": ["}", "\""]}"#, "[1, 2]"]),
            (r#"'{"item": "toast"}' 'a\n'"#, &[r#"{"item": "toast"}"#, r"a\n"]),
            ("tea # it's first", &["tea"]),
            (r##"it's a#b "# c" C:\tea"##, &["it's", "a#b", "# c", r"C:\tea"]),
            ("key='a b' header=a:\"b\\tc\"\r\n", &["key=a b", "header=a:b\tc"]),
        ] {
            assert_eq!(words(line).unwrap(), wanted);
        }
    }

    #[test]
    fn a_line_that_could_mean_two_things_is_refused() {
        for line in [
            "\"a",
            "'a",
            "{a",
            "a\"b\"",
            "\"a\"b",
            "'a''b'",
            "a #b",
            "a\nb",
            "a # b\nc",
            "“a b”",
            "a\\ b",
            r#""\q""#,
        ] {
            assert!(words(line).is_err(), "{line}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_one_word_without_control_characters(text in r#"[a=:#'"“{}\[\]\\ \n\x00\x1bé\u{301}\u{202e}\u{a0}]{0,6}"#) {
            let word = quote(&text);
            assert!(!word.contains(|c: char| c.is_control() || c == '\u{202e}'), "{word}");
            assert_eq!(words(&format!(" a={word}  {word}")).unwrap(), [format!("a={text}"), text.clone()]);
        }
    }
}
