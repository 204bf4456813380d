//! Which markers a leader must write, and which it must refuse (KIP-98, KIP-664).

use kafka_protocol::messages::WriteTxnMarkersRequest;
use mootlog_base::{ErrorCode, LeaderEpoch, PartitionId, ProducerEpoch, ProducerId};
use mootlog_broker::Message;
use mootlog_coordinator::transaction::TxnMessage;
use mootlog_metadata::MetadataImage;
use mootlog_protocol::CallId;
use mootlog_protocol::wire::Response;
use mootlog_storage::{Batch, BatchBuilder, Marker};

use super::Replicas;
use super::writes::{PRODUCE, refusal};
use crate::models::log::Admission;
use crate::models::{Turn, Verdict, about, must};

/// A marker that was sent to an earlier leader may be so late that it would end the producer's next transaction.
pub(super) fn check_coordinators_markers(
    turn: &Turn<'_>,
    image: &MetadataImage,
    replicas: &Replicas,
) -> Verdict {
    let Some((_, Message::Transaction(TxnMessage::WriteMarkers { partitions, .. }))) = turn.received() else {
        return Ok(());
    };
    for (name, epoch) in partitions {
        let replica = image
            .topic_named(&name.topic)
            .and_then(|topic| replicas.get(&PartitionId::new(topic.id(), name.index)));
        let Some(replica) =
            replica.filter(|it| it.leader().is_some() && it.added().iter().any(|batch| batch.is_control()))
        else {
            continue;
        };
        must!(
            PRODUCE,
            *epoch >= replica.state.leader_epoch,
            "writes to {name} a marker that was sent to its leader of epoch {epoch}"
        );
        must!(
            PRODUCE,
            refusal(Some(replica), true).is_none(),
            "writes a marker to {name} with too few replicas in sync"
        );
    }
    Ok(())
}

/// An administrator's marker for one partition must be refused for the reasons that a coordinator's is, and no other.
pub(super) fn check_marker(
    turn: &Turn<'_>,
    call: CallId,
    request: &WriteTxnMarkersRequest,
    image: &MetadataImage,
    replicas: &Replicas,
) -> Verdict {
    let [marker] = &request.markers[..] else { return Ok(()) };
    let [topic] = &marker.topics[..] else { return Ok(()) };
    let (Some(known), [index]) = (image.topic_named(&topic.name), &topic.partition_indexes[..]) else {
        return Ok(());
    };
    let id = PartitionId::new(known.id(), *index);
    let Some(replica) = replicas.get(&id).filter(|it| it.log.is_predictable(turn)) else { return Ok(()) };
    let (producer, epoch) = (ProducerId(marker.producer_id.0), ProducerEpoch(marker.producer_epoch));
    let batch = BatchBuilder::marker(
        Marker::Abort,
        producer,
        epoch,
        LeaderEpoch(marker.coordinator_epoch),
        turn.now.wall,
    )
    .build();
    let Ok(batch) = Batch::parse(batch) else { return Ok(()) };
    let due =
        refusal(Some(replica), true).map_or_else(|| replica.log.producers.admit(&batch), Admission::Refuse);
    let given = match turn.reply_to(call) {
        Some(Some(Response::WriteTxnMarkers(response))) => {
            ErrorCode(response.markers[0].topics[0].partitions[0].error_code)
        }
        _ => ErrorCode::NONE,
    };
    let given = if given == ErrorCode::NONE { Admission::Append } else { Admission::Refuse(given) };
    let check = || {
        must!(
            PRODUCE,
            given == due,
            "decides {given:?} for a marker of producer {producer} at epoch {epoch}, and must decide {due:?}"
        );
        Ok(())
    };
    check().map_err(about(id))
}
