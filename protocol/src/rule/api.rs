//! The trait that every served API implements, and the methods of `Request` and `Response` that rest on it.

use kafka_protocol::messages::*;
use mootlog_base::ErrorCode;

use super::refusal::Split;
use super::{Amendment, Kind, Refusal, Refused, Resources};
use crate::wire::{ProduceRequest, Request, Response, with_apis};

/// Implemented by the request of each API in the table.
pub(super) trait Api {
    type Response: Default;

    const PROFILE: Profile;

    fn resources(&self, version: i16) -> Resources;

    /// Takes what `refusal` selects out of the request, and says how to write the errors into the response.
    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response>;

    /// Every error code in the response, those that are 0 too, from the outermost inwards.
    fn codes(response: &Self::Response) -> impl Iterator<Item = i16>;
}

/// What holds for all requests of one API.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// The kinds of resource that a request can name.
    pub names: &'static [Kind],
    pub(super) retriable: &'static [ErrorCode],
    pub(super) refusals: &'static [ErrorCode],
}

/// The errors that Kafka gives for this API while leaders, coordinators or the controller change, and that a client
/// is meant to retry. The most common is first. [`Request::can_get`] narrows them to one request.
pub fn retriable_errors(api: ApiKey) -> &'static [ErrorCode] {
    profile(api).map_or(&[], |it| it.retriable)
}

/// The errors with which Kafka refuses a well-formed request of this API, and that no retry cures.
pub fn refusal_errors(api: ApiKey) -> &'static [ErrorCode] {
    profile(api).map_or(&[], |it| it.refusals)
}

macro_rules! dispatch {
    ($($api:ident($request:ident, $response:ident) $versions:expr $(; $mark:ident)?,)*) => {
        /// The profile of an API, if it is served.
        pub fn profile(api: ApiKey) -> Option<Profile> {
            const PROFILES: &[(ApiKey, Profile)] = &[$((ApiKey::$api, $request::PROFILE),)*];
            PROFILES.iter().find(|(key, _)| *key == api).map(|(_, profile)| *profile)
        }

        impl Request {
            /// What it names. The texts share the request's frame, so copy those that are kept.
            pub fn resources(&self, version: i16) -> Resources {
                match self {
                    $(Self::$api(body) => body.resources(version),)*
                }
            }

            /// Takes out of the request what `refusal` selects, and says how its client gets the error.
            pub fn refuse(&mut self, refusal: &Refusal) -> Refused {
                match self {
                    $(Self::$api(body) => match body.refuse(refusal) {
                        Split::Whole(write) => {
                            let mut response = Default::default();
                            write(&mut response);
                            Refused::Wholly(Response::$api(response))
                        }
                        Split::Part(write) => Refused::Partly(Amendment(Box::new(|response| {
                            if let Response::$api(response) = response {
                                write(response);
                            }
                        }))),
                        Split::InFetch(request) => Refused::InFetch(request),
                        Split::InShareSession(request) => Refused::InShareSession(request),
                    },)*
                }
            }
        }

        impl Response {
            /// Its first error: that of the whole response, or else of its first entry that has one.
            pub fn first_error(&self) -> Option<ErrorCode> {
                match self {
                    $(Self::$api(body) => $request::codes(body).map(ErrorCode).find(|it| it.is_error()),)*
                }
            }
        }
    };
}

with_apis!(dispatch);
