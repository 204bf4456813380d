//! The verdict on the clients, from what the brokers saw of them.
//!
//! A healthy request costs a look at its batches' headers and the growth of a range. Records are decoded only
//! after a write has gone unacknowledged or a connection has been reset, and for a report.

mod commits;
mod exchange;
mod ledger;
mod output;
mod ranges;
mod retries;
mod transactions;
mod unheard;

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{MonoTime, NodeId, Offset, PartitionId, TopicPartition};
use mootlog_broker::Broker;
use mootlog_broker::{Sighting, Span, Stamp, Write};
use mootlog_protocol::ConnectionId;
use mootlog_replica::{Change, Partition, Role, Transition};

use mootlog_report::{Fault, FaultHistory as Faults};
pub use output::{Allow, Finding, FindingKind, Outcome, Report, Seen};

use exchange::Exchange;
use ledger::Ledger;
use transactions::Endings;
use unheard::Acknowledgements;

use super::machine::{Machine, Machines};
use super::{Event, World};

/// Roughly how many bytes of evidence are gathered before it is judged and dropped.
const MAX_EVIDENCE_BYTES: usize = 16 << 20;
/// What the collections spend on an entry, besides any text in it.
const ENTRY_BYTES: usize = 512;

/// Watches all brokers at once. Nothing that they do depends on it.
#[derive(Debug, Default)]
pub(super) struct Witness {
    /// Only for the partitions that clients have used.
    ledgers: BTreeMap<PartitionId, Ledger>,
    exchanges: BTreeMap<ConnectionId, Exchange>,
    acknowledgements: Acknowledgements,
    faults: Faults,
    endings: Endings,
    /// The brokers that have loaded their logs at least once.
    loaded: BTreeSet<NodeId>,
    clients: BTreeSet<kafka_protocol::protocol::StrBytes>,
    last_connection: Option<ConnectionId>,
    evidence_bytes: usize,
    /// What came of the evidence that has been dropped.
    concluded: Report,
}

/// The world, as far as the witness may look.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    now: MonoTime,
    machines: &'a Machines,
}

impl<'a> Scene<'a> {
    fn brokers(self) -> impl Iterator<Item = &'a Broker> {
        self.machines.iter().filter_map(Machine::broker)
    }

    fn broker(self, id: NodeId) -> Option<&'a Broker> {
        self.machines.get(id)?.broker()
    }

    fn replica(self, broker: NodeId, id: PartitionId) -> Option<&'a Partition> {
        self.broker(broker)?.replicas().partition(id)
    }

    /// Of the replicas that believe they lead, the one in the highest epoch.
    fn leader(self, id: PartitionId) -> Option<&'a Partition> {
        let replicas = self.brokers().filter_map(|broker| broker.replicas().partition(id));
        replicas.filter(|it| it.role() == Role::Leader).max_by_key(|it| it.leader_epoch())
    }
}

impl World {
    /// What the brokers' evidence proves about the clients so far.
    ///
    /// A write is lost only once a leader without it has been elected, so settle first.
    pub fn verdict(&self) -> Report {
        let (witness, scene) = (&self.witness, Scene { now: self.now.mono, machines: &self.machines });
        let mut report = witness.concluded.clone();
        report.add(witness.ledgers.values().flat_map(Ledger::findings).collect());
        report.add(witness.open_transactions(scene));
        report.add(witness.skipped_records(scene));
        (report.unsettled, report.seen.chaos) = (self.unsettled(), self.chaos.is_some());
        report.findings.sort_by_key(|finding| finding.at);
        report
    }

    pub(super) fn witnessed(&mut self, tell: impl FnOnce(&mut Witness, Scene<'_>)) {
        tell(&mut self.witness, Scene { now: self.now.mono, machines: &self.machines });
        if self.witness.evidence_bytes > MAX_EVIDENCE_BYTES {
            self.witness.forget(self.now.mono);
        }
    }
}

impl Witness {
    pub(super) fn observe(&mut self, scene: Scene<'_>, event: &Event) {
        self.concluded.seen.faults += u64::from(
            matches!(event, Event::Rule(_))
                || matches!(event, Event::Fault(mootlog_report::FaultChange::Began(..))),
        );
        match event {
            Event::Fault(change) => self.faults.observe(change, scene.now),
            Event::Rule(hit) => self.rule_hit(scene, hit),
            Event::Applied { broker, transitions, .. } => self.applied(scene, *broker, transitions),
            Event::Replica { partition, change: Change::LogStart(start), .. } => {
                let freed = self.ledgers.get_mut(partition).map_or(0, |it| it.deleted_below(*start));
                self.evidence_bytes = self.evidence_bytes.saturating_sub(freed);
            }
            _ => {}
        }
    }

    fn applied(&mut self, scene: Scene<'_>, broker: NodeId, transitions: &[Transition]) {
        let is_first = self.loaded.insert(broker);
        for Transition { partition: id, role, outcome, .. } in transitions {
            if is_first
                && let Some(end) = scene.replica(broker, *id).map(|it| it.log().end_offset())
                && end > Offset::ZERO
                && let Some(ledger) = self.ledger(scene, *id)
            {
                ledger.watched_from = ledger.watched_from.max(end);
            }
            if (*role, *outcome) == (Role::Leader, mootlog_replica::Outcome::NewLeaderEpoch)
                && let Some(ledger) = self.ledgers.get_mut(id)
                && let Some(leader) = scene.replica(broker, *id)
            {
                self.evidence_bytes += ledger.elected(leader, &self.faults, scene.now);
            }
        }
    }

    /// A partition's ledger, which is opened if need be. None if no broker has the partition.
    fn ledger(&mut self, scene: Scene<'_>, id: PartitionId) -> Option<&mut Ledger> {
        if !self.ledgers.contains_key(&id) {
            let replicas = || scene.brokers().filter_map(|broker| broker.replicas().partition(id));
            let replica = replicas().next()?;
            let mut ledger = Ledger::new(TopicPartition::new(replica.topic().clone(), id.index), replica);
            if self.concluded.forgotten_until.is_some() {
                ledger.watched_from = replicas().map(|it| it.log().end_offset()).max()?;
            }
            let elected = scene.leader(id).map(|leader| ledger.elected(leader, &self.faults, scene.now));
            self.evidence_bytes += ENTRY_BYTES + elected.unwrap_or(0);
            self.ledgers.insert(id, ledger);
        }
        self.ledgers.get_mut(&id)
    }

    /// Keeps the findings and drops the evidence, so that endless load takes no more memory.
    fn forget(&mut self, now: MonoTime) {
        self.concluded.add(std::mem::take(&mut self.ledgers).values().flat_map(Ledger::findings).collect());
        self.concluded.forgotten_until = Some(now);
        (self.endings, self.evidence_bytes) = (Endings::default(), 0);
    }
}
