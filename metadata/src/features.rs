//! The features whose levels the metadata log finalises (KIP-584), and what those levels decide.

use crate::MetadataImage;

/// The level of the metadata log itself.
pub const METADATA_VERSION: &str = "metadata.version";
/// Level 1 keeps eligible leader replicas (KIP-966).
pub const ELR_VERSION: &str = "eligible.leader.replicas.version";
/// Level 1 allows the consumer group protocol (KIP-848).
pub const GROUP_VERSION: &str = "group.version";
/// Level 1 has a flexible state log, and level 2 raises the epoch with each transaction (KIP-890).
pub const TRANSACTION_VERSION: &str = "transaction.version";
/// Level 1 keeps the controllers' voters in the log (KIP-853).
pub const KRAFT_VERSION: &str = "kraft.version";
/// Level 1 allows share groups (KIP-932), and level 2 their dead letters (KIP-1191).
pub const SHARE_VERSION: &str = "share.version";
/// Level 1 allows Streams groups (KIP-1071).
pub const STREAMS_VERSION: &str = "streams.version";

/// 3.5-IV2.
const FIRST_WITH_SCRAM: i32 = 11;
/// 3.6-IV0.
const FIRST_TO_KEEP_EPOCH_ON_SHRINK: i32 = 12;
/// 3.7-IV2.
const FIRST_WITH_DIRECTORIES: i32 = 17;
/// 4.4-IV2.
const FIRST_TO_UNREGISTER_CONTROLLERS: i32 = 33;

/// What the finalised levels decide, whichever release each node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FeatureRules {
    /// Whether an ISR may be empty, with eligible leader replicas beside it. If not, its last member stays listed.
    pub has_elr: bool,
    /// Whether a change that takes a replica out of the ISR also raises the leader epoch (KAFKA-15021).
    pub shrink_starts_epoch: bool,
    /// Whether the log says which directory of its broker holds each replica (KIP-858).
    pub has_directories: bool,
    /// Whether the log can hold SCRAM credentials.
    pub has_scram: bool,
    /// Whether it can say that a controller is no longer registered.
    pub unregisters_controllers: bool,
    /// Whether groups may use the consumer protocol.
    pub has_consumer_protocol: bool,
    /// Whether `__transaction_state` is written in its flexible encoding.
    pub has_flexible_transaction_log: bool,
    /// Whether a producer can recover from an abort that its coordinator began.
    pub has_transactions_v2: bool,
    /// Whether share groups are on.
    pub has_share_groups: bool,
    /// Whether a share group can send the records that it gives up to a topic of dead letters.
    pub has_dead_letters: bool,
}

impl MetadataImage {
    /// What its finalised levels decide. A log that finalises no `metadata.version` follows the newest rules.
    pub fn rules(&self) -> FeatureRules {
        let is_unversioned = self.feature_level(METADATA_VERSION) == 0;
        let has = |name, level| is_unversioned || self.feature_level(name) >= level;
        FeatureRules {
            has_elr: has(ELR_VERSION, 1),
            shrink_starts_epoch: !has(METADATA_VERSION, FIRST_TO_KEEP_EPOCH_ON_SHRINK),
            has_directories: has(METADATA_VERSION, FIRST_WITH_DIRECTORIES),
            has_scram: has(METADATA_VERSION, FIRST_WITH_SCRAM),
            unregisters_controllers: has(METADATA_VERSION, FIRST_TO_UNREGISTER_CONTROLLERS),
            has_consumer_protocol: has(GROUP_VERSION, 1),
            has_flexible_transaction_log: has(TRANSACTION_VERSION, 1),
            has_transactions_v2: has(TRANSACTION_VERSION, 2),
            has_share_groups: has(SHARE_VERSION, 1),
            has_dead_letters: has(SHARE_VERSION, 2),
        }
    }
}
