//! What a test can do to a transaction from outside.

use mootlog_base::{ApiError, ErrorCode};

use super::state::{Producer, Status};
use super::steps::fresh_id;
use super::{Phase, TransactionCoordinator};
use crate::host::Host;

impl TransactionCoordinator {
    /// Whether a transactional id has an open transaction here.
    pub fn is_open(&self, id: &str) -> bool {
        self.entries.iter().any(|(key, entry)| *key.id == *id && entry.is_open())
    }

    /// Aborts an open transaction and fences its producer, as its timeout would.
    pub fn expire(&mut self, host: &mut dyn Host, id: &str) -> Result<(), ApiError> {
        let key = self.locate(host, id, Phase::Ready)?;
        // A step that has yet to commit decides whether the transaction is open, and leaves this deadline in place.
        let entry = self.entries.get_mut(&key).filter(|entry| entry.is_open());
        let entry =
            entry.ok_or_else(|| ErrorCode::INVALID_TXN_STATE.because("it has no open transaction"))?;
        entry.deadline = Some(host.now().mono);
        self.advance(host, &key);
        Ok(())
    }

    /// Leaves `producer` an epoch behind with its transaction aborted, whether or not the coordinator knew of one.
    pub fn fence(&mut self, host: &mut dyn Host, id: &str, producer: Producer) -> Result<(), ApiError> {
        let key = self.locate(host, id, Phase::Ready)?;
        let entry = self.entries.get(&key).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        let current = entry.transaction()?;
        current.admit(producer)?;
        if current.status == Status::Ongoing || entry.pending.is_some() {
            return self.expire(host, id);
        }
        let aborting = current.fence(self.settings.rules(host), host.now().wall, &mut || fresh_id(host))?;
        self.step(host, &key, Some(aborting), None);
        Ok(())
    }
}

impl super::Entry {
    fn is_open(&self) -> bool {
        let latest = self.pending.as_ref().map_or(&self.committed, |pending| &pending.next);
        latest.as_ref().is_some_and(|it| it.status == Status::Ongoing)
    }
}
