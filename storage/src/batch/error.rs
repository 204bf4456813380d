//! Why a batch is refused.

use mootlog_base::{ApiError, ErrorCode};

use crate::InflateError;

/// A refused or unreadable batch, with the code that Kafka answers.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {reason}")]
#[non_exhaustive]
pub struct BatchError {
    /// What the client is told.
    pub code: ErrorCode,
    /// The cause in words.
    pub reason: String,
    /// The records at fault, if the batch is otherwise sound.
    pub records: Vec<RecordError>,
}

/// One record that a topic's settings do not allow.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordError {
    /// Its place in the batch, from 0.
    pub index: i32,
    /// The cause in words.
    pub reason: String,
}

impl BatchError {
    #[cold]
    pub(crate) fn new(code: ErrorCode, reason: impl Into<String>) -> Self {
        Self { code, reason: reason.into(), records: Vec::new() }
    }

    pub(crate) fn corrupt(reason: impl Into<String>) -> Self {
        Self::new(ErrorCode::CORRUPT_MESSAGE, reason)
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_RECORD, reason)
    }
}

impl From<InflateError> for BatchError {
    fn from(error: InflateError) -> Self {
        let code = match error {
            InflateError::TooLarge(_) | InflateError::OverBudget => ErrorCode::MESSAGE_TOO_LARGE,
            // Kafka's codecs throw an exception that has no code of its own.
            InflateError::Malformed(_) => ErrorCode::UNKNOWN_SERVER_ERROR,
            InflateError::Unsupported(_) => {
                return Self::new(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE, error.to_string());
            }
        };
        Self::new(code, format!("the records cannot be decompressed: {error}"))
    }
}

impl From<BatchError> for ApiError {
    fn from(error: BatchError) -> Self {
        error.code.because(error.reason)
    }
}
