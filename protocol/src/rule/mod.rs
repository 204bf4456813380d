//! What request rules need to know of each API: what a request is about, and how it is refused.

mod amendment;
mod refusal;
mod scope;
#[cfg(test)]
mod tests;

pub use amendment::Amendment;
pub use refusal::{Refused, refuse};
pub use scope::{Scope, names_groups, names_topics};
