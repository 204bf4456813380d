//! What ACLs and quotas leave of a Fetch. Only its session says which partitions it is about.

use bytes::BytesMut;
use mootlog_metadata::access::{Operation, QuotaKey};
use mootlog_protocol::wire::{FetchResponse, FetchedPartition, Response};

use super::Fetch;
use crate::api::Services;

impl Services {
    pub(super) fn limit_fetch(&mut self, fetch: &mut Fetch) {
        if let Some(bytes) =
            self.window_allowance(&fetch.call, QuotaKey::ConsumerByteRate).filter(|_| !fetch.as_replica)
        {
            fetch.max_bytes = fetch.max_bytes.min(bytes);
        }
        if !self.watches(&fetch.call) {
            return;
        }
        let mut check = self.check(&fetch.call);
        let may_replicate = fetch.as_replica.then(|| check.on_cluster(Operation::CLUSTER_ACTION));
        for wanted in fetch.wanted.chunk_by(|a, b| a.topic == b.topic).map(|of_topic| &of_topic[0]) {
            // A session keeps the name of a topic that has been deleted.
            let name = check.name_of(&wanted.topic, self.controller.image());
            let name = name.or(wanted.name.as_deref());
            if !may_replicate.unwrap_or_else(|| name.is_none_or(|name| check.on_topic(Operation::READ, name)))
            {
                fetch.denied.insert(wanted.topic.clone());
            }
            // A topic that appears while the fetch waits has not been checked.
            if name.is_none() && may_replicate.is_none() && !check.rights.is_unlimited() {
                fetch.unchecked.insert(wanted.topic.clone());
            }
        }
        self.tell_demands(&fetch.call, check);
    }

    /// Counts a response against the client's quota, unless it would break that. Then the client is throttled.
    pub(super) fn exceeds_fetch_quota(&mut self, fetch: &Fetch, response: &FetchResponse) -> bool {
        let size = || {
            let is_sent = |it: &&FetchedPartition| !fetch.incremental || !it.fetched.records.is_empty();
            let partitions = response.partitions.iter().filter(is_sent).cloned().collect();
            let (sent, mut head) =
                (Response::Fetch(FetchResponse { partitions, ..Default::default() }), BytesMut::new());
            sent.encode(fetch.call.version, &mut head).map_or(0, |rest| rest.len()) + head.len()
        };
        !fetch.as_replica && self.charge(&fetch.call, QuotaKey::ConsumerByteRate, size)
    }
}
