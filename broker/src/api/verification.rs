//! A leader's part in beginning a transaction (KIP-890).
//!
//! A record in a partition that the coordinator does not count in would get no marker, and hold back every
//! `read_committed` consumer for good. So a transaction's first write to a partition waits until the coordinator
//! has confirmed or added that partition. The log's guard then shows that no marker slipped in meanwhile.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::TxnOffsetCommitRequest;
use mootlog_base::{
    ApiError, Bug, ErrorCode, Mark, MonoTime, NodeId, PartitionId, Rng, Timers, TopicName, TopicPartition,
};
use mootlog_coordinator::group::GroupCoordinator;
use mootlog_coordinator::partition_for;
use mootlog_coordinator::transaction::{
    Enlistment, Producer, Protocol, REQUEST_TIMEOUT, RequestId, TxnMessage,
};
use mootlog_protocol::Call;
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::ProduceRequest;
use mootlog_storage::VerificationGuard;

use super::produce::Admitted;
use crate::api::Services;

/// As in Kafka, a busy coordinator is asked again at this interval, and for this long, before the client is told.
const ADD_BACKOFF: Duration = Duration::from_millis(20);
const ADD_PATIENCE: Duration = Duration::from_millis(100);
/// Offsets are written without sequence numbers.
const NO_SEQUENCE: i32 = -1;

/// For each partition with a transactional write, its guard or why it is refused. A partition in which the
/// transaction is already open needs no guard.
pub(super) type Clearances = BTreeMap<PartitionId, Result<Option<VerificationGuard>, ApiError>>;

/// The writes that wait for a transaction coordinator.
#[derive(Debug)]
pub(crate) struct Verifications {
    waiting: BTreeMap<RequestId, Verification>,
    /// When each gives up waiting for its answer, or asks again.
    timers: Timers<RequestId>,
    last_request: RequestId,
}

#[derive(Debug)]
struct Verification {
    call: Call,
    write: Write,
    clearances: Clearances,
    enlistment: Enlistment,
    /// The ids of the enlistment's partitions.
    asked: Vec<PartitionId>,
    began: MonoTime,
    /// The coordinator whose answer is awaited. There is none between two attempts.
    coordinator: Option<NodeId>,
}

#[derive(Debug)]
enum Write {
    Records(Admitted),
    Offsets(TxnOffsetCommitRequest),
}

impl Verifications {
    pub(crate) fn new(rng: &mut Rng) -> Self {
        Self { waiting: BTreeMap::new(), timers: Timers::default(), last_request: RequestId::first(rng) }
    }

    pub(crate) fn next_deadline(&self) -> Option<MonoTime> {
        self.timers.next_deadline()
    }

    fn take(&mut self, request: RequestId) -> Option<Verification> {
        self.timers.cancel(&request);
        self.waiting.remove(&request)
    }
}

impl Services {
    /// Produce. Its transactional batches may have to wait for their coordinator.
    pub(super) fn verify_and_produce(
        &mut self,
        groups: &mut GroupCoordinator,
        call: Call,
        request: ProduceRequest,
    ) {
        let id = request.transactional_id.clone();
        let request = self.admit(&call, request);
        let Some((id, producer)) = id.zip(request.producer) else {
            return self.produce(&call, request, &Clearances::new());
        };
        let (id, protocol) =
            (id.as_str().into(), if call.version >= 12 { Protocol::V2 } else { Protocol::V1 });
        let clearances = (request.transactional())
            .map(|(id, header)| {
                let own = Producer { id: header.producer_id(), epoch: header.producer_epoch() };
                (id, self.guard(id, own, header.base_sequence(), protocol))
            })
            .collect();
        let enlistment = Enlistment { id, producer, partitions: Vec::new(), protocol };
        self.verify(groups, call, Write::Records(request), clearances, enlistment);
    }

    pub(super) fn txn_offset_commit(
        &mut self,
        groups: &mut GroupCoordinator,
        call: Call,
        request: TxnOffsetCommitRequest,
    ) {
        let shard = match groups.txn_offsets_partition(self.controller.image(), &request) {
            Ok(shard) => shard,
            Err(error) => return groups.txn_offset_commit(self, &call, request, Err(error)),
        };
        groups.expect_txn_offsets(self, &request.group_id);
        let protocol = if call.version >= 5 { Protocol::V2 } else { Protocol::V1 };
        let producer = Producer::new(request.producer_id, request.producer_epoch);
        let clearances = Clearances::from([(shard, self.guard(shard, producer, NO_SEQUENCE, protocol))]);
        let id = request.transactional_id.as_str().into();
        let enlistment = Enlistment { id, producer, partitions: Vec::new(), protocol };
        self.verify(groups, call, Write::Offsets(request), clearances, enlistment);
    }

    /// Asks the coordinator about the partitions that have a guard, if there are any, and then writes.
    fn verify(
        &mut self,
        groups: &mut GroupCoordinator,
        call: Call,
        write: Write,
        clearances: Clearances,
        mut enlistment: Enlistment,
    ) {
        let guarded = clearances.iter().filter(|(_, clearance)| matches!(clearance, Ok(Some(_))));
        let asked: Vec<_> = guarded.map(|(id, _)| *id).collect();
        for replica in asked.iter().filter_map(|id| self.replicas.partition(*id)) {
            enlistment.partitions.push(TopicPartition::new(replica.topic().clone(), replica.id().index));
        }
        let can_verify = match write {
            Write::Records(_) => self.behaviour().verifies_writes,
            Write::Offsets(_) => self.behaviour().verifies_offset_commits,
        };
        let needless = asked.is_empty()
            || (enlistment.protocol == Protocol::V1
                && !(can_verify && self.view().get(keys::TRANSACTION_PARTITION_VERIFICATION)))
            || self.probes.planted(Bug::SkipVerification);
        let began = self.now.mono;
        let verification =
            Verification { call, write, clearances, enlistment, asked, began, coordinator: None };
        if needless {
            self.write_verified(groups, verification)
        } else {
            self.ask_coordinator(groups, verification)
        }
    }

    fn ask_coordinator(&mut self, groups: &mut GroupCoordinator, mut verification: Verification) {
        verification.coordinator = self.transaction_coordinator(&verification.enlistment.id);
        let Some(coordinator) = verification.coordinator else {
            return self.conclude(
                groups,
                verification,
                std::iter::repeat(ErrorCode::COORDINATOR_NOT_AVAILABLE),
            );
        };
        let enlistment = verification.enlistment.clone();
        let request = self.park_verification(verification, REQUEST_TIMEOUT);
        self.send_txn(coordinator, TxnMessage::Enlist { request, enlistment });
    }

    /// Takes a coordinator's [`TxnMessage::Enlisted`].
    pub(crate) fn enlisted(
        &mut self,
        groups: &mut GroupCoordinator,
        request: RequestId,
        results: Vec<ErrorCode>,
    ) {
        let Some(mut verification) = self.verifications.take(request) else { return };
        // The markers of the producer's last transaction are usually just about to finish.
        if verification.enlistment.protocol == Protocol::V2
            && results.contains(&ErrorCode::CONCURRENT_TRANSACTIONS)
            && self.now.mono - verification.began < ADD_PATIENCE
        {
            self.probes.mark(Mark::ImplicitAddRetried);
            verification.coordinator = None;
            self.park_verification(verification, ADD_BACKOFF);
            return;
        }
        self.conclude(groups, verification, results);
    }

    pub(crate) fn fire_verification_timers(&mut self, groups: &mut GroupCoordinator) {
        while let Some(request) = self.verifications.timers.pop_due(self.now.mono) {
            match self.verifications.take(request) {
                Some(verification) if verification.coordinator.is_none() => {
                    self.ask_coordinator(groups, verification)
                }
                Some(verification) => {
                    self.conclude(groups, verification, std::iter::repeat(ErrorCode::NETWORK_EXCEPTION))
                }
                None => {}
            }
        }
    }

    /// Stops waiting for coordinators that have been replaced, and for `unreachable`.
    pub(crate) fn abandon_verifications(
        &mut self,
        groups: &mut GroupCoordinator,
        unreachable: Option<NodeId>,
    ) {
        let lost =
            self.verifications.waiting.iter().filter(|(_, Verification { coordinator, enlistment, .. })| {
                coordinator.is_some()
                    && (*coordinator == unreachable
                        || *coordinator != self.transaction_coordinator(&enlistment.id))
            });
        for request in lost.map(|(request, _)| *request).collect::<Vec<_>>() {
            if let Some(verification) = self.verifications.take(request) {
                self.conclude(groups, verification, std::iter::repeat(ErrorCode::NETWORK_EXCEPTION));
            }
        }
    }

    fn conclude(
        &mut self,
        groups: &mut GroupCoordinator,
        mut verification: Verification,
        results: impl IntoIterator<Item = ErrorCode>,
    ) {
        for (id, result) in verification.asked.iter().zip(results).filter(|(_, result)| result.is_error()) {
            self.probes.mark(Mark::VerificationFailed);
            let error = match verification.write {
                Write::Records(_) => produce_error(result, verification.call.version),
                Write::Offsets(_) => result.into(),
            };
            verification.clearances.insert(*id, Err(error));
        }
        self.write_verified(groups, verification);
    }

    fn write_verified(&mut self, groups: &mut GroupCoordinator, verification: Verification) {
        let Verification { call, write, mut clearances, enlistment, .. } = verification;
        match write {
            Write::Records(request) => self.produce(&call, request, &clearances),
            Write::Offsets(request) => {
                let (shard, clearance) = clearances.pop_first().expect("offsets go to one partition");
                // The group coordinator's append takes no guard, so we look whether ours is still in place.
                let verified = clearance.and_then(|guard| {
                    let current = self.guard(shard, enlistment.producer, NO_SEQUENCE, enlistment.protocol)?;
                    if current.is_none() || current == guard {
                        Ok(())
                    } else {
                        Err(ErrorCode::INVALID_TXN_STATE.into())
                    }
                });
                let verified = verified.map_err(|error| offsets_error(error.code, call.version));
                groups.txn_offset_commit(self, &call, request, verified);
            }
        }
    }

    fn guard(
        &mut self,
        id: PartitionId,
        producer: Producer,
        sequence: i32,
        protocol: Protocol,
    ) -> Result<Option<VerificationGuard>, ApiError> {
        let starts_at_zero = protocol == Protocol::V2 && !self.quirks().takes_any_first_sequence;
        self.replicas.begin_verification(
            id,
            (producer.id, producer.epoch),
            sequence,
            starts_at_zero,
            self.now,
        )
    }

    fn transaction_coordinator(&self, id: &str) -> Option<NodeId> {
        let image = self.controller.image();
        image.partition(partition_for(image, TopicName::TRANSACTION_STATE, id)?)?.leader
    }

    fn park_verification(&mut self, verification: Verification, wait: Duration) -> RequestId {
        let request = self.verifications.last_request.advance();
        self.verifications.waiting.insert(request, verification);
        self.verifications.timers.set(request, self.now.mono + wait);
        request
    }
}

/// A coordinator's refusal, as a Produce of this version can say it.
fn produce_error(error: ErrorCode, version: i16) -> ApiError {
    // Every client retries this code, and none looks for a new leader because of it.
    let try_again =
        || ErrorCode::NOT_ENOUGH_REPLICAS.because(format!("the transaction cannot be verified now: {error}"));
    let not_added = "the partition was not added to the transaction";
    match error {
        ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH.into(),
        ErrorCode::TRANSACTION_ABORTABLE if version < 11 => ErrorCode::INVALID_TXN_STATE.because(not_added),
        ErrorCode::TRANSACTION_ABORTABLE => error.because(not_added),
        ErrorCode::CONCURRENT_TRANSACTIONS if version < 12 => try_again(),
        ErrorCode::NETWORK_EXCEPTION
        | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
        | ErrorCode::COORDINATOR_NOT_AVAILABLE
        | ErrorCode::NOT_COORDINATOR => try_again(),
        _ => error.into(),
    }
}

/// A coordinator's or the log's refusal, as a TxnOffsetCommit of this version can say it.
fn offsets_error(error: ErrorCode, version: i16) -> ErrorCode {
    match error {
        ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH,
        ErrorCode::TRANSACTION_ABORTABLE if version < 4 => ErrorCode::INVALID_TXN_STATE,
        // Old clients take a loading coordinator for a fatal error (KAFKA-7296).
        ErrorCode::NETWORK_EXCEPTION | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS if version < 2 => {
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        }
        ErrorCode::NETWORK_EXCEPTION => ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => ErrorCode::COORDINATOR_NOT_AVAILABLE,
        ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::KAFKA_STORAGE_ERROR => ErrorCode::NOT_COORDINATOR,
        _ => error,
    }
}
