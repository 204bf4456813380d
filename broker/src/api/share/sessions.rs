//! A request's way through its session, and the end of a session.

use mootlog_base::{ErrorCode, PartitionId};
use mootlog_coordinator::share::ShareKey;
use mootlog_protocol::rule::{Refusal, Scope};
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::TopicKey;
use mootlog_protocol::{CallId, ConnectionId};

use super::{Parsed, Pending, Shares, Timer};
use crate::api::Services;
use crate::share::{CLOSING_EPOCH, Member, OPENING_EPOCH};

/// A session remembers partitions that this broker has yet to hear of, but not so many that they fill its memory.
const MAX_UNKNOWN: usize = 256;

impl Shares {
    /// Whether a member's session includes a partition of `scope`, which its requests need not name.
    pub(crate) fn session_has(&self, group: &str, member: &str, scope: &Scope) -> bool {
        let session = self.sessions.get(&Member { group: group.into(), id: member.into() });
        let mut partitions = session.into_iter().flat_map(|it| it.partitions.keys());
        partitions.any(|id| scope.has_partition(&TopicKey::Id(id.topic), id.index))
    }
}

impl Services {
    /// Opens, continues or closes the session, and returns the partitions to fetch from.
    pub(super) fn join_share_session(
        &mut self,
        pending: &mut Pending,
        request: &Parsed,
        refusal: Option<&Refusal>,
    ) -> Result<Vec<PartitionId>, ErrorCode> {
        let member = &request.member;
        if let Some(&Refusal { code: code @ ErrorCode::SHARE_SESSION_NOT_FOUND, .. }) = refusal {
            // The rule's error is made true.
            pending.closed = self.shares.sessions.close(member).unwrap_or_default();
            return Err(code);
        }
        match request.epoch {
            OPENING_EPOCH if !request.is_fetch => return Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH),
            OPENING_EPOCH if !request.acknowledgements.is_empty() => return Err(ErrorCode::INVALID_REQUEST),
            OPENING_EPOCH => {
                let most = self.view().get(keys::SHARE_MAX_SESSIONS);
                self.shares.sessions.open(member, pending.call.id.connection, most)?;
            }
            CLOSING_EPOCH => pending.closed = self.shares.sessions.close(member)?,
            epoch => self.shares.sessions.resume(member, epoch)?,
        }
        let Some(session) = self.shares.sessions.get_mut(member).filter(|_| request.is_fetch) else {
            return Ok(Vec::new());
        };
        request.added.iter().for_each(|id| _ = session.partitions.entry(*id).or_insert(true));
        request.forgotten.iter().for_each(|id| _ = session.partitions.remove(id));
        let mut wanted = Vec::from_iter(session.partitions.keys().copied());
        let unknown = wanted.iter().filter(|id| self.controller.image().partition(**id).is_none());
        unknown.skip(MAX_UNKNOWN).for_each(|id| _ = session.partitions.remove(id));
        // Each partition takes its turn to be first, or a busy one would starve the others.
        let turn = (request.epoch.unsigned_abs() as usize).checked_rem(wanted.len());
        wanted.rotate_left(turn.unwrap_or(0));
        Ok(if request.appetite.is_some() { wanted } else { Vec::new() })
    }

    /// Ends the connection's sessions, and says whether that leaves something for the timers to do.
    ///
    /// Nothing may leave the broker here, since this can be called while it is being polled, or is paused.
    pub(crate) fn share_connection_closed(
        &mut self,
        connection: ConnectionId,
        in_flight: Option<CallId>,
    ) -> bool {
        in_flight.into_iter().for_each(|call| self.shares.abandon_fetch(call));
        let shares = &mut self.shares;
        let Some((group, members)) = shares.sessions.disconnect(connection) else { return false };
        shares.deserted.push(group);
        for member in members {
            let partitions = shares.sessions.close(&member).unwrap_or_default();
            shares.deserted.push(member.group.clone());
            shares.disconnected.push((member, partitions));
        }
        shares.timers.set(Timer::Disconnected, self.now.mono);
        true
    }

    pub(super) fn release_disconnected(&mut self) {
        for (member, partitions) in std::mem::take(&mut self.shares.disconnected) {
            self.release_session(&member, partitions);
        }
        // Nobody tells a leader that an administrator has changed a group's offsets. That takes an empty group, so as
        // in Kafka the leader forgets a group whose last connection has gone, and reads its state anew.
        for group in std::mem::take(&mut self.shares.deserted) {
            if !self.shares.sessions.has_group(&group) {
                let keys = Vec::from_iter(self.shares.led.keys().filter(|key| key.group == group).cloned());
                keys.iter().for_each(|key| self.stop_leading(key, ErrorCode::NOT_LEADER_OR_FOLLOWER));
            }
        }
    }

    /// Releases what a member holds in the partitions of a session that has ended.
    pub(super) fn release_session(&mut self, member: &Member, partitions: Vec<PartitionId>) {
        for partition in partitions {
            let key = ShareKey { group: member.group.clone(), partition };
            if let Some((partition, limits)) = self.shares.ready(&key) {
                let update = partition.release(&member.id, &limits);
                self.store_outcomes(&key, update, None);
            }
        }
    }
}
