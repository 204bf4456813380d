//! What the model of one group may look at in one turn, and what it says that the coordinator must do.

use std::ops::RangeInclusive;
use std::time::Duration;

use mootlog_base::{ErrorCode, Now, Offset, Timers};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::settings::keys;
use mootlog_protocol::{Behaviour, CallId};

use super::answers::Answer;
use super::membership::Membership;
use super::records::{Content, Written};
use super::{Id, Partitions};
use crate::models::coordinators::Shard;

/// Those that are due at the same time fire in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Session(Id),
    JoinPhase,
    SyncPhase,
    Rebalance(Id),
    Sync(Id),
}

/// The settings that bear on groups.
#[derive(Debug)]
pub(super) struct Rules {
    pub(super) classic_size: usize,
    pub(super) consumer_size: usize,
    pub(super) sessions: RangeInclusive<Duration>,
    pub(super) initial_delay: Duration,
    pub(super) has_authorizer: bool,
    /// Whether it is the coordinator that came with Kafka 4.0.
    pub(super) is_new: bool,
    pub(super) behaviour: Behaviour,
    pub(super) may_upgrade: bool,
    pub(super) may_downgrade: bool,
    pub(super) metadata_length: usize,
    pub(super) commit_timeout: Duration,
    pub(super) retention: Duration,
    pub(super) retention_check: Duration,
}

impl Rules {
    pub(super) fn of(shard: &Shard<'_>) -> Self {
        // Some defaults differ from release to release.
        let settings = shard.turn.world.config().settings.read_by(shard.turn.release());
        let policy = settings.get(keys::CONSUMER_MIGRATION_POLICY);
        Self {
            classic_size: settings.get(keys::GROUP_MAX_SIZE),
            consumer_size: settings.get(keys::CONSUMER_MAX_SIZE),
            sessions: settings.get(keys::GROUP_MIN_SESSION_TIMEOUT)
                ..=settings.get(keys::GROUP_MAX_SESSION_TIMEOUT),
            initial_delay: settings.get(keys::GROUP_INITIAL_REBALANCE_DELAY),
            is_new: shard.turn.behaviour().has_new_group_coordinator,
            behaviour: shard.turn.behaviour(),
            has_authorizer: settings.get(keys::AUTHORIZER),
            may_upgrade: policy == "bidirectional" || policy == "upgrade",
            may_downgrade: policy == "bidirectional" || policy == "downgrade",
            metadata_length: settings.get(keys::OFFSET_METADATA_MAX_BYTES),
            commit_timeout: settings.get(keys::OFFSETS_COMMIT_TIMEOUT),
            retention: settings.get(keys::OFFSETS_RETENTION),
            retention_check: settings.get(keys::OFFSETS_RETENTION_CHECK_INTERVAL),
        }
    }
}

/// When an answer is due.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum When {
    AtOnce,
    Committed,
}

pub(super) struct Step<'a> {
    pub(super) now: Now,
    pub(super) image: &'a MetadataImage,
    pub(super) image_before: &'a MetadataImage,
    pub(super) rules: &'a Rules,
    pub(super) consumer_session: Duration,
    pub(super) assignment_interval: Duration,
    pub(super) can_write: bool,
    pub(super) timers: &'a mut Timers<Timer>,
    /// What the coordinator is free to choose: a new member's id and, in its batches about members, the targets.
    pub(super) new_id: Id,
    pub(super) batches: &'a [&'a Written],
    /// What each of those batches must load as.
    pub(super) writes: Vec<Membership>,
    pub(super) answers: Vec<(CallId, When, Answer)>,
    /// What is wrong with the coordinator's free choices.
    pub(super) flaw: Option<String>,
}

impl Step<'_> {
    pub(super) fn answer(&mut self, call: CallId, answer: impl Into<Answer>) {
        self.answers.push((call, When::AtOnce, answer.into()));
    }

    pub(super) fn answer_once_committed(&mut self, call: CallId, answer: impl Into<Answer>) {
        self.answers.push((call, When::Committed, answer.into()));
    }

    pub(super) fn check_writable(&self) -> Result<(), ErrorCode> {
        if self.can_write { Ok(()) } else { Err(ErrorCode::COORDINATOR_NOT_AVAILABLE) }
    }

    /// Returns where the log then ends.
    pub(super) fn store(&mut self, membership: Membership) -> Result<Offset, ErrorCode> {
        self.check_writable()?;
        self.writes.push(membership);
        Ok(self.batches.get(self.writes.len() - 1).map_or(Offset::MAX, |batch| batch.end))
    }

    /// The targets in the batch that is stored next.
    pub(super) fn new_targets(&self) -> &[(Id, Partitions)] {
        match self.batches.get(self.writes.len()).map(|batch| &batch.content) {
            Some(Content::Membership(Some(targets))) => targets,
            _ => &[],
        }
    }

    pub(super) fn start(&mut self, timer: Timer, delay: Duration) {
        self.timers.set(timer, self.now.mono + delay);
    }

    pub(super) fn cancel(&mut self, timer: Timer) {
        self.timers.cancel(&timer);
    }
}
