//! Running an injection's phases, and keeping them apart from the user's own commands.

use std::collections::VecDeque;

use mootlog_base::MonoTime;
use mootlog_protocol::Release;

use super::phases::{Condition, PATIENCE, Phase, Staged, replace, start};
use super::situation::Arrival;
use super::{INJECTED, Injections};
use crate::command::effect::Effect;
use crate::world::{NodeStatus, World};
use crate::{Command, CommandId, NodeAction, Site};

#[derive(Debug)]
pub(super) struct Episode {
    phases: VecDeque<Phase>,
    /// Whether chaos drew it. If not, an `on` fired.
    is_chaos: bool,
    began: MonoTime,
    /// When the first phase stops waiting, once it has begun to.
    deadline: Option<MonoTime>,
    /// Whether an outage is cut short, because the user has a fault of their own waiting.
    is_hurried: bool,
}

impl Injections {
    pub(in crate::world) fn next_deadline(&self) -> Option<MonoTime> {
        self.episode.as_ref()?.deadline
    }

    pub(in crate::world) fn is_under_way(&self) -> bool {
        self.episode.is_some()
    }
}

impl World {
    /// Adds the rule at once. The phases begin with the next [`World::progress_episode`].
    pub(super) fn begin_episode(&mut self, Staged { rule, phases }: Staged, is_chaos: bool) {
        rule.into_iter().for_each(|rule| self.inject(Command::AddRule(rule)));
        let mut phases = VecDeque::from(phases);
        match &mut self.injections.episode {
            // Only a fault that harms no node suits a cluster in which another is under way, and it need not wait.
            Some(_) => phases.into_iter().for_each(|phase| {
                if let Phase::Do(command) = phase {
                    self.inject(command);
                }
            }),
            None if phases.is_empty() && !is_chaos => {}
            vacant @ None => {
                phases.extend((!is_chaos).then_some(Phase::Until(Condition::InSync, PATIENCE)));
                *vacant = Some(Episode {
                    phases,
                    is_chaos,
                    began: self.now.mono,
                    deadline: None,
                    is_hurried: false,
                });
            }
        }
    }

    pub(super) fn count_write(&mut self, arrival: &Arrival) {
        let first = self.injections.episode.as_mut().and_then(|episode| episode.phases.front_mut());
        if let Some(Phase::Until(Condition::Writes(partition, left), _)) = first
            && arrival.is_write()
            && arrival.partition(&Site::default()) == Some(*partition)
        {
            *left = left.saturating_sub(1);
        }
    }

    /// Goes through the episode's phases as far as they need no waiting, and returns whether there were any.
    pub(in crate::world) fn progress_episode(&mut self) -> bool {
        let Some(mut episode) = self.injections.episode.take() else { return false };
        let (now, before) = (self.now.mono, episode.phases.len());
        while let Some(next) = episode.phases.front() {
            match next {
                Phase::Do(command) => self.inject(command.clone()),
                Phase::Until(Condition::Never, _) if episode.is_hurried => {}
                Phase::Until(condition, limit) => {
                    if now < *episode.deadline.get_or_insert(now + *limit) && !self.meets(condition) {
                        break;
                    }
                }
            }
            episode.deadline = None;
            episode.phases.pop_front();
        }
        let has_moved = episode.phases.len() < before;
        if episode.phases.is_empty() {
            self.end_episode(&episode);
        } else {
            self.injections.episode = Some(episode);
        }
        has_moved
    }

    fn end_episode(&mut self, episode: &Episode) {
        if let Some(chaos) = self.injections.chaos.as_mut().filter(|_| episode.is_chaos) {
            chaos.rest(episode.began, self.now.mono);
        }
        std::mem::take(&mut self.injections.deferred)
            .into_iter()
            .for_each(|(id, command)| self.command(id, command));
    }

    fn meets(&self, condition: &Condition) -> bool {
        match *condition {
            Condition::Never => false,
            Condition::Writes(_, left) => left == 0,
            Condition::Status(node, status) => self.status(node) == Some(status),
            Condition::Upgraded(node) => {
                self.release_of(node) == Some(Release::default())
                    && self.status(node) == Some(NodeStatus::Running)
            }
            Condition::Leads(node, partition) => {
                let replica = self.broker(node).and_then(|broker| broker.replicas().partition(partition));
                replica.is_some_and(|replica| replica.leadership().is_some())
            }
            Condition::Unchanging => self.membership.under_way().is_none(),
            Condition::InSync => {
                let image = self.image();
                let is_up = |id| self.status(id) != Some(NodeStatus::Down);
                let mut partitions = image.topics().flat_map(|topic| topic.partitions());
                self.config.broker_ids().all(|id| image.is_active(id) == is_up(id))
                    && partitions
                        .all(|(_, it)| it.replicas.iter().all(|id| !is_up(*id) || it.isr.contains(id)))
            }
        }
    }

    /// Keeps a user's command until an episode of `on` has healed, or hands it back.
    ///
    /// A test's own `seed` or `create-topic` must not fail because of a fault that was meant for its clients, and
    /// its own fault together with ours could be more than Kafka survives.
    pub(in crate::world) fn defer(&mut self, id: CommandId, command: Command) -> Option<Command> {
        let needs_no_broker = matches!(
            command,
            Command::Settle
                | Command::Advance(_)
                | Command::Wait(_)
                | Command::Report
                | Command::Trace
                | Command::Expect(_)
                | Command::App(_)
                | Command::On(_)
        );
        let Injections { episode, left_down, replaced, .. } = &self.injections;
        if id == INJECTED
            || needs_no_broker
            || (episode.is_none() && left_down.is_none() && replaced.is_empty())
        {
            return Some(command);
        }
        let mut resolved = command.clone();
        let harms =
            self.resolve_targets(&mut resolved).is_err() || matches!(resolved.effect(), Effect::Harms(..));
        if self.injections.episode.is_none()
            && let Some(broker) = self.injections.left_down.take_if(|_| harms)
        {
            self.begin_episode(Staged { rule: None, phases: start(broker).into() }, false);
        }
        // The user knows the brokers by the ids that they had, so those come back.
        let names_brokers = harms
            || matches!(&command, Command::AddBroker(_))
            || matches!(&command, Command::CreateTopic(topic) if !topic.assignment.is_empty());
        if self.injections.episode.is_none() && names_brokers {
            let phases =
                self.injections.replaced.drain(..).flat_map(|(old, new)| replace(new, old)).collect();
            self.begin_episode(Staged { rule: None, phases }, false);
        }
        let Some(episode) = self.injections.episode.as_mut().filter(|episode| !episode.is_chaos) else {
            return Some(command);
        };
        episode.is_hurried |= harms;
        self.injections.deferred.push_back((id, command));
        None
    }

    /// Heals a fault of chaos at once before the user's, as the two together could be more than Kafka survives.
    pub(in crate::world) fn yield_chaos(&mut self) {
        let Some(episode) = self.injections.episode.take_if(|episode| episode.is_chaos) else { return };
        self.end_episode(&episode);
        for phase in episode.phases {
            match phase {
                Phase::Do(cure) if matches!(cure.effect(), Effect::Cures(_)) => self.inject(cure),
                // A broker that has not finished stopping would miss its start.
                Phase::Until(Condition::Status(node, NodeStatus::Down), _) => {
                    self.inject(Command::Node(NodeAction::Kill, node.into()))
                }
                Phase::Do(_) | Phase::Until(..) => {}
            }
        }
    }

    pub(super) fn inject(&mut self, command: Command) {
        tracing::info!("injected: {command}");
        self.command(INJECTED, command);
    }
}
