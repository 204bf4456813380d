//! What must have happened in a real cluster for a request to get an error.

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode as Code, ProducerEpoch, ProducerId};
use mootlog_storage::peek_produced;

use super::Refusal;
use crate::wire::Request;

/// A change that makes an injected error true, so that the client's later requests meet what they would in Kafka.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Aftermath {
    /// The member is no longer in its group.
    Evicted { group: StrBytes, member: StrBytes },
    /// The group is moving on to a new generation or epoch.
    Rebalancing { group: StrBytes },
    /// The producer's transaction is aborted, and its epoch is an old one.
    Fenced { transactional_id: StrBytes, producer: (ProducerId, ProducerEpoch) },
}

impl Refusal {
    /// What this refusal of `request` implies. Most errors imply nothing but that the request was not carried out.
    pub fn aftermath(&self, request: &Request) -> Option<Aftermath> {
        let named = request.resources(self.version);
        let group = named.groups.into_iter().find(|id| self.scope.has_group(id));
        match self.code {
            Code::UNKNOWN_MEMBER_ID
            | Code::FENCED_MEMBER_EPOCH
            | Code::FENCED_INSTANCE_ID
            | Code::GROUP_MAX_SIZE_REACHED
            | Code::GROUP_ID_NOT_FOUND => {
                Some(Aftermath::Evicted { group: group?, member: named.member_id? })
            }
            Code::REBALANCE_IN_PROGRESS | Code::ILLEGAL_GENERATION | Code::STALE_MEMBER_EPOCH => {
                Some(Aftermath::Rebalancing { group: group? })
            }
            Code::PRODUCER_FENCED
            | Code::INVALID_PRODUCER_EPOCH
            | Code::INVALID_PRODUCER_ID_MAPPING
            | Code::INVALID_TXN_STATE => Some(Aftermath::Fenced {
                transactional_id: named.transactional_ids.into_iter().next()?,
                producer: producer_of(request)?,
            }),
            _ => None,
        }
    }
}

fn producer_of(request: &Request) -> Option<(ProducerId, ProducerEpoch)> {
    let (id, epoch) = match request {
        Request::Produce(it) => {
            let (_, records) = it.topics.first()?.partitions.first()?;
            return peek_produced(records.as_ref()?)
                .ok()?
                .map(|batch| (batch.producer_id(), batch.producer_epoch()));
        }
        Request::InitProducerId(it) => (it.producer_id, it.producer_epoch),
        Request::AddPartitionsToTxn(it) => (it.v3_and_below_producer_id, it.v3_and_below_producer_epoch),
        Request::AddOffsetsToTxn(it) => (it.producer_id, it.producer_epoch),
        Request::TxnOffsetCommit(it) => (it.producer_id, it.producer_epoch),
        Request::EndTxn(it) => (it.producer_id, it.producer_epoch),
        _ => return None,
    };
    Some((ProducerId(id.0), ProducerEpoch(epoch)))
}
