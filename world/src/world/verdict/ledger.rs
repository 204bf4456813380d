//! One partition's evidence: who wrote and read which records, and which of them the leader still has.

use std::collections::BTreeMap;
use std::ops::Range;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, MonoTime, NodeId, Offset, ProducerId, TopicPartition};
use mootlog_replica::Partition;

use super::Faults;
use super::commits::Committer;
use super::ranges::Ranges;
use super::retries::Retries;
use super::transactions::OpenTransaction;
use super::{ENTRY_BYTES, Fault, Finding, FindingKind, Span};

#[derive(Debug)]
pub(super) struct Ledger {
    pub(super) name: TopicPartition,
    replicas: Vec<NodeId>,
    pub(super) reigns: BTreeMap<LeaderEpoch, Reign>,
    /// Records below this were deleted on purpose.
    log_start: Offset,
    /// The reigns before this have been looked at, and dropped if nothing could come of them.
    pruned_until: LeaderEpoch,
    /// Records below this may have been fetched while nobody watched.
    pub(super) watched_from: Offset,
    pub(super) retries: Retries,
    pub(super) transactions: BTreeMap<ProducerId, OpenTransaction>,
    /// By group.
    pub(super) committers: BTreeMap<StrBytes, Committer>,
}

/// The records that were written in one leader epoch.
#[derive(Debug)]
pub(super) struct Reign {
    /// None if the election was not seen.
    origin: Option<Origin>,
    /// The newest leader has those below this offset, and none of the others.
    pub(super) kept_until: Offset,
    overthrow: Option<Overthrow>,
    last_written: MonoTime,
    tallies: BTreeMap<(Deed, StrBytes), Tally>,
    pub(super) aborted: Ranges,
    /// Records whose acknowledgement was evidently never read.
    pub(super) unheard: Ranges,
    /// Doubled records, each with its original.
    pub(super) copies: Vec<(Range<Offset>, Span)>,
}

/// A leader, and the log that it was elected with.
#[derive(Clone, Copy, Debug)]
struct Origin {
    leader: NodeId,
    /// The epoch of the last record.
    parent: Option<LeaderEpoch>,
    end: Offset,
}

/// The election that last took records from a reign.
#[derive(Debug)]
struct Overthrow {
    at: MonoTime,
    by: NodeId,
    epoch: LeaderEpoch,
    faults: Vec<Fault>,
}

/// What a client did with some records.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deed {
    Acknowledged {
        by_all: bool,
    },
    Read {
        committed_only: bool,
    },
    /// Something that is a finding for as long as the records are kept, with its evidence.
    Wrong(FindingKind, String),
}

#[derive(Debug)]
pub(super) struct Tally {
    records: Ranges,
    began: MonoTime,
    pub(super) faults: Vec<Fault>,
}

impl Ledger {
    pub(super) fn new(name: TopicPartition, replica: &Partition) -> Self {
        Self {
            name,
            replicas: replica.replicas().to_vec(),
            reigns: BTreeMap::new(),
            log_start: replica.log().start_offset(),
            pruned_until: LeaderEpoch::NONE,
            watched_from: Offset::ZERO,
            retries: Retries::default(),
            transactions: BTreeMap::new(),
            committers: BTreeMap::new(),
        }
    }

    /// Drops the blameless reigns whose records are all gone, and returns the bytes that this frees.
    pub(super) fn deleted_below(&mut self, log_start: Offset) -> usize {
        self.log_start = self.log_start.max(log_start);
        let mut freed = 0;
        while let Some((&epoch, reign)) = self.reigns.range(self.pruned_until..).next() {
            let in_transaction =
                self.transactions.values().flat_map(|it| &it.spans).any(|it| it.epoch == epoch);
            if reign.kept_until > self.log_start || in_transaction {
                break;
            }
            if reign.copies.is_empty() && self.findings_in(epoch, reign).is_empty() {
                freed += ENTRY_BYTES * (1 + reign.tallies.len());
                self.reigns.remove(&epoch);
            }
            self.pruned_until = epoch.next();
        }
        freed
    }

    pub(super) fn causes(&self, faults: &Faults, since: MonoTime) -> Vec<Fault> {
        faults.around(&self.name, &self.replicas, since)
    }

    /// Notes a new leader's log. Like the other methods that add evidence, it returns the bytes that this takes.
    pub(super) fn elected(&mut self, replica: &Partition, faults: &Faults, now: MonoTime) -> usize {
        let (Some(leadership), Some(leader)) = (replica.leadership(), replica.leader()) else { return 0 };
        let end = leadership.epoch_start_offset();
        let parent =
            replica.log().epoch_entries().iter().rfind(|it| it.start_offset < end).map(|it| it.epoch);
        let reign = self.reigns.entry(replica.leader_epoch()).or_insert_with(|| Reign::new(now));
        reign.origin = Some(Origin { leader, parent, end });
        self.retrace(faults, now);
        self.replicas = replica.replicas().to_vec();
        ENTRY_BYTES
    }

    /// Makes sure that there is a reign for the records of `epoch`.
    pub(super) fn recognise(&mut self, epoch: LeaderEpoch, faults: &Faults, now: MonoTime) -> usize {
        if self.reigns.contains_key(&epoch) {
            return 0;
        }
        self.reigns.insert(epoch, Reign::new(now));
        self.retrace(faults, now);
        ENTRY_BYTES
    }

    /// Follows the newest leader's log back through the reigns that it descends from.
    ///
    /// It starts afresh each time, since a former leader that is elected again brings its records back.
    fn retrace(&mut self, faults: &Faults, now: MonoTime) {
        let mut reigns = self.reigns.iter_mut().rev();
        let Some((&epoch, Reign { origin: Some(newest), .. })) = reigns.next() else { return };
        let Origin { leader: by, mut parent, mut end } = *newest;
        for (&of, reign) in reigns {
            let kept_until = match parent {
                Some(parent) if parent == of => end,
                Some(parent) if parent < of => Offset::ZERO,
                _ => end.min(reign.kept_until),
            };
            if parent == Some(of) {
                parent = reign.origin.and_then(|origin| origin.parent);
                end = reign.origin.map_or(end, |origin| origin.end.min(end));
            }
            let kept_until = kept_until.max(self.log_start.min(reign.kept_until));
            if std::mem::replace(&mut reign.kept_until, kept_until) > kept_until {
                let faults = faults.around(&self.name, &self.replicas, reign.last_written);
                reign.overthrow = Some(Overthrow { at: now, by, epoch, faults });
            }
        }
    }

    pub(super) fn written(&mut self, epoch: LeaderEpoch, now: MonoTime) {
        self.reigns.get_mut(&epoch).into_iter().for_each(|reign| reign.last_written = now);
    }

    /// Adds records to a client's tally. Their epoch must have been [recognised](Self::recognise).
    pub(super) fn note(
        &mut self,
        deed: Deed,
        client: &StrBytes,
        span: Span,
        now: MonoTime,
    ) -> (&mut Tally, usize) {
        let reign = self.reigns.get_mut(&span.epoch).expect("the epoch has been recognised");
        let mut bytes = 0;
        let tally = reign.tallies.entry((deed, client.clone())).or_insert_with(|| {
            bytes = ENTRY_BYTES + client.len();
            Tally { records: Ranges::default(), began: now, faults: Vec::new() }
        });
        bytes += tally.records.insert(span.offsets);
        (tally, bytes)
    }

    /// The leader's records that anyone has fetched.
    pub(super) fn fetched(&self) -> Ranges {
        let reads = self.reigns.values().flat_map(|reign| {
            let tallies = reign.tallies.iter().filter(|((deed, _), _)| matches!(deed, Deed::Read { .. }));
            tallies.flat_map(|(_, tally)| tally.records.within(Offset::ZERO..reign.kept_until))
        });
        reads.collect()
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        self.reigns.iter().flat_map(|(epoch, reign)| self.findings_in(*epoch, reign)).collect()
    }

    fn findings_in(&self, epoch: LeaderEpoch, reign: &Reign) -> Vec<Finding> {
        let mut findings = Vec::new();
        for ((deed, client), tally) in &reign.tallies {
            let case = Case { ledger: self, epoch, reign, client, tally };
            match *deed {
                Deed::Acknowledged { by_all } => findings.extend(case.lost(by_all)),
                Deed::Read { committed_only: true } => findings.extend(case.truncated(true)),
                Deed::Read { .. } => findings.extend(case.truncated(false).into_iter().chain(case.aborted())),
                Deed::Wrong(kind, ref evidence) => findings.extend(case.wrong(kind, evidence)),
            }
        }
        findings
    }
}

impl Reign {
    fn new(now: MonoTime) -> Self {
        Self {
            origin: None,
            kept_until: Offset::MAX,
            overthrow: None,
            last_written: now,
            tallies: BTreeMap::new(),
            aborted: Ranges::default(),
            unheard: Ranges::default(),
            copies: Vec::new(),
        }
    }
}

/// One tally, to be judged.
struct Case<'a> {
    ledger: &'a Ledger,
    epoch: LeaderEpoch,
    reign: &'a Reign,
    client: &'a str,
    tally: &'a Tally,
}

impl Case<'_> {
    fn lost(&self, by_all: bool) -> Option<Finding> {
        let is_kept = |span: &Span| {
            self.ledger.reigns.get(&span.epoch).is_none_or(|reign| span.offsets.end <= reign.kept_until)
        };
        let spare = self.reign.copies.iter().filter(|(_, original)| is_kept(original));
        let harmless =
            self.uncommitted().chain(self.reign.unheard.iter()).chain(spare.map(|(copy, _)| copy.clone()));
        let acks = if by_all { "all" } else { "1" };
        let prevention = match by_all {
            true => {
                "min.insync.replicas=2 on three replicas and no unclean election; flush.messages=1 if every replica can lose power"
            }
            false => "acks=all, with min.insync.replicas=2",
        };
        self.gone(FindingKind::Lost, harmless, &format!("acknowledged them with acks={acks}"), prevention)
    }

    fn truncated(&self, committed_only: bool) -> Option<Finding> {
        let prevention = "no unclean election, and flush.messages=1 if every replica can lose power; a consumer that checks leader epochs notices it (KIP-320)";
        let unread = self.uncommitted().filter(|_| committed_only);
        self.gone(FindingKind::ReadTruncated, unread, "wrote them", prevention)
    }

    /// The reign's records whose transaction was aborted or has not ended.
    fn uncommitted(&self) -> impl Iterator<Item = Range<Offset>> {
        let open =
            self.ledger.transactions.values().flat_map(|it| &it.spans).filter(|it| it.epoch == self.epoch);
        self.reign.aborted.iter().chain(open.map(|span| span.offsets.clone()))
    }

    fn gone(
        &self,
        kind: FindingKind,
        except: impl Iterator<Item = Range<Offset>>,
        deed: &str,
        prevention: &str,
    ) -> Option<Finding> {
        let Overthrow { at, by, epoch, faults } = self.reign.overthrow.as_ref()?;
        let mut gone = self.tally.records.within(self.reign.kept_until..Offset::MAX).peekable();
        gone.peek()?;
        let except: Ranges = except.collect();
        let records = gone.flat_map(|range| except.gaps(range)).collect();
        let finding =
            Finding::new(kind, self.client, &self.ledger.name, &records, self.tally.began.max(*at))?;
        let leader = self.reign.origin.map_or("the leader".into(), |it| format!("broker {}", it.leader));
        let evidence = format!(
            "{leader} {deed} in epoch {}, and broker {by} was elected in epoch {epoch} without them",
            self.epoch
        );
        Some(finding.explained(evidence, faults, prevention))
    }

    fn aborted(&self) -> Option<Finding> {
        let records = self.reign.aborted.iter().flat_map(|range| self.tally.records.within(range)).collect();
        let (kind, name) = (FindingKind::ReadAborted, &self.ledger.name);
        let evidence = "it fetched them with read_uncommitted, and their transaction ended in an abort";
        let finding = Finding::new(kind, self.client, name, &records, self.tally.began)?;
        Some(finding.explained(evidence.into(), &[], "isolation.level=read_committed"))
    }

    fn wrong(&self, kind: FindingKind, evidence: &str) -> Option<Finding> {
        let prevention = match kind {
            FindingKind::Doubled => "enable.idempotence=true",
            FindingKind::Reordered => "enable.idempotence=true, or max.in.flight.requests.per.connection=1",
            FindingKind::OpenTransaction => super::transactions::PREVENTION,
            _ => "number a batch's records from 0, and write LZ4 frames without block checksums",
        };
        let records = self.tally.records.within(Offset::ZERO..self.reign.kept_until).collect();
        let finding = Finding::new(kind, self.client, &self.ledger.name, &records, self.tally.began)?;
        Some(finding.explained(evidence.into(), &self.tally.faults, prevention))
    }
}
