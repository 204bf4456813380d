//! Zstandard. Making a context costs more than a small batch does, so each thread keeps one of each kind.

use std::cell::Cell;
use std::io;

use zstd::bulk::Compressor;
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::{InflateError, malformed, read_bounded};

/// A context that has grown past this, for a large window or a high level, is not kept.
const KEPT_BYTES: usize = 4 << 20;

thread_local! {
    static COMPRESSOR: Cell<Option<Compressor<'static>>> = const { Cell::new(None) };
    static DECOMPRESSOR: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

pub(super) fn compress(plain: &[u8], level: i32, out: &mut Vec<u8>) -> io::Result<()> {
    let mut compressor = COMPRESSOR.take().unwrap_or_default();
    compressor.set_compression_level(level)?;
    out.extend(compressor.compress(plain)?);
    if compressor.context_mut().sizeof() <= KEPT_BYTES {
        COMPRESSOR.set(Some(compressor));
    }
    Ok(())
}

pub(super) fn decompress(payload: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), InflateError> {
    let mut context = DECOMPRESSOR.take().unwrap_or_default();
    context
        .reset(ResetDirective::SessionOnly)
        .map_err(|code| malformed(zstd::zstd_safe::get_error_name(code)))?;
    let read = read_bounded(zstd::Decoder::with_context(payload, &mut context), limit, plain);
    DECOMPRESSOR.set(Some(context).filter(|context| context.sizeof() <= KEPT_BYTES));
    read
}
