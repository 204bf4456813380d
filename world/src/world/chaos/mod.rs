//! Seeded faults, paced by the clients' requests. Each is a short run of ordinary commands, and heals.

mod episodes;

use std::collections::VecDeque;
use std::time::Duration;

use mootlog_base::{MonoTime, NodeId, PartitionId, Rng, TopicPartition};
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::{Request, ServedApi, topic_id};
use serde::{Deserialize, Serialize};

use episodes::{Card, Condition, Move, Stage};

use super::{NodeStatus, Step, World, WorldConfig};
use crate::command::effect::Effect;
use crate::{Command, CommandId, NodeAction, RuleId};

/// Nobody waits for the outcome of a command with this id.
pub(super) const CHAOS_COMMAND: CommandId = CommandId(u64::MAX);
/// So many episodes follow each other closely, so that a short test meets them.
const EAGER_EPISODES: u32 = 4;
/// Later ones leave the cluster in peace for this many times as long as they took.
const REST_FACTOR: u32 = 4;
const MAX_REST: Duration = Duration::from_secs(8);

/// Which faults a world inflicts on itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChaosConfig {
    /// Chooses the faults, and the requests at which they strike.
    pub seed: u64,
    /// Whether to add unclean elections and power cuts, which Kafka does not promise to survive.
    pub lossy: bool,
}

impl WorldConfig {
    /// Turns chaos on. Unless told otherwise, topics then have three replicas and `min.insync.replicas=2`.
    pub fn set_chaos(&mut self, seed: u64, lossy: bool) {
        self.chaos = Some(ChaosConfig { seed, lossy });
        for (name, wanted) in [(keys::DEFAULT_REPLICATION_FACTOR.name(), 3), ("min.insync.replicas", 2)] {
            if self.settings.given().all(|(given, _)| given != name) {
                let value = self.settings.brokers().clamp(1, wanted).to_string();
                _ = self.settings.set(name, &value).expect("a small count suits both settings");
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Chaos {
    rng: Rng,
    lossy: bool,
    /// What is left of this round, in which each sort of episode comes once.
    deck: Vec<Card>,
    /// For writes and for the other requests, so that a busy consumer does not use up a producer's turns.
    paces: [Pace; 2],
    episode: Option<Episode>,
    /// The rule that waits for a reply to lose.
    rule: Option<RuleId>,
}

#[derive(Debug, Default)]
struct Pace {
    episodes: u32,
    requests_to_wait: u64,
    not_before: MonoTime,
    /// From then on any request will do, so that a slow client meets faults too.
    not_after: MonoTime,
}

#[derive(Debug)]
struct Episode {
    moves: VecDeque<Move>,
    partition: PartitionId,
    pace: usize,
    began: MonoTime,
    /// When the first move stops waiting, once it has begun to.
    deadline: Option<MonoTime>,
}

/// A request that does an application's work, and so sets the pace.
#[derive(Clone, Copy, Debug)]
pub(super) struct Beat {
    api: &'static str,
    is_write: bool,
    broker: NodeId,
    partition: Option<PartitionId>,
}

impl Chaos {
    pub(super) fn new(config: ChaosConfig) -> Self {
        let mut rng = Rng::new(config.seed, "chaos");
        let paces = [1..=4, 4..=10].map(|requests| Pace {
            requests_to_wait: rng.range(requests),
            not_after: MonoTime::from_micros(u64::MAX),
            ..Pace::default()
        });
        let deck = Card::first_round(config.lossy, &mut rng);
        Self { rng, lossy: config.lossy, deck, paces, episode: None, rule: None }
    }

    pub(super) fn next_deadline(&self) -> Option<MonoTime> {
        self.episode.as_ref()?.deadline
    }

    pub(super) fn is_striking(&self) -> bool {
        self.episode.is_some()
    }

    fn draw(&mut self, stage: &Stage) -> Option<Card> {
        if !self.deck.iter().any(|card| card.suits(stage)) {
            let fresh = Card::round(self.lossy, &mut self.rng);
            let missing: Vec<_> = fresh.into_iter().filter(|card| !self.deck.contains(card)).collect();
            self.deck.extend(missing);
        }
        self.deck.iter().position(|card| card.suits(stage)).map(|place| self.deck.remove(place))
    }

    fn rest(&mut self, episode: &Episode, now: MonoTime) {
        let pace = &mut self.paces[episode.pace];
        pace.episodes = pace.episodes.saturating_add(1);
        let requests = 2 << pace.episodes.min(10);
        pace.requests_to_wait = self.rng.range(requests..=2 * requests);
        pace.not_after = now + (Duration::from_millis(500) * pace.episodes).min(MAX_REST);
        if pace.episodes >= EAGER_EPISODES {
            let rest = ((now - episode.began).max(Duration::from_millis(100)) * REST_FACTOR).min(MAX_REST);
            self.paces
                .iter_mut()
                .filter(|it| it.episodes >= EAGER_EPISODES)
                .for_each(|it| it.not_before = now + rest);
        }
    }
}

impl World {
    /// What chaos makes of a request, which it must see before the broker takes it.
    pub(super) fn beat(&self, broker: NodeId, api: &'static ServedApi, request: &Request) -> Option<Beat> {
        self.chaos.as_ref()?;
        let image = self.broker(broker)?.image();
        let partition = match request {
            Request::Produce(produce) => produce.topics.first().and_then(|topic| {
                Some(PartitionId::new(topic.topic.find(image).ok()?.id(), topic.partitions.first()?.0))
            }),
            Request::Fetch(fetch) => fetch.topics.first().and_then(|topic| {
                let id = image.topic_named(&topic.topic).map_or(topic_id(topic.topic_id), |it| it.id());
                Some(PartitionId::new(id, topic.partitions.first()?.partition))
            }),
            Request::OffsetCommit(_) | Request::TxnOffsetCommit(_) | Request::EndTxn(_) => None,
            _ => return None,
        };
        Some(Beat { api: api.name, is_write: matches!(request, Request::Produce(_)), broker, partition })
    }

    /// Counts a request that the broker has just taken. A fault that begins now still catches its replication.
    pub(super) fn pace_chaos(&mut self, beat: Beat) {
        let Some(chaos) = &mut self.chaos else { return };
        if let Some(episode) = &mut chaos.episode {
            if let Some(Move::Until(Condition::Writes(left), _)) = episode.moves.front_mut()
                && beat.is_write
                && beat.partition == Some(episode.partition)
            {
                *left = left.saturating_sub(1);
            }
        } else {
            let (now, pace) = (self.now.mono, &mut chaos.paces[usize::from(!beat.is_write)]);
            pace.requests_to_wait = pace.requests_to_wait.saturating_sub(1);
            if now >= pace.not_before && (pace.requests_to_wait == 0 || now >= pace.not_after) {
                self.begin_episode(beat);
            }
        }
        self.progress_chaos();
    }

    fn begin_episode(&mut self, beat: Beat) {
        let Some(stage) = self.stage(beat) else { return };
        let chaos = self.chaos.as_mut().expect("only chaos has beats");
        let Some(card) = chaos.draw(&stage) else { return };
        let moves = card.moves(&stage, &mut chaos.rng).into();
        let (partition, pace) = (stage.id, usize::from(!beat.is_write));
        chaos.episode = Some(Episode { moves, partition, pace, began: self.now.mono, deadline: None });
    }

    /// The partition that a request is about or, failing that, one that its broker leads.
    fn stage(&self, beat: Beat) -> Option<Stage> {
        let image = self.image();
        let id = beat.partition.or_else(|| {
            let mut partitions = image.topics().flat_map(|topic| topic.partitions()).take(1000);
            partitions.find(|(_, state)| state.leader == Some(beat.broker)).map(|(id, _)| id)
        })?;
        let state = image.partition(id).filter(|state| state.leader == Some(beat.broker))?;
        let is_sound = state.isr.len() == state.replicas.len()
            && self.config.broker_ids().all(|id| image.is_active(id))
            && self.repairs().is_empty();
        let rule = self.chaos.as_ref()?.rule.and_then(|id| self.rule(id).ok());
        Some(Stage {
            id,
            name: TopicPartition::new(image.topic(id.topic)?.name().clone(), id.index),
            leader: beat.broker,
            followers: state.replicas.iter().copied().filter(|id| *id != beat.broker).collect(),
            api: beat.api,
            is_write: beat.is_write,
            is_sound,
            stale_rule: rule.map(|rule| rule.id),
            controller: self.active_controller().filter(|_| self.config.controllers >= 3),
            session: self.config.settings.get(keys::BROKER_SESSION_TIMEOUT),
        })
    }

    /// Makes the episode's moves as far as they need no waiting, and returns whether there were any.
    pub(super) fn progress_chaos(&mut self) -> bool {
        let Some(mut episode) = self.chaos.as_mut().and_then(|chaos| chaos.episode.take()) else {
            return false;
        };
        let (now, before) = (self.now.mono, episode.moves.len());
        while let Some(next) = episode.moves.front() {
            match next {
                Move::Do(command) => self.inflict(command.clone()),
                Move::Until(condition, limit) => {
                    if now < *episode.deadline.get_or_insert(now + *limit)
                        && !self.meets(condition, episode.partition)
                    {
                        break;
                    }
                }
            }
            episode.deadline = None;
            episode.moves.pop_front();
        }
        let (moved, chaos) = (episode.moves.len() < before, self.chaos.as_mut().expect("it had an episode"));
        match episode.moves.is_empty() {
            true => chaos.rest(&episode, now),
            false => chaos.episode = Some(episode),
        }
        moved
    }

    pub(super) fn fire_chaos_timer(&mut self) -> Step {
        self.progress_chaos();
        Step::Command
    }

    fn meets(&self, condition: &Condition, partition: PartitionId) -> bool {
        match *condition {
            Condition::Never => false,
            Condition::Writes(left) => left == 0,
            Condition::Status(node, status) => self.status(node) == Some(status),
            Condition::Leads(node) => {
                let replica = self.broker(node).and_then(|broker| broker.replicas().partition(partition));
                replica.is_some_and(|replica| replica.leadership().is_some())
            }
        }
    }

    /// Heals at once before someone else's fault, as the two together could be more than Kafka survives.
    pub(super) fn yield_chaos(&mut self) {
        let Some((episode, chaos)) =
            self.chaos.as_mut().and_then(|chaos| Some((chaos.episode.take()?, chaos)))
        else {
            return;
        };
        chaos.rest(&episode, self.now.mono);
        for next in episode.moves {
            match next {
                Move::Do(cure) if matches!(cure.effect(), Effect::Cures(_)) => self.inflict(cure),
                // A broker that has not finished stopping would miss its start.
                Move::Until(Condition::Status(node, NodeStatus::Down), _) => {
                    self.inflict(Command::Node(NodeAction::Kill, node.into()))
                }
                _ => {}
            }
        }
    }

    fn inflict(&mut self, command: Command) {
        tracing::info!("chaos: {command}");
        let adds_rule = matches!(command, Command::AddRule(_));
        let last_rule = self.rules.last_id();
        self.command(CHAOS_COMMAND, command);
        if let Some(chaos) = self.chaos.as_mut().filter(|_| adds_rule) {
            chaos.rule = Some(self.rules.last_id()).filter(|id| *id != last_rule);
        }
    }
}
