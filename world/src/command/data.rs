//! Keys and values, which may be any bytes, as text.

use std::fmt;
use std::ops::Deref;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::line::quote;

/// A record's key or value, or a header's.
///
/// In JSON it is a string if it is UTF-8, and otherwise `{"hex": "00ff"}`. It displays without control characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Spelling", try_from = "Spelling")]
pub struct Data(pub Bytes);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Binary { hex: String },
}

impl Data {
    /// The bytes as text, if they are UTF-8.
    pub fn text(&self) -> Option<&str> {
        str::from_utf8(&self.0).ok()
    }

    pub(super) fn hex(&self) -> String {
        let digits = self.0.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
    }

    pub(super) fn from_hex(hex: &str) -> Result<Self, String> {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let bytes =
            hex.as_bytes().chunks(2).map(|pair| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8));
        bytes.collect::<Option<_>>().map(Self).ok_or_else(|| format!("{hex:?} is not pairs of hex digits"))
    }

    pub(super) fn copy(bytes: impl AsRef<[u8]>) -> Self {
        Self(Bytes::copy_from_slice(bytes.as_ref()))
    }
}

impl Deref for Data {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Data> for Spelling {
    fn from(data: Data) -> Self {
        data.text().map_or_else(|| Self::Binary { hex: data.hex() }, |text| Self::Text(text.into()))
    }
}

impl TryFrom<Spelling> for Data {
    type Error = String;

    fn try_from(spelling: Spelling) -> Result<Self, String> {
        match spelling {
            Spelling::Text(text) => Ok(Self(text.into())),
            Spelling::Binary { hex } => Self::from_hex(&hex),
        }
    }
}

/// Text is always in quotes, so that it differs from `null` and from `0x00ff`.
impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.text().map(quote) {
            Some(word) if word.starts_with('"') => f.write_str(&word),
            Some(word) => write!(f, "\"{word}\""),
            None => write!(f, "0x{}", self.hex()),
        }
    }
}
