//! Who a request claims to come from, which both kinds of group check in the same way.

use kafka_protocol::protocol::StrBytes;
use mootlog_base::ErrorCode;

use super::ids::MemberId;

/// Who a request says that it comes from.
#[derive(Clone, Copy)]
pub(super) struct Sender<'a> {
    pub(super) member: &'a MemberId,
    pub(super) instance: Option<&'a StrBytes>,
    /// Its generation or, in a consumer group, its member epoch.
    pub(super) generation: i32,
}

impl Sender<'_> {
    /// Whether it claims to be no member, as an admin client or a producer from before KIP-447 does.
    pub(super) fn is_anonymous(&self) -> bool {
        self.generation < 0 && self.member.is_empty() && self.instance.is_none()
    }
}

/// The request that commits offsets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommitKind {
    Plain { version: i16 },
    Transactional { version: i16 },
}

impl CommitKind {
    pub(super) fn is_transactional(self) -> bool {
        matches!(self, Self::Transactional { .. })
    }
}

/// A member that a LeaveGroup names: its id, which may be empty if it has an instance id.
pub(super) type LeavingMember = (MemberId, Option<StrBytes>);

/// Checks that a request's instance id belongs to its member id.
///
/// `holder` is `None` for a request without an instance id, and otherwise the member, if any, that has that id.
pub(super) fn check_instance(holder: Option<Option<&MemberId>>, member: &MemberId) -> Result<(), ErrorCode> {
    match holder {
        Some(None) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        Some(Some(holder)) if holder != member => Err(ErrorCode::FENCED_INSTANCE_ID),
        _ => Ok(()),
    }
}
