//! The protocols that classic members offer, and how a group picks one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kafka_protocol::messages::JoinGroupRequest;
use kafka_protocol::protocol::StrBytes;

use super::ids::own;
use crate::host::java_hash;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Protocol {
    pub(super) name: StrBytes,
    pub(super) metadata: Bytes,
}

impl Protocol {
    pub(super) fn offered_in(request: &JoinGroupRequest) -> Vec<Self> {
        let offered = request.protocols.iter();
        offered
            .map(|it| Self { name: own(&it.name), metadata: Bytes::copy_from_slice(&it.metadata) })
            .collect()
    }
}

/// Counts the members that offer each protocol.
#[derive(Debug, Default)]
pub(super) struct SupportedProtocols {
    members: usize,
    counts: BTreeMap<StrBytes, usize>,
}

impl SupportedProtocols {
    pub(super) fn add(&mut self, protocols: &[Protocol]) {
        self.members += 1;
        for name in distinct_names(protocols) {
            *self.counts.entry(name.clone()).or_default() += 1;
        }
    }

    pub(super) fn remove(&mut self, protocols: &[Protocol]) {
        self.members -= 1;
        for name in distinct_names(protocols) {
            match self.counts.get_mut(name) {
                Some(count) if *count > 1 => *count -= 1,
                _ => _ = self.counts.remove(name),
            }
        }
    }

    /// The first of `protocols` that every member offers.
    pub(super) fn first_common<'a>(&self, protocols: &'a [Protocol]) -> Option<&'a StrBytes> {
        let mut names = protocols.iter().map(|protocol| &protocol.name);
        names.find(|name| self.counts.get(*name).copied().unwrap_or(0) == self.members)
    }

    /// Each member votes for its favourite among the protocols that all offer.
    pub(super) fn vote<'a>(&self, members: impl Iterator<Item = &'a [Protocol]>) -> Option<StrBytes> {
        let mut votes = BTreeMap::<_, usize>::new();
        for name in members.filter_map(|protocols| self.first_common(protocols)) {
            *votes.entry(name).or_default() += 1;
        }
        // Kafka counts in a Java hash map of 16 buckets, and a tie goes to the protocol that comes first in it.
        let bucket = |name: &str| {
            let hash = java_hash(name).cast_unsigned();
            (hash ^ (hash >> 16)) % 16
        };
        let winner = votes.into_iter().min_by_key(|(name, votes)| (Reverse(*votes), bucket(name)));
        winner.map(|(name, _)| name.clone())
    }
}

fn distinct_names(protocols: &[Protocol]) -> BTreeSet<&StrBytes> {
    protocols.iter().map(|protocol| &protocol.name).collect()
}
