//! A fetch, from its arrival to the moment at which it acquires records or gives up.

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::{ErrorCode, MonoTime, PartitionId};
use mootlog_coordinator::share::ShareKey;
use mootlog_metadata::access::QuotaKey;
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::text;
use mootlog_protocol::{CallId, ConnectionId};

use super::request::Appetite;
use super::{Parsed, Pending, Shares, Timer};
use crate::api::Services;
use crate::share::Holder;

#[derive(Debug)]
pub(super) struct Fetch {
    /// The partitions that have not failed, in the order in which they are served.
    wanted: Vec<PartitionId>,
    appetite: Appetite,
    until: MonoTime,
    /// Its place in the queue, once it waits.
    place: Option<u64>,
}

impl Shares {
    /// Ends a request's fetch, and returns it.
    fn take_fetch(&mut self, call: CallId) -> Option<Fetch> {
        let fetch = self.pending.get_mut(&call)?.fetch.take()?;
        if let Some(place) = fetch.place {
            fetch.wanted.iter().for_each(|id| _ = self.waiting.remove(&(*id, place, call)));
            self.timers.cancel(&Timer::MaxWait(call));
        }
        Some(fetch)
    }

    /// The request's connection has closed. Its acknowledgements still run their course.
    pub(super) fn abandon_fetch(&mut self, call: CallId) {
        if self.take_fetch(call).is_some() && self.pending[&call].storing == 0 {
            self.pending.remove(&call);
        }
    }

    fn park(&mut self, call: CallId) {
        let fetch = self.pending.get_mut(&call).and_then(|it| it.fetch.as_mut());
        if let Some(fetch) = fetch.filter(|it| it.place.is_none()) {
            self.last_place += 1;
            fetch.place = Some(self.last_place);
            self.waiting.extend(fetch.wanted.iter().map(|id| (*id, self.last_place, call)));
            self.timers.set(Timer::MaxWait(call), fetch.until);
        }
    }

    /// The fetches that wait for a partition, the oldest first.
    fn waiting_for(&self, id: PartitionId) -> Vec<CallId> {
        let least = (id, 0, CallId { connection: ConnectionId(0), sequence: 0 });
        self.waiting.range(least..).take_while(|it| it.0 == id).map(|it| it.2).collect()
    }
}

impl Services {
    pub(super) fn begin_share_fetch(
        &mut self,
        pending: &mut Pending,
        request: &Parsed,
        mut wanted: Vec<PartitionId>,
        refused: &BTreeMap<PartitionId, ErrorCode>,
    ) {
        let Some(mut appetite) = request.appetite else { return };
        // A fetch that has room for nothing is answered at once, and does not make this broker read any state.
        pending.is_idle = appetite.wish.max_records == 0 || appetite.max_bytes == 0;
        wanted.retain(|id| {
            // Only an acknowledgement can get this error, whatever a rule selects.
            let refusal = refused.get(id).filter(|code| **code != ErrorCode::INVALID_RECORD_STATE);
            if pending.is_idle && refusal.is_none() {
                return false;
            }
            let led = refusal.map_or_else(|| self.lead(pending.key(*id)), |code| Err(*code));
            led.map_err(|code| pending.answers.entry(*id).or_default().error = code).is_ok()
        });
        let allowance = self.window_allowance(&pending.call, QuotaKey::ConsumerByteRate);
        let most = self.view().get(keys::FETCH_MAX_BYTES).min(allowance.unwrap_or(usize::MAX));
        appetite.max_bytes = appetite.max_bytes.min(most);
        appetite.min_bytes = appetite.min_bytes.min(appetite.max_bytes);
        let until = self.now.mono + appetite.max_wait;
        pending.fetch = (!wanted.is_empty()).then_some(Fetch { wanted, appetite, until, place: None });
    }

    pub(super) fn refuse_share_request(&mut self, pending: &mut Pending, request: &Parsed, code: ErrorCode) {
        pending.error = code;
        // A client asks again at once, so Kafka lets it wait for this error.
        if let Some(appetite) = request.appetite.filter(|_| code == ErrorCode::SHARE_SESSION_LIMIT_REACHED) {
            let until = self.now.mono + appetite.max_wait;
            pending.fetch = Some(Fetch { wanted: Vec::new(), appetite, until, place: None });
        }
    }

    /// Serves a fetch if there is enough for it or its time is up, and else has it wait.
    pub(super) fn try_share_fetch(&mut self, call: CallId) {
        let Some((pending, fetch)) =
            self.shares.pending.get(&call).and_then(|it| Some((it, it.fetch.as_ref()?)))
        else {
            return;
        };
        let sources = fetch.wanted.iter().filter_map(|id| Some((*id, self.share_bytes(&pending.key(*id))?)));
        let sources = Vec::from_iter(sources);
        let bytes = sources.iter().fold(0usize, |sum, (_, bytes)| sum.saturating_add(*bytes));
        if self.now.mono < fetch.until && (sources.is_empty() || bytes < fetch.appetite.min_bytes) {
            return self.shares.park(call);
        }
        let appetite = fetch.appetite;
        self.shares.take_fetch(call);
        let mut pending = self.shares.pending.remove(&call).expect("it was just found");
        // A session can end while its fetch waits, and then nothing would release the records.
        if self.shares.sessions.get(&pending.member).is_some() {
            let filled = sources.into_iter().filter(|(_, bytes)| *bytes > 0);
            self.serve_share_fetch(&mut pending, appetite, filled.map(|(id, _)| id).collect());
        }
        self.shares.pending.insert(call, pending);
    }

    /// The partitions share the limit on bytes evenly, and that on records in their order.
    fn serve_share_fetch(&mut self, pending: &mut Pending, appetite: Appetite, sources: Vec<PartitionId>) {
        let holder = Arc::new(Holder {
            member: pending.member.id.clone(),
            // A lock must not keep the request's frame alive.
            client: text(pending.call.client_id.as_str()),
            connection: pending.call.id.connection,
            lock_duration: self.lock_duration(pending),
        });
        let (mut wish, max_bytes) = (appetite.wish, appetite.max_bytes / sources.len().max(1));
        for id in sources {
            let is_first = wish.max_records == appetite.wish.max_records;
            match self.acquire_records(&pending.key(id), &holder, wish, (max_bytes, is_first)) {
                Ok(Some(served)) => {
                    wish.max_records -=
                        served.acquired.iter().map(|it| it.offsets.end - it.offsets.start).sum::<i64>();
                    pending.answers.entry(id).or_default().served = Some(served);
                }
                Ok(None) => {}
                Err(code) => pending.answers.entry(id).or_default().error = code,
            }
        }
    }

    pub(super) fn end_share_wait(&mut self, call: CallId) {
        self.try_share_fetch(call);
        self.answer_if_done(call);
    }

    /// The partition may have more to acquire. Unlike Kafka's, this wakes a fetch reliably after a release.
    pub(crate) fn wake_share_fetches(&mut self, id: PartitionId) {
        if !self.shares.waiting.is_empty() {
            self.shares.waiting_for(id).into_iter().for_each(|call| self.end_share_wait(call));
        }
    }

    /// A fetch goes on waiting for its other partitions, if it has any.
    pub(super) fn fail_share_fetches(&mut self, key: &ShareKey, code: ErrorCode) {
        for call in self.shares.waiting_for(key.partition) {
            let Some(pending) = self.shares.pending.get_mut(&call).filter(|it| it.member.group == key.group)
            else {
                continue;
            };
            let Some(Fetch { wanted, place: Some(place), .. }) = &mut pending.fetch else { continue };
            pending.answers.entry(key.partition).or_default().error = code;
            wanted.retain(|id| *id != key.partition);
            self.shares.waiting.remove(&(key.partition, *place, call));
            if wanted.is_empty() {
                self.shares.take_fetch(call);
                self.answer_if_done(call);
            }
        }
    }
}
