//! Finding the subjects, the moment and the causes of a finding in a timeline.

use mootlog_base::{MonoTime, PartitionId, ProducerId, TopicId, TopicName, TopicPartition};
use mootlog_coordinator::partition_for;
use mootlog_metadata::MetadataImage;
use serde::Serialize;

use super::Timeline;
use super::group::Group;
use super::note::{Aim, Name, Note, NoteKind, clip, name};
use super::story::Story;
use super::track::Rank;
use crate::Fault;
use crate::verdict::{Finding, FindingKind};

/// These have no group, though a consumer may have the producer's `client.id`.
const ABOUT_WRITES: [FindingKind; 8] = {
    use FindingKind::*;
    [Lost, Doubled, Reordered, Deduplicated, GaveUp, Unreadable, LostMarker, OpenTransaction]
};

/// What a finding, or a checker's failure, says about where to look.
#[derive(Clone, Copy, Debug)]
pub struct Concern<'a> {
    at: MonoTime,
    /// Without its topic's id, it is the latest partition of that name.
    partition: Option<(&'a TopicPartition, Option<TopicId>)>,
    client: Option<&'a str>,
    producer: Option<ProducerId>,
    is_about_writes: bool,
    evidence: &'a str,
    faults: &'a [Fault],
}

/// Where a finding is in a timeline.
#[derive(Clone, Debug, Serialize)]
pub struct Place {
    /// It comes just after this.
    pub(super) at: u64,
    ms: i64,
    #[serde(serialize_with = "as_text")]
    pub(super) partition: Option<PartitionId>,
    pub(super) client: Option<Name>,
    pub(super) group: Option<Name>,
    pub(super) transaction: Option<Name>,
    pub(super) causes: Vec<Cause>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Cause {
    /// That of its note or, if that was dropped, of what it comes just after.
    pub(super) at: u64,
    ms: i64,
    command: String,
    has_note: bool,
}

fn as_text<S: serde::Serializer>(id: &Option<PartitionId>, serializer: S) -> Result<S::Ok, S::Error> {
    id.map(|id| id.to_string()).serialize(serializer)
}

fn millis(time: MonoTime) -> i64 {
    (time.as_micros() / 1000) as i64
}

impl<'a> From<&'a Finding> for Concern<'a> {
    fn from(finding: &'a Finding) -> Self {
        Self {
            at: finding.at,
            partition: Some((&finding.partition, Some(finding.topic_id))),
            client: Some(&finding.client_id),
            producer: finding.producer_id,
            is_about_writes: ABOUT_WRITES.contains(&finding.kind),
            evidence: &finding.evidence,
            faults: &finding.faults,
        }
    }
}

impl<'a> Concern<'a> {
    /// Something that no client did.
    pub fn of_cluster(at: MonoTime, partition: Option<&'a TopicPartition>) -> Self {
        Self {
            at,
            partition: partition.map(|it| (it, None)),
            client: None,
            producer: None,
            is_about_writes: false,
            evidence: "",
            faults: &[],
        }
    }
}

impl Story {
    /// The `at` of the last note up to this time.
    fn note_by(&self, ms: i64) -> Option<u64> {
        self.notes[..self.notes.partition_point(|note| note.ms <= ms)].last().map(|note| note.at)
    }

    /// The same for the samples of a client or a group.
    fn sample_by(&self, ms: i64) -> Option<u64> {
        let samples = &self.lanes.first()?.samples;
        samples[..samples.partition_point(|it| it.values[0] <= ms)].last().map(|it| it.at)
    }
}

impl Timeline {
    /// Follows the partition of each finding from now on, whatever else has to make way.
    pub(super) fn follow_all(&mut self, concerns: &[Concern<'_>], image: &MetadataImage) {
        for (partition, topic) in concerns.iter().filter_map(|concern| concern.partition) {
            let Some(topic) = topic.or_else(|| Some(image.topic_named(&partition.topic)?.id())) else {
                continue;
            };
            let id = PartitionId::new(topic, partition.index);
            let state = image.partition(id).map(AsRef::as_ref);
            self.tracks.follow(&mut self.clock, id, Rank::Found, || Some((&partition.topic, state)));
        }
        for (id, group) in &mut self.groups {
            group.home = partition_for(image, TopicName::CONSUMER_OFFSETS, id);
        }
    }

    pub(super) fn place(&self, concern: &Concern<'_>) -> Place {
        let partition = concern.partition.and_then(|(partition, topic)| self.track_of(partition, topic));
        let client = concern.client.and_then(|client| self.clients.get_key_value(name(client)));
        let group = client.zip(partition).and_then(|((client, _), id)| self.group_of(concern, client, id));
        let mut transactions = self.transactions.iter();
        let transaction =
            concern.producer.and_then(|id| transactions.find(|(_, it)| it.producer() == Some(id)));

        let by_clock = [client.map(|it| &it.1.story), group.map(|it| &it.1.story)];
        let others =
            [partition.map(|id| &self.tracks.followed[&id].story), transaction.map(|it| &it.1.story)];
        let last_by = |ms: i64| {
            let notes = by_clock.iter().chain(&others).flatten().filter_map(|story| story.note_by(ms));
            let samples = by_clock.iter().flatten().filter_map(|story| story.sample_by(ms));
            // The cluster's notes of the same instant are mostly the repairs that follow.
            notes.chain(samples).chain(self.cluster.story.note_by(ms - 1)).max().unwrap_or(0)
        };
        let cause = |fault: &Fault| {
            let (ms, command) = (millis(fault.at), clip(&fault.command));
            let note = self.note_of(&command, ms, client.map(|(name, _)| name));
            Cause { at: note.unwrap_or_else(|| last_by(ms - 1)), ms, command, has_note: note.is_some() }
        };
        let (causes, ms) = (Vec::from_iter(concern.faults.iter().map(cause)), millis(concern.at));
        let at = causes.iter().filter(|it| it.ms <= ms).map(|it| it.at).fold(last_by(ms), u64::max);
        let (client, group, transaction) =
            (client.map(|it| it.0.clone()), group.map(|it| it.0.clone()), transaction.map(|it| it.0.clone()));
        Place { at, ms, partition, client, group, transaction, causes }
    }

    /// Groups often share a client library's default `client.id`. If the evidence names none of several, none is blamed.
    fn group_of(&self, concern: &Concern<'_>, client: &Name, id: PartitionId) -> Option<(&Name, &Group)> {
        let is_own = |it: &Group| it.clients.contains(client) && (it.reads(id) || it.home == Some(id));
        let own = Vec::from_iter(self.groups.iter().filter(|(_, it)| !concern.is_about_writes && is_own(it)));
        match own[..] {
            [only] => Some(only),
            _ => own.into_iter().find(|(name, _)| concern.evidence.contains(&format!("{name:?}"))),
        }
    }

    fn track_of(&self, partition: &TopicPartition, topic: Option<TopicId>) -> Option<PartitionId> {
        let followed = &self.tracks.followed;
        match topic {
            Some(topic) => {
                Some(PartitionId::new(topic, partition.index)).filter(|id| followed.contains_key(id))
            }
            None => {
                let name = partition.to_string();
                followed
                    .iter()
                    .filter(|(_, it)| it.name == name)
                    .max_by_key(|(_, it)| it.since.at)
                    .map(|(id, _)| *id)
            }
        }
    }

    /// The note of the last fault with this command up to that time, unless a later one may have been dropped.
    fn note_of(&self, command: &str, ms: i64, client: Option<&Name>) -> Option<u64> {
        let story = &self.cluster.story;
        let next = story.notes.partition_point(|note| note.ms <= ms);
        let mut same =
            story.notes[..next].iter().rev().filter(|it| it.kind == NoteKind::Fault && it.command == command);
        let last = same.clone().next()?;
        let covers = |note: &&Note| note.until.map_or(note.ms, |until| until.ms) >= ms || note.ms == last.ms;
        let note = same
            .find(|it| matches!(&it.aim, Some(Aim::Client(name)) if Some(name) == client))
            .filter(covers)
            .unwrap_or(last);
        let is_certain =
            note.ms == ms || (note.repeats > 0 && note.until.is_some_and(|until| until.ms >= ms));
        let since = note.at..story.notes.get(next).map_or(u64::MAX, |it| it.at);
        (is_certain || !story.gaps.overlaps(&since)).then_some(note.at)
    }
}
