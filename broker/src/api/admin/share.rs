//! The APIs of share groups, answered as a Kafka at `share.version` 0 answers them.

use mootlog_base::ErrorCode;
use mootlog_protocol::wire::Request;

use super::{Context, Step};

/// A request of a member or an administrator.
pub(crate) fn refuse_member(request: Request, context: &Context<'_>) -> Step {
    refuse(request, context, ErrorCode::UNSUPPORTED_VERSION)
}

/// A request for the share coordinator, whose topic never comes to exist.
pub(crate) fn refuse_state(request: Request, context: &Context<'_>) -> Step {
    refuse(request, context, ErrorCode::NOT_COORDINATOR)
}

fn refuse(request: Request, context: &Context<'_>, code: ErrorCode) -> Step {
    Step::Reply(request.error_response(context.version, code).expect("a share request is refused whole"))
}
