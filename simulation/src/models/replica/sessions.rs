//! Which fetches a leader takes (KIP-227, KAFKA-15221), and which of them count as progress (KAFKA-13141).

use std::collections::BTreeMap;

use mootlog_base::{BrokerEpoch, ErrorCode, MonoTime, NodeId, PartitionId};
use mootlog_broker::Message;
use mootlog_metadata::MetadataImage;
use mootlog_replica::Partition;
use mootlog_replica::message::{Body, FetchId, Position};

use super::{Replica, Role};
use crate::models::Turn;
use crate::models::log::Standing;

#[derive(Debug, Default)]
pub(super) struct Sessions {
    pub(super) of: BTreeMap<NodeId, Session>,
    /// Whose fetch this turn has brought, and the one that it must refuse.
    pub(super) arrived: Option<NodeId>,
    pub(super) refused: Option<(NodeId, FetchId)>,
}

#[derive(Debug)]
pub(super) struct Session {
    pub(super) fetch: FetchId,
    arrived: MonoTime,
    /// When the fetch must be answered, unless it has been.
    pub(super) deadline: Option<MonoTime>,
    pub(super) positions: BTreeMap<PartitionId, Asked>,
    /// The partitions in which a throttle may have held this fetch. It may then wait for its deadline.
    pub(super) held: Vec<PartitionId>,
}

#[derive(Debug)]
pub(super) struct Asked {
    pub(super) position: Position,
    /// Whether the last fetch named it, and whether it has counted as progress in that fetch.
    is_named: bool,
    is_counted: bool,
}

impl Sessions {
    pub(super) fn take_fetch(&mut self, turn: &Turn<'_>, image: &MetadataImage) {
        (self.arrived, self.refused) = (None, None);
        let Some((follower, Message::Replica(message))) = turn.received() else { return };
        let Body::Fetch(fetch) = &message.0 else { return };
        let (last, epoch) = (self.of.get(&follower).map(|session| session.fetch), fetch.id.broker_epoch);
        let is_of_earlier_run =
            epoch != BrokerEpoch::NONE && image.broker(follower).is_some_and(|it| epoch < it.epoch);
        if is_of_earlier_run || last >= Some(fetch.id) || (fetch.previous.is_some() && fetch.previous != last)
        {
            self.refused = Some((follower, fetch.id));
            return;
        }
        let mut positions = self
            .of
            .remove(&follower)
            .filter(|_| fetch.previous.is_some())
            .map(|it| it.positions)
            .unwrap_or_default();
        positions.retain(|id, asked| {
            (asked.is_named, asked.is_counted) = (false, false);
            !fetch.forgotten.contains(id)
        });
        positions.extend(
            fetch
                .positions
                .iter()
                .map(|&(id, position)| (id, Asked { position, is_named: true, is_counted: false })),
        );
        let (arrived, deadline) = (turn.now.mono, Some(turn.now.mono + fetch.max_wait));
        self.of.insert(follower, Session { fetch: fetch.id, arrived, deadline, positions, held: Vec::new() });
        self.arrived = Some(follower);
    }
}

impl Replica {
    /// How a follower's position stands with this replica, or the error that it gets.
    pub(super) fn standing_of(&self, follower: NodeId, position: &Position) -> Result<Standing, ErrorCode> {
        match self.leader() {
            _ if position.leader_epoch < self.state.leader_epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
            _ if position.leader_epoch > self.state.leader_epoch => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            None => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            Some(leader) if leader.progress(follower).is_none() => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            Some(_) => Ok(self.log.standing_of_follower(position.fetch_offset, position.last_fetched_epoch)),
        }
    }

    /// Counts each waiting fetch that has become valid. The log is still as it was before the turn.
    pub(super) fn count_fetches(&mut self, turn: &Turn<'_>, real: &Partition, sessions: &mut Sessions) {
        let Role::Leads(leader) = &mut self.role else { return };
        leader.fetcher = None;
        let (end, new_end) = (self.before.end, real.log().end_offset());
        for (follower, session) in &mut sessions.of {
            let Some(asked) = session.positions.get_mut(&real.id()) else { continue };
            let position = asked.position;
            let counts = !asked.is_counted
                && session.deadline.is_some()
                && self.standing_of(*follower, &position) == Ok(Standing::Within);
            let is_current = position.leader_epoch == self.state.leader_epoch;
            let Role::Leads(leader) = &mut self.role else { return };
            let Some((_, progress)) = leader.followers.iter_mut().find(|it| it.0 == *follower) else {
                continue;
            };
            if counts {
                let offsets = (position.log_start, position.fetch_offset);
                leader.must_reconsider |= offsets != (progress.log_start, progress.log_end);
                (progress.log_start, progress.log_end, progress.broker_epoch) =
                    (offsets.0, offsets.1, session.fetch.broker_epoch);
                progress.latest.note_fetch(position.fetch_offset, end, session.arrived);
                // With new metadata, a coordinator may write before the leader looks at a fetch that was waiting.
                let seen_end = if sessions.arrived.is_some() { end } else { new_end };
                if asked.is_named || position.fetch_offset < end {
                    progress.earliest.note_fetch(position.fetch_offset, seen_end, session.arrived);
                }
                asked.is_counted = true;
                leader.fetcher = leader.fetcher.or(sessions.arrived.filter(|arrived| arrived == follower));
            } else if asked.is_counted
                && is_current
                && position.fetch_offset == end
                && new_end > end
                && !turn.is_forced
            {
                // Once there is a write, the lag of a follower that was idle counts from its last fetch.
                progress.earliest = progress.latest;
            }
        }
    }
}
