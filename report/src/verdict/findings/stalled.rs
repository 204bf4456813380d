//! Clients that stopped fetching, committing or producing after a failure, although the cluster had healed.
//!
//! Silence alone proves nothing, since a client may be done. It takes all of these: the client was at that work
//! when something failed, there is work left, it stays connected, and it has not come back to the work for longer
//! than any usual backoff.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, Offset, PartitionId};
use mootlog_protocol::ConnectionId;

use super::Detector;
use crate::verdict::evidence::{
    Ask, Client, Connection, Context, ENTRY_BYTES, Event, Exchange, Failure, PATIENCE, RANGE_BYTES, Reply,
    Role, readable,
};
use crate::verdict::output::{Finding, FindingKind};

/// A consumer whose last fetch, or overdue commit, is older than this was not at work.
const AT_WORK: Duration = Duration::from_secs(2);
/// Fetches go on for a moment after a group's error, until the application next polls.
const LAST_FETCHES: Duration = Duration::from_secs(1);
/// So many commits show that a consumer commits as it goes.
const REGULAR_COMMITS: u32 = 3;

#[derive(Debug, Default)]
pub(super) struct Stalled {
    consumers: BTreeMap<ConnectionId, Consumer>,
    suspects: BTreeMap<(PartitionId, Work, StrBytes), Suspect>,
    /// Those that were still stalled when they left.
    concluded: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Fetching,
    Committing,
    Producing,
}

/// What one connection fetches and commits. Its times are on the client's clock.
#[derive(Debug)]
struct Consumer {
    client: Client,
    last_fetch: MonoTime,
    /// The next offset of each partition that it fetches.
    positions: BTreeMap<PartitionId, Offset>,
    commits: BTreeMap<PartitionId, Commits>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Commits {
    count: u32,
    offset: Option<Offset>,
    last: MonoTime,
    longest_interval: Duration,
}

#[derive(Debug)]
struct Suspect {
    failure: Failure,
    /// What failed, in words.
    setback: String,
    /// The next offset to fetch, or the last that was committed.
    position: Offset,
    /// On the client's clock, since when there has been work for it. None while there is none.
    due: Option<MonoTime>,
    /// If the failure was its group's, when that will have stopped its fetches. Any later one shows recovery.
    group_error_known: Option<MonoTime>,
    /// When it closed a connection, unless a heartbeat has since shown that it is still there.
    left: Option<MonoTime>,
    /// How long it had gone between commits.
    interval: Duration,
}

impl Detector for Stalled {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        if !self.suspects.is_empty() && matches!(event, Event::Answered(_)) {
            self.suspects
                .retain(|_, suspect| suspect.left.is_none_or(|left| cx.client_time() - left < PATIENCE));
        }
        match event {
            Event::Answered(exchange) => match exchange.ask {
                Ask::Fetch { .. } => self.fetched(cx, exchange),
                Ask::Produce { .. } => self.produced(cx, exchange),
                _ if exchange.ask.group().is_some() => self.asked_coordinator(cx, exchange),
                _ => {}
            },
            Event::Closed { id, connection, by_client: false } => self.reset(cx, id, connection),
            Event::Closed { id, connection, by_client: true } => {
                self.consumers.remove(&id);
                self.conclude(cx, |client, work| connection.may_be(client, work.role()));
            }
            _ if self.suspects.is_empty() => {}
            Event::Fetched { exchange, partition, span, .. } => {
                self.sent(cx, &exchange.client, partition, span.offsets.end)
            }
            // Another producer may have taken over. If not, the records that are missing make a finding of their own.
            Event::Stored { write, .. } => {
                self.suspects.retain(|(id, work, _), _| (*id, *work) != (write.partition, Work::Producing))
            }
            Event::HighWatermark(partition, offset) => {
                for ((id, work, _), suspect) in &mut self.suspects {
                    if (*id, *work) == (partition, Work::Fetching) && offset > suspect.position {
                        suspect.due.get_or_insert(cx.client_time());
                    }
                }
            }
            Event::Committed { group, partition, .. } => self.suspects.retain(|(id, work, name), _| {
                (*id, *work) != (partition, Work::Committing) || !cx.reads.is_member(name, group)
            }),
            Event::ApplicationStopped(_) => self.suspects.clear(),
            _ => {}
        }
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        self.concluded.clone()
    }

    fn pending(&self, cx: Context<'_>) -> Vec<Finding> {
        let findings = self.suspects.iter().filter_map(|((id, work, _), suspect)| {
            let connections: Vec<_> = cx.connections.of(&suspect.failure.client, work.role()).collect();
            // A rebalance keeps a member waiting for as long as the slowest takes.
            let is_joining = connections
                .iter()
                .any(|it| matches!(it.asks(), Some(Ask::Join { .. } | Ask::Heartbeat { .. })));
            (!connections.is_empty() && !is_joining).then(|| suspect.judge(cx, *id, *work))?
        });
        findings.collect()
    }

    fn bytes(&self) -> usize {
        let consumers = self
            .consumers
            .values()
            .map(|it| ENTRY_BYTES + (it.positions.len() + it.commits.len()) * RANGE_BYTES);
        let suspects = self.suspects.values().map(|it| it.failure.bytes());
        consumers.chain(suspects).chain(self.concluded.iter().map(Finding::bytes)).sum()
    }
}

impl Stalled {
    fn consumer(&mut self, client: &Client) -> &mut Consumer {
        self.consumers.entry(client.connection).or_insert_with(|| Consumer {
            client: client.clone(),
            last_fetch: MonoTime::ZERO,
            positions: BTreeMap::new(),
            commits: BTreeMap::new(),
        })
    }

    /// Judges the suspects that may just have left. Unless one is heard of again, it has.
    fn conclude(&mut self, cx: Context<'_>, may_have_left: impl Fn(&Client, Work) -> bool) {
        self.suspects.retain(|(id, work, _), suspect| {
            if !may_have_left(&suspect.failure.client, *work) {
                return true;
            }
            let finding = suspect.judge(cx, *id, *work);
            suspect.left.get_or_insert(cx.client_time());
            finding.map(|finding| self.concluded.push(finding)).is_none()
        });
    }

    /// Records up to `end` were sent to a client, which gives it and its colleagues something to commit.
    fn sent(&mut self, cx: Context<'_>, client: &Client, partition: PartitionId, end: Offset) {
        for ((id, work, name), suspect) in &mut self.suspects {
            if (*id, *work) == (partition, Work::Committing)
                && end > suspect.position
                && cx.reads.work_together(name, &client.name)
            {
                suspect.due.get_or_insert(cx.client_time());
            }
        }
    }

    fn fetched(&mut self, cx: Context<'_>, exchange: &Exchange) {
        self.consumer(&exchange.client).fetched(exchange, cx.client_time());
        let (positions, name) =
            (&self.consumers[&exchange.client.connection].positions, &exchange.client.name);
        self.suspects.retain(|(id, work, of), suspect| {
            let is_back =
                suspect.group_error_known.map_or(positions.contains_key(id), |known| exchange.began >= known);
            !(*work == Work::Fetching && of == name && is_back)
        });
        if exchange.failure().is_none() || exchange.is_abandoned {
            return;
        }
        let failed: Vec<_> = match exchange.reply {
            Reply::Ok => exchange.parts.iter().map(|part| (part.partition, part.reply)).collect(),
            reply => positions.keys().map(|id| (*id, reply)).collect(),
        };
        for (id, reply) in failed.into_iter().filter(|(_, reply)| *reply != Reply::Ok) {
            let Some(position) = positions.get(&id) else { continue };
            let suspect = Suspect::fetcher(
                cx,
                cx.failure(exchange, id, reply),
                setback(exchange, reply),
                id,
                *position,
            );
            self.suspects.insert((id, Work::Fetching, name.clone()), suspect);
        }
    }

    fn produced(&mut self, cx: Context<'_>, exchange: &Exchange) {
        let name = &exchange.client.name;
        self.suspects.retain(|(_, work, of), _| *work != Work::Producing || of != name);
        // A failed transaction is aborted and not sent again, and a batch that was stored leaves no work.
        if exchange.ask.transactional_id().is_some() || !exchange.writes.is_empty() || exchange.is_abandoned {
            return;
        }
        if let Some(part) =
            exchange.parts.iter().find(|part| part.reply != Reply::Ok && part.reply.is_retriable())
        {
            let suspect =
                Suspect::new(cx.failure(exchange, part.partition, part.reply), setback(exchange, part.reply));
            let is_curable =
                !suspect.failure.faults.is_empty() && exchange.rule.as_ref().is_none_or(|it| !it.persists);
            let suspect = Suspect { due: Some(cx.client_time()), ..suspect };
            self.suspects
                .extend(is_curable.then(|| ((part.partition, Work::Producing, name.clone()), suspect)));
        }
    }

    fn asked_coordinator(&mut self, cx: Context<'_>, exchange: &Exchange) {
        let (name, now) = (&exchange.client.name, cx.client_time());
        let has_advanced = matches!(exchange.ask, Ask::Commit { .. })
            && self.consumer(&exchange.client).committed(exchange, now);
        if matches!(exchange.ask, Ask::Leave { .. }) {
            let is_its_own =
                |client: &Client, work: Work| client.name == *name && work.role() == Role::Consumer;
            self.conclude(cx, is_its_own);
            return self.suspects.retain(|(_, work, _), it| !is_its_own(&it.failure.client, *work));
        }
        // A client closes connections as it follows its coordinator, too.
        if let Ask::Heartbeat { group, .. } = &exchange.ask
            && !self.suspects.is_empty()
            && cx.reads.is_only_member_of(name, group)
        {
            let own = self
                .suspects
                .iter_mut()
                .filter(|((_, work, of), _)| of == name && work.role() == Role::Consumer);
            own.for_each(|(_, suspect)| suspect.left = None);
        }
        // Joining, or committing what it fetched earlier, is work too.
        if has_advanced || matches!(exchange.ask, Ask::Join { .. }) {
            let own = self.suspects.iter_mut().filter(|((.., of), _)| of == name);
            own.for_each(|(_, suspect)| suspect.due = suspect.due.map(|_| now));
        }
        let Some(reply) = exchange.failure().filter(|_| !exchange.is_abandoned) else { return };
        let Some(coordinator) = cx.coordinator(&exchange.ask) else { return };
        let failure = cx.failure_heard_late(exchange, coordinator, reply);
        self.lost_coordinator(cx, &failure, &setback(exchange, reply));
    }

    fn reset(&mut self, cx: Context<'_>, id: ConnectionId, connection: &Connection) {
        let Some(client) = self.consumers.get(&id).map(|it| it.client.clone()) else { return };
        let (failure, setback) = (cx.reset(&client, connection, true), "its connection was reset");
        if !self.consumers[&id].commits.is_empty() {
            self.lost_coordinator(cx, &failure, setback);
        }
        let consumer = self.consumers.remove(&id).filter(|it| cx.client_time() - it.last_fetch <= AT_WORK);
        for (id, position) in consumer.into_iter().flat_map(|it| it.positions) {
            let suspect = || Suspect::fetcher(cx, failure.clone(), setback.into(), id, position);
            self.suspects.entry((id, Work::Fetching, client.name.clone())).or_insert_with(suspect);
        }
    }

    /// A member that has trouble with its group may stop committing on that connection, and fetching on any.
    fn lost_coordinator(&mut self, cx: Context<'_>, failure: &Failure, setback: &str) {
        // Errors are part of every rebalance, so they count only after a fault.
        if failure.faults.is_empty() {
            return;
        }
        let (name, now) = (&failure.client.name, cx.client_time());
        let commits = self.consumers.get(&failure.client.connection).into_iter().flat_map(|it| &it.commits);
        let is_regular =
            |it: &Commits| it.count >= REGULAR_COMMITS && now - it.last <= it.longest_interval + AT_WORK;
        for (id, commits) in commits.filter(|(_, it)| is_regular(it)) {
            let (position, interval) = (commits.offset.unwrap_or(Offset::ZERO), commits.longest_interval);
            let suspect = || Suspect { position, interval, ..Suspect::new(failure.clone(), setback.into()) };
            self.suspects.entry((*id, Work::Committing, name.clone())).or_insert_with(suspect);
        }
        let fetching =
            self.consumers.values().filter(|it| it.client.name == *name && now - it.last_fetch <= AT_WORK);
        for (id, position) in fetching.flat_map(|it| &it.positions) {
            let suspect = Suspect::fetcher(cx, failure.clone(), setback.into(), *id, *position);
            let suspect = Suspect { group_error_known: Some(cx.now() + LAST_FETCHES), ..suspect };
            self.suspects.entry((*id, Work::Fetching, name.clone())).or_insert(suspect);
        }
    }
}

fn setback(exchange: &Exchange, reply: Reply) -> String {
    format!("its {} {reply}", exchange.api)
}

impl Work {
    fn role(self) -> Role {
        match self {
            Self::Fetching | Self::Committing => Role::Consumer,
            Self::Producing => Role::Producer,
        }
    }
}

impl Consumer {
    fn fetched(&mut self, exchange: &Exchange, now: MonoTime) {
        let Ask::Fetch { is_incremental, forgotten, .. } = &exchange.ask else { return };
        let listed = || exchange.parts.iter().filter_map(|part| Some((part.partition, part.offset?)));
        forgotten.iter().for_each(|id| _ = self.positions.remove(id));
        self.positions.extend(listed());
        if !is_incremental && self.positions.len() != exchange.parts.len() {
            self.positions = listed().collect();
        }
        let sent = exchange.reads.iter().filter(|_| exchange.reply == Reply::Ok);
        self.positions.extend(sent.map(|(id, span)| (*id, span.offsets.end)));
        self.last_fetch = now;
    }

    /// Returns whether any offset differs from the one before.
    fn committed(&mut self, exchange: &Exchange, now: MonoTime) -> bool {
        let mut has_advanced = false;
        for part in &exchange.parts {
            let commits =
                self.commits.entry(part.partition).or_insert(Commits { last: now, ..Commits::default() });
            has_advanced |=
                std::mem::replace(&mut commits.offset, part.offset).is_some_and(|it| Some(it) != part.offset);
            commits.longest_interval = commits.longest_interval.max(now - commits.last);
            // One commit that fails shows as much about the consumer's intent as several that succeed.
            let weight = if part.reply == Reply::Ok { 1 } else { REGULAR_COMMITS };
            (commits.count, commits.last) = (commits.count.saturating_add(weight), now);
        }
        has_advanced
    }
}

impl Suspect {
    fn new(failure: Failure, setback: String) -> Self {
        Self {
            failure,
            setback,
            position: Offset::ZERO,
            due: None,
            group_error_known: None,
            left: None,
            interval: Duration::ZERO,
        }
    }

    fn fetcher(
        cx: Context<'_>,
        failure: Failure,
        setback: String,
        id: PartitionId,
        position: Offset,
    ) -> Self {
        let is_behind = cx.cluster.replicas(id).any(|it| it.log().high_watermark() > position);
        Self { position, due: is_behind.then_some(failure.client_time), ..Self::new(failure, setback) }
    }

    fn judge(&self, cx: Context<'_>, id: PartitionId, work: Work) -> Option<Finding> {
        let due = self.due.filter(|_| self.left.is_none())?;
        let waited = cx.has_outwaited(id, due + self.interval)?.as_secs();
        let (what, prevention) = match work {
            Work::Fetching => {
                let log = cx.cluster.leader(id)?.log();
                let position = self.position.max(cx.reads.furthest(&self.failure.client.name, id));
                let next = readable(log, position..log.last_stable_offset()).next()?.start;
                (
                    format!("stopped fetching, although records waited from offset {next}"),
                    "keep polling after an error, and restart the consumer if its loop ends or its lag only grows; see if a newer client library mends it",
                )
            }
            Work::Committing => (
                "stopped committing, although it went on fetching records".into(),
                "retry a commit that fails, and keep committing after an error; see if a newer client library mends it",
            ),
            Work::Producing => (
                "stopped producing, although that batch was not stored".into(),
                "let the producer retry, give each flush a timeout, and replace a producer that has failed; see if a newer client library mends it",
            ),
        };
        let evidence = format!(
            "{}, and it {what}; it stayed connected to a healthy cluster for {waited}s",
            self.setback
        );
        let Failure { client, faults, at, .. } = &self.failure;
        Some(cx.finding(FindingKind::Stalled, client, id, *at).explained(evidence, faults, prevention))
    }
}
