//! Drives the `raft` crate: seeded elections, writes before messages, and the committed image.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use mootlog_base::{LeaderEpoch, Mark, NodeId, Offset, Probes, RarePath, Rng, WallTime};
use mootlog_storage::{Batch, Disk, DiskError};
use raft::eraftpb::{self, Entry, MessageType};
use raft::{RawNode, SnapshotStatus, StateRole};

use super::format::LogEntry;
use super::log::{Log, epoch, node_id, raft_id};
use super::message::{Body, Message, Outbox};
use super::{ControllerConfig, StartError, transition};
use crate::record::NoOpRecord;
use crate::{Loader, MetadataBatch};

const HEARTBEAT_TICKS: usize = 2;
const ELECTION_TICKS: usize = 6;
const MAX_APPEND_BYTES: u64 = 1 << 20;
/// How many committed entries a broker that keeps up may have yet to fetch.
const RECENT_ENTRIES: u64 = 4;
/// A snapshot is worth its cost only if the log that it replaces is several times its size.
const LOG_RECORDS_PER_PARTITION: i64 = 3;

/// One voter's part in Raft.
pub(super) struct Consensus {
    raft: RawNode<Log>,
    committed: Loader,
    applied_index: u64,
    /// Our own batches on their way through Raft into the log, which then need no decoding.
    proposed: VecDeque<LogEntry>,
    /// The election timeout in ticks, and the term and role that it was drawn for.
    timeout: Option<(usize, (u64, StateRole))>,
    /// Committed batches that an observer has yet to poll, if there is an observer.
    pub(super) observed: Option<VecDeque<Arc<MetadataBatch>>>,
    rng: Rng,
    probes: Probes,
}

impl Consensus {
    pub(super) fn open(
        config: &ControllerConfig,
        disk: Arc<dyn Disk>,
        rng: Rng,
        probes: Probes,
    ) -> Result<Self, StartError> {
        let (log, committed) = Log::open(disk, &config.voters)?;
        let applied_index = log.base().index;
        let observed = config.observe_commits.then(VecDeque::new);
        let config = raft::Config {
            election_tick: ELECTION_TICKS,
            heartbeat_tick: HEARTBEAT_TICKS,
            applied: applied_index,
            max_size_per_msg: MAX_APPEND_BYTES,
            pre_vote: true,
            check_quorum: true,
            ..raft::Config::new(raft_id(config.id))
        };
        let raft = transition::new(&config, log).expect("Raft's settings are valid");
        Ok(Self {
            raft,
            committed,
            applied_index,
            proposed: VecDeque::new(),
            timeout: None,
            observed,
            rng,
            probes,
        })
    }

    pub(super) fn log(&self) -> &Log {
        self.raft.store()
    }

    /// What has replayed the committed log.
    pub(super) fn committed(&self) -> &Loader {
        &self.committed
    }

    pub(super) fn high_watermark(&self) -> Offset {
        self.committed.next_offset()
    }

    /// The term in which this voter leads, once it has committed an entry of its own and so knows every earlier one.
    pub(super) fn led_term(&self) -> Option<LeaderEpoch> {
        let raft = &self.raft.raft;
        (raft.state == StateRole::Leader && raft.commit_to_current_term()).then(|| epoch(raft.term))
    }

    /// The end of a voter's log, as far as the leader knows.
    pub(super) fn log_end_of(&self, voter: NodeId) -> Option<Offset> {
        self.log().offset_after(self.raft.raft.prs().get(raft_id(voter))?.matched)
    }

    /// Stands for election unless a leader is known. The pre-vote keeps this from disturbing an unknown one.
    pub(super) fn campaign(&mut self) {
        if self.raft.raft.leader_id == raft::INVALID_ID && self.raft.raft.state != StateRole::Candidate {
            transition::campaign(&mut self.raft).expect("any voter may campaign");
        }
    }

    pub(super) fn step(&mut self, message: eraftpb::Message) {
        let raft = &self.raft.raft;
        let outranks_candidate = message.msg_type == MessageType::MsgRequestPreVote
            && raft.state == StateRole::Follower
            && !raft.raft_log.is_up_to_date(message.index, message.log_term);
        if let Err(error) = transition::step(&mut self.raft, message) {
            tracing::debug!(%error, "Raft ignored a message");
        }
        // The voter that campaigns at start cannot win with a short log, and nobody should wait for a timeout.
        if outranks_candidate {
            self.campaign();
        }
    }

    /// The election timeout that Raft draws for itself is not seeded, so it is replaced.
    pub(super) fn tick(&mut self) {
        let term_and_role = (self.raft.raft.term, self.raft.raft.state);
        let kept = self.timeout.filter(|(_, drawn_for)| *drawn_for == term_and_role);
        let ticks = kept.map_or_else(|| ELECTION_TICKS + self.rng.index(ELECTION_TICKS), |(ticks, _)| ticks);
        self.raft.raft.set_randomized_election_timeout(ticks);
        let fired = transition::tick(&mut self.raft);
        self.timeout = (!fired).then_some((ticks, term_and_role));
    }

    /// Makes a leader find out afresh what `voter` has.
    pub(super) fn probe(&mut self, voter: NodeId) {
        self.raft.report_unreachable(raft_id(voter));
        self.raft.ping();
    }

    /// Appends a batch as the leader. [`Consensus::advance`] must follow before any other input.
    pub(super) fn propose(&mut self, batch: MetadataBatch) {
        let entry = LogEntry::encode(batch, epoch(self.raft.raft.term));
        self.raft.propose(Vec::new(), entry.bytes.to_vec()).expect("a leader takes proposals");
        self.proposed.push_back(entry);
    }

    /// Does what the input so far calls for. Each message waits for the writes that precede it.
    pub(super) fn advance(&mut self, now: WallTime, outbox: &mut Outbox) -> Result<(), DiskError> {
        while self.raft.has_ready() {
            let mut ready = self.raft.ready();
            if let Some(state) = ready.hs() {
                self.raft.mut_store().remember(state)?;
            }
            if !ready.snapshot().is_empty() {
                self.install(ready.snapshot())?;
            }
            self.append(ready.entries(), now)?;
            let messages = ready.take_messages().into_iter().chain(ready.take_persisted_messages());
            for message in messages.chain(self.raft.advance_append(ready).take_messages()) {
                self.send(message, outbox);
            }
            self.apply_committed();
        }
        Ok(())
    }

    /// Replaces the committed log with a snapshot, if it has grown long enough.
    pub(super) fn compact(&mut self, threshold_bytes: usize) -> Result<(), DiskError> {
        let (log, image) = (self.log(), self.committed.image());
        let records = self.high_watermark() - log.base().end_offset;
        if records == 0 || self.committed.in_transaction() {
            return Ok(());
        }
        let due = log.size() >= threshold_bytes
            && records >= LOG_RECORDS_PER_PARTITION * image.partition_count() as i64;
        if due || self.probes.rare(RarePath::EarlyMetadataSnapshot) {
            self.probes.mark(Mark::MetadataSnapshotTaken);
            self.raft.mut_store().compact(self.applied_index, image)?;
        }
        Ok(())
    }

    fn install(&mut self, sent: &eraftpb::Snapshot) -> Result<(), DiskError> {
        self.probes.mark(Mark::MetadataSnapshotInstalled);
        let snapshot = self.raft.mut_store().install(sent)?;
        self.committed.load_snapshot(&snapshot).expect("the leader's snapshot is sound");
        self.applied_index = self.log().base().index;
        Ok(())
    }

    fn append(&mut self, entries: &[Entry], now: WallTime) -> Result<(), DiskError> {
        let Some(first) = entries.first() else { return Ok(()) };
        let log = self.raft.mut_store();
        if first.index <= log.last_index() {
            self.probes.mark(Mark::MetadataLogTruncated);
            log.truncate(first.index)?;
        }
        let stored = entries.iter().map(|entry| match self.proposed.pop_front() {
            Some(own) => own,
            // A new leader's empty entry takes an offset too, or the indexes could not be counted from a segment.
            None if entry.data.is_empty() => {
                let batch = MetadataBatch::new(log.end_offset(), vec![NoOpRecord {}.into()]);
                LogEntry::encode(MetadataBatch { timestamp: now, ..batch }, epoch(entry.term))
            }
            None => {
                let batch = Batch::parse(entry.data.clone()).expect("an entry is a batch");
                LogEntry::decode(&batch).expect("the leader's records can be read")
            }
        });
        let stored = stored.collect();
        log.append(stored)
    }

    fn send(&mut self, mut message: eraftpb::Message, outbox: &mut Outbox) {
        // Followers get the batch that stands for an empty entry, so that all logs hold the same bytes.
        for entry in message.entries.iter_mut().filter(|entry| entry.data.is_empty()) {
            entry.data =
                self.log().entry(entry.index).expect("an entry is stored before it is sent").bytes.clone();
        }
        if message.msg_type == MessageType::MsgSnapshot {
            // Raft would wait for ever for a lost snapshot. This way the next probe finds out, and sends another.
            self.raft.report_snapshot(message.to, SnapshotStatus::Finish);
        }
        outbox.push_back((node_id(message.to), Message(Body::Raft(Arc::new(message)))));
    }

    fn apply_committed(&mut self) {
        self.raft.mut_store().shrink_before(self.applied_index.saturating_sub(RECENT_ENTRIES));
        while self.applied_index < self.raft.raft.raft_log.committed {
            self.applied_index += 1;
            let batch =
                self.raft.store().entry(self.applied_index).expect("a committed entry is stored").batch();
            if let Err(error) = self.committed.load([&*batch]) {
                panic!("the committed metadata log cannot be replayed: {error}");
            }
            if let Some(observed) = &mut self.observed {
                observed.push_back(batch);
            }
        }
        self.raft.advance_apply_to(self.applied_index);
    }
}

impl fmt::Debug for Consensus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Consensus").field("role", &self.raft.raft.state).field("term", &self.raft.raft.term))
            .field("high_watermark", &self.high_watermark())
            .field("end_offset", &self.log().end_offset())
            .finish_non_exhaustive()
    }
}
