//! Lines of text: how they split into words, and how words become typed arguments.
//!
//! `ctl`, the control endpoint, scenario files and scripts all read their lines here.

mod secret;
mod syntax;
mod target;
mod tokens;
pub(crate) mod version1;
mod words;

pub(crate) use secret::secret_start;
pub use syntax::{Syntax, Usage};
pub use target::Target;
pub(crate) use tokens::Token;
pub use tokens::quote;
pub use words::{Argument, Named, Word, Words};
pub(crate) use words::{commas, compact};
