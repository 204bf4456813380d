//! Seeded faults, paced by the clients' requests.

use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use mootlog_base::{MonoTime, Rng};
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::Request;
use serde::{Deserialize, Serialize};

use super::situation::{Arrival, Situation};
use crate::world::{World, WorldConfig};
use crate::{Brokers, Command, Families, Injection, Outage, RuleId, Site};

/// So many faults follow each other closely, so that a short test meets them.
const EAGER_FAULTS: u32 = 4;
/// After a later one the cluster is left alone for this many times as long as it took.
const REST_FACTOR: u32 = 4;
const MAX_REST: Duration = Duration::from_secs(8);
/// The longest that a fault of an added family keeps a partition or a coordinator away.
const LONGEST: Duration = Duration::from_secs(8);

/// Which faults a world inflicts on itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChaosConfig {
    /// Chooses the faults, and how many requests pass between them.
    pub seed: u64,
    /// Whether to add unclean elections and power cuts, which Kafka does not promise to survive.
    pub lossy: bool,
    /// Every other fault is from these, if there are any.
    #[serde(default)]
    pub families: Families,
}

impl WorldConfig {
    /// Turns chaos on, with [replicated topics](Self::replicate_by_default).
    pub fn set_chaos(&mut self, seed: u64, lossy: bool) {
        self.chaos = Some(ChaosConfig { seed, lossy, families: Families::default() });
        self.replicate_by_default();
    }

    /// Unless told otherwise, topics get three replicas and `min.insync.replicas=2`, so that they survive a fault.
    pub fn replicate_by_default(&mut self) {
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
    config: ChaosConfig,
    /// What is left of this round, in which each kind of fault comes once.
    round: Vec<Injection>,
    /// For the other requests and for writes, so that a busy consumer does not use up a producer's turns.
    reads: Pace,
    writes: Pace,
    /// Whether a write set off the last fault.
    was_write: bool,
    pub(super) drawn: u64,
    /// The rule of the last `lose-next-reply`, which may still be waiting for a reply.
    rule: Option<RuleId>,
}

#[derive(Debug, Default)]
struct Pace {
    faults: u32,
    requests_to_wait: u64,
    not_before: MonoTime,
    /// From then on any request will do, so that a slow client meets faults too.
    not_after: MonoTime,
}

impl Chaos {
    pub(super) fn new(config: ChaosConfig) -> Self {
        let mut rng = Rng::new(config.seed, "chaos");
        let [writes, reads] = [1..=4, 4..=10].map(|requests| Pace {
            requests_to_wait: rng.range(requests),
            not_after: MonoTime::from_micros(u64::MAX),
            ..Pace::default()
        });
        let round = first_round(config.lossy, &mut rng);
        Self { rng, config, round, reads, writes, was_write: false, drawn: 0, rule: None }
    }

    fn pace(&mut self, is_write: bool) -> &mut Pace {
        if is_write { &mut self.writes } else { &mut self.reads }
    }

    /// Counts a request, and says whether the next fault is due.
    fn is_due(&mut self, is_write: bool, now: MonoTime) -> bool {
        let pace = self.pace(is_write);
        pace.requests_to_wait = pace.requests_to_wait.saturating_sub(1);
        now >= pace.not_before && (pace.requests_to_wait == 0 || now >= pace.not_after)
    }

    fn draw(&mut self, arrival: &Arrival, request: &Request, at: &Situation<'_>) -> Option<Injection> {
        use Injection::{ExpireProducers, MoveBroker, ReplaceAll, ReplaceBroker, StayDown};
        let mut added = self.config.families.injections(arrival.api.name, LONGEST);
        added.extend(self.config.families.upgrade_injection(arrival.api.name));
        // Chaos heals. A broker that stayed down would also end all other faults of brokers.
        added.retain(|(_, it)| {
            !matches!(it, StayDown | MoveBroker | ReplaceBroker | ReplaceAll)
                && it.suits(at)
                && it.can_meet(request, arrival.version)
        });
        // After another fault a write may await its retry, which a partition that had forgotten the producer would double.
        added.retain(|(_, it)| *it != ExpireProducers || self.drawn == 0);
        if !added.is_empty() && self.rng.one_in(2) {
            return self.rng.pick(&added).map(|(_, injection)| *injection);
        }
        if !self.round.iter().any(|it| it.suits(at)) {
            let mut missing = round(self.config.lossy, &mut self.rng);
            missing.retain(|it| !self.round.contains(it));
            self.round.extend(missing);
        }
        self.round.iter().position(|it| it.suits(at)).map(|place| self.round.remove(place))
    }

    /// Sets the pace after a fault that `began` then.
    pub(super) fn rest(&mut self, began: MonoTime, now: MonoTime) {
        let faults = self.pace(self.was_write).faults.saturating_add(1);
        let requests = 2 << faults.min(10);
        let requests_to_wait = self.rng.range(requests..=2 * requests);
        let (pace, not_after) =
            (self.pace(self.was_write), now + (Duration::from_millis(500) * faults).min(MAX_REST));
        *pace = Pace { faults, requests_to_wait, not_after, ..*pace };
        if faults >= EAGER_FAULTS {
            let rest = ((now - began).max(Duration::from_millis(100)) * REST_FACTOR).min(MAX_REST);
            let paces = [&mut self.writes, &mut self.reads].into_iter();
            paces.filter(|it| it.faults >= EAGER_FAULTS).for_each(|it| it.not_before = now + rest);
        }
    }
}

fn round(lossy: bool, rng: &mut Rng) -> Vec<Injection> {
    use Injection::*;
    let replica = Outage { brokers: Some(Brokers::AnyReplica), ..Outage::default() };
    let mut all = vec![
        ElectLagging,
        KillAhead,
        LoseNextReply,
        Kill(replica),
        Stop(replica),
        Isolate(None),
        Pause(replica),
    ];
    all.extend([Lag(None), CutLink(None), StaleLeader(None), KillController]);
    all.extend([ElectUnclean, PowerCut].into_iter().filter(|_| lossy));
    rng.shuffle(&mut all);
    all
}

/// A round that opens with what most often catches a client out.
fn first_round(lossy: bool, rng: &mut Rng) -> Vec<Injection> {
    use Injection::*;
    let mut opening = vec![LoseNextReply, if rng.one_in(2) { ElectLagging } else { KillAhead }];
    opening.extend(lossy.then(|| if rng.one_in(2) { ElectUnclean } else { PowerCut }));
    rng.shuffle(&mut opening);
    let mut all = round(lossy, rng);
    all.sort_by_key(|injection| opening.iter().position(|it| it == injection).unwrap_or(usize::MAX));
    all
}

impl World {
    /// Counts a request that does an application's work, and begins a fault if one is due.
    pub(super) fn pace_chaos(&mut self, arrival: &Arrival, request: &Request) {
        use ApiKey::*;
        let is_work = [Produce, Fetch, ShareFetch, ShareAcknowledge, OffsetCommit, TxnOffsetCommit, EndTxn]
            .contains(&arrival.api.key);
        let chaos = self.injections.chaos.as_mut().filter(|_| is_work && self.injections.episode.is_none());
        if !chaos.is_some_and(|chaos| chaos.is_due(arrival.is_write(), self.now.mono)) {
            return;
        }
        let Some(at) = self.situation(Some(arrival), &Site::default()).filter(|at| at.partition.is_some())
        else {
            return;
        };
        let next_rule = RuleId(self.rules.last_id().0 + 1);
        let Some(chaos) = &mut self.injections.chaos else { return };
        let Some(injection) = chaos.draw(arrival, request, &at) else { return };
        let Some(staged) = injection.stage(&at, &mut chaos.rng) else { return };
        chaos.was_write = arrival.is_write();
        chaos.drawn += 1;
        if injection == Injection::LoseNextReply
            && let Some(earlier) = chaos.rule.replace(next_rule).filter(|id| self.rule(*id).is_ok())
        {
            self.inject(Command::RemoveRule(Some(earlier)));
        }
        self.trace_drawn(arrival, injection);
        self.begin_episode(staged, true);
    }
}
