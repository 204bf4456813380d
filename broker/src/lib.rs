//! One Kafka broker, as a deterministic state machine.
//!
//! Give a [`Broker`] the time with [`Broker::at`], then a request, a message or its timers, and drain
//! [`Broker::poll`]. It knows nothing of what runs it, nor of any other node except through messages.
//! To test an application, use the `mootlog` crate.

mod api;
mod config;
mod log_access;
mod message;
mod node;
mod outgoing;
mod security;
mod share;

pub use api::DeadLetterMessage;
pub use config::{BrokerConfig, Listing};
pub use log_access::{Delivered, LogAccess, Span, Spans, Unlocked, Write};
pub use message::{Message, Traffic};
pub use node::Broker;
pub use outgoing::{BrokerEvent, Outgoing, Token};
pub use security::{Admission, Clearance, Demand, java_address, sasl};
pub use share::{Cause, Holder};
