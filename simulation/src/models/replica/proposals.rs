//! What the controller's answer does to a leader's proposal (KIP-497, KIP-841).

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::ErrorCode;
use mootlog_broker::Message;
use mootlog_metadata::quorum::message::{Body, Connection, Reply, Request};
use mootlog_metadata::quorum::{ControllerRequest, ControllerResponse, RequestId};

use super::leader::ISR;
use super::{Replicas, Role};
use crate::models::{Turn, Verdict, must};

#[derive(Debug, Default)]
pub(super) struct Proposals {
    /// The broker's connection to the controller. An answer on any other may be out of date.
    connection: Option<Connection>,
    calls: BTreeMap<RequestId, Arc<ControllerRequest>>,
}

impl Proposals {
    /// Takes the answer that the turn has brought, and says whether there is one.
    pub(super) fn take_answer(&mut self, turn: &Turn<'_>, replicas: &mut Replicas) -> bool {
        let Some((_, Message::Quorum(message))) = turn.received() else { return false };
        let Body::Reply(connection, Reply::Answer { id, result, .. }) = &message.0 else { return false };
        let call = (self.connection == Some(*connection)).then(|| self.calls.remove(id)).flatten();
        let (
            Some(ControllerRequest::AlterPartition(proposals)),
            Ok(ControllerResponse::AlterPartition(outcomes)),
        ) = (call.as_deref(), &**result)
        else {
            return false;
        };
        for (proposal, (_, outcome)) in proposals.iter().zip(outcomes) {
            let Some(replica) = replicas.get_mut(&proposal.partition) else { continue };
            let Role::Leads(leader) = &mut replica.role else { continue };
            match outcome {
                _ if leader.pending.as_ref() != Some(proposal) => continue,
                Ok(accepted) if accepted.leader_epoch == replica.state.leader_epoch => {
                    (leader.isr, replica.partition_epoch) = (accepted.isr.clone(), accepted.partition_epoch);
                }
                Err(ErrorCode::INELIGIBLE_REPLICA) => {}
                // After any other answer an earlier copy may have been accepted, and only the metadata log can tell.
                _ => continue,
            }
            (leader.pending, leader.must_reconsider) = (None, true);
        }
        true
    }

    pub(super) fn check_sent(&mut self, turn: &Turn<'_>, replicas: &mut Replicas) -> Verdict {
        let mut sent = Vec::new();
        for (_, message) in turn.sent() {
            let Message::Quorum(message) = message else { continue };
            match &message.0 {
                Body::Seek(_) => *self = Self::default(),
                Body::Request(connection, request) => {
                    self.connection = Some(*connection);
                    if let Request::Call(id, _, call) = request
                        && let ControllerRequest::AlterPartition(proposals) = &**call
                    {
                        self.calls.insert(*id, call.clone());
                        sent.extend(proposals);
                    }
                }
                _ => {}
            }
        }
        for replica in replicas.values_mut() {
            if let Role::Leads(leader) = &mut replica.role
                && std::mem::take(&mut leader.must_send)
                && self.connection.is_some()
            {
                must!(
                    ISR,
                    leader.pending.iter().all(|it| sent.contains(&it)),
                    "does not send {:?}",
                    leader.pending
                );
            }
        }
        Ok(())
    }
}
