//! Carrying commands out.

use std::fmt;
use std::time::Duration;

use mootlog_base::{MonoTime, NodeId};
use mootlog_broker::Broker;
use mootlog_metadata::ConfigResource;
use mootlog_metadata::quorum::{ConfigChange, ConfigOp, ControllerRequest, TopicRef};
use mootlog_report::FaultId;
use mootlog_report::timeline::NoteKind;

use super::injections::INJECTED;
use super::network::Hold;
use super::waits::Waiting;
use super::{Event, Output, World};
use crate::command::effect::Effect;
use crate::{Command, CommandError, CommandId, CommandReply, FeatureLevels, HoldBack};

/// Each timer on the way is fired, so a longer step would keep the world busy for minutes.
const MAX_ADVANCE: Duration = Duration::from_secs(24 * 60 * 60);

type Outcome = Result<CommandReply, CommandError>;
const DONE: Outcome = Ok(CommandReply::Done {});

/// What a command still waits for. None ends before everything that is due has happened.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "few commands are under way at once")]
pub(super) enum Pending {
    Nothing(Outcome),
    Started(NodeId),
    /// The end of this run of this machine.
    Stopped(NodeId, u64),
    /// The controller's answer, which comes through this run of this machine, and the fault that it may refuse.
    Answer(NodeId, u64, Option<FaultId>),
    /// The end of this broker's addition, move or removal, which puts another value here.
    Changing(NodeId),
    /// A settled cluster, until this time.
    Settled(MonoTime),
    Wait(Waiting),
    /// Nothing but a world at rest, which it then describes.
    Look(Look),
}

pub(super) struct Look(Box<dyn Fn(&World) -> Outcome + Send>);

impl fmt::Debug for Look {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Look")
    }
}

impl Pending {
    pub(super) const DONE: Self = Self::Nothing(DONE);
}

pub(super) fn look(describe: impl Fn(&World) -> Outcome + Send + 'static) -> Result<Pending, CommandError> {
    Ok(Pending::Look(Look(Box::new(describe))))
}

impl World {
    pub(super) fn command(&mut self, id: CommandId, command: Command) {
        let Some(command) = self.defer(id, command) else { return };
        let pending = self.carry_out(id, command);
        self.pending.push((id, pending.unwrap_or_else(|error| Pending::Nothing(Err(error)))));
    }

    /// Begins a command, and keeps the table of faults in step with it.
    fn carry_out(&mut self, id: CommandId, mut command: Command) -> Result<Pending, CommandError> {
        self.resolve_targets(&mut command)?;
        let effect = command.effect();
        if id != INJECTED && matches!(effect, Effect::Harms(..)) {
            self.yield_chaos();
        }
        let shown = command.concealed().unwrap_or_else(|| command.clone());
        self.report(Event::Command(shown.clone()));
        if !self.would_change(&command)? {
            return Ok(Pending::DONE);
        }
        // Observers must know of a fault before they see what it causes.
        let (fault, note) = match effect {
            Effect::Harms(harm, cure) => (self.begin_fault(harm, cure), None),
            Effect::Cures(words) => (None, Some((NoteKind::Repair, words))),
            Effect::Changes(words) => (None, Some((NoteKind::Other, words))),
            Effect::Nothing => return self.begin(id, command),
        };
        let mut pending = self.begin(id, command.clone());
        match &mut pending {
            Ok(Pending::Answer(_, _, unconfirmed)) => *unconfirmed = fault,
            Ok(_) => {}
            Err(_) => fault.into_iter().for_each(|fault| self.refuse_fault(fault)),
        }
        let pending = pending?;
        let has_cured = self.cure(&command);
        if let Some((kind, words)) = note.filter(|(kind, _)| has_cured || *kind != NoteKind::Repair) {
            self.note_command(kind, &shown, &words);
        }
        Ok(pending)
    }

    /// Whether a command would change anything, or why it is refused, as far as that is known beforehand.
    fn would_change(&self, command: &Command) -> Result<bool, CommandError> {
        match command {
            Command::Node(action, node) => self.would_act(*action, self.resolve(node)?),
            Command::Upgrade(node, release) => self.would_upgrade(self.resolve(node)?, *release),
            Command::MoveBroker(broker) => self.check_can_change(self.resolve(broker)?).map(|()| true),
            Command::RemoveBroker { broker, shrink } => {
                self.check_removal(self.resolve(broker)?, *shrink).map(|()| true)
            }
            Command::Cut(a, b) | Command::CutOneWay(a, b) | Command::Delay(a, b, _) => Ok(a != b),
            _ => Ok(true),
        }
    }

    fn begin(&mut self, id: CommandId, command: Command) -> Result<Pending, CommandError> {
        match command {
            Command::Node(action, node) => return self.act(action, self.resolve(&node)?),
            Command::Upgrade(node, release) => return self.upgrade(self.resolve(&node)?, release),
            Command::SetFeatures(FeatureLevels(levels)) => return self.set_features(id, levels),
            Command::FinalizeUpgrade => return self.finalize_upgrade(id),
            Command::AddBroker(wanted) => return Ok(self.add_broker(self.id_to_add(wanted)?)),
            Command::RemoveBroker { broker, shrink } => {
                return Ok(self.remove_broker(self.resolve(&broker)?, shrink));
            }
            Command::MoveBroker(broker) => return Ok(self.move_broker(self.resolve(&broker)?)),
            Command::Cut(a, b) => {
                let (a, b) = (self.resolve(&a)?, self.resolve(&b)?);
                self.network.cut(a, b);
                self.network.cut(b, a);
            }
            Command::CutOneWay(from, to) => self.network.cut(self.resolve(&from)?, self.resolve(&to)?),
            Command::Delay(a, b, delay) => {
                self.network.delay(self.resolve(&a)?, self.resolve(&b)?, delay, self.now.mono)
            }
            Command::HoldNext(from, to, kind) => {
                self.network.hold_next(self.resolve(&from)?, self.resolve(&to)?, kind)
            }
            Command::Deliver(from, to) => {
                if !self.network.deliver(self.resolve(&from)?, self.resolve(&to)?, self.now.mono) {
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
            Command::Heal => self.heal(),
            Command::AddRule(rule) => {
                return Ok(Pending::Nothing(self.add_rule(rule).map(CommandReply::Rule)));
            }
            Command::RemoveRule(id) => self.remove_rule(id)?,
            Command::Rebalance(group) => self.rebalance(&group)?,
            Command::Evict { group, client } => self.evict(&group, client.as_deref())?,
            Command::AddMember { group, span } => self.add_member(&group, span)?,
            Command::ExpireTransaction(id) => self.expire_transaction(&id)?,
            Command::Disconnect(client) => self.disconnect(client.as_deref())?,
            Command::Compact => self.with_awake_brokers(Broker::compact_logs),
            Command::ExpireProducers => self.with_awake_brokers(Broker::expire_producers),
            Command::Access(access) => return self.change_access(id, access),
            Command::Acls(needed) => return look(move |world| world.acls(needed).map(CommandReply::Acls)),
            Command::On(on) => self.arm(on)?,
            Command::Expect(expectation) => self.expect(expectation)?,
            Command::Trace => self.begin_trace(),
            Command::Advance(span) if span > MAX_ADVANCE => {
                return Err(CommandError::Refused(
                    "advance fires every timer on the way, and goes at most a day; to make data older than that, use skip".into(),
                ));
            }
            Command::Advance(span) => self.ahead += span,
            Command::Settle => return Ok(Pending::Settled(self.now.mono + self.settle_limit())),
            // The driver carries these out when it sees their event.
            Command::App(action) => self.tell_verdict_of_application(action),
            Command::Judge(_) => {
                return Err(CommandError::Refused("judge belongs in a script of run".into()));
            }
            Command::Skip(span) => self.skip(span)?,
            Command::Seed(records) => return self.seed(&records),
            Command::DeleteRecords(name, before) => return self.delete_records(name, before),
            Command::Wait(wait) => return self.begin_wait(wait),
            Command::Elect { partition, broker, unclean } => {
                self.partition_named(&partition)?;
                let broker = self.resolve(&broker)?;
                return self
                    .ask_controller(id, ControllerRequest::ElectReplica { partition, broker, unclean });
            }
            Command::CreateTopic(topic) => {
                let topics = vec![topic.to_request(self.config.broker_ids().count())];
                self.admit_topic(&topics[0])?;
                return self
                    .ask_controller(id, ControllerRequest::CreateTopics { topics, validate_only: false });
            }
            Command::DeleteTopic(name) => {
                let topics = vec![TopicRef::Id(self.topic_named(&name)?.id())];
                return self.ask_controller(id, ControllerRequest::DeleteTopics(topics));
            }
            Command::Reassign(partition, replicas) => {
                self.partition_named(&partition)?;
                let targets = vec![(partition, replicas)];
                let request = ControllerRequest::AlterPartitionReassignments {
                    targets,
                    allow_replication_factor_change: true,
                };
                return self.ask_controller(id, request);
            }
            Command::Configure(name, configs) => {
                self.topic_named(&name)?;
                return self.ask_controller(id, setting(ConfigResource::Topic(name), configs));
            }
            Command::ConfigureGroup(group, configs) => {
                return self
                    .ask_controller(id, setting(ConfigResource::Group(group.as_str().into()), configs));
            }
            Command::State => return look(|world| Ok(CommandReply::State(Box::new(world.state())))),
            Command::Report => return look(|world| Ok(CommandReply::Report(world.show_verdict()))),
            Command::ResetReport => self.reset_verdict(),
            Command::Rules => return look(|world| Ok(CommandReply::Rules(world.rules()))),
            Command::Partition(name) => {
                return look(move |world| Ok(CommandReply::Partition(Box::new(world.partition(&name)?))));
            }
            Command::Records(query) => {
                return look(move |world| world.records(&query).map(CommandReply::Records));
            }
            Command::Groups => return look(|world| Ok(CommandReply::Groups(world.groups()))),
            Command::Group(id) => {
                return look(move |world| Ok(CommandReply::Group(Box::new(world.group(&id)?))));
            }
            Command::Requests(limit) => {
                return look(move |world| {
                    let mut requests = world.requests();
                    requests.drain(..limit.map_or(0, |limit| requests.len().saturating_sub(limit)));
                    Ok(CommandReply::Requests(requests))
                });
            }
        }
        Ok(Pending::DONE)
    }

    /// A `hold-next` that has caught nothing stays, so that it can catch the first message of a healed link.
    fn heal(&mut self) {
        let were_cut = self.network.heal(self.now.mono);
        for (from, to) in self.network.holding() {
            self.network.deliver(from, to, self.now.mono);
            self.cure(&Command::Deliver(from.into(), to.into()));
        }
        were_cut.into_iter().for_each(|(from, to)| self.reset(from, to));
    }

    /// With nothing due, ends the first command that can end, or moves the clock for a `settle`.
    pub(super) fn progress_commands(&mut self) -> bool {
        let ended =
            self.pending.iter().enumerate().find_map(|(place, (_, it))| Some((place, self.outcome(it)?)));
        if let Some((place, outcome)) = ended {
            self.save_added_time();
            let (id, _) = self.pending.remove(place);
            self.outputs.extend((id != INJECTED).then_some(Output::Done(id, outcome)));
            return true;
        }
        let limit = self.pending.iter().find_map(|(_, pending)| match pending {
            Pending::Settled(limit) => Some(*limit),
            _ => None,
        });
        let Some(limit) = limit.filter(|_| !self.membership.awaits_driver()) else { return false };
        self.ahead += self.next_event().map_or(limit, |next| next.min(limit)) - self.now.mono;
        true
    }

    /// Whether this run of a node's process is over.
    pub(super) fn has_ended(&self, node: NodeId, run: u64) -> bool {
        self.machines[node].run != run || self.machines[node].process.is_none()
    }

    fn outcome(&self, pending: &Pending) -> Option<Outcome> {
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
            Pending::Stopped(node, run) => self.has_ended(node, run).then_some(DONE),
            Pending::Answer(node, run, _) => self.has_ended(node, run).then(|| {
                refused(format!("{} went down before the controller answered", self.machines[node].name()))
            }),
            Pending::Changing(_) => None,
            Pending::Settled(limit) => {
                self.settle_outcome(self.now.mono >= limit).map(|outcome| outcome.and(DONE))
            }
            Pending::Wait(ref waiting) => self.wait_outcome(waiting).map(|ended| ended.and(DONE)),
            Pending::Look(Look(ref describe)) => Some(describe(self)),
        }
    }
}

/// The request that sets these settings, and leaves the resource's others as they are.
fn setting(resource: ConfigResource, configs: Vec<(String, String)>) -> ControllerRequest {
    let edits = configs.into_iter().map(|(key, value)| (key, ConfigOp::Set, Some(value)));
    ControllerRequest::AlterConfigs {
        changes: vec![ConfigChange::incremental(resource, edits)],
        validate_only: false,
    }
}
