//! The faults that chaos chooses from.

use std::time::Duration;

use mootlog_base::{NodeId, PartitionId, Rng, TopicPartition};

use crate::NodeAction::{self, *};
use crate::{Command, NodeStatus, Rule, RuleId};

/// How long an episode waits for something that takes no time in a cluster that works.
const PATIENCE: Duration = Duration::from_secs(11);

/// A sort of episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Card {
    /// The followers lag, and one of them is elected.
    Usurp,
    /// The followers lag, and the leader crashes.
    CrashAhead,
    LoseReply,
    Crash,
    Restart,
    Isolate,
    Freeze,
    Lag,
    CutLink,
    /// The leader is replaced and does not hear of it.
    StaleLeader,
    CrashController,
    Unclean,
    Blackout,
}

/// Where an episode takes place.
#[derive(Debug)]
pub(super) struct Stage {
    pub(super) id: PartitionId,
    pub(super) name: TopicPartition,
    pub(super) leader: NodeId,
    pub(super) followers: Vec<NodeId>,
    /// The API of the request that set it off.
    pub(super) api: &'static str,
    pub(super) is_write: bool,
    /// Whether nothing is wrong with the cluster, so that it can take a fault.
    pub(super) is_sound: bool,
    /// An earlier episode's rule.
    pub(super) stale_rule: Option<RuleId>,
    /// The active controller, if the quorum can spare it.
    pub(super) controller: Option<NodeId>,
    pub(super) session: Duration,
}

#[derive(Debug)]
pub(super) enum Move {
    Do(Command),
    /// Waits for the condition, but no longer than this.
    Until(Condition, Duration),
}

#[derive(Debug)]
pub(super) enum Condition {
    Never,
    /// So many more writes to the partition.
    Writes(u64),
    Status(NodeId, NodeStatus),
    Leads(NodeId),
}

impl Card {
    pub(super) fn round(lossy: bool, rng: &mut Rng) -> Vec<Self> {
        use Card::*;
        let mut cards = vec![Usurp, CrashAhead, LoseReply, Crash, Restart, Isolate, Freeze, Lag, CutLink];
        cards.extend([StaleLeader, CrashController]);
        cards.extend([Unclean, Blackout].into_iter().filter(|_| lossy));
        rng.shuffle(&mut cards);
        cards
    }

    /// A round that opens with what most often catches a client out.
    pub(super) fn first_round(lossy: bool, rng: &mut Rng) -> Vec<Self> {
        let mut opening = vec![Self::LoseReply, if rng.one_in(2) { Self::Usurp } else { Self::CrashAhead }];
        opening.extend(lossy.then(|| if rng.one_in(2) { Self::Unclean } else { Self::Blackout }));
        rng.shuffle(&mut opening);
        let mut cards = Self::round(lossy, rng);
        cards.sort_by_key(|card| opening.iter().position(|it| it == card).unwrap_or(usize::MAX));
        cards
    }

    pub(super) fn suits(self, stage: &Stage) -> bool {
        let is_replicated = !stage.followers.is_empty();
        match self {
            Self::LoseReply => true,
            _ if !stage.is_sound => false,
            Self::Usurp | Self::CrashAhead | Self::Unclean => is_replicated && stage.is_write,
            Self::Lag | Self::CutLink | Self::StaleLeader => is_replicated,
            Self::CrashController => stage.controller.is_some(),
            Self::Blackout => stage.is_write,
            Self::Crash | Self::Restart | Self::Isolate | Self::Freeze => true,
        }
    }

    pub(super) fn moves(self, stage: &Stage, rng: &mut Rng) -> Vec<Move> {
        let (leader, follower) = (stage.leader, rng.pick(&stage.followers).copied().unwrap_or(stage.leader));
        let anyone = if rng.one_in(2) { leader } else { follower };
        let span = rng.duration(Duration::from_millis(50)..=Duration::from_millis(300));
        let (a_while, writes) = (wait(span), Move::Until(Condition::Writes(rng.range(1..=4)), span / 4));
        let followers = |action| stage.followers.iter().map(move |id| act(action, *id));
        let elect = |unclean| {
            let command = Command::Elect { partition: stage.name.clone(), broker: follower.into(), unclean };
            [Move::Do(command), Move::Until(Condition::Leads(follower), span)]
        };
        match self {
            Self::Usurp => followers(HoldReplication)
                .chain([writes])
                .chain(elect(false))
                .chain(followers(Release))
                .collect(),
            Self::CrashAhead => {
                let crash = followers(HoldReplication).chain([writes, act(Kill, leader)]);
                crash.chain(followers(Release)).chain([a_while]).chain(start(leader)).collect()
            }
            Self::LoseReply => {
                let rule = Rule::lose_reply().api(stage.api).times(1);
                let tidy = stage.stale_rule.map(|id| Command::RemoveRule(Some(id)));
                tidy.into_iter().chain([Command::AddRule(rule)]).map(Move::Do).collect()
            }
            Self::Crash => [act(Kill, anyone), a_while].into_iter().chain(start(anyone)).collect(),
            Self::Restart => stop(anyone).into_iter().chain([a_while]).chain(start(anyone)).collect(),
            Self::Isolate => vec![act(Isolate, leader), wait(stage.session + span), Move::Do(Command::Heal)],
            Self::Freeze => vec![act(Pause, anyone), a_while, act(Resume, anyone)],
            Self::Lag => vec![act(HoldReplication, follower), a_while, act(Release, follower)],
            Self::CutLink => {
                vec![Move::Do(Command::Cut(leader.into(), follower.into())), a_while, Move::Do(Command::Heal)]
            }
            Self::StaleLeader => [act(HoldMetadata, leader)]
                .into_iter()
                .chain(elect(false))
                .chain([a_while, act(Release, leader)])
                .collect(),
            Self::CrashController => {
                let controller = stage.controller.expect("the card suits the stage");
                [act(Kill, controller), a_while].into_iter().chain(start(controller)).collect()
            }
            // A controlled shutdown leaves the ISR at once, and a replica that lags would take half a minute.
            Self::Unclean => {
                let back = [act(Start, follower), act(HoldReplication, follower), running(follower), writes];
                stop(follower)
                    .into_iter()
                    .chain(back)
                    .chain(elect(true))
                    .chain([act(Release, follower)])
                    .collect()
            }
            Self::Blackout => {
                let all = |action| followers(action).chain([act(action, leader)]);
                [writes]
                    .into_iter()
                    .chain(all(PowerCut))
                    .chain([a_while])
                    .chain(all(Start))
                    .chain([running(leader)])
                    .collect()
            }
        }
    }
}

fn act(action: NodeAction, node: NodeId) -> Move {
    Move::Do(Command::Node(action, node.into()))
}

fn wait(span: Duration) -> Move {
    Move::Until(Condition::Never, span)
}

fn running(node: NodeId) -> Move {
    Move::Until(Condition::Status(node, NodeStatus::Running), PATIENCE)
}

fn start(node: NodeId) -> [Move; 2] {
    [act(Start, node), running(node)]
}

fn stop(node: NodeId) -> [Move; 2] {
    [act(Stop, node), Move::Until(Condition::Status(node, NodeStatus::Down), PATIENCE)]
}
