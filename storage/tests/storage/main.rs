//! The storage crate through its public interface.

mod batches;
mod cleanup;
mod codecs;
mod crashes;
mod directory;
mod fuse;
mod legacy;
mod logs;
mod producers;
mod rig;
