//! The share coordinator: the outcomes of share groups' records, in `__share_group_state` (KIP-932).
//!
//! It knows nothing of members or locks. A group's coordinator has it create and delete the state of each
//! partition, and that partition's leader reads the state once and then writes each outcome. A question appends
//! first and changes memory only if that worked, and is answered once all that is in the log has committed.
//!
//! The topic is not compacted. Each state is a snapshot and the updates after it, and the log is trimmed up to the
//! oldest snapshot that is still needed.

mod batches;
mod coordinator;
mod lifecycle;
mod message;
mod record;
mod shard;
#[cfg(test)]
mod tests;
mod wire;

pub use self::coordinator::ShareCoordinator;
pub use self::message::{
    Answer, DeliveryState, Question, ShareKey, ShareMessage, ShareState, StateBatch, StateEpoch, StateOp,
    StateResult,
};
pub(crate) use self::record::start_offset;
pub use crate::transaction::RequestId;
