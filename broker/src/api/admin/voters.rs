//! AddRaftVoter, RemoveRaftVoter and UnregisterController, answered as by a Kafka whose controllers are a static quorum.

use kafka_protocol::messages::{
    AddRaftVoterRequest, AddRaftVoterResponse, RemoveRaftVoterRequest, RemoveRaftVoterResponse,
    UnregisterControllerRequest, UnregisterControllerResponse,
};
use mootlog_base::{ApiError, ErrorCode};

use super::Context;
use super::forward::with_status;

pub(crate) fn add(request: &AddRaftVoterRequest, context: &Context<'_>) -> AddRaftVoterResponse {
    let is_whole =
        request.voter_id >= 0 && !request.voter_directory_id.is_nil() && !request.listeners.is_empty();
    with_status!(AddRaftVoterResponse, &change(request.cluster_id.as_deref(), is_whole, context))
}

pub(crate) fn remove(request: &RemoveRaftVoterRequest, context: &Context<'_>) -> RemoveRaftVoterResponse {
    let is_whole = request.voter_id >= 0 && !request.voter_directory_id.is_nil();
    with_status!(RemoveRaftVoterResponse, &change(request.cluster_id.as_deref(), is_whole, context))
}

/// No client can reach mootlog's controllers, so they never register.
pub(crate) fn unregister(
    request: &UnregisterControllerRequest,
    context: &Context<'_>,
) -> UnregisterControllerResponse {
    let refusal = if context.image.rules().unregisters_controllers {
        ErrorCode::CONTROLLER_ID_NOT_REGISTERED
            .because(format!("controller {} is not registered", request.controller_id))
    } else {
        ErrorCode::UNSUPPORTED_VERSION.because("metadata.version is too old to unregister a controller")
    };
    with_status!(UnregisterControllerResponse, &Err::<(), _>(refusal))
}

fn change(cluster_id: Option<&str>, names_voter: bool, context: &Context<'_>) -> Result<(), ApiError> {
    Err(if cluster_id.is_some_and(|id| id != context.cluster_id.to_string()) {
        ErrorCode::INCONSISTENT_CLUSTER_ID.because(format!("this is cluster {}", context.cluster_id))
    } else if !names_voter {
        ErrorCode::INVALID_REQUEST.because("the request does not describe a whole voter")
    } else {
        ErrorCode::UNSUPPORTED_VERSION.because("mootlog's controllers are a static quorum")
    })
}
