//! The commands that only a simulation has. Each is one row here, and one function that reads its words.

use std::sync::Arc;
use std::time::Duration;

use mootlog_base::NodeId;

use super::Words;
use crate::engine::{Direction, views};
use crate::{Simulation, SimulationError, clients};

/// What a command does, once its words have been read.
pub(crate) type Deed = Arc<dyn Fn(&mut Simulation) -> Result<(), SimulationError> + Send + Sync>;

/// How one of the simulator's commands is written, and what it does.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Verb {
    /// Its first word.
    pub verb: &'static str,
    /// What follows.
    pub arguments: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    pub(super) read: Read,
}

type Read = fn(&mut Words<'_>) -> Result<Deed, String>;

const fn verb(verb: &'static str, arguments: &'static str, summary: &'static str, read: Read) -> Verb {
    Verb { verb, arguments, summary, read }
}

pub(crate) fn deed(
    act: impl Fn(&mut Simulation) -> Result<(), SimulationError> + Send + Sync + 'static,
) -> Result<Deed, String> {
    Ok(Arc::new(act))
}

/// The simulator's commands, beside those of [`mootlog_world::USAGE`].
pub const VERBS: &[Verb] = &[
    verb(
        "produce",
        "TOPIC-P [\"VALUE\"... | records=N] [size=BYTES] [keys=N] [acks=0|1|all] [codec=NAME] [timeout=TIME] \
         [to=BROKER] [producer-id=N [sequence=N]] [damaged]",
        "Send one Produce request, once",
        clients::single::produce,
    ),
    verb(
        "fetch",
        "TOPIC-P [offset=N] [to=BROKER] [epoch=N] [last-epoch=N] [wait=TIME]",
        "Send one Fetch request",
        clients::single::fetch,
    ),
    verb("latest", "TOPIC-P [to=BROKER] [epoch=N]", "Ask for the latest offset", clients::single::latest),
    verb(
        "producer",
        "NAME [acks=0|1|all] [idempotent] [codec=NAME] [in-flight=N] [timeout=TIME]",
        "Start a producer that finds leaders and retries",
        clients::producer::spawn,
    ),
    verb(
        "send",
        "PRODUCER TOPIC-P [\"VALUE\"... | records=N] [size=BYTES] [keys=N]",
        "Give a producer one batch to write",
        clients::producer::send,
    ),
    verb(
        "consumer",
        "NAME TOPIC-P [max-bytes=N] [wait=TIME]",
        "Start a consumer that reads a partition from its start",
        clients::consumer::spawn,
    ),
    verb(
        "delete-records",
        "TOPIC-P",
        "Delete the records below the high watermark",
        clients::trim::delete_records,
    ),
    verb(
        "damage",
        "BROKER tail|snapshots|indexes|epochs|checkpoints",
        "Cut the power, and flip bits in those files or lose them",
        damage,
    ),
    verb(
        "slow-disk",
        "NODE TIME",
        "Make a node stand still this long after each write; 0s ends it",
        slow_disk,
    ),
    verb(
        "member",
        "NAME TOPIC [protocol=classic|consumer|oldest] [static] [revoke=TIME]",
        "Start a member of the group TOPIC-members, which commits and fetches offsets",
        clients::group::member::spawn,
    ),
    verb("leave", "MEMBER", "Have a member leave its group", clients::group::member::leave),
    verb(
        "copier",
        "NAME FROM TO [protocol=classic|consumer] [static] [revoke=TIME] [id=NAME] [version=1|2] \
         [timeout=TIME] [linger=TIME] [abort=ONE-IN-N]",
        "Start a member of the group FROM-to-TO, which copies records in transactions",
        clients::transaction::copier::spawn,
    ),
    verb(
        "reader",
        "NAME TOPIC [max-bytes=N]",
        "Start a read_committed consumer of a whole topic",
        clients::transaction::reader::spawn,
    ),
    verb(
        "silence",
        "MEMBER|COPIER TIME",
        "Stop a client's heartbeats, while its work goes on",
        clients::group::member::silence,
    ),
    verb("crash", "CLIENT [after=STEPS] [down=TIME]", "Crash a client, and start it again", crash),
    verb("reset-clients", "BROKER", "Reset the clients' connections to a broker", reset_clients),
    verb("stall-requests", "BROKER TIME", "Hold back what clients send to a broker", |w| {
        stall(w, Direction::Requests)
    }),
    verb("stall-replies", "BROKER TIME", "Hold back what a broker sends to clients", |w| {
        stall(w, Direction::Replies)
    }),
    verb("replica", "BROKER TOPIC-P", "Show what one replica knows", views::replica),
    verb("logs", "TOPIC-P", "Show the last records of every replica", views::logs),
    verb(
        "watch-updates",
        "BROKER",
        "From now on, show what metadata does to its replicas",
        views::watch_updates,
    ),
    verb(
        "watch-messages",
        "NODE NODE",
        "From now on, show the messages between the two, except heartbeats and the metadata log",
        views::watch_messages,
    ),
    verb("unwatch", "", "End every watch", views::unwatch),
    verb(
        "finish",
        "[without=NODE]",
        "End the faults; require recovery, a new write, and a full read of every partition",
        finish,
    ),
];

fn finish(words: &mut Words<'_>) -> Result<Deed, String> {
    let without = words.option("without")?;
    deed(move |simulation| simulation.finish(without))
}

fn damage(words: &mut Words<'_>) -> Result<Deed, String> {
    let (broker, damage) = (words.next()?, words.next()?);
    deed(move |simulation| simulation.damage(known_broker(simulation, broker)?, damage))
}

fn slow_disk(words: &mut Words<'_>) -> Result<Deed, String> {
    let (node, latency) = (words.next()?, words.next()?);
    deed(move |simulation| simulation.slow_disk(node, latency))
}

fn crash(words: &mut Words<'_>) -> Result<Deed, String> {
    let (name, steps): (String, _) = (words.next()?, words.option("after")?.unwrap_or(0));
    let downtime = words.option("down")?.unwrap_or(Duration::from_millis(100));
    deed(move |simulation| simulation.crash(&name, steps, downtime))
}

fn reset_clients(words: &mut Words<'_>) -> Result<Deed, String> {
    let broker = words.next()?;
    deed(move |simulation| known_broker(simulation, broker).map(|broker| simulation.reset_clients(broker)))
}

fn stall(words: &mut Words<'_>, direction: Direction) -> Result<Deed, String> {
    let (broker, span): (_, Duration) = (words.next()?, words.next()?);
    deed(move |simulation| {
        let until = simulation.now() + span;
        known_broker(simulation, broker).map(|broker| simulation.around.links.stall(broker, direction, until))
    })
}

fn known_broker(simulation: &Simulation, broker: NodeId) -> Result<NodeId, SimulationError> {
    let known = simulation.world().config().broker_ids().find(|id| *id == broker);
    known.ok_or_else(|| SimulationError::Unknown(format!("there is no broker {broker}")))
}
