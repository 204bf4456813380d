//! What a partition's leader keeps for share groups (KIP-932), as state machines that know no log and no message.

mod partition;
mod sessions;

pub(crate) use partition::{
    AckRange, AckType, Acquired, Change, Extent, Limits, Lock, SharePartition, Update, Wish,
};
pub use partition::{Cause, Holder};
pub(crate) use sessions::{CLOSING_EPOCH, Member, OPENING_EPOCH, Sessions};
