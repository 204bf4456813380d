//! Requests to the controller that no command of the world sends.

use mootlog_base::{BrokerEpoch, LeaderEpoch, NodeId, PartitionEpoch, TopicPartition};
use mootlog_metadata::IsrProposal;
use mootlog_metadata::quorum::{ControllerRequest, ElectionType};
use mootlog_world::NodeStatus;

use crate::engine::Simulation;
use crate::outcome::SimulationError;
use crate::plan::{Election, Flaw};

impl Simulation {
    /// Each flaw stays one however late the proposal arrives, so that no run accepts an ISR which no leader chose.
    pub(super) fn send_bad_proposal(
        &mut self,
        name: &TopicPartition,
        flaw: Flaw,
    ) -> Result<(), SimulationError> {
        let partition = self.known_partition(name)?;
        let (state, refuse) =
            (partition.state(), |why| SimulationError::Refused(format!("{name} has {why}")));
        let leader = state.leader.ok_or_else(|| refuse("no leader"))?;
        let follower =
            || state.replicas.iter().copied().find(|id| *id != leader).ok_or_else(|| refuse("no follower"));
        let run_of = |id| (id, self.ledger().image().broker(id).map_or(BrokerEpoch::NONE, |it| it.epoch));
        let mut proposal =
            IsrProposal::new(partition.id(), state.leader_epoch, state.partition_epoch, vec![run_of(leader)]);
        let mut sender = leader;
        match flaw {
            Flaw::OldLeader => proposal.leader_epoch = LeaderEpoch(state.leader_epoch.0 - 1),
            Flaw::OldState => proposal.partition_epoch = PartitionEpoch(state.partition_epoch.0 - 1),
            Flaw::Future if state.partition_epoch.0 % 2 == 0 => {
                proposal.partition_epoch = PartitionEpoch(i32::MAX)
            }
            Flaw::Future => proposal.leader_epoch = LeaderEpoch(i32::MAX),
            Flaw::FromFollower => {
                sender = follower()?;
                proposal.isr.push(run_of(sender));
            }
            Flaw::NoLeader => proposal.isr = vec![run_of(follower()?)],
            Flaw::Stranger => {
                let stranger = self.world.config().broker_ids().find(|id| !state.replicas.contains(id));
                proposal.isr.push(run_of(stranger.unwrap_or(NodeId::NONE)));
            }
            Flaw::Twice => proposal.isr.push(run_of(leader)),
            Flaw::OldRun => proposal.isr.push((follower()?, BrokerEpoch(0))),
            Flaw::Recovering => {
                proposal.recovering = true;
                proposal.isr.extend(state.recovering.then(follower).transpose()?.map(run_of));
            }
        }
        self.send_to_controller(sender, ControllerRequest::AlterPartition(vec![proposal]));
        Ok(())
    }

    fn running_broker(&self) -> Result<NodeId, SimulationError> {
        let running =
            self.world.config().broker_ids().find(|id| self.world.status(*id) == Some(NodeStatus::Running));
        running.ok_or_else(|| SimulationError::Refused("no broker is running".into()))
    }

    pub(super) fn reassign_strictly(
        &mut self,
        name: &TopicPartition,
        replicas: Option<Vec<NodeId>>,
    ) -> Result<(), SimulationError> {
        let targets = vec![(name.clone(), replicas)];
        let request = ControllerRequest::AlterPartitionReassignments {
            targets,
            allow_replication_factor_change: false,
        };
        self.send_to_controller(self.running_broker()?, request);
        Ok(())
    }

    pub(super) fn elect_leaders(&mut self, election: Election) -> Result<(), SimulationError> {
        let broker = self.running_broker()?;
        let election = match election {
            Election::Preferred => ElectionType::Preferred,
            Election::Unclean => {
                self.checkers.allow_unclean_elections();
                ElectionType::Unclean
            }
        };
        self.send_to_controller(broker, ControllerRequest::ElectLeaders { election, partitions: None });
        Ok(())
    }
}
