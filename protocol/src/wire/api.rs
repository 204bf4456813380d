//! The table of APIs.

use std::ops::RangeInclusive;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::{self, ApiKey};
use kafka_protocol::protocol::Encodable;

use super::{FetchResponse, ProduceRequest, WireError, decode_guarded};

/// An API that brokers answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServedApi {
    /// Which one.
    pub key: ApiKey,
    /// Its name in Kafka's protocol guide.
    pub name: &'static str,
    /// The versions that work.
    pub versions: RangeInclusive<i16>,
}

macro_rules! apis {
    ($($api:ident($request:ident, $response:ident) $versions:expr,)*) => {
        /// Every API that brokers answer, each at all the versions that Kafka 4.1 serves.
        pub const SERVED: &[ServedApi] = &[
            ServedApi { key: ApiKey::Produce, name: "Produce", versions: 3..=13 },
            ServedApi { key: ApiKey::Fetch, name: "Fetch", versions: 4..=18 },
            $(ServedApi { key: ApiKey::$api, name: stringify!($api), versions: $versions },)*
        ];

        /// The body of a request.
        #[derive(Debug)]
        pub enum Request {
            Produce(ProduceRequest),
            Fetch(messages::FetchRequest),
            $($api(messages::$request),)*
        }

        /// The body of a response. Encoding fails if it sets a field that its version lacks and may not omit.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Response {
            Produce(messages::ProduceResponse),
            Fetch(FetchResponse),
            $($api(messages::$response),)*
        }

        impl Request {
            pub fn decode(key: ApiKey, version: i16, body: &mut Bytes) -> Result<Self, WireError> {
                match key {
                    ApiKey::Fetch => decode_guarded(body, version).map(Self::Fetch),
                    $(ApiKey::$api => decode_guarded(body, version).map(Self::$api),)*
                    _ => Err(WireError(format!("{key:?} is not served"))),
                }
            }
        }

        impl Response {
            pub fn encode(&self, version: i16, out: &mut BytesMut) -> Result<(), WireError> {
                let result = match self {
                    Self::Produce(body) => body.encode(out, version),
                    Self::Fetch(body) => {
                        let rest = body.encode(version, out);
                        out.extend(rest);
                        Ok(())
                    }
                    $(Self::$api(body) => body.encode(out, version),)*
                };
                result.map_err(|error| WireError(format!("{error:#}")))
            }
        }

        $(impl From<messages::$response> for Response {
            fn from(body: messages::$response) -> Self {
                Self::$api(body)
            }
        })*
    };
}

apis! {
    ListOffsets(ListOffsetsRequest, ListOffsetsResponse) 1..=10,
    Metadata(MetadataRequest, MetadataResponse) 0..=13,
    OffsetCommit(OffsetCommitRequest, OffsetCommitResponse) 2..=9,
    OffsetFetch(OffsetFetchRequest, OffsetFetchResponse) 1..=9,
    FindCoordinator(FindCoordinatorRequest, FindCoordinatorResponse) 0..=6,
    JoinGroup(JoinGroupRequest, JoinGroupResponse) 0..=9,
    Heartbeat(HeartbeatRequest, HeartbeatResponse) 0..=4,
    LeaveGroup(LeaveGroupRequest, LeaveGroupResponse) 0..=5,
    SyncGroup(SyncGroupRequest, SyncGroupResponse) 0..=5,
    DescribeGroups(DescribeGroupsRequest, DescribeGroupsResponse) 0..=6,
    ListGroups(ListGroupsRequest, ListGroupsResponse) 0..=5,
    ApiVersions(ApiVersionsRequest, ApiVersionsResponse) 0..=4,
    CreateTopics(CreateTopicsRequest, CreateTopicsResponse) 2..=7,
    DeleteTopics(DeleteTopicsRequest, DeleteTopicsResponse) 1..=6,
    DeleteRecords(DeleteRecordsRequest, DeleteRecordsResponse) 0..=2,
    InitProducerId(InitProducerIdRequest, InitProducerIdResponse) 0..=5,
    OffsetForLeaderEpoch(OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse) 2..=4,
    AddPartitionsToTxn(AddPartitionsToTxnRequest, AddPartitionsToTxnResponse) 0..=5,
    AddOffsetsToTxn(AddOffsetsToTxnRequest, AddOffsetsToTxnResponse) 0..=4,
    EndTxn(EndTxnRequest, EndTxnResponse) 0..=5,
    WriteTxnMarkers(WriteTxnMarkersRequest, WriteTxnMarkersResponse) 1..=1,
    TxnOffsetCommit(TxnOffsetCommitRequest, TxnOffsetCommitResponse) 0..=5,
    DescribeAcls(DescribeAclsRequest, DescribeAclsResponse) 1..=3,
    CreateAcls(CreateAclsRequest, CreateAclsResponse) 1..=3,
    DeleteAcls(DeleteAclsRequest, DeleteAclsResponse) 1..=3,
    DescribeConfigs(DescribeConfigsRequest, DescribeConfigsResponse) 1..=4,
    AlterConfigs(AlterConfigsRequest, AlterConfigsResponse) 0..=2,
    DescribeLogDirs(DescribeLogDirsRequest, DescribeLogDirsResponse) 1..=4,
    CreatePartitions(CreatePartitionsRequest, CreatePartitionsResponse) 0..=3,
    DeleteGroups(DeleteGroupsRequest, DeleteGroupsResponse) 0..=2,
    ElectLeaders(ElectLeadersRequest, ElectLeadersResponse) 0..=2,
    IncrementalAlterConfigs(IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse) 0..=1,
    AlterPartitionReassignments(AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse) 0..=1,
    ListPartitionReassignments(ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse) 0..=0,
    OffsetDelete(OffsetDeleteRequest, OffsetDeleteResponse) 0..=0,
    DescribeQuorum(DescribeQuorumRequest, DescribeQuorumResponse) 0..=2,
    DescribeCluster(DescribeClusterRequest, DescribeClusterResponse) 0..=2,
    DescribeProducers(DescribeProducersRequest, DescribeProducersResponse) 0..=0,
    UnregisterBroker(UnregisterBrokerRequest, UnregisterBrokerResponse) 0..=0,
    DescribeTransactions(DescribeTransactionsRequest, DescribeTransactionsResponse) 0..=0,
    ListTransactions(ListTransactionsRequest, ListTransactionsResponse) 0..=2,
    ConsumerGroupHeartbeat(ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse) 0..=1,
    ConsumerGroupDescribe(ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse) 0..=1,
    ListConfigResources(ListConfigResourcesRequest, ListConfigResourcesResponse) 0..=1,
    DescribeTopicPartitions(DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse) 0..=0,
}
