//! Reads Kafka's primitive types from a frame that we own, so that records can be split off and stamped in place.

use bytes::{Buf, Bytes, BytesMut, TryGetError};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::flexible::{self, Field, Prefix};

use super::WireError;

pub(super) struct Reader {
    pub(super) bytes: BytesMut,
    /// Whether lengths are varints and structures end in tagged fields (KIP-482).
    pub(super) flexible: bool,
}

impl From<TryGetError> for WireError {
    fn from(_: TryGetError) -> Self {
        Self("the frame ends in the middle of a field".into())
    }
}

/// A string field as Kafka reads it. Java replaces what is not UTF-8, and so Kafka refuses nothing for that.
pub(super) fn java_text(bytes: Bytes) -> Result<StrBytes, WireError> {
    if bytes.len() > i16::MAX as usize {
        return Err(WireError(format!(
            "a string of {} bytes is over the limit of {}",
            bytes.len(),
            i16::MAX
        )));
    }
    Ok(StrBytes::from_utf8(bytes.clone())
        .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned().into()))
}

impl Reader {
    /// Reads from the front of the frame with a function that takes a slice.
    fn take<T>(&mut self, read: impl FnOnce(&mut &[u8]) -> Field<T>) -> Result<T, WireError> {
        let mut rest = &self.bytes[..];
        let value = read(&mut rest).map_err(|reason| WireError(reason.into()))?;
        self.bytes.advance(self.bytes.len() - rest.len());
        Ok(value)
    }

    /// A length, or none for null. It is never more than what remains.
    fn length(&mut self, prefix: Prefix) -> Result<Option<usize>, WireError> {
        let prefix = prefix.or_compact(self.flexible);
        match (self.take(|rest| prefix.read(rest))?, self.bytes.len()) {
            (Some(length), left) if length > left => {
                Err(WireError(format!("a length of {length} exceeds the {left} bytes left")))
            }
            (length, _) => Ok(length),
        }
    }

    pub(super) fn array_length(&mut self) -> Result<usize, WireError> {
        self.length(Prefix::I32)?.ok_or_else(|| WireError("an array that must be present is null".into()))
    }

    pub(super) fn nullable_bytes(&mut self) -> Result<Option<BytesMut>, WireError> {
        Ok(self.length(Prefix::I32)?.map(|length| self.bytes.split_to(length)))
    }

    pub(super) fn nullable_string(&mut self) -> Result<Option<StrBytes>, WireError> {
        self.length(Prefix::I16)?.map(|length| java_text(self.bytes.split_to(length).freeze())).transpose()
    }

    pub(super) fn skip_tags(&mut self) -> Result<(), WireError> {
        if self.flexible { self.take(|rest| flexible::read_tags(rest, |_, _| Ok(()))) } else { Ok(()) }
    }
}
