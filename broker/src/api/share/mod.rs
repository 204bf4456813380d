//! ShareFetch and ShareAcknowledge: a partition's leader hands out records to share groups (KIP-932).
//!
//! A request passes its session, has its acknowledgements applied, and fetches. It is answered once their outcomes are
//! stored and its fetch is over. The decisions are in [`crate::share`]. This joins them to logs and coordinators.

mod acknowledge;
mod dead_letters;
mod fetch;
mod partitions;
mod read;
mod reply;
mod request;
mod sessions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mootlog_base::{ErrorCode, MonoTime, PartitionId, Timers};
use mootlog_coordinator::share::{RequestId, ShareKey};
use mootlog_metadata::access::Operation;
use mootlog_protocol::rule::{Refusal, ShareRequest};
use mootlog_protocol::wire::TopicKey;
use mootlog_protocol::{Call, CallId};

pub use dead_letters::DeadLetterMessage;

use dead_letters::DeadLetters;
use fetch::Fetch;
use partitions::{Led, Write};
use reply::Answer;
use request::Parsed;

use crate::api::Services;
use crate::share::{Member, Sessions};

/// All that a broker keeps as the leader of share groups' partitions.
#[derive(Debug, Default)]
pub(crate) struct Shares {
    sessions: Sessions,
    led: BTreeMap<ShareKey, Led>,
    pending: BTreeMap<CallId, Pending>,
    /// The fetches that wait for each partition, by their places in the queue.
    waiting: BTreeSet<(PartitionId, u64, CallId)>,
    last_place: u64,
    writes: BTreeMap<RequestId, Write>,
    dead_letters: DeadLetters,
    timers: Timers<Timer>,
    /// The sessions that have ended with their connections, and whose records are yet to be released.
    disconnected: Vec<(Member, Vec<PartitionId>)>,
    /// The groups that those connections served.
    deserted: Vec<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Disconnected,
    Locks(ShareKey),
    MaxWait(CallId),
    DeadLetters(RequestId),
}

/// A request that has not been answered.
#[derive(Debug)]
struct Pending {
    call: Call,
    is_fetch: bool,
    member: Member,
    /// The error of the whole request.
    error: ErrorCode,
    answers: BTreeMap<PartitionId, Answer>,
    /// Whether it is a fetch that has room for nothing, whose reply lists no partition merely for being new.
    is_idle: bool,
    /// How many partitions' outcomes are still being stored.
    storing: usize,
    /// Until it is over.
    fetch: Option<Fetch>,
    /// The partitions of the session, if the request has closed it.
    closed: Vec<PartitionId>,
}

impl Shares {
    pub(crate) fn next_deadline(&self) -> Option<MonoTime> {
        self.timers.next_deadline()
    }

    /// An estimate of the memory that sessions and windows take.
    pub(crate) fn bytes(&self) -> usize {
        const ENTRY: usize = 128;
        const PARTITION: usize = 1024;
        let windows = self.led.values().filter_map(|led| led.partition.as_ref()).map(|it| it.size());
        (self.sessions.size() + windows.sum::<usize>()) * ENTRY + self.led.len() * PARTITION
    }
}

impl Pending {
    fn key(&self, partition: PartitionId) -> ShareKey {
        ShareKey { group: self.member.group.clone(), partition }
    }
}

impl Services {
    /// Takes either request. What a rule refuses fails here, since only the session knows all its partitions.
    pub(crate) fn share_request(&mut self, call: Call, request: ShareRequest, refusal: Option<Refusal>) {
        self.release_disconnected();
        let (id, mut request) = (call.id, Parsed::new(request));
        let mut pending = Pending {
            call,
            is_fetch: request.is_fetch,
            member: request.member.clone(),
            error: ErrorCode::NONE,
            answers: BTreeMap::new(),
            is_idle: false,
            storing: 0,
            fetch: None,
            closed: Vec::new(),
        };
        let admitted = self.admit_share_request(&pending.call, &request);
        match admitted.and_then(|()| self.join_share_session(&mut pending, &request, refusal.as_ref())) {
            Ok(wanted) => {
                let named = request.acknowledgements.keys().chain(&wanted);
                let refused = self.refused_partitions(&pending, named.copied().collect(), refusal);
                for (id, ranges) in std::mem::take(&mut request.acknowledgements) {
                    self.acknowledge(
                        &mut pending,
                        id,
                        refused.get(&id).map_or(ranges, |it| Err((*it).into())),
                    );
                }
                self.begin_share_fetch(&mut pending, &request, wanted, &refused);
            }
            Err(code) => self.refuse_share_request(&mut pending, &request, code),
        }
        self.shares.pending.insert(id, pending);
        self.try_share_fetch(id);
        self.answer_if_done(id);
    }

    fn admit_share_request(&mut self, call: &Call, request: &Parsed) -> Result<(), ErrorCode> {
        if !self.has_share_groups() {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        if !request.names_group {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        if self.watches(call) {
            let mut check = self.check(call);
            let is_allowed = check.on_group(Operation::READ, &request.member.group);
            self.tell_demands(call, check);
            if !is_allowed {
                return Err(ErrorCode::GROUP_AUTHORIZATION_FAILED);
            }
        }
        if request.is_valid { Ok(()) } else { Err(ErrorCode::INVALID_REQUEST) }
    }

    /// The partitions that do not exist, that the client may not read, or that a rule fails.
    fn refused_partitions(
        &mut self,
        pending: &Pending,
        named: BTreeSet<PartitionId>,
        refusal: Option<Refusal>,
    ) -> BTreeMap<PartitionId, ErrorCode> {
        let mut check = self.watches(&pending.call).then(|| self.check(&pending.call));
        let (mut refused, mut rights, mut moved) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for id in named {
            let Some(topic) = self.controller.image().topic(id.topic) else {
                refused.insert(id, ErrorCode::UNKNOWN_TOPIC_ID);
                continue;
            };
            let may_read = || check.as_mut().is_none_or(|it| it.on_topic(Operation::READ, topic.name()));
            let by_rule =
                refusal.as_ref().filter(|it| it.scope.has_partition(&TopicKey::Id(id.topic), id.index));
            if !*rights.entry(id.topic).or_insert_with(may_read) {
                refused.insert(id, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
            } else if topic.partition(id.index).is_none() {
                refused.insert(id, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
            } else if let Some(Refusal { code, .. }) = by_rule {
                refused.insert(id, *code);
                moved.extend((*code == ErrorCode::NOT_LEADER_OR_FOLLOWER).then_some(id));
            }
        }
        check.into_iter().for_each(|check| _ = self.tell_demands(&pending.call, check));
        // A broker that says this has lost its locks. If it kept them, the records would be out of reach until they expire.
        moved
            .into_iter()
            .for_each(|id| self.stop_leading(&pending.key(id), ErrorCode::NOT_LEADER_OR_FOLLOWER));
        refused
    }

    pub(crate) fn fire_share_timers(&mut self) {
        while let Some(timer) = self.shares.timers.pop_due(self.now.mono) {
            match timer {
                Timer::Disconnected => self.release_disconnected(),
                Timer::Locks(key) => self.expire_locks(&key),
                Timer::MaxWait(call) => self.end_share_wait(call),
                Timer::DeadLetters(request) => self.dead_letters_due(request),
            }
        }
    }
}
