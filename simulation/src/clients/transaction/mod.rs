//! An exactly-once copier, and a reader of what it commits.

pub(crate) mod copier;
mod feed;
mod producer;
pub(crate) mod reader;
