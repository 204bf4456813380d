//! Removing a broker as a careful administrator would: reassign its replicas, stop it, and unregister it.
//!
//! Each step is chosen from what the cluster shows at that moment, so faults and new topics may come in between. The
//! controller drops a replica only when all that stay are in sync, so no step loses a record.

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{ApiError, MonoTime, NodeId, TopicName, TopicPartition};
use mootlog_metadata::quorum::ControllerRequest;
use mootlog_metadata::{MetadataImage, PartitionState};
use mootlog_protocol::settings::keys;

use super::commands::Pending;
use super::machine::Machine;
use super::{Event, NodeStatus, World};
use crate::{CommandError, CommandId, NodeAction};

/// Pairs the requests of a removal with the controller's answers.
pub(super) const REMOVAL: CommandId = CommandId(u64::MAX - 1);
/// A removal gives up when no replica has left the broker for this long.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_BACKOFF: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Removal {
    pub(super) broker: NodeId,
    may_shrink: bool,
    /// The fewest replicas that the broker has had, and when the removal gives up unless they become fewer.
    fewest: usize,
    pub(super) deadline: MonoTime,
    /// The broker through which a request is on its way, and its run.
    asking: Option<(NodeId, u64)>,
    not_before: MonoTime,
    last_error: Option<ApiError>,
    /// Whether it is the removal that has stopped the broker.
    has_stopped: bool,
}

enum Next {
    Ask(ControllerRequest),
    Stop,
    /// A partition that was created while the broker stopped has no other leader.
    StartAgain,
    Finish,
    /// For this, in words.
    Wait(String),
}

impl Removal {
    pub(super) fn answered(&mut self, error: Option<ApiError>, now: MonoTime) {
        self.asking = None;
        if error.is_some() {
            self.not_before = now + RETRY_BACKOFF;
        }
        self.last_error = error;
    }
}

impl World {
    /// Says why a broker cannot be removed, as far as that is known beforehand.
    pub(super) fn check_removal(&self, broker: NodeId, may_shrink: bool) -> Result<(), CommandError> {
        self.check_can_change(broker)?;
        let obstacle = match &self.membership.removal {
            Some(other) => Some(format!("broker {} is still being removed", other.broker)),
            None => self.obstacle_to_removal(broker, may_shrink),
        };
        obstacle.map_or(Ok(()), |why| Err(CommandError::Refused(format!("broker {broker} must stay: {why}"))))
    }

    fn obstacle_to_removal(&self, broker: NodeId, may_shrink: bool) -> Option<String> {
        let (image, left) = (self.image(), self.config.broker_ids().count() - 1);
        if left == 0 {
            return Some("it is the last one".into());
        }
        let is_down = self.status(broker) == Some(NodeStatus::Down);
        let is_stranded = |state: &PartitionState| state.leader.is_none() || state.isr[..] == [broker];
        if let Some((name, _)) = held_by(image, broker).find(|(_, state)| is_down && is_stranded(state)) {
            return Some(format!(
                "it is down, and may have records of {name} that no other has; start it first"
            ));
        }
        let partitions =
            held_by(image, broker).map(|(name, state)| (name.to_string(), staying(state).count()));
        let settings = [
            keys::DEFAULT_REPLICATION_FACTOR,
            keys::OFFSETS_TOPIC_REPLICATION_FACTOR,
            keys::TRANSACTION_TOPIC_REPLICATION_FACTOR,
        ];
        let of_share_groups = image.rules().has_share_groups.then_some(keys::SHARE_TOPIC_REPLICATION_FACTOR);
        let settings = settings
            .into_iter()
            .chain(of_share_groups)
            .map(|key| (key.name().into(), self.config.settings.get(key) as usize));
        let (what, needed) = partitions.chain(settings).find(|(_, needed)| *needed > left && !may_shrink)?;
        Some(format!(
            "{what} needs {needed} brokers, and {left} would be left; add a broker first, or give --shrink to keep \
             fewer replicas"
        ))
    }

    pub(super) fn remove_broker(&mut self, broker: NodeId, may_shrink: bool) -> Pending {
        let now = self.now.mono;
        self.membership.removal = Some(Removal {
            broker,
            may_shrink,
            fewest: usize::MAX,
            deadline: now + PATIENCE,
            asking: None,
            not_before: now,
            last_error: None,
            has_stopped: false,
        });
        Pending::Changing(broker)
    }

    /// Takes one step, and returns whether there was any to take.
    pub(super) fn progress_removal(&mut self) -> bool {
        let Some(mut removal) = self.membership.removal.take() else { return false };
        let (broker, now) = (removal.broker, self.now.mono);
        let held = held_by(self.image(), broker).count();
        if held < removal.fewest {
            (removal.fewest, removal.deadline) = (held, now + PATIENCE);
        }
        removal.asking.take_if(|(node, run)| self.has_ended(*node, *run));
        let mut ask = None;
        let next = self.next_step(&removal);
        let has_moved = !matches!(next, Next::Wait(_));
        match next {
            Next::Finish => {
                self.forget_broker(broker);
                self.end_change(broker, Ok(Pending::DONE));
                return true;
            }
            Next::Wait(why) if now >= removal.deadline => {
                self.give_up(&removal, &why);
                return true;
            }
            Next::Wait(_) => {}
            Next::Ask(request) => ask = Some(request),
            // It is no fault, so that no repair starts the broker again.
            Next::Stop => {
                removal.has_stopped = true;
                _ = self.act(NodeAction::Stop, broker);
            }
            Next::StartAgain => {
                removal.has_stopped = false;
                self.restart_unasked(broker);
            }
        }
        removal.asking = removal.asking.or(ask.as_ref().and_then(|_| self.route_to_controller()));
        self.membership.removal = Some(removal);
        ask.into_iter().for_each(|request| _ = self.ask_controller(REMOVAL, request));
        has_moved
    }

    fn next_step(&self, removal: &Removal) -> Next {
        let controller = self.reachable_controller().and_then(|id| self.controller(id));
        // A record that is not yet committed may give the broker a replica, or register it.
        let Some(image) = controller.filter(|it| !it.has_pending_work()).map(|it| it.image()) else {
            return Next::Wait("no controller is active with a majority of the voters".into());
        };
        if removal.asking.is_some() {
            return Next::Wait("the controller has not answered".into());
        }
        match self.needed_step(removal, image) {
            Next::Ask(_) if self.route_to_controller().is_none() => {
                Next::Wait("no running broker can reach an active controller".into())
            }
            Next::Ask(_) if self.now.mono < removal.not_before => Next::Wait(format!(
                "the controller refuses: {}",
                removal.last_error.as_ref().map_or(String::new(), ToString::to_string)
            )),
            next => next,
        }
    }

    fn needed_step(&self, removal: &Removal, image: &MetadataImage) -> Next {
        let broker = removal.broker;
        if let Some(request) = self.last_chance_topics(image) {
            return Next::Ask(request);
        }
        let status = self.machines[broker].status();
        let is_stranded = || held_by(image, broker).any(|(_, state)| state.leader.is_none());
        if removal.has_stopped && status == NodeStatus::Down && is_stranded() {
            return Next::StartAgain;
        }
        let targets = self.reassignments(removal, image);
        if !targets.is_empty() {
            let allow_replication_factor_change = true;
            return Next::Ask(ControllerRequest::AlterPartitionReassignments {
                targets,
                allow_replication_factor_change,
            });
        }
        match (held_by(image, broker).next(), status, image.broker(broker)) {
            (Some((name, state)), ..) => {
                Next::Wait(match staying(state).find(|id| !state.isr.contains(id)) {
                    _ if !state.removing.contains(&broker) => format!("no running broker can take {name}"),
                    Some(lagging) => format!("broker {lagging} has not caught up with {name}"),
                    None => format!("{name} has not moved"),
                })
            }
            (None, NodeStatus::Stopping, _) => Next::Wait("it has not stopped".into()),
            (None, NodeStatus::Down, None) => Next::Finish,
            (None, NodeStatus::Down, Some(registration)) if registration.fenced => {
                Next::Ask(ControllerRequest::UnregisterBroker(broker))
            }
            (None, NodeStatus::Down, Some(_)) => Next::Wait("it is not yet fenced".into()),
            (None, NodeStatus::Starting | NodeStatus::Running | NodeStatus::Paused, _) => Next::Stop,
        }
    }

    /// Creates the internal topics for which too few brokers will be left. No coordinator could be found without them.
    fn last_chance_topics(&self, image: &MetadataImage) -> Option<ControllerRequest> {
        let names = [TopicName::CONSUMER_OFFSETS, TopicName::TRANSACTION_STATE].into_iter();
        let names = names.chain(image.rules().has_share_groups.then_some(TopicName::SHARE_GROUP_STATE));
        let broker = self.machines.iter().find_map(Machine::broker)?;
        let missing = names.filter(|name| image.topic_named(name).is_none());
        let topics = missing.map(|name| broker.default_topic(&name.into()));
        let count = self.config.broker_ids().count();
        let topics = Vec::from_iter(topics.filter(|it| it.replication_factor as usize == count));
        // Once the broker is unregistered it is too late.
        (!topics.is_empty() && image.brokers().count() >= count)
            .then_some(ControllerRequest::CreateTopics { topics, validate_only: false })
    }

    /// For each replica that is not yet leaving the broker, the active broker that takes its place: one in a rack
    /// that the partition lacks if possible, and then the one with the fewest replicas.
    fn reassignments(
        &self,
        &Removal { broker, may_shrink, .. }: &Removal,
        image: &MetadataImage,
    ) -> Vec<(TopicPartition, Option<Vec<NodeId>>)> {
        let others = Vec::from_iter(self.config.broker_ids().filter(|id| *id != broker));
        let mut unplanned =
            held_by(image, broker).filter(|(_, it)| !it.removing.contains(&broker)).peekable();
        if unplanned.peek().is_none() {
            return Vec::new();
        }
        let is_active = |id: &&NodeId| image.is_active(**id) && self.machines[**id].is_awake();
        let load = others.iter().filter(is_active).map(|id| (*id, held_by(image, *id).count()));
        let mut load = BTreeMap::from_iter(load);
        let rack = |id| image.broker(id).and_then(|it| it.rack.as_ref());
        let plan = |(name, state)| {
            let mut target = Vec::from_iter(staying(state));
            let place = target.iter().position(|id| *id == broker)?;
            target.remove(place);
            let shares_rack = |id| target.iter().any(|other| rack(*other) == rack(id));
            let unused = load.iter_mut().filter(|(id, _)| !target.contains(id));
            match unused.min_by_key(|(id, load)| (shares_rack(**id), **load)) {
                Some((id, load)) => {
                    *load += 1;
                    target.insert(place, *id);
                }
                None if may_shrink && others.iter().all(|id| target.contains(id)) => {}
                None => return None,
            }
            Some((name, Some(target)))
        };
        unplanned.filter_map(plan).collect()
    }

    fn give_up(&mut self, removal: &Removal, why: &str) {
        let broker = removal.broker;
        if removal.has_stopped {
            self.restart_unasked(broker);
        }
        let reason = format!(
            "broker {broker} stays, since its removal has stood still for {PATIENCE:?}: {why}. The reassignments \
             that have begun go on"
        );
        self.end_change(broker, Err(CommandError::Refused(reason)));
    }

    fn forget_broker(&mut self, broker: NodeId) {
        self.end_faults_of(broker);
        self.network.remove(broker);
        self.machines.remove(broker);
        std::sync::Arc::make_mut(&mut self.config).remove_broker(broker);
        self.releases_changed();
        self.membership.has_lost_address = true;
        tracing::info!("broker {broker} is removed");
        self.report(Event::Removed(broker));
    }
}

/// The partitions that have a replica on `broker`.
fn held_by(image: &MetadataImage, broker: NodeId) -> impl Iterator<Item = (TopicPartition, &PartitionState)> {
    image.topics().flat_map(move |topic| {
        let held = topic.partitions().filter(move |(_, state)| state.replicas.contains(&broker));
        held.map(|(id, state)| (TopicPartition::new(topic.name().clone(), id.index), &**state))
    })
}

/// The replicas that a partition has once its reassignment, if any, has ended.
fn staying(state: &PartitionState) -> impl Iterator<Item = NodeId> {
    state.replicas.iter().copied().filter(|id| !state.removing.contains(id))
}
