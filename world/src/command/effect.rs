//! What each command harms, and what cures that.

use std::time::Duration;

use mootlog_base::NodeId;
use mootlog_report::{Harm, Reach};

use super::{Access, AppAction, Command, FIRST_CONTROLLER, NodeAction, Skew, Target};
use crate::line::Argument;

/// What a command means to the faults in force and to observers.
#[derive(Debug)]
pub(crate) enum Effect {
    /// It is a fault.
    Harms(Harm, Cure),
    /// It ends the faults that list it as a cure. The words say so.
    Cures(String),
    /// It is worth telling, in these words, although it harms no node or link.
    Changes(String),
    /// It looks at the cluster, or does what a client could.
    Nothing,
}

/// How a fault ends.
#[derive(Debug, Default)]
pub(crate) struct Cure {
    /// Each of these ends it. The first is the one that a repair uses.
    pub(crate) commands: Vec<Command>,
    /// A later fault with the same value here takes its place.
    pub(crate) setting: Option<Setting>,
}

/// Something that has one value at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Setting {
    Disk(NodeId),
    Clock(NodeId),
    /// Of the link between two nodes, the lower id first.
    Latency(NodeId, NodeId),
    Certificate,
}

impl Command {
    /// The effect of a command whose targets have been replaced by node ids.
    pub(crate) fn effect(&self) -> Effect {
        match self {
            Self::Node(action, node) => self.node_effect(*action, id(node)),
            Self::Upgrade(node, release) => {
                let words = format!("{} is shut down, to start again as Kafka {release}", name(id(node)));
                self.harm(words, Reach::Node(id(node)), [])
                    .cured_by([Self::Node(NodeAction::Start, node.clone())])
            }
            Self::AddBroker(_) => Effect::Changes("a broker is added".into()),
            // Its partitions end up on other brokers, so it bears on those too.
            Self::RemoveBroker { broker, .. } => {
                self.strikes(format!("{} hands over its replicas and is removed", name(id(broker))))
            }
            Self::MoveBroker(broker) => {
                let words = format!("{} restarts at a new address", name(id(broker)));
                self.harm(words, Reach::Node(id(broker)), []).lasts(Duration::ZERO).cured_by([])
            }
            Self::Cut(a, b) => {
                let (a, b) = (id(a), id(b));
                let words = format!("the link between {} and {} is cut", name(a), name(b));
                let conditions = [(a, format!("cut from {b}")), (b, format!("cut from {a}"))];
                self.harm(words, Reach::Link(a, b), conditions).cured_by([Self::Heal])
            }
            Self::CutOneWay(a, b) => {
                let (a, b) = (id(a), id(b));
                let words = format!("messages from {} to {} are dropped", name(a), name(b));
                self.harm(words, Reach::Link(a, b), [(a, format!("cut from {b}"))]).cured_by([Self::Heal])
            }
            Self::Delay(a, b, span) => {
                let (a, b) = (id(a), id(b));
                let words = format!("messages between {} and {} take {span:?}", name(a), name(b));
                if span.is_zero() {
                    return Effect::Cures(words);
                }
                let undelay = |a: NodeId, b: NodeId| Self::Delay(a.into(), b.into(), Duration::ZERO);
                self.harm(
                    words,
                    Reach::Link(a, b),
                    [(a, format!("slow to {b}")), (b, format!("slow to {a}"))],
                )
                .sets(Setting::Latency(a.min(b), a.max(b)))
                .cured_by([Self::Heal, undelay(a, b), undelay(b, a)])
            }
            Self::HoldNext(a, b, kind) => {
                let words =
                    format!("the next {kind} message from {} to {} is held back", name(id(a)), name(id(b)));
                self.harm(words, Reach::Link(id(a), id(b)), [(id(a), format!("{kind} to {} held", id(b)))])
                    .cured_by([Self::Deliver(a.clone(), b.clone())])
            }
            Self::HoldBack(hold) => {
                let reach = match (hold.from.as_ref().map(id), hold.to.as_ref().map(id)) {
                    (Some(a), Some(b)) => Reach::Link(a, b),
                    (Some(one), None) | (None, Some(one)) if one < FIRST_CONTROLLER => Reach::Node(one),
                    (Some(_) | None, None) | (None, Some(_)) => Reach::Cluster,
                };
                let ends = [("from", &hold.from), ("to", &hold.to)].into_iter();
                let ends: String = ends
                    .filter_map(|(word, end)| Some(format!(" {word} {}", name(id(end.as_ref()?)))))
                    .collect();
                let words = format!("{} messages{ends} are held back for {:?}", hold.kind, hold.span);
                let ends = [&hold.from, &hold.to].into_iter().flatten();
                let conditions = ends.map(|end| (id(end), format!("{} held back", hold.kind)));
                self.harm(words, reach, conditions).lasts(hold.span).cured_by([Self::Heal])
            }
            Self::SkewClock(node, skew) if *skew == Skew::default() => {
                Effect::Cures(format!("the clocks of {} are right again", name(id(node))))
            }
            Self::SkewClock(node, skew) => {
                let words = format!("the clocks of {} are set to {}", name(id(node)), skew.line());
                self.harm(words, Reach::Node(id(node)), [(id(node), "clock skewed".into())])
                    .sets(Setting::Clock(id(node)))
                    .cured_by([Self::SkewClock(node.clone(), Skew::default())])
            }
            Self::Elect { partition, broker, unclean } => {
                let manner = if *unclean { ", even if it lacks committed records" } else { "" };
                let words = format!(
                    "the controller is asked to make {} the leader of {partition}{manner}",
                    name(id(broker))
                );
                self.harm(words, Reach::Partition(partition.clone()), []).lasts(Duration::ZERO).cured_by([])
            }
            Self::Reassign(partition, _) => {
                let words = format!("the controller is asked to {self}");
                self.harm(words, Reach::Partition(partition.clone()), []).lasts(Duration::ZERO).cured_by([])
            }
            Self::Rebalance(group) => self.strikes(format!("group {group:?} is made to rebalance")),
            Self::Evict { group, client } => {
                self.strikes(format!("the members{} are evicted from group {group:?}", of_client(client)))
            }
            Self::AddMember { group, span } => {
                let words = format!("one more consumer joins group {group:?} for {span:?}");
                self.harm(words, Reach::Cluster, []).lasts(*span).cured_by([])
            }
            Self::ExpireTransaction(id) => self.strikes(format!("the transaction of {id:?} times out")),
            Self::Disconnect(client) => {
                self.strikes(format!("the connections{} are closed", of_client(client)))
            }
            Self::Compact => self.strikes("every log is rolled, and the cleaner runs".into()),
            Self::ExpireProducers => self.strikes("every partition forgets its idle producers".into()),
            Self::Access(access) => self.access_effect(access),
            Self::Deliver(a, b) => {
                Effect::Cures(format!("what was held from {} to {} is sent on", name(id(a)), name(id(b))))
            }
            Self::Heal => Effect::Cures("every link is healed".into()),
            // A rule is a fault only when it meets a request, which is an event of its own.
            Self::AddRule(rule) => {
                Effect::Changes(format!("brokers begin to mistreat requests by this rule: {rule}"))
            }
            Self::RemoveRule(Some(id)) => Effect::Changes(format!("request rule {id} is removed")),
            Self::RemoveRule(None) => Effect::Changes("every request rule is removed".into()),
            Self::Advance(span) => Effect::Changes(format!("the clock is moved on by {span:?}")),
            Self::App(action) => {
                let (words, lasts) = match action {
                    AppAction::Kill => ("the application is killed", Duration::ZERO),
                    AppAction::Pause(span) => ("the application is frozen", *span),
                    AppAction::Double => ("a second copy of the application starts", Duration::ZERO),
                };
                self.harm(words.into(), Reach::Cluster, []).lasts(lasts).cured_by([])
            }
            Self::Configure(..)
            | Self::ConfigureGroup(..)
            | Self::SetFeatures(_)
            | Self::FinalizeUpgrade
            | Self::Skip(_)
            | Self::DeleteRecords(..) => Effect::Changes(format!("a command is given: {self}")),
            Self::CreateTopic(_)
            | Self::DeleteTopic(_)
            | Self::Seed(_)
            | Self::Judge(_)
            | Self::Settle
            | Self::Wait(_)
            | Self::On(_)
            | Self::Expect(_)
            | Self::Trace
            | Self::Rules
            | Self::Acls(_)
            | Self::Partition(_)
            | Self::Records(_)
            | Self::Groups
            | Self::Group(_)
            | Self::Requests(_)
            | Self::State
            | Self::ResetReport
            | Self::Report => Effect::Nothing,
        }
    }

    fn access_effect(&self, access: &Access) -> Effect {
        let restore = Self::Access(Access::Restore);
        let harm = |words| self.harm(words, Reach::Cluster, []);
        match access {
            Access::SetPassword(user, _) => Effect::Changes(format!("user {user:?} gets a password")),
            Access::RemoveUser(_) | Access::Grant(_) | Access::Deny(_) | Access::Quota(_) => {
                Effect::Changes(format!("a command is given: {self}"))
            }
            Access::ExpireSessions(Some(user)) => self.strikes(format!("the logins of user {user:?} expire")),
            Access::ExpireSessions(None) => self.strikes("every login expires".into()),
            Access::RotatePassword(user) => {
                harm(format!("the password of user {user:?} changes")).cured_by([restore])
            }
            Access::Revoke(rights) => harm(format!("these rights are revoked: {rights}"))
                .cured_by([restore, Self::Access(Access::Grant(rights.clone()))]),
            Access::ServeCertificate(flaw) => {
                harm(format!("brokers show a bad certificate: {}", flaw.line()))
                    .sets(Setting::Certificate)
                    .cured_by([restore])
            }
            Access::Restore => Effect::Cures("rights, passwords and certificates are as they were".into()),
        }
    }

    fn node_effect(&self, action: NodeAction, node: NodeId) -> Effect {
        use NodeAction::*;
        let cures = |words: &str| Effect::Cures(format!("{} {words}", name(node)));
        let harm = |words: &str, condition: Option<&str>| {
            self.harm(
                format!("{} {words}", name(node)),
                Reach::Node(node),
                condition.map(|it| (node, it.into())),
            )
        };
        let on_node = |action| Self::Node(action, node.into());
        // However a process ends, the world treats that as a kill, which cures what only the process had.
        let (held, disk) = ([Release, Kill].map(on_node), [MendDisk, Wipe].map(on_node));
        match action {
            Stop => harm("is shut down in a controlled way", None).cured_by([on_node(Start)]),
            Kill => harm("is killed", None).cured_by([on_node(Start)]),
            PowerCut => harm("loses power, and with it what it had not synced to disk", None)
                .cured_by([on_node(Start)]),
            Wipe => harm("loses its disk", None).cured_by([on_node(Start)]),
            Pause => harm("is frozen", None).cured_by([Resume, Stop, Kill].map(on_node)),
            Isolate => {
                harm("is cut off from the other nodes, though clients still reach it", Some("isolated"))
                    .cured_by([Self::Heal])
            }
            HoldReplication => {
                harm("stops copying records from the leader", Some("not copying")).cured_by(held)
            }
            HoldMetadata => harm("stops learning of new leaders and other metadata", Some("stale metadata"))
                .cured_by(held),
            FillDisk => {
                harm("runs out of disk space", Some("disk full")).sets(Setting::Disk(node)).cured_by(disk)
            }
            FailDisk => {
                harm("has a disk that fails", Some("disk failing")).sets(Setting::Disk(node)).cured_by(disk)
            }
            Start => cures("is started"),
            Resume => cures("carries on after its pause"),
            Release => cures("may copy records and metadata again"),
            MendDisk => cures("has a working disk again"),
        }
    }

    /// A fault that is over at once, and that clients may feel on any partition.
    fn strikes(&self, words: String) -> Effect {
        self.harm(words, Reach::Cluster, []).lasts(Duration::ZERO).cured_by([])
    }

    fn harm(
        &self,
        words: String,
        reach: Reach,
        conditions: impl IntoIterator<Item = (NodeId, String)>,
    ) -> Draft {
        let conditions = conditions.into_iter().collect();
        Draft(Harm { command: self.to_string(), words, reach, conditions, lasts: None }, None)
    }
}

/// A harm whose cure has yet to be stated.
struct Draft(Harm, Option<Setting>);

impl Draft {
    fn lasts(self, span: Duration) -> Self {
        Self(Harm { lasts: Some(span), ..self.0 }, self.1)
    }

    fn sets(self, setting: Setting) -> Self {
        Self(self.0, Some(setting))
    }

    fn cured_by(self, commands: impl IntoIterator<Item = Command>) -> Effect {
        Effect::Harms(self.0, Cure { commands: commands.into_iter().collect(), setting: self.1 })
    }
}

fn of_client(id: &Option<String>) -> String {
    id.as_ref().map(|id| format!(" of client {id:?}")).unwrap_or_default()
}

fn id(target: &Target) -> NodeId {
    let Target::Node(id) = target else {
        unreachable!("{target} is resolved before its command is carried out")
    };
    *id
}

/// `broker 2` or `controller 100`.
pub(crate) fn name(id: NodeId) -> String {
    format!("{} {id}", if id >= FIRST_CONTROLLER { "controller" } else { "broker" })
}
