//! Copying a message from one version's layout to another's. Nothing is reserved for what a length claims.

use bytes::{BufMut, Bytes, BytesMut};
use mootlog_base::flexible::{self, Prefix};

use crate::wire::WireError;

/// One field of a structure.
#[derive(Clone, Copy)]
pub(super) enum Field {
    /// So many bytes.
    Fixed(usize),
    /// A string, or null.
    Text,
    /// An array of structures.
    Array(&'static [Field]),
    /// An array of 32-bit numbers, and one of strings.
    Numbers,
    Names,
    /// The versions before this one lack the field, and mean these bytes.
    Since(i16, &'static Field, &'static [u8]),
    /// So many bytes that only this old version has. In a response they are zero.
    OnlyIn(i16, usize),
    /// All that follows, which is the same in each version.
    Rest,
}

struct Rewriter<'a> {
    version: i16,
    is_request: bool,
    reads_flexible: bool,
    writes_flexible: bool,
    input: &'a [u8],
    out: &'a mut BytesMut,
    old_fields: Vec<Bytes>,
}

/// An old request in the modern layout, and the values that have no place there, in their order.
pub(super) fn request(
    fields: &[Field],
    version: i16,
    writes_flexible: bool,
    input: &[u8],
) -> Result<(BytesMut, Vec<Bytes>), WireError> {
    let (mut out, old_fields) = (BytesMut::with_capacity(input.len()), Vec::new());
    let mut rewriter = Rewriter {
        version,
        is_request: true,
        reads_flexible: false,
        writes_flexible,
        input,
        out: &mut out,
        old_fields,
    };
    let old_fields = rewriter.structure(fields).map(|()| rewriter.old_fields)?;
    Ok((out, old_fields))
}

/// Writes a modern response in the layout of an old version.
pub(super) fn response(
    fields: &[Field],
    version: i16,
    reads_flexible: bool,
    input: &[u8],
    out: &mut BytesMut,
) -> Result<(), WireError> {
    Rewriter {
        version,
        is_request: false,
        reads_flexible,
        writes_flexible: false,
        input,
        out,
        old_fields: Vec::new(),
    }
    .structure(fields)
}

impl<'a> Rewriter<'a> {
    fn structure(&mut self, fields: &[Field]) -> Result<(), WireError> {
        fields.iter().try_for_each(|field| self.field(*field))?;
        if self.reads_flexible {
            flexible::read_tags(&mut self.input, |_, _| Ok(())).map_err(|reason| WireError(reason.into()))?;
        }
        self.out.put_bytes(0, self.writes_flexible.into());
        Ok(())
    }

    fn field(&mut self, field: Field) -> Result<(), WireError> {
        match field {
            Field::Fixed(size) => self.copy(size)?,
            Field::Text => self.length(Prefix::I16).and_then(|length| self.copy(length))?,
            // Each element takes a byte at least, so a false count soon meets the end of the input.
            Field::Array(fields) => {
                (0..self.length(Prefix::I32)?).try_for_each(|_| self.structure(fields))?
            }
            Field::Numbers => (0..self.length(Prefix::I32)?).try_for_each(|_| self.copy(size_of::<i32>()))?,
            Field::Names => (0..self.length(Prefix::I32)?).try_for_each(|_| self.field(Field::Text))?,
            Field::Since(first, field, _) if self.version >= first => self.field(*field)?,
            Field::Since(.., default) if self.is_request => self.out.put_slice(default),
            Field::Since(_, field, _) => {
                let length = self.out.len();
                self.field(*field)?;
                self.out.truncate(length);
            }
            Field::OnlyIn(version, _) if self.version != version => {}
            Field::OnlyIn(_, size) if self.is_request => {
                let value = Bytes::copy_from_slice(self.take(size)?);
                self.old_fields.push(value);
            }
            Field::OnlyIn(_, size) => self.out.put_bytes(0, size),
            Field::Rest => self.copy(self.input.len())?,
        }
        Ok(())
    }

    /// Copies a length, and returns it. That of null is 0.
    fn length(&mut self, prefix: Prefix) -> Result<usize, WireError> {
        let length = prefix.or_compact(self.reads_flexible).read(&mut self.input);
        let length = length.map_err(|reason| WireError(reason.into()))?;
        // A name that was not UTF-8 has grown as it was repaired.
        if matches!(prefix, Prefix::I16) && length > Some(i16::MAX as usize) {
            return Err(WireError("a string is too long for this version".into()));
        }
        prefix.or_compact(self.writes_flexible).write(length, |bytes| self.out.put_slice(bytes));
        Ok(length.unwrap_or(0))
    }

    fn copy(&mut self, size: usize) -> Result<(), WireError> {
        self.take(size).map(|bytes| self.out.put_slice(bytes))
    }

    fn take(&mut self, size: usize) -> Result<&'a [u8], WireError> {
        self.input
            .split_off(..size)
            .ok_or_else(|| WireError("the frame ends in the middle of a field".into()))
    }
}
