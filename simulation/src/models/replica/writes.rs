//! What a Produce must be answered, in the order of Kafka's checks (KIP-98, KIP-890).

use std::time::Duration;

use bytes::Bytes;
use mootlog_base::{ErrorCode, Offset, PartitionId, RarePath, TopicName};
use mootlog_broker::LogAccess;
use mootlog_metadata::MetadataImage;
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::{ProduceRequest, Request, Response};
use mootlog_protocol::{Call, CallId};
use mootlog_storage::{Batch, LogConfig};
use mootlog_world::Tapped;

use super::batches::{check_stored, flaw, is_malformed};
use super::markers::{check_coordinators_markers, check_marker};
use super::parked::{Awaited, Parked};
use super::verifications::Verifications;
use super::{Replica, Replicas};
use crate::models::log::Admission;
use crate::models::{Turn, Verdict, about, must};

pub(super) const PRODUCE: &str = "produce-answer";

#[derive(Debug, Default)]
pub(super) struct Writes {
    /// Those that have been neither written nor refused.
    open: Vec<Write>,
    /// The batch that this turn has taken, as it was sent.
    appended: Option<(PartitionId, Batch)>,
    verifications: Verifications,
}

#[derive(Debug)]
struct Write {
    call: CallId,
    partition: PartitionId,
    batch: Batch,
    acks: i16,
    timeout: Duration,
    /// Whether the coordinator must be asked first, and whether a marker of its producer has been written since.
    needs_coordinator: bool,
    is_overtaken: bool,
}

impl Writes {
    /// Judges each write that the turn concludes, by the replicas as they were before it.
    pub(super) fn take_requests(
        &mut self,
        turn: &Turn<'_>,
        image: &MetadataImage,
        replicas: &Replicas,
        parked: &mut Parked,
    ) -> Verdict {
        let mut arrived = None;
        for tapped in turn.all() {
            match tapped {
                Tapped::Request(call, Request::Produce(request)) => {
                    self.take_produce(turn, call, request, image, replicas);
                    arrived = Some(call.id);
                }
                Tapped::Request(call, Request::WriteTxnMarkers(request)) => {
                    check_marker(turn, call.id, request, image, replicas)?
                }
                _ => {}
            }
        }
        let mut is_first = true;
        for write in std::mem::take(&mut self.open) {
            let Some(given) = write.outcome(turn, parked) else {
                self.open.push(write);
                continue;
            };
            let is_at_once = arrived == Some(write.call);
            let is_unverified = write.needs_coordinator && is_at_once && given == Admission::Append;
            must!(
                PRODUCE,
                !is_unverified,
                "takes the first write of a transaction without asking the coordinator"
            );
            if std::mem::take(&mut is_first) {
                self.judge(turn, &write, given, replicas.get(&write.partition))
                    .map_err(about(write.partition))?;
                self.appended = (given == Admission::Append).then_some((write.partition, write.batch));
            }
        }
        Ok(())
    }

    fn take_produce(
        &mut self,
        turn: &Turn<'_>,
        call: &Call,
        request: &ProduceRequest,
        image: &MetadataImage,
        replicas: &Replicas,
    ) {
        let [entry] = &request.topics[..] else { return };
        let (Ok(topic), [(index, Some(records))]) = (entry.topic.find(image), &entry.partitions[..]) else {
            return;
        };
        let (partition, Ok(batch)) =
            (PartitionId::new(topic.id(), *index), Batch::parse(Bytes::copy_from_slice(records)))
        else {
            return;
        };
        if TopicName::is_internal(topic.name())
            || image.partition(partition).is_none()
            || request.room < u64::MAX
        {
            return;
        }
        let is_open = |it: &Replica| it.log.is_unknown || it.log.producers.has_open_transaction(&batch);
        let is_first = batch.is_transactional() && !replicas.get(&partition).is_some_and(is_open);
        if let Some((replica, config)) = replicas.get(&partition).zip(config_of(turn, partition))
            && batch.is_transactional()
        {
            let is_plain = replica.log.is_predictable(turn)
                && turn.has_plain_time()
                && !is_malformed(&batch)
                && request.transactional_id.is_some();
            self.verifications.take(
                (partition, replica),
                &batch,
                call.version >= 12 && !turn.release().quirks().takes_any_first_sequence,
                (is_plain, config.producer_id_expiration),
            );
        }
        let verifies = || {
            let settings = turn.world.config().settings.view(turn.node, image);
            call.version >= 12
                || (turn.behaviour().verifies_writes
                    && settings.get(keys::TRANSACTION_PARTITION_VERIFICATION))
        };
        let (acks, timeout, needs_coordinator) = (request.acks, request.timeout, is_first && verifies());
        if !batch.is_transactional() || replicas.get(&partition).is_some_and(|it| !it.log.is_unknown) {
            self.open.push(Write {
                call: call.id,
                partition,
                batch,
                acks,
                timeout,
                needs_coordinator,
                is_overtaken: false,
            });
        }
    }

    fn judge(&self, turn: &Turn<'_>, write: &Write, given: Admission, replica: Option<&Replica>) -> Verdict {
        let (batch, config) = (&write.batch, config_of(turn, write.partition));
        let admission = replica.filter(|it| it.leader().is_some()).map(|it| it.log.producers.admit(batch));
        let due = match (refusal(replica, write.acks == -1), admission) {
            (_, Some(Admission::Refuse(code @ ErrorCode::INVALID_PRODUCER_EPOCH)))
                if batch.is_transactional() =>
            {
                Admission::Refuse(code)
            }
            (Some(code), _) => Admission::Refuse(code),
            (None, admission) => match config.and_then(|config| flaw(batch, config, turn.now.wall)) {
                Some(code) => Admission::Refuse(code),
                None => admission.unwrap_or(Admission::Append),
            },
        };
        let Some(replica) = replica.filter(|it| it.log.is_predictable(turn)) else { return Ok(()) };
        let is_stale = write.is_overtaken && !replica.log.producers.has_open_transaction(batch);
        let is_barred = self.verifications.bars(write.partition, replica, batch);
        let may_be_barred = is_barred != Some(false);
        let is_right = match given {
            Admission::Append => due == given && !is_stale && is_barred != Some(true),
            Admission::Retry(offset) => match due {
                Admission::Retry(original) if offset == Offset::NONE => original < replica.log.bounds.start,
                Admission::Refuse(_) | Admission::Retry(_) if replica.log.producers.may_remember(batch) => {
                    true
                }
                // A leader that had forgotten the producer may have set its sequence back to just before the original.
                Admission::Append if offset != Offset::NONE => {
                    replica.log.batches_from(offset).first().is_some_and(|stored| {
                        stored.base_offset() == offset && replica.log.producers.may_remember_as(batch, stored)
                    })
                }
                _ => due == given || (write.needs_coordinator && offset == Offset::NONE),
            },
            // Under acks=0 a refusal is a closed connection, which names no error.
            Admission::Refuse(ErrorCode::NONE) => due != Admission::Append || may_be_barred,
            Admission::Refuse(code) => {
                due == given
                    || (write.needs_coordinator && code != ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
                    || is_malformed(batch)
                    || (code == ErrorCode::NOT_ENOUGH_REPLICAS
                        && write.acks == -1
                        && turn.rare_paths.contains(&RarePath::RetriableProduceError))
                    || (code == ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER && may_be_barred)
                    || (matches!(code, ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE)
                        && config.is_some_and(|it| it.compression.is_some()))
            }
        };
        must!(
            PRODUCE,
            is_right,
            "decides {given:?} for {:?} under acks={}, and must decide {due:?}",
            batch.header(),
            write.acks
        );
        Ok(())
    }

    /// Looks at the batches that the turn has written.
    pub(super) fn check_written(
        &mut self,
        turn: &Turn<'_>,
        image: &MetadataImage,
        replicas: &Replicas,
    ) -> Verdict {
        if let Some((id, sent)) = self.appended.take()
            && let Some((stored, config)) =
                replicas.get(&id).and_then(|it| it.added().first()).zip(config_of(turn, id))
        {
            check_stored(&sent, stored, config, turn.now.wall).map_err(about(id))?;
        }
        for (id, replica) in replicas.iter().filter(|(_, it)| it.log.bounds.end > it.before.end) {
            for batch in replica.added().iter().filter(|batch| batch.is_transactional()) {
                let overtaken = self
                    .open
                    .iter_mut()
                    .filter(|it| (it.partition, it.batch.producer_id()) == (*id, batch.producer_id()));
                overtaken.for_each(|write| write.is_overtaken |= batch.is_control());
            }
        }
        self.verifications.take_written(replicas);
        check_coordinators_markers(turn, image, replicas)
    }
}

impl Write {
    /// What the turn has made of it, if anything. One that must wait for its followers is parked.
    fn outcome(&self, turn: &Turn<'_>, parked: &mut Parked) -> Option<Admission> {
        let stored = turn.all().find_map(|it| match it {
            Tapped::Accessed(LogAccess::Stored(connection, write)) if *connection == self.call.connection => {
                Some(write)
            }
            _ => None,
        });
        let Some(stored) = stored else {
            // A broker reports no retry whose original it has deleted.
            let of_deleted = Admission::Retry(Offset::NONE);
            return match turn.reply_to(self.call) {
                Some(Some(Response::Produce(response))) => {
                    match ErrorCode(response.responses[0].partition_responses[0].error_code) {
                        ErrorCode::NONE | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND => Some(of_deleted),
                        code => Some(Admission::Refuse(code)),
                    }
                }
                Some(_) => Some(Admission::Refuse(ErrorCode::NONE)),
                None => (!self.needs_coordinator).then_some(of_deleted),
            };
        };
        let offsets = stored.span.offsets.clone();
        if self.acks == -1 {
            parked.park(
                self.call,
                self.partition,
                turn.now.mono + self.timeout,
                Awaited::Commit(offsets.clone()),
            );
        }
        Some(if stored.deduplicated { Admission::Retry(offsets.start) } else { Admission::Append })
    }
}

fn config_of<'a>(turn: &Turn<'a>, id: PartitionId) -> Option<&'a LogConfig> {
    Some(turn.world.broker(turn.node)?.replicas().partition(id)?.log().config())
}

/// Why a replica can take no write now.
pub(super) fn refusal(replica: Option<&Replica>, needs_min_isr: bool) -> Option<ErrorCode> {
    let Some((replica, leader)) = replica.and_then(|it| Some((it, it.leader()?))) else {
        return Some(ErrorCode::NOT_LEADER_OR_FOLLOWER);
    };
    (needs_min_isr && leader.isr.len() < replica.min_isr()).then_some(ErrorCode::NOT_ENOUGH_REPLICAS)
}
