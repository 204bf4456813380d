//! The vocabulary that every mootlog crate shares: identifiers, offsets and epochs, the two clocks, Kafka's
//! error codes, and the seeded randomness and probes that make a run repeatable and observable.

mod error;
mod id;
mod number;
mod probes;
mod rng;
mod suggest;
mod time;
mod timers;

pub use error::{ApiError, ErrorCode};
pub use id::{InvalidUuid, PartitionId, TopicId, TopicName, TopicPartition, Uuid};
pub use number::{
    BrokerEpoch, LeaderEpoch, NodeId, Offset, PartitionEpoch, PartitionIndex, ProducerEpoch, ProducerId,
};
pub use probes::{Bug, Mark, Probes, RarePath};
pub use rng::Rng;
pub use suggest::nearest;
pub use time::{MonoTime, Now, WallTime};
pub use timers::Timers;
