//! The records of `__transaction_state`, in Kafka's format, so that its tools can read them.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use mootlog_base::{ProducerId, TopicPartition, WallTime};

use super::state::{Producer, Protocol, Status, Transaction, TransactionalId, by_topic};
use crate::codec::{Reader, Writer};

/// The longest transactional id, in bytes, that fits in a key.
pub(super) const MAX_ID_BYTES: usize = i16::MAX as usize;

const KEY_VERSION: i16 = 0;
/// Version 0 has the same fields, without tags and with fixed-width lengths.
const VALUE_VERSION: i16 = 1;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum RecordError {
    #[error("it is cut short or damaged")]
    Malformed,
    #[error("its version, {0}, is unknown")]
    Version(i16),
}

pub(super) fn encode_key(id: &str) -> Bytes {
    Writer::new(KEY_VERSION).string(id).finish()
}

pub(super) fn decode_key(bytes: &[u8]) -> Result<TransactionalId, RecordError> {
    let (mut reader, _) = open(bytes, KEY_VERSION)?;
    reader.string().map(|id| id.as_str().into()).ok_or(RecordError::Malformed)
}

pub(super) fn encode_value(transaction: &Transaction, is_flexible: bool) -> Bytes {
    let (status, _) =
        (0..).zip(Status::ALL).find(|(_, status)| *status == transaction.status).expect("listed");
    let mut out = if is_flexible { Writer::flexible(VALUE_VERSION) } else { Writer::new(0) };
    out.i64(transaction.producer.id.0)
        .i16(transaction.producer.epoch.0)
        .i32(transaction.timeout_ms())
        .i8(status);
    if transaction.status == Status::Empty {
        out.null_array();
    } else {
        out.array(by_topic(&transaction.partitions), |out, (topic, indexes)| {
            out.string(topic).array(indexes, Writer::i32).no_tags()
        });
    }
    let [previous_id, next_id] =
        [transaction.previous_id, transaction.next_id].map(|id| id.map(|id| id.0.to_be_bytes()));
    let protocol = (transaction.protocol == Protocol::V2).then_some(&[0, 2][..]);
    let tags = [previous_id.as_ref().map(|id| &id[..]), next_id.as_ref().map(|id| &id[..]), protocol];
    out.i64(transaction.updated.0).i64(transaction.started.0).tagged(&tags).finish()
}

pub(super) fn decode_value(bytes: &[u8]) -> Result<Transaction, RecordError> {
    let (mut reader, version) = open(bytes, VALUE_VERSION)?;
    reader.flexible = version > 0;
    read_transaction(&mut reader).ok_or(RecordError::Malformed)
}

/// Reads the version, which must be at most `newest`.
fn open(bytes: &[u8], newest: i16) -> Result<(Reader<'_>, i16), RecordError> {
    let mut reader = Reader::new(bytes);
    let version = reader.i16().ok_or(RecordError::Malformed)?;
    if (0..=newest).contains(&version) { Ok((reader, version)) } else { Err(RecordError::Version(version)) }
}

fn read_transaction(reader: &mut Reader<'_>) -> Option<Transaction> {
    let producer = Producer::new(reader.i64()?, reader.i16()?);
    let timeout = Duration::from_millis(reader.i32()?.try_into().ok()?);
    let status = *Status::ALL.get(usize::try_from(reader.i8()?).ok()?)?;
    let topics = reader.nullable_array(|reader| {
        let topic = reader.topic_name()?;
        let partitions =
            reader.nullable_array(|reader| Some(TopicPartition::new(topic.clone(), reader.i32()?)));
        reader.tags().and(partitions)
    })?;
    let (updated, started) = (WallTime(reader.i64()?), WallTime(reader.i64()?));
    let [previous_id, next_id, protocol] = reader.tagged()?;
    let id = |field: Option<Reader<'_>>| {
        field.map_or(Some(None), |mut field| Some(ProducerId(field.i64()?).known()))
    };
    let mut transaction = Transaction {
        producer,
        status,
        partitions: if status.is_idle() { BTreeSet::new() } else { topics.into_iter().flatten().collect() },
        started,
        previous_id: id(previous_id)?,
        next_id: id(next_id)?,
        ..Transaction::new(producer.id, timeout, updated)
    };
    if protocol.map_or(Some(0), |mut field| field.i16())? >= 2 {
        transaction.protocol = Protocol::V2;
    }
    Some(transaction)
}

#[cfg(test)]
mod tests {
    use super::super::state::Outcome;
    use super::*;

    fn prepared() -> Transaction {
        Transaction {
            producer: Producer::new(7, 3),
            status: Status::Prepare(Outcome::Abort),
            partitions: [TopicPartition::new("t", 0), TopicPartition::new("t", 2)].into(),
            started: WallTime(4),
            protocol: Protocol::V2,
            ..Transaction::new(ProducerId(7), Duration::from_millis(256), WallTime(5))
        }
    }

    const HEAD: &[u8] = b"\0\0\0\0\0\0\0\x07\0\x03\0\0\x01\0\x03";
    const TIMES: &[u8] = b"\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\x04";

    #[test]
    fn the_bytes_are_kafkas() {
        assert_eq!(encode_key("id"), b"\0\0\0\x02id"[..]);
        let topics = b"\x02\x02t\x03\0\0\0\0\0\0\0\x02\0";
        assert_eq!(
            encode_value(&prepared(), true),
            [b"\0\x01", HEAD, topics, TIMES, b"\x01\x02\x02\0\x02"].concat()
        );
    }

    #[test]
    fn a_value_of_version_0_is_read_and_written() {
        let topics = b"\0\0\0\x01\0\x01t\0\0\0\x02\0\0\0\0\0\0\0\x02";
        let expected = Transaction { protocol: Protocol::V1, ..prepared() };
        let bytes = [b"\0\0", HEAD, topics, TIMES].concat();
        assert_eq!(encode_value(&expected, false), bytes);
        assert_eq!(decode_value(&bytes), Ok(expected));
    }

    #[test]
    fn every_state_is_read_back() {
        for status in Status::ALL {
            let count = if status.is_idle() { 0 } else { 200 };
            let partitions = (0..count).map(|n| TopicPartition::new(format!("t{}", n / 150), n)).collect();
            let (previous_id, next_id) = (Some(ProducerId(1)), Some(ProducerId(9)));
            let transaction = Transaction { status, partitions, previous_id, next_id, ..prepared() };
            assert_eq!(decode_value(&encode_value(&transaction, true)), Ok(transaction));
        }
    }

    #[test]
    fn damage_is_an_error_or_another_value() {
        let value = encode_value(&prepared(), true);
        for place in 0..value.len() {
            assert_eq!(decode_value(&value[..place]), Err(RecordError::Malformed));
            let mut damaged = value.to_vec();
            damaged[place] ^= 0xff;
            // The exception is the protocol, where any number from 2 up means the same.
            assert!(decode_value(&damaged) != Ok(prepared()) || place == value.len() - 1, "byte {place}");
        }
        assert_eq!(decode_key(b"\0\x01\0\0"), Err(RecordError::Version(1)));
        assert_eq!(decode_key(b"\0\0\xff\xff"), Err(RecordError::Malformed));
    }
}
