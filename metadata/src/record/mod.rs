//! The records of the metadata log, as `prost` messages.
//!
//! They mean what Kafka's records of the same names mean. They are stored, so a tag is never reused.

mod access;
mod broker;
mod cluster;
pub(crate) mod frame;
pub(crate) mod resource;
mod topic;

pub use access::{
    AclRecord, ClientQuotaRecord, QuotaEntityPart, RemoveAclRecord, RemoveScramCredentialRecord,
    ScramCredentialRecord,
};
pub use broker::{
    BrokerChangeRecord, Endpoint, RegisterBrokerRecord, SupportedFeature, UnregisterBrokerRecord,
};
pub use cluster::{
    AbortTransactionRecord, BeginTransactionRecord, ConfigRecord, EndTransactionRecord, FeatureLevelRecord,
    NoOpRecord, ProducerIdsRecord,
};
pub use topic::{
    ClearElrRecord, NodeList, PartitionChangeRecord, PartitionRecord, RemoveTopicRecord, TopicRecord,
};

macro_rules! records {
    ($($tag:literal: $variant:ident($record:ident),)*) => {
        /// One entry of the metadata log. Each tag is Kafka's record type plus one.
        #[derive(Clone, PartialEq, prost::Oneof)]
        #[non_exhaustive]
        pub enum MetadataRecord {
            $(
                #[doc = concat!("See [`", stringify!($record), "`].")]
                #[prost(message, tag = $tag)]
                $variant($record),
            )*
        }

        $(impl From<$record> for MetadataRecord {
            fn from(record: $record) -> Self {
                Self::$variant(record)
            }
        })*
    };
}

records! {
    1: RegisterBroker(RegisterBrokerRecord),
    2: UnregisterBroker(UnregisterBrokerRecord),
    3: Topic(TopicRecord),
    4: Partition(PartitionRecord),
    5: Config(ConfigRecord),
    6: PartitionChange(PartitionChangeRecord),
    10: RemoveTopic(RemoveTopicRecord),
    12: ScramCredential(ScramCredentialRecord),
    13: FeatureLevel(FeatureLevelRecord),
    15: ClientQuota(ClientQuotaRecord),
    16: ProducerIds(ProducerIdsRecord),
    18: BrokerChange(BrokerChangeRecord),
    19: Acl(AclRecord),
    20: RemoveAcl(RemoveAclRecord),
    21: NoOp(NoOpRecord),
    23: RemoveScramCredential(RemoveScramCredentialRecord),
    24: BeginTransaction(BeginTransactionRecord),
    25: EndTransaction(EndTransactionRecord),
    26: AbortTransaction(AbortTransactionRecord),
    29: ClearElr(ClearElrRecord),
}
