//! The APIs of Streams groups, answered as by a Kafka whose `group.coordinator.rebalance.protocols` lacks `streams`.

use mootlog_base::ErrorCode;
use mootlog_protocol::wire::Request;

use super::{Context, Step};

pub(crate) fn refuse(request: Request, context: &Context<'_>) -> Step {
    let refusal = request.error_response(context.version, ErrorCode::UNSUPPORTED_VERSION);
    Step::Reply(refusal.expect("a request of a Streams group is refused whole"))
}
