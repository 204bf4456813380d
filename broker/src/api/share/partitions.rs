//! The share partitions that this broker leads: read at a group's first fetch, and dropped with the leadership.

use mootlog_base::{Bug, ErrorCode, LeaderEpoch, Offset};
use mootlog_coordinator::share::{
    RequestId, ShareKey, ShareState, StateBatch, StateEpoch, StateOp, StateResult,
};
use mootlog_metadata::MetadataDelta;
use mootlog_protocol::CallId;
use mootlog_protocol::settings::{OffsetReset, ShareSettings};
use mootlog_replica::{Isolation, OffsetQuery};

use super::{Shares, Timer};
use crate::api::Services;
use crate::share::{Limits, SharePartition, Update};

#[derive(Debug)]
pub(super) struct Led {
    /// The request that read its state, which tells it from an earlier one of the same key.
    pub(super) read: RequestId,
    /// The leader epoch of that request, and the last of the epochs in which this broker has led ever since.
    read_in: LeaderEpoch,
    leads_in: LeaderEpoch,
    state_epoch: StateEpoch,
    pub(super) settings: ShareSettings,
    pub(super) limits: Limits,
    /// None until the read is answered.
    pub(super) partition: Option<SharePartition>,
}

/// A write that the state coordinator has yet to answer.
#[derive(Debug)]
pub(super) struct Write {
    pub(super) read: RequestId,
    pub(super) update: Update,
    pub(super) call: Option<CallId>,
}

impl Shares {
    pub(super) fn ready(&mut self, key: &ShareKey) -> Option<(&mut SharePartition, Limits)> {
        let led = self.led.get_mut(key)?;
        Some((led.partition.as_mut()?, led.limits))
    }

    pub(super) fn read_by(&mut self, key: &ShareKey, read: RequestId) -> Option<&mut SharePartition> {
        self.led.get_mut(key).filter(|led| led.read == read)?.partition.as_mut()
    }
}

impl Services {
    /// Begins to read the group's state for a partition, unless that has been done.
    pub(super) fn lead(&mut self, key: ShareKey) -> Result<(), ErrorCode> {
        if self.shares.led.contains_key(&key) {
            return Ok(());
        }
        let replica = self.replica(key.partition)?;
        let leader_epoch = replica.check_leader(None).map(|_| replica.leader_epoch())?;
        let read = self.ask_share_state(key.clone(), StateOp::Read { leader_epoch });
        let (settings, limits) = self.share_settings(&key.group);
        let (read_in, leads_in, state_epoch) = (leader_epoch, leader_epoch, StateEpoch(0));
        self.shares
            .led
            .insert(key, Led { read, read_in, leads_in, state_epoch, settings, limits, partition: None });
        Ok(())
    }

    /// Forgets a partition's locks, and fails the fetches that wait for it.
    pub(super) fn stop_leading(&mut self, key: &ShareKey, code: ErrorCode) {
        if self.shares.led.remove(key).is_some() {
            self.shares.timers.cancel(&Timer::Locks(key.clone()));
            self.fail_share_fetches(key, code);
        }
    }

    pub(super) fn share_settings(&self, group: &str) -> (ShareSettings, Limits) {
        let settings = self.view().group(group).share();
        let limits = Limits {
            lock_duration: settings.lock_duration,
            deliveries: settings.delivery_limit,
            window: settings.max_locks as i64,
            has_portions: self.behaviour().delivers_in_portions,
            may_renew: settings.may_renew,
            has_dead_letters: settings.dead_letter_topic.is_some()
                && self.controller.image().rules().has_dead_letters,
        };
        (settings, limits)
    }

    /// The replicas have applied `delta`.
    pub(crate) fn update_share_partitions(&mut self, delta: &MetadataDelta) {
        if self.shares.led.is_empty() {
            return;
        }
        let has_dead_letters = self.controller.image().rules().has_dead_letters;
        for key in Vec::from_iter(self.shares.led.keys().cloned()) {
            let settings = delta.configs().next().map(|_| self.share_settings(&key.group));
            let epoch =
                self.replica(key.partition).and_then(|it| it.check_leader(None).map(|_| it.leader_epoch()));
            let Some(led) = self.shares.led.get_mut(&key) else { continue };
            settings.into_iter().for_each(|it| (led.settings, led.limits) = it);
            led.limits.has_dead_letters = has_dead_letters && led.settings.dead_letter_topic.is_some();
            match epoch {
                // If an epoch was skipped, another broker may have led in it.
                Ok(epoch) if epoch <= led.leads_in.next() => led.leads_in = epoch,
                other => self.stop_leading(&key, other.err().unwrap_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)),
            }
        }
    }

    /// The write has the start offset from before the outcomes in it, as Kafka's has.
    pub(super) fn write_share_state(
        &mut self,
        key: &ShareKey,
        batches: Vec<StateBatch>,
        update: Update,
        call: Option<CallId>,
    ) {
        let led = &self.shares.led[key];
        let partition = led.partition.as_ref().expect("only a partition that was read has outcomes");
        let skips = self.probes.planted(Bug::StoreEndAsShareStart);
        let state = ShareState {
            state_epoch: led.state_epoch,
            leader_epoch: led.read_in,
            start_offset: Some(if skips { partition.end() } else { partition.start() }),
            finished_count: partition.finished_count(),
            batches,
        };
        let write = Write { read: led.read, update, call };
        let request = self.ask_share_state(key.clone(), StateOp::Write(state));
        self.shares.writes.insert(request, write);
    }

    pub(crate) fn share_state_answered(&mut self, request: RequestId, key: &ShareKey, result: StateResult) {
        let result = result.map_err(for_clients);
        if let Some(write) = self.shares.writes.remove(&request) {
            self.outcomes_stored(key, write, result.map(drop));
        } else if self.shares.led.get(key).is_some_and(|led| led.read == request) {
            match result.and_then(|state| self.take_share_state(key, &state)) {
                Ok(()) => self.wake_share_fetches(key.partition),
                Err(code) => self.stop_leading(key, code),
            }
        }
    }

    fn take_share_state(&mut self, key: &ShareKey, state: &ShareState) -> Result<(), ErrorCode> {
        let start = state.start_offset.map_or_else(|| self.first_share_offset(key), Ok)?;
        let partition = SharePartition::load(start, &state.batches);
        let archiving = Vec::from_iter(partition.archiving());
        if let Some(led) = self.shares.led.get_mut(key) {
            (led.state_epoch, led.partition) = (state.state_epoch, Some(partition));
        }
        archiving.into_iter().for_each(|(offsets, count)| self.post_dead_letters(key, offsets, count, None));
        Ok(())
    }

    /// Where a group starts that has stored nothing yet.
    fn first_share_offset(&self, key: &ShareKey) -> Result<Offset, ErrorCode> {
        let query = match self.shares.led[key].settings.offset_reset {
            OffsetReset::Earliest => OffsetQuery::Earliest,
            OffsetReset::Latest => OffsetQuery::Latest,
            OffsetReset::ByDuration(span) => OffsetQuery::Time(self.now.wall - span),
        };
        let found =
            self.replica(key.partition)?.list_offset(query, Isolation::ReadUncommitted, &self.probes)?;
        found.map(|it| it.offset).ok_or(ErrorCode::OFFSET_NOT_AVAILABLE)
    }
}

/// What a client is told of an error of the state coordinator.
fn for_clients(code: ErrorCode) -> ErrorCode {
    match code {
        ErrorCode::FENCED_LEADER_EPOCH | ErrorCode::FENCED_STATE_EPOCH => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        ErrorCode::COORDINATOR_NOT_AVAILABLE | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => code,
        _ => ErrorCode::UNKNOWN_SERVER_ERROR,
    }
}
