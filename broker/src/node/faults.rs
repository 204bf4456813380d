//! What a test can do to a broker's groups, transactions and logs from outside.

use mootlog_base::ApiError;
use mootlog_coordinator::group::Joining;
use mootlog_coordinator::transaction::Producer;

use super::Broker;

impl Broker {
    /// Makes a group that it coordinates rebalance.
    pub fn rebalance(&mut self, group: &str) -> Result<(), ApiError> {
        self.groups.rebalance(&mut self.services, group)
    }

    /// Removes the members with these ids, as the end of their sessions would.
    pub fn evict(&mut self, group: &str, members: &[String]) -> Result<(), ApiError> {
        self.groups.evict(&mut self.services, group, members)
    }

    /// How a consumer would join those of a group's members whose `client.id` is not `except`.
    pub fn joining(&mut self, group: &str, except: &str) -> Result<Joining, ApiError> {
        self.groups.joining(&mut self.services, group, except)
    }

    /// Whether it coordinates an open transaction of this transactional id.
    pub fn has_open_transaction(&self, id: &str) -> bool {
        self.transactions.is_open(id)
    }

    /// Aborts the open transaction of a transactional id, as its timeout would.
    pub fn expire_transaction(&mut self, id: &str) -> Result<(), ApiError> {
        self.transactions.expire(&mut self.services, id)
    }

    /// Aborts what `producer` has open under a transactional id, and raises the id's epoch past it.
    pub fn fence_producer(&mut self, id: &str, producer: Producer) -> Result<(), ApiError> {
        self.transactions.fence(&mut self.services, id, producer)
    }

    /// Rolls every written log, and compacts those of compacted topics.
    pub fn compact_logs(&mut self) {
        self.services.replicas.compact_logs(self.services.now);
    }

    /// Has every log forget the producers that have no open transaction in it.
    pub fn expire_producers(&mut self) {
        self.services.replicas.expire_all_producers();
    }
}
