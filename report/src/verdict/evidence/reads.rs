//! Which client has been sent which records, and which groups it belongs to.
//!
//! A fetch names no group, so only the `client.id` ties it to one, and many clients keep their library's default.
//! What also helps is that a consumer fetches nothing before it has joined. So each read is marked with the
//! number of groups that were known by then.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, MonoTime, Offset, PartitionId};
use mootlog_broker::Span;
use mootlog_protocol::wire::text;
use rangemap::RangeMap;

use super::exchange::{Ask, Client};
use super::offsets::{ENTRY_BYTES, RANGE_BYTES, length, overlap};
use super::partitions::Partitions;

#[derive(Debug, Default)]
pub(crate) struct Reads {
    readers: BTreeMap<(PartitionId, LeaderEpoch), Vec<Reader>>,
    groups: BTreeMap<StrBytes, Group>,
    /// For each `client.id` that has spoken for a group, which groups.
    memberships: BTreeMap<StrBytes, Memberships>,
}

/// What the clients with one `client.id` and isolation level have read of one leader epoch.
#[derive(Debug)]
pub(crate) struct Reader {
    pub(crate) client: Client,
    pub(crate) committed_only: bool,
    pub(crate) began: MonoTime,
    /// Each with the number of groups that were known when it was last read.
    records: RangeMap<Offset, usize>,
}

#[derive(Debug)]
struct Group {
    /// Reads with a lower mark came before its first member joined.
    first_mark: usize,
    has_members: bool,
    names: BTreeSet<StrBytes>,
}

#[derive(Debug, Default)]
struct Memberships {
    groups: usize,
    /// Reads with a lower mark came before the newest of these groups was known.
    newest_mark: usize,
}

impl Reader {
    pub(crate) fn within(&self, bounds: Range<Offset>) -> impl Iterator<Item = Range<Offset>> {
        self.marked_from(0, bounds)
    }

    fn marked_from(&self, mark: usize, bounds: Range<Offset>) -> impl Iterator<Item = Range<Offset>> {
        let marked = self.records.overlapping(bounds.clone()).filter(move |(_, read)| **read >= mark);
        marked.map(move |(range, _)| overlap(range, &bounds)).filter(|range| !range.is_empty())
    }
}

impl Reads {
    pub(crate) fn all(&self) -> impl Iterator<Item = (PartitionId, LeaderEpoch, &Reader)> {
        self.readers.iter().flat_map(|((id, epoch), readers)| readers.iter().map(|it| (*id, *epoch, it)))
    }

    pub(crate) fn of(&self, id: PartitionId, epoch: LeaderEpoch) -> &[Reader] {
        self.readers.get(&(id, epoch)).map_or(&[], Vec::as_slice)
    }

    /// The offset after the last record of the partition that was sent to a client with this `client.id`, or to
    /// one that works together with it.
    pub(crate) fn furthest(&self, name: &StrBytes, id: PartitionId) -> Offset {
        let readers =
            self.all().filter(|(of, _, reader)| *of == id && self.work_together(name, &reader.client.name));
        readers
            .filter_map(|(.., it)| Some(it.records.last_range_value()?.0.end))
            .max()
            .unwrap_or(Offset::ZERO)
    }

    /// Whether clients with this `client.id` have spoken for the group.
    pub(crate) fn is_member(&self, name: &StrBytes, group: &StrBytes) -> bool {
        self.groups.get(group).is_some_and(|group| group.names.contains(name))
    }

    /// Whether they have spoken for that group and no other.
    pub(crate) fn is_only_member_of(&self, name: &StrBytes, group: &StrBytes) -> bool {
        self.is_member(name, group) && self.memberships.get(name).is_some_and(|it| it.groups == 1)
    }

    /// Whether clients with these two `client.id`s may take over each other's work.
    pub(crate) fn work_together(&self, a: &StrBytes, b: &StrBytes) -> bool {
        a == b || self.groups.values().any(|group| group.names.contains(a) && group.names.contains(b))
    }

    /// The leader's records in `bounds` that the group's consumers may have fetched.
    ///
    /// A group without members only stores offsets, so a client in no group may be the one that fetches for it. If
    /// none of its own clients fetches at all, anyone may be.
    pub(crate) fn by_group(
        &self,
        partitions: &Partitions,
        group: &StrBytes,
        (id, bounds): (PartitionId, Range<Offset>),
    ) -> Vec<Range<Offset>> {
        let Some(Group { first_mark, has_members, names }) = self.groups.get(group) else {
            return Vec::new();
        };
        let epochs = self.readers.range((id, LeaderEpoch::NONE)..=(id, LeaderEpoch(i32::MAX)));
        let reads_itself = epochs.clone().flat_map(|it| it.1).any(|it| names.contains(&it.client.name));
        let may_read_for_it = |name| !has_members && (!reads_itself || !self.memberships.contains_key(name));
        let may_be_its = |name| names.contains(name) || may_read_for_it(name);
        let mut read = Vec::new();
        for ((_, epoch), readers) in epochs {
            let kept = bounds.start..bounds.end.min(partitions.kept_until(id, *epoch));
            for reader in readers.iter().filter(|it| !kept.is_empty() && may_be_its(&it.client.name)) {
                read.extend(reader.marked_from(*first_mark, kept.clone()));
            }
        }
        read
    }

    /// Notes that a client has spoken for a group, and returns how many bytes of text that takes.
    pub(super) fn asked(&mut self, name: &StrBytes, ask: &Ask) -> usize {
        let Some(id) = ask.group() else { return 0 };
        let has_members = matches!(ask, Ask::Join { .. });
        if let Some(group) = self.groups.get_mut(id) {
            group.has_members |= has_members;
            if group.names.contains(name) {
                return 0;
            }
        }
        let mark = self.groups.len() + 1;
        let first_mark = if has_members { mark } else { 0 };
        let group = self.groups.entry(text(id.as_str())).or_insert(Group {
            first_mark,
            has_members,
            names: BTreeSet::new(),
        });
        group.names.insert(name.clone());
        let memberships = self.memberships.entry(name.clone()).or_default();
        if memberships.groups > 0 {
            memberships.newest_mark = self.groups.len();
        }
        memberships.groups += 1;
        id.len()
    }

    /// Notes records that are sent to a client, and returns how many of them it had been sent before.
    pub(super) fn sent(
        &mut self,
        client: &Client,
        committed_only: bool,
        (id, span): (PartitionId, &Span),
        now: MonoTime,
    ) -> u64 {
        let readers = self.readers.entry((id, span.epoch)).or_default();
        let place = readers
            .iter()
            .position(|it| it.committed_only == committed_only && it.client.name == client.name);
        let place = place.unwrap_or_else(|| {
            readers.push(Reader {
                client: client.clone(),
                committed_only,
                began: now,
                records: RangeMap::new(),
            });
            readers.len() - 1
        });
        let (reader, mut again) = (&mut readers[place], 0);
        if reader.records.last_range_value().is_some_and(|(last, _)| last.end > span.offsets.start) {
            let mark = self.memberships.get(&client.name).map_or(0, |it| it.newest_mark);
            again = reader.marked_from(mark, span.offsets.clone()).map(|range| length(&range)).sum();
        }
        reader.records.insert(span.offsets.clone(), self.groups.len());
        again
    }

    pub(super) fn prune(&mut self, partitions: &Partitions) {
        self.readers.retain(|(id, epoch), readers| {
            let deleted = Offset::NONE..partitions.deleted_until(*id, *epoch);
            readers.iter_mut().for_each(|reader| reader.records.remove(deleted.clone()));
            readers.retain(|reader| !reader.records.is_empty());
            !readers.is_empty()
        });
    }

    pub(super) fn bytes(&self) -> usize {
        let readers =
            self.all().map(|(.., it)| ENTRY_BYTES + it.client.name.len() + it.records.len() * RANGE_BYTES);
        let groups = self.groups.iter().map(|(id, group)| id.len() + ENTRY_BYTES * (1 + group.names.len()));
        readers.chain(groups).chain(self.memberships.keys().map(|name| name.len())).sum()
    }
}
