//! Why a partition changed. The log does not say, but a controller writes each decision in a telling order.

use mootlog_base::NodeId;
use mootlog_metadata::PartitionState;

use super::event::BrokerEvent;
use super::text::joined;

/// What was written together with a run of partition changes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Neighbours {
    /// What the record before the run did to a broker.
    pub(super) before: Option<(NodeId, BrokerEvent)>,
    /// The same for the record after it.
    pub(super) after: Option<(NodeId, BrokerEvent)>,
}

/// One change to a partition.
#[derive(Clone, Copy, Debug)]
pub(super) struct Change<'a> {
    pub(super) old: &'a PartitionState,
    pub(super) new: &'a PartitionState,
}

impl Change<'_> {
    /// The likeliest cause, in words.
    pub(super) fn cause(self, neighbours: Neighbours) -> String {
        let cause = self.by_broker(neighbours).or_else(|| self.by_reassignment());
        let cause = cause.or_else(|| self.by_election()).or_else(|| self.by_leader());
        let cause = cause.unwrap_or_else(|| self.by_bookkeeping().into());
        match self.election_note() {
            Some(note) => format!("{cause}; {note}"),
            None => cause,
        }
    }

    /// A broker that goes is taken out of its partitions first; one that asks to go, or returns, is noted first.
    fn by_broker(self, Neighbours { before, after }: Neighbours) -> Option<String> {
        let departure = after.filter(|(id, _)| self.demotes(*id)).and_then(|(id, event)| match event {
            BrokerEvent::Fenced => {
                Some(format!("broker {id} was fenced: it stopped, or missed its heartbeats"))
            }
            BrokerEvent::Unregistered => Some(format!("broker {id} was unregistered")),
            BrokerEvent::Started(_) => Some(format!("broker {id} restarted, and may have lost records")),
            _ => None,
        });
        let announcement = before.and_then(|(id, event)| match event {
            BrokerEvent::ShuttingDown if self.demotes(id) => {
                Some(format!("broker {id} began a controlled shutdown"))
            }
            BrokerEvent::Unfenced if self.old.leader.is_none() && self.new.leader.is_some() => {
                Some(format!("broker {id} came back and was unfenced"))
            }
            _ => None,
        });
        announcement.or(departure)
    }

    fn demotes(self, id: NodeId) -> bool {
        let standing = |state: &PartitionState| {
            [state.leader == Some(id), state.isr.contains(&id), state.elr.contains(&id)]
        };
        standing(self.new) < standing(self.old)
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
            (Some(id), _) if new.leader.is_none() || !new.isr.contains(&id) => {
                Some(format!("broker {id} stepped down, as in a controlled shutdown"))
            }
            _ if new.leader == new.replicas.first().copied() => {
                Some("an election of the preferred leader".into())
            }
            _ => Some("an election was requested".into()),
        }
    }

    fn by_leader(self) -> Option<String> {
        let absent = |from: &[NodeId], members: &[NodeId], verb: &str| {
            let ids: Vec<_> = members.iter().filter(|id| !from.contains(id)).collect();
            let noun = if ids.len() == 1 { "broker" } else { "brokers" };
            (!ids.is_empty()).then(|| format!("{noun} {} {verb}", joined(ids, ", ")))
        };
        let (old, new) = (&self.old.isr, &self.new.isr);
        let causes =
            [absent(new, old, "fell behind the leader"), absent(old, new, "caught up with the leader")];
        causes.into_iter().flatten().reduce(|left, joined| format!("{left} and {joined}"))
    }

    fn by_bookkeeping(self) -> &'static str {
        let Self { old, new } = self;
        if old.recovering && !new.recovering {
            "the leader reported that it has recovered"
        } else if (&old.elr, &old.last_known_elr) == (&new.elr, &new.last_known_elr) {
            "a replica was assigned to a log directory"
        } else {
            "the eligible leader replicas were voided, as when min.insync.replicas changes"
        }
    }

    fn election_note(self) -> Option<String> {
        let Self { old, new } = self;
        match new.leader {
            leader if leader == old.leader => None,
            None => Some("no replica that is known to be complete could lead".into()),
            Some(id) if old.isr.contains(&id) => None,
            Some(id) if old.elr.contains(&id) => Some(format!("broker {id} was an eligible leader replica")),
            Some(id) if !new.recovering && new.isr.len() > 1 => {
                Some(format!("broker {id} had just caught up"))
            }
            Some(id) if !new.recovering && old.adding.contains(&id) => None,
            Some(id) => Some(format!("UNCLEAN election of broker {id}, so acknowledged records may be lost")),
        }
    }
}
