//! Holds replies back until what they tell has committed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use mootlog_base::{ApiError, ErrorCode, Mark, PartitionId};
use mootlog_protocol::wire::Response;
use mootlog_protocol::{Call, CallId};

use super::context::{ShardLog, client_error};
use super::membership::Membership;
use super::{GroupCoordinator, GroupId};
use crate::host::{CommitId, Host};

/// What a request found or did in one group.
pub(super) struct Outcome<T> {
    /// The shard whose log must commit before the client may hear of it.
    pub(super) shard: Option<PartitionId>,
    pub(super) result: Result<T, ApiError>,
}

impl<T> Outcome<T> {
    /// A refusal that owes nothing to any shard.
    pub(super) fn refused(error: impl Into<ApiError>) -> Self {
        Self { shard: None, result: Err(error.into()) }
    }

    fn settle(self, failures: &Failures) -> Result<T, ApiError> {
        match self.shard.and_then(|shard| failures.get(&shard)) {
            Some(&code) => Err(code.into()),
            None => self.result,
        }
    }
}

type Failures = BTreeMap<PartitionId, ErrorCode>;

/// What follows a commit.
#[derive(Debug)]
pub(super) enum Then {
    Reply(CallId),
    /// A classic group hands out its leader's assignment.
    Assign(GroupId),
}

#[derive(Debug)]
struct Wait {
    partition: PartitionId,
    written: u64,
    then: Then,
}

struct HeldReply {
    shards_left: usize,
    failures: Failures,
    finish: Box<dyn FnOnce(&Failures) -> Response + Send + Sync>,
}

impl fmt::Debug for HeldReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeldReply").field("shards_left", &self.shards_left).finish_non_exhaustive()
    }
}

#[derive(Debug, Default)]
pub(super) struct Waits {
    commits: BTreeMap<CommitId, Wait>,
    replies: BTreeMap<CallId, HeldReply>,
}

impl Waits {
    pub(super) fn begin(
        &mut self,
        host: &mut dyn Host,
        log: &ShardLog,
        timeout: Duration,
        then: Then,
    ) -> CommitId {
        let id = host.await_commit(log.partition, timeout);
        self.commits.insert(id, Wait { partition: log.partition, written: log.written, then });
        id
    }

    /// Fails every reply that waits for a partition now led by another broker.
    pub(super) fn abandon(&mut self, host: &mut dyn Host, partition: PartitionId) {
        let (abandoned, kept) = std::mem::take(&mut self.commits)
            .into_iter()
            .partition::<BTreeMap<_, _>, _>(|(_, wait)| wait.partition == partition);
        self.commits = kept;
        for wait in abandoned.into_values() {
            host.probes().mark(Mark::GroupWriteAbandoned);
            if let Then::Reply(call) = wait.then {
                self.release(host, call, partition, Err(ErrorCode::NOT_COORDINATOR));
            }
        }
    }

    fn release(
        &mut self,
        host: &mut dyn Host,
        call: CallId,
        shard: PartitionId,
        result: Result<(), ErrorCode>,
    ) {
        let mut held = self.replies.remove(&call).expect("a reply is held until its last wait ends");
        held.failures.extend(result.err().map(|code| (shard, code)));
        held.shards_left -= 1;
        if held.shards_left == 0 {
            host.reply(call, (held.finish)(&held.failures));
        } else {
            self.replies.insert(call, held);
        }
    }
}

impl GroupCoordinator {
    /// Takes the outcome of a [`Host::await_commit`]. One that is not this coordinator's is ignored.
    pub fn committed(&mut self, host: &mut dyn Host, id: CommitId, result: Result<(), ErrorCode>) {
        let Some(wait) = self.waits.commits.remove(&id) else { return };
        let shard = self.shards.get_mut(&wait.partition).expect("resigning ends a shard's waits");
        // Like Kafka's, this coordinator asks only that the high watermark has passed, however small the ISR is now.
        let result = if result == Err(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND) { Ok(()) } else { result };
        match result {
            Ok(()) => shard.log.note_commit(wait.written),
            Err(_) => host.probes().mark(Mark::GroupWriteUnconfirmed),
        }
        let result = result.map_err(client_error);
        match wait.then {
            Then::Reply(call) => self.waits.release(host, call, wait.partition, result),
            Then::Assign(group) => self.visit(host, wait.partition, &group, |group, cx| {
                if let Membership::Classic(group) = &mut group.membership {
                    group.assignment_committed(cx, id, result);
                }
            }),
        }
    }

    /// Replies to a request about one group.
    pub(super) fn answer<T: Send + Sync + 'static, R: Into<Response>>(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        outcome: Outcome<T>,
        build: impl FnOnce(Result<T, ApiError>) -> R + Send + Sync + 'static,
    ) {
        self.hold(host, call.id, outcome.shard, move |failures| build(outcome.settle(failures)).into());
    }

    /// Replies to a request about several groups, each of which fails or succeeds with its own shard.
    pub(super) fn answer_each<T: Send + Sync + 'static, R: Into<Response>>(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        outcomes: Vec<Outcome<T>>,
        build: impl FnOnce(Vec<Result<T, ApiError>>) -> R + Send + Sync + 'static,
    ) {
        let shards: BTreeSet<_> = outcomes.iter().filter_map(|outcome| outcome.shard).collect();
        self.hold(host, call.id, shards, move |failures| {
            build(outcomes.into_iter().map(|outcome| outcome.settle(failures)).collect()).into()
        });
    }

    fn hold(
        &mut self,
        host: &mut dyn Host,
        call: CallId,
        shards: impl IntoIterator<Item = PartitionId>,
        finish: impl FnOnce(&Failures) -> Response + Send + Sync + 'static,
    ) {
        let mut shards_left = 0;
        for log in shards.into_iter().map(|shard| &self.shards[&shard].log).filter(|log| !log.is_committed())
        {
            self.waits.begin(host, log, self.config.commit_timeout, Then::Reply(call));
            shards_left += 1;
        }
        let failures = Failures::new();
        if shards_left == 0 {
            host.reply(call, finish(&failures));
        } else {
            self.waits.replies.insert(call, HeldReply { shards_left, failures, finish: Box::new(finish) });
        }
    }
}
