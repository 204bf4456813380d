//! The arguments of the simulator's actions. An option that was left out is `None`, and its user knows the default.

// Other crates reach these types only inside an `Action`, whose usage describes them.
#![allow(unreachable_pub, unnameable_types)]

use std::time::Duration;

use mootlog_base::{NodeId, Offset, TopicPartition};
use mootlog_storage::Codec;
use mootlog_world::arguments;
use mootlog_world::line::{Argument, Named, Word, Words, quote};
use mootlog_world::plan::MAX_TIME;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Produce {
    pub(crate) partition: TopicPartition,
    pub(crate) payload: Payload,
    pub(crate) acks: Option<Acks>,
    pub(crate) codec: Option<Codec>,
    pub(crate) timeout: Option<Span>,
    pub(crate) to: Option<NodeId>,
    pub(crate) producer_id: Option<i64>,
    pub(crate) sequence: Option<i32>,
    pub(crate) damaged: bool,
}

arguments!(
    Produce: partition, payload, acks = "acks", codec = "codec", timeout = "timeout", to = "to",
    producer_id = "producer-id", sequence = "sequence", damaged = "damaged";
    |it: &Self| require(it.producer_id.is_some() || it.sequence.is_none(), "a sequence needs a producer-id")
);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetch {
    pub(crate) partition: TopicPartition,
    pub(crate) offset: Option<Offset>,
    pub(crate) to: Option<NodeId>,
    pub(crate) epoch: Option<i32>,
    pub(crate) last_epoch: Option<i32>,
    pub(crate) wait: Option<Span>,
}

arguments!(Fetch: partition, offset = "offset", to = "to", epoch = "epoch", last_epoch = "last-epoch", wait = "wait");

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewProducer {
    pub(crate) name: String,
    pub(crate) acks: Option<Acks>,
    pub(crate) idempotent: bool,
    pub(crate) codec: Option<Codec>,
    pub(crate) in_flight: Option<Count<1, 5>>,
    pub(crate) timeout: Option<Span>,
}

arguments!(
    NewProducer: name, acks = "acks", idempotent = "idempotent", codec = "codec", in_flight = "in-flight",
    timeout = "timeout";
    |it: &Self| require(!it.idempotent || it.acks.is_none_or(|acks| acks == Acks::All), "\"idempotent\" needs acks=all")
);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewConsumer {
    pub(crate) name: String,
    pub(crate) partition: TopicPartition,
    pub(crate) min_bytes: Option<FetchBytes>,
    pub(crate) max_bytes: Option<FetchBytes>,
    pub(crate) wait: Option<Span>,
}

arguments!(NewConsumer: name, partition, min_bytes = "min-bytes", max_bytes = "max-bytes", wait = "wait");

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewCopier {
    pub(crate) name: String,
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) membership: Membership,
    pub(crate) id: Option<String>,
    pub(crate) version: Option<Count<1, 2>>,
    pub(crate) timeout: Option<Span>,
    pub(crate) linger: Option<Span>,
    pub(crate) abort: Option<Count<2, 1000>>,
}

arguments!(
    NewCopier: name, from, to, membership, id = "id", version = "version", timeout = "timeout", linger = "linger",
    abort = "abort";
    NewCopier::check
);

impl NewCopier {
    fn check(&self) -> Result<(), String> {
        require(self.from != self.to, "copying a topic to itself would never end")?;
        require(!self.id.as_ref().unwrap_or(&self.name).is_empty(), "a copier needs an id")?;
        // The oldest protocol cannot name its generation in a transaction (KIP-447).
        require(
            self.membership.protocol != Some(Protocol::Oldest),
            "a copier needs a newer protocol than oldest",
        )
    }
}

/// How a client takes part in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership {
    pub(crate) protocol: Option<Protocol>,
    pub(crate) is_static: bool,
    /// How long it takes to give partitions up.
    pub(crate) revoke: Option<Span>,
}

arguments!(
    Membership: protocol = "protocol", is_static = "static", revoke = "revoke";
    |it: &Self| require(!it.is_static || it.protocol != Some(Protocol::Oldest), "\"static\" needs a newer protocol than oldest")
);

/// The records of one batch: given values, or a number of made-up ones that no other record has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Payload {
    pub(crate) given: Vec<String>,
    pub(crate) records: Option<Count<1, 10_000>>,
    /// The least length of a made-up value.
    pub(crate) size: Option<Count<0, { 2 << 20 }>>,
    /// How many keys the records are spread over.
    pub(crate) keys: Option<u64>,
}

impl Argument for Payload {
    fn take(words: &mut Words) -> Result<Self, String> {
        let given = words.quoted();
        let records = if given.is_empty() { words.named("records")? } else { None };
        let payload = Self { given, records, size: words.named("size")?, keys: words.named("keys")? };
        let bytes = payload.records.map_or(1, |it| it.0) * payload.size.map_or(0, |it| it.0);
        require(bytes <= 4 << 20, "that size makes a batch of over 4 MiB").map(|()| payload)
    }

    fn put(&self, line: &mut Vec<String>) {
        line.extend(self.given.iter().map(|value| match quote(value) {
            word if word.starts_with('"') => word.into(),
            word => format!("\"{word}\""),
        }));
        self.records.put("records", line);
        self.size.put("size", line);
        self.keys.put("keys", line);
    }
}

/// Defines an enum whose values are each written as one fixed word.
macro_rules! keywords {
    ($(#[$doc:meta])* $kind:ident { $($(#[$about:meta])* $variant:ident $(= $number:literal)?: $word:literal $(| $alias:literal)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind {
            $($(#[$about])* $variant $(= $number)?,)*
        }

        impl Word for $kind {
            fn read(word: &str) -> Result<Self, String> {
                match word {
                    $($word $(| $alias)? => Ok(Self::$variant),)*
                    _ => Err(format!("{word:?} is not one of {}", [$($word),*].join(", "))),
                }
            }

            fn write(&self) -> String {
                match self {
                    $(Self::$variant => $word.into(),)*
                }
            }
        }
    };
}

keywords! {
    /// What a producer waits for.
    Acks {
        /// Nothing: `acks=0`.
        None = 0: "0",
        /// The leader's append: `acks=1`.
        Leader = 1: "1",
        /// The commit: `acks=all`.
        All = -1: "all" | "-1",
    }
}

keywords! {
    Protocol {
        Classic: "classic",
        Consumer: "consumer",
        /// The classic protocol, in the oldest versions that Kafka serves.
        Oldest: "oldest",
    }
}

keywords! {
    Damage {
        /// A bit flips in a batch of each log's last segment.
        Tail: "tail",
        /// A bit flips in a batch of one of each log's sealed segments, which also loses its indexes.
        Sealed: "sealed",
        /// A bit flips in each producer snapshot.
        Snapshots: "snapshots",
        Indexes: "indexes",
        Epochs: "epochs",
        Checkpoints: "checkpoints",
    }
}

keywords! {
    /// What is wrong with an ISR proposal.
    Flaw {
        OldLeader: "old-leader",
        OldState: "old-state",
        Future: "future",
        FromFollower: "from-follower",
        NoLeader: "no-leader",
        Stranger: "stranger",
        Twice: "twice",
        OldRun: "old-run",
        Recovering: "recovering",
    }
}

keywords! {
    Election {
        Preferred: "preferred",
        Unclean: "unclean",
    }
}

/// One way of the connections between clients and a broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Requests,
    Replies,
}

/// A time of at most a day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span(pub(crate) Duration);

impl Word for Span {
    fn read(word: &str) -> Result<Self, String> {
        let span = Duration::read(word)?;
        if span > MAX_TIME { Err(format!("{word:?} is over a day")) } else { Ok(Self(span)) }
    }

    fn write(&self) -> String {
        self.0.write()
    }
}

/// A number from `LEAST` to `MOST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count<const LEAST: u64, const MOST: u64>(pub(crate) u64);

pub(crate) type FetchBytes = Count<1, { 1 << 30 }>;

impl<const LEAST: u64, const MOST: u64> Word for Count<LEAST, MOST> {
    fn read(word: &str) -> Result<Self, String> {
        let count = Some(u64::read(word)?).filter(|count| (LEAST..=MOST).contains(count));
        count.map(Self).ok_or_else(|| format!("{word:?} is outside {LEAST} to {MOST}"))
    }

    fn write(&self) -> String {
        self.0.write()
    }
}

fn require(holds: bool, complaint: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.into()) }
}
