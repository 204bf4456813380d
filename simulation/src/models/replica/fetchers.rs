//! When a follower must fetch, and what its fetches must say.

use std::collections::BTreeMap;

use mootlog_base::{MonoTime, NodeId, PartitionId};
use mootlog_broker::Message;
use mootlog_replica::message::{Answer, Body, FetchId, Position};

use super::follower::FOLLOWER;
use super::throttles::{Meter, THROTTLE};
use super::{Replica, Replicas, Role, Timing};
use crate::models::{Turn, Verdict, about, must, must_have};

#[derive(Debug, Default)]
pub(super) struct Fetchers(BTreeMap<NodeId, Fetcher>);

#[derive(Debug, Default)]
struct Fetcher {
    last: Option<(FetchId, MonoTime)>,
    /// When the leader refused the last fetch, so that the next waits for a back-off.
    refused_at: Option<MonoTime>,
    /// What the leader has been told.
    told: BTreeMap<PartitionId, Position>,
}

impl Fetchers {
    pub(super) fn check_fetches(
        &mut self,
        turn: &Turn<'_>,
        replicas: &mut Replicas,
        timing: &Timing,
        meter: &mut Meter,
        is_applied: bool,
    ) -> Verdict {
        count_appended(turn, replicas, meter);
        let mut awaiting = self.take_reply(turn);
        for (leader, message) in turn.sent() {
            let Message::Replica(message) = message else { continue };
            let Body::Fetch(fetch) = &message.0 else { continue };
            let fetcher = self.0.entry(leader).or_default();
            let last = fetcher.last.replace((fetch.id, turn.now.mono)).map(|last| last.0);
            let follows = last < Some(fetch.id) && (fetch.previous.is_none() || fetch.previous == last);
            must!(FOLLOWER, follows, "sends {:?} after {last:?}, as if after {:?}", fetch.id, fetch.previous);
            fetcher.told.retain(|id, _| fetch.previous.is_some() && !fetch.forgotten.contains(id));
            fetcher.told.extend(fetch.positions.iter().copied());
            fetcher.refused_at = None;
            awaiting.take_if(|awaiting| *awaiting == leader);
            for (id, position) in &fetch.positions {
                let due = replicas.get_mut(id).and_then(|replica| {
                    if replica.is_in_doubt {
                        replica.adopt_heard(position);
                    }
                    replica.is_in_doubt &= !replica.log.is_predictable(turn);
                    replica.position()
                });
                must_have!(FOLLOWER, "sent the position", Some((leader, *position)), due);
                // The fetch that opens a session names every partition that is not sitting out already.
                let is_throttled = !is_applied
                    && fetch.previous.is_some()
                    && replicas[id].throttles_itself(turn.node, position);
                must!(
                    THROTTLE,
                    !(is_throttled && meter.is_surely_over(turn.now.mono)),
                    "fetches {id:?}, where it is out of sync, though it is over its limit"
                );
            }
        }
        for (leader, fetcher) in self.0.iter().filter(|(_, it)| it.refused_at.is_none()) {
            let follows = |id| {
                replicas.get(id).is_some_and(|it: &Replica| {
                    it.is_in_doubt || it.position().is_some_and(|it| it.0 == *leader)
                })
            };
            let stale = fetcher.told.keys().find(|id| !follows(*id));
            must!(FOLLOWER, stale.is_none(), "goes on fetching {stale:?} from broker {leader}");
        }
        for (id, replica) in replicas {
            let Some((leader, position)) = replica.position() else { continue };
            must!(FOLLOWER, awaiting != Some(leader), "sends broker {leader} no next fetch");
            let is_in_doubt = replica.is_in_doubt;
            let may_sit_out =
                replica.throttles_itself(turn.node, &position) && meter.may_be_over(turn.now.mono);
            let Role::Follows(follower) = &mut replica.role else { continue };
            let check = |follower: &mut super::Follower, fetcher: &Fetcher| {
                let is_told = is_in_doubt || fetcher.told.get(id) == Some(&position);
                let has_moved =
                    follower.was_told && fetcher.told.contains_key(id) && fetcher.refused_at.is_none();
                let must_sit_out = std::mem::take(&mut follower.is_refused) && fetcher.refused_at.is_none();
                must!(
                    FOLLOWER,
                    !(must_sit_out && fetcher.told.contains_key(id)),
                    "asks broker {leader} again at once after an error"
                );
                let is_overdue =
                    follower.telling.is_overdue(!is_told && !may_sit_out, timing.fetch_backoff * 2, turn);
                must!(
                    FOLLOWER,
                    is_told || !(follower.is_starting || has_moved || is_overdue),
                    "does not tell broker {leader} of {position:?}"
                );
                (follower.was_told, follower.is_starting) = (is_told && !is_in_doubt, false);
                let unanswered = fetcher.last.map(|(_, sent)| sent + timing.fetch_patience);
                let latest = fetcher.refused_at.map(|at| at + timing.fetch_backoff).or(unanswered);
                let is_lost = latest.is_some_and(|latest| turn.now.mono > latest);
                must!(FOLLOWER, !(turn.is_timers && is_lost), "waits too long for broker {leader}'s answer");
                turn.check_wakes_by(FOLLOWER, latest.filter(|_| turn.is_timers))
            };
            check(follower, self.0.entry(leader).or_default()).map_err(about(*id))?;
        }
        Ok(())
    }

    /// Takes what the turn has brought from a leader, and returns that leader if a fetch must go to it at once.
    fn take_reply(&mut self, turn: &Turn<'_>) -> Option<NodeId> {
        let (leader, message) = turn.received()?;
        let fetcher = self.0.get_mut(&leader)?;
        let is_last = |fetch: &FetchId| fetcher.last.is_some_and(|last| last.0 == *fetch);
        match message {
            Message::Reset => Some(leader),
            Message::Replica(message) => match &message.0 {
                Body::Reply(fetch, _) => (is_last(fetch) && fetcher.refused_at.is_none()).then_some(leader),
                Body::NoSession(fetch) => {
                    fetcher.refused_at = is_last(fetch).then_some(turn.now.mono).or(fetcher.refused_at);
                    None
                }
                Body::Fetch(_) => None,
            },
            Message::Quorum(_) | Message::DeadLetters(_) | Message::Transaction(_) | Message::Share(_) => {
                None
            }
        }
    }
}

/// Counts the records that the turn has brought to throttled followers, if they took them.
fn count_appended(turn: &Turn<'_>, replicas: &Replicas, meter: &mut Meter) {
    let Some((_, Message::Replica(message))) = turn.received() else { return };
    let Body::Reply(_, replies) = &message.0 else { return };
    let counts = |it: &Replica| it.is_throttled.follower && it.log.bounds.end > it.before.end;
    for reply in replies.iter().filter(|it| replicas.get(&it.partition).is_some_and(counts)) {
        if let Answer::Records { records, .. } = &reply.answer {
            meter.count(records.len(), true, turn.now.mono);
        }
    }
}
