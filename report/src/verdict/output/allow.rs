//! Findings that the user expects.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Finding, FindingKind};

/// Findings that are not to count: all of one kind, or those of one `client.id`.
///
/// It is read from, and displays and is stored as, `KIND[:CLIENT]`. Apply it with
/// [`Report::allow`](super::Report::allow).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Allow {
    kind: FindingKind,
    client_id: Option<String>,
}

impl Allow {
    /// Every finding of this kind.
    pub fn kind(kind: FindingKind) -> Self {
        Self { kind, client_id: None }
    }

    /// Only those of the clients with exactly this `client.id`.
    #[must_use]
    pub fn client(self, client_id: impl Into<String>) -> Self {
        Self { client_id: Some(client_id.into()), ..self }
    }

    /// Whether it covers `finding`.
    pub fn covers(&self, finding: &Finding) -> bool {
        self.kind == finding.kind && self.client_id.as_ref().is_none_or(|id| *id == finding.client_id)
    }
}

impl FromStr for Allow {
    type Err = String;

    /// A `client.id` may hold colons itself, and is empty for a client that sends none.
    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some((kind, client_id)) => Ok(Self::kind(kind.parse()?).client(client_id)),
            None => text.parse().map(Self::kind),
        }
    }
}

impl fmt::Display for Allow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)?;
        self.client_id.iter().try_for_each(|id| write!(f, ":{id}"))
    }
}

impl From<Allow> for String {
    fn from(allow: Allow) -> Self {
        allow.to_string()
    }
}

impl TryFrom<String> for Allow {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
