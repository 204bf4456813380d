//! The elections that a request or a timer calls.

use mootlog_base::{ApiError, ErrorCode, Mark, NodeId, TopicPartition};

use super::Controller;
use super::request::ElectionType;
use super::response::Outcomes;
use crate::change::Election;

impl Controller {
    pub(super) fn elect_leaders(
        &mut self,
        election: ElectionType,
        partitions: Option<&[TopicPartition]>,
    ) -> Outcomes<TopicPartition> {
        let in_need = match election {
            ElectionType::Preferred => &self.index.imbalanced,
            ElectionType::Unclean => &self.index.leaderless,
        };
        let partitions =
            partitions.map_or_else(|| in_need.iter().map(|id| self.name_of(id)).collect(), Vec::from);
        partitions.into_iter().map(|name| (name.clone(), self.elect_leader(&name, election))).collect()
    }

    fn elect_leader(&mut self, name: &TopicPartition, election: ElectionType) -> Result<(), ApiError> {
        let (id, state) = self.find(name)?;
        let (needed, election, failure) = match election {
            ElectionType::Preferred => (
                !state.has_preferred_leader(),
                Election::Preferred,
                ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
            ),
            ElectionType::Unclean => {
                (state.leader.is_none(), Election::Unclean, ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE)
            }
        };
        if !needed {
            return Err(ErrorCode::ELECTION_NOT_NEEDED.because(format!("{name} already has such a leader")));
        }
        let record =
            self.change(id).with_election(election).into_record().filter(|record| record.leader.is_some());
        self.write([
            record.ok_or_else(|| failure.because(format!("no such replica of {name} can lead now")))?
        ]);
        Ok(())
    }

    pub(super) fn elect_replica(
        &mut self,
        name: &TopicPartition,
        broker: NodeId,
        unclean: bool,
    ) -> Result<(), ApiError> {
        let (id, state) = self.find(name)?;
        let change = self.change(id).with_election(Election::Forced(broker));
        let refusal = |code: ErrorCode, why| Err(code.because(format!("broker {broker} {why} {name}")));
        if !state.replicas.contains(&broker) {
            refusal(ErrorCode::INVALID_REPLICA_ASSIGNMENT, "is not a replica of")
        } else if state.leader == Some(broker) {
            refusal(ErrorCode::ELECTION_NOT_NEEDED, "already leads")
        } else if !self.image.is_active(broker) {
            refusal(ErrorCode::BROKER_NOT_AVAILABLE, "is fenced or stopping, and so cannot lead")
        } else if !unclean && !change.is_complete(broker) {
            refusal(
                ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
                "is out of sync; only an unclean election can give it",
            )
        } else {
            self.write(change.into_record());
            Ok(())
        }
    }

    /// Looks again at each partition that has no leader, as a replica is back or a setting may have changed.
    pub(super) fn elect_for_leaderless(&mut self) {
        let records = self.index.leaderless.iter().filter_map(|id| self.change(id).into_record());
        self.write(records.collect::<Vec<_>>());
    }

    pub(super) fn rebalance_leaders(&mut self) {
        let records = (self.index.imbalanced.iter())
            .filter_map(|id| self.change(id).with_election(Election::Preferred).into_record())
            .inspect(|_| self.probes.mark(Mark::LeaderRebalanced));
        self.write(records.collect::<Vec<_>>());
    }
}
