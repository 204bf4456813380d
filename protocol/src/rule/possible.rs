//! The errors that Kafka gives only to some requests of an API.

use mootlog_base::ErrorCode as Code;

use crate::wire::Request;

impl Request {
    /// Whether Kafka could answer this request with `code`, which is one of its API's
    /// [retriable errors](super::retriable_errors) or [refusals](super::refusal_errors).
    pub fn can_get(&self, version: i16, code: Code) -> bool {
        let is_about_epoch = matches!(code, Code::FENCED_LEADER_EPOCH | Code::UNKNOWN_LEADER_EPOCH);
        macro_rules! names_an_epoch {
            ($request:ident) => {
                $request.topics.iter().flat_map(|it| &it.partitions).all(|it| it.current_leader_epoch >= 0)
            };
        }
        match (self, code) {
            (
                Self::Produce(it),
                Code::REQUEST_TIMED_OUT | Code::NOT_ENOUGH_REPLICAS | Code::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
            ) => it.acks == -1,
            (Self::Produce(_), Code::KAFKA_STORAGE_ERROR) => version >= 4,
            // From this version on, the leader adds the partition to the transaction (KIP-890).
            (Self::Produce(it), Code::CONCURRENT_TRANSACTIONS) => {
                it.transactional_id.is_some() && version >= 12
            }
            (Self::Fetch(it), _) if is_about_epoch => version >= 9 && names_an_epoch!(it),
            (Self::Fetch(it), Code::FETCH_SESSION_ID_NOT_FOUND | Code::INVALID_FETCH_SESSION_EPOCH) => {
                it.session_epoch > 0
            }
            (Self::Fetch(_), Code::KAFKA_STORAGE_ERROR) => version >= 6,
            (Self::ShareFetch(it), Code::SHARE_SESSION_NOT_FOUND) => it.share_session_epoch != 0,
            (Self::ListOffsets(it), _) if is_about_epoch => names_an_epoch!(it),
            // A new leader holds back every offset but the earliest, until its high watermark is sure (KIP-207).
            (Self::ListOffsets(it), Code::OFFSET_NOT_AVAILABLE | Code::LEADER_NOT_AVAILABLE) => {
                (version >= 5) == (code == Code::OFFSET_NOT_AVAILABLE)
                    && it.topics.iter().flat_map(|it| &it.partitions).all(|it| it.timestamp >= -1)
            }
            (Self::OffsetForLeaderEpoch(it), _) if is_about_epoch => names_an_epoch!(it),
            (Self::OffsetFetch(it), Code::UNSTABLE_OFFSET_COMMIT) => it.require_stable,
            (Self::InitProducerId(it), _) if it.transactional_id.is_none() => {
                matches!(code, Code::COORDINATOR_LOAD_IN_PROGRESS | Code::CLUSTER_AUTHORIZATION_FAILED)
            }
            (Self::InitProducerId(_), Code::CLUSTER_AUTHORIZATION_FAILED) => false,
            (Self::FindCoordinator(_), Code::GROUP_AUTHORIZATION_FAILED) => {
                !self.resources(version).groups.is_empty()
            }
            (_, Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED) => {
                !self.resources(version).transactional_ids.is_empty()
            }
            _ => true,
        }
    }
}
