//! The records of `__transaction_state`, in Kafka's format, so that its tools can read them.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, TryGetError};
use mootlog_base::{ProducerId, TopicName, TopicPartition, WallTime};

use super::state::{Producer, Protocol, Status, Transaction, TransactionalId, by_topic};

/// The longest transactional id, in bytes, that fits in a key.
pub(super) const MAX_ID_BYTES: usize = i16::MAX as usize;

const KEY_VERSION: i16 = 0;
/// Version 0 has the same fields, without tags and with fixed-width lengths.
const VALUE_VERSION: i16 = 1;

const PREVIOUS_ID_TAG: usize = 0;
const NEXT_ID_TAG: usize = 1;
const PROTOCOL_TAG: usize = 2;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum RecordError {
    #[error("it ends too soon")]
    Truncated,
    #[error("its version, {0}, is unknown")]
    Version(i16),
    #[error("its {0} is invalid")]
    Invalid(&'static str),
}

impl From<TryGetError> for RecordError {
    fn from(_: TryGetError) -> Self {
        Self::Truncated
    }
}

pub(super) fn encode_key(id: &str) -> Bytes {
    let length = i16::try_from(id.len()).expect("InitProducerId refuses longer ids");
    [&KEY_VERSION.to_be_bytes(), &length.to_be_bytes(), id.as_bytes()].concat().into()
}

pub(super) fn decode_key(mut bytes: &[u8]) -> Result<TransactionalId, RecordError> {
    match bytes.try_get_i16()? {
        KEY_VERSION => Ok(Reader { bytes, flexible: false }.text()?.into()),
        version => Err(RecordError::Version(version)),
    }
}

pub(super) fn encode_value(transaction: &Transaction) -> Bytes {
    let mut out = Vec::with_capacity(64);
    out.put_i16(VALUE_VERSION);
    out.put_i64(transaction.producer.id.0);
    out.put_i16(transaction.producer.epoch.0);
    out.put_i32(transaction.timeout_ms());
    out.put_u8((0..).zip(Status::ALL).find(|(_, status)| *status == transaction.status).expect("listed").0);
    let topics = by_topic(&transaction.partitions);
    put_varint(&mut out, if transaction.status == Status::Empty { 0 } else { topics.len() + 1 });
    for (topic, indexes) in topics {
        put_varint(&mut out, topic.len() + 1);
        out.put_slice(topic.as_bytes());
        put_varint(&mut out, indexes.len() + 1);
        indexes.into_iter().for_each(|index| out.put_i32(index));
        put_varint(&mut out, 0);
    }
    out.put_i64(transaction.updated.0);
    out.put_i64(transaction.started.0);

    let tags = [
        transaction.previous_id.map(|id| (PREVIOUS_ID_TAG, id.0.to_be_bytes().to_vec())),
        transaction.next_id.map(|id| (NEXT_ID_TAG, id.0.to_be_bytes().to_vec())),
        (transaction.protocol == Protocol::V2).then(|| (PROTOCOL_TAG, 2i16.to_be_bytes().to_vec())),
    ];
    put_varint(&mut out, tags.iter().flatten().count());
    for (tag, value) in tags.into_iter().flatten() {
        put_varint(&mut out, tag);
        put_varint(&mut out, value.len());
        out.put_slice(&value);
    }
    out.into()
}

pub(super) fn decode_value(mut bytes: &[u8]) -> Result<Transaction, RecordError> {
    let version = bytes.try_get_i16()?;
    if !(0..=VALUE_VERSION).contains(&version) {
        return Err(RecordError::Version(version));
    }
    let producer = Producer::new(bytes.try_get_i64()?, bytes.try_get_i16()?);
    let timeout_ms = u64::try_from(bytes.try_get_i32()?).map_err(|_| RecordError::Invalid("timeout"))?;
    let status = *Status::ALL.get(usize::from(bytes.try_get_u8()?)).ok_or(RecordError::Invalid("state"))?;
    let mut reader = Reader { bytes, flexible: version > 0 };
    let partitions = reader.partitions()?;
    let updated = WallTime(reader.bytes.try_get_i64()?);
    let mut transaction = Transaction {
        producer,
        status,
        partitions: if status.is_idle() { BTreeSet::new() } else { partitions },
        started: WallTime(reader.bytes.try_get_i64()?),
        ..Transaction::new(producer.id, Duration::from_millis(timeout_ms), updated)
    };
    for (tag, mut value) in reader.tags()? {
        match tag {
            PREVIOUS_ID_TAG => transaction.previous_id = ProducerId(value.try_get_i64()?).known(),
            NEXT_ID_TAG => transaction.next_id = ProducerId(value.try_get_i64()?).known(),
            PROTOCOL_TAG if value.try_get_i16()? >= 2 => transaction.protocol = Protocol::V2,
            _ => {}
        }
    }
    Ok(transaction)
}

fn put_varint(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.put_u8(value as u8 | 0x80);
        value >>= 7;
    }
    out.put_u8(value as u8);
}

/// Reads the fields whose encoding depends on the version. It reserves nothing on the word of a length.
struct Reader<'a> {
    bytes: &'a [u8],
    flexible: bool,
}

impl<'a> Reader<'a> {
    fn varint(&mut self) -> Result<usize, RecordError> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.bytes.try_get_u8()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(RecordError::Invalid("length"))
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], RecordError> {
        self.bytes.split_off(..count).ok_or(RecordError::Truncated)
    }

    /// The length of an array; a null one is empty.
    fn count(&mut self) -> Result<usize, RecordError> {
        if self.flexible {
            Ok(self.varint()?.saturating_sub(1))
        } else {
            Ok(usize::try_from(self.bytes.try_get_i32()?).unwrap_or(0))
        }
    }

    fn text(&mut self) -> Result<&'a str, RecordError> {
        let length = if self.flexible {
            self.varint()?.checked_sub(1)
        } else {
            usize::try_from(self.bytes.try_get_i16()?).ok()
        };
        let bytes = self.take(length.ok_or(RecordError::Invalid("name"))?)?;
        str::from_utf8(bytes).map_err(|_| RecordError::Invalid("name"))
    }

    fn tags(&mut self) -> Result<Vec<(usize, &'a [u8])>, RecordError> {
        let count = if self.flexible { self.varint()? } else { 0 };
        let mut tags = Vec::new();
        for _ in 0..count {
            let (tag, length) = (self.varint()?, self.varint()?);
            tags.push((tag, self.take(length)?));
        }
        Ok(tags)
    }

    fn partitions(&mut self) -> Result<BTreeSet<TopicPartition>, RecordError> {
        let mut partitions = BTreeSet::new();
        for _ in 0..self.count()? {
            let topic = TopicName::from(self.text()?);
            for _ in 0..self.count()? {
                partitions.insert(TopicPartition::new(topic.clone(), self.bytes.try_get_i32()?));
            }
            self.tags()?;
        }
        Ok(partitions)
    }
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
            encode_value(&prepared()),
            [b"\0\x01", HEAD, topics, TIMES, b"\x01\x02\x02\0\x02"].concat()
        );
    }

    #[test]
    fn a_value_of_version_0_is_read() {
        let topics = b"\0\0\0\x01\0\x01t\0\0\0\x02\0\0\0\0\0\0\0\x02";
        let expected = Transaction { protocol: Protocol::V1, ..prepared() };
        assert_eq!(decode_value(&[b"\0\0", HEAD, topics, TIMES].concat()), Ok(expected));
    }

    #[test]
    fn every_state_is_read_back() {
        for status in Status::ALL {
            let count = if status.is_idle() { 0 } else { 200 };
            let partitions = (0..count).map(|n| TopicPartition::new(format!("t{}", n / 150), n)).collect();
            let (previous_id, next_id) = (Some(ProducerId(1)), Some(ProducerId(9)));
            let transaction = Transaction { status, partitions, previous_id, next_id, ..prepared() };
            assert_eq!(decode_value(&encode_value(&transaction)), Ok(transaction));
        }
    }

    #[test]
    fn damage_is_an_error_or_another_value() {
        let value = encode_value(&prepared());
        for place in 0..value.len() {
            assert_eq!(decode_value(&value[..place]), Err(RecordError::Truncated));
            let mut damaged = value.to_vec();
            damaged[place] ^= 0xff;
            // The exception is the protocol, where any number from 2 up means the same.
            assert!(decode_value(&damaged) != Ok(prepared()) || place == value.len() - 1, "byte {place}");
        }
        assert_eq!(decode_key(b"\0\x01\0\0"), Err(RecordError::Version(1)));
        assert_eq!(decode_key(b"\0\0\xff\xff"), Err(RecordError::Invalid("name")));
    }
}
