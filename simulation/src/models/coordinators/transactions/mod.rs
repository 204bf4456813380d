//! The transactional ids of one partition of the transaction log. The model reads each id's state from the log, and
//! says which record must come next, and what may be answered or sent on the strength of each.

mod markers;
mod requests;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mootlog_base::{ErrorCode, MonoTime, Offset, RarePath};
use mootlog_broker::Message;
use mootlog_coordinator::transaction::{Outcome, TxnMessage};
use mootlog_protocol::settings::keys;

use markers::Markers;
use requests::{Answer, Asked, Asker};
use state::{Circumstances, Decision, Question, Record, State, Status};

use super::Shard;
use super::held::Held;
use crate::models::turn::Duty;
use crate::models::{Turn, Verdict, must};

const STEP: &str = "transaction-step";
/// How soon a coordinator tries a step again.
const BACKOFF: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Transactions {
    ids: BTreeMap<String, Entry>,
    producer_ids: BTreeSet<i64>,
    held: Vec<(Asker, Held<Answer>)>,
    /// Where the log ended at the election. Nothing may be done until that has committed.
    loaded: Offset,
    /// Since when the log has committed in time, unless the coordinator is known to have noticed.
    troubled_at: Option<MonoTime>,
    abort_check: Duration,
    expiration: Duration,
    expiry_check: Duration,
}

#[derive(Debug, Default)]
struct Entry {
    state: Option<State>,
    /// The state before, which is the coordinator's until the last record has committed.
    previous: Option<State>,
    end: Offset,
    written_at: MonoTime,
    last_epoch: Option<i16>,
    /// From when the open transaction may time out. It counts from its commit, so the latest is known only then.
    times_out: Option<(MonoTime, Option<MonoTime>)>,
    markers: Markers,
    duty: Duty,
}

impl Transactions {
    pub(super) fn load(shard: &Shard<'_>) -> Self {
        let (settings, now) = (shard.settings(), shard.turn.now);
        let loaded = shard.earlier.last().map_or(Offset::ZERO, |batch| batch.next_offset());
        let mut model = Self {
            ids: BTreeMap::new(),
            producer_ids: BTreeSet::new(),
            held: Vec::new(),
            loaded,
            troubled_at: (!shard.earlier.is_empty()).then_some(now.mono),
            abort_check: settings.get(keys::TRANSACTION_ABORT_CHECK_INTERVAL),
            expiration: settings.get(keys::TRANSACTIONAL_ID_EXPIRATION),
            expiry_check: settings.get(keys::TRANSACTIONAL_ID_EXPIRATION_CHECK_INTERVAL),
        };
        shard.earlier.iter().flat_map(state::read).for_each(|record| model.apply(record, None, now.mono));
        for entry in model.ids.values_mut() {
            entry.previous.clone_from(&entry.state);
            entry.times_out = entry.state.as_ref().filter(|it| it.status == Status::Ongoing).map(|state| {
                let due = now.mono + state.timeout.saturating_sub(now.wall - state.started);
                (due, Some(due))
            });
        }
        model
    }

    pub(super) fn resign(self, turn: &Turn<'_>) -> Verdict {
        self.held
            .iter()
            .try_for_each(|(asker, held)| held.check(STEP, turn, None, asker.answer(turn).as_ref()))
    }

    fn apply(&mut self, Record { id, end, state }: Record, last_epoch: Option<i16>, now: MonoTime) {
        let entry = self.ids.entry(id).or_default();
        self.producer_ids.extend(state.iter().map(|state| state.newest_producer().0));
        let open = state.as_ref().filter(|state| state.status == Status::Ongoing);
        *entry = Entry {
            times_out: open.map(|state| entry.times_out.unwrap_or((now + state.timeout, None))),
            markers: state.as_ref().map(|state| Markers::new(&state.partitions)).unwrap_or_default(),
            previous: entry.state.take(),
            state,
            end,
            written_at: now,
            last_epoch,
            duty: Duty::default(),
        };
    }

    pub(super) fn judge(&mut self, shard: &Shard<'_>) -> Verdict {
        let (turn, committed) = (shard.turn, shard.bounds.high_watermark);
        let is_late = |it: &Entry| {
            let timeout = it.state.as_ref().map_or(Duration::from_secs(30), |state| state.timeout);
            it.end > shard.before.high_watermark && it.written_at + timeout <= turn.now.mono
        };
        if !shard.can_write || shard.before.high_watermark < self.loaded || self.ids.values().any(is_late) {
            self.troubled_at = Some(turn.now.mono);
        }
        self.ids.values_mut().for_each(|entry| entry.markers.take_input(turn, shard.broker.image()));
        let mut written = Vec::from_iter(shard.added.iter().flat_map(state::read));
        for asked in turn.all().filter_map(|it| Asked::of(shard, it)).filter(|it| shard.holds(&it.id)) {
            self.take_request(shard, &asked, &mut written)?;
        }
        written.into_iter().try_for_each(|record| self.take_unasked(shard, record))?;
        self.check_markers(shard)?;
        for (asker, held) in &self.held {
            let given = asker.answer(turn);
            // With too few replicas in sync, a commit is not taken for one.
            if self.troubled_at.is_none() || given != Some(Answer(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)))
            {
                held.check(STEP, turn, Some(committed), given.as_ref())?;
            }
        }
        self.held.retain(|(asker, _)| asker.answer(turn).is_none());
        self.check_duties(shard)?;
        let has_retried = turn.is_timers && self.troubled_at.is_some_and(|at| at + BACKOFF <= turn.now.mono);
        self.troubled_at.take_if(|_| has_retried && committed == shard.bounds.end);
        Ok(())
    }

    fn circumstances(&self, shard: &Shard<'_>, id: &str, written: Option<&Record>) -> Circumstances {
        let chosen = written.and_then(|record| record.state.as_ref()).map(State::newest_producer);
        let is_new = |&(id, epoch): &(i64, i16)| {
            !self.producer_ids.contains(&id)
                && (epoch == 0 || shard.turn.rare_paths.contains(&RarePath::LateEpochs))
        };
        Circumstances {
            now: shard.turn.now.wall + shard.turn.world.added_time(),
            last_epoch: self.ids.get(id).and_then(|entry| entry.last_epoch),
            has_second_protocol: shard.broker.image().rules().has_transactions_v2,
            clears_start_time: shard.turn.behaviour().init_clears_start_time,
            new_producer: chosen.filter(is_new).unwrap_or(NO_PRODUCER),
        }
    }

    fn take_request(&mut self, shard: &Shard<'_>, asked: &Asked, written: &mut Vec<Record>) -> Verdict {
        let (turn, given) = (shard.turn, asked.by.answer(shard.turn));
        let question = match &asked.question {
            Ok(question) => question,
            Err(code) => {
                return Held::at_once(Answer(Err(*code))).check(
                    STEP,
                    turn,
                    Some(Offset::ZERO),
                    given.as_ref(),
                );
            }
        };
        let place = written.iter().position(|record| record.id == asked.id);
        let (entry, cx) =
            (self.ids.get(&asked.id), self.circumstances(shard, &asked.id, place.map(|it| &written[it])));
        let is_pending = entry.is_some_and(|entry| entry.end > shard.before.high_watermark);
        let not_added = if turn.behaviour().has_abortable_error {
            ErrorCode::TRANSACTION_ABORTABLE
        } else {
            ErrorCode::INVALID_TXN_STATE
        };
        let decide = |state: Option<&State>| match (question, state) {
            (Question::Add(producer, partitions), Some(state)) if asked.only_verifies => {
                let refusal = partitions
                    .iter()
                    .map(|it| state.verify(*producer, it, not_added))
                    .find(|code| code.is_error());
                Decision { answer: refusal.map_or(Ok(*producer), Err), next: None }
            }
            _ => state::decide(state, question, cx)
                .unwrap_or_else(|code| Decision { answer: Err(code), next: None }),
        };
        let Decision { answer, next } = decide(entry.and_then(|entry| entry.state.as_ref()));
        let is_in_doubt = is_pending || self.troubled_at.is_some();
        let is_excused = match given.filter(|_| place.is_none()).map(|given| given.0) {
            None => false,
            Some(Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)) => {
                let needs_id = next.as_ref().is_some_and(|next| next.0.newest_producer().0 == NO_PRODUCER.0);
                needs_id || self.troubled_at.is_some()
            }
            Some(Err(ErrorCode::CONCURRENT_TRANSACTIONS)) if is_in_doubt && !asked.only_verifies => true,
            Some(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)) => self.troubled_at.is_some(),
            // What changes nothing may be judged by the last state that the coordinator has seen commit.
            Some(other) => {
                let older = decide(entry.and_then(|entry| entry.previous.as_ref()));
                let may_look = match question {
                    Question::End { is_second_protocol: false, .. } => other.is_err(),
                    Question::End { .. } => entry.is_some_and(|entry| entry.previous.is_none()),
                    Question::Init { .. } | Question::Add(..) => asked.only_verifies,
                };
                is_in_doubt && may_look && asked.worded(older.answer).0 == other
            }
        };
        if is_excused {
            return Ok(());
        }
        let is_ready = !is_pending && shard.before.high_watermark >= self.loaded;
        must!(STEP, is_ready, "answers {asked:?} with {given:?} before its last record has committed");
        let Some((next, last_epoch)) = next else {
            return Held::at_once(asked.worded(answer)).check(STEP, turn, Some(Offset::ZERO), given.as_ref());
        };
        let record = place.map(|place| written.remove(place));
        let is_right = record.as_ref().is_some_and(|record| record.state.as_ref() == Some(&next));
        must!(
            STEP,
            is_right,
            "answers {given:?} and writes {record:?} for {asked:?}, and must write {next:?}"
        );
        if let Some(record) = record {
            self.held.push((
                asked.by,
                Held::until(asked.worded(answer), record.end..record.end, turn.now.mono + next.timeout),
            ));
            self.apply(record, last_epoch, turn.now.mono);
        }
        Ok(())
    }

    /// By itself a coordinator aborts what has timed out, completes what is marked, and drops an id that is idle.
    fn take_unasked(&mut self, shard: &Shard<'_>, record: Record) -> Verdict {
        let (turn, cx) = (shard.turn, self.circumstances(shard, &record.id, Some(&record)));
        let due = self.ids.get(&record.id).and_then(|entry| {
            let state = entry.state.as_ref()?;
            let is_forced = turn.is_forced || !turn.has_plain_time();
            (shard.bounds.high_watermark >= entry.end.max(self.loaded)).then_some(())?;
            match state.status {
                Status::Ongoing => {
                    let (next, last_epoch) = state.fenced(cx);
                    (is_forced || entry.times_out?.0 <= turn.now.mono).then_some((Some(next), last_epoch))
                }
                Status::Prepare(commits) => (entry.markers.are_written(shard.broker.image()))
                    .then(|| (Some(state.completed(commits, cx.now)), entry.last_epoch)),
                Status::Empty | Status::Complete(_) => {
                    (is_forced || state.updated + self.expiration <= cx.now).then_some((None, None))
                }
            }
        });
        let Some((_, last_epoch)) = due.filter(|due| due.0 == record.state) else {
            must!(STEP, false, "writes {record:?} unasked, after {:?}", self.ids.get(&record.id));
            return Ok(());
        };
        self.apply(record, last_epoch, turn.now.mono);
        Ok(())
    }

    /// A marker goes out only for a decision that has committed, and in the coordinator's own epoch.
    fn check_markers(&mut self, shard: &Shard<'_>) -> Verdict {
        for (to, message) in shard.turn.sent() {
            let Message::Transaction(TxnMessage::WriteMarkers { request, marker, partitions }) = message
            else {
                continue;
            };
            let (id, epoch) = (marker.producer.id.0, marker.producer.epoch.0);
            let is_own =
                |entry: &&mut Entry| entry.state.as_ref().is_some_and(|state| state.producer.0 == id);
            let Some(entry) = self.ids.values_mut().find(is_own) else { continue };
            let decision = ((id, epoch), Status::Prepare(marker.outcome == Outcome::Commit));
            let is_decided =
                entry.state.as_ref().is_some_and(|state| (state.producer, state.status) == decision)
                    && shard.bounds.high_watermark >= entry.end.max(self.loaded)
                    && marker.coordinator_epoch == shard.epoch;
            must!(STEP, is_decided, "sends {marker:?} on the strength of {:?}", entry.state);
            entry.markers.take_sent(shard.turn, shard.broker.image(), (to, *request), partitions)?;
            entry.duty = Duty::default();
        }
        Ok(())
    }

    fn check_duties(&mut self, shard: &Shard<'_>) -> Verdict {
        let (turn, image) = (shard.turn, shard.broker.image());
        for (id, entry) in &mut self.ids {
            let Some(state) = &entry.state else { continue };
            let is_free = self.troubled_at.is_none()
                && shard.bounds.high_watermark >= entry.end
                && turn.has_plain_time();
            let (is_due, period) = match (state.status, &mut entry.times_out) {
                (Status::Ongoing, Some((_, latest))) if is_free => {
                    let latest = *latest.get_or_insert(turn.now.mono + state.timeout);
                    // At the last epoch it must first get a new producer id.
                    (latest <= turn.now.mono && state.producer.1 < i16::MAX - 1, self.abort_check + BACKOFF)
                }
                (Status::Ongoing, _) => (false, BACKOFF),
                (Status::Prepare(_), _) => {
                    (entry.markers.are_written(image) || entry.markers.can_send(image), BACKOFF)
                }
                (Status::Empty | Status::Complete(_), _) => {
                    (state.updated + self.expiration <= turn.now.wall, self.expiry_check)
                }
            };
            must!(
                STEP,
                !entry.duty.is_overdue(is_due && is_free, period, turn),
                "does nothing about {id:?} in {state:?}"
            );
        }
        Ok(())
    }
}

/// Stands for a new producer where the coordinator has not picked one.
const NO_PRODUCER: state::Producer = (-1, 0);
