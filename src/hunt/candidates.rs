//! Which faults to try next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use mootlog_base::Rng;
use mootlog_world::line::Syntax;
use mootlog_world::{Command, Families, Family, Injection, On, Site};

use super::lengths::shortened;
use super::reaction::Reaction;
use super::sites::{Calm, Class};
use super::trial::Trial;

/// A saved script stays short enough to read.
const MAX_FAULTS: usize = 3;
/// How often in a row a draw may give faults that were tried, before the search counts as complete.
const MAX_REPEATED_DRAWS: usize = 200;

/// The faults of one run, each with its family.
pub(super) type Candidate = Vec<(Family, On)>;

#[derive(Debug)]
pub(super) struct Candidates {
    families: Families,
    longest: Duration,
    /// Each fault at one site of each class where it is legal.
    first_pass: VecDeque<Candidate>,
    /// The same at the classes' other sites.
    later_passes: VecDeque<Candidate>,
    /// For each new reaction, the faults that caused it with one more aimed at it.
    follow_ups: VecDeque<VecDeque<Candidate>>,
    reactions: BTreeSet<String>,
    /// The classes of request that were first seen in a reaction.
    recovery_sites: BTreeSet<Site>,
    /// How often a fault has not fired at a class, unless it once did. Kafka may never give that error there.
    misses: BTreeMap<String, Option<u8>>,
    tried: BTreeSet<String>,
    rng: Rng,
}

impl Candidates {
    pub(super) fn new(calm: &Calm, families: Families, longest: Duration, seed: u64) -> Self {
        // Classes take turns, and those with more weight get more of them.
        let mut singles = Vec::new();
        for class in &calm.classes {
            let injections = legal(families, &class.site, calm, longest);
            for pass in 0..class.ordinals.len() {
                for (rank, (family, injection)) in injections.iter().copied().enumerate() {
                    // The likeliest faults meet every site before the least likely meet a second.
                    let turn = (rank + 1) * (pass + 1) + 6 * pass;
                    let site = class.at(class.ordinals[(pass + rank / 8) % class.ordinals.len()]);
                    singles.push((
                        turn * class.site.period(),
                        pass == 0 || rank < 8,
                        vec![(family, On { site, injection })],
                    ));
                }
            }
        }
        singles.sort_by_key(|(turn, ..)| *turn);
        let (first, later): (Vec<_>, Vec<_>) = singles.into_iter().partition(|(_, is_first, _)| *is_first);
        Self {
            families,
            longest,
            first_pass: first.into_iter().map(|it| it.2).collect(),
            later_passes: later.into_iter().map(|it| it.2).collect(),
            follow_ups: VecDeque::new(),
            reactions: BTreeSet::new(),
            recovery_sites: BTreeSet::new(),
            misses: BTreeMap::new(),
            tried: BTreeSet::new(),
            rng: Rng::new(seed, "hunt"),
        }
    }

    /// Faults that have not been tried together, unless there seem to be none.
    pub(super) fn next(&mut self, calm: &Calm) -> Option<Candidate> {
        let mut repeats = 0;
        while repeats < MAX_REPEATED_DRAWS {
            let listed = match (self.first_pass.is_empty(), self.rng.below(6)) {
                (false, 0 | 1) | (true, 0..=2) => self.follow_up().or_else(|| self.single()),
                (false, _) | (true, 3 | 4) => self.single().or_else(|| self.follow_up()),
                (true, _) => None,
            };
            repeats += usize::from(listed.is_none());
            let candidate = listed.unwrap_or_else(|| self.draw(calm));
            let can_fire = |(_, on): &(_, On)| {
                self.misses.get(&class_and_fault(on)).is_none_or(|it| it.is_none_or(|count| count < 2))
            };
            if !candidate.is_empty()
                && candidate.iter().all(can_fire)
                && self.tried.insert(format!("{candidate:?}"))
            {
                return Some(candidate);
            }
        }
        None
    }

    /// How many single faults and how many second ones are listed and have not been tried.
    pub(super) fn left(&self) -> (usize, usize) {
        (self.first_pass.len() + self.later_passes.len(), self.follow_ups.iter().map(VecDeque::len).sum())
    }

    pub(super) fn reactions(&self) -> usize {
        self.reactions.len()
    }

    /// Learns from a run that passed.
    pub(super) fn learn(&mut self, candidate: &Candidate, trial: &Trial, calm: &Calm) {
        let Some((_, last)) = candidate.last() else { return };
        let reaction = Reaction::to(last, trial);
        let misses = self.misses.entry(class_and_fault(last)).or_insert(Some(0));
        *misses = misses
            .filter(|_| reaction.is_none())
            .map(|count| count.saturating_add(u8::from(candidate.len() == 1)));
        // Faults that a client reacts to alike may still leave different states, such as a new leader epoch.
        let kind = (last.injection.verb(), last.injection.outage().is_zero());
        let Some(reaction) =
            reaction.filter(|it| self.reactions.insert(format!("{kind:?} {}", it.summary())))
        else {
            return;
        };
        // A run that waits out a client's timeout takes as long as ten others.
        if candidate.len() == MAX_FAULTS
            || trial.took > calm.took + 3 * self.longest
            || trial.fired(&faults(candidate)).len() < candidate.len()
        {
            return;
        }
        let mut seconds = Vec::new();
        for (place, site) in reaction.sites(calm).into_iter().enumerate() {
            let mut injections = legal(self.families, &site, calm, self.longest);
            // Brief faults come first, since the recovery is brief.
            injections.sort_by_key(|(_, injection)| !injection.outage().is_zero());
            // A request that only a recovery sends has met no single fault, so it gets a list of its own, at once.
            let class = Site { after_previous: false, ..site.clone() };
            if calm.classes.iter().all(|it| it.site != class) && self.recovery_sites.insert(class) {
                let joined = injections.iter().filter_map(|&(family, injection)| {
                    self.joined(candidate, family, On { site: site.clone(), injection })
                });
                let joined = Vec::from_iter(joined);
                for (rank, candidate) in joined.into_iter().enumerate() {
                    self.first_pass.insert((4 * rank).min(self.first_pass.len()), candidate);
                }
                continue;
            }
            for (rank, (family, injection)) in injections.into_iter().enumerate() {
                let turn = (rank + 1) * (place + 2) * (2 + self.rng.index(4));
                seconds.extend(
                    self.joined(candidate, family, On { site: site.clone(), injection }).map(|it| (turn, it)),
                );
            }
        }
        seconds.sort_by_key(|(turn, _)| *turn);
        // Most bugs take one or two faults, so a third gets few turns.
        seconds.truncate(if candidate.len() == 1 { usize::MAX } else { 2 });
        self.follow_ups.push_back(seconds.into_iter().map(|(_, it)| it).collect());
    }

    /// Tries the neighbours of a fault soon, in the hope that one fails the test more often than it does.
    pub(super) fn prefer_near(&mut self, fault: &On) {
        let is_near = |candidate: &Candidate| {
            let On { site, injection } = &candidate[0].1;
            site.api == fault.site.api && (*injection == fault.injection || *site == fault.site)
        };
        let (near, rest): (VecDeque<_>, _) =
            std::mem::take(&mut self.later_passes).into_iter().partition(is_near);
        self.first_pass.extend(near);
        self.later_passes = rest;
        self.first_pass.make_contiguous().sort_by_key(|candidate| !is_near(candidate));
    }

    /// Tries these faults in their brief forms next, and the other brief faults before the long ones.
    pub(super) fn prefer_brief(&mut self, failed: &Candidate) {
        self.first_pass.make_contiguous().sort_by_key(|candidate| !is_brief(candidate));
        let mut brief = failed.clone();
        brief.iter_mut().for_each(|(_, on)| on.injection = shortened(on.injection).unwrap_or(on.injection));
        self.first_pass.push_front(brief);
    }

    /// Its run was stopped before it could tell anything.
    pub(super) fn put_back(&mut self, candidate: &Candidate) {
        self.tried.remove(&format!("{candidate:?}"));
        self.first_pass.push_front(candidate.clone());
    }

    /// Whether some class has yet to meet some brief fault.
    pub(super) fn has_brief_left(&self) -> bool {
        self.first_pass.iter().any(is_brief)
    }

    fn single(&mut self) -> Option<Candidate> {
        self.first_pass.pop_front().or_else(|| self.later_passes.pop_front())
    }

    fn follow_up(&mut self) -> Option<Candidate> {
        self.follow_ups.retain(|list| !list.is_empty());
        let mut list = self.follow_ups.pop_front()?;
        let candidate = list.pop_front();
        self.follow_ups.push_back(list);
        candidate
    }

    /// Seeded chaos: a few faults at any requests.
    fn draw(&mut self, calm: &Calm) -> Candidate {
        let mut candidate = Vec::new();
        for _ in 0..self.rng.range(1..=MAX_FAULTS as u64) {
            let two = [self.rng.pick(&calm.classes), self.rng.pick(&calm.classes)];
            let Some(class): Option<&Class> = two.into_iter().flatten().min_by_key(|it| it.site.period())
            else {
                break;
            };
            let injections = legal(self.families, &class.site, calm, self.longest);
            let Some((family, injection)) = self.rng.pick(&injections).copied() else { continue };
            let on = On { site: class.at(self.rng.range(1..=class.count)), injection };
            candidate = self.joined(&candidate, family, on).unwrap_or(candidate);
        }
        candidate
    }

    /// The candidate with one more fault, unless a correct program need not survive them together.
    fn joined(&self, candidate: &Candidate, family: Family, on: On) -> Option<Candidate> {
        let joined = [&candidate[..], &[(family, on)]].concat();
        let injections = Vec::from_iter(joined.iter().map(|(_, on)| on.injection));
        let is_fair = Injection::are_fair(&injections, self.longest);
        (is_fair && !candidate.iter().any(|(_, earlier)| Some(earlier) == joined.last().map(|it| &it.1)))
            .then_some(joined)
    }
}

pub(super) fn faults(candidate: &Candidate) -> Vec<On> {
    candidate.iter().map(|(_, on)| on.clone()).collect()
}

pub(super) fn is_brief(candidate: &Candidate) -> bool {
    candidate.iter().all(|(_, on)| shortened(on.injection).is_none())
}

/// The faults for a site, without those that could find nothing to act on.
fn legal(families: Families, site: &Site, calm: &Calm, longest: Duration) -> Vec<(Family, Injection)> {
    let mut injections = families.injections(&site.api, longest);
    if let Some(upgrade) = families.upgrade_injection(&site.api).filter(|_| calm.can_upgrade) {
        // Whoever names an older release has an upgrade ahead, so it is tried early.
        injections.insert(injections.len().min(7), upgrade);
    }
    injections.extend(families.security_injections(&site.api, longest, calm.guards));
    injections.retain(|(family, injection)| match injection {
        Injection::ExpireTransaction => !calm.transaction_timeout.is_zero(),
        Injection::Evict | Injection::Rebalance | Injection::AddMember(_) => !calm.session_timeout.is_zero(),
        Injection::PauseApp(..) if !cfg!(unix) => false,
        // The application knows only the run's own cluster.
        _ => *family != Family::App || site.cluster.is_none(),
    });
    injections
}

fn class_and_fault(on: &On) -> String {
    let site = Site { nth: None, ..on.site.clone() };
    Command::On(On { site, injection: on.injection }).to_string()
}
