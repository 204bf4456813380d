//! Commands that the controller carries out.

use mootlog_base::{ApiError, ErrorCode, NodeId};
use mootlog_broker::Token;
use mootlog_metadata::quorum::{ControllerRequest, ControllerResponse};

use super::commands::Pending;
use super::machine::Machine;
use super::removal::REMOVAL;
use super::{NodeStatus, World};
use crate::{CommandError, CommandId, CommandReply};

impl World {
    /// The request goes through a broker, as an administrator's would.
    pub(super) fn ask_controller(
        &mut self,
        id: CommandId,
        request: ControllerRequest,
    ) -> Result<Pending, CommandError> {
        let (node, run) = self.route_to_controller().ok_or_else(|| {
            CommandError::Refused("no running broker can reach an active controller".into())
        })?;
        self.with_broker(node, |broker| broker.ask_controller(Token(id.0), request));
        Ok(Pending::Answer(node, run, None))
    }

    /// The broker that a request would go through, and its run.
    pub(super) fn route_to_controller(&self) -> Option<(NodeId, u64)> {
        let controller = self.reachable_controller();
        let linked = |machine: &Machine| {
            machine.status() == NodeStatus::Running
                && machine.broker().is_some()
                && controller.is_some_and(|controller| self.network.connects(machine.id, controller))
        };
        self.machines.iter().find(|machine| linked(machine)).map(|machine| (machine.id, machine.run))
    }

    pub(super) fn controller_answered(
        &mut self,
        id: CommandId,
        answer: Result<ControllerResponse, ApiError>,
    ) {
        fn first_error<K, T>(outcomes: Vec<(K, Result<T, ApiError>)>) -> Option<ApiError> {
            outcomes.into_iter().find_map(|(_, outcome)| outcome.err())
        }
        let error = match answer {
            Ok(ControllerResponse::CreateTopics(outcomes)) => first_error(outcomes),
            Ok(ControllerResponse::DeleteTopics(outcomes)) => first_error(outcomes),
            Ok(ControllerResponse::AlterConfigs(outcomes)) => first_error(outcomes),
            Ok(ControllerResponse::UpdateFeatures(outcomes)) => first_error(outcomes),
            Ok(ControllerResponse::AlterQuotas(outcomes)) => first_error(outcomes),
            Ok(ControllerResponse::AlterPartitionReassignments(outcomes)) => first_error(outcomes),
            other => other.err(),
        };
        if let Some(removal) = self.membership.removal.as_mut().filter(|_| id == REMOVAL) {
            return removal.answered(error, self.now.mono);
        }
        // A request that timed out may have been carried out.
        let timed_out = error.as_ref().is_some_and(|error| error.code == ErrorCode::REQUEST_TIMED_OUT);
        let outcome = error.map_or(Ok(CommandReply::Done {}), |error| match error.code {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Err(CommandError::Unknown(error.to_string())),
            _ => Err(CommandError::Refused(error.to_string())),
        });
        let waiting = self.pending.iter_mut().find(|(of, it)| *of == id && matches!(it, Pending::Answer(..)));
        let Some((_, pending)) = waiting else { return };
        let is_refused = outcome.is_err() && !timed_out;
        if let Pending::Answer(_, _, Some(fault)) = std::mem::replace(pending, Pending::Nothing(outcome))
            && is_refused
        {
            self.refuse_fault(fault);
        }
    }
}
