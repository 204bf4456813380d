//! A run of bytes held as shared pieces.

use bytes::{Bytes, BytesMut};
use smallvec::SmallVec;

/// Bytes in order, as the pieces in which they were stored. Cloning shares them.
///
/// Two lists are equal if their bytes are, wherever the pieces end.
#[derive(Clone, Debug, Default)]
pub struct Chunks {
    pieces: SmallVec<[Bytes; 2]>,
    len: usize,
}

impl Chunks {
    /// No bytes.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of bytes in all pieces.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Adds a piece at the end.
    pub fn push(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            self.len += piece.len();
            self.pieces.push(piece);
        }
    }

    /// The pieces, none of them empty.
    pub fn as_slice(&self) -> &[Bytes] {
        &self.pieces
    }

    /// The pieces in order.
    pub fn iter(&self) -> std::slice::Iter<'_, Bytes> {
        self.pieces.iter()
    }

    /// All the bytes in one piece. This copies them if there are several.
    pub fn to_bytes(&self) -> Bytes {
        if let [only] = self.as_slice() {
            return only.clone();
        }
        let mut joined = BytesMut::with_capacity(self.len);
        self.iter().for_each(|piece| joined.extend_from_slice(piece));
        joined.freeze()
    }
}

impl PartialEq for Chunks {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && self.iter().flatten().eq(other.iter().flatten())
    }
}

impl Eq for Chunks {}

impl From<Bytes> for Chunks {
    fn from(piece: Bytes) -> Self {
        let mut chunks = Self::new();
        chunks.push(piece);
        chunks
    }
}

impl Extend<Bytes> for Chunks {
    fn extend<I: IntoIterator<Item = Bytes>>(&mut self, pieces: I) {
        pieces.into_iter().for_each(|piece| self.push(piece));
    }
}

impl FromIterator<Bytes> for Chunks {
    fn from_iter<I: IntoIterator<Item = Bytes>>(pieces: I) -> Self {
        let mut chunks = Self::new();
        chunks.extend(pieces);
        chunks
    }
}

impl IntoIterator for Chunks {
    type Item = Bytes;
    type IntoIter = smallvec::IntoIter<[Bytes; 2]>;

    fn into_iter(self) -> Self::IntoIter {
        self.pieces.into_iter()
    }
}

impl<'a> IntoIterator for &'a Chunks {
    type Item = &'a Bytes;
    type IntoIter = std::slice::Iter<'a, Bytes>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// A position in [`Chunks`] that only moves forward.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    piece: usize,
    within: usize,
    passed: usize,
}

impl Cursor {
    pub(crate) fn remaining(&self, chunks: &Chunks) -> usize {
        chunks.len - self.passed
    }

    /// Moves on by `count` bytes, or to the end.
    pub(crate) fn skip(&mut self, chunks: &Chunks, count: usize) {
        let count = count.min(self.remaining(chunks));
        self.passed += count;
        self.within += count;
        while let Some(piece) = chunks.pieces.get(self.piece).filter(|piece| self.within >= piece.len()) {
            self.within -= piece.len();
            self.piece += 1;
        }
    }

    /// The next `N` bytes, if there are that many.
    pub(crate) fn peek<const N: usize>(&self, chunks: &Chunks) -> Option<[u8; N]> {
        match chunks.pieces.get(self.piece)?[self.within..].first_chunk() {
            Some(bytes) => Some(*bytes),
            None => self.share(chunks, N)?.first_chunk().copied(),
        }
    }

    /// The next `count` bytes, copied only if they span pieces.
    pub(crate) fn share(&self, chunks: &Chunks, count: usize) -> Option<Bytes> {
        if count > self.remaining(chunks) {
            return None;
        }
        let (first, rest) = chunks.pieces[self.piece..].split_first()?;
        if self.within + count <= first.len() {
            return Some(first.slice(self.within..self.within + count));
        }
        let mut joined = BytesMut::with_capacity(count);
        joined.extend_from_slice(&first[self.within..]);
        for piece in rest {
            joined.extend_from_slice(&piece[..piece.len().min(count - joined.len())]);
            if joined.len() == count {
                break;
            }
        }
        Some(joined.freeze())
    }
}
