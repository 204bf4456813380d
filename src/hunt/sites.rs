//! The requests of the runs without faults, as sites that mean the same in every run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mootlog_report::trace::Exchange;
use mootlog_world::{Guards, Site};

use super::trial::Trial;

/// A test suite may use a thousand topics or clusters, and a search cannot visit more than some.
const MAX_CLASSES: usize = 2000;
/// How many of the names that were folded into one get a site of their own.
const MAX_FOLDED_SITES: usize = 12;

/// What the test does when nothing goes wrong.
#[derive(Debug)]
pub(super) struct Calm {
    /// In the order of their first requests.
    pub(super) classes: Vec<Class>,
    /// The longest of its runs.
    pub(super) took: Duration,
    /// The longest session timeout of its consumers, and transaction timeout of its producers.
    pub(super) session_timeout: Duration,
    pub(super) transaction_timeout: Duration,
    /// What stands between its clients and its clusters.
    pub(super) guards: Guards,
    /// Whether a cluster of its runs a release before the default one.
    pub(super) can_upgrade: bool,
    names: Names,
}

/// The requests of one API, from one client, about one topic, group or transaction.
#[derive(Debug)]
pub(super) struct Class {
    /// It has no `nth`.
    pub(super) site: Site,
    /// How many every run had.
    pub(super) count: u64,
    /// Those worth trying first.
    pub(super) ordinals: Vec<u64>,
}

/// The names, and the words within names, that every run had.
#[derive(Debug)]
struct Names {
    whole: BTreeSet<String>,
    words: BTreeSet<String>,
}

impl Calm {
    /// Learns from runs that passed. It takes two to tell which names change from run to run.
    pub(super) fn new(trials: &[Trial]) -> Self {
        let timeout = |in_transaction: bool| {
            let matching = trials
                .iter()
                .flat_map(requests)
                .filter(|(_, it)| (it.api == "InitProducerId") == in_transaction);
            Duration::from_millis(matching.filter_map(|(_, it)| it.timeout_ms).max().unwrap_or(0))
        };
        let mut calm = Self {
            classes: Vec::new(),
            took: trials.iter().map(|trial| trial.took).max().unwrap_or_default(),
            session_timeout: timeout(false),
            transaction_timeout: timeout(true),
            guards: Guards {
                sasl: trials.iter().flat_map(requests).any(|(_, it)| it.api == "SaslHandshake"),
                tls: trials.iter().flat_map(|it| &it.reports).any(|(_, it)| it.seen.own_certificates),
                acls: trials.iter().flat_map(|it| &it.reports).any(|(_, it)| it.seen.acls),
            },
            can_upgrade: trials.iter().flat_map(|it| &it.reports).any(|(_, it)| it.seen.older_release),
            names: Names::common_to(trials),
        };
        let (mut known, mut sites) = (BTreeSet::new(), Vec::new());
        for (cluster, request) in trials.iter().flat_map(requests) {
            let start = Site {
                api: Site::START.into(),
                cluster: (cluster > 0).then_some(cluster),
                ..Site::default()
            };
            sites.extend(
                [start, calm.site_of(cluster, request)].into_iter().filter(|it| known.insert(it.clone())),
            );
        }
        calm.classes = sites.into_iter().take(MAX_CLASSES).map(|site| Class::new(site, trials)).collect();
        calm
    }

    /// Whether every run had a client, topic, group or transaction of this name.
    pub(super) fn always_has(&self, name: &str) -> bool {
        self.names.whole.contains(name)
    }

    /// The site, without `nth`, that stands for a request and those like it.
    pub(super) fn site_of(&self, cluster: u64, request: &Exchange) -> Site {
        let fold = |name: &String| self.names.fold(name);
        let is_for_leader = Site::is_for_leader(&request.api);
        Site {
            api: request.api.clone(),
            client: Some(fold(&request.client)),
            topic: request.topics.first().filter(|_| is_for_leader).map(fold),
            group: request.group.as_ref().map(fold),
            transactional_id: request
                .transactional_id
                .as_ref()
                .filter(|_| !is_for_leader && request.group.is_none())
                .map(fold),
            cluster: (cluster > 0).then_some(cluster),
            ..Site::default()
        }
    }
}

fn requests(trial: &Trial) -> impl Iterator<Item = (u64, &Exchange)> {
    trial.traces().flat_map(|(cluster, trace)| trace.requests.iter().map(move |request| (cluster, request)))
}

impl Class {
    fn new(site: Site, trials: &[Trial]) -> Self {
        let counted = |trial| {
            let in_cluster = requests(trial).filter(|(cluster, _)| *cluster == site.cluster.unwrap_or(0));
            in_cluster.map(|(_, it)| it).filter(|it| it.counts() && site.matches(it))
        };
        // The fetch after the last that returned records is a site too.
        let fewest = trials.iter().map(|trial| counted(trial).count() as u64).min().unwrap_or(0);
        let count = (fewest + u64::from(Exchange::is_fetch(&site.api))).max(1);
        // Tests that each make a topic or a group of their own fall into one class, and each deserves a fault.
        let mut firsts = BTreeMap::new();
        for (nth, request) in (1..).zip(trials.iter().take(1).flat_map(counted)) {
            firsts.entry((&request.client, request.topics.first(), &request.group)).or_insert(nth);
        }
        let mut firsts = Vec::from_iter(firsts.into_values());
        firsts.sort_unstable();
        let mut ordinals = vec![count.div_ceil(2), 1, count, 2, count - 1];
        ordinals.extend(firsts.iter().step_by(firsts.len().div_ceil(MAX_FOLDED_SITES).max(1)));
        let mut seen = BTreeSet::new();
        ordinals.retain(|nth| (1..=count).contains(nth) && seen.insert(*nth));
        Self { site, count, ordinals }
    }

    pub(super) fn at(&self, nth: u64) -> Site {
        Site { nth: (self.site.api != Site::START).then_some(nth), ..self.site.clone() }
    }
}

impl Names {
    fn common_to(trials: &[Trial]) -> Self {
        let names = |trial| {
            let of = |(_, it): (u64, &Exchange)| {
                [
                    &it.topics[..],
                    std::slice::from_ref(&it.client),
                    it.group.as_slice(),
                    it.transactional_id.as_slice(),
                ]
                .concat()
            };
            BTreeSet::from_iter(requests(trial).flat_map(of))
        };
        let common =
            |sets: Vec<BTreeSet<String>>| sets.into_iter().reduce(|a, b| &a & &b).unwrap_or_default();
        let words =
            |names: BTreeSet<String>| names.iter().flat_map(|name| pieces(name)).map(String::from).collect();
        Self {
            whole: common(trials.iter().map(names).collect()),
            words: common(trials.iter().map(names).map(words).collect()),
        }
    }

    /// A name with `*` for what changes from run to run. Digits count as that, since a date changes only tomorrow.
    fn fold(&self, name: &str) -> String {
        if self.whole.contains(name) {
            return name.into();
        }
        let changes =
            |piece: &&str| piece.contains(|it: char| it.is_ascii_digit()) || !self.words.contains(*piece);
        let pieces = pieces(name);
        match (pieces.iter().position(changes), pieces.iter().rposition(changes)) {
            (Some(first), Some(last)) => {
                format!("{}*{}", pieces[..first].concat(), pieces[last + 1..].concat())
            }
            _ => name.into(),
        }
    }
}

/// A name's words, and the single characters between them.
fn pieces(name: &str) -> Vec<&str> {
    let words = name.split_inclusive(|it: char| !it.is_alphanumeric());
    let split = words.flat_map(|word| {
        <[&str; 2]>::from(word.split_at(word.trim_end_matches(|it: char| !it.is_alphanumeric()).len()))
    });
    split.filter(|piece| !piece.is_empty()).collect()
}
