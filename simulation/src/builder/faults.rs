//! The faults that a seed draws for a user's test.

use std::time::Duration;

use mootlog_base::Rng;

use super::SimulationBuilder;
use crate::{Instruction, SimulationError};

pub(super) const MAX_DURATION: Duration = Duration::from_secs(60 * 60);
/// Long enough for a broker to be fenced and replaced.
const LONGEST_MS: u64 = 3000;
/// A crash falls within this many of an actor's next steps.
const MAX_STEPS: u64 = 8;

/// Something that can go wrong in a run. Each is absent from about half the seeds.
///
/// Only one broker is at fault at a time, and none loses its disk. So a write that was acknowledged under
/// acks=all is never lost, and one under acks=1 can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// An actor crashes between two of its steps, and starts again.
    ActorCrash,
    /// A broker is killed, and starts again.
    BrokerCrash,
    /// A broker shuts down in a controlled way, and starts again.
    BrokerRestart,
    /// A broker freezes for a while.
    BrokerPause,
    /// A broker is cut off from the other nodes, while clients still reach it.
    Isolation,
    /// A broker stops copying records.
    LaggingFollower,
    /// A broker answers from old metadata.
    StaleMetadata,
    /// A broker carries requests out, and the connections break before its replies arrive.
    LostReplies,
}

impl Fault {
    /// Every one of them.
    pub const ALL: &[Self] = &[
        Self::ActorCrash,
        Self::BrokerCrash,
        Self::BrokerRestart,
        Self::BrokerPause,
        Self::Isolation,
        Self::LaggingFollower,
        Self::StaleMetadata,
        Self::LostReplies,
    ];

    /// The commands that begin and end it, if it strikes a broker.
    fn commands(self, broker: u64, millis: u64) -> Option<[String; 2]> {
        let pair = |begin: &str, end: &str| [format!("{begin} {broker}"), format!("{end} {broker}")];
        Some(match self {
            Self::ActorCrash => return None,
            Self::BrokerCrash => pair("kill", "start"),
            Self::BrokerRestart => pair("stop", "start"),
            Self::BrokerPause => pair("pause", "resume"),
            Self::Isolation => [format!("isolate {broker}"), "heal".into()],
            Self::LaggingFollower => pair("hold-replication", "release"),
            Self::StaleMetadata => pair("hold-metadata", "release"),
            Self::LostReplies => {
                [format!("stall-replies {broker} {millis}ms"), format!("reset-clients {broker}")]
            }
        })
    }
}

/// A seed's faults in order of time from `start` on, and then `finish`.
pub(super) fn draw(
    test: &SimulationBuilder,
    seed: u64,
    start: Duration,
) -> Result<Vec<Instruction>, SimulationError> {
    let rng = &mut Rng::new(seed, "guest faults");
    let end = test.duration.as_millis() as u64;
    let longest = (end / 2).clamp(1, LONGEST_MS);
    let faults = Vec::from_iter(test.faults.iter().copied().filter(|_| rng.one_in(2)));
    let mut script = Vec::new();

    let mut now = rng.below(longest);
    while now < end
        && let Some(fault) = rng.pick(&faults)
    {
        let (broker, span) = (rng.range(1..=test.brokers as u64), rng.range(1..=longest));
        script.extend([now, now + span].into_iter().zip(fault.commands(broker, span).into_iter().flatten()));
        now += span + rng.below(longest);
    }
    for actor in test.guests.actors.iter().filter(|_| faults.contains(&Fault::ActorCrash)) {
        let mut now = rng.below(longest);
        while now < end {
            let (steps, down) = (rng.below(MAX_STEPS), 1 + rng.below(longest / 4));
            script.push((now, format!("crash {actor} after={steps} down={down}ms")));
            now += down + rng.below(longest);
        }
    }

    script.retain(|(millis, _)| *millis < end);
    script.sort_by_key(|(millis, _)| *millis);
    script.push((end, "finish".into()));
    let timed = |(millis, line): (u64, String)| {
        Ok(line.parse::<Instruction>()?.at(Duration::from_millis(start.as_millis() as u64 + millis)))
    };
    script.into_iter().map(timed).collect()
}
