//! The story of one `client.id`: how much it wrote and read, the errors that it got, and what it did next.

use std::collections::BTreeSet;

use mootlog_base::{ErrorCode, NodeId, PartitionId};
use mootlog_broker::Span;
use mootlog_protocol::ConnectionId;
use serde::Serialize;

use super::note::{Clock, Note, NoteKind, name};
use super::story::{State, Story};
use super::trouble::{Step, Trouble};
use super::words::duration;
use crate::verdict::evidence::{Ask, Context, Exchange, Reply};

/// How many errors of one client are followed at once.
const MAX_TROUBLES: usize = 8;
/// The same error again within this time gets no new note.
const REPEAT_MS: i64 = 5000;
/// A client that closes while a request has waited no longer than this is only shutting down.
const PATIENT_MS: i64 = 2000;

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Client {
    requests: u64,
    pub(super) errors: u64,
    written: i64,
    read: i64,
    /// Its lane holds the time, and how many records it has written and read so far.
    #[serde(flatten)]
    pub(super) story: Story,
    #[serde(skip)]
    connections: BTreeSet<ConnectionId>,
    #[serde(skip)]
    troubles: Vec<Trouble>,
}

/// What went wrong with a request. `error` is the first in its reply, which `exchange` has only for some APIs.
fn failure(exchange: &Exchange, error: Option<ErrorCode>, waited_ms: i64) -> Option<Reply> {
    let reply = exchange.failure().or(error.map(Reply::Error))?;
    let is_routine = match reply {
        // These two are steps of a handshake.
        Reply::Error(ErrorCode::MEMBER_ID_REQUIRED) => true,
        Reply::Error(ErrorCode::UNSUPPORTED_VERSION) => exchange.api == "ApiVersions",
        Reply::None => exchange.is_abandoned && exchange.rule.is_none() && waited_ms < PATIENT_MS,
        Reply::Ok | Reply::Error(_) | Reply::Reset { .. } => false,
    };
    (!is_routine).then_some(reply)
}

impl Client {
    /// Takes in a request that is over. If that makes a note about a partition, it returns the partition.
    pub(super) fn answered(
        &mut self,
        clock: &mut Clock,
        cx: Context<'_>,
        exchange: &Exchange,
        error: Option<ErrorCode>,
    ) -> Option<PartitionId> {
        self.requests += 1;
        if self.connections.insert(exchange.client.connection) && self.connections.len() == 1 {
            self.connect(clock, exchange);
        }
        let length = |span: &Span| span.offsets.end - span.offsets.start;
        let stored =
            exchange.writes.iter().filter(|write| !write.deduplicated).map(|write| length(&write.span));
        let sent =
            exchange.reads.iter().filter(|_| exchange.reply == Reply::Ok).map(|(_, span)| length(span));
        let (stored, sent): (i64, i64) = (stored.sum(), sent.sum());
        if stored + sent > 0 {
            (self.written, self.read) = (self.written + stored, self.read + sent);
            self.story.sample_by_time(clock.tick(), [self.written, self.read]);
        }
        let waited_ms = (cx.now() - exchange.began).as_millis() as i64;
        let failure = failure(exchange, error, waited_ms);
        if !self.troubles.is_empty() && (failure.is_some() || exchange.reply != Reply::None) {
            self.follow_up(clock, exchange, failure);
        }
        self.fail(clock, cx, exchange, (failure?, waited_ms))
    }

    fn connect(&mut self, clock: &mut Clock, exchange: &Exchange) {
        let moment = match self.story.bands.is_empty() {
            true => {
                let text = format!("Client “{}” connects.", name(&exchange.client.name));
                self.story.tell(clock.note(NoteKind::Other, "connects", &text))
            }
            false => clock.tick(),
        };
        self.story.enter(moment, State::phase("connected", "connected"));
    }

    fn fail(
        &mut self,
        clock: &mut Clock,
        cx: Context<'_>,
        exchange: &Exchange,
        (reply, waited_ms): (Reply, i64),
    ) -> Option<PartitionId> {
        self.errors += 1;
        let (api, broker) = (exchange.api, exchange.broker);
        // A commit's errors are its group's, whichever partitions it names.
        let is_of_partitions =
            matches!(exchange.ask, Ask::Produce { .. } | Ask::Fetch { .. } | Ask::Share { .. });
        let mut failed = exchange.parts.iter().filter(|part| is_of_partitions && part.reply == reply);
        let partition = failed.next().map(|part| part.partition);
        if self.repeats(clock, |it| {
            (it.api, it.reply, it.broker, it.partition) == (Some(api), reply, broker, partition)
        }) {
            return None;
        }
        let named = partition.map(|id| cx.name(id).to_string());
        let about = match (&named, failed.count()) {
            (None, _) => String::new(),
            (Some(name), 0) => format!(" for {name}"),
            (Some(name), more) => format!(" for {name} and {more} more"),
        };
        let (label, fate) = match reply {
            Reply::Error(code) => (code.to_string(), format!("gets {code} from broker {broker}")),
            _ if exchange.is_abandoned => {
                let waited = duration(waited_ms);
                (
                    format!("gives up on {api}"),
                    format!("has no reply from broker {broker} after {waited}, and the client hangs up"),
                )
            }
            Reply::Ok | Reply::None | Reply::Reset { .. } => {
                (format!("{api} unanswered"), format!("gets no reply from broker {broker}"))
            }
        };
        let text = format!("Client “{}”: {api}{about} {fate}.", name(&exchange.client.name));
        let note = Note { partition: named, ..clock.note(NoteKind::Error, &label, &text) };
        self.begin_trouble(note, (Some(api), reply), broker, partition);
        partition
    }

    /// A connection that has sent a request is gone.
    pub(super) fn closed(
        &mut self,
        clock: &mut Clock,
        client: &str,
        (id, broker): (ConnectionId, NodeId),
        by_client: bool,
    ) {
        self.connections.remove(&id);
        let now = clock.now.ms;
        let is_told = |it: &Trouble| (it.reply, it.broker, it.last_ms) == (Reply::None, broker, now);
        if !by_client && !self.troubles.iter().any(is_told) {
            self.errors += 1;
            if !self.repeats(clock, |it| it.api.is_none() && it.broker == broker) {
                let text = format!("Client “{}”: broker {broker} closes its connection.", name(client));
                self.begin_trouble(
                    clock.note(NoteKind::Error, "disconnected", &text),
                    (None, Reply::None),
                    broker,
                    None,
                );
            }
        }
        if self.connections.is_empty() {
            self.story.enter(clock.tick(), State::phase("", ""));
            for trouble in self.troubles.iter_mut().filter(|_| by_client) {
                trouble.take_step(&mut self.story, Step::Leaves);
            }
        }
    }

    /// Counts an error as one more of a recent one, if there is such a one.
    fn repeats(&mut self, clock: &mut Clock, is_same: impl Fn(&Trouble) -> bool) -> bool {
        let recent =
            self.troubles.iter_mut().rfind(|it| is_same(it) && clock.now.ms - it.last_ms <= REPEAT_MS);
        let Some((note, trouble)) = recent.and_then(|it| Some((self.story.note_mut(it.note)?, it))) else {
            return false;
        };
        (note.repeats, note.until, trouble.last_ms) = (note.repeats + 1, Some(clock.tick()), clock.now.ms);
        true
    }

    fn begin_trouble(
        &mut self,
        note: Note,
        (api, reply): (Option<&'static str>, Reply),
        broker: NodeId,
        partition: Option<PartitionId>,
    ) {
        if self.troubles.len() == MAX_TROUBLES {
            let oldest = self.troubles.remove(0);
            oldest.end(&mut self.story, "");
        }
        let (began_ms, last_ms, steps) = (note.ms, note.ms, Vec::new());
        let trouble = Trouble { note: note.at, api, reply, broker, partition, began_ms, last_ms, steps };
        self.story.tell(Note { nodes: vec![broker], is_open: true, reaction: trouble.so_far(), ..note });
        self.troubles.push(trouble);
    }

    /// Tells of a request as the next step after each open error, or as its end.
    fn follow_up(&mut self, clock: &mut Clock, exchange: &Exchange, failure: Option<Reply>) {
        // Every new connection begins with one.
        if exchange.api == "ApiVersions" && failure.is_none() {
            return;
        }
        let story = &mut self.story;
        self.troubles.retain_mut(|trouble| {
            if !trouble.is_ended_by(exchange, failure) {
                trouble.take_step(story, Step::Request(exchange.api, failure.unwrap_or(Reply::Ok)));
                return true;
            }
            let (api, broker, now) = (exchange.api, exchange.broker, clock.tick());
            let after = duration(now.ms - trouble.began_ms);
            trouble.end(story, &format!("{api} succeeds on broker {broker} after {after}."));
            story.note_mut(trouble.note).into_iter().for_each(|note| note.until = Some(now));
            false
        });
    }
}
