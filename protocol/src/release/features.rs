//! The feature levels of each release.

use mootlog_metadata::features::{
    ELR_VERSION, GROUP_VERSION, KRAFT_VERSION, METADATA_VERSION, SHARE_VERSION, STREAMS_VERSION,
    TRANSACTION_VERSION,
};
use mootlog_metadata::record::SupportedFeature;

use super::Release::{self, *};

/// A feature's highest level from a release on, the oldest first.
type Levels = &'static [(Release, i32)];

/// Each feature but `metadata.version`, with its levels and the first release whose new clusters have it on.
const FEATURES: [(&str, Levels, Option<Release>); 6] = [
    (ELR_VERSION, &[(V4_0, 1)], Some(V4_1)),
    (GROUP_VERSION, &[(V4_0, 1)], Some(V4_0)),
    (KRAFT_VERSION, &[(V3_9, 1)], None),
    (SHARE_VERSION, &[(V4_1, 1), (V4_4, 2)], Some(V4_2)),
    (STREAMS_VERSION, &[(V4_2, 1)], Some(V4_2)),
    (TRANSACTION_VERSION, &[(V4_0, 2)], Some(V4_0)),
];

impl Release {
    /// The levels that a new cluster finalises. A feature that is off is left out.
    #[doc(hidden)]
    pub fn initial_features(self) -> Vec<(&'static str, i32)> {
        let on = FEATURES.iter().filter(|(.., from)| from.is_some_and(|from| from <= self));
        let on = on.filter_map(|(name, levels, _)| Some((*name, self.highest(levels)?)));
        [(METADATA_VERSION, self.metadata_version())].into_iter().chain(on).collect()
    }

    /// The levels at which its nodes can run.
    #[doc(hidden)]
    pub fn supported_features(self) -> Vec<SupportedFeature> {
        let oldest = if self >= V4_0 { V3_3.metadata_version() } else { 1 };
        let known = FEATURES
            .iter()
            .filter_map(|(name, levels, _)| Some(SupportedFeature::new(*name, 0..=self.highest(levels)?)));
        let metadata = SupportedFeature::new(METADATA_VERSION, oldest..=self.metadata_version());
        [metadata].into_iter().chain(known).collect()
    }

    fn highest(self, levels: Levels) -> Option<i32> {
        levels.iter().rfind(|(since, _)| *since <= self).map(|(_, level)| *level)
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
            V4_2 => 29,
            V4_3 => 30,
            V4_4 => 33,
        }
    }
}
