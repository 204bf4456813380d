//! Reads Kafka's primitive types from a frame that we own, so that records can be split off and stamped in place.

use bytes::{Buf, Bytes, BytesMut, TryGetError};
use kafka_protocol::protocol::StrBytes;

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
    fn varint(&mut self) -> Result<u32, WireError> {
        let mut rest = &self.bytes[..];
        let value = mootlog_base::varint::read::<5>(&mut rest);
        self.bytes.advance(self.bytes.len() - rest.len());
        // Java drops the bits above the 32nd too.
        let value = value.map(|value| value as u32);
        value.ok_or_else(|| WireError("a varint is cut short, or longer than five bytes".into()))
    }

    /// A length, or none for null. It is never more than what remains.
    fn length(&mut self, short: bool) -> Result<Option<usize>, WireError> {
        let length = match (self.flexible, short) {
            (true, _) => i64::from(self.varint()?) - 1,
            (false, true) => self.bytes.try_get_i16()?.into(),
            (false, false) => self.bytes.try_get_i32()?.into(),
        };
        usize::try_from(length).ok().map(|length| self.within(length)).transpose()
    }

    fn within(&self, length: usize) -> Result<usize, WireError> {
        if length > self.bytes.len() {
            return Err(WireError(format!(
                "a length of {length} exceeds the {} bytes left",
                self.bytes.len()
            )));
        }
        Ok(length)
    }

    pub(super) fn array_length(&mut self) -> Result<usize, WireError> {
        self.length(false)?.ok_or_else(|| WireError("an array that must be present is null".into()))
    }

    pub(super) fn nullable_bytes(&mut self) -> Result<Option<BytesMut>, WireError> {
        Ok(self.length(false)?.map(|length| self.bytes.split_to(length)))
    }

    pub(super) fn nullable_string(&mut self) -> Result<Option<StrBytes>, WireError> {
        self.length(true)?.map(|length| java_text(self.bytes.split_to(length).freeze())).transpose()
    }

    pub(super) fn skip_tags(&mut self) -> Result<(), WireError> {
        for _ in 0..if self.flexible { self.varint()? } else { 0 } {
            self.varint()?;
            let size = self.varint()? as usize;
            self.bytes.advance(self.within(size)?);
        }
        Ok(())
    }
}
