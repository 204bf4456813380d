//! The end of a run, as a user's checks see it.

use std::sync::Arc;

use bytes::Bytes;
use mootlog_base::{Offset, TopicPartition};
use mootlog_storage::Record;

use crate::actor::Actor;
use crate::engine::Simulation;

type Check = Arc<dyn Fn(&Aftermath<'_>) -> Result<(), String> + Send + Sync>;

/// A user's actors and checks, by name.
#[derive(Clone, Default)]
pub(crate) struct UserCode {
    pub(crate) actors: Vec<String>,
    pub(crate) checks: Vec<(String, Check)>,
}

impl UserCode {
    pub(crate) fn is_empty(&self) -> bool {
        self.actors.is_empty() && self.checks.is_empty()
    }
}

/// What a run has left, once the cluster has recovered and no actor has work pending.
#[derive(Debug)]
pub struct Aftermath<'a>(&'a Simulation);

impl Aftermath<'_> {
    /// The records that a partition has committed, in order.
    ///
    /// They come from the simulator's own ledger, so they include those that retention or compaction has since
    /// removed, and those of aborted transactions.
    ///
    /// # Panics
    ///
    /// If there is no such partition.
    #[track_caller]
    pub fn records(&self, topic: &str, partition: i32) -> Vec<Record> {
        match self.0.known_partition(&TopicPartition::new(topic, partition)) {
            Ok(partition) => partition.committed_from(Offset::ZERO).cloned().collect(),
            Err(error) => panic!("{error}"),
        }
    }

    /// The actor of this name, if it is an `A`.
    pub fn actor<A: Actor>(&self, name: &str) -> Option<&A> {
        self.0.actor(name)
    }

    /// What an actor last [stored](crate::Context::store) under `key`.
    pub fn stored(&self, actor: &str, key: &str) -> Option<&Bytes> {
        self.0.stored(actor, key)
    }
}

impl Simulation {
    pub(crate) fn run_user_checks(&mut self) {
        for (name, check) in self.user_code.checks.clone() {
            if self.failure().is_none()
                && let Err(evidence) = check(&Aftermath(self))
            {
                self.fail(&name, evidence);
            }
        }
    }
}
