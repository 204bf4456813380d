//! The releases of Apache Kafka that a broker can behave as. No other module compares them.

mod apis;
mod behaviour;
mod features;
mod quirks;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use behaviour::Behaviour;
pub use quirks::Quirks;

/// A release of Apache Kafka in KRaft mode, at its newest patch. It is read from text such as `"3.9"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&str")]
#[non_exhaustive]
pub enum Release {
    /// Kafka 3.3.
    V3_3,
    /// Kafka 3.4.
    V3_4,
    /// Kafka 3.5.
    V3_5,
    /// Kafka 3.6.
    V3_6,
    /// Kafka 3.7.
    V3_7,
    /// Kafka 3.8.
    V3_8,
    /// Kafka 3.9.
    V3_9,
    /// Kafka 4.0.
    V4_0,
    /// Kafka 4.1.
    #[default]
    V4_1,
    /// Kafka 4.2.
    V4_2,
    /// Kafka 4.3.
    V4_3,
    /// Kafka 4.4.
    V4_4,
}

impl Release {
    /// All of them, the oldest first.
    pub const ALL: &[Self] = &[
        Self::V3_3,
        Self::V3_4,
        Self::V3_5,
        Self::V3_6,
        Self::V3_7,
        Self::V3_8,
        Self::V3_9,
        Self::V4_0,
        Self::V4_1,
        Self::V4_2,
        Self::V4_3,
        Self::V4_4,
    ];

    /// The last of them, which has every API and every feature.
    #[doc(hidden)]
    pub const NEWEST: Self = Self::ALL[Self::ALL.len() - 1];

    /// Its number, such as `3.9`.
    pub fn name(self) -> &'static str {
        match self {
            Self::V3_3 => "3.3",
            Self::V3_4 => "3.4",
            Self::V3_5 => "3.5",
            Self::V3_6 => "3.6",
            Self::V3_7 => "3.7",
            Self::V3_8 => "3.8",
            Self::V3_9 => "3.9",
            Self::V4_0 => "4.0",
            Self::V4_1 => "4.1",
            Self::V4_2 => "4.2",
            Self::V4_3 => "4.3",
            Self::V4_4 => "4.4",
        }
    }
}

/// Text that names no release that is offered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not one of the Kafka releases {names}", names = Vec::from_iter(Release::ALL.iter().map(|it| it.name())).join(", "))]
pub struct UnknownRelease(String);

/// A patch number may follow, as in `3.9.1`, since that is how people know their Kafka. It makes no difference.
impl FromStr for Release {
    type Err = UnknownRelease;

    fn from_str(text: &str) -> Result<Self, UnknownRelease> {
        let is_patch = |rest: &str| rest.strip_prefix('.').is_some_and(|patch| patch.parse::<u8>().is_ok());
        let is_named = |it: &Self| {
            text.trim().strip_prefix(it.name()).is_some_and(|rest| rest.is_empty() || is_patch(rest))
        };
        Self::ALL
            .iter()
            .copied()
            .find(is_named)
            .ok_or_else(|| UnknownRelease(text.chars().take(40).collect()))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl TryFrom<String> for Release {
    type Error = UnknownRelease;

    fn try_from(text: String) -> Result<Self, UnknownRelease> {
        text.parse()
    }
}

impl From<Release> for &str {
    fn from(release: Release) -> Self {
        release.name()
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::ApiKey;

    use super::*;
    use crate::wire::SERVED;

    #[test]
    fn a_release_is_read_with_or_without_its_patch() {
        for release in Release::ALL {
            assert_eq!(release.to_string().parse(), Ok(*release));
            assert_eq!(format!(" {release}.2\r\n").parse(), Ok(*release));
        }
        for text in ["", "3", "3.2", "3.30", "4.10", "4.5", "3.9.", "3.9.x"] {
            assert!(text.parse::<Release>().unwrap_err().to_string().contains("3.3, 3.4"), "{text}");
        }
    }

    #[test]
    fn an_api_has_the_versions_of_its_release() {
        let versions = |release: Release, key| release.api(key).map(|api| api.versions.clone());
        assert_eq!(Release::NEWEST.apis(), SERVED);
        assert_eq!(Vec::from_iter(Release::ALL[8..].iter().map(|it| it.apis().len())), [73, 75, 75, 77]);
        assert_eq!(versions(Release::V4_1, ApiKey::OffsetCommit), Some(2..=9));
        assert_eq!(versions(Release::V4_2, ApiKey::OffsetCommit), Some(2..=10));
        assert_eq!(versions(Release::V3_3, ApiKey::Fetch), Some(0..=13));
        assert_eq!(versions(Release::V3_8, ApiKey::Fetch), Some(0..=16));
        assert_eq!(versions(Release::V4_0, ApiKey::Fetch), Some(4..=17));
        assert_eq!(versions(Release::V3_6, ApiKey::ConsumerGroupHeartbeat), None);
    }
}
