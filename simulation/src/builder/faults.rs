//! The faults that a seed draws for a user's test.

use std::time::Duration;

use mootlog_base::{NodeId, Rng};
use mootlog_world::{Command, NodeAction};

use super::SimulationBuilder;
use crate::plan::{Action, Direction, Instruction, SimulatorAction, Span};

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

    /// The actions that begin and end it, if it strikes a broker.
    fn actions(self, broker: NodeId, span: Span) -> Option<[Action; 2]> {
        use NodeAction::*;
        let on_broker = |action| Command::Node(action, broker.into()).into();
        Some(match self {
            Self::ActorCrash => return None,
            Self::BrokerCrash => [Kill, Start].map(on_broker),
            Self::BrokerRestart => [Stop, Start].map(on_broker),
            Self::BrokerPause => [Pause, Resume].map(on_broker),
            Self::Isolation => [on_broker(Isolate), Command::Heal.into()],
            Self::LaggingFollower => [HoldReplication, Release].map(on_broker),
            Self::StaleMetadata => [HoldMetadata, Release].map(on_broker),
            Self::LostReplies => [
                SimulatorAction::Stall(Direction::Replies, broker, span),
                SimulatorAction::ResetClients(broker),
            ]
            .map(Action::from),
        })
    }
}

/// A seed's faults in order of time from `start` on, and then `finish`.
pub(super) fn draw(
    test: &SimulationBuilder,
    faults: &[Fault],
    seed: u64,
    start: Duration,
) -> Vec<Instruction> {
    let rng = &mut Rng::new(seed, "guest faults");
    let end = test.duration.as_millis() as u64;
    let longest = (end / 2).clamp(1, LONGEST_MS);
    let faults = Vec::from_iter(faults.iter().copied().filter(|_| rng.one_in(2)));
    let (mut script, millis) = (Vec::new(), |millis| Span(Duration::from_millis(millis)));

    let mut now = rng.below(longest);
    while now < end
        && let Some(fault) = rng.pick(&faults)
    {
        let (broker, span) = (rng.range(1..=test.brokers as u64), rng.range(1..=longest));
        let actions = fault.actions(NodeId(broker as i32), millis(span));
        script.extend([now, now + span].into_iter().zip(actions.into_iter().flatten()));
        now += span + rng.below(longest);
    }
    for actor in test.user_code.actors.iter().filter(|_| faults.contains(&Fault::ActorCrash)) {
        let mut now = rng.below(longest);
        while now < end {
            let (steps, down) = (rng.below(MAX_STEPS), 1 + rng.below(longest / 4));
            let crash = SimulatorAction::Crash {
                client: actor.clone(),
                after: Some(steps),
                down: Some(millis(down)),
            };
            script.push((now, crash.into()));
            now += down + rng.below(longest);
        }
    }

    script.retain(|(millis, _)| *millis < end);
    script.sort_by_key(|(millis, _)| *millis);
    script.push((end, SimulatorAction::Finish { without: None }.into()));
    let timed = |(at, action)| Instruction::at(Duration::from_millis(start.as_millis() as u64 + at), action);
    script.into_iter().map(timed).collect()
}
