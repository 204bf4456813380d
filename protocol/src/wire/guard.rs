//! Makes `kafka-protocol` read a message as Kafka does, and keeps it from trusting the lengths that it reads.
//!
//! The crate reserves room for as many array elements as a message claims, so four bytes can abort the process.
//! It also refuses text that is not UTF-8, which Java repairs. The guard stands between the crate and the bytes, and
//! changes what the crate reads. It is not told a field's type, so it goes by the place in the crate that asks.

use std::ops::Range;
use std::panic::Location;
use std::sync::LazyLock;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::messages::{DescribeClusterRequest, HeartbeatRequest};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

use super::WireError;
use super::reader::java_text;

/// Numbers up to this pass whatever remains, since most are not lengths at all. No known tag is as high.
const HARMLESS: usize = 1 << 12;

type Caller = &'static Location<'static>;

/// The places in the crate that read a boolean, a string and a compact string.
struct Readers {
    boolean: Option<Caller>,
    strings: [Option<Caller>; 2],
}

/// They are found by decoding messages that begin with such a field.
static READERS: LazyLock<Readers> = LazyLock::new(|| Readers {
    boolean: Guard::watch::<DescribeClusterRequest>(&[0, 0], 0).first_byte,
    strings: [(&[0; 8], 0), (&[1, 0, 0, 0, 0, 1, 0, 0], 4)]
        .map(|(message, version)| Guard::watch::<HeartbeatRequest>(message, version).first_slice),
});

/// Decodes a message from the front of `bytes`, reserving memory only in proportion to their size.
pub fn decode_guarded<M: Decodable>(bytes: &mut Bytes, version: i16) -> Result<M, WireError> {
    let mut guard = Guard::new(bytes.clone(), &READERS);
    let mut decoded = M::decode(&mut guard, version);
    if decoded.is_ok() && guard.clamped {
        // A clamped length exceeds what remains and fails the decode. So only ordinary integers were clamped,
        // and a second pass can let them all through.
        guard = Guard { trusts_integers: true, ..Guard::new(bytes.clone(), &READERS) };
        decoded = M::decode(&mut guard, version);
    }
    *bytes = guard.bytes;
    decoded.map_err(|error| guard.refusal.unwrap_or_else(|| WireError(format!("{error:#}"))))
}

struct Guard<'a> {
    bytes: Bytes,
    readers: &'a Readers,
    trusts_integers: bool,
    /// Whether an `i32` was too large to be a length, and was replaced.
    clamped: bool,
    /// The bits of the present varint that the crate has yet to read.
    varint: Option<usize>,
    /// Why the guard failed the decode, which the crate's error cannot say.
    refusal: Option<WireError>,
    first_byte: Option<Caller>,
    first_slice: Option<Caller>,
}

impl<'a> Guard<'a> {
    fn new(bytes: Bytes, readers: &'a Readers) -> Self {
        let (varint, refusal, first_byte, first_slice) = Default::default();
        Self {
            bytes,
            readers,
            trusts_integers: false,
            clamped: false,
            varint,
            refusal,
            first_byte,
            first_slice,
        }
    }

    /// Decodes a small message, to see who reads it.
    fn watch<M: Decodable>(message: &'static [u8], version: i16) -> Self {
        let mut guard =
            Self::new(Bytes::from_static(message), &Readers { boolean: None, strings: [None; 2] });
        M::decode(&mut guard, version).expect("the message is well-formed");
        guard
    }

    /// The least number that is too large for a length here, and is no known tag.
    fn too_large(&self) -> usize {
        (self.bytes.len() + 2).max(HARMLESS)
    }

    /// A varint is a length, a count or a tag. Clamping it changes nothing: the first two still run into the end of
    /// the message, and the tag is still unknown (KIP-482).
    fn take_varint(&mut self) -> Result<usize, TryGetError> {
        let mut rest = &self.bytes[..];
        let value = mootlog_base::flexible::read_varint(&mut rest);
        let value = value.map_err(|_| TryGetError { requested: 5, available: self.bytes.len() })?;
        self.bytes.advance(self.bytes.len() - rest.len());
        Ok((value as usize).min(self.too_large()))
    }
}

impl Buf for Guard<'_> {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }

    /// The crate reads booleans this way, and varints a byte at a time.
    #[track_caller]
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let caller = Some(Location::caller());
        self.first_byte = self.first_byte.or(caller);
        if caller == self.readers.boolean {
            return self.bytes.try_get_u8();
        }
        let bits = self.varint.map_or_else(|| self.take_varint(), Ok)?;
        self.varint = Some(bits >> 7).filter(|higher| *higher > 0);
        Ok(bits as u8 & 0x7f | if self.varint.is_some() { 0x80 } else { 0 })
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let value = self.bytes.try_get_i32()?;
        let too_large = i32::try_from(self.too_large()).unwrap_or(i32::MAX);
        if value > too_large && !self.trusts_integers {
            self.clamped = true;
            return Ok(too_large);
        }
        Ok(value)
    }
}

impl ByteBuf for Guard<'_> {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }

    /// The crate reads strings, byte arrays and unknown tagged fields this way.
    #[track_caller]
    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        let caller = Some(Location::caller());
        self.first_slice = self.first_slice.or(caller);
        let bytes = self.bytes.try_get_bytes(size)?;
        if !self.readers.strings.contains(&caller) {
            return Ok(bytes);
        }
        java_text(bytes).map(|text| text.into_bytes()).map_err(|refusal| {
            self.refusal = Some(refusal);
            NotEnoughBytesError
        })
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::{FetchRequest, MetadataRequest, SyncGroupRequest};
    use kafka_protocol::protocol::Encodable;

    use super::*;

    fn decode<M: Decodable>(parts: &[&[u8]], version: i16) -> Result<M, WireError> {
        decode_guarded(&mut parts.concat().into(), version)
    }

    #[test]
    fn a_false_array_length_is_an_error_and_not_an_allocation() {
        for (version, body) in [(1, &b"\x7f\xff\xff\xff"[..]), (12, b"\xff\xff\xff\xff\x07")] {
            assert!(decode::<MetadataRequest>(&[body], version).is_err());
        }
    }

    #[test]
    fn a_large_ordinary_integer_arrives_unchanged() {
        let request = FetchRequest::default().with_max_bytes(50 << 20);
        let mut body = Vec::new();
        request.encode(&mut body, 11).unwrap();
        assert_eq!(decode(&[&body], 11), Ok(request));
    }

    #[test]
    fn any_byte_but_zero_is_true_and_any_unknown_tag_is_skipped() {
        let tags = b"\x02\x89\x27\x02hi\xff\xff\xff\xff\x07\x00";
        let flexible: MetadataRequest = decode(&[b"\x01\xff\x80\xff", tags], 10).unwrap();
        let plain: MetadataRequest = decode(&[b"\0\0\0\0\xff\x80\xff"], 8).unwrap();
        for request in [flexible, plain] {
            assert!(request.allow_auto_topic_creation && request.include_cluster_authorized_operations);
            assert!(request.include_topic_authorized_operations);
        }
    }

    #[test]
    fn text_is_repaired_and_bytes_are_not() {
        let generation = b"\x7f\0\0\0";
        let plain = decode(&[b"\0\x02g\xff", generation, b"\0\0\0\0\0\x01\0\0\0\0\0\x01\xff"], 0);
        let flexible = decode(&[b"\x03g\xff", generation, b"\x01\0\x02\x01\x02\xff\0\0"], 4);
        for request in [plain, flexible] {
            let request: SyncGroupRequest = request.unwrap();
            assert_eq!((request.group_id.as_str(), request.generation_id), ("g\u{fffd}", 0x7f00_0000));
            assert_eq!(request.assignments[0].assignment, b"\xff"[..]);
        }
    }

    #[test]
    fn a_compact_string_is_no_longer_than_a_plain_one() {
        let named = |length: &[u8], size| {
            decode::<HeartbeatRequest>(&[length, &vec![b'g'; size], b"\0\0\0\0\x01\0\0"], 4)
        };
        assert!(named(b"\x80\x80\x02", 32_767).is_ok());
        assert!(named(b"\x81\x80\x02", 32_768).unwrap_err().to_string().contains("32768 bytes"));
    }
}
