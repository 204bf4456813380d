//! Lengths and tagged fields, which the flexible versions of Kafka's messages encode in their own way (KIP-482).
//!
//! Requests, responses, the coordinators' records and the metadata log all use them.

use crate::varint;

/// A value, or what is wrong with its bytes.
pub type Field<T> = Result<T, &'static str>;

/// The error for bytes that end too soon.
pub const CUT_SHORT: &str = "it ends inside a field";

/// How the length of a string, an array or some bytes is written.
#[derive(Clone, Copy, Debug)]
pub enum Prefix {
    /// A varint of the length plus one, or 0 for null.
    Compact,
    /// The length, or -1 for null.
    I16,
    /// The length, or -1 for null.
    I32,
}

impl Prefix {
    /// What stands for this prefix in a version that may be flexible.
    pub fn or_compact(self, flexible: bool) -> Self {
        if flexible { Self::Compact } else { self }
    }

    /// Takes a length from the front of `input`. Null gives `None`.
    pub fn read(self, input: &mut &[u8]) -> Field<Option<usize>> {
        let length = match self {
            Self::Compact => i64::from(read_varint(input)?) - 1,
            Self::I16 => i16::from_be_bytes(read_fixed(input)?).into(),
            Self::I32 => i32::from_be_bytes(read_fixed(input)?).into(),
        };
        Ok(length.try_into().ok())
    }

    /// Gives `put` the bytes of a length, which must fit the prefix.
    pub fn write(self, length: Option<usize>, mut put: impl FnMut(&[u8])) {
        let length = length.map_or(-1, |length| length as i64);
        match self {
            Self::Compact => varint::write((length + 1) as u64, |byte| put(&[byte])),
            Self::I16 => put(&i16::try_from(length).expect("the text fits its prefix").to_be_bytes()),
            Self::I32 => put(&i32::try_from(length).expect("no message is that long").to_be_bytes()),
        }
    }
}

/// Takes `N` bytes from the front of `input`.
pub fn read_fixed<const N: usize>(input: &mut &[u8]) -> Field<[u8; N]> {
    let (field, rest) = input.split_first_chunk().ok_or(CUT_SHORT)?;
    *input = rest;
    Ok(*field)
}

/// Takes an unsigned varint from the front of `input`. As Java does, it drops the bits above the 32nd.
pub fn read_varint(input: &mut &[u8]) -> Field<u32> {
    let error = if input.len() >= 5 { "a varint exceeds five bytes" } else { CUT_SHORT };
    varint::read::<5>(input).map(|value| value as u32).ok_or(error)
}

/// Takes the tagged fields that end a structure, and shows `visit` each one's tag and bytes.
pub fn read_tags<'a>(input: &mut &'a [u8], mut visit: impl FnMut(u32, &'a [u8]) -> Field<()>) -> Field<()> {
    for _ in 0..read_varint(input)? {
        let (tag, size) = (read_varint(input)?, read_varint(input)?);
        visit(tag, input.split_off(..size as usize).ok_or(CUT_SHORT)?)?;
    }
    Ok(())
}

/// Gives `put` the tagged fields that end a structure. Each field's tag is its place in `fields`.
pub fn write_tags(fields: &[Option<&[u8]>], mut put: impl FnMut(&[u8])) {
    varint::write(fields.iter().flatten().count() as u64, |byte| put(&[byte]));
    for (tag, field) in (0..).zip(fields) {
        if let Some(field) = field {
            [tag, field.len() as u64]
                .into_iter()
                .for_each(|number| varint::write(number, |byte| put(&[byte])));
            put(field);
        }
    }
}
