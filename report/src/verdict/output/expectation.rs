//! What a pipeline is expected to do.

use std::fmt;
use std::str::FromStr;

use mootlog_base::TopicName;

/// Every key of one topic must reach another. It is written `orders -> invoices`, with `exactly-once` after it or not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expectation {
    /// The input.
    pub from: TopicName,
    /// The output.
    pub to: TopicName,
    /// Whether the output must have one record for each of the input. If not, one for each key is enough.
    pub exactly_once: bool,
}

impl FromStr for Expectation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed =
            || format!("{text:?} is not like 'orders -> invoices' or 'orders -> invoices exactly-once'");
        let (from, rest) = text.split_once("->").ok_or_else(malformed)?;
        let (from, mut words) = (from.trim(), rest.split_whitespace());
        let to = words.next().ok_or_else(malformed)?;
        let exactly_once = match Vec::from_iter(words).join("-").to_ascii_lowercase().as_str() {
            "" | "at-least-once" => false,
            "exactly-once" => true,
            _ => return Err(malformed()),
        };
        [from, to].into_iter().try_for_each(TopicName::check)?;
        if from == to {
            return Err(format!("{from} cannot be its own output"));
        }
        Ok(Self { from: from.into(), to: to.into(), exactly_once })
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}{}", self.from, self.to, if self.exactly_once { " exactly-once" } else { "" })
    }
}
