//! The table of APIs.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::BytesMut;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable};
use mootlog_storage::Chunks;

use super::reader::Reader;
use super::{FetchResponse, ProduceRequest, WireError, decode_guarded};

/// Calls the macro `$then` with a row for each API that brokers answer: its messages, the versions that the newest
/// release serves, and `unthrottled` if its response has no throttle time.
macro_rules! with_apis {
    ($then:ident) => {
        $then! {
            Produce(ProduceRequest, ProduceResponse) 3..=13,
            Fetch(FetchRequest, FetchResponse) 4..=18,
            ListOffsets(ListOffsetsRequest, ListOffsetsResponse) 1..=11,
            Metadata(MetadataRequest, MetadataResponse) 0..=13,
            OffsetCommit(OffsetCommitRequest, OffsetCommitResponse) 2..=10,
            OffsetFetch(OffsetFetchRequest, OffsetFetchResponse) 1..=10,
            FindCoordinator(FindCoordinatorRequest, FindCoordinatorResponse) 0..=6,
            JoinGroup(JoinGroupRequest, JoinGroupResponse) 0..=9,
            Heartbeat(HeartbeatRequest, HeartbeatResponse) 0..=4,
            LeaveGroup(LeaveGroupRequest, LeaveGroupResponse) 0..=5,
            SyncGroup(SyncGroupRequest, SyncGroupResponse) 0..=5,
            DescribeGroups(DescribeGroupsRequest, DescribeGroupsResponse) 0..=6,
            ListGroups(ListGroupsRequest, ListGroupsResponse) 0..=5,
            SaslHandshake(SaslHandshakeRequest, SaslHandshakeResponse) 0..=1; unthrottled,
            ApiVersions(ApiVersionsRequest, ApiVersionsResponse) 0..=5,
            CreateTopics(CreateTopicsRequest, CreateTopicsResponse) 2..=7,
            DeleteTopics(DeleteTopicsRequest, DeleteTopicsResponse) 1..=6,
            DeleteRecords(DeleteRecordsRequest, DeleteRecordsResponse) 0..=2,
            InitProducerId(InitProducerIdRequest, InitProducerIdResponse) 0..=5,
            OffsetForLeaderEpoch(OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse) 2..=4,
            AddPartitionsToTxn(AddPartitionsToTxnRequest, AddPartitionsToTxnResponse) 0..=5,
            AddOffsetsToTxn(AddOffsetsToTxnRequest, AddOffsetsToTxnResponse) 0..=4,
            EndTxn(EndTxnRequest, EndTxnResponse) 0..=5,
            WriteTxnMarkers(WriteTxnMarkersRequest, WriteTxnMarkersResponse) 1..=2; unthrottled,
            TxnOffsetCommit(TxnOffsetCommitRequest, TxnOffsetCommitResponse) 0..=6,
            DescribeAcls(DescribeAclsRequest, DescribeAclsResponse) 1..=3,
            CreateAcls(CreateAclsRequest, CreateAclsResponse) 1..=3,
            DeleteAcls(DeleteAclsRequest, DeleteAclsResponse) 1..=3,
            DescribeConfigs(DescribeConfigsRequest, DescribeConfigsResponse) 1..=4,
            AlterConfigs(AlterConfigsRequest, AlterConfigsResponse) 0..=2,
            DescribeLogDirs(DescribeLogDirsRequest, DescribeLogDirsResponse) 1..=5,
            SaslAuthenticate(SaslAuthenticateRequest, SaslAuthenticateResponse) 0..=2; unthrottled,
            CreatePartitions(CreatePartitionsRequest, CreatePartitionsResponse) 0..=3,
            CreateDelegationToken(CreateDelegationTokenRequest, CreateDelegationTokenResponse) 1..=3,
            RenewDelegationToken(RenewDelegationTokenRequest, RenewDelegationTokenResponse) 1..=2,
            ExpireDelegationToken(ExpireDelegationTokenRequest, ExpireDelegationTokenResponse) 1..=2,
            DescribeDelegationToken(DescribeDelegationTokenRequest, DescribeDelegationTokenResponse) 1..=3,
            DeleteGroups(DeleteGroupsRequest, DeleteGroupsResponse) 0..=3,
            ElectLeaders(ElectLeadersRequest, ElectLeadersResponse) 0..=2,
            IncrementalAlterConfigs(IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse) 0..=1,
            AlterPartitionReassignments(AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse) 0..=1,
            ListPartitionReassignments(ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse) 0..=0,
            OffsetDelete(OffsetDeleteRequest, OffsetDeleteResponse) 0..=0,
            DescribeClientQuotas(DescribeClientQuotasRequest, DescribeClientQuotasResponse) 0..=1,
            AlterClientQuotas(AlterClientQuotasRequest, AlterClientQuotasResponse) 0..=1,
            DescribeUserScramCredentials(DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse) 0..=0,
            AlterUserScramCredentials(AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse) 0..=0,
            DescribeQuorum(DescribeQuorumRequest, DescribeQuorumResponse) 0..=2; unthrottled,
            DescribeCluster(DescribeClusterRequest, DescribeClusterResponse) 0..=2,
            DescribeProducers(DescribeProducersRequest, DescribeProducersResponse) 0..=0,
            UnregisterBroker(UnregisterBrokerRequest, UnregisterBrokerResponse) 0..=0,
            DescribeTransactions(DescribeTransactionsRequest, DescribeTransactionsResponse) 0..=0,
            ListTransactions(ListTransactionsRequest, ListTransactionsResponse) 0..=2,
            ConsumerGroupHeartbeat(ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse) 0..=1,
            ConsumerGroupDescribe(ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse) 0..=1,
            ListConfigResources(ListConfigResourcesRequest, ListConfigResourcesResponse) 0..=1,
            DescribeTopicPartitions(DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse) 0..=0,
            AlterReplicaLogDirs(AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse) 1..=2,
            UpdateFeatures(UpdateFeaturesRequest, UpdateFeaturesResponse) 0..=2,
            AddRaftVoter(AddRaftVoterRequest, AddRaftVoterResponse) 0..=1,
            RemoveRaftVoter(RemoveRaftVoterRequest, RemoveRaftVoterResponse) 0..=0,
            ShareGroupHeartbeat(ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse) 1..=1,
            ShareGroupDescribe(ShareGroupDescribeRequest, ShareGroupDescribeResponse) 1..=1,
            ShareFetch(ShareFetchRequest, ShareFetchResponse) 1..=2,
            ShareAcknowledge(ShareAcknowledgeRequest, ShareAcknowledgeResponse) 1..=2,
            DescribeShareGroupOffsets(DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse) 0..=1,
            AlterShareGroupOffsets(AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse) 0..=0,
            DeleteShareGroupOffsets(DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse) 0..=0,
            InitializeShareGroupState(InitializeShareGroupStateRequest, InitializeShareGroupStateResponse) 0..=0; unthrottled,
            ReadShareGroupState(ReadShareGroupStateRequest, ReadShareGroupStateResponse) 0..=0; unthrottled,
            WriteShareGroupState(WriteShareGroupStateRequest, WriteShareGroupStateResponse) 0..=1; unthrottled,
            DeleteShareGroupState(DeleteShareGroupStateRequest, DeleteShareGroupStateResponse) 0..=0; unthrottled,
            ReadShareGroupStateSummary(ReadShareGroupStateSummaryRequest, ReadShareGroupStateSummaryResponse) 0..=1; unthrottled,
            StreamsGroupHeartbeat(StreamsGroupHeartbeatRequest, StreamsGroupHeartbeatResponse) 0..=1,
            StreamsGroupDescribe(StreamsGroupDescribeRequest, StreamsGroupDescribeResponse) 0..=1,
            StreamsGroupTopologyDescriptionUpdate(StreamsGroupTopologyDescriptionUpdateRequest, StreamsGroupTopologyDescriptionUpdateResponse) 0..=0,
            UnregisterController(UnregisterControllerRequest, UnregisterControllerResponse) 0..=0,
        }
    };
}
pub(crate) use with_apis;

/// An API that brokers answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServedApi {
    /// Which one.
    pub key: ApiKey,
    /// Its name in Kafka's protocol guide.
    pub name: &'static str,
    /// The versions that work.
    pub versions: RangeInclusive<i16>,
    /// Whether its response can carry a throttle time.
    pub throttles: bool,
}

pub(super) trait Decode: Sized {
    fn decode(body: Reader, version: i16) -> Result<Self, WireError>;
}

impl<M: Decodable> Decode for M {
    fn decode(body: Reader, version: i16) -> Result<Self, WireError> {
        decode_guarded(&mut body.bytes.freeze(), version)
    }
}

pub(super) trait Encode {
    /// Writes the body: its start to `head`, and what follows that to the chunks returned.
    fn encode(&self, version: i16, head: &mut BytesMut) -> Result<Chunks, WireError>;
}

impl<M: Encodable> Encode for M {
    fn encode(&self, version: i16, head: &mut BytesMut) -> Result<Chunks, WireError> {
        Encodable::encode(self, head, version).map_err(|error| WireError(format!("{error:#}")))?;
        Ok(Chunks::new())
    }
}

/// The first expression, or the second for a row that is marked `unthrottled`.
macro_rules! if_throttled {
    ($throttled:expr, $otherwise:expr;) => {
        $throttled
    };
    ($throttled:expr, $otherwise:expr; unthrottled) => {
        $otherwise
    };
}

macro_rules! messages {
    ($($api:ident($request:ident, $response:ident) $versions:expr $(; $mark:ident)?,)*) => {
        /// Every API that brokers answer, each at all the versions that the newest release serves.
        pub const SERVED: &[ServedApi] = &[$(ServedApi {
            key: ApiKey::$api,
            name: stringify!($api),
            versions: $versions,
            throttles: if_throttled!(true, false; $($mark)?),
        },)*];

        /// The body of a request.
        #[derive(Clone, Debug)]
        pub enum Request {
            $($api($request),)*
        }

        /// The body of a response. Encoding fails if it sets a field that its version lacks and may not omit.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Response {
            $($api($response),)*
        }

        impl Request {
            pub(super) fn decode(key: ApiKey, version: i16, body: Reader) -> Result<Self, WireError> {
                $(if key == ApiKey::$api {
                    return Decode::decode(body, version).map(Self::$api);
                })*
                Err(WireError(format!("{key:?} is not served")))
            }
        }

        impl Response {
            /// Writes the body: its start to `head`, and what follows that to the chunks returned.
            pub fn encode(&self, version: i16, head: &mut BytesMut) -> Result<Chunks, WireError> {
                match self {
                    $(Self::$api(body) => Encode::encode(body, version, head),)*
                }
            }

            /// Sets the throttle time. A version that has no such field leaves it out.
            pub fn throttle(&mut self, span: Duration) {
                let millis = i32::try_from(span.as_millis()).unwrap_or(i32::MAX);
                match self {
                    $(Self::$api(_body) => if_throttled!(_body.throttle_time_ms = millis, (); $($mark)?),)*
                }
            }
        }

        $(impl From<$response> for Response {
            fn from(body: $response) -> Self {
                Self::$api(body)
            }
        })*
    };
}

with_apis!(messages);

impl Request {
    /// Whether its client waits for a response. A producer with acks=0 does not.
    pub fn expects_response(&self) -> bool {
        !matches!(self, Self::Produce(request) if request.acks == 0)
    }
}
