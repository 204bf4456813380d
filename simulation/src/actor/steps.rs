//! What users' actors do, in order. All else follows from the seed, so two runs that differ first differ here.

use std::fmt;
use std::hash::BuildHasher;

use kafka_protocol::messages::ApiKey;
use mootlog_base::{MonoTime, NodeId};
use rustc_hash::FxBuildHasher;

use super::Context;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ActorStep {
    at: MonoTime,
    actor: String,
    act: Act,
    length: usize,
    hash: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Act {
    Connects(NodeId),
    Sends(NodeId, Option<ApiKey>),
    Disconnects(NodeId),
    Stores(String),
    Ends,
}

impl Act {
    /// Names the API too, if the bytes begin with a whole request.
    pub(super) fn sends(broker: NodeId, bytes: &[u8]) -> Self {
        let frame =
            bytes.split_first_chunk().and_then(|(size, rest)| rest.get(..u32::from_be_bytes(*size) as usize));
        let key = frame.and_then(<[u8]>::first_chunk).map(|key| i16::from_be_bytes(*key));
        Self::Sends(broker, key.and_then(|key| key.try_into().ok()))
    }
}

impl Context<'_> {
    pub(super) fn note_step(&mut self, act: Act, bytes: &[u8]) {
        let Some(steps) = &mut self.env.steps else { return };
        let (at, hash) = (self.now.mono, FxBuildHasher.hash_one(bytes));
        self.env.journal.note(at.as_micros());
        self.env.journal.note_bytes(bytes);
        steps.push(ActorStep { at, actor: self.state.name.clone(), act, length: bytes.len(), hash });
    }
}

/// When and how two runs part, if their steps differ.
pub(crate) fn first_difference(one: &[ActorStep], other: &[ActorStep]) -> Option<(MonoTime, String)> {
    let place = (0..one.len().max(other.len())).find(|place| one.get(*place) != other.get(*place))?;
    let steps = [one.get(place), other.get(place)];
    let [first, second] = steps.map(|step| step.map_or("nothing more happens".into(), ActorStep::to_string));
    let second = if first == second { "the bytes are different".into() } else { second };
    let at = steps.into_iter().flatten().map(|step| step.at).min()?;
    Some((at, format!("at step {}: in one, {first}; in the other, {second}", place + 1)))
}

impl fmt::Display for ActorStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, actor, length, .. } = self;
        match &self.act {
            Act::Connects(broker) => write!(f, "{actor} connects to broker {broker}"),
            Act::Sends(broker, Some(api)) => {
                write!(f, "{actor} sends {api:?} ({length} bytes) to broker {broker}")
            }
            Act::Sends(broker, None) => write!(f, "{actor} sends {length} bytes to broker {broker}"),
            Act::Disconnects(broker) => write!(f, "{actor} closes a connection to broker {broker}"),
            Act::Stores(key) => write!(f, "{actor} stores {length} bytes as {key:?}"),
            Act::Ends => write!(f, "{actor} ends"),
        }?;
        write!(f, " at {at:?}")
    }
}
