//! Fetch, from clients. Followers fetch through messages of their own.

mod legacy;
mod limits;
mod read;
mod session;

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionIndex, TopicName, last_mentions};
use mootlog_protocol::rule::Scope;
use mootlog_protocol::settings::{SettingsView, keys};
use mootlog_protocol::wire::{FetchResponse, Response, TopicKey, millis, text, topic_id};
use mootlog_protocol::{Call, CallId};
use mootlog_replica::{FetchSpec, Isolation, WaitId};

use session::{Continuation, Key, Sessions};

use crate::api::{MAX_PARKED, Services, Waiter};

const OPEN_SESSION: i32 = 0;
const NO_SESSION: i32 = -1;

/// A broker's fetch sessions and parked fetches.
#[derive(Debug, Default)]
pub(crate) struct Fetches {
    sessions: Sessions,
    parked: BTreeMap<CallId, (WaitId, Fetch)>,
    max_bytes: usize,
    session_slots: usize,
    rack_aware: bool,
}

/// A request, with its session's partitions filled in.
#[derive(Debug)]
struct Fetch {
    call: Call,
    wanted: Vec<Wanted>,
    max_bytes: usize,
    rack: StrBytes,
    session: Option<i32>,
    incremental: bool,
    /// The partitions that a rule fails, and with what.
    refused: Option<(Scope, ErrorCode)>,
    /// The topics that the client may not read.
    denied: BTreeSet<TopicKey>,
    /// The ids that named no topic when the client's rights were checked.
    unchecked: BTreeSet<TopicKey>,
    /// Whether the client claims to be a follower.
    as_replica: bool,
}

#[derive(Clone, Debug)]
struct Wanted {
    topic: TopicKey,
    /// The topic's name when it was first asked for, by which a session notices that it was re-created.
    name: Option<TopicName>,
    index: PartitionIndex,
    spec: FetchSpec,
}

impl Wanted {
    fn key(&self) -> Key {
        (self.topic.clone(), self.index)
    }
}

impl Fetches {
    pub(crate) fn new(settings: SettingsView<'_>) -> Self {
        let mut fetches = Self::default();
        fetches.reread(settings);
        fetches
    }

    pub(crate) fn session_has(&self, session: i32, scope: &Scope) -> bool {
        self.sessions.partitions(session).any(|(topic, index)| scope.has_partition(topic, *index))
    }

    pub(crate) fn reread(&mut self, settings: SettingsView<'_>) {
        self.max_bytes = settings.get(keys::FETCH_MAX_BYTES);
        self.session_slots = settings.get(keys::FETCH_SESSION_SLOTS);
        self.rack_aware = settings.get(keys::RACK_AWARE_REPLICA_SELECTOR);
    }
}

impl Services {
    pub(crate) fn fetch(&mut self, call: Call, request: FetchRequest, refused: Option<(Scope, ErrorCode)>) {
        let call_id = call.id;
        let mut fetch = match self.join_session(call, &request) {
            Ok(fetch) => Fetch { refused, ..fetch },
            Err(error) => {
                return self.reply(call_id, Response::Fetch(FetchResponse { error, ..Default::default() }));
            }
        };
        self.limit_fetch(&mut fetch);
        let (min_bytes, max_wait) =
            (bytes(request.min_bytes).min(fetch.max_bytes), millis(request.max_wait_ms));
        let reading = self.read(&fetch);
        let may_park = !max_wait.is_zero() && self.replicas.parked_count() < MAX_PARKED;
        if !may_park || reading.bytes >= min_bytes || reading.urgent || reading.watched.is_empty() {
            return self.answer_fetch(&fetch, reading.response);
        }
        let wait = self.replicas.await_records(reading.watched, min_bytes, max_wait, self.now);
        self.waiters.insert(wait, Waiter::Fetch(call_id));
        self.fetches.parked.insert(call_id, (wait, fetch));
    }

    pub(crate) fn resume_fetch(&mut self, call: CallId) {
        if let Some((_, fetch)) = self.fetches.parked.remove(&call) {
            self.answer_fetch(&fetch, self.read(&fetch).response);
        }
    }

    pub(crate) fn abandon_fetch(&mut self, call: CallId) {
        if let Some((wait, _)) = self.fetches.parked.remove(&call) {
            self.replicas.cancel(wait);
            self.waiters.remove(&wait);
        }
    }

    fn answer_fetch(&mut self, fetch: &Fetch, mut response: FetchResponse) {
        if self.exceeds_fetch_quota(fetch, &response) {
            // Kafka opens a session only with an answer that has its partitions.
            let session = fetch.session.filter(|_| fetch.incremental);
            fetch
                .session
                .filter(|_| session.is_none())
                .into_iter()
                .for_each(|id| self.fetches.sessions.close(id));
            return self.reply(
                fetch.call.id,
                FetchResponse { session_id: session.unwrap_or(0), ..Default::default() },
            );
        }
        let converted = self.fit_to_old_client(fetch, &mut response);
        self.tell_fetched(fetch, &response);
        response
            .partitions
            .iter_mut()
            .zip(converted)
            .for_each(|(reply, messages)| reply.fetched.records = messages);
        if let Some(id) = fetch.session {
            response.session_id = id;
            self.fetches.sessions.tell(id, &mut response.partitions, fetch.incremental);
        }
        self.reply(fetch.call.id, Response::Fetch(response));
    }

    fn join_session(&mut self, call: Call, request: &FetchRequest) -> Result<Fetch, ErrorCode> {
        let (mut wanted, uses_topic_ids) = (self.listed(&call, request), call.version >= 13);
        if request.session_epoch == OPEN_SESSION {
            // As in Kafka, a new session puts unknown partitions last, so they are filled last once they exist.
            wanted.sort_by_cached_key(|wanted| self.resolve(wanted).is_err());
        }
        let (Fetches { sessions, session_slots, .. }, now) = (&mut self.fetches, self.now.mono);
        let incremental = !matches!(request.session_epoch, OPEN_SESSION | NO_SESSION);
        let session = if incremental {
            let forgotten = request.forgotten_topics_data.iter().flat_map(|topic| {
                let key = topic_key(uses_topic_ids, &topic.topic, topic.topic_id);
                topic.partitions.iter().map(move |index| (key.clone(), PartitionIndex(*index)))
            });
            let (id, epoch) = (request.session_id, request.session_epoch);
            let continuation = Continuation { id, epoch, uses_topic_ids, forgotten: forgotten.collect() };
            let all = sessions.resume(continuation, &wanted, now)?;
            // A session that has no partitions left is closed, and the request is served as if it had none.
            (!all.is_empty()).then(|| {
                wanted = all;
                id
            })
        } else {
            sessions.close(request.session_id);
            let opens = request.session_epoch == OPEN_SESSION;
            opens
                .then(|| sessions.open(&wanted, uses_topic_ids, *session_slots, &mut self.rng, now))
                .flatten()
        };
        // A session stores each partition's offset and limit. The replica id and isolation level come with each request.
        let replica = NodeId(if call.version >= 15 {
            request.replica_state.replica_id.0
        } else {
            request.replica_id.0
        })
        .known();
        for Wanted { spec, .. } in &mut wanted {
            (spec.replica, spec.leader_only) = (replica, replica.is_some() || call.version < 11);
            spec.isolation = match (replica, request.isolation_level) {
                (Some(_), _) => Isolation::LogEnd,
                (None, 1) => Isolation::ReadCommitted,
                (None, _) => Isolation::ReadUncommitted,
            };
        }
        let max_bytes = bytes(request.max_bytes).min(self.fetches.max_bytes);
        Ok(Fetch {
            call,
            wanted,
            max_bytes,
            rack: request.rack_id.clone(),
            session,
            incremental,
            refused: None,
            denied: BTreeSet::new(),
            unchecked: BTreeSet::new(),
            as_replica: replica.is_some(),
        })
    }

    fn listed(&self, call: &Call, request: &FetchRequest) -> Vec<Wanted> {
        let mut wanted = Vec::new();
        for topic in &request.topics {
            let key = topic_key(call.version >= 13, &topic.topic, topic.topic_id);
            let name = key.find(self.controller.image()).ok().map(|topic| topic.name());
            wanted.extend(topic.partitions.iter().map(|partition| {
                let (offset, max_bytes) =
                    (Offset(partition.fetch_offset), bytes(partition.partition_max_bytes));
                let mut spec = FetchSpec::new(offset, max_bytes, Isolation::ReadUncommitted);
                spec.current_epoch = LeaderEpoch(partition.current_leader_epoch).known();
                spec.last_fetched_epoch = LeaderEpoch(partition.last_fetched_epoch).known();
                Wanted {
                    topic: key.clone(),
                    name: name.cloned(),
                    index: PartitionIndex(partition.partition),
                    spec,
                }
            }));
        }
        last_mentions(wanted, Wanted::key)
    }
}

/// The name is copied, so that a session does not keep the whole request alive.
fn topic_key(by_id: bool, name: &str, id: uuid::Uuid) -> TopicKey {
    if by_id { TopicKey::Id(topic_id(id)) } else { TopicKey::Name(text(name)) }
}

fn bytes(count: i32) -> usize {
    usize::try_from(count).unwrap_or(0)
}
