//! Faults that a client's request sets off: those of `on`, and those that chaos draws.
//!
//! Either picks an [`Injection`](crate::Injection). That becomes a rule for the request, or an episode of ordinary
//! commands which heals by itself, or both. One episode runs at a time.

mod chaos;
mod episode;
mod phases;
mod situation;
mod triggers;

use std::collections::VecDeque;

use mootlog_base::{NodeId, Rng};
use mootlog_protocol::Call;
use mootlog_protocol::wire::{Request, ServedApi};

pub use chaos::ChaosConfig;

use chaos::Chaos;
use episode::Episode;
use triggers::Triggers;

use super::World;
use crate::{Command, CommandId};

/// Nobody waits for the outcome of a command with this id.
pub(super) const INJECTED: CommandId = CommandId(u64::MAX);

#[derive(Debug)]
pub(super) struct Injections {
    chaos: Option<Chaos>,
    /// None until `trace` or the first `on`, so that other clusters spend nothing on it.
    triggers: Option<Triggers>,
    episode: Option<Episode>,
    /// The broker that `stay-down` has killed.
    left_down: Option<NodeId>,
    /// Each broker that an injection has removed, with the one that took its place.
    replaced: Vec<(NodeId, NodeId)>,
    /// The user's commands that wait for an episode of `on` to heal.
    deferred: VecDeque<(CommandId, Command)>,
    /// For the choices of `on`. It does not depend on the cluster's seed, so that a script chooses alike each time.
    rng: Rng,
}

impl Injections {
    pub(super) fn drawn_by_chaos(&self) -> u64 {
        self.chaos.as_ref().map_or(0, |chaos| chaos.drawn)
    }

    pub(super) fn new(chaos: Option<ChaosConfig>) -> Self {
        let (chaos, rng) = (chaos.map(Chaos::new), Rng::new(0, "on"));
        Self {
            chaos,
            triggers: None,
            episode: None,
            left_down: None,
            replaced: Vec::new(),
            deferred: VecDeque::new(),
            rng,
        }
    }
}

impl World {
    /// Sees a request before its broker does. Call [`World::progress_episode`] once the broker has taken it, when
    /// a fault still catches its replication.
    pub(super) fn inject_at(
        &mut self,
        broker: NodeId,
        api: &'static ServedApi,
        call: &Call,
        request: &Request,
    ) {
        if self.injections.chaos.is_none() && self.injections.triggers.is_none() {
            return;
        }
        let arrival = self.arrival(broker, api, call, request);
        self.count_write(&arrival);
        self.fire_triggers(&arrival, request);
        self.pace_chaos(&arrival, request);
    }
}
