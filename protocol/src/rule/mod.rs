//! What is known of each API besides its bytes: which resources a request names, how all or part of one is refused,
//! and which errors Kafka gives for it. Request rules go by it.

mod aftermath;
mod api;
mod apis;
mod outright;
mod possible;
mod refusal;
mod scope;
#[cfg(test)]
mod tests;

pub use aftermath::Aftermath;
pub use api::{Profile, profile, refusal_errors, retriable_errors};
pub use apis::{FIRST_WITH_SHARE_KEY, SHARE_KEY};
pub use refusal::{Amendment, Refusal, Refused, ShareRequest};
pub use scope::{CLUSTER_RESOURCES, GROUP_RESOURCE, Kind, Only, Resources, Scope, TOPIC_RESOURCE};
