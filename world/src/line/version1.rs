//! The words of a line in version 1 of scenario files and recordings, whose stored lines keep their meaning.

use super::tokens::{Token, take_quoted};
use super::words::Words;

/// A command of a cluster. Double quotes open anywhere in a word, and nothing else groups or begins a comment.
pub(crate) fn command(line: &str) -> Result<Words, String> {
    let (mut chars, mut words, mut word) = (line.chars(), Vec::new(), None::<String>);
    while let Some(c) = chars.next() {
        match c {
            '"' => take_quoted(c, &mut chars, word.get_or_insert_default())?,
            _ if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    Ok(words.into_iter().map(|text| Token { text, quoted_from: None }).collect())
}

/// [`command`] as people typed it, when `seed` took the labels that it has since gained for values.
pub(crate) fn typed_command(line: &str) -> Result<Words, String> {
    let (mut tokens, mut in_seed) = (Vec::from_iter(command(line)?.rest()), false);
    for Token { text, .. } in &mut tokens {
        if in_seed && ["header=", "header-hex=", "partition="].iter().any(|label| text.starts_with(label)) {
            text.insert_str(0, "value=");
        }
        in_seed |= text == "seed";
    }
    Ok(tokens.into_iter().collect())
}

/// The `cluster` line, or a step of the simulator. Double quotes open only at a word's start, and have no escapes.
pub(crate) fn step(line: &str) -> Result<Words, String> {
    let (mut rest, mut tokens) = (line.trim(), Vec::new());
    while !rest.is_empty() {
        let quoted = rest.strip_prefix('"');
        let (text, after) = match quoted {
            Some(quoted) => quoted.split_once('"').ok_or("the quote \" is not closed")?,
            None => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
        };
        tokens.push(Token { text: text.into(), quoted_from: quoted.map(|_| 0) });
        rest = after.trim_start();
    }
    Ok(tokens.into_iter().collect())
}
