//! The regular expressions that clients send, which Kafka gives to RE2/J.
//!
//! No Rust crate reads exactly that dialect, so [`parse`] does, and `regex-automata` does the matching.

mod classes;
mod parse;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Anchored, Input};
use regex_syntax::hir::{Hir, Look};

/// The most memory for a compiled pattern, and again for the states that matching adds to it.
///
/// Matching spends its time making states and never drops one, so this bounds the time too, however many names
/// there are.
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PatternError {
    #[error("{0}")]
    Syntax(&'static str),
    #[error("it is too costly to match")]
    TooCostly,
}

/// A pattern that has to match the whole of a name.
pub(crate) struct Pattern {
    dfa: DFA,
    states: Cache,
}

impl Pattern {
    pub(crate) fn new(pattern: &str) -> Result<Self, PatternError> {
        Self::within(MAX_BYTES, pattern)
    }

    fn within(max_bytes: usize, pattern: &str) -> Result<Self, PatternError> {
        let whole = Hir::concat(vec![parse::parse(pattern)?, Hir::look(Look::End)]);
        let compiler =
            thompson::Config::new().nfa_size_limit(Some(max_bytes)).which_captures(WhichCaptures::None);
        let nfa = thompson::Compiler::new()
            .configure(compiler)
            .build_from_hir(&whole)
            .map_err(|_| PatternError::TooCostly)?;
        let limits = DFA::config().cache_capacity(max_bytes).minimum_cache_clear_count(Some(0));
        let dfa =
            DFA::builder().configure(limits).build_from_nfa(nfa).map_err(|_| PatternError::TooCostly)?;
        Ok(Self { states: dfa.create_cache(), dfa })
    }

    pub(crate) fn matches(&mut self, name: &str) -> Result<bool, PatternError> {
        let found = self.dfa.try_search_fwd(&mut self.states, &Input::new(name).anchored(Anchored::Yes));
        found.map(|end| end.is_some()).map_err(|_| PatternError::TooCostly)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The file's first line has the names, as JSON. Each other line has a pattern, after what RE2/J 1.8 made of
    /// it: `refused`, or a digit for each name that says whether it matched.
    #[test]
    fn patterns_are_refused_and_match_as_in_re2j() {
        let mut lines = include_str!("re2j-answers.txt").lines();
        let names: Vec<String> = serde_json::from_str(lines.next().unwrap()).unwrap();
        let differences = lines.filter_map(|line| {
            let (theirs, pattern) = line.split_once(' ').unwrap();
            let ours: String = match Pattern::new(pattern) {
                Ok(mut it) => {
                    names.iter().map(|name| if it.matches(name).unwrap() { '1' } else { '0' }).collect()
                }
                Err(_) => "refused".into(),
            };
            (ours != theirs).then(|| format!("{pattern} gives {ours}, not {theirs}"))
        });
        assert_eq!(Vec::from_iter(differences), [""; 0]);
    }

    #[test]
    fn a_list_of_topics_as_long_as_a_request_allows_is_matched() {
        let names = Vec::from_iter((0..1900).map(|n| format!("orders.{:09}", n * 524_287)));
        let mut pattern = Pattern::new(&names.join("|").replace('.', "-")).unwrap();
        assert!(names.iter().all(|name| pattern.matches(&name.replace('.', "-")) == Ok(true)));
    }

    #[test]
    fn what_is_huge_or_deep_is_refused() {
        let nested = |depth| format!("{}a{}", "(b|c".repeat(depth), ")*".repeat(depth));
        assert!(Pattern::new(&nested(40)).is_ok());
        let stacked = format!("a{}", "{2}(?i)".repeat(4000));
        for pattern in [
            nested(5000),
            stacked,
            "(".repeat(30_000),
            "a".repeat(40_000),
            "((a{999}){999}){999}".into(),
            r"\pL".repeat(10_000),
        ] {
            assert_eq!(Pattern::new(&pattern).err(), Some(PatternError::TooCostly), "{pattern:.20}");
        }
    }

    #[test]
    fn matching_gives_up_when_it_needs_ever_more_states() {
        let mut pattern = Pattern::within(1 << 20, ".*a[ab]{200}").unwrap();
        let rng = &mut mootlog_base::Rng::new(0, "names");
        let mut name = || String::from_iter((0..249).map(|_| if rng.one_in(2) { 'a' } else { 'b' }));
        assert!((0..5000).any(|_| pattern.matches(&name()) == Err(PatternError::TooCostly)));
    }
}
