//! The regular expressions that clients send, which are RE2's.

use regex_lite::{Error, Regex, RegexBuilder};

/// The most memory that a compiled pattern may take.
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// Compiles a pattern that has to match the whole of a name.
pub(super) fn whole_match(pattern: &str) -> Result<Regex, Error> {
    let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build();
    let pattern = escape_quotations(pattern);
    // Alone first, as the wrapping could balance a pattern such as `a)(b`.
    compile(&pattern)?;
    compile(&format!("^(?:{pattern})$"))
}

/// Rewrites `\Q...\E`, which Java's `Pattern.quote` produces and `regex_lite` does not know.
fn escape_quotations(mut pattern: &str) -> String {
    let mut escaped = String::new();
    while let Some((before, after)) = pattern.split_once('\\') {
        escaped.push_str(before);
        let mut rest = after.chars();
        match rest.next() {
            Some('Q') => {
                let (quoted, after) = rest.as_str().split_once(r"\E").unwrap_or((rest.as_str(), ""));
                escaped.push_str(&regex_lite::escape(quoted));
                pattern = after;
            }
            other => {
                escaped.extend(['\\'].into_iter().chain(other));
                pattern = rest.as_str();
            }
        }
    }
    escaped + pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_only() {
        let matches = |pattern, name| whole_match(pattern).unwrap().is_match(name);
        assert!(matches(r"a|b\d+", "b12") && !matches(r"a|b\d+", "ab1"));
        assert!(matches(r"\Qa.b\E-.", "a.b-c") && !matches(r"\Qa.b\E-.", "axb-c"));
        assert!(matches(r"\\Q", r"\Q"));
    }

    #[test]
    fn what_re2_refuses_and_what_is_huge_is_an_error() {
        for pattern in ["(", "a)(b", "(?=a)a", "\\", "((a{999}){999}){999}"] {
            assert!(whole_match(pattern).is_err(), "{pattern}");
        }
    }
}
