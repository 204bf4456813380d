//! Kafka's integers, each with a type of its own so that one cannot stand in for another.
//!
//! Those that metadata records hold are `prost` messages, so that the records keep the types too.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($(#[$field:meta])* $int:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name($(#[$field])* pub $int);

        impl $name {
            /// Zero, where counting starts.
            pub const ZERO: Self = Self(0);
            /// -1, which Kafka's protocol and files use for "none" or "unknown".
            pub const NONE: Self = Self(-1);

            /// The following value. It stops at the largest, as the number may have come from a stranger.
            #[must_use]
            pub const fn next(self) -> Self {
                Self(self.0.saturating_add(1))
            }

            /// This value, unless it is negative and so stands for none.
            pub const fn known(self) -> Option<Self> {
                if self.0 < 0 { None } else { Some(self) }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl From<$int> for $name {
            fn from(value: $int) -> Self {
                Self(value)
            }
        }
    };
}

number! {
    /// A broker or a controller. The two kinds share one range of ids.
    #[derive(prost::Message)]
    #[prost(skip_debug)]
    NodeId(#[prost(sint32, tag = 1)] i32)
}
number! {
    /// A partition's number within its topic.
    #[derive(prost::Message)]
    #[prost(skip_debug)]
    PartitionIndex(#[prost(sint32, tag = 1)] i32)
}
number! {
    /// A record's position in a log.
    #[derive(prost::Message)]
    #[prost(skip_debug)]
    Offset(#[prost(sint64, tag = 1)] i64)
}
number! {
    /// Counts a partition's leaderships. Every batch carries the one in which it was written.
    #[derive(prost::Message)]
    #[prost(skip_debug)]
    LeaderEpoch(#[prost(sint32, tag = 1)] i32)
}
number! {
    /// Counts every change to a partition's metadata, whether or not the leader changed.
    #[derive(prost::Message)]
    #[prost(skip_debug)]
    PartitionEpoch(#[prost(sint32, tag = 1)] i32)
}
number! {
    /// Tells one run of a broker from the next: the metadata offset at which it registered.
    #[derive(prost::Message)]
    #[prost(skip_debug)]
    BrokerEpoch(#[prost(sint64, tag = 1)] i64)
}
number! {
    /// An idempotent or transactional producer.
    #[derive(prost::Message)]
    #[prost(skip_debug)]
    ProducerId(#[prost(sint64, tag = 1)] i64)
}
number! {
    /// Fences the earlier holders of a [`ProducerId`].
    #[derive(Default)]
    ProducerEpoch(i16)
}

impl Offset {
    /// Past the end of every log.
    pub const MAX: Self = Self(i64::MAX);
}

impl Add<i64> for Offset {
    type Output = Self;

    fn add(self, records: i64) -> Self {
        Self(self.0.saturating_add(records))
    }
}

impl AddAssign<i64> for Offset {
    fn add_assign(&mut self, records: i64) {
        *self = *self + records;
    }
}

impl Sub<i64> for Offset {
    type Output = Self;

    fn sub(self, records: i64) -> Self {
        Self(self.0.saturating_sub(records))
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}
