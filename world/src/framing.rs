//! Cutting a connection's bytes into whole requests, each in memory of its own size.
//!
//! The log keeps a produced batch in the very buffer that it came in. A roomy buffer would be kept whole, and a
//! request that arrived in pieces would be copied. The server and the simulator both read through this.

use bytes::{BufMut, BytesMut};

const SCRATCH_BYTES: usize = 8 << 10;
/// A larger request grows as its bytes arrive, so that a length alone reserves little.
const TRUSTED_BYTES: usize = 2 << 20;

/// The bytes that have been read from one connection, and are not yet whole requests.
#[derive(Debug)]
pub struct RequestBuffer {
    max_request_bytes: usize,
    /// Takes small requests whole, and the start of a large one.
    scratch: BytesMut,
    /// A request that outgrew `scratch`, and its full size.
    large: Option<(BytesMut, usize)>,
}

impl RequestBuffer {
    /// An empty one, for a world with this [limit](crate::World::max_request_bytes).
    pub fn new(max_request_bytes: usize) -> Self {
        Self { max_request_bytes, scratch: BytesMut::with_capacity(SCRATCH_BYTES), large: None }
    }

    /// Changes the limit, which is [lower](crate::World::max_request_bytes_of) until a client has logged in.
    pub fn set_limit(&mut self, max_request_bytes: usize) {
        self.max_request_bytes = max_request_bytes;
    }

    /// Where the next read goes. There is room for at least a byte, once [`take`](Self::take) has returned nothing.
    pub fn room(&mut self) -> impl BufMut {
        let (buffer, size) = match &mut self.large {
            Some((request, size)) => (request, *size),
            None => (&mut self.scratch, SCRATCH_BYTES),
        };
        let missing = size - buffer.len();
        if buffer.len() == buffer.capacity() {
            buffer.reserve(missing.min(buffer.len()));
        }
        buffer.limit(missing)
    }

    /// One or more whole requests, or bytes that cannot be one, for [`Input::Bytes`](crate::Input::Bytes).
    ///
    /// `allocate` gives an empty buffer of at least the capacity asked for, when a large request begins.
    pub fn take(&mut self, allocate: impl FnOnce(usize) -> BytesMut) -> Option<BytesMut> {
        let large = self.large.take_if(|(request, size)| request.len() == *size);
        large.map(|(request, _)| request).or_else(|| self.take_whole(allocate))
    }

    /// Empties `scratch` of all but the start of a small request.
    fn take_whole(&mut self, allocate: impl FnOnce(usize) -> BytesMut) -> Option<BytesMut> {
        let (mut whole, mut taken) = (0, 0);
        while let Some(length) =
            self.scratch[whole..].first_chunk().map(|it| u32::from_be_bytes(*it) as usize)
        {
            let rest = &self.scratch[whole..];
            if length > self.max_request_bytes {
                // The requests before this may raise the limit. After them, the world says why it refuses this.
                if whole == 0 {
                    (whole, taken) = (self.scratch.len(), self.scratch.len());
                }
            } else if 4 + length <= rest.len() {
                whole += 4 + length;
                taken = whole;
                continue;
            } else if 4 + length > SCRATCH_BYTES / 2 {
                let mut request = allocate(TRUSTED_BYTES.min(4 + length));
                request.extend_from_slice(rest);
                (self.large, taken) = (Some((request, 4 + length)), self.scratch.len());
            }
            break;
        }
        let requests = (whole > 0).then(|| BytesMut::from(&self.scratch[..whole]));
        self.scratch.copy_within(taken.., 0);
        self.scratch.truncate(self.scratch.len() - taken);
        requests
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn requests_come_out_whole_however_their_bytes_are_split_and_joined(
            lengths in proptest::collection::vec(0..3 * SCRATCH_BYTES, 1..5),
            piece in 1..4 * SCRATCH_BYTES,
        ) {
            let frame = |length: &usize| [&(*length as u32).to_be_bytes()[..], &vec![*length as u8; *length]].concat();
            let frames = Vec::from_iter(lengths.iter().map(frame));
            let ends = Vec::from_iter((1..=frames.len()).map(|count| frames[..count].concat().len()));
            let (stream, mut buffer, mut taken) = (frames.concat(), RequestBuffer::new(1 << 20), Vec::new());
            let mut rest = &stream[..];
            while !rest.is_empty() {
                let count = buffer.room().remaining_mut().min(piece).min(rest.len());
                assert!(count > 0);
                buffer.room().put(rest.split_off(..count).unwrap());
                while let Some(requests) = buffer.take(BytesMut::with_capacity) {
                    taken.extend_from_slice(&requests);
                    assert!(ends.contains(&taken.len()));
                }
            }
            assert!(taken == stream);
        }
    }
}
