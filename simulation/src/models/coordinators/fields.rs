//! Reading the records that a coordinator has written, in Kafka's formats.

use bytes::{Buf, Bytes};

pub(super) struct Fields(pub(super) Bytes);

impl Fields {
    pub(super) fn bytes(&mut self, length: usize) -> Option<Bytes> {
        (length <= self.0.len()).then(|| self.0.split_to(length))
    }

    pub(super) fn number(&mut self, length: usize) -> Option<i64> {
        self.0.try_get_int(length).ok()
    }

    pub(super) fn varint(&mut self) -> Option<usize> {
        let length = self.0.iter().position(|byte| *byte < 0x80)? + 1;
        Some(self.bytes(length)?.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f)))
    }

    pub(super) fn text(&mut self) -> Option<String> {
        let length = self.number(2)?.try_into().ok()?;
        String::from_utf8(self.bytes(length)?.into()).ok()
    }

    pub(super) fn compact_text(&mut self) -> Option<String> {
        let length = self.varint()?.checked_sub(1)?;
        String::from_utf8(self.bytes(length)?.into()).ok()
    }

    /// An array of topics, each with its partitions. In a flexible record it is compact, and has no tags set.
    pub(super) fn partitions<T: Clone>(
        &mut self,
        is_flexible: bool,
        topic: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<Vec<(T, i32)>> {
        let length = |it: &mut Self| if is_flexible { Some(it.varint()? as i64 - 1) } else { it.number(4) };
        let mut partitions = Vec::new();
        for _ in 0..length(self)? {
            let topic = topic(self)?;
            for _ in 0..length(self)? {
                partitions.push((topic.clone(), self.number(4)? as i32));
            }
            self.bytes(is_flexible.into())?;
        }
        Some(partitions)
    }
}
