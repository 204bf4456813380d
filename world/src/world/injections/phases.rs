//! The rule and the commands that each injection consists of.

use std::time::Duration;

use mootlog_base::{NodeId, PartitionId, Rng, TopicName};

use super::situation::{Led, Situation};
use crate::NodeAction::{self, *};
use crate::world::NodeStatus;
use crate::{Access, AppAction, Brokers, Command, Extent, Injection, Outage, Rule, RuleAction};

/// How long an episode waits for something that takes no time in a cluster that works.
pub(super) const PATIENCE: Duration = Duration::from_secs(11);
/// Long enough for an election or a replication, whose messages take no time.
const MOMENT: Duration = Duration::from_millis(5);

/// One part of an episode.
#[derive(Debug)]
pub(super) enum Phase {
    Do(Command),
    /// Waits for the condition, but no longer than this.
    Until(Condition, Duration),
}

#[derive(Debug)]
pub(super) enum Condition {
    Never,
    /// So many more writes to a partition.
    Writes(PartitionId, u64),
    Status(NodeId, NodeStatus),
    /// The broker serves as the newest release.
    Upgraded(NodeId),
    Leads(NodeId, PartitionId),
    /// Every running broker is active and in the ISR of all its partitions, and no other is active.
    InSync,
    /// No broker is being added, moved or removed.
    Unchanging,
}

/// What an injection does.
#[derive(Debug, Default)]
pub(super) struct Staged {
    /// For the request that sets it off.
    pub(super) rule: Option<Rule>,
    pub(super) phases: Vec<Phase>,
}

/// The choices that an injection leaves open.
struct Choices {
    any_replica: NodeId,
    span: Duration,
    writes: u64,
}

impl Injection {
    /// Whether a real Kafka could do this now, and keep its promises.
    pub(super) fn suits(self, at: &Situation<'_>) -> bool {
        let is_replicated = at.is_healthy && at.partition.as_ref().is_some_and(|it| !it.followers.is_empty());
        let is_write = at.partition.is_some() && at.request.is_some_and(|it| it.is_write());
        let is_users = at.partition.as_ref().is_some_and(|it| !TopicName::is_internal(&it.name.topic));
        match self {
            Self::Request(..) | Self::LoseNextReply | Self::Disconnect => at.request.is_some(),
            Self::MoveLeader(_) => at.is_healthy && at.partition.is_some() && at.brokers.len() > 1,
            Self::ElectLagging | Self::KillAhead | Self::ElectUnclean => is_replicated && is_write,
            Self::Lag(_) | Self::CutLink(_) | Self::StaleLeader(_) => is_replicated,
            Self::Kill(_)
            | Self::Stop(_)
            | Self::Pause(_)
            | Self::Isolate(_)
            | Self::RollingRestart
            | Self::WipeAll => at.is_healthy,
            Self::RollingUpgrade => at.is_healthy && at.can_upgrade,
            Self::KillController => at.is_healthy && at.controller.is_some(),
            Self::StayDown => at.is_healthy && at.can_spare_broker,
            // A client can find the new address only through a broker that it knows.
            Self::MoveBroker => at.is_healthy && at.can_change_address && at.brokers.len() > 1,
            Self::ReplaceBroker => Self::MoveBroker.suits(at) && !at.free_ids.is_empty(),
            Self::ReplaceAll => {
                at.is_healthy && at.can_change_address && at.free_ids.len() == at.brokers.len()
            }
            Self::Rebalance | Self::AddMember(_) | Self::Evict => !at.groups.is_empty(),
            Self::ExpireTransaction => at.is_in_transaction,
            Self::Compact
            | Self::ExpireProducers
            | Self::KillApp(_)
            | Self::PauseApp(..)
            | Self::DoubleApp => true,
            Self::ExpireSession => at.login.is_some(),
            Self::Revoke(_) => at.is_healthy && at.revocable.is_some(),
            Self::RotatePassword(_) => {
                at.is_healthy && at.login.as_ref().is_some_and(|(_, has_password)| *has_password)
            }
            Self::ServeCertificate(..) => at.is_healthy && at.has_own_certificate,
            Self::PowerCut => at.is_healthy && is_write,
            Self::DeleteRecords | Self::RecreateTopic => at.is_healthy && is_users,
        }
    }

    /// Each broker that it removes, with the one that it adds in its place.
    pub(super) fn replacements(self, at: &Situation<'_>) -> Vec<(NodeId, NodeId)> {
        let old = match self {
            Self::ReplaceBroker => std::slice::from_ref(&at.broker),
            Self::ReplaceAll => &at.brokers,
            _ => &[],
        };
        old.iter().copied().zip(at.free_ids.iter().copied()).collect()
    }

    /// What it consists of, in a situation that it [suits](Self::suits).
    pub(super) fn stage(self, at: &Situation<'_>, rng: &mut Rng) -> Option<Staged> {
        let (leader, partition) = (at.broker, at.partition.as_ref());
        let followers = partition.map_or(&[][..], |it| &it.followers);
        let follower = rng.pick(followers).copied().unwrap_or(leader);
        let choices = Choices {
            any_replica: if rng.one_in(2) { leader } else { follower },
            span: rng.duration(Duration::from_millis(50)..=Duration::from_millis(300)),
            writes: rng.range(1..=4),
        };
        let lasting = |span: Option<Duration>| wait(span.unwrap_or(choices.span));
        let writes =
            || Some(Phase::Until(Condition::Writes(partition?.id, choices.writes), choices.span / 4));
        let each = |action| followers.iter().map(move |id| act(action, *id));
        let elect = |unclean| Some(elect(partition?, follower, unclean, choices.span));
        let groups = |command: &dyn Fn(String) -> Command| {
            Vec::from_iter(at.groups.iter().cloned().map(command).map(Phase::Do))
        };
        let evictions = || groups(&|group| Command::Evict { group, client: None });
        let app = |action| Phase::Do(Command::App(action));
        let access = |access| Phase::Do(Command::Access(access));
        let shut_out = |fault, span| {
            let disconnect = Phase::Do(Command::Disconnect(Some(at.request?.client.clone())));
            Some(vec![access(fault), wait(MOMENT), disconnect, lasting(span), access(Access::Restore)])
        };
        // The request must meet the cluster as the fault leaves it.
        let held = |span| rule(at, RuleAction::Delay(span), Extent::default());
        let unanswered = |is_stored| {
            if is_stored { rule(at, RuleAction::NoReply, Extent::default()) } else { held(MOMENT) }
        };

        macro_rules! chain {
            ($($phases:expr),*) => { std::iter::empty()$(.chain($phases))*.collect::<Vec<Phase>>() };
        }
        let (first, phases) = match self {
            Self::Request(action, extent) => (rule(at, action, extent), Vec::new()),
            Self::LoseNextReply => (
                None,
                vec![Phase::Do(Command::AddRule(Rule::lose_reply().api(at.request?.api.name).times(1)))],
            ),
            Self::Disconnect => {
                (None, vec![Phase::Do(Command::Disconnect(Some(at.request?.client.clone())))])
            }
            Self::MoveLeader(twice) => (held(2 * MOMENT), move_leader(at, partition?, twice, &choices)),
            Self::ElectLagging => {
                (None, chain![each(HoldReplication), [writes()?], elect(false)?, each(Release)])
            }
            Self::KillAhead => (
                None,
                chain![
                    each(HoldReplication),
                    [writes()?, act(Kill, leader)],
                    each(Release),
                    [lasting(None)],
                    start(leader)
                ],
            ),
            Self::Kill(outage) => {
                let is_aimed = outage.brokers != Some(Brokers::AnyReplica);
                (
                    unanswered(outage.after_storing).filter(|_| is_aimed),
                    take_out(at, outage, &choices, |id| vec![act(Kill, id)], Start),
                )
            }
            Self::Stop(outage) => (None, take_out(at, outage, &choices, |id| stop(id).into(), Start)),
            Self::Pause(outage) => (None, take_out(at, outage, &choices, |id| vec![act(Pause, id)], Resume)),
            Self::Isolate(span) => (
                None,
                vec![
                    act(Isolate, leader),
                    wait(at.broker_session + span.unwrap_or(choices.span)),
                    Phase::Do(Command::Heal),
                ],
            ),
            Self::Lag(span) => {
                (None, vec![act(HoldReplication, follower), lasting(span), act(Release, follower)])
            }
            Self::CutLink(span) => (
                None,
                vec![
                    Phase::Do(Command::Cut(leader.into(), follower.into())),
                    lasting(span),
                    Phase::Do(Command::Heal),
                ],
            ),
            Self::StaleLeader(span) => (
                None,
                chain![[act(HoldMetadata, leader)], elect(false)?, [lasting(span), act(Release, leader)]],
            ),
            Self::KillController => {
                (None, chain![[act(Kill, at.controller?), lasting(None)], start(at.controller?)])
            }
            Self::RollingRestart => {
                let restart = |id: &NodeId| {
                    chain![
                        stop(*id),
                        [lasting(None)],
                        start(*id),
                        [Phase::Until(Condition::InSync, PATIENCE)]
                    ]
                };
                (None, at.brokers.iter().flat_map(restart).collect())
            }
            Self::RollingUpgrade => {
                let upgrade = |id: &NodeId| {
                    [
                        Phase::Do(Command::Upgrade((*id).into(), Default::default())),
                        Phase::Until(Condition::Upgraded(*id), PATIENCE),
                        Phase::Until(Condition::InSync, PATIENCE),
                        lasting(None),
                    ]
                };
                (None, chain![at.brokers.iter().flat_map(upgrade), [Phase::Do(Command::FinalizeUpgrade)]])
            }
            Self::StayDown => (held(MOMENT), vec![act(Kill, leader)]),
            Self::MoveBroker => (None, chain![change(Command::MoveBroker(leader.into())), [running(leader)]]),
            Self::ReplaceBroker | Self::ReplaceAll => {
                let each = self.replacements(at).into_iter();
                (None, each.flat_map(|(old, new)| chain![replace(old, new), [lasting(None)]]).collect())
            }
            Self::Rebalance => (held(MOMENT), groups(&Command::Rebalance)),
            Self::AddMember(span) => (held(MOMENT), groups(&|group| Command::AddMember { group, span })),
            Self::Evict => (held(MOMENT), evictions()),
            Self::ExpireTransaction => (
                held(MOMENT),
                vec![Phase::Do(Command::ExpireTransaction(at.request?.transactional_id.clone()?))],
            ),
            Self::Compact => (held(MOMENT), vec![Phase::Do(Command::Compact)]),
            Self::ExpireProducers => (held(MOMENT), vec![Phase::Do(Command::ExpireProducers)]),
            // The eviction stands for the session timeout, which the restarted application would have to wait out.
            Self::KillApp(is_stored) => {
                let action = if is_stored { RuleAction::LoseReply } else { RuleAction::Drop };
                (
                    rule(at, action, Extent::default()),
                    chain![[app(AppAction::Kill), wait(MOMENT)], evictions()],
                )
            }
            Self::PauseApp(span, with_copy) => (
                held(MOMENT),
                chain![[app(AppAction::Pause(span))], evictions(), with_copy.then(|| app(AppAction::Double))],
            ),
            Self::DoubleApp => (None, vec![app(AppAction::Double)]),
            Self::ExpireSession => (None, vec![access(Access::ExpireSessions(Some(at.login.clone()?.0)))]),
            Self::Revoke(span) => (
                held(MOMENT),
                vec![access(Access::Revoke(at.revocable.clone()?)), lasting(span), access(Access::Restore)],
            ),
            Self::RotatePassword(span) => {
                (None, shut_out(Access::RotatePassword(at.login.clone()?.0), span)?)
            }
            Self::ServeCertificate(flaw, span) => (None, shut_out(Access::ServeCertificate(flaw), span)?),
            // A controlled shutdown leaves the ISR at once, and a replica that lags would take half a minute.
            Self::ElectUnclean => {
                let back =
                    [act(Start, follower), act(HoldReplication, follower), running(follower), writes()?];
                (None, chain![stop(follower), back, elect(true)?, [act(Release, follower)]])
            }
            Self::PowerCut => {
                let all = |action| each(action).chain([act(action, leader)]);
                (None, chain![[writes()?], all(PowerCut), [lasting(None)], all(Start), [running(leader)]])
            }
            Self::DeleteRecords => {
                (held(MOMENT), vec![Phase::Do(Command::DeleteRecords(partition?.name.clone(), None))])
            }
            Self::RecreateTopic => {
                let (delete, create) = (
                    Command::DeleteTopic(partition?.name.topic.clone()),
                    Command::CreateTopic(partition?.topic.clone()),
                );
                (held(2 * MOMENT), vec![Phase::Do(delete), wait(MOMENT), Phase::Do(create)])
            }
            Self::WipeAll => {
                let all = Outage { brokers: Some(Brokers::All), ..Outage::default() };
                (None, take_out(at, all, &choices, |id| vec![act(Wipe, id)], Start))
            }
        };
        Some(Staged { rule: first, phases })
    }
}

/// A rule for the requests like the one that has arrived, of which that is the first.
fn rule(at: &Situation<'_>, action: RuleAction, extent: Extent) -> Option<Rule> {
    let request = at.request?;
    let mut rule = Rule::new(action).api(request.api.name).client_id(&request.client);
    (rule.times, rule.lasts) = (extent.times.or(extent.lasts.is_none().then_some(1)), extent.lasts);
    if let Some(led) = at.partition.as_ref().filter(|it| it.is_named && request.is_for_leader()) {
        rule.topic = Some(led.name.topic.clone());
    }
    if let Some((topic, id)) =
        request.topics.iter().find_map(|(topic, id)| Some((topic, (*id)?))).filter(|_| extent.one_partition)
    {
        (rule.topic, rule.partition) = (Some(topic.as_str().into()), Some(id.index));
    }
    Some(rule)
}

/// A partition with one replica moves by a reassignment.
fn move_leader(at: &Situation<'_>, partition: &Led, twice: bool, choices: &Choices) -> Vec<Phase> {
    let others = Vec::from_iter(at.brokers.iter().copied().filter(|id| *id != at.broker));
    let candidates = if partition.followers.is_empty() { &others } else { &partition.followers };
    let mut phases = Vec::new();
    for id in candidates.iter().copied().chain([at.broker]).take(1 + usize::from(twice)) {
        // The second move comes when the client has had time to find the first.
        phases.extend((!phases.is_empty()).then(|| wait(choices.span)));
        if partition.followers.is_empty() {
            phases.push(Phase::Do(Command::Reassign(partition.name.clone(), Some(vec![id]))));
            phases.push(Phase::Until(Condition::Leads(id, partition.id), PATIENCE));
        } else {
            phases.extend(elect(partition, id, false, choices.span));
        }
    }
    phases
}

fn take_out(
    at: &Situation<'_>,
    outage: Outage,
    choices: &Choices,
    harm: impl Fn(NodeId) -> Vec<Phase>,
    cure: NodeAction,
) -> Vec<Phase> {
    let brokers = match outage.brokers {
        None => vec![at.broker],
        Some(Brokers::AnyReplica) => vec![choices.any_replica],
        Some(Brokers::All) => at.brokers.clone(),
    };
    let mut phases = Vec::from_iter(outage.after_storing.then(|| wait(MOMENT)));
    phases.extend(brokers.iter().flat_map(|id| harm(*id)));
    phases.push(wait(outage.lasts.unwrap_or(choices.span)));
    phases.extend(brokers.iter().map(|id| act(cure, *id)));
    phases.extend(brokers.iter().map(|id| running(*id)));
    phases
}

fn elect(partition: &Led, broker: NodeId, unclean: bool, within: Duration) -> [Phase; 2] {
    let command = Command::Elect { partition: partition.name.clone(), broker: broker.into(), unclean };
    [Phase::Do(command), Phase::Until(Condition::Leads(broker, partition.id), within)]
}

fn act(action: NodeAction, node: NodeId) -> Phase {
    Phase::Do(Command::Node(action, node.into()))
}

fn wait(span: Duration) -> Phase {
    Phase::Until(Condition::Never, span)
}

fn running(node: NodeId) -> Phase {
    Phase::Until(Condition::Status(node, NodeStatus::Running), PATIENCE)
}

pub(super) fn start(node: NodeId) -> [Phase; 2] {
    [act(Start, node), running(node)]
}

fn change(command: Command) -> [Phase; 2] {
    [Phase::Do(command), Phase::Until(Condition::Unchanging, PATIENCE)]
}

pub(super) fn replace(old: NodeId, new: NodeId) -> impl Iterator<Item = Phase> {
    let (add, remove) =
        (Command::AddBroker(Some(new)), Command::RemoveBroker { broker: old.into(), shrink: false });
    change(add).into_iter().chain([running(new)]).chain(change(remove))
}

fn stop(node: NodeId) -> [Phase; 2] {
    [act(Stop, node), Phase::Until(Condition::Status(node, NodeStatus::Down), PATIENCE)]
}
