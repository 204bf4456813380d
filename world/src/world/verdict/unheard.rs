//! Acknowledgements that may never have been read.
//!
//! A reset can destroy replies that are already on their way. A client with several requests in flight then sends
//! acknowledged records again, which shows that it never took them for stored.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mootlog_base::{MonoTime, NodeId};
use mootlog_protocol::ConnectionId;

use super::ranges::RANGE_BYTES;
use super::retries::{Failure, Reply, fingerprints};
use super::{Scene, Witness, Write};

const MAX_WRITES: usize = 32;
const MAX_AGE: Duration = Duration::from_secs(1);

/// Each connection's last acknowledged writes without idempotence.
#[derive(Debug, Default)]
pub(super) struct Acknowledgements(BTreeMap<ConnectionId, VecDeque<(MonoTime, Write)>>);

impl Acknowledgements {
    pub(super) fn sent(&mut self, connection: ConnectionId, write: &Write, now: MonoTime) {
        let recent = self.0.entry(connection).or_default();
        if recent.len() == MAX_WRITES {
            recent.pop_front();
        }
        recent.push_back((now, write.clone()));
    }
}

impl Witness {
    pub(in crate::world) fn closed(&mut self, scene: Scene<'_>, connection: ConnectionId) {
        self.acknowledgements.0.remove(&connection);
        self.ended(scene, connection, None);
    }

    /// A broker is about to reset a connection. Its log may be gone by the time that a retry comes.
    pub(in crate::world) fn resetting(
        &mut self,
        scene: Scene<'_>,
        broker: NodeId,
        id: ConnectionId,
        pipelines: bool,
    ) {
        let recent = self.acknowledgements.0.remove(&id).into_iter().flatten();
        let batches: Vec<_> = recent
            .filter(|(at, _)| scene.now - *at < MAX_AGE)
            .filter_map(|(_, it)| {
                Some((fingerprints(scene.replica(broker, it.partition)?.log(), &it.span), it))
            })
            .collect();
        // A client that makes equal records in one millisecond may simply be making more of them.
        let mut counts = BTreeMap::<_, u32>::new();
        batches
            .iter()
            .flat_map(|(prints, _)| prints)
            .for_each(|(print, _)| *counts.entry(*print).or_default() += 1);
        let rule = self.rule_on(id);
        for (prints, write) in batches {
            let Some(ledger) = self.ledgers.get_mut(&write.partition) else { continue };
            let records: BTreeMap<_, _> =
                prints.iter().filter(|it| counts[&it.0] == 1).map(|it| (it.0, 1)).collect();
            let faults = rule.clone().map_or_else(|| ledger.causes(&self.faults, scene.now), |it| vec![it]);
            let failure =
                Failure { client: write.client, reply: Reply::Reset { pipelines }, faults, at: scene.now };
            self.evidence_bytes += records.len() * RANGE_BYTES;
            self.evidence_bytes += ledger.retries.doubt_records(failure, write.span, Some(records));
        }
    }
}
