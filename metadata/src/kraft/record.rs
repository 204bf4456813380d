//! From the value of a Kafka record to a [`MetadataRecord`].

use mootlog_base::{LeaderEpoch, NodeId, PartitionEpoch, ProducerId, TopicId};

use super::fields::{Field, Fields};
use super::{DecodeError, RecordType, access};
use crate::record::{
    AbortTransactionRecord, BeginTransactionRecord, BrokerChangeRecord, ClearElrRecord, ConfigRecord,
    EndTransactionRecord, Endpoint, FeatureLevelRecord, MetadataRecord, NodeList, PartitionChangeRecord,
    PartitionRecord, ProducerIdsRecord, RegisterBrokerRecord, RemoveTopicRecord, TopicRecord,
    UnregisterBrokerRecord, frame,
};

const KAFKA_FRAME_VERSION: u32 = 1;
const LEADER_UNCHANGED: NodeId = NodeId(-2);

/// What a value holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Decoded {
    /// A record that an image needs.
    Record(MetadataRecord),
    /// One that it does not, of any version: a delegation token, say, or a type that is newer than Kafka 4.4.
    Skipped(RecordType),
}

/// Decodes the value of one record of a metadata log, Kafka's or mootlog's.
pub fn decode(value: &[u8]) -> Result<Decoded, DecodeError> {
    let mut fields = Fields(value);
    let foreign = |reason: &str| DecodeError::Foreign(reason.into());
    match fields.varint().map_err(foreign)? {
        KAFKA_FRAME_VERSION => {}
        frame::FRAME_VERSION => {
            let record = frame::decode(fields.0).map_err(|error| DecodeError::Own(error.to_string()))?;
            return Ok(Decoded::Record(record));
        }
        other => return Err(foreign(&format!("its frame version is {other}, not {KAFKA_FRAME_VERSION}"))),
    }
    let (kind, version) = (fields.varint().map_err(foreign)?, fields.varint().map_err(foreign)?);
    let kind = RecordType(kind.try_into().map_err(|_| foreign("its type exceeds 16 bits"))?);
    let Some((newest, read)) = layout(kind) else { return Ok(Decoded::Skipped(kind)) };
    if version > newest {
        return Err(DecodeError::NewerVersion { kind, version, newest });
    }
    match read(&mut fields, version) {
        Ok(record) if fields.0.is_empty() => Ok(Decoded::Record(record)),
        Ok(_) => Err(DecodeError::Malformed { kind, reason: "bytes follow its last field" }),
        Err(reason) => Err(DecodeError::Malformed { kind, reason }),
    }
}

type Layout = fn(&mut Fields<'_>, u32) -> Field<MetadataRecord>;

/// The newest known version of a type that an image needs, and how to read it.
fn layout(kind: RecordType) -> Option<(u32, Layout)> {
    Some(match kind {
        RecordType::REGISTER_BROKER => (4, register_broker),
        RecordType::UNREGISTER_BROKER => (0, |fields, _| unregister_broker(fields)),
        RecordType::FENCE_BROKER => (0, |fields, _| fencing(fields, true)),
        RecordType::UNFENCE_BROKER => (0, |fields, _| fencing(fields, false)),
        RecordType::BROKER_CHANGE => (3, |fields, _| broker_change(fields)),
        RecordType::TOPIC => (0, |fields, _| topic(fields)),
        RecordType::REMOVE_TOPIC => (0, |fields, _| remove_topic(fields)),
        RecordType::PARTITION => (2, partition),
        RecordType::PARTITION_CHANGE => (2, |fields, _| partition_change(fields)),
        RecordType::CLEAR_ELR => (0, |fields, _| clear_elr(fields)),
        RecordType::CONFIG => (0, |fields, _| config(fields)),
        RecordType::FEATURE_LEVEL => (0, |fields, _| feature_level(fields)),
        RecordType::PRODUCER_IDS => (0, |fields, _| producer_ids(fields)),
        RecordType::ACL => (0, |fields, _| access::acl(fields)),
        RecordType::REMOVE_ACL => (0, |fields, _| access::remove_acl(fields)),
        RecordType::SCRAM_CREDENTIAL => (0, |fields, _| access::credential(fields)),
        RecordType::REMOVE_SCRAM_CREDENTIAL => (0, |fields, _| access::remove_credential(fields)),
        RecordType::CLIENT_QUOTA => (0, |fields, _| access::quota(fields)),
        RecordType::BEGIN_TRANSACTION => {
            (0, |fields, _| Ok(BeginTransactionRecord { name: remark(fields)? }.into()))
        }
        RecordType::END_TRANSACTION => (0, |fields, _| fields.close(EndTransactionRecord {}.into())),
        RecordType::ABORT_TRANSACTION => {
            (0, |fields, _| Ok(AbortTransactionRecord { reason: remark(fields)? }.into()))
        }
        _ => return None,
    })
}

fn register_broker(fields: &mut Fields<'_>, version: u32) -> Field<MetadataRecord> {
    let id = fields.node()?;
    let _migrating_from_zookeeper = version >= 2 && fields.bool()?;
    let (incarnation, epoch) = (fields.uuid()?, fields.broker_epoch()?);
    let endpoints = fields.list(|fields| {
        let endpoint = Endpoint::new(fields.string()?, fields.string()?, fields.u16()?);
        let _security_protocol = fields.i16()?;
        fields.close(endpoint)
    })?;
    fields.list(|fields| {
        let _supported_feature = (fields.string()?, fields.i16()?, fields.i16()?);
        fields.close(())
    })?;
    let (rack, fenced) = (fields.nullable_string()?, fields.bool()?);
    let in_controlled_shutdown = version >= 1 && fields.bool()?;
    fields.close(
        RegisterBrokerRecord {
            id,
            incarnation,
            epoch,
            endpoints,
            rack,
            fenced,
            in_controlled_shutdown,
            features: Vec::new(),
        }
        .into(),
    )
}

fn unregister_broker(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = UnregisterBrokerRecord { id: fields.node()?, epoch: fields.broker_epoch()? };
    fields.close(record.into())
}

fn fencing(fields: &mut Fields<'_>, fenced: bool) -> Field<MetadataRecord> {
    let record = BrokerChangeRecord::fencing(fields.node()?, fields.broker_epoch()?, fenced);
    fields.close(record.into())
}

fn broker_change(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let mut record =
        BrokerChangeRecord { id: fields.node()?, epoch: fields.broker_epoch()?, ..Default::default() };
    fields.tags(|tag, field| {
        match tag {
            0 => {
                record.fenced = match field.i8()? {
                    0 => None,
                    change @ (-1 | 1) => Some(change == 1),
                    _ => return Err("its change of fencing is not -1, 0 or 1"),
                }
            }
            1 => record.enters_controlled_shutdown = field.bool()?,
            // Kafka lists the directories that are left, and only when one has gone offline.
            2 => {
                record.lost_log_directory =
                    field.nullable_list(Fields::uuid)?.is_some_and(|left| !left.is_empty())
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(record.into())
}

fn topic(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = TopicRecord::new(fields.string()?, TopicId(fields.uuid()?));
    fields.close(record.into())
}

fn remove_topic(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = RemoveTopicRecord::new(TopicId(fields.uuid()?));
    fields.close(record.into())
}

fn partition(fields: &mut Fields<'_>, version: u32) -> Field<MetadataRecord> {
    let mut record = PartitionRecord {
        id: fields.partition()?,
        replicas: fields.list(Fields::node)?,
        isr: fields.list(Fields::node)?,
        removing: fields.list(Fields::node)?,
        adding: fields.list(Fields::node)?,
        leader: fields.node()?,
        leader_epoch: LeaderEpoch(fields.i32()?),
        partition_epoch: PartitionEpoch(fields.i32()?),
        ..Default::default()
    };
    if version >= 1 {
        let _directories = fields.list(Fields::uuid)?;
    }
    fields.tags(|tag, field| {
        match tag {
            0 => record.recovering = recovery_state(field)?.unwrap_or_default(),
            1 => record.elr = field.nullable_list(Fields::node)?.unwrap_or_default(),
            2 => record.last_known_elr = field.nullable_list(Fields::node)?.unwrap_or_default(),
            _ => {}
        }
        Ok(())
    })?;
    Ok(record.into())
}

/// A change of nothing but log directories comes out empty, and still counts towards the partition epoch.
fn partition_change(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let nodes = |field: &mut Fields<'_>| field.nullable_list(Fields::node).map(|nodes| nodes.map(NodeList));
    let mut record = PartitionChangeRecord::new(fields.partition()?);
    fields.tags(|tag, field| {
        match tag {
            0 => record.isr = nodes(field)?,
            1 => record.leader = Some(field.node()?).filter(|leader| *leader != LEADER_UNCHANGED),
            2 => record.replicas = nodes(field)?,
            3 => record.removing = nodes(field)?,
            4 => record.adding = nodes(field)?,
            5 => record.recovering = recovery_state(field)?,
            6 => record.elr = nodes(field)?,
            7 => record.last_known_elr = nodes(field)?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(record.into())
}

/// Whether the leader is recovering, unless that does not change.
fn recovery_state(field: &mut Fields<'_>) -> Field<Option<bool>> {
    match field.i8()? {
        -1 => Ok(None),
        state @ (0 | 1) => Ok(Some(state == 1)),
        _ => Err("its recovery state is not -1, 0 or 1"),
    }
}

fn clear_elr(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = ClearElrRecord { topic: fields.string()? };
    fields.close(record.into())
}

fn config(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = ConfigRecord {
        resource_type: fields.i8()?.into(),
        resource_name: fields.string()?,
        key: fields.string()?,
        value: fields.nullable_string()?,
    };
    fields.close(record.into())
}

fn feature_level(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = FeatureLevelRecord { name: fields.string()?, level: fields.i16()?.into() };
    fields.close(record.into())
}

fn producer_ids(fields: &mut Fields<'_>) -> Field<MetadataRecord> {
    let record = ProducerIdsRecord {
        broker: fields.node()?,
        broker_epoch: fields.broker_epoch()?,
        next_producer_id: ProducerId(fields.i64()?),
    };
    fields.close(record.into())
}

/// The name of a transaction, or the reason for its abort.
fn remark(fields: &mut Fields<'_>) -> Field<Option<String>> {
    let mut remark = None;
    fields.tags(|tag, field| {
        if tag == 0 {
            remark = field.nullable_string()?;
        }
        Ok(())
    })?;
    Ok(remark)
}
