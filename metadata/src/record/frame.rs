//! How one record is stored as the value of a Kafka record: a frame version, then the record as `prost` encodes it.

use prost::Message;

use super::MetadataRecord;

/// The unsigned varint that starts each of our values. Kafka's own start with 1, so one reader can serve both.
pub(crate) const FRAME_VERSION: u32 = 100;

/// A value that starts with our frame version but holds no record that we know.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum FrameError {
    #[error("it is malformed: {0}")]
    Malformed(#[from] prost::DecodeError),
    #[error("it is of a type that this version of mootlog does not know")]
    UnknownType,
}

/// `prost` decodes a oneof only as a field of some message.
#[derive(Message)]
struct Body {
    #[prost(
        oneof = "MetadataRecord",
        tags = "1, 2, 3, 4, 5, 6, 10, 12, 13, 15, 16, 18, 19, 20, 21, 23, 24, 25, 26, 29"
    )]
    record: Option<MetadataRecord>,
}

/// Writes the whole value, frame version included.
#[cfg(any(test, feature = "quorum"))]
pub(crate) fn encode(record: &MetadataRecord, value: &mut Vec<u8>) {
    prost::encoding::encode_varint(FRAME_VERSION.into(), value);
    record.encode(value);
}

/// The record in `body`, which is what follows the frame version.
pub(crate) fn decode(body: &[u8]) -> Result<MetadataRecord, FrameError> {
    Body::decode(body)?.record.ok_or(FrameError::UnknownType)
}

#[cfg(test)]
mod tests {
    use mootlog_base::TopicId;

    use super::*;
    use crate::record::{NoOpRecord, TopicRecord};

    #[test]
    fn a_record_comes_back_from_its_frame() {
        for record in [TopicRecord::new("orders", TopicId::ZERO).into(), NoOpRecord {}.into()] {
            let mut value = Vec::new();
            encode(&record, &mut value);
            assert_eq!(u32::from(value[0]), FRAME_VERSION);
            assert_eq!(decode(&value[1..]), Ok(record));
        }
    }

    #[test]
    fn an_unknown_or_cut_record_is_an_error() {
        let (empty_record_with_tag_7, cut_topic) = ([7 << 3 | 2, 0], [3 << 3 | 2, 9]);
        assert_eq!(decode(&empty_record_with_tag_7), Err(FrameError::UnknownType));
        assert!(matches!(decode(&cut_topic), Err(FrameError::Malformed(_))));
    }
}
