//! The feature levels of each release.

use mootlog_metadata::features::{
    ELR_VERSION, GROUP_VERSION, KRAFT_VERSION, METADATA_VERSION, SHARE_VERSION, TRANSACTION_VERSION,
};
use mootlog_metadata::record::SupportedFeature;

use super::Release::{self, *};

/// Each feature but `metadata.version`: its highest level, the first release to have it, and the first to start with it.
const FEATURES: [(&str, i32, Release, Option<Release>); 5] = [
    (ELR_VERSION, 1, V4_0, Some(V4_1)),
    (GROUP_VERSION, 1, V4_0, Some(V4_0)),
    (KRAFT_VERSION, 1, V3_9, None),
    (SHARE_VERSION, 1, V4_1, None),
    (TRANSACTION_VERSION, 2, V4_0, Some(V4_0)),
];

impl Release {
    /// The levels that a new cluster finalises. A feature that is off is left out.
    #[doc(hidden)]
    pub fn initial_features(self) -> Vec<(&'static str, i32)> {
        let on = FEATURES.iter().filter(|(.., from)| from.is_some_and(|from| from <= self));
        let on = on.map(|(name, level, ..)| (*name, *level));
        [(METADATA_VERSION, self.metadata_version())].into_iter().chain(on).collect()
    }

    /// The levels at which its nodes can run.
    #[doc(hidden)]
    pub fn supported_features(self) -> Vec<SupportedFeature> {
        let oldest = if self >= V4_0 { V3_3.metadata_version() } else { 1 };
        let known = FEATURES.iter().filter(|(_, _, since, _)| *since <= self);
        let known = known.map(|(name, level, ..)| SupportedFeature::new(*name, 0..=*level));
        let metadata = SupportedFeature::new(METADATA_VERSION, oldest..=self.metadata_version());
        [metadata].into_iter().chain(known).collect()
    }

    fn metadata_version(self) -> i32 {
        match self {
            V3_3 => 7,
            V3_4 => 8,
            V3_5 => 11,
            V3_6 => 14,
            V3_7 => 19,
            V3_8 => 20,
            V3_9 => 21,
            V4_0 => 25,
            V4_1 => 27,
        }
    }
}
