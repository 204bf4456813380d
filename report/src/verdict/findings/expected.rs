//! The output of a pipeline against its input, by key. Only committed records count on either side.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use mootlog_base::{MonoTime, Offset, PartitionId, TopicId, TopicName};
use mootlog_protocol::ConnectionId;

use super::Detector;
use crate::verdict::evidence::{Client, Context, Event, Offsets, batches, readable};
use crate::verdict::output::{Expectation, Finding, FindingKind, Report};

const COMMIT_LAST: &str =
    "commit an input's offset only after its output has been acknowledged, and handle delivery errors";
const TRANSACT: &str = "write the output and the input's offsets in one transaction, and go back to the committed offsets after an abort";

/// Finds the input that has too little output or, if `REPEATS`, the output that has too little input.
#[derive(Debug, Default)]
pub(super) struct Expected<const REPEATS: bool> {
    last_writers: BTreeMap<TopicId, Client>,
    last_readers: BTreeMap<TopicId, Client>,
}

/// A topic's committed records.
#[derive(Default)]
struct Keys {
    by_key: BTreeMap<Bytes, OfKey>,
    without_key: u64,
    /// Whether retention or deletion has removed any, so that whole keys may be gone.
    is_cut: bool,
    /// Whether that or compaction may have removed any, so that their number says nothing.
    is_partial: bool,
}

#[derive(Default)]
struct OfKey {
    places: Vec<(PartitionId, Offset)>,
    /// Their values and timestamps. A producer's retry adds a place and nothing here.
    different: BTreeSet<(Option<u64>, i64)>,
}

impl<const REPEATS: bool> Detector for Expected<REPEATS> {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        if cx.cluster.expectations().is_empty() {
            return;
        }
        if let Event::Stored { client, write, .. } = event {
            self.last_writers.insert(write.partition.topic, client.clone());
        } else if let Event::Fetched { exchange, partition, .. } = event {
            self.last_readers.insert(partition.topic, exchange.client.clone());
        }
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        Vec::new()
    }

    fn pending(&self, cx: Context<'_>) -> Vec<Finding> {
        let wanted = cx.cluster.expectations().iter().filter(|it| it.exactly_once || !REPEATS);
        wanted.flat_map(|expectation| self.judge(cx, expectation)).collect()
    }

    fn bytes(&self) -> usize {
        (self.last_writers.len() + self.last_readers.len()) * size_of::<Client>()
    }
}

impl<const REPEATS: bool> Expected<REPEATS> {
    fn judge(&self, cx: Context<'_>, expectation: &Expectation) -> Vec<Finding> {
        let (input, output) = (Keys::of(cx, &expectation.from), Keys::of(cx, &expectation.to));
        let mut wrong = BTreeMap::<PartitionId, (Offsets, String)>::new();
        for (key, read) in &input.by_key {
            let written = output.by_key.get(key).map_or(&[][..], |it| &it.places);
            let least = if expectation.exactly_once && !output.is_partial { read.different.len() } else { 1 };
            let places = match REPEATS {
                false if written.len() < least && !output.is_cut => &read.places[written.len()..],
                true if !input.is_partial => written.get(read.places.len()..).unwrap_or_default(),
                false | true => &[],
            };
            for (partition, offset) in places {
                let evidence = || {
                    let (key, Expectation { from, to, .. }) =
                        (key[..key.len().min(60)].escape_ascii(), expectation);
                    format!(
                        "of the records with the key \"{key}\", for one, {from} has {} and {to} has {}",
                        read.places.len(),
                        written.len()
                    )
                };
                wrong
                    .entry(*partition)
                    .or_insert_with(|| (Offsets::default(), evidence()))
                    .0
                    .insert(*offset..offset.next());
            }
        }
        let id = |topic: &TopicName| Some(cx.cluster.image()?.topic_named(topic)?.id());
        let writer = id(&expectation.to).and_then(|id| self.last_writers.get(&id));
        let writer = writer.or_else(|| self.last_readers.get(&id(&expectation.from)?));
        let nobody = Client { name: Default::default(), connection: ConnectionId(0), producer: None };
        let (kind, advice) = if REPEATS {
            (FindingKind::RepeatedOutput, TRANSACT)
        } else {
            (FindingKind::MissingOutput, COMMIT_LAST)
        };
        let findings = wrong.into_iter().filter_map(|(partition, (offsets, evidence))| {
            let finding = cx.finding(kind, writer.unwrap_or(&nobody), partition, cx.now());
            Some(finding.about(&offsets)?.explained(evidence, &cx.faults(partition, MonoTime::ZERO), advice))
        });
        findings.collect()
    }
}

/// Adds to a report how much input there was, and what about it cannot be judged.
pub(in crate::verdict) fn describe_inputs(cx: Context<'_>, report: &mut Report) {
    for Expectation { from, to, exactly_once } in cx.cluster.expectations() {
        let input = Keys::of(cx, from);
        report.seen.inputs += input.by_key.values().map(|it| it.places.len() as u64).sum::<u64>();
        for (topic, keys) in [(from, &input), (to, &Keys::of(cx, to))] {
            if keys.is_cut || (keys.is_partial && *exactly_once) {
                report.missing.push(format!("retention, deletion or compaction may have removed records of {topic} that were to be compared"));
            }
        }
        if input.without_key > 0 {
            report.missing.push(format!(
                "{} records of {from} have no key to look for in the output",
                input.without_key
            ));
        }
    }
}

impl Keys {
    fn of(cx: Context<'_>, topic: &TopicName) -> Self {
        let mut keys = Self::default();
        let partitions = cx
            .cluster
            .image()
            .and_then(|image| image.topic_named(topic))
            .into_iter()
            .flat_map(|it| it.partitions());
        for (id, log) in partitions.filter_map(|(id, _)| Some((id, cx.cluster.leader(id)?.log()))) {
            let bounds = log.start_offset()..log.last_stable_offset();
            let committed = Offsets::from_iter(readable(log, bounds.clone()));
            keys.is_cut |= bounds.start > Offset::ZERO;
            keys.is_partial |= bounds.start > Offset::ZERO || log.config().compact;
            for batch in batches(log, bounds) {
                _ = batch.for_each_record(|record| match &record.key {
                    _ if !committed.contains(record.offset) => {}
                    None => keys.without_key += 1,
                    Some(key) => {
                        let of_key = keys.by_key.entry(Bytes::copy_from_slice(key)).or_default();
                        of_key.places.push((id, record.offset));
                        of_key.different.insert((record.value.as_deref().map(digest), record.timestamp.0));
                    }
                });
            }
        }
        keys
    }
}

fn digest(value: &[u8]) -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(), value)
}
