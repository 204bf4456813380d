//! Keeping a timeline within its memory, and a picture within its page.

use std::collections::BTreeMap;

use mootlog_base::PartitionId;

use super::Timeline;
use super::note::{Name, NoteKind};
use super::place::{Concern, Place};
use super::story::{Detail, MAX_TRAFFIC, Story};

/// The most that a timeline holds, and what it is then cut down to, counted as it would be in a page.
pub(super) const MAX_BYTES: usize = 16 << 20;
const TRIMMED_BYTES: usize = 10 << 20;
/// How many clients are kept when there are twice as many. The same goes for groups and for transactional ids.
pub(super) const KEPT_SUBJECTS: usize = 1024;
/// Every story needs the faults, so the cluster's keeps so many times as much.
const CLUSTER_SHARE: usize = 32;

/// How many of its latest events a story keeps at most, and how many on each side of a finding.
const MAX_RECENT: usize = 4096;
const MAX_REACH: usize = 12;

/// The places that findings need in each story.
#[derive(Debug, Default)]
struct Anchors {
    cluster: Vec<u64>,
    partitions: BTreeMap<PartitionId, Vec<u64>>,
    clients: BTreeMap<Name, Vec<u64>>,
    groups: BTreeMap<Name, Vec<u64>>,
    transactions: BTreeMap<Name, Vec<u64>>,
}

fn of<'a, K: Ord>(anchors: &'a BTreeMap<K, Vec<u64>>, key: &K) -> &'a [u64] {
    anchors.get(key).map_or(&[], Vec::as_slice)
}

/// Drops the subjects beyond [`KEPT_SUBJECTS`] that no finding needs and that `rank` lowest. Returns how many.
fn forget<T, R: Ord>(
    subjects: &mut BTreeMap<Name, T>,
    anchors: &BTreeMap<Name, Vec<u64>>,
    rank: impl Fn(&T) -> R,
) -> u64 {
    let excess = subjects.len().saturating_sub(KEPT_SUBJECTS);
    let mut names = Vec::from_iter(subjects.keys().filter(|name| !anchors.contains_key(*name)).cloned());
    names.sort_by_cached_key(|name| rank(&subjects[name]));
    names.iter().take(excess).filter_map(|name| subjects.remove(name)).count() as u64
}

impl Timeline {
    /// Whether [`make_room`](Self::make_room) is due. Asking costs next to nothing.
    pub fn needs_room(&mut self) -> bool {
        if self.clients.len().max(self.groups.len()).max(self.transactions.len()) >= 2 * KEPT_SUBJECTS {
            return true;
        }
        if self.clock.growth < MAX_BYTES / 16 {
            return false;
        }
        self.clock.growth = 0;
        self.bytes() > MAX_BYTES
    }

    /// Drops much of what has nothing to do with these findings.
    pub fn make_room(&mut self, concerns: &[Concern<'_>]) {
        let places = Vec::from_iter(concerns.iter().map(|concern| self.place(concern)));
        self.trim(&places, TRIMMED_BYTES);
    }

    pub(super) fn bytes(&self) -> usize {
        let nodes = self.cluster.nodes.values().map(|it| &it.story).chain([&self.cluster.story]);
        let partitions = self.tracks.followed.values().map(|it| &it.story);
        let clients = self.clients.values().map(|it| &it.story);
        let coordinated =
            self.groups.values().map(|it| &it.story).chain(self.transactions.values().map(|it| &it.story));
        nodes.chain(partitions).chain(clients).chain(coordinated).map(Story::bytes).sum()
    }

    /// Shortens the longest stories until all fit in `budget`. What lies around `places` goes last.
    pub(super) fn trim(&mut self, places: &[Place], budget: usize) {
        let anchors = self.anchors(places);
        self.forgotten += forget(&mut self.clients, &anchors.clients, |it| it.story.last())
            + forget(&mut self.groups, &anchors.groups, |it| it.story.last())
            + forget(&mut self.transactions, &anchors.transactions, |it| it.story.last());
        self.leaders.forget_deleted(|id| self.tracks.followed.contains_key(id));
        let fewer =
            std::iter::successors(Some(MAX_RECENT), |recent| Some(recent * 2 / 3).filter(|it| *it > 1));
        let narrower = (0..MAX_REACH).rev().map(|reach| (1, reach));
        for (recent, reach) in fewer.map(|recent| (recent, MAX_REACH)).chain(narrower) {
            if self.bytes() <= budget {
                break;
            }
            self.trim_to(&anchors, Detail { recent, reach, traffic: (recent / 4).clamp(4, MAX_TRAFFIC) });
        }
    }

    fn trim_to(&mut self, anchors: &Anchors, detail: Detail) {
        let wide = Detail { recent: detail.recent * CLUSTER_SHARE, reach: detail.reach * 2, ..detail };
        self.cluster.story.trim(wide, &anchors.cluster);
        self.cluster.nodes.values_mut().for_each(|node| node.story.trim(wide, &anchors.cluster));
        // There are fewer of these than of partitions, and the overview draws them from end to end.
        let longer =
            Detail { recent: detail.recent * 2, traffic: (detail.traffic * 8).min(MAX_TRAFFIC), ..detail };
        self.tracks
            .followed
            .iter_mut()
            .for_each(|(id, it)| it.story.trim(detail, of(&anchors.partitions, id)));
        self.clients.iter_mut().for_each(|(id, it)| it.story.trim(longer, of(&anchors.clients, id)));
        self.groups.iter_mut().for_each(|(id, it)| it.story.trim(longer, of(&anchors.groups, id)));
        self.transactions
            .iter_mut()
            .for_each(|(id, it)| it.story.trim(longer, of(&anchors.transactions, id)));
    }

    fn anchors(&self, places: &[Place]) -> Anchors {
        let mut anchors = Anchors::default();
        for place in places {
            let mut own = Vec::from_iter(place.causes.iter().map(|cause| cause.at).chain([place.at]));
            if let Some(id) = place.partition {
                // A log drops lost records only when its broker is back, which may be long after the finding.
                let notes = &self.tracks.followed[&id].story.notes;
                own.extend(
                    notes.iter().find(|it| it.kind == NoteKind::Loss && it.at >= place.at).map(|it| it.at),
                );
                anchors.partitions.entry(id).or_default().extend(&own);
            }
            let named = [
                (&place.client, &mut anchors.clients),
                (&place.group, &mut anchors.groups),
                (&place.transaction, &mut anchors.transactions),
            ];
            for (name, anchors) in named {
                name.iter().for_each(|name| anchors.entry(name.clone()).or_default().extend(&own));
            }
            anchors.cluster.extend(own);
        }
        anchors.cluster.sort_unstable();
        anchors.cluster.dedup();
        anchors
    }
}
