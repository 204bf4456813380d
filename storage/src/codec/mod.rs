//! The compression codecs, framed as Kafka frames them.

#[cfg(feature = "codecs")]
mod gzip;
#[cfg(feature = "codecs")]
mod lz4;
#[cfg(feature = "codecs")]
mod snappy;
#[cfg(feature = "codecs")]
mod zstd;

use std::fmt;
use std::io::{Read, Write};
use std::str::FromStr;

/// The most that one batch's records may inflate to. Decoding stops there.
pub const MAX_INFLATED_BYTES: usize = 128 << 20;
/// The most that all the batches of one request may inflate to, since no other client is served meanwhile.
pub const MAX_INFLATED_REQUEST_BYTES: usize = 512 << 20;

/// How much a decoder that fails may have inflated without yielding it: one LZ4 block.
const LARGEST_BLOCK: usize = 4 << 20;
const LZ4_FLAGS_AT: usize = 4;
const LZ4_BLOCK_CHECKSUMS: u8 = 0x10;

/// How a batch's records are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Codec {
    /// Not at all.
    #[default]
    None = 0,
    /// A gzip stream.
    Gzip = 1,
    /// One raw snappy block, or the xerial stream of them.
    Snappy = 2,
    /// An LZ4 frame.
    Lz4 = 3,
    /// Zstandard frames.
    Zstd = 4,
}

/// How hard the broker tries when it compresses. The LZ4 encoder has a single level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompressionLevels {
    /// 1 to 9, or -1 for zlib's default.
    pub gzip: i32,
    /// Up to 22.
    pub zstd: i32,
}

impl Default for CompressionLevels {
    fn default() -> Self {
        Self { gzip: -1, zstd: 3 }
    }
}

/// Why a payload could not be decompressed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InflateError {
    /// It holds more than the limit, in bytes.
    #[error("the records inflate to more than the limit of {0} bytes")]
    TooLarge(usize),
    /// It and the batches before it in its request hold more than [`MAX_INFLATED_REQUEST_BYTES`].
    #[error("the request's records inflate to more than the limit of {MAX_INFLATED_REQUEST_BYTES} bytes")]
    OverBudget,
    /// Kafka's reader would refuse it.
    #[error("{0}")]
    Malformed(String),
    /// This build has no codecs.
    #[error("{0} needs the `codecs` feature of mootlog-storage")]
    Unsupported(Codec),
}

fn malformed(reason: impl ToString) -> InflateError {
    InflateError::Malformed(reason.to_string())
}

impl Codec {
    /// Every codec, in the order of their numbers.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// The codec's value of `compression.type`.
    pub fn name(self) -> &'static str {
        ["uncompressed", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }

    /// Adds `plain` to `out` as Kafka writes it.
    ///
    /// # Panics
    ///
    /// If it is not [`Codec::None`], and the `codecs` feature is off.
    #[cfg_attr(not(feature = "codecs"), allow(unused_variables))]
    pub fn compress(self, plain: &[u8], levels: CompressionLevels, out: &mut Vec<u8>) {
        let written = match self {
            Self::None => out.write_all(plain),
            #[cfg(feature = "codecs")]
            Self::Gzip => gzip::compress(plain, levels.gzip, out),
            #[cfg(feature = "codecs")]
            Self::Snappy => snappy::compress(plain, out),
            #[cfg(feature = "codecs")]
            Self::Lz4 => return lz4::compress(plain, out),
            #[cfg(feature = "codecs")]
            Self::Zstd => zstd::compress(plain, levels.zstd, out),
            #[cfg(not(feature = "codecs"))]
            _ => panic!("{}", InflateError::Unsupported(self)),
        };
        written.expect("compressing into memory cannot fail");
    }

    /// Reads `payload` as Kafka reads it, giving up once it has yielded more than `limit` bytes.
    pub fn decompress(self, payload: &[u8], limit: usize) -> Result<Vec<u8>, InflateError> {
        let mut plain = Vec::new();
        self.inflate(payload, limit, &mut plain).map(|()| plain)
    }

    /// Like [`Codec::decompress`], and takes from `budget` all that it yields, even if it then fails.
    pub(crate) fn decompress_within(
        self,
        payload: &[u8],
        budget: &mut usize,
    ) -> Result<Vec<u8>, InflateError> {
        if *budget == 0 {
            return Err(InflateError::OverBudget);
        }
        let (mut plain, limit) = (Vec::new(), MAX_INFLATED_BYTES.min(*budget));
        let inflated = self.inflate(payload, limit, &mut plain);
        *budget = budget.saturating_sub(plain.len() + if inflated.is_ok() { 0 } else { LARGEST_BLOCK });
        match inflated {
            Err(InflateError::TooLarge(_)) if limit < MAX_INFLATED_BYTES => Err(InflateError::OverBudget),
            inflated => inflated.map(|()| plain),
        }
    }

    fn inflate(self, payload: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), InflateError> {
        match self {
            Self::None => read_bounded(payload, limit, plain),
            #[cfg(feature = "codecs")]
            Self::Gzip => gzip::decompress(payload, limit, plain),
            #[cfg(feature = "codecs")]
            Self::Snappy => snappy::decompress(payload, limit, plain),
            #[cfg(feature = "codecs")]
            Self::Lz4 => lz4::decompress(payload, limit, plain),
            #[cfg(feature = "codecs")]
            Self::Zstd => zstd::decompress(payload, limit, plain),
            #[cfg(not(feature = "codecs"))]
            _ => Err(InflateError::Unsupported(self)),
        }
    }

    /// Whether `payload` is an LZ4 frame with block checksums.
    pub(crate) fn has_block_checksums(self, payload: &[u8]) -> bool {
        self == Self::Lz4 && payload.get(LZ4_FLAGS_AT).is_some_and(|flags| flags & LZ4_BLOCK_CHECKSUMS != 0)
    }

    /// Rewrites the checksum of an LZ4 frame's header. In message format 0 it `covers_magic` by mistake (KIP-57).
    #[cfg_attr(not(feature = "codecs"), allow(unused_variables))]
    pub(crate) fn set_header_checksum(self, payload: &mut [u8], covers_magic: bool) {
        #[cfg(feature = "codecs")]
        if self == Self::Lz4 {
            lz4::set_header_checksum(payload, covers_magic);
        }
    }

    /// Refuses a codec that this build lacks.
    pub(crate) fn check_built(self) -> Result<(), InflateError> {
        if cfg!(feature = "codecs") || self == Self::None {
            Ok(())
        } else {
            Err(InflateError::Unsupported(self))
        }
    }
}

fn read_bounded(reader: impl Read, limit: usize, plain: &mut Vec<u8>) -> Result<(), InflateError> {
    let room = (limit - plain.len()) as u64;
    reader.take(room.saturating_add(1)).read_to_end(plain).map_err(malformed)?;
    if plain.len() > limit { Err(InflateError::TooLarge(limit)) } else { Ok(()) }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Codec {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|codec| codec.name() == name);
        known.ok_or_else(|| format!("{name:?} is not one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}
