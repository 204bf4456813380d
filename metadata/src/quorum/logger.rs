//! Passes the `raft` crate's log on to `tracing`.

use std::fmt::{self, Write};

use slog::{Drain, KV, Key, Logger, Never, OwnedKVList, Record, Serializer};

pub(super) fn logger() -> Logger {
    Logger::root(ToTracing, slog::o!())
}

struct ToTracing;

impl Drain for ToTracing {
    type Ok = ();
    type Err = Never;

    /// What Raft calls a warning is routine in a cluster that is failing on command, so all of it is detail.
    fn log(&self, record: &Record<'_>, values: &OwnedKVList) -> Result<(), Never> {
        if tracing::enabled!(target: "raft", tracing::Level::TRACE) {
            let mut line = Line(record.msg().to_string());
            if values.serialize(record, &mut line).and(record.kv().serialize(record, &mut line)).is_ok() {
                tracing::trace!(target: "raft", "{}", line.0);
            }
        }
        Ok(())
    }
}

struct Line(String);

impl Serializer for Line {
    fn emit_arguments(&mut self, key: Key, value: &fmt::Arguments<'_>) -> slog::Result {
        Ok(write!(self.0, " {key}={value}")?)
    }
}
