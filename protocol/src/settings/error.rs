//! Why a setting was refused.

/// Why a setting was refused, in one line that names it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingError {
    /// Kafka has no broker setting of this name.
    #[error("unknown setting {name:?}; did you mean {nearest}?")]
    Unknown {
        /// The name that was given.
        name: String,
        /// The known name that is most like it.
        nearest: &'static str,
    },
    /// It asks for something that mootlog does not have.
    #[error("setting {name:?} is not implemented: mootlog does not have {feature}")]
    NotImplemented {
        /// The setting.
        name: String,
        /// What it asks for.
        feature: &'static str,
    },
    /// The setting does not take this value.
    #[error("{name} must be {expected}, not {value:?}")]
    InvalidValue {
        /// The setting.
        name: &'static str,
        /// The value that was given.
        value: String,
        /// What it takes.
        expected: String,
    },
    /// Settings that are each valid contradict one another, or the number of brokers.
    #[error("{0}")]
    Conflict(String),
    /// A file is not in the syntax of Java's properties.
    #[error("{0}")]
    Syntax(String),
    /// An error in a file.
    #[error("line {line}: {error}")]
    AtLine {
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        error: Box<SettingError>,
    },
}

impl SettingError {
    pub(super) fn invalid(name: &'static str, value: &str, expected: impl Into<String>) -> Self {
        Self::InvalidValue { name, value: excerpt(value), expected: expected.into() }
    }

    pub(super) fn at_line(self, line: usize) -> Self {
        Self::AtLine { line, error: Box::new(self) }
    }
}

/// As much of a user's text as a message quotes.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
