//! The verdict as its readers get it: as data, and as text.

mod allow;
mod expectation;
mod finding;
mod kind;
mod report;

pub use allow::Allow;
pub use expectation::Expectation;
pub use finding::Finding;
pub use kind::FindingKind;
pub use report::{Outcome, Report, Seen};

/// `text` without anything that a terminal would act on.
fn plain(text: &str) -> String {
    let escape = |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.to_string() };
    text.chars().map(escape).collect()
}

/// A number with its noun, such as `1 record` or `2 records`.
fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
