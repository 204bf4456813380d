//! Kafka's flexible encoding, as far as metadata records use it.

pub(super) use mootlog_base::flexible::Field;
use mootlog_base::flexible::{self, CUT_SHORT, Prefix};
use mootlog_base::{BrokerEpoch, NodeId, PartitionId, TopicId, Uuid};

/// The bytes of a record that are still to be read.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    fn fixed<const N: usize>(&mut self) -> Field<[u8; N]> {
        flexible::read_fixed(&mut self.0)
    }

    pub(super) fn varint(&mut self) -> Field<u32> {
        flexible::read_varint(&mut self.0)
    }

    pub(super) fn bool(&mut self) -> Field<bool> {
        Ok(self.i8()? != 0)
    }

    pub(super) fn i8(&mut self) -> Field<i8> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub(super) fn i16(&mut self) -> Field<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub(super) fn u16(&mut self) -> Field<u16> {
        self.fixed().map(u16::from_be_bytes)
    }

    pub(super) fn i32(&mut self) -> Field<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub(super) fn i64(&mut self) -> Field<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub(super) fn f64(&mut self) -> Field<f64> {
        self.fixed().map(f64::from_be_bytes)
    }

    pub(super) fn bytes(&mut self) -> Field<Vec<u8>> {
        let length = Prefix::Compact.read(&mut self.0)?.ok_or("bytes that are required are null")?;
        Ok(self.0.split_off(..length).ok_or(CUT_SHORT)?.to_vec())
    }

    pub(super) fn uuid(&mut self) -> Field<Uuid> {
        self.fixed().map(Uuid::from_bytes)
    }

    pub(super) fn node(&mut self) -> Field<NodeId> {
        self.i32().map(NodeId)
    }

    pub(super) fn broker_epoch(&mut self) -> Field<BrokerEpoch> {
        self.i64().map(BrokerEpoch)
    }

    pub(super) fn partition(&mut self) -> Field<PartitionId> {
        let index = self.i32()?;
        Ok(PartitionId::new(TopicId(self.uuid()?), index))
    }

    pub(super) fn nullable_string(&mut self) -> Field<Option<String>> {
        let Some(length) = Prefix::Compact.read(&mut self.0)? else { return Ok(None) };
        // Java replaces what is not UTF-8 too.
        Ok(Some(String::from_utf8_lossy(self.0.split_off(..length).ok_or(CUT_SHORT)?).into_owned()))
    }

    pub(super) fn string(&mut self) -> Field<String> {
        self.nullable_string()?.ok_or("a string that is required is null")
    }

    /// A long list grows only as its items are read, so a false count reserves little.
    pub(super) fn nullable_list<T>(&mut self, item: impl Fn(&mut Self) -> Field<T>) -> Field<Option<Vec<T>>> {
        let Some(count) = Prefix::Compact.read(&mut self.0)? else { return Ok(None) };
        let mut list = Vec::with_capacity(count.min(8));
        for _ in 0..count {
            list.push(item(self)?);
        }
        Ok(Some(list))
    }

    pub(super) fn list<T>(&mut self, item: impl Fn(&mut Self) -> Field<T>) -> Field<Vec<T>> {
        self.nullable_list(item)?.ok_or("a list that is required is null")
    }

    /// Shows `visit` each tagged field. Those that it does not read are skipped.
    pub(super) fn tags(&mut self, mut visit: impl FnMut(u32, &mut Fields<'a>) -> Field<()>) -> Field<()> {
        flexible::read_tags(&mut self.0, |tag, field| visit(tag, &mut Fields(field)))
    }

    /// Skips the tag section that closes a structure, and passes on what was read before it.
    pub(super) fn close<T>(&mut self, structure: T) -> Field<T> {
        self.tags(|_, _| Ok(())).map(|()| structure)
    }
}
