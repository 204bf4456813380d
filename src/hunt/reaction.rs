//! What the clients did after a fault.

use std::collections::BTreeSet;

use mootlog_report::trace::{Ending, Exchange};
use mootlog_world::{On, Site};

use super::sites::Calm;
use super::trial::Trial;

/// How many requests after the fault belong to the reaction.
const LENGTH: usize = 24;
const MAX_SECOND_SITES: usize = 8;
const SHOWN_STEPS: usize = 10;

/// The request that met a fault, and the next ones of its client. If that client sends no more, those of the others.
#[derive(Debug)]
pub(super) struct Reaction<'a> {
    cluster: u64,
    first: Option<&'a Exchange>,
    next: Vec<&'a Exchange>,
}

impl<'a> Reaction<'a> {
    /// None if the fault did not fire.
    pub(super) fn to(fault: &On, trial: &'a Trial) -> Option<Self> {
        let (trace, number) = trial.firing(fault)?;
        let first = trace.requests.iter().find(|it| it.number == number && fault.site.api != Site::START);
        let later = || trace.requests.iter().filter(move |it| it.number > number);
        let is_same_client = |it: &&Exchange| first.is_none_or(|first| first.client == it.client);
        let mut next = Vec::from_iter(later().filter(is_same_client));
        if next.is_empty() {
            next.extend(later());
        }
        // A client that repeats itself during a long outage would fill the reaction before it recovers.
        let mut repeats = std::collections::HashMap::new();
        next.retain(|it| *repeats.entry(step(it)).and_modify(|count| *count += 1).or_insert(1) <= 2);
        next.truncate(LENGTH);
        Some(Self { cluster: fault.site.cluster.unwrap_or(0), first, next })
    }

    /// What tells it from other reactions. The order is left out, since it varies with timing.
    pub(super) fn summary(&self) -> String {
        let steps = BTreeSet::from_iter(self.next.iter().map(|it| format!("{:?}", step(it))));
        format!("{:?} {steps:?}", self.first.map(step))
    }

    /// Where a second fault would meet the recovery: the retry first, then the lookups and the rejoining.
    pub(super) fn sites(&self, calm: &Calm) -> Vec<Site> {
        let mut sites = Vec::new();
        for request in self.first.iter().chain(&self.next) {
            let site = Site { after_previous: true, ..calm.site_of(self.cluster, request) };
            if !sites.contains(&site) {
                sites.push(site);
            }
        }
        // Every new connection begins with ApiVersions, so a fault there is little more than a dropped connection.
        sites.sort_by_key(|site| site.api == "ApiVersions");
        sites.truncate(MAX_SECOND_SITES);
        sites
    }

    /// Such as `Produce: NOT_LEADER_OR_FOLLOWER`, `Metadata`, `Produce`.
    pub(super) fn in_words(&self) -> Vec<String> {
        let describe = |request: &&Exchange| match request.end {
            Some((Ending::Answered | Ending::Records, _)) => request.api.clone(),
            Some((Ending::Error(code), _)) => format!("{}: {code}", request.api),
            Some((Ending::Closed, _)) | None => format!("{}: no reply", request.api),
        };
        let mut steps = Vec::from_iter(
            self.first.iter().chain(&self.next).filter(|it| it.api != "ApiVersions").map(describe),
        );
        steps.truncate(SHOWN_STEPS);
        steps
    }
}

fn step(request: &Exchange) -> (&str, Option<Ending>) {
    (&request.api, request.end.map(|(ending, _)| ending))
}
