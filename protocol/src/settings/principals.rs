//! `ssl.principal.mapping.rules`, which make a user's name of a certificate's subject.

use regex_lite::{Captures, Regex};

use super::definition::Value;

const EXPECTED: &str = "a list of DEFAULT and RULE:PATTERN/REPLACEMENT/[L|U]";

/// The rules of one listener.
#[derive(Clone, Debug)]
pub struct PrincipalRules(Vec<Rule>);

#[derive(Clone, Debug)]
enum Rule {
    Default,
    Replace { whole: Regex, pattern: Regex, replacement: String, case: Option<char> },
}

impl PrincipalRules {
    /// The error says what was expected.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut rules, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let (rule, after) = match rest.strip_prefix("DEFAULT") {
                Some(after) => (Rule::Default, after),
                None => Rule::take(rest)?,
            };
            rules.push(rule);
            let after = after.trim_start();
            rest =
                if after.is_empty() { after } else { after.strip_prefix(',').ok_or(EXPECTED)?.trim_start() };
        }
        Ok(Self(rules))
    }

    /// The name that the first rule to match the whole subject gives.
    pub fn name_of(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| {
            let Rule::Replace { whole, pattern, replacement, case } = rule else {
                return Some(subject.into());
            };
            let name = whole.is_match(subject).then(|| replace_all(pattern, subject, replacement))?;
            Some(match case {
                Some('L') => name.to_lowercase(),
                Some(_) => name.to_uppercase(),
                None => name,
            })
        })
    }
}

impl Rule {
    fn take(text: &str) -> Result<(Self, &str), String> {
        let (pattern, rest) = text.strip_prefix("RULE:").and_then(until_slash).ok_or(EXPECTED)?;
        let (replacement, rest) = until_slash(rest).ok_or(EXPECTED)?;
        let case = rest.chars().next().filter(|c| ['L', 'U'].contains(c));
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|error| format!("rules that mootlog can read ({error})"))
        };
        let (whole, pattern) = (compile(&format!("^(?:{pattern})$"))?, compile(pattern)?);
        Ok((
            Self::Replace { whole, pattern, replacement: replacement.into(), case },
            &rest[case.map_or(0, |_| 1)..],
        ))
    }
}

/// The text before the first slash that is not escaped, and the text after it.
fn until_slash(text: &str) -> Option<(&str, &str)> {
    let mut escaped = false;
    text.split_once(|c| {
        let ends = !escaped && c == '/';
        escaped = !escaped && c == '\\';
        ends
    })
}

/// Java's `replaceAll`, which also replaces an empty match that follows another: `(.*)` matches twice.
fn replace_all(pattern: &Regex, subject: &str, replacement: &str) -> String {
    let (mut name, mut copied, mut from) = (String::new(), 0, Some(0));
    while let Some((groups, found)) =
        from.and_then(|from| pattern.captures_at(subject, from)).and_then(with_match)
    {
        name += &subject[copied..found.start];
        expand(replacement, &groups, &mut name);
        copied = found.end;
        from = if found.is_empty() {
            subject[copied..].chars().next().map(|c| copied + c.len_utf8())
        } else {
            Some(copied)
        };
    }
    name + &subject[copied..]
}

fn with_match(groups: Captures<'_>) -> Option<(Captures<'_>, std::ops::Range<usize>)> {
    let found = groups.get(0)?.range();
    Some((groups, found))
}

/// A number after `$` takes as many digits as still name a group. One that names none stays as it is.
fn expand(replacement: &str, groups: &Captures<'_>, name: &mut String) {
    let mut rest = replacement;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let number = |digits: usize| rest.get(..digits)?.parse().ok().filter(|it| *it < groups.len());
        let numbered =
            || (1..=3).rev().find_map(|digits| Some((groups.get(number(digits)?), &rest[digits..])));
        let named =
            || rest.strip_prefix('{')?.split_once('}').map(|(group, after)| (groups.name(group), after));
        if let Some((group, after)) = numbered().or_else(named).filter(|_| c == '$') {
            *name += group.map_or("", |it| it.as_str());
            rest = after;
        } else if let Some(escaped) = rest.chars().next().filter(|_| c == '\\') {
            name.push(escaped);
            rest = &rest[escaped.len_utf8()..];
        } else {
            name.push(c);
        }
    }
}

pub(super) fn check(value: Value<'_>) -> Result<(), String> {
    PrincipalRules::parse(&value.to_string()).map(drop)
}

/// `super.users`
pub(super) fn check_list(value: Value<'_>) -> Result<(), String> {
    let is_readable = value.to_string().split(';').all(|it| it.trim().is_empty() || it.contains(':'));
    is_readable.then_some(()).ok_or_else(|| "like User:alice;User:bob".into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_first_rule_to_match_the_whole_subject_names_the_user() {
        let rules =
            r"RULE:^CN=([^,]+),OU=a\/b$/$1\/x/L, RULE:CN=(\w),OU=(\w+)/$2$10$3/U ,RULE:O=(.*)/$1/,DEFAULT";
        let rules = PrincipalRules::parse(rules).unwrap();
        for (subject, name) in
            [("CN=Ann,OU=a/b", "ann/x"), ("CN=b,OU=c", "CB0$3"), ("O=d", "d"), ("CN=e,O=f", "CN=e,O=f")]
        {
            assert_eq!(rules.name_of(subject).as_deref(), Some(name));
        }
        assert_eq!(PrincipalRules::parse("RULE:a/b/").unwrap().name_of("aa"), None);
        assert_eq!(PrincipalRules::parse("RULE:.*/b/").unwrap().name_of("aa").as_deref(), Some("bb"));
    }

    #[test]
    fn what_is_no_rule_is_refused() {
        for text in ["default", "RULE:a/b", "RULE:a/b/X", "DEFAULT DEFAULT", "RULE:(/b/", "RULE:a)(b/c/"] {
            assert!(PrincipalRules::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn no_rule_or_subject_panics(rule in r"RULE:[é.*()|\\/]{0,6}/[é$+{}0-2\\]{0,6}/[LUé]?", subject in "[é/]{0,4}") {
            _ = PrincipalRules::parse(&rule).map(|rules| rules.name_of(&subject));
        }
    }
}
