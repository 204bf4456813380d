//! The vocabulary that every mootlog crate shares: identifiers, offsets and epochs, the two clocks, Kafka's
//! error codes, and the seeded randomness and probes that make a run repeatable and observable.
//!
//! Each kind of number has a type of its own, so that a leader epoch cannot be passed for a partition epoch.
//! Nothing here reads the host's clock or its randomness: time is a [`Now`] that the caller passes in, and
//! chance is an [`Rng`] made from a seed.
//!
//! ```
//! use mootlog_base::{ErrorCode, LeaderEpoch, Rng, TopicPartition};
//!
//! assert_eq!(TopicPartition::new("orders", 0).to_string(), "orders-0");
//! assert_eq!(LeaderEpoch(4).next(), LeaderEpoch(5));
//! assert_eq!(LeaderEpoch::NONE.known(), None);
//! assert_eq!("NOT_ENOUGH_REPLICAS".parse(), Ok(ErrorCode::NOT_ENOUGH_REPLICAS));
//! assert_eq!(Rng::new(7, "topics").uuid(), Rng::new(7, "topics").uuid());
//! ```

mod error;
#[doc(hidden)]
pub mod flexible;
mod id;
mod mentions;
mod number;
mod probes;
mod rate;
mod rng;
mod suggest;
mod time;
mod timers;
#[doc(hidden)]
pub mod varint;

pub use error::{ApiError, ErrorCode};
pub use id::{InvalidUuid, PartitionId, TopicId, TopicName, TopicPartition, Uuid};
#[doc(hidden)]
pub use mentions::{last_mentions, merge_mentions};
pub use number::{
    BrokerEpoch, LeaderEpoch, NodeId, Offset, PartitionEpoch, PartitionIndex, ProducerEpoch, ProducerId,
};
pub use probes::Probes;
#[doc(hidden)]
pub use probes::{Bug, Mark, RarePath};
#[doc(hidden)]
pub use rate::{Rate, RateWindow};
pub use rng::Rng;
#[doc(hidden)]
pub use suggest::{is_slip, nearest};
pub use time::{MonoTime, Now, WallTime};
#[doc(hidden)]
pub use timers::Timers;
