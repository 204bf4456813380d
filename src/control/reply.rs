//! What the endpoint sends back.

use std::fmt::Display;

use crate::ErrorKind;
use crate::page::token_form;
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, REFERRER_POLICY, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use hyper::{Response, StatusCode};
use serde::{Deserialize, Serialize};

/// The body of every reply that is not a success.
#[derive(Debug, Serialize, Deserialize)]
pub struct ErrorBody {
    /// One sentence.
    pub error: String,
}

/// A success.
#[derive(Debug)]
pub(super) struct Reply {
    pub(super) content_type: &'static str,
    pub(super) body: Vec<u8>,
}

/// A failure, with a sentence that says why.
#[derive(Debug)]
pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl Reply {
    pub(super) fn json(value: &impl Serialize) -> Self {
        let mut body = serde_json::to_vec(value).expect("replies are plain data");
        body.push(b'\n');
        Self { content_type: "application/json", body }
    }

    pub(super) fn html(document: String) -> Self {
        Self { content_type: "text/html; charset=utf-8", body: document.into() }
    }

    pub(super) fn text(value: &impl Display) -> Self {
        Self { content_type: "text/plain; charset=utf-8", body: value.to_string().into() }
    }
}

impl From<crate::Error> for Refusal {
    fn from(error: crate::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Refused => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

/// A browser that is refused gets what a person can read.
pub(super) fn response(outcome: Result<Reply, Refusal>, is_browser: bool) -> Response<Full<Bytes>> {
    let (status, reply) = match outcome {
        Ok(reply) => (StatusCode::OK, reply),
        Err(Refusal(status @ StatusCode::UNAUTHORIZED, _)) if is_browser => {
            (status, Reply::html(token_form()))
        }
        Err(Refusal(status, error)) if is_browser => (status, Reply::text(&error)),
        Err(Refusal(status, error)) => (status, Reply::json(&ErrorBody { error })),
    };
    let mut response = Response::builder()
        .status(status)
        .header(CONTENT_TYPE, reply.content_type)
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(REFERRER_POLICY, "no-referrer")
        .header(CACHE_CONTROL, "no-store");
    if status == StatusCode::UNAUTHORIZED {
        response = response.header(WWW_AUTHENTICATE, "Bearer");
    }
    response.body(Full::new(reply.body.into())).expect("the status and the headers are valid")
}
