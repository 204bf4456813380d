//! The response to either request.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::share_fetch_response::AcquiredRecords;
use kafka_protocol::messages::{
    ShareAcknowledgeResponse, ShareFetchResponse, share_acknowledge_response, share_fetch_response,
};
use mootlog_base::{ApiError, ErrorCode, PartitionId};
use mootlog_metadata::access::QuotaKey;
use mootlog_protocol::CallId;
use mootlog_protocol::wire::{text, wire_uuid};

use super::Pending;
use super::read::Served;
use crate::api::Services;
use crate::{Delivered, LogAccess, Outgoing};

/// What there is to say about one partition.
#[derive(Debug, Default)]
pub(super) struct Answer {
    /// Of the fetch.
    pub(super) error: ErrorCode,
    pub(super) acknowledgement: Option<Result<(), ApiError>>,
    pub(super) served: Option<Served>,
}

/// Adds a partition's entry to a response, with the leader to go to if `$code` says that there is another.
macro_rules! add_entry {
    ($services:ident, $pending:ident, $response:ident: $module:ident, $addresses:ident, $id:ident, $entry:ident, $code:expr) => {
        let has_moved = matches!($code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH);
        let known = $addresses.len();
        if has_moved {
            let leader = $services.leader_hint($id, &$pending.call.listener, &mut $addresses);
            ($entry.current_leader.leader_id, $entry.current_leader.leader_epoch) =
                leader.map_or((-1, -1), |(leader, epoch)| (leader.0, epoch.0));
        }
        $response.node_endpoints.extend($addresses[known..].iter().map(|it| {
            let endpoint = $module::NodeEndpoint::default().with_node_id(it.id.0.into());
            endpoint
                .with_host(text(&*it.host))
                .with_port(it.port.into())
                .with_rack(it.rack.as_deref().map(text))
        }));
        if $response.responses.last().is_none_or(|it| it.topic_id != wire_uuid($id.topic)) {
            $response.responses.push(Default::default());
        }
        if let Some(topic) = $response.responses.last_mut() {
            topic.topic_id = wire_uuid($id.topic);
            topic.partitions.push($entry.with_partition_index($id.index.0));
        }
    };
}

impl Services {
    /// Answers a request unless it waits for an outcome to be stored or for records.
    pub(super) fn answer_if_done(&mut self, call: CallId) {
        if self.shares.pending.get(&call).is_none_or(|it| it.storing > 0 || it.fetch.is_some()) {
            return;
        }
        let mut pending = self.shares.pending.remove(&call).expect("it was just found");
        // A member that has opened another session meanwhile keeps its locks.
        if self.shares.sessions.get(&pending.member).is_none() {
            self.release_session(&pending.member, std::mem::take(&mut pending.closed));
        }
        let answers = std::mem::take(&mut pending.answers);
        if pending.is_fetch {
            let response = self.share_fetch_response(&pending, answers);
            self.reply(call, response.with_error_code(pending.error.0));
        } else {
            let response = self.share_acknowledge_response(&pending, answers);
            self.reply(call, response.with_error_code(pending.error.0));
        }
    }

    fn share_fetch_response(
        &mut self,
        pending: &Pending,
        mut answers: BTreeMap<PartitionId, Answer>,
    ) -> ShareFetchResponse {
        let mut response = ShareFetchResponse::default();
        if pending.error.is_error() {
            return response;
        }
        self.charge_share_fetch(pending, &mut answers);
        let session = self.shares.sessions.get_mut(&pending.member).filter(|_| !pending.is_idle);
        for (id, must_list) in session.into_iter().flat_map(|it| &mut it.partitions) {
            if std::mem::replace(must_list, answers.get(id).is_some_and(|it| it.error.is_error())) {
                answers.entry(*id).or_default();
            }
        }
        let mut addresses = Vec::new();
        for (id, answer) in answers {
            let mut entry = share_fetch_response::PartitionData::default().with_error_code(answer.error.0);
            if let Some(Err(error)) = answer.acknowledgement {
                (entry.acknowledge_error_code, entry.acknowledge_error_message) =
                    (error.code.0, error.message.map(text));
            }
            if let Some(served) = answer.served {
                self.tell_delivered(pending, &served);
                entry.records = Some(served.records().to_bytes());
                entry.acquired_records.extend(served.acquired.iter().map(|it| {
                    let range = AcquiredRecords::default().with_delivery_count(it.delivery_count);
                    range.with_first_offset(it.offsets.start.0).with_last_offset(it.offsets.end.0 - 1)
                }));
            }
            add_entry!(self, pending, response: share_fetch_response, addresses, id, entry, answer.error);
        }
        response.with_acquisition_lock_timeout_ms(self.lock_millis(pending))
    }

    fn share_acknowledge_response(
        &self,
        pending: &Pending,
        answers: BTreeMap<PartitionId, Answer>,
    ) -> ShareAcknowledgeResponse {
        let (mut response, mut addresses) = (ShareAcknowledgeResponse::default(), Vec::new());
        for (id, answer) in answers {
            let error = answer.acknowledgement.and_then(Result::err).unwrap_or(ErrorCode::NONE.into());
            let mut entry = share_acknowledge_response::PartitionData::default()
                .with_error_code(error.code.0)
                .with_error_message(error.message.map(text));
            add_entry!(self, pending, response: share_acknowledge_response, addresses, id, entry, error.code);
        }
        if pending.call.version >= 2 && !pending.error.is_error() {
            response.acquisition_lock_timeout_ms = self.lock_millis(pending);
        }
        response
    }

    /// As in Kafka, a response that breaks the quota loses its records, and they stay locked.
    fn charge_share_fetch(&mut self, pending: &Pending, answers: &mut BTreeMap<PartitionId, Answer>) {
        let batches = answers.values().filter_map(|it| it.served.as_ref()).flat_map(|it| &it.batches);
        if self.charge(&pending.call, QuotaKey::ConsumerByteRate, || batches.map(|it| it.size()).sum()) {
            answers.values_mut().for_each(|answer| answer.served = None);
        }
    }

    fn lock_millis(&self, pending: &Pending) -> i32 {
        i32::try_from(self.lock_duration(pending).as_millis()).unwrap_or(i32::MAX)
    }

    pub(super) fn lock_duration(&self, pending: &Pending) -> Duration {
        // Any partition of the group has its settings at hand, and parsing them again is slow.
        let session = self.shares.sessions.get(&pending.member);
        let led = session.and_then(|it| self.shares.led.get(&pending.key(*it.partitions.keys().next()?)));
        led.map_or_else(|| self.share_settings(&pending.member.group).1, |led| led.limits).lock_duration
    }

    fn tell_delivered(&mut self, pending: &Pending, served: &Served) {
        let mut delivered = Delivered::default();
        for range in &served.acquired {
            let from = served.batches.partition_point(|it| it.next_offset() <= range.offsets.start);
            let batches = served.batches[from..].iter().take_while(|it| it.base_offset() < range.offsets.end);
            for batch in batches.filter(|it| !it.is_control()) {
                let offsets =
                    batch.next_offset().min(range.offsets.end) - batch.base_offset().max(range.offsets.start);
                let records = offsets.min(batch.record_count().into()).max(0).unsigned_abs();
                delivered.records += records;
                delivered.again += if range.delivery_count > 1 { records } else { 0 };
            }
        }
        self.outbox
            .push_back(Outgoing::Accessed(LogAccess::Delivered(pending.call.id.connection, delivered)));
    }
}
