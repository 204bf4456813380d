//! Clients that stopped fetching, committing or producing after a failure, although the cluster had healed.
//!
//! Silence alone proves nothing, since a client may be done. It takes all of these: the client was at that work
//! when something failed, there is work left, it stays connected, and it has not come back to the work for longer
//! than any usual backoff.

mod consumer;
mod suspect;

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, Offset, PartitionId};
use mootlog_protocol::ConnectionId;

use consumer::{Commits, Consumer, REGULAR_COMMITS};
use suspect::{Suspect, Work};

use super::Detector;
use crate::verdict::evidence::{
    Ask, Client, Connection, Context, ENTRY_BYTES, Event, Exchange, Failure, PATIENCE, RANGE_BYTES, Reply,
    Role,
};
use crate::verdict::output::Finding;

/// A consumer whose last fetch, or overdue commit, is older than this was not at work.
const AT_WORK: Duration = Duration::from_secs(2);
/// Fetches go on for a moment after a group's error, until the application next polls.
const LAST_FETCHES: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Stalled {
    consumers: BTreeMap<ConnectionId, Consumer>,
    suspects: BTreeMap<(PartitionId, Work, StrBytes), Suspect>,
    /// Those that were still stalled when they left.
    concluded: Vec<Finding>,
}

impl Detector for Stalled {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        if !self.suspects.is_empty() && matches!(event, Event::Answered(_)) {
            self.suspects.retain(|_, it| {
                it.at_leaving.is_some() || it.left.is_none_or(|left| cx.client_time() - left < PATIENCE)
            });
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
                self.conclude(cx, false, |client, work| connection.may_be(client, work.role()));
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
            Event::Stopped(stop) => self.suspects.retain(|_, it| !stop.strikes(it.failure.client.connection)),
            _ => {}
        }
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        self.concluded.clone()
    }

    fn pending(&self, cx: Context<'_>) -> Vec<Finding> {
        let findings = self.suspects.iter().filter_map(|((id, work, _), suspect)| {
            let is_connected = cx.connections.of(&suspect.failure.client, work.role()).next().is_some();
            suspect.at_leaving.clone().or_else(|| is_connected.then(|| suspect.judge(cx, *id, *work))?)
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

    /// Judges the suspects that may just have left. That stands once they have said so, or have no connection left.
    fn conclude(&mut self, cx: Context<'_>, is_leaving: bool, may_have_left: impl Fn(&Client, Work) -> bool) {
        self.suspects.retain(|(id, work, _), suspect| {
            if !may_have_left(&suspect.failure.client, *work) {
                return true;
            }
            suspect.at_leaving = suspect.at_leaving.take().or_else(|| suspect.judge(cx, *id, *work));
            suspect.left.get_or_insert(cx.client_time());
            let is_gone =
                is_leaving || cx.connections.of(&suspect.failure.client, work.role()).next().is_none();
            suspect.at_leaving.take_if(|_| is_gone).map(|finding| self.concluded.push(finding)).is_none()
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
            self.conclude(cx, true, is_its_own);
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
            own.for_each(|(_, suspect)| (suspect.left, suspect.at_leaving) = (None, None));
        }
        if let Some(assigned) = &exchange.assigned {
            for ((id, ..), suspect) in self.suspects.iter_mut().filter(|((.., of), _)| of == name) {
                suspect.is_unassigned = !assigned.contains(id);
            }
        }
        // Joining, or committing what it fetched earlier, is work too.
        if has_advanced || exchange.assigned.is_some() || matches!(exchange.ask, Ask::Join { .. }) {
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
