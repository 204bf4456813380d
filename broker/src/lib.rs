//! A Kafka broker, and a world of them, as deterministic state machines.

mod api;
mod call;
mod coordinator;
pub mod settings;
pub mod wire;

pub use call::ConnectionId;
pub use coordinator::group::{GroupSummary, MemberSummary, OffsetSummary};
