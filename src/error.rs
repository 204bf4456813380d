//! The crate's one error type.

use mootlog_world::CommandError;

/// Why a cluster could not start, or could not do what it was told. It displays as one sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The sort of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, a port, a folder or the text of a command cannot be used.
    Invalid,
    /// The node, topic or partition does not exist.
    NotFound,
    /// The cluster cannot do it in its present state, or did not in time.
    Refused,
    /// One of mootlog's own invariants broke, and the cluster has shut down.
    Failed,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Its sort.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<CommandError> for Error {
    fn from(error: CommandError) -> Self {
        let kind = match error {
            CommandError::Malformed(_) => ErrorKind::Invalid,
            CommandError::Unknown(_) => ErrorKind::NotFound,
            _ => ErrorKind::Refused,
        };
        Self::new(kind, error)
    }
}
