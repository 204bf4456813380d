//! A JAAS entry, in which Kafka takes a mechanism's users and options.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::Peekable;
use std::str::Chars;
use std::time::Duration;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
const CLOCK_SKEW: &str = "unsecuredValidatorAllowableClockSkewMs";

/// The options of `CLASS required key="value" ...;`. They hold passwords, so `Debug` leaves them out.
#[derive(Clone, PartialEq, Eq)]
pub struct Jaas(BTreeMap<String, String>);

#[derive(PartialEq)]
enum Token {
    Text(String),
    Sign(char),
}

impl Jaas {
    /// The error follows the setting's name, and quotes nothing of `text`.
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let mut chars = text.chars().peekable();
        let mut tokens = std::iter::from_fn(|| token(&mut chars));
        let (Some(Token::Text(_class)), Some(Token::Text(flag))) = (tokens.next(), tokens.next()) else {
            return Err("must begin with a login module's class and the word required");
        };
        if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(&flag)) {
            return Err("must have the word required after the login module's class");
        }
        let mut options = BTreeMap::new();
        loop {
            match (tokens.next(), tokens.next(), tokens.next()) {
                (Some(Token::Text(key)), Some(Token::Sign('=')), Some(Token::Text(value))) => {
                    options.insert(key, value)
                }
                (Some(Token::Sign(';')), None, _) => break,
                (Some(Token::Sign(';')), ..) => return Err("must have one login module"),
                (None, ..) => return Err("must end in a semicolon"),
                _ => return Err("must have its options as key=\"value\""),
            };
        }
        let jaas = Self(options);
        match jaas.option(CLOCK_SKEW).map(str::parse::<u32>) {
            Some(Err(_)) => Err("must give the allowable clock skew in whole milliseconds"),
            _ => Ok(jaas),
        }
    }

    /// The password with which PLAIN admits a user.
    pub fn password_of(&self, user: &str) -> Option<&str> {
        self.0.get(&format!("user_{user}")).map(String::as_str)
    }

    /// An option without the spaces around it, unless it is blank.
    pub fn option(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// By how much a token's times may be off.
    pub fn allowable_clock_skew(&self) -> Duration {
        Duration::from_millis(self.option(CLOCK_SKEW).and_then(|it| it.parse().ok()).unwrap_or(0))
    }
}

impl fmt::Debug for Jaas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Jaas")
    }
}

/// Reads as Java's `StreamTokenizer` does when Kafka has set it up.
fn token(chars: &mut Peekable<Chars<'_>>) -> Option<Token> {
    let starts_word = |c: char| c.is_ascii_alphabetic() || "-_$".contains(c) || c >= '\u{a0}';
    loop {
        match chars.next()? {
            '\0'..=' ' => {}
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next()? != '*' || chars.next_if_eq(&'/').is_none() {}
            }
            '/' => while !matches!(chars.next()?, '\n' | '\r') {},
            quote @ ('"' | '\'') => return Some(Token::Text(quoted(chars, quote))),
            first if starts_word(first) => {
                let rest = std::iter::from_fn(|| {
                    chars.next_if(|c| starts_word(*c) || c.is_ascii_digit() || *c == '.')
                });
                return Some(Token::Text([first].into_iter().chain(rest).collect()));
            }
            other => return Some(Token::Sign(other)),
        }
    }
}

fn quoted(chars: &mut Peekable<Chars<'_>>, quote: char) -> String {
    let mut text = String::new();
    while let Some(c) = chars.next().filter(|c| ![quote, '\n', '\r'].contains(c)) {
        text.push(match chars.next_if(|_| c == '\\') {
            None => c,
            Some('a') => '\x07',
            Some('b') => '\x08',
            Some('f') => '\x0c',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some('v') => '\x0b',
            Some(first @ '0'..='7') => {
                let more = std::iter::from_fn(|| chars.next_if(|c| c.is_digit(8))).take(if first < '4' {
                    2
                } else {
                    1
                });
                [first].into_iter().chain(more).fold(0, |code, digit| code * 8 + (digit as u8 - b'0')).into()
            }
            Some(other) => other,
        });
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn values_are_bare_or_quoted_and_comments_are_skipped() {
        let text = "a.B REQUIRED // c\n user_ann=tea-1.5 /* d */ user_bea = 'a \"b\"' \"user_c d\"=\"\\\"\\\\\\101\";";
        let jaas = Jaas::parse(text).unwrap();
        let passwords = ["ann", "bea", "c d", "dan"].map(|user| jaas.password_of(user));
        assert_eq!(passwords, [Some("tea-1.5"), Some("a \"b\""), Some("\"\\A"), None]);
    }

    #[test]
    fn what_kafka_cannot_read_is_refused() {
        for text in [
            "",
            "A",
            "A needed;",
            "A required",
            "A required k;",
            "A required k=1;",
            "A required; B required;",
        ] {
            assert!(Jaas::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn any_password_survives_quoting(password in "\\PC{0,12}") {
            let quoted = password.replace('\\', "\\\\").replace('"', "\\\"");
            let jaas = Jaas::parse(&format!("A required user_a=\"{quoted}\";")).unwrap();
            prop_assert_eq!(jaas.password_of("a"), Some(password.as_str()));
        }

        #[test]
        fn no_text_panics(text in "(A required )?[a0-7=;\"'\\\\/* \n]{0,20}") {
            _ = Jaas::parse(&text);
        }
    }
}
