//! Answering followers.

use mootlog_base::{BrokerEpoch, Bug, ErrorCode, Mark, MonoTime, NodeId, Offset, PartitionId, RarePath};
use smallvec::SmallVec;

use super::ReplicaManager;
use crate::context::Context;
use crate::message::{Answer, Body, Fetch, FetchId, PartitionReply, Position};
use crate::session::{Entry, Session};
use crate::{Change, Effect, Partition, ReplicaMessage};

/// One look at a follower's parked fetch.
struct Pass {
    follower: NodeId,
    fetch: FetchId,
    arrived_at: MonoTime,
    now: MonoTime,
    /// Whether the fetch's wait is over.
    expired: bool,
    bytes_left: usize,
    has_records: bool,
    /// The partitions on which others may be waiting for what this follower reported.
    moved: SmallVec<[PartitionId; 4]>,
    /// Those in which it lacks committed records. No append need follow to start the check of its lag.
    behind: SmallVec<[PartitionId; 4]>,
}

/// What checking one partition of a follower's fetch found.
enum Checked {
    Settled,
    /// There is nothing to say yet, and the next fetch must look again.
    Open,
    Answer(Answer),
}

impl ReplicaManager {
    pub(super) fn take_fetch(&mut self, follower: NodeId, fetch: Fetch, now: MonoTime) {
        // A late fetch from before a restart describes a log that may be gone (KAFKA-15221).
        let epoch = fetch.id.broker_epoch;
        let outlived = epoch != BrokerEpoch::NONE && epoch < self.cx.broker_epoch(follower);
        let session = self.sessions.get_mut(&follower);
        let last = session.as_ref().map(|session| session.last_fetch);
        match session {
            _ if outlived || last >= Some(fetch.id) => {
                self.cx.mark(Mark::LateFetchRefused);
                self.send(follower, Body::NoSession(fetch.id));
            }
            _ if fetch.previous.is_none() => {
                self.sessions.insert(follower, Session::open(fetch, now));
            }
            Some(session) if last == fetch.previous => session.update(fetch, now),
            _ => self.send(follower, Body::NoSession(fetch.id)),
        }
    }

    pub(super) fn serve_woken_followers(&mut self, now: MonoTime) {
        // Serving one follower can move a high watermark, and so wake another.
        while let Some((&follower, _)) =
            self.sessions.iter().find(|(_, it)| it.woken && it.parked_until.is_some())
        {
            self.serve(follower, now);
        }
    }

    fn serve(&mut self, follower: NodeId, now: MonoTime) {
        let session = self.sessions.get_mut(&follower).expect("only a session is served");
        let mut pass = Pass {
            follower,
            fetch: session.last_fetch,
            arrived_at: session.last_fetch_at,
            now,
            expired: session.parked_until <= Some(now),
            bytes_left: self.cx.config.fetch_response_bytes,
            has_records: false,
            moved: SmallVec::new(),
            behind: SmallVec::new(),
        };
        let mut replies = Vec::new();
        for _ in 0..session.unsettled_count() {
            let Some((id, entry)) = session.next_unsettled() else { continue };
            let asked = entry.position;
            match pass.look(self.partitions.get_mut(&id), entry, &mut self.cx) {
                Checked::Settled => {}
                Checked::Open => _ = session.unsettle(id),
                Checked::Answer(answer) => replies.push(PartitionReply { partition: id, asked, answer }),
            }
        }
        // The partitions just served go to the back of the queue, so that one which did not fit in this reply comes
        // first in the next.
        for reply in &replies {
            session.unsettle(reply.partition);
        }
        session.woken = false;
        if pass.expired || !replies.is_empty() {
            session.parked_until = None;
            self.send(follower, Body::Reply(pass.fetch, replies));
        }
        pass.behind.into_iter().for_each(|id| self.watch_lag(id, now));
        pass.moved.into_iter().for_each(|id| self.wake(id));
    }

    /// Wakes the followers after an append to a log that ended at `old_end`.
    ///
    /// A fetch does not visit idle partitions, so their fetch times are out of date. A follower that was waiting at
    /// the log's end gets the time of its last fetch now, since its lag counts from that.
    pub(super) fn offer_to_followers(&mut self, id: PartitionId, old_end: Offset) {
        let partition = &mut self.partitions[&id];
        for (&follower, session) in &mut self.sessions {
            let (epoch, at) = (session.last_fetch.broker_epoch, session.last_fetch_at);
            if let Some(Entry { position, counted_in: Some(_), .. }) = session.unsettle(id)
                && (position.leader_epoch, position.fetch_offset) == (partition.leader_epoch(), old_end)
            {
                partition.record_fetch((follower, epoch), position, old_end, at);
            }
        }
    }

    fn send(&mut self, to: NodeId, body: Body) {
        self.cx.effects.push_back(Effect::Send { to, message: ReplicaMessage(body) });
    }
}

impl Pass {
    fn look(&mut self, partition: Option<&mut Partition>, entry: &mut Entry, cx: &mut Context) -> Checked {
        let Some(partition) = partition else { return self.refuse_later(ErrorCode::NOT_LEADER_OR_FOLLOWER) };
        match partition.check_follower(self.follower, &entry.position) {
            Ok(()) => self.count_progress(partition, entry, cx),
            Err(Answer::Refused(code @ ErrorCode::UNKNOWN_LEADER_EPOCH)) => return self.refuse_later(code),
            Err(answer) => {
                // A diverging log's length says nothing of what it shares with ours (KAFKA-13141).
                if matches!(answer, Answer::Diverged { .. }) && cx.planted(Bug::Kafka13141) {
                    self.count_progress(partition, entry, cx);
                }
                return Checked::Answer(answer);
            }
        }
        self.read(partition, &entry.position, cx)
    }

    /// The follower has metadata that this broker is probably about to get. Holding the refusal until the wait
    /// ends saves the follower a back-off when it does.
    fn refuse_later(&self, code: ErrorCode) -> Checked {
        if self.expired { Checked::Answer(Answer::Refused(code)) } else { Checked::Open }
    }

    fn count_progress(&mut self, partition: &mut Partition, entry: &mut Entry, cx: &mut Context) {
        let fresh = entry.counted_in.replace(self.fetch.sequence) != Some(self.fetch.sequence);
        let (who, log_end) = ((self.follower, self.fetch.broker_epoch), partition.log.end_offset());
        let log_end =
            if cx.planted(Bug::EveryFetchCatchesUp) { entry.position.fetch_offset } else { log_end };
        let progress = partition.leadership().and_then(|leadership| leadership.follower(self.follower));
        // Even a deletion below offset 0 waits until each follower has said where its log starts.
        if fresh && progress.is_some_and(|progress| progress.log_start == Offset::NONE) {
            self.moved.push(partition.id());
        }
        let moved = fresh && partition.record_fetch(who, &entry.position, log_end, self.arrived_at);
        partition.expand_isr(self.follower, cx);
        if moved {
            cx.report(partition.id(), Change::FollowerMoved(self.follower));
            if entry.position.fetch_offset < partition.log.high_watermark() {
                self.behind.push(partition.id());
            }
            // A DeleteRecords request may be waiting for this follower's log start.
            if partition.advance_high_watermark(cx, self.now) || entry.position.log_start > Offset::ZERO {
                self.moved.push(partition.id());
            }
        }
    }

    fn read(&mut self, partition: &Partition, position: &Position, cx: &mut Context) -> Checked {
        let log = partition.log();
        let (log_start, high_watermark, log_end) =
            (log.start_offset(), log.high_watermark(), log.end_offset());
        let behind = position.fetch_offset < log_end;
        let in_sync = || partition.leadership().is_some_and(|it| it.isr().contains(&self.follower));
        if behind && partition.is_throttled_leader && !in_sync() && cx.leader_throttle.is_exceeded(self.now) {
            return Checked::Open;
        }
        let short = behind && cx.config.probes.rare(RarePath::ShortFetch);
        let limit = if short { 1 } else { self.bytes_left.min(cx.config.fetch_partition_bytes) };
        let records = match log.read(position.fetch_offset, log_end, limit, !self.has_records) {
            Ok(records) => records,
            Err(error) => return Checked::Answer(Answer::Refused(error.code)),
        };
        self.bytes_left = self.bytes_left.saturating_sub(records.len());
        self.has_records |= !records.is_empty();
        if partition.is_throttled_leader {
            cx.leader_throttle.record(records.len(), self.now);
        }
        if !records.is_empty() || high_watermark != position.high_watermark || log_start > position.log_start
        {
            return Checked::Answer(Answer::Records { records, high_watermark, log_start });
        }
        let may_join = !in_sync() && cx.is_eligible(self.follower, self.fetch.broker_epoch);
        if behind || may_join { Checked::Open } else { Checked::Settled }
    }
}
