//! Finding a password or a key in a line, whether or not that line can be read.

use mootlog_protocol::settings::is_secret;

/// Where the first secret of a line begins: the password of `set-password`, or a secret setting of `cluster`.
pub(crate) fn secret_start(line: &str) -> Option<usize> {
    let place = |word: &str| word.as_ptr().addr() - line.as_ptr().addr();
    let mut words = line.trim_start().trim_start_matches('>').split_whitespace();
    let verb = words.next().and_then(|first| if first == "at" { words.nth(1) } else { Some(first) })?;
    match verb.to_ascii_lowercase().as_str() {
        "set-password" => words.nth(1).map(place),
        "cluster" => words.find_map(|word| {
            let (key, value) = word.split_once('=')?;
            is_secret(key.trim_start_matches(['"', '\''])).then(|| place(value))
        }),
        _ => None,
    }
}
