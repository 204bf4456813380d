//! The coordinators' access to the internal topics.

use std::collections::BTreeSet;
use std::time::Duration;

use mootlog_base::{ErrorCode, Now, Offset, PartitionId, Probes, ProducerEpoch, ProducerId, Rng, TopicName};
use mootlog_coordinator::share::{Question, RequestId, ShareKey};
use mootlog_coordinator::{CommitId, CoordinatorEvent, Host, StateRecord, Stored};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::wire::Response;
use mootlog_protocol::{Call, CallId};
use mootlog_replica::Acks;
use mootlog_storage::{Batch, BatchBuilder, BatchError, Marker, Origin};

use crate::Outgoing;
use crate::api::{Asker, Services, Waiter};

const LOAD_BUFFER_BYTES: usize = 5 << 20;

impl Host for Services {
    fn now(&self) -> Now {
        // Coordinators compare only times of their own, so their wall clock can have the added time.
        Now { wall: self.now.wall + self.config.added_time.total(), ..self.now }
    }

    fn image(&self) -> &MetadataImage {
        self.controller.image()
    }

    fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    fn probes(&self) -> &Probes {
        &self.probes
    }

    fn next_producer_id(&mut self) -> Option<ProducerId> {
        self.take_producer_id()
    }

    fn append(
        &mut self,
        partition: PartitionId,
        records: Vec<StateRecord>,
        transaction: Option<(ProducerId, ProducerEpoch)>,
    ) -> Result<Offset, ErrorCode> {
        let mut batch = match transaction {
            Some((id, epoch)) => BatchBuilder::new().producer(id, epoch, -1).transactional(),
            None => BatchBuilder::new(),
        };
        records
            .iter()
            .for_each(|record| batch.push(self.now.wall, Some(&record.key), record.value.as_deref()));
        if batch.size()
            > self.replicas.writable(partition, Acks::All)?.log().config().max_message_bytes as usize
        {
            return Err(ErrorCode::MESSAGE_TOO_LARGE);
        }
        let appended =
            self.replicas.append(partition, batch.build_checked(), Origin::Coordinator, Acks::All, self.now);
        appended.map(|appended| appended.base_offset).map_err(|error| error.code)
    }

    fn await_commit(&mut self, partition: PartitionId, timeout: Duration) -> CommitId {
        let end =
            self.replicas.partition(partition).map_or(Offset::MAX, |replica| replica.log().end_offset());
        let wait = self.replicas.await_commit(partition, end, timeout, self.now);
        let id = CommitId(wait.into());
        self.waiters.insert(wait, Waiter::Commit(id));
        id
    }

    fn load(&self, partition: PartitionId, visit: &mut dyn FnMut(Stored)) -> Result<(), ErrorCode> {
        let log = self.replica(partition)?.log();
        let mut offset = log.start_offset();
        loop {
            let (from, chunks) = (offset, log.read(offset, log.end_offset(), LOAD_BUFFER_BYTES, true));
            for batch in chunks.map_err(|error| error.code)?.batches() {
                let batch = batch.map_err(|error| error.code)?;
                visit_batch(&batch, visit).map_err(|error| error.code)?;
                offset = offset.max(batch.next_offset());
            }
            if offset == from {
                return Ok(());
            }
        }
    }

    fn delete_before(&mut self, partition: PartitionId, offset: Offset) -> Result<(), ErrorCode> {
        self.replicas.delete_records(partition, Some(offset)).map(drop)
    }

    fn ask_about_share(&mut self, key: ShareKey, question: Question) -> RequestId {
        self.begin_share_question(Asker::GroupCoordinator, key, question)
    }

    fn withdraw_share_question(&mut self, request: RequestId) {
        Self::withdraw_share_question(self, request);
    }

    fn hides_topics(&self) -> bool {
        self.security.has_authorizer()
    }

    fn retain_visible(&self, call: &Call, topics: &mut BTreeSet<TopicName>) {
        let rights = self.rights_of(call);
        topics.retain(|topic| rights.sees_topic(topic));
    }

    fn reply(&mut self, call: CallId, response: Response) {
        Self::reply(self, call, response);
    }

    fn tell(&mut self, event: CoordinatorEvent) {
        self.outbox.push_back(Outgoing::Coordinated(event));
    }
}

fn visit_batch(batch: &Batch, visit: &mut dyn FnMut(Stored)) -> Result<(), BatchError> {
    batch.verify_checksum()?;
    if batch.is_control() {
        if let Some((marker, _)) = batch.marker() {
            visit(Stored::Marker { producer: batch.producer_id(), committed: marker == Marker::Commit });
        }
        return Ok(());
    }
    let transaction = batch.is_transactional().then(|| batch.producer_id());
    batch.for_each_record(|record| {
        if let Some(key) = record.key {
            visit(Stored::Record {
                offset: record.offset,
                record: StateRecord { key, value: record.value },
                transaction,
            });
        }
    })
}
