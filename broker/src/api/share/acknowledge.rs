//! Acknowledgements and expired locks, from the window to the state coordinator and back.

use std::sync::Arc;

use mootlog_base::{ApiError, Bug, ErrorCode, PartitionId};
use mootlog_coordinator::share::{DeliveryState, ShareKey};
use mootlog_protocol::CallId;

use super::{Pending, Timer, Write};
use crate::api::Services;
use crate::share::{AckRange, Change, Update};
use crate::{LogAccess, Outgoing, Unlocked};

impl Services {
    pub(super) fn acknowledge(
        &mut self,
        pending: &mut Pending,
        id: PartitionId,
        ranges: Result<Vec<AckRange>, ApiError>,
    ) {
        let (key, now) = (pending.key(id), self.now.mono);
        let update = ranges.and_then(|ranges| {
            if ranges.is_empty() {
                return Ok(Update::default());
            }
            // Kafka says this, and not NOT_LEADER_OR_FOLLOWER, even if it led the partition until a moment ago.
            let led = self.shares.led.get_mut(&key).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
            let partition = led.partition.as_mut().ok_or(ErrorCode::INVALID_RECORD_STATE)?;
            let update = partition.acknowledge(&pending.member.id, &ranges, &led.limits, now)?;
            // A renewal brings an expiry forward if the group's locks have been shortened.
            self.shares.timers.set_at_latest(Timer::Locks(key.clone()), now + led.limits.lock_duration);
            Ok(update)
        });
        let answer = update.map(|update| {
            let waits = !update.changes.is_empty() && !self.probes.planted(Bug::AckShareBeforeStored);
            pending.storing += usize::from(waits);
            self.store_outcomes(&key, update, waits.then_some(pending.call.id));
        });
        pending.answers.entry(id).or_default().acknowledgement = Some(answer);
    }

    pub(super) fn expire_locks(&mut self, key: &ShareKey) {
        let Some((partition, limits)) = self.shares.ready(key) else { return };
        let is_early = self.probes.planted(Bug::ExpireLocksTogether);
        let now = if is_early { self.now.mono + limits.lock_duration } else { self.now.mono };
        let update = partition.expire(now, &limits);
        self.watch_locks(key);
        update.changes.iter().for_each(|change| self.tell_unlocked(key, change));
        self.store_outcomes(key, update, None);
        self.wake_share_fetches(key.partition);
    }

    fn watch_locks(&mut self, key: &ShareKey) {
        if let Some(next) = self.shares.ready(key).and_then(|(partition, _)| partition.next_expiry()) {
            self.shares.timers.set(Timer::Locks(key.clone()), next);
        }
    }

    /// `call` is the request that waits for them, if there are any.
    pub(super) fn store_outcomes(&mut self, key: &ShareKey, update: Update, call: Option<CallId>) {
        if !update.changes.is_empty() {
            self.write_share_state(key, update.batches(), update, call);
        }
    }

    pub(super) fn outcomes_stored(&mut self, key: &ShareKey, write: Write, result: Result<(), ErrorCode>) {
        let Write { read, update, call } = write;
        for change in update.changes.iter().filter(|it| it.is_tentative() && result.is_ok()) {
            self.tell_unlocked(key, change);
        }
        // The partition may have been forgotten meanwhile, and even read again.
        if let Some(partition) = self.shares.read_by(key, read) {
            partition.conclude(&update, result.is_ok());
            let holds = |it: &&Change| result.is_ok() || !it.is_tentative();
            match result {
                Ok(()) => {}
                Err(ErrorCode::COORDINATOR_NOT_AVAILABLE) => self.watch_locks(key),
                Err(code) => self.stop_leading(key, code),
            }
            for change in
                update.changes.iter().filter(holds).filter(|it| it.state == DeliveryState::Archiving)
            {
                self.post_dead_letters(
                    key,
                    change.offsets.clone(),
                    change.delivery_count(),
                    Some(change.clone()),
                );
            }
            self.wake_share_fetches(key.partition);
        }
        if let Some((call, pending)) = call.and_then(|call| Some((call, self.shares.pending.get_mut(&call)?)))
        {
            pending.answers.entry(key.partition).or_default().acknowledgement =
                Some(result.map_err(Into::into));
            pending.storing -= 1;
            self.answer_if_done(call);
        }
    }

    pub(super) fn tell_unlocked(&mut self, key: &ShareKey, change: &Change) {
        let unlocked = Unlocked {
            key: key.clone(),
            offsets: change.offsets.clone(),
            holder: Arc::clone(&change.lock.holder),
            cause: change.cause,
            state: change.state,
            delivery_count: change.delivery_count(),
        };
        self.outbox.push_back(Outgoing::Accessed(LogAccess::Unlocked(unlocked)));
    }
}
