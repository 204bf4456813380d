//! Splitting a line into words, and writing any text as one word.

use std::borrow::Cow;
use std::fmt::Write;

/// `text` as one word of a command: as it is if that is safe, and otherwise in double quotes with escapes.
///
/// The result holds no control character, so it is also fit for a terminal.
pub fn quote(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c == '\'' || (!c.is_whitespace() && c.escape_debug().len() == 1);
    if !text.is_empty() && !text.starts_with('#') && text.chars().all(is_plain) {
        return text.into();
    }
    let mut word = String::from('"');
    for c in text.chars() {
        _ = if c == '\'' { word.write_char(c) } else { write!(word, "{}", c.escape_debug()) };
    }
    (word + "\"").into()
}

/// The words of a line. Double quotes may open anywhere in a word, and only within them does `\` escape.
pub(super) fn split(line: &str) -> Result<Vec<String>, String> {
    let (mut words, mut word, mut quoted) = (Vec::new(), None::<String>, false);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => {
                quoted = !quoted;
                word.get_or_insert_default();
            }
            '\\' if quoted => word.get_or_insert_default().push(unescape(&mut chars)?),
            _ if c.is_whitespace() && !quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    if quoted { Err("a double quote is not closed".into()) } else { Ok(words) }
}

fn unescape(chars: &mut std::str::Chars<'_>) -> Result<char, String> {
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
    escaped.ok_or_else(|| r#"within quotes, the escapes are \" \\ \n \r \t \0 and \u{HEX}"#.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_one_word_without_control_characters() {
        for text in
            ["", "tea", "it's", "two words", "{\"a\": \"\\\"}", "\x1b[2J\r\n\0", "é\u{301}\u{202e}\u{a0}"]
        {
            let word = quote(text);
            assert!(!word.contains(|c: char| c.is_control() || c == '\u{202e}'), "{word}");
            assert_eq!(split(&format!(" a={word}  {word}")).unwrap(), [&format!("a={text}"), text]);
        }
        assert!(split("\"open").is_err() && split(r#""\q""#).is_err());
    }
}
