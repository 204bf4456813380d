//! Kafka's types of metadata record, and a count of those that were passed over.

use std::collections::BTreeMap;
use std::fmt;

/// Kafka's number for a type of metadata record. It shows as the type's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordType(pub u16);

macro_rules! types {
    ($($number:literal $constant:ident $name:literal,)* ; $($unread:literal $unread_name:literal,)*) => {
        impl RecordType {
            $(pub(super) const $constant: Self = Self($number);)*

            /// Its name, if Kafka 4.4 has such a type.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some($name),)*
                    $($unread => Some($unread_name),)*
                    _ => None,
                }
            }
        }
    };
}

types! {
    0 REGISTER_BROKER "RegisterBroker",
    1 UNREGISTER_BROKER "UnregisterBroker",
    2 TOPIC "Topic",
    3 PARTITION "Partition",
    4 CONFIG "Config",
    5 PARTITION_CHANGE "PartitionChange",
    7 FENCE_BROKER "FenceBroker",
    8 UNFENCE_BROKER "UnfenceBroker",
    9 REMOVE_TOPIC "RemoveTopic",
    11 SCRAM_CREDENTIAL "UserScramCredential",
    12 FEATURE_LEVEL "FeatureLevel",
    14 CLIENT_QUOTA "ClientQuota",
    15 PRODUCER_IDS "ProducerIds",
    17 BROKER_CHANGE "BrokerRegistrationChange",
    18 ACL "AccessControlEntry",
    19 REMOVE_ACL "RemoveAccessControlEntry",
    22 REMOVE_SCRAM_CREDENTIAL "RemoveUserScramCredential",
    23 BEGIN_TRANSACTION "BeginTransaction",
    24 END_TRANSACTION "EndTransaction",
    25 ABORT_TRANSACTION "AbortTransaction",
    28 CLEAR_ELR "ClearElr",
    ;
    10 "DelegationToken",
    20 "NoOp",
    21 "ZkMigrationState",
    26 "RemoveDelegationToken",
    27 "RegisterController",
    29 "UnregisterController",
}

impl fmt::Display for RecordType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "type {}", self.0),
        }
    }
}

/// How many records a reader passed over, because an image holds nothing of what they say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Metadata records, by type.
    pub by_type: BTreeMap<RecordType, u64>,
    /// Raft's own records, such as the one that follows each election of a controller.
    pub control: u64,
}

impl Skipped {
    /// Adds another reader's counts to these.
    pub fn add(&mut self, other: &Self) {
        self.control += other.control;
        for (kind, count) in &other.by_type {
            *self.by_type.entry(*kind).or_default() += count;
        }
    }
}
