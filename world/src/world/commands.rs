//! Carrying commands out.

use std::time::Duration;

use mootlog_base::{ApiError, ErrorCode, MonoTime, NodeId, TopicName, TopicPartition, nearest};
use mootlog_broker::Token;
use mootlog_metadata::quorum::{ConfigChange, ConfigOp, ControllerRequest, ControllerResponse, TopicRef};
use mootlog_metadata::{ConfigResource, PartitionState, TopicImage};
use mootlog_storage::DiskHealth;

use super::chaos::CHAOS_COMMAND;
use super::machine::Machine;
use super::network::Hold;
use super::waits::Waiting;
use super::{Event, NodeStatus, Output, World};
use crate::command::commas;
use crate::{Command, CommandError, CommandId, CommandReply, HoldBack, NodeAction, Target};

/// Each timer on the way is fired, so a longer step would keep the world busy for minutes.
const MAX_ADVANCE: Duration = Duration::from_secs(24 * 60 * 60);

type Outcome = Result<CommandReply, CommandError>;
const DONE: Outcome = Ok(CommandReply::Done {});

/// What a command still waits for. None ends before everything that is due has happened.
#[derive(Debug)]
pub(super) enum Pending {
    Nothing(Outcome),
    Started(NodeId),
    /// The end of this run of this machine.
    Stopped(NodeId, u64),
    /// The controller's answer, which comes through this run of this machine.
    Answer(NodeId, u64),
    /// A settled cluster, until this time.
    Settled(MonoTime),
    Wait(Waiting),
    /// Nothing but a world at rest, which it then describes.
    Look(Command),
}

impl World {
    pub(super) fn command(&mut self, id: CommandId, mut command: Command) {
        let pending = self.resolve_targets(&mut command).and_then(|()| {
            self.report(Event::Command(command.clone()));
            self.begin(id, command)
        });
        self.pending.push((id, pending.unwrap_or_else(|error| Pending::Nothing(Err(error)))));
        self.chronicle_conditions();
    }

    fn begin(&mut self, id: CommandId, command: Command) -> Result<Pending, CommandError> {
        match command {
            Command::Node(action, node) => return self.act(action, self.resolve(&node)?),
            Command::Cut(a, b) => {
                let (a, b) = (self.resolve(&a)?, self.resolve(&b)?);
                self.network.cut(a, b);
                self.network.cut(b, a);
            }
            Command::CutOneWay(from, to) => self.network.cut(self.resolve(&from)?, self.resolve(&to)?),
            Command::Delay(a, b, delay) => self.network.delay(self.resolve(&a)?, self.resolve(&b)?, delay),
            Command::HoldNext(from, to, kind) => {
                self.network.hold_next(self.resolve(&from)?, self.resolve(&to)?, kind)
            }
            Command::Deliver(from, to) => {
                if !self.network.send_held(self.resolve(&from)?, self.resolve(&to)?, self.now.mono) {
                    return Err(CommandError::Refused(format!("no message from {from} to {to} is held")));
                }
            }
            Command::HoldBack(hold) => {
                hold.check().map_err(CommandError::Malformed)?;
                let HoldBack { kind, span, from, to, times } = hold;
                let [from, to] = [from, to].map(|end| end.map(|end| self.resolve(&end)).transpose());
                self.network.hold_back(
                    Hold { kind, until: self.now.mono + span, from: from?, to: to?, times },
                    self.now.mono,
                );
            }
            Command::SkewClock(node, skew) => {
                let node = self.resolve(&node)?;
                self.machines[node].clock.set(skew, self.now);
                self.drain(node);
            }
            Command::Heal => self.network.heal().into_iter().for_each(|(from, to)| self.reset(from, to)),
            Command::AddRule(rule) => {
                return Ok(Pending::Nothing(self.add_rule(rule).map(CommandReply::Rule)));
            }
            Command::RemoveRule(id) => self.remove_rule(id)?,
            Command::Advance(span) if span > MAX_ADVANCE => {
                return Err(CommandError::Refused(
                    "advance fires every timer on the way, and goes at most a day".into(),
                ));
            }
            Command::Advance(span) => self.ahead += span,
            Command::Settle => return Ok(Pending::Settled(self.now.mono + self.settle_limit())),
            Command::Skip(span) => self.skip(span)?,
            Command::Seed(records) => return self.seed(&records),
            Command::Wait(wait) => return self.begin_wait(wait),
            look if look.only_looks() => return Ok(Pending::Look(look)),
            other => {
                return self.controller_request(other).and_then(|request| self.ask_controller(id, request));
            }
        }
        Ok(Pending::Nothing(DONE))
    }

    fn act(&mut self, action: NodeAction, node: NodeId) -> Result<Pending, CommandError> {
        use NodeAction::*;
        let machine = &self.machines[node];
        let (name, status, run) = (machine.name(), machine.status(), machine.run);
        let refuse = |why: &dyn std::fmt::Display| CommandError::Refused(format!("{name} {why}"));
        match action {
            // A voter that forgot what it promised would break Raft.
            Wipe | HoldReplication | HoldMetadata | Release | FillDisk | FailDisk | MendDisk
                if machine.is_controller() =>
            {
                return Err(refuse(&"is not a broker"));
            }
            Pause | HoldReplication | HoldMetadata if status == NodeStatus::Down => {
                return Err(refuse(&"is down"));
            }
            Stop if machine.broker().is_some() => {
                self.resume(node);
                self.with_broker(node, |broker| broker.begin_shutdown());
                if self.machines[node].status() == NodeStatus::Stopping {
                    self.report_status(node);
                }
                return Ok(Pending::Stopped(node, run));
            }
            Stop | Kill => drop(self.terminate(node)),
            PowerCut | Wipe => {
                self.terminate(node);
                let (disk, tear) =
                    (&self.machines[node].disk, self.config.torn_writes.then_some(&mut self.rng));
                // Neither asks the disk's leave.
                disk.set_health(DiskHealth::Healthy);
                let done = if action == Wipe { disk.wipe() } else { disk.power_cut(tear) };
                let health =
                    if action == Wipe { DiskHealth::Healthy } else { self.machines[node].disk_health };
                self.machines[node].set_disk_health(health);
                done.map_err(|error| refuse(&format!("has a disk that refused: {error}")))?;
            }
            Start if status == NodeStatus::Down => {
                self.start(node).map_err(CommandError::Refused)?;
                return Ok(Pending::Started(node));
            }
            Start => {}
            FillDisk => self.machines[node].set_disk_health(DiskHealth::Full),
            FailDisk => self.machines[node].set_disk_health(DiskHealth::Failing),
            MendDisk => self.machines[node].set_disk_health(DiskHealth::Healthy),
            Pause => self.pause(node),
            Resume => self.resume(node),
            Isolate => {
                for other in self.machines.iter().map(|machine| machine.id) {
                    self.network.cut(node, other);
                    self.network.cut(other, node);
                }
            }
            HoldReplication => _ = self.network.replication_held.insert(node),
            HoldMetadata => self.hold_metadata(node, true),
            Release => {
                self.hold_metadata(node, false);
                if self.network.replication_held.remove(&node) {
                    self.config
                        .broker_ids()
                        .filter(|other| *other != node)
                        .for_each(|other| self.reset(other, node));
                }
            }
        }
        Ok(Pending::Nothing(DONE))
    }

    fn pause(&mut self, node: NodeId) {
        let machine = &mut self.machines[node];
        machine.paused.get_or_insert_default();
        machine.deadline = None;
        self.report_status(node);
    }

    fn resume(&mut self, node: NodeId) {
        let Some(inbox) = self.machines[node].paused.take() else { return };
        self.report_status(node);
        self.network.hand_over(inbox, node, self.machines[node].run);
        self.hold_metadata(node, self.machines[node].metadata_held);
        self.drain(node);
        self.wake_connections(node);
    }

    /// A paused broker is told when it resumes.
    fn hold_metadata(&mut self, node: NodeId, held: bool) {
        self.machines[node].metadata_held = held;
        if self.machines[node].is_awake() {
            self.with_broker(node, |broker| broker.hold_metadata(held));
        }
    }

    fn controller_request(&self, command: Command) -> Result<ControllerRequest, CommandError> {
        Ok(match command {
            Command::Elect { partition, broker, unclean } => {
                self.partition_named(&partition)?;
                ControllerRequest::ElectReplica { partition, broker: self.resolve(&broker)?, unclean }
            }
            Command::CreateTopic(topic) => {
                let topics = vec![topic.to_request(self.config.settings.brokers())];
                ControllerRequest::CreateTopics { topics, validate_only: false }
            }
            Command::DeleteTopic(name) => {
                ControllerRequest::DeleteTopics(vec![TopicRef::Id(self.topic_named(&name)?.id())])
            }
            Command::Reassign(partition, replicas) => {
                self.partition_named(&partition)?;
                let targets = vec![(partition, replicas)];
                ControllerRequest::AlterPartitionReassignments {
                    targets,
                    allow_replication_factor_change: true,
                }
            }
            Command::Configure(name, configs) => {
                self.topic_named(&name)?;
                let edits = configs.into_iter().map(|(key, value)| (key, ConfigOp::Set, Some(value)));
                let changes = vec![ConfigChange::incremental(ConfigResource::Topic(name), edits)];
                ControllerRequest::AlterConfigs { changes, validate_only: false }
            }
            other => unreachable!("{other} is not for the controller"),
        })
    }

    /// The request goes through a broker, as an administrator's would.
    fn ask_controller(&mut self, id: CommandId, request: ControllerRequest) -> Result<Pending, CommandError> {
        let controller = self.reachable_controller();
        let linked = |machine: &Machine| {
            machine.status() == NodeStatus::Running
                && machine.broker().is_some()
                && controller.is_some_and(|controller| self.network.connects(machine.id, controller))
        };
        let node = self.machines.iter().find(|machine| linked(machine)).map(|machine| machine.id);
        let node = node.ok_or_else(|| {
            CommandError::Refused("no running broker can reach an active controller".into())
        })?;
        self.with_broker(node, |broker| broker.ask_controller(Token(id.0), request));
        Ok(Pending::Answer(node, self.machines[node].run))
    }

    pub(super) fn controller_answered(
        &mut self,
        id: CommandId,
        answer: Result<ControllerResponse, ApiError>,
    ) {
        fn first_error<K, T>(outcomes: Vec<(K, Result<T, ApiError>)>) -> Option<ApiError> {
            outcomes.into_iter().find_map(|(_, outcome)| outcome.err())
        }
        let error = match answer {
            Ok(ControllerResponse::CreateTopics(outcomes)) => first_error(outcomes),
            Ok(ControllerResponse::DeleteTopics(outcomes)) => first_error(outcomes),
            Ok(ControllerResponse::AlterConfigs(outcomes)) => first_error(outcomes),
            Ok(ControllerResponse::AlterPartitionReassignments(outcomes)) => first_error(outcomes),
            other => other.err(),
        };
        let outcome = error.map_or(DONE, |error| match error.code {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Err(CommandError::Unknown(error.to_string())),
            _ => Err(CommandError::Refused(error.to_string())),
        });
        let waiting = self.pending.iter_mut().find(|(of, it)| *of == id && matches!(it, Pending::Answer(..)));
        if let Some((_, pending)) = waiting {
            *pending = Pending::Nothing(outcome);
        }
    }

    /// With nothing due, ends the first command that can end, or moves the clock for a `settle`.
    pub(super) fn progress_commands(&mut self) -> bool {
        let ended =
            self.pending.iter().enumerate().find_map(|(place, (_, it))| Some((place, self.outcome(it)?)));
        if let Some((place, outcome)) = ended {
            let (id, _) = self.pending.remove(place);
            self.outputs.extend((id != CHAOS_COMMAND).then_some(Output::Done(id, outcome)));
            return true;
        }
        let limit = self.pending.iter().find_map(|(_, pending)| match pending {
            Pending::Settled(limit) => Some(*limit),
            _ => None,
        });
        let Some(limit) = limit else { return false };
        self.ahead += self.next_event().map_or(limit, |next| next.min(limit)) - self.now.mono;
        true
    }

    fn outcome(&self, pending: &Pending) -> Option<Outcome> {
        let has_ended =
            |node: NodeId, run: u64| self.machines[node].run != run || self.machines[node].process.is_none();
        let refused = |reason: String| Err(CommandError::Refused(reason));
        match *pending {
            Pending::Nothing(ref outcome) => Some(outcome.clone()),
            Pending::Started(node) => {
                let machine = &self.machines[node];
                Some(
                    machine
                        .halted
                        .as_ref()
                        .map_or(DONE, |reason| refused(format!("{} {reason}", machine.name()))),
                )
            }
            Pending::Stopped(node, run) => has_ended(node, run).then_some(DONE),
            Pending::Answer(node, run) => has_ended(node, run).then(|| {
                refused(format!("{} went down before the controller answered", self.machines[node].name()))
            }),
            Pending::Settled(limit) => match self.unsettled() {
                Some(reason) => (self.now.mono >= limit)
                    .then(|| refused(format!("the cluster has not settled: {reason}"))),
                None => Some(DONE),
            },
            Pending::Wait(ref waiting) => self.wait_outcome(waiting).map(|ended| ended.and(DONE)),
            Pending::Look(ref command) => Some(self.look(command)),
        }
    }

    fn look(&self, command: &Command) -> Outcome {
        Ok(match command {
            Command::State => CommandReply::State(Box::new(self.state())),
            Command::Report => CommandReply::Report(self.verdict()),
            Command::Rules => CommandReply::Rules(self.rules()),
            Command::Partition(name) => CommandReply::Partition(Box::new(self.partition(name)?)),
            Command::Records(query) => CommandReply::Records(self.records(query)?),
            Command::Groups => CommandReply::Groups(self.groups()),
            Command::Group(id) => CommandReply::Group(Box::new(self.group(id)?)),
            Command::Requests(limit) => {
                let mut requests = self.requests();
                requests.drain(..limit.map_or(0, |limit| requests.len().saturating_sub(limit)));
                CommandReply::Requests(requests)
            }
            other => unreachable!("{other} describes nothing"),
        })
    }

    fn resolve_targets(&self, command: &mut Command) -> Result<(), CommandError> {
        let targets = match command {
            Command::Node(_, node) | Command::Elect { broker: node, .. } => vec![node],
            Command::Cut(a, b) | Command::CutOneWay(a, b) | Command::Delay(a, b, _) => vec![a, b],
            Command::HoldNext(a, b, _) | Command::Deliver(a, b) => vec![a, b],
            Command::SkewClock(node, _) => vec![node],
            Command::HoldBack(hold) => hold.from.iter_mut().chain(&mut hold.to).collect(),
            Command::AddRule(rule) => rule.broker.iter_mut().collect(),
            _ => Vec::new(),
        };
        targets.into_iter().try_for_each(|target| self.resolve(target).map(|id| *target = Target::Node(id)))
    }

    pub(super) fn resolve(&self, target: &Target) -> Result<NodeId, CommandError> {
        match target {
            Target::Node(id) => self.machine(*id).map(|machine| machine.id).ok_or_else(|| {
                let (brokers, controllers) = (self.config.broker_ids(), self.config.controller_ids());
                let (brokers, controllers) =
                    (commas(&Vec::from_iter(brokers)), commas(&Vec::from_iter(controllers)));
                CommandError::Unknown(format!(
                    "there is no node {id}: the brokers are {brokers} and the controllers {controllers}"
                ))
            }),
            Target::ActiveController => self
                .active_controller()
                .ok_or_else(|| CommandError::Refused("no controller is active".into())),
            Target::CoordinatorOf(group) => self.coordinator_of(group),
            Target::LeaderOf(partition) => {
                let leader = self.partition_named(partition)?.leader;
                leader.ok_or_else(|| CommandError::Refused(format!("{partition} has no leader")))
            }
        }
    }

    pub(super) fn topic_named(&self, name: &TopicName) -> Result<&TopicImage, CommandError> {
        let image = self.image().ok_or_else(|| CommandError::Refused("every node is down".into()))?;
        image.topic_named(name).ok_or_else(|| {
            let nearest = nearest(name, image.topics().take(1000).map(|topic| topic.name().as_str()));
            let hint = nearest.map(|nearest| format!("; the nearest is {nearest}")).unwrap_or_default();
            CommandError::Unknown(format!("there is no topic {name:?}{hint}"))
        })
    }

    pub(super) fn partition_named(&self, name: &TopicPartition) -> Result<&PartitionState, CommandError> {
        let topic = self.topic_named(&name.topic)?;
        let missing = || format!("there is no partition {name}: the topic has {}", topic.partition_count());
        topic.partition(name.index).map(AsRef::as_ref).ok_or_else(|| CommandError::Unknown(missing()))
    }
}
