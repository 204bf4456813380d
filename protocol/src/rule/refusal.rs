//! The refusal of a request, or of a part of one.

use std::fmt;

use kafka_protocol::messages::{FetchRequest, ShareAcknowledgeRequest, ShareFetchRequest};
use mootlog_base::ErrorCode;

use super::Scope;
use crate::wire::Response;

/// An error for the resources in a scope.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub scope: Scope,
    pub code: ErrorCode,
    /// The version of the request, which decides where in the response the code goes.
    pub version: i16,
}

/// What becomes of a request that is refused.
#[derive(Debug)]
pub enum Refused {
    /// This is the whole response.
    Wholly(Response),
    /// The broker carries out what is left of the request, and its response is amended.
    Partly(Amendment),
    /// The broker fails the partitions itself, since only it knows those of a fetch session.
    InFetch(FetchRequest),
    /// The same for a share session, in which the request uses up an epoch too.
    InShareSession(ShareRequest),
}

/// A request in a share session.
#[derive(Debug)]
pub enum ShareRequest {
    Fetch(ShareFetchRequest),
    Acknowledge(ShareAcknowledgeRequest),
}

/// Writes a refusal's errors into the response to the rest of its request.
pub struct Amendment(pub(super) Write<Response>);

impl Amendment {
    pub fn new(write: impl FnOnce(&mut Response) + Send + 'static) -> Self {
        Self(Box::new(write))
    }

    pub fn apply(self, response: &mut Response) {
        self.0(response);
    }
}

impl fmt::Debug for Amendment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Amendment")
    }
}

type Write<R> = Box<dyn FnOnce(&mut R) + Send>;

/// [`Refused`], for an API whose response is `R`.
pub(super) enum Split<R> {
    /// Nothing is left to carry out, and the errors are written into an empty response.
    Whole(Write<R>),
    /// The errors are written into the response to what is left.
    Part(Write<R>),
    InFetch(FetchRequest),
    InShareSession(ShareRequest),
}

impl<R> Split<R> {
    pub(super) fn whole(write: impl FnOnce(&mut R) + Send + 'static) -> Self {
        Self::Whole(Box::new(write))
    }

    pub(super) fn part(write: impl FnOnce(&mut R) + Send + 'static) -> Self {
        Self::Part(Box::new(write))
    }

    /// `rest` is what is left of the request's entries.
    pub(super) fn leaving<T>(rest: &[T], write: impl FnOnce(&mut R) + Send + 'static) -> Self {
        if rest.is_empty() { Self::whole(write) } else { Self::part(write) }
    }
}
