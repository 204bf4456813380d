//! A world's inputs, kept so that its run can be repeated with no client present.
//!
//! A [`Recorder`] sits beside a driver's world, and a [`Playback`] drives a new one. `docs/formats.md` has the format.

mod entry;
mod playback;
mod recorder;
mod requests;
#[cfg(test)]
mod tests;

use std::io;

pub use entry::MAGIC;
pub use playback::{Ending, Playback};
pub use recorder::Recorder;

/// The release that this is.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Why a recording cannot be played further.
#[derive(Debug, thiserror::Error)]
pub enum PlaybackError {
    /// The file could not be read.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// It is damaged, or holds what this release cannot play.
    #[error("at byte {position}: {reason}")]
    Unplayable {
        /// Where the entry at fault begins.
        position: u64,
        /// What is wrong with it.
        reason: String,
    },
    /// The world did not do what was recorded. This names the first difference.
    #[error("{0}")]
    Mismatch(String),
}
