//! What a program is given, and what it may return.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tracing::Level;

use super::machine::{Effect, Machine};

/// How long a durable write takes.
const STORE_TIME: Duration = Duration::from_millis(1);

/// The machine that a process runs on.
#[derive(Clone)]
pub struct Host {
    pub(super) name: String,
    pub(super) bootstrap: Vec<String>,
    pub(super) machine: Arc<Machine>,
}

impl Host {
    /// Each broker's `host:port`.
    pub fn bootstrap(&self) -> Vec<String> {
        self.bootstrap.clone()
    }

    /// The process's name. That of a second copy ends in `#2`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Writes a value atomically to storage that survives a crash, and that a second copy shares.
    ///
    /// A crash can fall just before or after it. A check reads the value with `Aftermath::stored`.
    pub async fn store(&self, key: &str, value: impl Into<Bytes>) {
        let effect = Effect::Store(key.into(), value.into());
        self.machine.with_state(|state| state.push(effect));
        tokio::time::sleep(STORE_TIME).await;
    }

    /// What was last stored under `key`, in this life or an earlier one.
    pub fn stored(&self, key: &str) -> Option<Bytes> {
        self.machine.with_state(|state| state.disk.get(key).cloned())
    }

    /// Sets the most detailed level of `tracing` events that the story gets. The default is `INFO`.
    pub fn set_log_level(&self, level: Level) {
        self.machine.with_state(|state| state.log_level = level);
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Host({})", self.name)
    }
}

/// Why a program ended. `?` makes one from any error, and `.into()` from a string.
#[derive(Debug)]
pub struct Error(pub(super) String);

/// `Box<dyn Error + Send + Sync>` and `anyhow::Error` implement only `Display`. The latter shows its causes with `#`.
impl<E: fmt::Display> From<E> for Error {
    fn from(error: E) -> Self {
        Self(format!("{error:#}"))
    }
}
