//! Every API is refused at every version in a way that a client can read.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, Request as Asks, StrBytes};
use mootlog_base::{ErrorCode, PartitionIndex};

use super::*;
use crate::Release;
use crate::wire::{Request, Response, SERVED, decode_request, topic_id};

/// No field of a reply holds this number by chance.
const CODE: ErrorCode = ErrorCode(12_345);

/// A request with these fields set, where `[..]` is a list of one entry with those set.
macro_rules! sample {
    ($it:ident { $($field:ident: $value:tt),* }) => { $(sample!(@set $it.$field, $value);)* };
    (@set $place:expr, [$($field:ident: $value:tt),*]) => {
        $place.push(Default::default());
        let _entry = $place.last_mut().unwrap();
        sample!(_entry { $($field: $value),* });
    };
    (@set $place:expr, ($value:expr)) => { $place = $value };
}

fn named<T: From<StrBytes>>(name: &'static str) -> T {
    StrBytes::from_static_str(name).into()
}

fn topic() -> TopicName {
    named("orders")
}

const TOPIC_ID: uuid::Uuid = uuid::Uuid::from_u128(7);

fn group() -> GroupId {
    named("billing")
}

fn txn() -> TransactionalId {
    named("checkout")
}

/// A scope for each kind of resource: that of the samples, or one that they do not name.
fn scopes(named: bool) -> [Scope; 4] {
    let name = |name| Some(String::from(if named { name } else { "other" }));
    [
        Scope {
            topic: name("orders").map(|it| it.as_str().into()),
            topic_id: named.then(|| topic_id(TOPIC_ID)),
            ..Scope::default()
        },
        Scope { partition: Some(PartitionIndex(if named { 0 } else { 7 })), ..Scope::default() },
        Scope { group: name("billing"), ..Scope::default() },
        Scope { transactional_id: name("checkout"), ..Scope::default() },
    ]
}

fn decode<R: Asks>(request: &R, version: i16) -> Request {
    let mut frame = BytesMut::new();
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    header.encode(&mut frame, R::header_version(version)).unwrap();
    request.encode(&mut frame, version).unwrap();
    decode_request(frame, Release::NEWEST).unwrap().2
}

/// Checks that the scopes select what the API's profile says, and that a client can read the code in each refusal.
fn check<R: Asks + Default>(fill: impl Fn(&mut R, i16))
where
    R::Response: std::fmt::Debug,
{
    let api = SERVED.iter().find(|api| api.key as i16 == R::KEY).unwrap();
    for version in api.versions.clone() {
        let (mut request, name) = (R::default(), format!("{} v{version}", api.name));
        fill(&mut request, version);
        let selects = |scope: &Scope| scope.selects(&decode(&request, version).resources(version));
        let kinds = Vec::from_iter(scopes(true).iter().filter(|it| selects(it)).flat_map(Scope::kinds));
        // One FindCoordinator is about groups or about transactions, and the sample is about a group.
        let names = profile(api.key).unwrap().names;
        assert_eq!(kinds, if api.key == ApiKey::FindCoordinator { &names[..1] } else { names }, "{name}");
        assert!(!scopes(false).iter().any(selects), "{name}");
        for scope in scopes(true).into_iter().chain([Scope::default()]).filter(selects) {
            let mut response = match decode(&request, version).refuse(&Refusal { scope, code: CODE, version })
            {
                Refused::Wholly(response) => response,
                Refused::Partly(amendment) => {
                    let mut response = honest_reply(api.key, version);
                    assert_eq!(response.first_error(), None, "{name}");
                    amendment.apply(&mut response);
                    response
                }
                Refused::InFetch(_) | Refused::InShareSession(_) => panic!("{name}"),
            };
            assert_eq!(response.first_error(), Some(CODE), "{name}");
            response.throttle(Duration::from_millis(54_321));
            let mut out = BytesMut::new();
            response.encode(version, &mut out).unwrap_or_else(|error| panic!("{name}: {error}"));
            let read = format!("{:?}", R::Response::decode(&mut Bytes::from(out), version).unwrap());
            assert!(read.contains("error_code: 12345"), "{name}: {read}");
            if version == *api.versions.end() {
                assert_eq!(read.contains("throttle_time_ms: 54321"), api.throttles, "{name}");
            }
        }
    }
}

/// What a broker says to the reads that are carried out and then overwritten.
fn honest_reply(api: ApiKey, version: i16) -> Response {
    let (mut metadata, mut topics, mut offsets): (
        MetadataResponse,
        DescribeTopicPartitionsResponse,
        OffsetFetchResponse,
    ) = Default::default();
    sample!(metadata { topics: [name: (Some(topic()))] });
    sample!(topics { topics: [name: (Some(topic()))] });
    if version < 8 {
        sample!(offsets { topics: [name: (topic()), partitions: []] });
    } else {
        sample!(offsets { groups: [group_id: (group()), topics: [name: (topic()), topic_id: (TOPIC_ID), partitions: []]] });
    }
    let mut shared = DescribeShareGroupOffsetsResponse::default();
    sample!(shared { groups: [group_id: (group()), topics: [topic_name: (topic()), partitions: []]] });
    match api {
        ApiKey::DescribeShareGroupOffsets => shared.into(),
        ApiKey::Metadata => metadata.into(),
        ApiKey::DescribeTopicPartitions => topics.into(),
        _ => offsets.into(),
    }
}

#[test]
fn every_api_is_refused_readably_at_every_version() {
    let mut checked = vec![ApiKey::Produce as i16, ApiKey::Fetch as i16];
    // A broker refuses these in their session, which the world's tests show.
    checked.extend([ApiKey::ShareFetch as i16, ApiKey::ShareAcknowledge as i16]);
    macro_rules! each {
        ($($request:ident $fields:tt $(, from $version:literal $newer:tt)?)*) => {$(
            checked.push($request::KEY);
            check::<$request>(|_it, _version| {
                $(if _version >= $version {
                    sample!(_it $newer);
                    return;
                })?
                sample!(_it $fields);
            });
        )*};
    }
    let asked = metadata_request::MetadataRequestTopic::default().with_name(Some(topic()));
    let elected =
        elect_leaders_request::TopicPartitions::default().with_topic(topic()).with_partitions(vec![0]);
    let shared = describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestTopic::default()
        .with_topic_name(topic())
        .with_partitions(vec![0]);
    let fetched = offset_fetch_request::OffsetFetchRequestTopic::default()
        .with_name(topic())
        .with_partition_indexes(vec![0]);
    let fetched_in_group = offset_fetch_request::OffsetFetchRequestTopics::default()
        .with_name(topic())
        .with_topic_id(TOPIC_ID)
        .with_partition_indexes(vec![0]);
    each! {
        ListOffsetsRequest { topics: [name: (topic()), partitions: []] }
        MetadataRequest { topics: (Some(vec![asked.clone()])) }
        OffsetCommitRequest { group_id: (group()), topics: [name: (topic()), topic_id: (TOPIC_ID), partitions: []] }
        TxnOffsetCommitRequest {
            transactional_id: (txn()), group_id: (group()), topics: [name: (topic()), topic_id: (TOPIC_ID), partitions: []]
        }
        OffsetDeleteRequest { group_id: (group()), topics: [name: (topic()), partitions: []] }
        OffsetFetchRequest { group_id: (group()), topics: (Some(vec![fetched.clone()])) },
            from 8 { groups: [group_id: (group()), topics: (Some(vec![fetched_in_group.clone()]))] }
        FindCoordinatorRequest { key: (group().0) }, from 4 { coordinator_keys: (vec![group().0]) }
        JoinGroupRequest { group_id: (group()) }
        HeartbeatRequest { group_id: (group()) }
        LeaveGroupRequest { group_id: (group()) }
        SyncGroupRequest { group_id: (group()) }
        AddOffsetsToTxnRequest { transactional_id: (txn()), group_id: (group()) }
        ConsumerGroupHeartbeatRequest { group_id: (group()) }
        DescribeGroupsRequest { groups: (vec![group()]) }
        ConsumerGroupDescribeRequest { group_ids: (vec![group()]) }
        DeleteGroupsRequest { groups_names: (vec![group()]) }
        CreateTopicsRequest { topics: [name: (topic())] }
        CreatePartitionsRequest { topics: [name: (topic())] }
        DescribeTopicPartitionsRequest { topics: [name: (topic())] }
        DeleteTopicsRequest { topic_names: (vec![topic()]) }, from 6 { topics: [name: (Some(topic()))] }
        DeleteRecordsRequest { topics: [name: (topic()), partitions: []] }
        OffsetForLeaderEpochRequest { topics: [topic: (topic()), partitions: []] }
        DescribeProducersRequest { topics: [name: (topic()), partition_indexes: []] }
        AlterPartitionReassignmentsRequest { topics: [name: (topic()), partitions: []] }
        ElectLeadersRequest { topic_partitions: (Some(vec![elected.clone()])) }
        AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: (txn()), v3_and_below_topics: [name: (topic()), partitions: []]
        },
            from 4 { transactions: [transactional_id: (txn()), topics: [name: (topic()), partitions: []]] }
        WriteTxnMarkersRequest { markers: [topics: [partition_indexes: []]] }
        DescribeConfigsRequest { resources: [resource_type: (2), resource_name: (topic().0)] }
        AlterConfigsRequest { resources: [resource_type: (2), resource_name: (topic().0)] }
        IncrementalAlterConfigsRequest { resources: [resource_type: (2), resource_name: (topic().0)] }
        CreateAclsRequest { creations: [] }
        DeleteAclsRequest { filters: [] }
        DescribeTransactionsRequest { transactional_ids: (vec![txn()]) }
        InitProducerIdRequest { transactional_id: (Some(txn())) }
        EndTxnRequest { transactional_id: (txn()) }
        AlterUserScramCredentialsRequest { deletions: [] }
        AlterClientQuotasRequest { entries: [] }
        AlterReplicaLogDirsRequest { dirs: [topics: [partitions: []]] }
        UpdateFeaturesRequest {} AddRaftVoterRequest {} RemoveRaftVoterRequest {}
        ShareGroupHeartbeatRequest { group_id: (group()) }
        ShareGroupDescribeRequest { group_ids: (vec![group()]) }
        DescribeShareGroupOffsetsRequest { groups: [group_id: (group()), topics: (Some(vec![shared.clone()]))] }
        AlterShareGroupOffsetsRequest { group_id: (group()), topics: [topic_name: (topic()), partitions: []] }
        DeleteShareGroupOffsetsRequest { group_id: (group()), topics: [topic_name: (topic())] }
        InitializeShareGroupStateRequest { topics: [partitions: []] }
        ReadShareGroupStateRequest { topics: [partitions: []] }
        WriteShareGroupStateRequest { topics: [partitions: []] }
        DeleteShareGroupStateRequest { topics: [partitions: []] }
        ReadShareGroupStateSummaryRequest { topics: [partitions: []] }
        StreamsGroupHeartbeatRequest {} StreamsGroupDescribeRequest { group_ids: [] }
        StreamsGroupTopologyDescriptionUpdateRequest {} UnregisterControllerRequest {}
        SaslHandshakeRequest {} SaslAuthenticateRequest {}
        DescribeUserScramCredentialsRequest {} DescribeClientQuotasRequest {}
        CreateDelegationTokenRequest {} RenewDelegationTokenRequest {}
        ExpireDelegationTokenRequest {} DescribeDelegationTokenRequest {}
        ListGroupsRequest {} ApiVersionsRequest {} DescribeAclsRequest {}
        DescribeLogDirsRequest {} ListPartitionReassignmentsRequest {} DescribeQuorumRequest {}
        DescribeClusterRequest {} UnregisterBrokerRequest {} ListTransactionsRequest {} ListConfigResourcesRequest {}
    }
    // Produce and Fetch have codecs of their own, and are refused over a socket in the root crate's tests.
    let unchecked = SERVED.iter().filter(|api| !checked.contains(&(api.key as i16)));
    assert_eq!(Vec::from_iter(unchecked.map(|api| api.name)), [""; 0]);
}

#[test]
fn a_topic_that_is_refused_in_part_is_answered_once() {
    let (mut asked, mut answer) = (ListOffsetsRequest::default(), ListOffsetsResponse::default());
    sample!(asked { topics: [name: (topic()), partitions: [], partitions: [partition_index: (1)]] });
    sample!(answer { topics: [name: (topic()), partitions: [partition_index: (1)]] });
    let (mut request, [_, scope, ..]) = (Request::ListOffsets(asked), scopes(true));
    let Refused::Partly(amendment) = request.refuse(&Refusal { scope, code: CODE, version: 5 }) else {
        panic!()
    };
    assert_eq!(request.resources(5).topics[0].1, [PartitionIndex(1)]);
    let mut response = answer.clone().into();
    amendment.apply(&mut response);
    let topic = &mut answer.topics[0];
    sample!(topic { partitions: [error_code: (CODE.0)] });
    assert_eq!(response, answer.into());
}

#[test]
fn only_a_transactional_producer_is_sent_to_another_coordinator() {
    let errors = |id| {
        let request = Request::InitProducerId(InitProducerIdRequest::default().with_transactional_id(id));
        retriable_errors(ApiKey::InitProducerId).iter().filter(|code| request.can_get(4, **code)).count()
    };
    assert_eq!((errors(None), errors(Some(txn()))), (1, 4));
}
