//! The questions that a finding may ask of the shared evidence and of the cluster.

use std::ops::Deref;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, MonoTime, Offset, PartitionId, TopicName, TopicPartition};
use mootlog_coordinator::partition_for;
use mootlog_protocol::wire::text;

use super::Evidence;
use super::connections::Connection;
use super::exchange::{Ask, Client, Exchange, Failure, Reply};
use super::offsets::{ENTRY_BYTES, Offsets};
use super::tallies::Tally;
use crate::Fault;
use crate::verdict::input::ClusterView;
use crate::verdict::output::{Finding, FindingKind};

/// The longest that Kafka's usual clients wait between attempts to connect.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// A client that backs off exponentially waits longer after a long outage, by at most this much.
const MAX_BACKOFF: Duration = Duration::from_secs(20);
const MAX_RUNS: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) cluster: &'a dyn ClusterView,
    evidence: &'a Evidence,
}

impl Deref for Context<'_> {
    type Target = Evidence;

    fn deref(&self) -> &Evidence {
        self.evidence
    }
}

impl<'a> Context<'a> {
    pub(crate) fn new(cluster: &'a dyn ClusterView, evidence: &'a Evidence) -> Self {
        Self { cluster, evidence }
    }

    pub(crate) fn now(self) -> MonoTime {
        self.cluster.now()
    }

    /// The time by which to judge how long a client has waited, since commands move the cluster's clock on.
    pub(crate) fn client_time(self) -> MonoTime {
        self.cluster.client_now().mono
    }

    /// A copy of a request's text that can be kept without keeping the request.
    pub(crate) fn keep(self, kept: &StrBytes) -> StrBytes {
        self.grew(kept.len());
        text(kept.as_str())
    }

    pub(crate) fn name(self, id: PartitionId) -> TopicPartition {
        if let Some(history) = self.partitions.get(id) {
            return history.name.clone();
        }
        let topic = self.cluster.image().and_then(|image| Some(image.topic(id.topic)?.name().clone()));
        TopicPartition::new(topic.unwrap_or_else(|| id.topic.to_string().as_str().into()), id.index)
    }

    /// The partition whose leader coordinates the group or the transaction that a request is about.
    pub(crate) fn coordinator(self, ask: &Ask) -> Option<PartitionId> {
        let (topic, key) = match ask.group() {
            Some(group) => (TopicName::CONSUMER_OFFSETS, group),
            None => (TopicName::TRANSACTION_STATE, ask.transactional_id()?),
        };
        partition_for(self.cluster.image()?, topic, key)
    }

    /// The faults that have borne on a partition at any time from `since` on.
    pub(crate) fn faults(self, id: PartitionId, since: MonoTime) -> Vec<Fault> {
        let state = self.cluster.image().and_then(|image| image.partition(id));
        let known = self.partitions.get(id).map(|history| &history.replicas[..]);
        self.evidence.faults.around(
            &self.name(id),
            known.or(state.map(|it| &it.replicas[..])).unwrap_or_default(),
            since,
        )
    }

    /// What went wrong with a request about this partition: a rule, or else the faults of the partition.
    pub(crate) fn failure(self, exchange: &Exchange, id: PartitionId, reply: Reply) -> Failure {
        let mut faults = match &exchange.rule {
            Some(rule) if !rule.only_delays => vec![rule.fault.clone()],
            Some(_) | None => self.faults(id, exchange.began),
        };
        // The fault that moved the leader away may have ended before the client came to the old one.
        let has_moved =
            [ErrorCode::NOT_LEADER_OR_FOLLOWER, ErrorCode::FENCED_LEADER_EPOCH, ErrorCode::NOT_COORDINATOR];
        if faults.is_empty() && has_moved.map(Reply::Error).contains(&reply) {
            faults = self
                .faults(id, self.partitions.get(id).and_then(|it| it.elected_at).unwrap_or(MonoTime::ZERO));
        }
        // A client may have stopped waiting for a request that was held up.
        if faults.is_empty() {
            faults.extend(exchange.rule.as_ref().map(|rule| rule.fault.clone()));
        }
        let (client, broker, request) =
            (exchange.client.clone(), exchange.broker, self.connections.requests());
        Failure { client, broker, reply, faults, request, at: self.now(), client_time: self.client_time() }
    }

    /// Like [`failure`](Self::failure), but a member hears of what happened to its group only with its next request.
    pub(crate) fn failure_heard_late(self, exchange: &Exchange, id: PartitionId, reply: Reply) -> Failure {
        let mut failure = self.failure(exchange, id, reply);
        if failure.faults.is_empty() && exchange.ask.group().is_some() {
            failure.faults = self.faults(id, MonoTime::ZERO + (self.now() - (MonoTime::ZERO + PATIENCE)));
        }
        failure
    }

    /// Like [`failure`](Self::failure), but a share group's member hears only later that it has lost its locks.
    pub(crate) fn failure_of_lock(self, exchange: &Exchange, id: PartitionId, reply: Reply) -> Failure {
        let mut failure = self.failure(exchange, id, reply);
        if failure.faults.is_empty() {
            failure.faults = self.faults(id, MonoTime::ZERO + (self.now() - (MonoTime::ZERO + PATIENCE)));
        }
        failure
    }

    /// The same for a connection that its broker resets between two requests.
    pub(crate) fn reset(self, client: &Client, connection: &Connection, pipelines: bool) -> Failure {
        let (client, broker, faults) = (client.clone(), connection.broker, self.reset_faults(connection));
        let (reply, request) = (Reply::Reset { pipelines }, self.connections.requests());
        Failure { client, broker, reply, faults, request, at: self.now(), client_time: self.client_time() }
    }

    /// Why a broker resets a connection: a rule, or else its own faults.
    pub(crate) fn reset_faults(self, connection: &Connection) -> Vec<Fault> {
        connection
            .reset_by
            .clone()
            .map_or_else(|| self.evidence.faults.on(&[connection.broker], self.now()), |it| vec![it])
    }

    /// The partition that a request is about: its coordinator's, or else the first that it names.
    pub(crate) fn subject(self, exchange: &Exchange) -> Option<PartitionId> {
        let first = exchange.parts.first().map(|part| part.partition);
        if matches!(exchange.ask, Ask::Produce { .. }) {
            first
        } else {
            self.coordinator(&exchange.ask).or(first)
        }
    }

    /// Those of a tally's records that the newest leader has.
    pub(crate) fn kept(self, tally: &Tally) -> Offsets {
        tally.records.within(Offset::ZERO..self.partitions.kept_until(tally.partition, tally.epoch)).collect()
    }

    /// Whether a client could write to and read from the partition, with no fault in its way.
    pub(crate) fn is_available(self, id: PartitionId) -> bool {
        let leader = self.cluster.leader(id);
        leader.is_some_and(|it| it.leadership().is_some_and(|leads| leads.isr().len() >= it.min_isr()))
            && self.cluster.is_healed()
    }

    /// How long the partition has been available since a client's failure, if no client would wait that long.
    pub(crate) fn has_outwaited(self, id: PartitionId, failed: MonoTime) -> Option<Duration> {
        self.overdue(failed).filter(|_| self.is_available(id))
    }

    /// How long nothing has disturbed a client since its failure, if no client would wait that long.
    pub(crate) fn overdue(self, failed: MonoTime) -> Option<Duration> {
        let healed = self.disturbances.end()?.max(failed);
        let (waited, outage) = (self.client_time() - healed, healed - failed);
        (waited >= PATIENCE + outage.min(MAX_BACKOFF)).then_some(waited)
    }

    /// Whether any two records near this offset have the same key and value, leaving aside the known retries.
    pub(crate) fn has_equal_records(self, id: PartitionId, offset: Offset) -> bool {
        self.cluster.leader(id).is_some_and(|leader| self.retries.has_equal_records(id, leader.log(), offset))
    }

    /// Names a partition that clients have used and that has no leader, so that nobody knows what it will keep.
    pub(crate) fn leaderless(self) -> Option<String> {
        let image = self.cluster.image()?;
        let id =
            self.partitions.ids().find(|id| image.partition(*id).is_some_and(|it| it.leader.is_none()))?;
        Some(format!("{} has no leader", self.name(id)))
    }

    /// A finding that is about no records yet, and that has yet to be given its evidence and advice.
    pub(crate) fn finding(
        self,
        kind: FindingKind,
        client: &Client,
        id: PartitionId,
        at: MonoTime,
    ) -> Finding {
        Finding {
            kind,
            client_id: client.name.to_string(),
            connection: client.connection,
            producer_id: client.producer,
            partition: self.name(id),
            topic_id: id.topic,
            count: 0,
            offsets: Vec::new(),
            at,
            evidence: String::new(),
            faults: Vec::new(),
            prevention: String::new(),
            unavoidable: false,
        }
    }
}

impl Finding {
    /// None if there are no records.
    pub(crate) fn about(self, records: &Offsets) -> Option<Self> {
        let offsets = records.iter().take(MAX_RUNS).map(|range| (range.start, range.end - 1)).collect();
        (!records.is_empty()).then(|| Self { count: records.count(), offsets, ..self })
    }

    pub(crate) fn bytes(&self) -> usize {
        2 * ENTRY_BYTES + self.client_id.len() + self.evidence.len()
    }

    pub(crate) fn explained(self, evidence: String, faults: &[Fault], prevention: &str) -> Self {
        Self { evidence, faults: faults.to_vec(), prevention: prevention.into(), ..self }
    }
}
