//! Share sessions: which partitions each member fetches from this broker, and the epoch of its next request.

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::{ErrorCode, PartitionId};
use mootlog_protocol::ConnectionId;

pub(crate) const OPENING_EPOCH: i32 = 0;
pub(crate) const CLOSING_EPOCH: i32 = -1;

/// Any id will do, since leaders know nothing of a group's membership.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Member {
    pub(crate) group: Arc<str>,
    pub(crate) id: Arc<str>,
}

#[derive(Debug)]
pub(crate) struct Session {
    next_epoch: i32,
    /// The connection that opened it, with which it ends.
    connection: ConnectionId,
    /// Each says whether the next reply must list it even with nothing to say: it is new, or it had an error.
    pub(crate) partitions: BTreeMap<PartitionId, bool>,
}

#[derive(Debug, Default)]
pub(crate) struct Sessions {
    open: BTreeMap<Member, Session>,
    /// The group for which each connection last opened a session, which may have been closed since.
    groups: BTreeMap<ConnectionId, Arc<str>>,
}

impl Sessions {
    /// Replaces the member's session if it has one.
    pub(crate) fn open(
        &mut self,
        member: &Member,
        connection: ConnectionId,
        most: usize,
    ) -> Result<(), ErrorCode> {
        if self.open.len() >= most && !self.open.contains_key(member) {
            return Err(ErrorCode::SHARE_SESSION_LIMIT_REACHED);
        }
        self.open.insert(member.clone(), Session { next_epoch: 1, connection, partitions: BTreeMap::new() });
        self.groups.insert(connection, member.group.clone());
        Ok(())
    }

    /// Uses up `epoch`, if it is the one that the session expects.
    pub(crate) fn resume(&mut self, member: &Member, epoch: i32) -> Result<(), ErrorCode> {
        let session = self.open.get_mut(member).ok_or(ErrorCode::SHARE_SESSION_NOT_FOUND)?;
        if session.next_epoch != epoch {
            return Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH);
        }
        session.next_epoch = epoch.checked_add(1).unwrap_or(1);
        Ok(())
    }

    /// Returns the partitions that the session had.
    pub(crate) fn close(&mut self, member: &Member) -> Result<Vec<PartitionId>, ErrorCode> {
        let session = self.open.remove(member).ok_or(ErrorCode::SHARE_SESSION_NOT_FOUND)?;
        Ok(session.partitions.into_keys().collect())
    }

    pub(crate) fn get(&self, member: &Member) -> Option<&Session> {
        self.open.get(member)
    }

    pub(crate) fn get_mut(&mut self, member: &Member) -> Option<&mut Session> {
        self.open.get_mut(member)
    }

    pub(crate) fn has_group(&self, group: &Arc<str>) -> bool {
        let least = Member { group: group.clone(), id: "".into() };
        self.open.range(least..).next().is_some_and(|(member, _)| member.group == *group)
    }

    /// Forgets a connection. If it ever opened a session, this returns that group and the sessions that are still open.
    pub(crate) fn disconnect(&mut self, connection: ConnectionId) -> Option<(Arc<str>, Vec<Member>)> {
        let group = self.groups.remove(&connection)?;
        let own = self.open.iter().filter(|(_, session)| session.connection == connection);
        Some((group, own.map(|(member, _)| member.clone()).collect()))
    }

    /// How many sessions there are, and how many partitions in all of them.
    pub(crate) fn size(&self) -> usize {
        self.open.values().map(|session| 1 + session.partitions.len()).sum()
    }
}
