//! Consumers' fetch sessions (KIP-227), with which a request and its response list only what changed.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;
use mootlog_base::{ErrorCode, MonoTime, Offset, PartitionIndex, Rng};
use mootlog_protocol::wire::{FetchedPartition, TopicKey};

use super::Wanted;

/// A session that has been unused this long may lose its slot to a new one.
const STALE_AFTER: Duration = Duration::from_secs(120);
/// The most partitions in all sessions together. A client that finds no room goes on with full fetches.
const MAX_CACHED_PARTITIONS: usize = 2_000_000;

pub(super) type Key = (TopicKey, PartitionIndex);

#[derive(Debug, Default)]
pub(super) struct Sessions {
    sessions: BTreeMap<i32, Session>,
    cached: usize,
}

#[derive(Debug)]
struct Session {
    next_epoch: i32,
    uses_topic_ids: bool,
    last_used: MonoTime,
    /// In the order in which a response fills them. Clients choose the keys, so the map keeps its default hasher,
    /// which resists chosen collisions.
    partitions: IndexMap<Key, Cached>,
}

#[derive(Debug)]
struct Cached {
    wanted: Wanted,
    /// The high watermark and log start that the client was last told.
    told: Option<(Offset, Offset)>,
}

/// What a request says about its session.
pub(super) struct Continuation {
    pub(super) id: i32,
    pub(super) epoch: i32,
    pub(super) uses_topic_ids: bool,
    pub(super) forgotten: Vec<Key>,
}

impl Sessions {
    /// Opens a session for a full fetch, if there is room.
    pub(super) fn open(
        &mut self,
        wanted: &[Wanted],
        uses_topic_ids: bool,
        slots: usize,
        rng: &mut Rng,
        now: MonoTime,
    ) -> Option<i32> {
        if self.sessions.len() >= slots {
            let (&oldest, session) = self.sessions.iter().min_by_key(|(_, session)| session.last_used)?;
            (now - session.last_used >= STALE_AFTER).then(|| self.close(oldest))?;
        }
        if self.cached + wanted.len() > MAX_CACHED_PARTITIONS {
            return None;
        }
        let mut ids = std::iter::repeat_with(|| rng.range(1..=i32::MAX as u64) as i32);
        let id = ids.find(|id| !self.sessions.contains_key(id))?;
        let partitions: IndexMap<_, _> =
            wanted.iter().map(|it| (it.key(), Cached { wanted: it.clone(), told: None })).collect();
        self.cached += partitions.len();
        self.sessions.insert(id, Session { next_epoch: 1, uses_topic_ids, last_used: now, partitions });
        Some(id)
    }

    /// The topic of each of a session's partitions.
    pub(super) fn partitions(&self, id: i32) -> impl Iterator<Item = &Key> {
        self.sessions.get(&id).into_iter().flat_map(|session| session.partitions.keys())
    }

    pub(super) fn close(&mut self, id: i32) {
        self.cached -= self.sessions.remove(&id).map_or(0, |session| session.partitions.len());
    }

    /// Applies an incremental fetch, and returns all that the session now asks for. If that is nothing, it closes.
    pub(super) fn resume(
        &mut self,
        request: Continuation,
        changed: &[Wanted],
        now: MonoTime,
    ) -> Result<Vec<Wanted>, ErrorCode> {
        let session = self.sessions.get_mut(&request.id).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)?;
        if request.epoch != session.next_epoch {
            return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        }
        if request.uses_topic_ids != session.uses_topic_ids {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        (session.next_epoch, session.last_used) = (request.epoch.checked_add(1).unwrap_or(1), now);
        self.cached -= session.partitions.len();
        for wanted in changed {
            let cached = session
                .partitions
                .entry(wanted.key())
                .or_insert(Cached { wanted: wanted.clone(), told: None });
            cached.wanted.spec = wanted.spec;
        }
        let forgotten: std::collections::BTreeSet<Key> = request.forgotten.into_iter().collect();
        if !forgotten.is_empty() {
            session.partitions.retain(|key, _| !forgotten.contains(key));
        }
        self.cached += session.partitions.len();
        let wanted: Vec<_> = session.partitions.values().map(|cached| cached.wanted.clone()).collect();
        if wanted.is_empty() {
            self.close(request.id);
        }
        if self.cached > MAX_CACHED_PARTITIONS {
            self.close(request.id);
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        }
        Ok(wanted)
    }

    /// Notes what the client is about to be told and, for an incremental fetch, drops what it knows already.
    pub(super) fn tell(&mut self, id: i32, partitions: &mut Vec<FetchedPartition>, incremental: bool) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        let mut served = std::collections::BTreeSet::new();
        partitions.retain(|partition| {
            let key = (partition.topic.clone(), partition.index);
            let Some((place, _, cached)) = session.partitions.get_full_mut(&key) else { return true };
            // An error is always sent, and so is the first answer after it.
            let now =
                (!partition.error.is_error()).then_some((partition.high_watermark, partition.log_start));
            let news = std::mem::replace(&mut cached.told, now) != now || now.is_none();
            let has_records = !partition.fetched.records.is_empty();
            if has_records {
                served.insert(place);
            }
            let redirects = partition.fetched.diverged.is_some() || partition.preferred_replica.is_some();
            !incremental || news || has_records || redirects
        });
        // Partitions that got records move to the back, so that the others come first if the byte limit is tight.
        if incremental && !served.is_empty() && served.len() < session.partitions.len() {
            let mut places = 0..;
            session
                .partitions
                .sort_by_cached_key(|_, _| places.next().is_some_and(|place| served.contains(&place)));
        }
    }
}
