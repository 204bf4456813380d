//! Admin requests that the controller decides.

use std::fmt;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::ApiError;
use mootlog_metadata::quorum::{ControllerRequest, ControllerResponse, Outcomes};
use mootlog_protocol::wire::{Response, text};

use super::Context;

/// How long the controller has for a request that names no time. It is Kafka's `request.timeout.ms`.
const USUAL_TIMEOUT: Duration = Duration::from_secs(30);

/// What a handler makes of a request.
#[derive(Debug)]
pub(crate) enum Step {
    Reply(Response),
    /// Send `request` to the controller, and give its answer, or the reason why there is none, to `then`.
    Ask {
        request: ControllerRequest,
        timeout: Duration,
        then: Finish,
    },
    /// Kafka cannot read the request, for this reason, and closes its connection.
    Hangup(&'static str),
}

pub(super) type Answer = Result<ControllerResponse, ApiError>;

type Translation = dyn FnOnce(Answer, &Context<'_>) -> Response + Send;

/// Turns the controller's answer into the client's.
pub(crate) struct Finish(Box<Translation>);

impl Finish {
    pub(crate) fn with(self, answer: Answer, context: &Context<'_>) -> Response {
        self.0(answer, context)
    }
}

impl fmt::Debug for Finish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Finish")
    }
}

impl Step {
    pub(crate) fn reply(response: impl Into<Response>) -> Self {
        Self::Reply(response.into())
    }

    /// Some clients send a timeout of 0 to mean "do not wait for leaders", and still expect the outcome.
    pub(super) fn ask<R: Into<Response>>(
        request: ControllerRequest,
        timeout_ms: Option<i32>,
        finish: impl FnOnce(Answer, &Context<'_>) -> R + Send + 'static,
    ) -> Self {
        let timeout = timeout_ms.filter(|millis| *millis > 0);
        let timeout =
            timeout.map_or(USUAL_TIMEOUT, |millis| Duration::from_millis(millis.unsigned_abs().into()));
        Self::Ask {
            request,
            timeout,
            then: Finish(Box::new(|answer, context| finish(answer, context).into())),
        }
    }
}

/// What the controller's response of this kind holds, or why there is no response.
macro_rules! payload {
    ($answer:expr, $kind:ident) => {
        $answer.map(|response| match response {
            mootlog_metadata::quorum::ControllerResponse::$kind(payload) => payload,
            other => panic!("the controller answered {} with {other:?}", stringify!($kind)),
        })
    };
}
pub(super) use payload;

/// The outcomes of a request whose items are `keys`. If the whole request failed, each item did.
pub(super) fn or_each_failed<K, T>(
    outcomes: Result<Outcomes<K, T>, ApiError>,
    keys: Vec<K>,
) -> Outcomes<K, T> {
    outcomes.unwrap_or_else(|error| keys.into_iter().map(|key| (key, Err(error.clone()))).collect())
}

/// An outcome's error code and message, as a response holds them.
pub(super) fn status<T>(outcome: &Result<T, ApiError>) -> (i16, Option<StrBytes>) {
    // A message may quote a client's text, and older versions cannot carry a long string.
    const MAX_MESSAGE_CHARS: usize = 1000;
    let clip = |message: &String| text(message.chars().take(MAX_MESSAGE_CHARS).collect::<String>());
    match outcome {
        Ok(_) => (0, None),
        Err(error) => (error.code.0, error.message.as_ref().map(clip)),
    }
}

/// Sets the `error_code` and `error_message` of a response, or of a part of one, from an outcome.
macro_rules! with_status {
    ($part:ty, $outcome:expr) => {{
        let (code, message) = $crate::api::admin::forward::status($outcome);
        <$part>::default().with_error_code(code).with_error_message(message)
    }};
}
pub(super) use with_status;
