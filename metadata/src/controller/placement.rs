//! Chooses the brokers for new partitions.

use mootlog_base::{ApiError, ErrorCode, NodeId, Rng};

use crate::MetadataImage;

/// Yields the replicas of one new partition after another, the preferred leader first.
///
/// Leadership goes round the active brokers in stripes, each stripe in a new order so that a failed broker's
/// load does not all fall on one neighbour. Followers spread over racks first. A fenced broker is used only
/// where no active one will do.
#[derive(Debug)]
pub(super) struct Placer {
    /// Every registered broker, the active ones first.
    brokers: Vec<Candidate>,
    active: usize,
    next_leader: usize,
    replication_factor: usize,
    rng: Rng,
}

#[derive(Debug)]
struct Candidate {
    id: NodeId,
    /// The same number for all the brokers of one rack. Those that name no rack share one.
    rack: usize,
    fenced: bool,
    replicas_placed: usize,
}

impl Placer {
    pub(super) fn new(image: &MetadataImage, replication_factor: usize, rng: Rng) -> Result<Self, ApiError> {
        let mut brokers = Vec::from_iter(image.brokers().map(|broker| Candidate {
            id: broker.id,
            rack: image.brokers().take_while(|earlier| earlier.rack != broker.rack).count(),
            fenced: !broker.is_active(),
            replicas_placed: 0,
        }));
        brokers.sort_by_key(|broker| broker.fenced);
        let active = brokers.partition_point(|broker| !broker.fenced);
        let obstacle = if active == 0 {
            "no broker is active".into()
        } else if replication_factor > brokers.len() {
            format!("only {} broker(s) are registered", brokers.len())
        } else {
            return Ok(Self { brokers, active, next_leader: 0, replication_factor, rng });
        };
        let reason = format!("a replication factor of {replication_factor} cannot be reached: {obstacle}");
        Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(reason))
    }
}

impl Iterator for Placer {
    type Item = Vec<NodeId>;

    fn next(&mut self) -> Option<Vec<NodeId>> {
        let leader = self.next_leader;
        self.next_leader = (leader + 1) % self.active;
        if leader == 0 {
            self.rng.shuffle(&mut self.brokers[..self.active]);
        }
        let mut replicas = Vec::with_capacity(self.replication_factor);
        let mut in_rack = vec![0; self.brokers.len()];
        let mut chosen = &mut self.brokers[leader];
        loop {
            replicas.push(chosen.id);
            in_rack[chosen.rack] += 1;
            chosen.replicas_placed += 1;
            if replicas.len() == self.replication_factor {
                return Some(replicas);
            }
            let (before, after) = self.brokers.split_at_mut(leader);
            let unused = after.iter_mut().chain(before).filter(|broker| !replicas.contains(&broker.id));
            chosen =
                unused.min_by_key(|broker| (in_rack[broker.rack], broker.fenced, broker.replicas_placed))?;
        }
    }
}
