//! All that the page draws.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use mootlog_metadata::MetadataImage;
use serde::{Serialize, Serializer};

use super::client::Client;
use super::cluster::Node;
use super::group::Group;
use super::leaders::{LeaderTotals, Row};
use super::note::{Moment, Name, NoteKind};
use super::story::Story;
use super::track::Track;
use super::transaction::Transaction;
use super::{Concern, Place, Timeline};

/// What the stories and the findings may take, so that a page stays under 5 MB with its script and its tables.
const PAGE_BYTES: usize = 4 << 20;
const FINDING_BYTES: usize = 1100;

/// A copy of a [`Timeline`] at one moment. It serialises to what the page's script reads, which is no stable format.
#[derive(Clone, Debug)]
pub struct Picture {
    timeline: Timeline,
    /// How many partitions there are, followed or not.
    partition_count: usize,
    /// Where a finding's partition is looked up, if it is not followed.
    image: MetadataImage,
}

#[derive(Serialize)]
struct Drawing<'a> {
    began_ms: i64,
    end: Moment,
    cluster: &'a Story,
    nodes: Vec<Subject<'a, Node>>,
    /// The worst first.
    partitions: Vec<Subject<'a, Track>>,
    partition_count: usize,
    leaders: Vec<Row>,
    leader_totals: LeaderTotals,
    clients: Vec<Subject<'a, Client>>,
    groups: Vec<Subject<'a, Group>>,
    transactions: Vec<Subject<'a, Transaction>>,
    forgotten: u64,
}

#[derive(Serialize)]
struct Subject<'a, T> {
    id: String,
    #[serde(flatten)]
    subject: &'a T,
}

fn listed<K: ToString, T>(subjects: &BTreeMap<K, T>) -> Vec<Subject<'_, T>> {
    subjects.iter().map(|(id, subject)| Subject { id: id.to_string(), subject }).collect()
}

fn worst_first<T, R: Ord>(subjects: &BTreeMap<Name, T>, rank: impl Fn(&T) -> R) -> Vec<Subject<'_, T>> {
    let mut subjects = listed(subjects);
    subjects.sort_by_key(|it| Reverse(rank(it.subject)));
    subjects
}

impl Timeline {
    /// What there is to draw, in a cluster that now has this many partitions.
    pub fn into_picture(self, partition_count: usize) -> Picture {
        Picture::new(self, partition_count, MetadataImage::default())
    }
}

impl Picture {
    pub(super) fn new(timeline: Timeline, partition_count: usize, image: MetadataImage) -> Self {
        Self { timeline, partition_count, image }
    }

    /// Cuts it down to the size of a page, around these findings, and says where each of them is.
    pub fn focus(&mut self, concerns: &[Concern<'_>]) -> Vec<Place> {
        self.timeline.follow_all(concerns, &self.image);
        let places = Vec::from_iter(concerns.iter().map(|concern| self.timeline.place(concern)));
        self.timeline.trim(&places, PAGE_BYTES.saturating_sub(places.len() * FINDING_BYTES));
        places
    }

    /// How many partitions changed leader, were elected uncleanly or have no leader.
    pub fn leader_totals(&self) -> LeaderTotals {
        self.timeline.leaders.totals()
    }
}

impl Serialize for Picture {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Timeline { clock, cluster, tracks, leaders, clients, groups, transactions, forgotten } =
            &self.timeline;
        let mut partitions = listed(&tracks.followed);
        partitions.sort_by_cached_key(|Subject { subject: track, .. }| {
            let losses = track.story.notes.iter().filter(|note| note.kind == NoteKind::Loss).count();
            Reverse((!track.is_internal, track.rank, losses, track.story.notes.len(), track.samples))
        });
        let drawing = Drawing {
            began_ms: clock.began_ms.unwrap_or(clock.now.ms),
            end: clock.now,
            cluster: &cluster.story,
            nodes: listed(&cluster.nodes),
            partitions,
            partition_count: self.partition_count,
            leaders: leaders.rows(),
            leader_totals: leaders.totals(),
            clients: worst_first(clients, |it| it.errors),
            groups: worst_first(groups, |it| it.lag),
            transactions: worst_first(transactions, |it| it.aborted),
            forgotten: *forgotten,
        };
        drawing.serialize(serializer)
    }
}
