//! Fields in the encoding of Kafka's wire protocol, which its records and embedded messages use too.

use std::borrow::Cow;

use bytes::{BufMut, Bytes};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::flexible::{self, Prefix};
use mootlog_base::{TopicId, TopicName, Uuid};
use mootlog_protocol::wire::text;

/// Whether a record, and a reply of any version, can hold this text.
pub(crate) fn fits(text: &str) -> bool {
    i16::try_from(text.len()).is_ok()
}

/// Reads fields, giving `None` for bytes that are not one. What it returns never shares the input's buffer.
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    /// Whether lengths are varints and structures end in tagged fields (KIP-482).
    pub(crate) flexible: bool,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, flexible: false }
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..length)
    }

    fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        flexible::read_fixed(&mut self.rest).ok()
    }

    pub(crate) fn i8(&mut self) -> Option<i8> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub(crate) fn i16(&mut self) -> Option<i16> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub(crate) fn i32(&mut self) -> Option<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub(crate) fn i64(&mut self) -> Option<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub(crate) fn topic_id(&mut self) -> Option<TopicId> {
        self.fixed().map(Uuid::from_bytes).map(TopicId)
    }

    /// A length, which is itself `None` for null.
    fn length(&mut self, prefix: Prefix) -> Option<Option<usize>> {
        prefix.or_compact(self.flexible).read(&mut self.rest).ok()
    }

    /// Java replaces what is not UTF-8, so a subscription that holds such a name is still a subscription.
    fn nullable_str(&mut self) -> Option<Option<Cow<'a, str>>> {
        let Some(length) = self.length(Prefix::I16)? else { return Some(None) };
        Some(String::from_utf8_lossy(self.take(length)?)).filter(|text| fits(text)).map(Some)
    }

    pub(crate) fn nullable_string(&mut self) -> Option<Option<StrBytes>> {
        Some(self.nullable_str()?.map(text))
    }

    pub(crate) fn string(&mut self) -> Option<StrBytes> {
        self.nullable_string()?
    }

    pub(crate) fn topic_name(&mut self) -> Option<TopicName> {
        self.nullable_str()?.as_deref().map(TopicName::from)
    }

    pub(crate) fn nullable_bytes(&mut self) -> Option<Option<Bytes>> {
        let Some(length) = self.length(Prefix::I32)? else { return Some(None) };
        Some(Some(Bytes::copy_from_slice(self.take(length)?)))
    }

    pub(crate) fn bytes(&mut self) -> Option<Bytes> {
        self.nullable_bytes()?
    }

    /// An array. Its stated length reserves nothing, so a false one just runs into the end of the input.
    pub(crate) fn array<T, C: FromIterator<T>>(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<C> {
        let length = self.length(Prefix::I32)??;
        (0..length).map(|_| element(self)).collect()
    }

    /// Like [`Reader::array`], but null reads as empty.
    pub(crate) fn nullable_array<T>(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let length = self.length(Prefix::I32)?.unwrap_or(0);
        (0..length).map(|_| element(self)).collect()
    }

    /// Reads the end of a structure, and returns those of its tagged fields 0 to `N - 1` that it has.
    pub(crate) fn tagged<const N: usize>(&mut self) -> Option<[Option<Self>; N]> {
        let mut fields = [const { None }; N];
        if self.flexible {
            let keep = |tag: u32, rest| {
                if let Some(field) = fields.get_mut(tag as usize) {
                    *field = Some(Self { rest, flexible: true });
                }
                Ok(())
            };
            flexible::read_tags(&mut self.rest, keep).ok()?;
        }
        Some(fields)
    }

    /// Reads the end of a structure, and returns its tagged field 0 if it has one.
    pub(crate) fn tags(&mut self) -> Option<Option<Self>> {
        self.tagged().map(|[first]| first)
    }
}

/// Writes the fields that a [`Reader`] reads.
pub(crate) struct Writer {
    bytes: Vec<u8>,
    flexible: bool,
}

impl Writer {
    /// Starts a key with its kind, or a value with its version.
    pub(crate) fn new(version: i16) -> Self {
        let mut bytes = Vec::with_capacity(64);
        bytes.put_i16(version);
        Self { bytes, flexible: false }
    }

    pub(crate) fn flexible(version: i16) -> Self {
        Self { flexible: true, ..Self::new(version) }
    }

    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.put_slice(bytes);
        self
    }

    pub(crate) fn i8(&mut self, value: i8) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub(crate) fn i16(&mut self, value: i16) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub(crate) fn i32(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub(crate) fn i64(&mut self, value: i64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub(crate) fn topic_id(&mut self, id: TopicId) -> &mut Self {
        self.raw(&id.0.to_bytes())
    }

    fn length(&mut self, prefix: Prefix, length: Option<usize>) -> &mut Self {
        prefix.or_compact(self.flexible).write(length, |bytes| self.bytes.put_slice(bytes));
        self
    }

    pub(crate) fn nullable_string(&mut self, text: Option<&str>) -> &mut Self {
        assert!(text.is_none_or(fits), "stored text is checked to fit");
        self.length(Prefix::I16, text.map(str::len)).raw(text.unwrap_or_default().as_bytes())
    }

    pub(crate) fn string(&mut self, text: &str) -> &mut Self {
        self.nullable_string(Some(text))
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.length(Prefix::I32, Some(bytes.len())).raw(bytes)
    }

    pub(crate) fn array<T>(
        &mut self,
        elements: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        element: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        let elements = elements.into_iter();
        let writer = self.length(Prefix::I32, Some(elements.len()));
        elements.fold(writer, element)
    }

    /// Ends a flexible structure that has no tagged fields.
    pub(crate) fn no_tags(&mut self) -> &mut Self {
        self.tagged(&[])
    }

    /// Ends a structure, which has tags only if it is flexible. Each field's tag is its place in `fields`.
    pub(crate) fn tagged(&mut self, fields: &[Option<&[u8]>]) -> &mut Self {
        if self.flexible {
            flexible::write_tags(fields, |bytes| self.bytes.put_slice(bytes));
        }
        self
    }

    /// Ends a flexible structure with its tagged field 0.
    pub(crate) fn first_tag(&mut self, field: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let mut inner = Self { bytes: Vec::new(), flexible: true };
        field(&mut inner);
        self.tagged(&[Some(&inner.bytes)])
    }

    pub(crate) fn null_array(&mut self) -> &mut Self {
        self.length(Prefix::I32, None)
    }

    pub(crate) fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.bytes).into()
    }
}

#[test]
fn text_that_is_not_utf8_is_repaired() {
    assert_eq!(Reader::new(b"\0\x02a\xff").string().as_deref(), Some("a\u{fffd}"));
}
