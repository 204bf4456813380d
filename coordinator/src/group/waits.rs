//! Holds replies back until what they tell has committed.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use mootlog_base::{ApiError, ErrorCode, Mark, PartitionId};
use mootlog_protocol::CallId;
use mootlog_protocol::wire::Response;

use super::config::GroupConfig;
use super::ids::GroupId;
use super::inquiries::InquiryId;
use crate::host::{CommitId, Host};

/// How much of a shard's log is known to have committed, counted in appends.
#[derive(Debug)]
pub(super) struct ShardLog {
    pub(super) partition: PartitionId,
    pub(super) written: u64,
    committed: u64,
}

impl ShardLog {
    pub(super) fn new(partition: PartitionId) -> Self {
        Self { partition, written: 0, committed: 0 }
    }

    pub(super) fn note_write(&mut self) {
        self.written += 1;
    }

    pub(super) fn note_commit(&mut self, written: u64) {
        self.committed = self.committed.max(written);
    }

    pub(super) fn is_committed(&self) -> bool {
        self.committed == self.written
    }
}

/// What a request found or did in one group.
pub(super) struct Outcome<T> {
    /// The shard whose log must commit before the client may hear of it.
    pub(super) shard: Option<PartitionId>,
    pub(super) result: Result<T, ApiError>,
}

impl<T> Outcome<T> {
    /// A refusal that read no group, and so need not wait for any log.
    pub(super) fn refused(error: impl Into<ApiError>) -> Self {
        Self { shard: None, result: Err(error.into()) }
    }

    /// The older coordinator answers a deletion without waiting for its tombstones, so a fail-over can undo it.
    pub(super) fn of_deletion(self, config: &GroupConfig) -> Self {
        Self { shard: self.shard.filter(|_| config.is_new), ..self }
    }

    /// The result, unless its shard failed to commit.
    pub(super) fn settle(self, failures: &Failures) -> Result<T, ApiError> {
        match self.shard.and_then(|shard| failures.get(&shard)) {
            Some(&code) => Err(code.into()),
            None => self.result,
        }
    }
}

type Failures = BTreeMap<PartitionId, ErrorCode>;

/// What follows a commit.
#[derive(Debug)]
pub(super) enum AfterCommit {
    Reply(CallId),
    /// A classic group hands out its leader's assignment.
    Assign(GroupId),
    /// Share coordinators are asked to change states.
    Ask(InquiryId),
}

#[derive(Debug)]
pub(super) struct Wait {
    pub(super) partition: PartitionId,
    pub(super) written: u64,
    pub(super) then: AfterCommit,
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
        then: AfterCommit,
    ) -> CommitId {
        let id = host.await_commit(log.partition, timeout);
        self.commits.insert(id, Wait { partition: log.partition, written: log.written, then });
        id
    }

    /// Ends a wait, unless it is another coordinator's or its shard has been given up.
    pub(super) fn finish(&mut self, id: CommitId) -> Option<Wait> {
        self.commits.remove(&id)
    }

    /// Sends the reply that `finish` builds, once each of `logs` has committed or failed to.
    pub(super) fn hold<'a>(
        &mut self,
        host: &mut dyn Host,
        call: CallId,
        logs: impl IntoIterator<Item = &'a ShardLog>,
        timeout: Duration,
        finish: impl FnOnce(&Failures) -> Response + Send + Sync + 'static,
    ) {
        let mut shards_left = 0;
        for log in logs.into_iter().filter(|log| !log.is_committed()) {
            self.begin(host, log, timeout, AfterCommit::Reply(call));
            shards_left += 1;
        }
        let failures = Failures::new();
        if shards_left == 0 {
            host.reply(call, finish(&failures));
        } else {
            self.replies.insert(call, HeldReply { shards_left, failures, finish: Box::new(finish) });
        }
    }

    /// Fails every reply that waits for a partition now led by another broker.
    pub(super) fn abandon(&mut self, host: &mut dyn Host, partition: PartitionId) {
        let (abandoned, kept) = std::mem::take(&mut self.commits)
            .into_iter()
            .partition::<BTreeMap<_, _>, _>(|(_, wait)| wait.partition == partition);
        self.commits = kept;
        for wait in abandoned.into_values() {
            host.probes().mark(Mark::GroupWriteAbandoned);
            if let AfterCommit::Reply(call) = wait.then {
                self.release(host, call, partition, Err(ErrorCode::NOT_COORDINATOR));
            }
        }
    }

    /// Notes how one shard's wait ended, and sends the reply if that was its last.
    pub(super) fn release(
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
