//! "Did you mean": every error about an unknown name offers the nearest known one.

/// The one of `known` that takes the fewest edits to reach from `word`.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance costs the product of the lengths, and `word` comes from outside.
    let word: String = word.chars().take(128).collect();
    known.into_iter().min_by_key(|name| strsim::osa_distance(&word, name))
}

/// Whether `word` is so like `known` that it is probably a slip for it: at most one edit in five characters.
pub fn is_slip(word: &str, known: &str) -> bool {
    let edits = (known.len() / 5).max(2);
    word.len() <= known.len() + edits && strsim::osa_distance(word, known) <= edits
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slip_finds_its_word() {
        assert_eq!(super::nearest("strat", ["stop", "start", "settle"]), Some("start"));
    }
}
