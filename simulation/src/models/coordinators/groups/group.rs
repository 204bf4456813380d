//! One group's turn: the model takes its requests and timers, and then judges what the coordinator has written.

use std::collections::BTreeSet;

use kafka_protocol::messages::{OffsetCommitRequest, TxnOffsetCommitRequest};
use mootlog_base::{ErrorCode, ProducerId, TopicPartition};
use mootlog_protocol::wire::Request;
use mootlog_protocol::{Call, CallId};

use super::answers::{Answer, Sender};
use super::classic::Classic;
use super::membership::Membership;
use super::offsets::{Offsets, exists};
use super::records::{Content, Written};
use super::step::Step;
use super::{GROUP, OFFSETS};
use crate::models::turn::Duty;
use crate::models::{Turn, Verdict, must};

/// A record of an offset, or its tombstone, with the producer whose transaction it is in.
type OffsetRecord = (Option<ProducerId>, TopicPartition, Option<i64>);

/// The errors that only a group's members give rise to. The transaction coordinator has others.
const OF_MEMBERSHIP: [ErrorCode; 3] =
    [ErrorCode::ILLEGAL_GENERATION, ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::FENCED_INSTANCE_ID];

#[derive(Debug, Default)]
pub(super) struct Group {
    pub(super) membership: Membership,
    /// The records of offsets that this turn must write.
    due: Vec<OffsetRecord>,
    verifying: Vec<Verifying>,
    cleanup: Duty,
}

/// A TxnOffsetCommit that waits for the transaction coordinator.
#[derive(Debug)]
struct Verifying {
    call: CallId,
    request: TxnOffsetCommitRequest,
    /// What the group would have said to it, at any time since it came.
    verdicts: Vec<Result<(), ErrorCode>>,
    /// Whether it or a repeat of it has been written.
    may_be_written: bool,
}

impl Verifying {
    fn records(&self) -> impl Iterator<Item = OffsetRecord> {
        let producer = Some(ProducerId(self.request.producer_id.0));
        self.request.topics.iter().flat_map(move |topic| {
            let named = |index| TopicPartition::new(topic.name.as_str(), index);
            topic
                .partitions
                .iter()
                .map(move |it| (producer, named(it.partition_index), Some(it.committed_offset)))
        })
    }
}

impl Group {
    pub(super) fn new(membership: Membership) -> Self {
        Self { membership, ..Self::default() }
    }

    /// Notes a TxnOffsetCommit, unless it is known. Of one that is not new, the model may have missed anything.
    pub(super) fn await_verification(
        &mut self,
        call: CallId,
        request: &TxnOffsetCommitRequest,
        is_new: bool,
    ) {
        if self.verifying.iter().all(|it| it.call != call) {
            let verdicts = OF_MEMBERSHIP.into_iter().filter(|_| !is_new).map(Err).collect();
            self.verifying.push(Verifying {
                call,
                request: request.clone(),
                verdicts,
                may_be_written: !is_new,
            });
        }
    }

    /// Returns whether the model will say when the request is answered, and how.
    pub(super) fn take(
        &mut self,
        step: &mut Step<'_>,
        offsets: &Offsets,
        call: &Call,
        request: &Request,
    ) -> bool {
        let membership = &mut self.membership;
        let at_once = |step: &mut Step<'_>, code: Option<ErrorCode>| {
            code.into_iter().for_each(|code| step.answer(call.id, code));
            true
        };
        let answer = match request {
            Request::JoinGroup(request) => {
                let refusal = membership.join(step, call, request).err();
                return at_once(step, refusal);
            }
            Request::SyncGroup(request) => {
                let refusal = membership.sync(step, call, request).err();
                return at_once(step, refusal);
            }
            Request::Heartbeat(it) => {
                let sender = Sender {
                    id: &it.member_id,
                    instance: it.group_instance_id.as_ref(),
                    generation: it.generation_id,
                };
                let code = membership.heartbeat(step, sender).err().unwrap_or_default();
                return at_once(step, Some(code));
            }
            Request::LeaveGroup(request) => membership.leave(step, call, request),
            Request::ConsumerGroupHeartbeat(_) if !step.image.rules().has_consumer_protocol => {
                return at_once(step, Some(ErrorCode::UNSUPPORTED_VERSION));
            }
            Request::ConsumerGroupHeartbeat(request) => membership.consumer_heartbeat(step, call, request),
            Request::OffsetCommit(request) => match self.commit(step, call, request) {
                Some(answer) => Ok(answer),
                None => return at_once(step, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)),
            },
            Request::OffsetFetch(request) => offsets.fetch(step.image, membership, request),
            Request::OffsetDelete(request) => {
                offsets.delete(step.image, membership, request).and_then(|(answer, partitions)| {
                    // The older coordinator also deletes a group that this leaves unused.
                    let is_bare = self.membership.is_empty() && offsets.partitions() == partitions;
                    let was_pending = partitions.iter().any(|it| offsets.is_pending(it));
                    match is_bare && !was_pending && answer.has_success() && !step.rules.is_new {
                        true => self.delete(step, offsets),
                        false => self.delete_offsets(step, partitions),
                    }
                    .map(|()| answer)
                })
            }
            Request::DeleteGroups(_) => self.delete(step, offsets).map(|()| ErrorCode::NONE.into()),
            // The older coordinator creates the group before it asks about the transaction.
            Request::TxnOffsetCommit(it) if !step.rules.is_new => {
                let mut named = it.topics.iter().flat_map(|topic| {
                    topic
                        .partitions
                        .iter()
                        .map(|it| TopicPartition::new(topic.name.as_str(), it.partition_index))
                });
                if named.any(|partition| exists(step.image, &partition)) {
                    self.create(step);
                }
                return false;
            }
            _ => return false,
        };
        match (request, answer.unwrap_or_else(Answer::from)) {
            (Request::OffsetDelete(_) | Request::DeleteGroups(_), answer) if !step.rules.is_new => {
                step.answer(call.id, answer)
            }
            (_, answer) => step.answer_once_committed(call.id, answer),
        }
        true
    }

    /// Returns nothing if none of its partitions exists.
    fn commit(&mut self, step: &mut Step<'_>, call: &Call, request: &OffsetCommitRequest) -> Option<Answer> {
        let named = Vec::from_iter(request.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| {
                let partition = TopicPartition::new(topic.name.as_str(), it.partition_index);
                let code = match it.committed_metadata.as_ref().map_or(0, |text| text.len()) {
                    _ if !exists(step.image, &partition) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                    length if length > step.rules.metadata_length => ErrorCode::OFFSET_METADATA_TOO_LARGE,
                    _ => ErrorCode::NONE,
                };
                (code, (None, partition, Some(it.committed_offset)))
            })
        }));
        named.iter().find(|it| it.0 != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let (instance, generation) =
            (request.group_instance_id.as_ref(), request.generation_id_or_member_epoch);
        let sender = Sender { id: &request.member_id, instance, generation };
        // The older coordinator words its refusals as for version 8.
        let version = if step.rules.is_new { call.version } else { call.version.min(8) };
        let fitting = named.iter().filter(|it| it.0 == ErrorCode::NONE).map(|it| it.1.1.clone());
        let stored = self.membership.check_commit(step, sender, Some(version), fitting).and_then(|()| {
            if let Membership::Classic(group) = &self.membership {
                group.restart_session(step, sender.id);
            }
            for (_, record) in named.iter().filter(|it| it.0 == ErrorCode::NONE) {
                step.check_writable()?;
                self.due.push(record.clone());
            }
            self.create(step);
            Ok(())
        });
        let of_group = |own| stored.err().filter(|_| own != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        Some(Answer::each(named.iter().map(|it| of_group(it.0).unwrap_or(it.0))))
    }

    /// A group that only has offsets has no record of its own.
    fn create(&mut self, step: &Step<'_>) {
        if matches!(self.membership, Membership::Absent) {
            self.membership = Membership::Classic(Classic::new(step.now.wall));
        }
    }

    fn delete_offsets(
        &mut self,
        step: &Step<'_>,
        partitions: BTreeSet<TopicPartition>,
    ) -> Result<(), ErrorCode> {
        for partition in partitions {
            step.check_writable()?;
            self.due.push((None, partition, None));
        }
        Ok(())
    }

    fn delete(&mut self, step: &mut Step<'_>, offsets: &Offsets) -> Result<(), ErrorCode> {
        if matches!(self.membership, Membership::Absent) {
            return Err(ErrorCode::GROUP_ID_NOT_FOUND);
        } else if !self.membership.is_empty() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        self.delete_offsets(step, offsets.partitions())?;
        self.membership = step.store(Membership::Absent).map(|_| Membership::Absent)?;
        *step.timers = Default::default();
        Ok(())
    }

    /// Judges the offsets that the turn has written, by those from before it.
    pub(super) fn check_offsets(
        &mut self,
        turn: &Turn<'_>,
        step: &mut Step<'_>,
        offsets: &Offsets,
        written: &[&Written],
    ) -> Verdict {
        for it in &mut self.verifying {
            let (id, instance) = (&it.request.member_id, it.request.group_instance_id.as_ref());
            let sender = Sender { id, instance, generation: it.request.generation_id_or_member_epoch };
            let verdict = self.membership.check_commit(step, sender, None, it.records().map(|it| it.1));
            it.verdicts.push(verdict);
        }
        for batch in written {
            let Content::Offsets(producer, records) = &batch.content else { continue };
            let records = Vec::from_iter(
                records.iter().map(|it| (*producer, it.0.clone(), it.1.as_ref().map(|it| it.offset))),
            );
            if producer.is_some() {
                self.take_verified(step, &records)?;
                continue;
            }
            for record in records {
                let place = self.due.iter().position(|due| *due == record);
                let has_lapsed = || {
                    let ids = [step.image_before, step.image]
                        .map(|it| it.topic_named(&record.1.topic).map(|it| it.id()));
                    !turn.has_plain_time()
                        || offsets.lapsed(step, &self.membership).contains(&record.1)
                        || offsets.belongs_to_replaced_topic(&record.1, ids)
                };
                must!(
                    OFFSETS,
                    place.is_some() || (record.2.is_none() && has_lapsed()),
                    "writes {record:?} without cause"
                );
                place.into_iter().for_each(|place| _ = self.due.remove(place));
            }
        }
        must!(OFFSETS, self.due.is_empty(), "does not write {:?}", self.due);
        for it in std::mem::take(&mut self.verifying) {
            let Some(given) = turn.reply_to(it.call) else {
                self.verifying.push(it);
                continue;
            };
            let is_right = match given.and_then(Answer::of) {
                Some(Answer::Code(ErrorCode::NONE)) => it.may_be_written,
                Some(Answer::Code(code)) if OF_MEMBERSHIP.contains(&code) => it.verdicts.contains(&Err(code)),
                _ => true,
            };
            must!(
                OFFSETS,
                is_right,
                "answers {given:?} to a TxnOffsetCommit, and must answer {:?}",
                it.verdicts.last()
            );
        }
        Ok(())
    }

    fn take_verified(&mut self, step: &mut Step<'_>, records: &[OffsetRecord]) -> Verdict {
        let is_it = |it: &Verifying| {
            let known = it.records().filter(|record| exists(step.image, &record.1));
            it.verdicts.last() == Some(&Ok(())) && known.eq(records.iter().cloned())
        };
        let places = Vec::from_iter((0..self.verifying.len()).filter(|place| is_it(&self.verifying[*place])));
        must!(OFFSETS, !places.is_empty(), "writes {records:?}, which no member has a right to commit");
        match places[..] {
            [place] if self.verifying[place].records().count() == records.len() => {
                step.answer_once_committed(self.verifying.remove(place).call, ErrorCode::NONE);
            }
            _ => places.iter().for_each(|place| self.verifying[*place].may_be_written = true),
        }
        self.create(step);
        Ok(())
    }

    fn has_no_members(&self) -> bool {
        match &self.membership {
            Membership::Absent => false,
            Membership::Classic(group) => self.membership.is_empty() && group.pending.is_empty(),
            Membership::Consumer(group) => group.members.is_empty(),
        }
    }

    /// A group with no members and no offsets goes at the next check, and so do offsets that have lapsed.
    pub(super) fn check_cleanup(
        &mut self,
        turn: &Turn<'_>,
        step: &mut Step<'_>,
        offsets: &Offsets,
    ) -> Verdict {
        let is_unused = offsets.partitions().is_empty() && self.has_no_members();
        let next = step.batches.get(step.writes.len()).map(|batch| &batch.content);
        // The older coordinator also looks when a topic is deleted, and then spares no pending member.
        let is_bare = offsets.partitions().is_empty() && self.membership.is_empty();
        let has_news = !step.rules.is_new && turn.received().is_some();
        if (is_unused && turn.is_timers || is_bare && has_news)
            && matches!(next, Some(Content::Membership(None)))
        {
            _ = self.delete(step, offsets);
            self.cleanup = Duty::default();
            return Ok(());
        }
        let is_due = step.can_write
            && turn.has_plain_time()
            && (is_unused || !offsets.lapsed(step, &self.membership).is_empty());
        // The wall clock may be set back between two checks, and hide for one of them what has expired.
        let is_overdue = self.cleanup.is_overdue(is_due, step.rules.retention_check * 2, turn);
        must!(
            GROUP,
            !is_overdue,
            "keeps a group that is unused, or {:?}",
            offsets.lapsed(step, &self.membership)
        );
        Ok(())
    }
}
