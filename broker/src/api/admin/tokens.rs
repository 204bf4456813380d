//! The APIs of delegation tokens, answered as a Kafka without `delegation.token.secret.key` answers them.

use mootlog_base::ErrorCode;
use mootlog_protocol::wire::Request;

use super::{Context, Step};

pub(crate) fn refuse(request: Request, context: &Context<'_>) -> Step {
    let mut listeners = context.settings.listeners().into_iter().flatten();
    let has_logged_in = listeners.any(|it| it.name == context.listener && it.protocol.sasl);
    let code = if has_logged_in || !context.rights.principal().is_anonymous() {
        ErrorCode::DELEGATION_TOKEN_AUTH_DISABLED
    } else {
        ErrorCode::DELEGATION_TOKEN_REQUEST_NOT_ALLOWED
    };
    Step::Reply(request.error_response(context.version, code).expect("a token's response has one error code"))
}
