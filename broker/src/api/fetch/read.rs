//! Filling a Fetch response from the replicas.

use mootlog_base::{ErrorCode, NodeId, PartitionId, RarePath};
use mootlog_protocol::wire::{FetchResponse, FetchedPartition, TopicKey};
use mootlog_replica::{FetchSpec, Partition};

use super::{Fetch, Wanted};
use crate::Outgoing;
use crate::api::Services;
use crate::log_access::{LogAccess, Span};

/// One attempt at a response.
#[derive(Default)]
pub(super) struct Reading {
    pub(super) response: FetchResponse,
    pub(super) bytes: usize,
    /// Whether it holds an error or a redirection, which must not wait for more bytes.
    pub(super) urgent: bool,
    /// The reads that more records could add to.
    pub(super) watched: Vec<(PartitionId, FetchSpec)>,
}

impl Services {
    pub(super) fn read(&self, fetch: &Fetch) -> Reading {
        let mut reading = Reading::default();
        reading.response.partitions.reserve(fetch.wanted.len());
        for wanted in &fetch.wanted {
            let mut reply = FetchedPartition::new(wanted.topic.clone(), wanted.index, ErrorCode::NONE);
            let found = match &wanted.topic {
                topic if fetch.denied.contains(topic) => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
                topic if fetch.unchecked.contains(topic) => Err(ErrorCode::UNKNOWN_TOPIC_ID),
                _ => self.resolve(wanted),
            };
            match found {
                // An unknown or forbidden partition does not cut short the wait for the others.
                Err(code) => {
                    reply.error = code;
                    // Kafka's list is empty if it never looked for a log, and null after any other error.
                    reply.fetched.aborted = (code != ErrorCode::INCONSISTENT_TOPIC_ID).then(Vec::new);
                }
                Ok(id) => {
                    if let Err(code) = self.read_partition(fetch, id, wanted.spec, reading.bytes, &mut reply)
                    {
                        self.fail_partition(fetch, id, code, &mut reply, &mut reading.response);
                    }
                    reading.urgent |= reply.error.is_error()
                        || reply.fetched.diverged.is_some()
                        || reply.preferred_replica.is_some();
                    reading.bytes += reply.fetched.records.len();
                    reading.watched.push((id, wanted.spec));
                }
            }
            reading.response.partitions.push(reply);
        }
        reading
    }

    /// `response` has an entry for each partition that was wanted, in their order.
    pub(super) fn tell_fetched(&mut self, fetch: &Fetch, response: &FetchResponse) {
        for (wanted, reply) in fetch.wanted.iter().zip(&response.partitions) {
            if !reply.fetched.records.is_empty()
                && let Ok(partition) = self.resolve(wanted)
            {
                let spans = Span::fetched(&reply.fetched.records, wanted.spec.offset);
                self.outbox.push_back(Outgoing::Accessed(LogAccess::Fetched(
                    fetch.call.id.connection,
                    partition,
                    spans,
                )));
            }
        }
    }

    pub(super) fn resolve(&self, wanted: &Wanted) -> Result<PartitionId, ErrorCode> {
        let image = self.controller.image();
        let topic = match (wanted.topic.find(image), &wanted.topic, &wanted.name) {
            (Err(_), TopicKey::Id(_), Some(name)) if image.topic_named(name).is_some() => {
                Err(ErrorCode::INCONSISTENT_TOPIC_ID)
            }
            (Err(_), _, Some(_)) => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            (found, ..) => found,
        }?;
        topic.partition(wanted.index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        Ok(PartitionId::new(topic.id(), wanted.index))
    }

    fn read_partition(
        &self,
        fetch: &Fetch,
        id: PartitionId,
        mut spec: FetchSpec,
        bytes_so_far: usize,
        reply: &mut FetchedPartition,
    ) -> Result<(), ErrorCode> {
        if let Some((_, code)) =
            fetch.refused.as_ref().filter(|(scope, _)| scope.has_partition(&reply.topic, reply.index))
        {
            return Err(*code);
        }
        let replica = self.replica(id)?;
        let preferred = self.nearer_replica(fetch, replica, &spec);
        if preferred.is_none() {
            let room = if self.probes.rare(RarePath::ShortFetch) {
                1
            } else {
                fetch.max_bytes.saturating_sub(bytes_so_far)
            };
            spec.max_bytes = spec.max_bytes.min(room);
            // Before version 3, not even a first batch may exceed the limit (KIP-74).
            reply.fetched = replica.fetch(&spec, bytes_so_far == 0 && fetch.call.version >= 3)?;
        }
        let log = replica.log();
        (reply.high_watermark, reply.last_stable_offset) = (log.high_watermark(), log.last_stable_offset());
        (reply.log_start, reply.preferred_replica) = (log.start_offset(), preferred);
        Ok(())
    }

    fn fail_partition(
        &self,
        fetch: &Fetch,
        id: PartitionId,
        code: ErrorCode,
        reply: &mut FetchedPartition,
        response: &mut FetchResponse,
    ) {
        let version = fetch.call.version;
        reply.error = if code == ErrorCode::KAFKA_STORAGE_ERROR && version < 6 {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
        } else {
            code
        };
        if version >= 16 && matches!(code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH)
        {
            reply.current_leader = self.leader_hint(id, &fetch.call.listener, &mut response.endpoints);
        }
    }

    /// The in-sync follower in the consumer's rack that it should read from instead (KIP-392).
    fn nearer_replica(&self, fetch: &Fetch, replica: &Partition, spec: &FetchSpec) -> Option<NodeId> {
        if !self.fetches.rack_aware || fetch.rack.is_empty() || spec.replica.is_some() {
            return None;
        }
        let leadership = replica.check_leader(spec.current_epoch).ok()?;
        let in_rack = |id: NodeId| {
            let broker = self.controller.image().broker(id);
            broker.is_some_and(|broker| !broker.fenced && broker.rack.as_deref() == Some(&fetch.rack))
        };
        let candidates = leadership.followers().iter().filter(|follower| {
            let has_offset = (follower.log_start..=follower.log_end).contains(&spec.offset);
            has_offset && leadership.isr().contains(&follower.id) && in_rack(follower.id)
        });
        let best =
            candidates.max_by_key(|follower| (follower.log_end, follower.caught_up_at, follower.id))?;
        (!in_rack(self.id)).then_some(best.id)
    }
}
