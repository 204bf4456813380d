//! The handlers of Kafka's APIs.

pub(crate) mod admin;
