//! What the controller may accept of an ISR proposal (KIP-497, KIP-903), an election (KIP-460) and a reassignment
//! (KIP-455).

use std::time::Duration;

use mootlog_base::{
    ApiError, BrokerEpoch, ErrorCode, LeaderEpoch, MonoTime, NodeId, PartitionEpoch, PartitionId,
    TopicPartition,
};
use mootlog_metadata::access::Acl;
use mootlog_metadata::quorum::message::Reply;
use mootlog_metadata::quorum::{ControllerRequest, ControllerResponse, ElectionType};
use mootlog_metadata::{AlterPartitionOutcome, IsrAccepted, IsrProposal, MetadataImage, Nodes};

use super::cluster::{Cluster, State};
use super::controller::Active;
use super::election::{Election, complete, is_imbalanced, is_leaderless, sorted, without};
use crate::models::Verdict;

/// The part of a controller's reply that is judged.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    Refused(ErrorCode),
    Registered(BrokerEpoch),
    MayStop(bool),
    Isrs(Vec<AlterPartitionOutcome>),
    ProducerIds(i64, i64),
    Each(Vec<ErrorCode>),
    /// For each filter, in the order of the entries.
    DeletedAcls(Vec<Vec<Acl>>),
    /// Which topics were refused for the quota, and how long the client must wait.
    Metered(Vec<bool>, Duration),
    Unknown,
}

pub(super) type Decision = Result<(), ErrorCode>;

pub(super) fn require(holds: bool, refusal: ErrorCode) -> Decision {
    if holds { Ok(()) } else { Err(refusal) }
}

impl Answer {
    pub(super) fn of(reply: &Reply) -> Option<Self> {
        let answer = match reply {
            Reply::Registered(result) => result.as_ref().map(|epoch| Self::Registered(*epoch)),
            Reply::Heartbeat(result) => result.as_ref().map(|may_stop| Self::MayStop(*may_stop)),
            Reply::Answer { result, .. } => (**result).as_ref().map(|response| match response {
                ControllerResponse::AlterPartition(each) => {
                    Self::Isrs(each.iter().map(|it| it.1.clone()).collect())
                }
                ControllerResponse::AllocateProducerIds(ids) => Self::ProducerIds(ids.start.0, ids.end.0),
                ControllerResponse::ElectReplica | ControllerResponse::ChangeAccess => {
                    Self::Each(vec![ErrorCode::NONE])
                }
                ControllerResponse::ElectLeaders(each)
                | ControllerResponse::AlterPartitionReassignments(each) => {
                    Self::each(each.iter().map(|it| it.1.clone().map_err(|error| error.code)))
                }
                ControllerResponse::CreateAcls(each) => {
                    Self::each(each.iter().map(|it| it.clone().map_err(|error| error.code)))
                }
                ControllerResponse::DeleteAcls(each) => Self::deleted_acls(each.iter().flatten().cloned()),
                ControllerResponse::Metered(response, wait) => Self::metered(response, *wait),
                _ => Self::Unknown,
            }),
            Reply::Connected | Reply::Disconnected | Reply::Batches { .. } | Reply::Snapshot { .. } => {
                return None;
            }
        };
        Some(answer.unwrap_or_else(|error: &ApiError| Self::Refused(error.code)))
    }

    pub(super) fn deleted_acls(selections: impl Iterator<Item = Vec<Acl>>) -> Self {
        let mut selections = Vec::from_iter(selections);
        selections.iter_mut().for_each(|acls| acls.sort());
        Self::DeletedAcls(selections)
    }

    fn metered(response: &ControllerResponse, wait: Duration) -> Self {
        let ControllerResponse::CreateTopics(each) = response else { return Self::Unknown };
        let codes = each.iter().map(|it| it.1.as_ref().err().map(|error| error.code));
        Self::Metered(codes.map(|code| code == Some(ErrorCode::THROTTLING_QUOTA_EXCEEDED)).collect(), wait)
    }

    fn each(decisions: impl Iterator<Item = Decision>) -> Self {
        Self::Each(decisions.map(|it| it.err().unwrap_or(ErrorCode::NONE)).collect())
    }
}

impl Active {
    /// `image` is the real controller's afterwards, which shows the choices that it was free to make.
    pub(super) fn answer(
        &mut self,
        from: NodeId,
        epoch: BrokerEpoch,
        request: &ControllerRequest,
        now: MonoTime,
        image: &MetadataImage,
    ) -> Verdict<Answer> {
        let answer = match request {
            ControllerRequest::AlterPartition(proposals) => (self.registration(from, epoch))
                .map(|_| Answer::Isrs(proposals.iter().map(|it| self.alter_partition(from, it)).collect())),
            ControllerRequest::AllocateProducerIds => self.registration(from, epoch).map(|_| {
                self.cluster.next_producer_id += 1000;
                Answer::ProducerIds(self.cluster.next_producer_id - 1000, self.cluster.next_producer_id)
            }),
            ControllerRequest::ElectReplica { partition, broker, unclean } => {
                self.elect_replica(partition, *broker, *unclean).map(|()| Answer::Each(vec![ErrorCode::NONE]))
            }
            ControllerRequest::ElectLeaders { election, partitions } => {
                let (election, is_needed): (_, fn(&State) -> bool) = match election {
                    ElectionType::Preferred => (Election::Preferred, is_imbalanced),
                    ElectionType::Unclean => (Election::Unclean, is_leaderless),
                };
                let named: Vec<_> = match partitions {
                    Some(names) => names.iter().map(|name| self.find(name)).collect(),
                    None => self.partitions_where(is_needed).into_iter().map(Ok).collect(),
                };
                Ok(Answer::each(named.into_iter().map(|id| self.elect(id?, election, is_needed))))
            }
            ControllerRequest::AlterPartitionReassignments { targets, allow_replication_factor_change } => {
                Ok(Answer::each(targets.iter().map(|(name, target)| match target {
                    Some(target) => self.reassign(self.find(name)?, target, *allow_replication_factor_change),
                    None => self.cancel_reassignment(self.find(name)?),
                })))
            }
            ControllerRequest::CreateTopics { topics, validate_only: false } if topics.len() == 1 => {
                self.create_topic(&topics[0], image)?;
                Ok(Answer::Unknown)
            }
            ControllerRequest::DeleteTopics(topics) if topics.len() == 1 => {
                self.delete_topic(&topics[0]);
                Ok(Answer::Unknown)
            }
            ControllerRequest::AlterConfigs { changes, validate_only: false }
                if self.can_configure(changes) =>
            {
                self.configure(&changes[0]);
                Ok(Answer::Unknown)
            }
            ControllerRequest::CreateAcls(acls) => {
                Ok(Answer::each(acls.iter().map(|it| self.create_acl(it, image))))
            }
            ControllerRequest::DeleteAcls(filters) => Ok(self.delete_acls(filters)),
            ControllerRequest::ChangeAccess(changes) if Self::can_change_acls(changes) => {
                self.change_acls(changes, image).map(|()| Answer::Each(vec![ErrorCode::NONE]))
            }
            ControllerRequest::Metered { client, is_strict, request } => {
                Ok(self.meter((client, *is_strict), request, now, image).unwrap_or_else(|| self.adopt(image)))
            }
            _ => Ok(self.adopt(image)),
        };
        Ok(answer.unwrap_or_else(Answer::Refused))
    }

    /// Takes the real controller's word for what a request that is not modelled has done.
    fn adopt(&mut self, image: &MetadataImage) -> Answer {
        self.cluster = Cluster::of(image);
        self.sessions.retain(|id, _| image.broker(*id).is_some());
        Answer::Unknown
    }

    fn find(&self, name: &TopicPartition) -> Result<PartitionId, ErrorCode> {
        self.cluster.find(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    fn alter_partition(&mut self, sender: NodeId, proposal: &IsrProposal) -> AlterPartitionOutcome {
        let (id, leader_epoch, partition_epoch) =
            (proposal.partition, proposal.leader_epoch.0, proposal.partition_epoch.0);
        require(self.cluster.topics.contains_key(&id.topic), ErrorCode::UNKNOWN_TOPIC_ID)?;
        let state = self.cluster.partitions.get(&id).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        require(
            leader_epoch <= state.leader_epoch && partition_epoch <= state.partition_epoch,
            ErrorCode::NOT_CONTROLLER,
        )?;
        require(leader_epoch == state.leader_epoch, ErrorCode::FENCED_LEADER_EPOCH)?;
        require(state.leader == Some(sender), ErrorCode::INVALID_REQUEST)?;
        require(partition_epoch == state.partition_epoch, ErrorCode::INVALID_UPDATE_VERSION)?;

        let isr = Nodes::from_iter(proposal.isr.iter().map(|member| member.0));
        let are_distinct = sorted(isr.clone()).windows(2).all(|pair| pair[0] != pair[1]);
        let may_recover = state.recovering && isr.len() == 1;
        require(are_distinct && without(&isr, &state.replicas).is_empty(), ErrorCode::INVALID_REQUEST)?;
        require(isr.contains(&sender) && (may_recover || !proposal.recovering), ErrorCode::INVALID_REQUEST)?;
        for &(member, epoch) in &proposal.isr {
            let is_same_run = epoch == BrokerEpoch::NONE || self.registration(member, epoch).is_ok();
            require(self.cluster.is_active(member) && is_same_run, ErrorCode::INELIGIBLE_REPLICA)?;
        }

        self.change(id, self.usual_election(id), |next| {
            (next.isr, next.recovering) = (isr, proposal.recovering)
        });
        let state = &self.cluster.partitions[&id];
        require(state.leader == Some(sender), ErrorCode::NEW_LEADER_ELECTED)?;
        Ok(IsrAccepted::new(
            LeaderEpoch(state.leader_epoch),
            PartitionEpoch(state.partition_epoch),
            &state.isr,
        ))
    }

    fn elect(&mut self, id: PartitionId, election: Election, is_needed: fn(&State) -> bool) -> Decision {
        let state = &self.cluster.partitions[&id];
        require(is_needed(state), ErrorCode::ELECTION_NOT_NEEDED)?;
        let next = self.conclude(id, state.clone(), election, None);
        let failure = match election {
            Election::Preferred => ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
            _ => ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
        };
        require(next.leader_epoch > state.leader_epoch, failure)?;
        self.set_state(id, next);
        Ok(())
    }

    fn elect_replica(&mut self, name: &TopicPartition, broker: NodeId, is_unclean: bool) -> Decision {
        let id = self.find(name)?;
        let state = &self.cluster.partitions[&id];
        require(state.replicas.contains(&broker), ErrorCode::INVALID_REPLICA_ASSIGNMENT)?;
        require(state.leader != Some(broker), ErrorCode::ELECTION_NOT_NEEDED)?;
        require(self.cluster.is_active(broker), ErrorCode::BROKER_NOT_AVAILABLE)?;
        require(is_unclean || complete(state).contains(&broker), ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE)?;
        self.change(id, Election::Of(broker), |_| ());
        Ok(())
    }

    fn reassign(&mut self, id: PartitionId, target: &[NodeId], may_resize: bool) -> Decision {
        require(self.can_hold(target), ErrorCode::INVALID_REPLICA_ASSIGNMENT)?;
        let state = &self.cluster.partitions[&id];
        let original = without(&state.replicas, &state.adding);
        require(may_resize || original.len() == target.len(), ErrorCode::INVALID_REPLICATION_FACTOR)?;
        self.change(id, Election::Clean, |next| {
            (next.adding, next.removing) =
                (sorted(without(target, &original)), sorted(without(&next.replicas, target)));
            next.replicas = [target, &next.removing].concat().into();
        });
        Ok(())
    }

    fn cancel_reassignment(&mut self, id: PartitionId) -> Decision {
        let (state, election) = (&self.cluster.partitions[&id], self.usual_election(id));
        require(state.is_reassigning(), ErrorCode::NO_REASSIGNMENT_IN_PROGRESS)?;
        let isr = without(&state.isr, &state.adding);
        require(!isr.is_empty() || election == Election::Unclean, ErrorCode::INVALID_REPLICA_ASSIGNMENT)?;
        self.change(id, election, |next| {
            (next.replicas, next.isr) = (without(&next.replicas, &next.adding), isr);
            (next.adding, next.removing) = Default::default();
        });
        Ok(())
    }
}
