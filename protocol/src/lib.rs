//! What a Kafka broker and its clients agree on: the wire protocol, how a request is refused, and the settings.
//!
//! It knows nothing of a broker's state. To test an application, use the `mootlog` crate.

// What is public here serves mootlog's own crates, and much of it mirrors Kafka's messages field by field.
#![allow(missing_docs)]

mod call;
mod release;
pub mod rule;
pub mod settings;
pub mod wire;

pub use call::{Call, CallId, ConnectionId, Principal};
pub use release::{Behaviour, Quirks, Release, UnknownRelease};
