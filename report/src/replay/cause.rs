//! Why a partition changed.
//!
//! The log records no causes. But a controller writes the changes that a broker's fate forces together with the
//! record of that fate, in a fixed order, and some changes have only one possible cause. Where neither holds, the
//! answer is that the log does not say.

use std::collections::BTreeSet;

use mootlog_base::{NodeId, PartitionId};
use mootlog_metadata::features::FeatureRules;
use mootlog_metadata::record::PartitionChangeRecord;
use mootlog_metadata::{PartitionDelta, PartitionState};

use super::event::BrokerEvent;
use super::text::joined;

const UNKNOWN: &str = "the log does not say why";

/// What was written together with a run of partition changes.
#[derive(Debug, Default)]
pub(super) struct Neighbours {
    /// What the record before the run did to a broker.
    before: Option<(NodeId, BrokerEvent)>,
    /// The same for the record after it.
    pub(super) after: Option<(NodeId, BrokerEvent)>,
    /// Whether the run goes on past the last record that was read.
    pub(super) is_cut_off: bool,
    /// The brokers that the run took out of an ISR that they led. Only the controller does that.
    deposed: BTreeSet<NodeId>,
    /// The partitions with a replica that the run assigned to a log directory. If that directory has failed, the
    /// controller goes on to take the replica out of the ISR.
    assigned: BTreeSet<PartitionId>,
}

impl Neighbours {
    /// Those of a run that follows a record with this event.
    pub(super) fn following(before: Option<(NodeId, BrokerEvent)>) -> Self {
        Self { before, ..Self::default() }
    }

    /// Takes one change of the run, whether or not it is to be shown.
    pub(super) fn note(&mut self, delta: &PartitionDelta) {
        let Some((old, new)) = delta.before.as_deref().zip(delta.after.as_deref()) else { return };
        let change = Change { old, new };
        self.deposed.extend(old.leader.filter(|id| change.removes(*id) && new.replicas.contains(id)));
        if change.is_empty() {
            self.assigned.insert(delta.id);
        }
    }
}

/// One change to a partition.
#[derive(Clone, Copy, Debug)]
pub(super) struct Change<'a> {
    pub(super) old: &'a PartitionState,
    pub(super) new: &'a PartitionState,
}

impl Change<'_> {
    /// The cause in words, for the partition `id`, under the `rules` that the log had finalised by then.
    pub(super) fn cause(self, id: PartitionId, neighbours: &Neighbours, rules: FeatureRules) -> String {
        let cause = self.by_broker(neighbours).or_else(|| self.by_reassignment());
        let cause = cause.or_else(|| self.by_election()).or_else(|| self.by_isr(id, neighbours));
        let cause = cause.unwrap_or_else(|| self.by_bookkeeping(rules).into());
        match self.election_note(rules).or_else(|| self.epoch_note(rules)) {
            Some(note) => format!("{cause}; {note}"),
            None => cause,
        }
    }

    /// The record of a controlled shutdown or a return comes before the changes that it causes. That of a fencing,
    /// an unregistration, a restart or a failed disk comes after them.
    fn by_broker(self, neighbours: &Neighbours) -> Option<String> {
        use BrokerEvent::*;
        let announced = neighbours.before.and_then(|(id, event)| match event {
            ShuttingDown => self.removes(id).then(|| format!("broker {id} began a controlled shutdown")),
            Unfenced => (self.old.leader.is_none() && self.new.leader == Some(id))
                .then(|| format!("broker {id} came back and was unfenced")),
            Started(_) | Reregistered | Unregistered | Fenced | LostLogDirectory => None,
        });
        announced.or_else(|| {
            let (id, event) = neighbours.after.filter(|(id, _)| self.removes(*id))?;
            // A broker stays an eligible leader replica over a restart unless it did not stop cleanly (KIP-966).
            let is_distrusted =
                !self.new.elr.contains(&id) && (self.old.elr.contains(&id) || self.new.isr.is_empty());
            match event {
                Fenced => Some(format!("broker {id} was fenced: it stopped, or missed its heartbeats")),
                Unregistered => Some(format!("broker {id} was unregistered")),
                Started(_) if is_distrusted => {
                    Some(format!("broker {id} restarted, and may have lost records"))
                }
                Started(_) => Some(format!("broker {id} restarted")),
                LostLogDirectory => Some(format!("a log directory of broker {id} failed")),
                Reregistered | Unfenced | ShuttingDown => None,
            }
        })
    }

    /// Whether it treats the broker as gone. Handing the leadership to another member of the ISR does not.
    fn removes(self, id: NodeId) -> bool {
        let Self { old, new } = self;
        let leaves_elr = old.elr.contains(&id) && !new.elr.contains(&id);
        // Without eligible leader replicas, the last member of an ISR stays in it and only stops leading.
        (old.isr.contains(&id) || leaves_elr) && !new.isr.contains(&id)
            || old.leader == Some(id) && new.leader.is_none()
    }

    /// Whether nothing differs that an image holds, apart from the partition epoch.
    fn is_empty(self) -> bool {
        *self.new == self.old.changed_by(&PartitionChangeRecord::default())
    }

    fn by_reassignment(self) -> Option<String> {
        let Self { old, new } = self;
        if (&old.replicas, &old.adding, &old.removing) == (&new.replicas, &new.adding, &new.removing) {
            return None;
        }
        let kept = |id: &NodeId| new.replicas.contains(id);
        let cause = match (old.is_reassigning(), new.is_reassigning()) {
            (false, true) => "a reassignment began",
            (true, true) => "the reassignment was given a new target",
            (false, false) => "a reassignment that had nothing to copy",
            _ if old.adding.iter().all(kept) && !old.removing.iter().any(kept) => {
                "the reassignment completed"
            }
            _ => "the reassignment was cancelled",
        };
        Some(cause.into())
    }

    fn by_election(self) -> Option<String> {
        let Self { old, new } = self;
        match (old.leader, new.leader) {
            (old, new) if old == new => None,
            (None, _) => Some("an election was requested, or came due".into()),
            (Some(id), _) if self.removes(id) => Some(format!("broker {id} stopped leading; {UNKNOWN}")),
            _ if new.has_preferred_leader() => Some("an election of the preferred leader".into()),
            _ => Some(format!("another broker was elected; {UNKNOWN}")),
        }
    }

    /// A change of the ISR alone comes from the leader, unless the run shows that the controller may have made it.
    fn by_isr(self, id: PartitionId, neighbours: &Neighbours) -> Option<String> {
        let absent = |from: &[NodeId], members: &[NodeId], verb: &str| {
            let ids: Vec<_> = members.iter().filter(|id| !from.contains(id)).collect();
            let noun = if ids.len() == 1 { "broker" } else { "brokers" };
            (!ids.is_empty()).then(|| format!("{noun} {} {verb}", joined(ids, ", ")))
        };
        let (old, new) = (&self.old.isr, &self.new.isr);
        let is_doubtful = neighbours.is_cut_off
            || self.new.leader.is_none()
            || neighbours.assigned.contains(&id)
            || neighbours.deposed.iter().any(|broker| self.removes(*broker));
        let left = if is_doubtful { &format!("left the ISR; {UNKNOWN}") } else { "fell behind the leader" };
        let causes = [absent(old, new, "caught up with the leader"), absent(new, old, left)];
        causes.into_iter().flatten().reduce(|joined, left| format!("{joined} and {left}"))
    }

    fn by_bookkeeping(self, rules: FeatureRules) -> &'static str {
        let Self { old, new } = self;
        let has_elr = |state: &PartitionState| !state.elr.is_empty() || !state.last_known_elr.is_empty();
        if old.recovering && !new.recovering {
            "the leader reported that it has recovered"
        } else if self.is_empty() && rules.has_directories {
            "a replica was assigned to a log directory"
        } else if has_elr(old) && !has_elr(new) {
            "the eligible leader replicas were voided, as when min.insync.replicas changes"
        } else {
            UNKNOWN
        }
    }

    /// Why the same leader has a new epoch (KAFKA-15021).
    fn epoch_note(self, rules: FeatureRules) -> Option<String> {
        let Self { old, new } = self;
        let has_shrunk = old.isr.iter().any(|id| !new.isr.contains(id) && new.replicas.contains(id));
        (rules.shrink_starts_epoch
            && has_shrunk
            && new.leader == old.leader
            && new.leader_epoch > old.leader_epoch)
            .then(|| "at this metadata.version, a smaller ISR starts a new leader epoch".into())
    }

    fn election_note(self, rules: FeatureRules) -> Option<String> {
        let Self { old, new } = self;
        match new.leader {
            leader if leader == old.leader => None,
            None if !rules.has_elr && new.isr.len() == 1 => Some(format!(
                "without eligible leader replicas broker {} stays in the ISR, and only it can lead again",
                new.isr[0]
            )),
            None => Some("no replica that is known to be complete could lead".into()),
            Some(id) if new.is_unclean_election_after(old) => {
                Some(format!("UNCLEAN election of broker {id}, so acknowledged records may be lost"))
            }
            Some(id) if old.isr.contains(&id) => None,
            Some(id) if old.elr.contains(&id) => Some(format!("broker {id} was an eligible leader replica")),
            Some(id) => Some(format!("broker {id} had just caught up")),
        }
    }
}
