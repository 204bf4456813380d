//! The groups of one partition of the offsets topic. The model keeps each group's members, and reads its offsets
//! from the log.

mod answers;
mod classic;
mod consumer;
mod group;
mod membership;
mod migration;
mod offsets;
mod records;
mod step;
mod stored;

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, Offset, PartitionId, Timers};
use mootlog_coordinator::group::GroupSummary;
use mootlog_protocol::CallId;
use mootlog_protocol::wire::{Request, Response, text};
use mootlog_storage::{Batch, Marker};
use mootlog_world::Tapped;

use answers::{Answer, group_of};
use classic::Classic;
use group::Group;
use membership::Membership;
use offsets::Offsets;
use records::{Content, Written};
use step::{Rules, Step, Timer, When};
pub(in crate::models) use stored::StoredGroups;

use super::Shard;
use super::held::Held;
use crate::models::{Objection, Turn, Verdict, must, must_have};

const GROUP: &str = "group-decision";
const OFFSETS: &str = "group-offsets";
/// The protocol type of consumers.
const CONSUMER: &str = "consumer";

type Id = StrBytes;
type Partitions = BTreeSet<PartitionId>;

#[derive(Debug)]
pub(super) struct Groups {
    rules: Rules,
    entries: BTreeMap<Id, Entry>,
    /// The end of the last batch that an answer can tell of.
    told: Offset,
}

#[derive(Debug)]
struct Entry {
    /// None from when a command or a fault has hidden the group's members until the group is gone.
    group: Option<Group>,
    is_just_loaded: bool,
    offsets: Offsets,
    timers: Timers<Timer>,
    /// The requests that await an answer, with that answer unless they are parked.
    calls: BTreeMap<CallId, Option<Held<Answer>>>,
}

impl Default for Entry {
    fn default() -> Self {
        let (offsets, timers, calls) = Default::default();
        Self { group: Some(Group::default()), is_just_loaded: false, offsets, timers, calls }
    }
}

impl Groups {
    pub(super) fn load(shard: &Shard<'_>, stored: &mut StoredGroups) -> Self {
        let kept: i64 = shard.earlier.iter().map(|it| i64::from(it.record_count())).sum();
        let end = shard.earlier.last().map_or(Offset::ZERO, |it| it.next_offset());
        stored.note_election(shard.id, end, kept < end.0);
        let mut groups = Self { rules: Rules::of(shard), entries: BTreeMap::new(), told: Offset::ZERO };
        for batch in shard.earlier {
            let Some(Written { group, end, content }) = records::read(batch) else {
                groups.end_transaction(batch);
                continue;
            };
            let entry = groups.entries.entry(group).or_default();
            (entry.is_just_loaded, groups.told) = (true, end);
            match content {
                Content::Offsets(..) => entry.apply(&content),
                Content::Membership(_) => {
                    entry.group = stored.get(shard.id, batch.leader_epoch(), end).cloned().map(Group::new)
                }
            }
        }
        groups
    }

    /// Whoever waits is sent to the next coordinator.
    pub(super) fn resign(self, turn: &Turn<'_>) -> Verdict {
        for (id, entry) in self.entries {
            let parked = entry.group.iter().flat_map(|group| match &group.membership {
                Membership::Classic(group) => {
                    Vec::from_iter(group.members.values().flat_map(|it| it.join.or(it.sync)))
                }
                Membership::Absent | Membership::Consumer(_) => Vec::new(),
            });
            let held = entry.calls.iter().filter(|(_, held)| held.is_some()).map(|(call, _)| *call);
            for call in parked.chain(held) {
                let mut moved = Held::at_once(ErrorCode::NOT_COORDINATOR.into());
                moved.for_refusal =
                    entry.calls.get(&call).and_then(|held| held.as_ref()?.for_refusal.clone());
                moved.check(GROUP, turn, None, answer_to(turn, call).as_ref()).map_err(in_group(&id))?;
            }
        }
        Ok(())
    }

    fn end_transaction(&mut self, batch: &Batch) {
        let Some((marker, _)) = batch.marker() else { return };
        for entry in self.entries.values_mut() {
            if entry.offsets.end_transaction(batch.producer_id(), marker == Marker::Commit) {
                self.told = batch.next_offset();
            }
        }
    }

    pub(super) fn judge(&mut self, shard: &Shard<'_>, stored: &mut StoredGroups) -> Verdict {
        let turn = shard.turn;
        let asked = Vec::from_iter(turn.all().filter_map(|it| match it {
            Tapped::Request(_, request) => group_of(request).filter(|id| shard.holds(id)),
            _ => None,
        }));
        let written = Vec::from_iter(shard.added.iter().filter_map(records::read));
        for id in asked.iter().copied().chain(written.iter().map(|batch| &batch.group)) {
            self.entries.entry(id.clone()).or_default();
        }
        self.told = written.last().map_or(self.told, |batch| batch.end);
        let markers = Vec::from_iter(shard.added.iter().filter(|batch| batch.is_control()));
        // The model cannot tell in which order the coordinator took several inputs, nor what a command does.
        let is_exact = !turn.is_forced && asked.len() + usize::from(!markers.is_empty()) <= 1;
        let has_committed = shard.bounds.high_watermark != shard.before.high_watermark;
        if has_committed {
            stored.note_committed(shard.id, shard.bounds.high_watermark);
        }
        for (id, entry) in &mut self.entries {
            let own = Vec::from_iter(written.iter().filter(|batch| batch.group == *id));
            let is_stirred = asked.contains(&id) || !own.is_empty() || entry.is_just_loaded || turn.is_forced;
            let is_waiting = !entry.calls.is_empty() || shard.commits.iter().any(|it| *it.1.group_id == *id);
            if !(is_stirred || is_waiting || turn.is_timers || has_committed) {
                continue;
            }
            match entry.judge(shard, &self.rules, id, &own, self.told, stored) {
                Err(objection) if is_exact => return Err(in_group(id)(objection)),
                Err(_) => {
                    *entry =
                        Entry { group: None, offsets: std::mem::take(&mut entry.offsets), ..Entry::default() }
                }
                Ok(()) => {}
            }
        }
        markers.iter().for_each(|batch| self.end_transaction(batch));
        for (id, entry) in self.entries.iter().filter(|_| !shard.added.is_empty()) {
            let real = shard.broker.group(id).map(|group| group.offsets).unwrap_or_default();
            let real = Vec::from_iter(real.iter().map(|it| (&it.partition, it.offset.0)));
            let logged =
                Vec::from_iter(entry.offsets.committed.iter().map(|(partition, it)| (partition, it.offset)));
            must_have!(OFFSETS, format!("in group {id} the offsets"), real, logged);
        }
        let deadline = self.entries.values().filter_map(|entry| entry.timers.next_deadline()).min();
        turn.check_wakes_by(GROUP, deadline)
    }
}

impl Entry {
    fn apply(&mut self, content: &Content) {
        if let Content::Offsets(producer, records) = content {
            records
                .iter()
                .for_each(|(partition, value)| self.offsets.apply(*producer, partition, value.as_ref()));
        }
    }

    /// `written` has the turn's batches about this group.
    fn judge(
        &mut self,
        shard: &Shard<'_>,
        rules: &Rules,
        id: &Id,
        written: &[&Written],
        told: Offset,
        stored: &mut StoredGroups,
    ) -> Verdict {
        let turn = shard.turn;
        let batches =
            Vec::from_iter(written.iter().copied().filter(|it| matches!(it.content, Content::Membership(_))));
        let Some(mut group) = self.group.take() else {
            written.iter().for_each(|batch| self.apply(&batch.content));
            self.is_just_loaded = false;
            self.group = shard.broker.group(id).is_none().then(Group::default);
            return Ok(());
        };
        let is_due = turn.is_timers && self.timers.next_deadline().is_some_and(|due| due <= turn.now.mono);
        let is_asked =
            turn.all().any(|it| matches!(it, Tapped::Request(_, request) if group_of(request) == Some(id)));
        let may_have_changed =
            is_due || is_asked || self.is_just_loaded || turn.is_forced || !written.is_empty();
        let real = may_have_changed.then(|| shard.broker.group(id));
        let mut timers = std::mem::take(&mut self.timers);
        let mut step = Step {
            now: turn.now,
            image: shard.broker.image(),
            image_before: shard.image_before,
            rules,
            consumer_session: real
                .as_ref()
                .map_or_else(Default::default, |_| shard.settings().group(id).session_timeout()),
            assignment_interval: real
                .as_ref()
                .filter(|_| rules.behaviour.assigns_at_intervals)
                .map_or_else(Default::default, |_| shard.settings().group(id).assignment_interval()),
            can_write: shard.can_write,
            timers: &mut timers,
            new_id: real
                .as_ref()
                .and_then(|real| new_id(turn, real.as_ref(), &group.membership))
                .unwrap_or_default(),
            batches: &batches,
            writes: Vec::new(),
            answers: Vec::new(),
            flaw: None,
        };
        for (call, request) in
            shard.commits.iter().filter(|it| *it.1.group_id == *id && !self.calls.contains_key(&it.0))
        {
            let is_new = turn.all().any(|it| matches!(it, Tapped::Request(new, _) if new.id == *call));
            group.await_verification(*call, request, is_new);
        }
        self.take_inputs(shard, id, &mut group, &mut step);
        let judged = group.check_offsets(turn, &mut step, &self.offsets, written);
        written.iter().for_each(|batch| self.apply(&batch.content));
        judged?;
        group.check_cleanup(turn, &mut step, &self.offsets)?;

        let Step { writes, answers, flaw, .. } = step;
        must!(GROUP, flaw.is_none(), "{}", flaw.unwrap_or_default());
        if let Some(real) = &real {
            let outline = real.as_ref().map(|it| {
                let members = it.members.iter().map(|it| (it.id.as_str(), it.instance_id.as_deref()));
                (it.kind.as_str(), it.state.as_str(), it.generation, members.collect())
            });
            must_have!(GROUP, "the state", outline, group.membership.outline());
        }
        must!(GROUP, batches.len() == writes.len(), "writes {batches:?}, and must write {writes:?}");
        for (batch, membership) in batches.iter().zip(writes) {
            stored.insert(shard.id, shard.epoch, batch.end, membership);
        }
        for (call, when, answer) in answers {
            let mut held = match when {
                When::AtOnce => Held::at_once(answer),
                When::Committed => {
                    Held::until(answer, told..shard.bounds.end, turn.now.mono + rules.commit_timeout)
                }
            };
            let is_stable_fetch = |it: &Tapped| matches!(it, Tapped::Request(asked, Request::OffsetFetch(it)) if asked.id == call && it.require_stable);
            if turn.all().any(is_stable_fetch) {
                held.timed_out = ErrorCode::NOT_COORDINATOR;
            }
            let is_first_fetch = |it: &Tapped| matches!(it, Tapped::Request(asked, Request::OffsetFetch(_)) if asked.id == call && asked.version == 1);
            if turn.release().quirks().hides_offset_fetch_error && turn.all().any(is_first_fetch) {
                held.for_refusal = Some(Answer::Offsets(Vec::new()));
                if matches!(held.due, Answer::Code(_)) {
                    held.due = Answer::Offsets(Vec::new());
                }
            }
            self.calls.insert(call, Some(held));
        }
        for (call, held) in &self.calls {
            match (held, answer_to(turn, *call)) {
                (Some(held), given) => {
                    held.check(GROUP, turn, Some(shard.bounds.high_watermark), given.as_ref())?
                }
                (None, given) => {
                    must!(GROUP, given.is_none(), "answers {given:?} to a request that must wait")
                }
            }
        }
        self.calls.retain(|call, _| turn.reply_to(*call).is_none());
        (self.group, self.timers) = (Some(group), timers);
        Ok(())
    }

    fn take_inputs(&mut self, shard: &Shard<'_>, id: &Id, group: &mut Group, step: &mut Step<'_>) {
        if std::mem::take(&mut self.is_just_loaded) {
            match &mut group.membership {
                Membership::Classic(group) => group.resume(step),
                Membership::Consumer(group) => group.resume(step),
                Membership::Absent if self.offsets.partitions().is_empty() => {}
                absent => *absent = Membership::Classic(Classic::new(step.now.wall)),
            }
        }
        for tapped in shard.turn.all() {
            match tapped {
                Tapped::Request(call, request) if group_of(request) == Some(id) => {
                    if group.take(step, &self.offsets, call, request) {
                        self.calls.insert(call.id, None);
                    }
                }
                Tapped::Timers => {
                    while let Some(timer) = step.timers.pop_due(step.now.mono) {
                        group.membership.fire(step, timer);
                    }
                }
                Tapped::Received(..) => {}
                _ => continue,
            }
            if let Membership::Classic(group) = &mut group.membership {
                group.settle(step, shard.bounds.high_watermark, matches!(tapped, Tapped::Timers));
            }
        }
        // Another group's write can move the high watermark too.
        if let Membership::Classic(group) = &mut group.membership {
            group.settle(step, shard.bounds.high_watermark, false);
        }
    }
}

fn answer_to(turn: &Turn<'_>, call: CallId) -> Option<Answer> {
    Answer::of(turn.reply_to(call)??)
}

/// The id that the coordinator has made up in this turn, if any.
fn new_id(turn: &Turn<'_>, real: Option<&GroupSummary>, before: &Membership) -> Option<Id> {
    let offered = turn.all().find_map(|it| match it {
        Tapped::Replied(_, Some(Response::JoinGroup(it)))
            if it.error_code == ErrorCode::MEMBER_ID_REQUIRED.0 =>
        {
            Some(it.member_id.clone())
        }
        _ => None,
    });
    let known = before.outline().map(|outline| outline.3).unwrap_or_default();
    let is_new = |id: &&String| known.iter().all(|member| member.0 != id.as_str());
    offered.or_else(|| real?.members.iter().map(|member| &member.id).find(is_new).map(|id| text(id.as_str())))
}

fn in_group(id: &Id) -> impl Fn(Objection) -> Objection {
    move |objection| Objection { deed: format!("{}, in group {id}", objection.deed), ..objection }
}
