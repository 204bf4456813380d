//! "Did you mean": every error about an unknown name offers the nearest known one.

/// The one of `known` that takes the fewest edits to reach from `word`.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance costs the product of the lengths, and `word` comes from outside.
    let word: String = word.chars().take(128).collect();
    known.into_iter().min_by_key(|name| strsim::osa_distance(&word, name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slip_finds_its_word() {
        assert_eq!(super::nearest("strat", ["stop", "start", "settle"]), Some("start"));
    }
}
