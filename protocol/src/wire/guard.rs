//! Keeps `kafka-protocol` from trusting the lengths that it reads.
//!
//! The crate reserves room for as many array elements as a message claims, so four bytes can abort the process.
//! It reads a length as an `i32`, or as a varint a byte at a time, and the guard bounds both.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::ByteBuf;

use super::WireError;

/// Numbers up to this pass whatever remains, since most are not lengths at all.
const HARMLESS: usize = 1 << 12;

/// Decodes a message from the front of `bytes`, reserving memory only in proportion to their size.
pub fn decode_guarded<M: Decodable>(bytes: &mut Bytes, version: i16) -> Result<M, WireError> {
    let mut guard = Guard { bytes: bytes.clone(), clamped: false };
    let mut decoded = M::decode(&mut guard, version);
    if decoded.is_ok() && guard.clamped {
        // A clamped length exceeds what remains and fails the decode. So only ordinary integers were clamped,
        // every length is honest, and the plain bytes are safe.
        decoded = M::decode(bytes, version);
    } else {
        *bytes = guard.bytes;
    }
    decoded.map_err(|error| WireError(format!("{error:#}")))
}

struct Guard {
    bytes: Bytes,
    clamped: bool,
}

impl Guard {
    fn limit(&self) -> usize {
        (self.bytes.len() + 1).max(HARMLESS)
    }

    fn peek_varint(&self) -> u64 {
        let mut value = 0;
        for (place, byte) in self.bytes.iter().take(5).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * place);
            if byte & 0x80 == 0 {
                break;
            }
        }
        value
    }
}

impl Buf for Guard {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }

    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let claimed = usize::try_from(self.peek_varint()).unwrap_or(usize::MAX);
        if claimed > self.limit() {
            return Err(TryGetError { requested: claimed, available: self.bytes.len() });
        }
        self.bytes.try_get_u8()
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let value = self.bytes.try_get_i32()?;
        if usize::try_from(value).is_ok_and(|value| value > self.limit()) {
            self.clamped = true;
            return Ok(i32::try_from(self.bytes.len() + 1).unwrap_or(i32::MAX));
        }
        Ok(value)
    }
}

impl ByteBuf for Guard {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::{FetchRequest, MetadataRequest};
    use kafka_protocol::protocol::Encodable;

    use super::*;

    #[test]
    fn a_false_array_length_is_an_error_and_not_an_allocation() {
        for (version, body) in [(1, &b"\x7f\xff\xff\xff"[..]), (12, b"\xff\xff\xff\xff\x0f")] {
            assert!(decode_guarded::<MetadataRequest>(&mut Bytes::from_static(body), version).is_err());
        }
    }

    #[test]
    fn a_large_ordinary_integer_arrives_unchanged() {
        let request = FetchRequest::default().with_max_bytes(50 << 20);
        let mut body = Vec::new();
        request.encode(&mut body, 11).unwrap();
        assert_eq!(decode_guarded(&mut body.into(), 11), Ok(request));
    }
}
