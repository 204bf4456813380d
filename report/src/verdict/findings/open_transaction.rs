//! Transactions whose end nobody has asked for, whether they are still open or the cluster has aborted them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, PartitionId, ProducerId};
use mootlog_broker::Span;

use super::Detector;
use crate::Fault;
use crate::verdict::Stop;
use crate::verdict::evidence::{Ask, Client, Context, ENTRY_BYTES, Event, Exchange, PATIENCE, Reply, Role};
use crate::verdict::output::{Finding, FindingKind};

/// A request that a broker takes this soon after the application was stopped had been sent before.
const IN_FLIGHT: Duration = Duration::from_millis(100);
/// So many kills and pauses are remembered for such requests.
const MAX_STOPS: usize = 64;

/// Clients that retry a refused request do so at least this often.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) struct OpenTransaction {
    open: BTreeMap<ProducerId, Transaction>,
    /// The `transaction.timeout.ms` of each transactional id.
    timeouts: BTreeMap<StrBytes, Duration>,
    aborted: Vec<Finding>,
    /// The latest kills and pauses, oldest first.
    stops: VecDeque<Stop>,
}

#[derive(Debug)]
struct Transaction {
    client: Client,
    id: StrBytes,
    began: MonoTime,
    /// When it began and when its producer was last heard of, on the client's clock.
    began_for_client: MonoTime,
    last_heard: MonoTime,
    /// The partitions that wait for its marker.
    partitions: BTreeSet<PartitionId>,
    has_records: bool,
    /// Whether its end has been asked for, by its producer or by a successor that takes over the id.
    is_ending: bool,
    /// What has got in its producer's way since a request of the transaction last succeeded.
    setback: Option<Setback>,
    /// When its producer closed a connection, if it has not been heard of since.
    closed: Option<MonoTime>,
    /// What killed or paused its process meanwhile.
    stopped_by: Option<Fault>,
}

#[derive(Debug)]
struct Setback {
    /// In words.
    what: String,
    faults: Vec<Fault>,
    /// On the client's clock.
    at: MonoTime,
}

impl Detector for OpenTransaction {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::Asked(exchange) => self.asked(cx, exchange),
            Event::Stored { client, write, .. } if write.header.is_transactional() && !write.deduplicated => {
                if let Some(exchange) = cx.connections.in_flight(client.connection) {
                    self.add(cx, exchange, write.partition);
                }
            }
            Event::Answered(exchange) if exchange.ask.transactional_id().is_some() => {
                self.answered(cx, exchange)
            }
            // Its producer may be waiting for this request, as for a lookup.
            Event::Answered(exchange @ Exchange { rule: Some(rule), .. }) => {
                for it in self.open.values_mut().filter(|it| it.client.name == exchange.client.name) {
                    let (what, at) = (format!("a rule acted on its {}", exchange.api), cx.client_time());
                    it.setback.get_or_insert(Setback { what, faults: vec![rule.fault.clone()], at }).at = at;
                }
            }
            Event::Marker { partition, producer, committed, records, .. } => {
                let Some(transaction) = self.open.get_mut(&producer) else { return };
                if transaction.partitions.remove(&partition) && !committed {
                    self.aborted.extend(transaction.judge(
                        cx,
                        partition,
                        records,
                        self.timeouts.get(&transaction.id).copied(),
                        true,
                    ));
                }
                if transaction.partitions.is_empty() {
                    self.open.remove(&producer);
                }
            }
            Event::Closed { connection, by_client, .. } => {
                for it in self.open.values_mut().filter(|it| connection.may_be(&it.client, Role::Producer)) {
                    if by_client {
                        it.closed = Some(cx.client_time());
                    } else if it.setback.is_none() {
                        let (what, faults) = ("its connection was reset".into(), cx.reset_faults(connection));
                        it.setback = Some(Setback { what, faults, at: cx.client_time() });
                    }
                }
            }
            Event::Stopped(stop) => {
                let own = self.open.values_mut().filter(|it| stop.strikes(it.client.connection));
                own.for_each(|it| it.stopped_by = Some(stop.fault.clone()));
                if self.stops.len() == MAX_STOPS {
                    self.stops.pop_front();
                }
                self.stops.push_back(stop.clone());
            }
            _ => {}
        }
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        self.aborted.clone()
    }

    fn pending(&self, cx: Context<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (producer, transaction) in self.open.iter().filter(|(_, it)| !it.is_ending) {
            findings.extend(transaction.partitions.iter().filter_map(|id| {
                let log = cx.cluster.leader(*id)?.log();
                let records = cx.producers.open(*id, *producer).map_or(&[][..], |spans| spans);
                log.producers().iter().find(|it| it.id == *producer)?.transaction_start?;
                transaction.judge(cx, *id, records, None, false)
            }));
        }
        findings
    }

    fn bytes(&self) -> usize {
        let open = self
            .open
            .values()
            .map(|it| it.id.len() + it.client.name.len() + ENTRY_BYTES * it.partitions.len());
        let aborted = self.aborted.iter().map(Finding::bytes);
        open.chain(aborted).chain(self.timeouts.keys().map(|id| id.len() + ENTRY_BYTES / 4)).sum()
    }
}

impl OpenTransaction {
    fn asked(&mut self, cx: Context<'_>, exchange: &Exchange) {
        if let Ask::InitProducer { transactional_id, timeout } = &exchange.ask {
            self.timeouts.insert(cx.keep(transactional_id), *timeout);
            self.open.values_mut().for_each(|it| it.is_ending |= it.id == *transactional_id);
        } else if let Some(transaction) = self.of(exchange) {
            transaction.is_ending = true;
        }
    }

    fn of(&mut self, exchange: &Exchange) -> Option<&mut Transaction> {
        self.open.get_mut(&exchange.client.producer?)
    }

    fn add(&mut self, cx: Context<'_>, exchange: &Exchange, partition: PartitionId) {
        let (Some(producer), Some(id)) = (exchange.client.producer, exchange.ask.transactional_id()) else {
            return;
        };
        // A producer writes again only after its last transaction has ended, even if not every marker was seen.
        if self.open.get(&producer).is_some_and(|it| it.is_ending) {
            self.open.remove(&producer);
        }
        let transaction = self.open.entry(producer).or_insert_with(|| Transaction {
            client: exchange.client.clone(),
            id: cx.keep(id),
            began: cx.now(),
            began_for_client: cx.client_time(),
            last_heard: cx.client_time(),
            partitions: BTreeSet::new(),
            has_records: false,
            is_ending: false,
            setback: None,
            closed: None,
            stopped_by: (self.stops.iter().rfind(|stop| stop.strikes(exchange.client.connection)))
                .map(|stop| stop.fault.clone())
                .filter(|fault| exchange.began <= fault.at + IN_FLIGHT),
        });
        transaction.partitions.insert(partition);
        transaction.has_records |= matches!(exchange.ask, Ask::Produce { .. });
    }

    fn answered(&mut self, cx: Context<'_>, exchange: &Exchange) {
        if matches!(exchange.ask, Ask::Commit { .. })
            && exchange.parts.iter().any(|part| exchange.is_carried_out(part.reply))
            && let Some(coordinator) = cx.coordinator(&exchange.ask)
        {
            self.add(cx, exchange, coordinator);
        }
        let Some(transaction) = self.of(exchange) else { return };
        (transaction.last_heard, transaction.closed) = (cx.client_time(), None);
        transaction.setback = exchange.failure().map(|reply| {
            let failure = cx.subject(exchange).map(|id| cx.failure(exchange, id, reply));
            let faults = failure.map(|it| it.faults).unwrap_or_default();
            Setback { what: format!("its {} {reply}", exchange.api), faults, at: cx.client_time() }
        });
        if matches!(exchange.ask, Ask::EndTransaction { .. }) && exchange.reply != Reply::Ok {
            transaction.is_ending = exchange.is_carried_out(exchange.reply);
        }
    }
}

impl Setback {
    /// Whether a correct producer may still be waiting to try again. One that has closed a connection may have
    /// left for good, so it gets only the time between two attempts.
    fn still_hinders(&self, cx: Context<'_>, has_closed: bool) -> bool {
        if has_closed {
            cx.client_time() - self.at < RETRY_INTERVAL
                || self.faults.iter().any(|it| cx.now() - it.at < RETRY_INTERVAL)
        } else {
            cx.overdue(self.at).is_none()
        }
    }
}

impl Transaction {
    /// The finding for one of its partitions. Its offsets are named only if it has no records.
    fn judge(
        &self,
        cx: Context<'_>,
        id: PartitionId,
        records: &[Span],
        timeout: Option<Duration>,
        is_aborted: bool,
    ) -> Option<Finding> {
        let mut finding = cx.finding(
            FindingKind::OpenTransaction,
            &self.client,
            id,
            if is_aborted { cx.now() } else { self.began },
        );
        if self.is_ending {
            return None;
        } else if self.has_records {
            finding = finding.about(&records.iter().map(|span| span.offsets.clone()).collect())?;
        }
        let name = self.id.as_str();
        let mut evidence = match (is_aborted, finding.offsets.first()) {
            (true, _) => {
                format!("transactional id {name:?} never asked for its end, so the cluster aborted it")
            }
            (false, Some((start, _))) => format!(
                "transactional id {name:?} has not asked for its end, and read_committed consumers cannot pass offset {start}"
            ),
            (false, None) => {
                format!(
                    "transactional id {name:?} has not asked for its end, and the group cannot learn its committed offsets"
                )
            }
        };
        let is_connected =
            self.closed.is_none() && cx.connections.of(&self.client, Role::Producer).next().is_some();
        let silence = self.closed.unwrap_or(cx.client_time()) - self.last_heard;
        let is_early = timeout.is_some_and(|timeout| cx.client_time() - self.began_for_client < timeout);
        let (faults, prevention, unavoidable) = match (&self.stopped_by, &self.setback) {
            (Some(fault), _) => (
                vec![fault.clone()],
                "restart with the same transactional.id, which aborts it at once; transaction.timeout.ms bounds the wait otherwise",
                true,
            ),
            (None, Some(setback)) if is_aborted && setback.still_hinders(cx, self.closed.is_some()) => {
                evidence += &format!("; {}, and the time ran out before it could go on", setback.what);
                let prevention =
                    "raise transaction.timeout.ms above the outages that a transaction should outlast";
                (setback.faults.clone(), prevention, true)
            }
            (None, Some(Setback { what, faults, .. })) if silence >= PATIENCE || is_connected => {
                evidence += &format!(
                    "; {what}, and it stayed connected but did not go on for {}s",
                    silence.as_secs()
                );
                let prevention = "the producer hangs or has stopped retrying: give each transactional call a timeout, \
                    abort when one fails, and see if a newer client library mends it";
                (faults.clone(), prevention, false)
            }
            (None, Some(Setback { what, faults, .. })) => {
                evidence += &format!("; {what}, and it left");
                (
                    faults.clone(),
                    "retry a call that fails with a retriable error, and abort before closing the producer",
                    false,
                )
            }
            (None, None) if is_connected => (
                cx.faults(id, self.began),
                "commit or abort sooner, or raise transaction.timeout.ms, which bounds how long read_committed consumers wait",
                is_early,
            ),
            (None, None) => (
                Vec::new(),
                "commit or abort before closing the producer; transaction.timeout.ms bounds how long read_committed consumers wait",
                false,
            ),
        };
        Some(Finding { unavoidable, ..finding.explained(evidence, &faults, prevention) })
    }
}
