//! A seed's faults from the families of `hunt`, each aimed at a request.
//!
//! A hunt first runs the test to see its requests. A seed has one run, so it arms faults for many APIs at once, and
//! takes back the rest when enough have fired. Those that fired are the plan which repeats the run.

use std::time::Duration;

use mootlog_base::Rng;
use mootlog_world::{Command, Families, Injection, On, Site};

use super::Simulation;
use crate::journal::Detail;

/// A story stays short enough to read.
const MAX_FAULTS: usize = 3;
/// A fault waits for up to two to this power requests.
const MAX_ORDINAL_BITS: u64 = 7;

#[derive(Debug)]
pub(super) struct Aim {
    families: Families,
    longest: Duration,
    can_upgrade: bool,
    rng: Rng,
}

impl Aim {
    fn draw(&mut self, site: Site) -> Option<On> {
        // Long outages are fair only one at a time, so half are short enough to be joined by others.
        let longest = if self.rng.one_in(2) { self.longest } else { self.longest / 8 };
        let mut injections = self.families.injections(&site.api, longest);
        injections.extend(self.families.upgrade_injection(&site.api).filter(|_| self.can_upgrade));
        // Those that most often find a bug come first.
        let likely = if self.rng.one_in(2) { injections.len() } else { injections.len().div_ceil(3) };
        self.rng.pick(&injections[..likely]).map(|&(_, injection)| On { site, injection })
    }

    fn draw_for(&mut self, api: &str) -> Option<On> {
        let (site, bits) =
            (Site { api: api.into(), ..Site::default() }, self.rng.range(0..=MAX_ORDINAL_BITS));
        let (nth, is_chosen) = (1 + self.rng.below(1 << bits), self.rng.one_in(site.period() as u64));
        self.draw(Site { nth: Some(nth), ..site }).filter(|_| is_chosen)
    }
}

impl Simulation {
    pub(crate) fn aim_faults(&mut self, families: Families, longest: Duration) {
        let rng = Rng::new(self.world.config().seed, "aimed faults");
        let mut aim = Aim { families, longest, can_upgrade: self.world.can_upgrade(), rng };
        let at_start =
            aim.draw(Site { api: Site::START.into(), ..Site::default() }).filter(|_| aim.rng.one_in(16));
        let at_requests =
            self.world.config().settings.release().apis().iter().filter_map(|api| aim.draw_for(api.name));
        let faults = Vec::from_iter(at_start.into_iter().chain(at_requests));
        self.user.aim = Some(aim);
        faults.into_iter().for_each(|on| self.command(Command::On(on)));
        self.note_firings();
    }

    /// The aimed faults that have fired, in order.
    pub(crate) fn fired(&self) -> Vec<On> {
        let mut fired = Vec::from_iter(self.world.fired());
        fired.sort_by_key(|(_, request)| *request);
        fired.into_iter().map(|(on, _)| on.clone()).collect()
    }

    /// Tells of a fault that has just fired, and decides which may follow it.
    pub(crate) fn note_firings(&mut self) {
        let count = self.world.fired().count();
        if std::mem::replace(&mut self.user.fired, count) == count {
            return;
        }
        self.env.last_progress = self.now();
        self.tell_firing();
        let Some(mut aim) = self.user.aim.take() else { return };
        let (fired, longest) = (self.fired(), aim.longest);
        let is_fair = |on: &On| {
            let all = Vec::from_iter(fired.iter().chain([on]).map(|it| it.injection));
            all.len() <= MAX_FAULTS && Injection::are_fair(&all, longest)
        };
        // Most bugs in released clients need a second fault during the recovery: at the retry, the lookup or the rejoining.
        let seen = self.world.trace().requests;
        let apis =
            [fired.last().map(|it| &*it.site.api), Some("Metadata"), aim.rng.pick(&seen).map(|it| &*it.api)];
        let api = apis[aim.rng.index(apis.len())].filter(|api| *api != Site::START && aim.rng.one_in(2));
        let second =
            api.and_then(|api| aim.draw(Site { api: api.into(), after_previous: true, ..Site::default() }));
        match second.filter(is_fair) {
            Some(second) => {
                self.world.disarm(|_| false);
                self.command(Command::On(second));
            }
            None => self.world.disarm(is_fair),
        }
        self.user.aim = Some(aim);
    }

    fn tell_firing(&mut self) {
        let last = self.world.fired().max_by_key(|(_, request)| *request);
        let Some((on, number)) = last.filter(|_| self.env.journal.detail > Detail::Quiet) else { return };
        let request = self.world.trace().requests.into_iter().find(|it| it.number == number);
        let whose = request.map(|it| format!(", from {:?} to broker {}", it.client, it.broker));
        let (now, command) = (self.now(), Command::On(on.clone()));
        self.env.journal.tell(format_args!("{now} fires{}: {command}", whose.unwrap_or_default()));
    }
}
