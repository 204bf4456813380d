//! Every API is refused at every version in a way that a client can read.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Request as Asks, StrBytes};
use mootlog_base::ErrorCode;

use super::*;
use crate::wire::{Request, Response, SERVED};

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

fn group() -> GroupId {
    named("billing")
}

/// Whether the reply, once encoded and decoded, holds the code; and whether the rule's topic and group select it.
fn check<R: Asks + Default>(fill: impl Fn(&mut R, i16))
where
    R::Response: std::fmt::Debug,
{
    let api = SERVED.iter().find(|api| api.key as i16 == R::KEY).unwrap();
    for version in api.versions.clone() {
        let (mut request, mut bytes) = (R::default(), BytesMut::new());
        fill(&mut request, version);
        request
            .encode(&mut bytes, version)
            .unwrap_or_else(|error| panic!("{} v{version}: {error}", api.name));
        let decode = || Request::decode(api.key, version, &mut bytes.clone().freeze()).unwrap();
        let by_topic = |name: &str| Scope { topic: Some(name.into()), ..Scope::default() };
        let by_group = |id: &str| Scope { group: Some(id.into()), ..Scope::default() };
        let selects = |scope: Scope| scope.selects(&decode(), version, |_| false);
        assert_eq!(selects(by_topic("orders")), names_topics(api.key), "{} v{version}", api.name);
        assert_eq!(selects(by_group("billing")), names_groups(api.key), "{} v{version}", api.name);
        assert!(!selects(by_topic("other")) && !selects(by_group("other")), "{} v{version}", api.name);
        for scope in [Scope::default(), by_topic("orders"), by_group("billing")] {
            let response = match selects(scope.clone()).then(|| refuse(decode(), version, &scope, CODE)) {
                Some(Refused::Wholly(response)) => response,
                Some(Refused::Partly(_, amendment)) => {
                    let mut response = honest_reply(api.key, version);
                    assert!(amendment.apply(Some(&mut response)));
                    response
                }
                Some(other) => panic!("{other:?}"),
                None => continue,
            };
            let mut out = BytesMut::new();
            response
                .encode(version, &mut out)
                .unwrap_or_else(|error| panic!("{} v{version}: {error}", api.name));
            let read = format!("{:?}", R::Response::decode(&mut Bytes::from(out), version).unwrap());
            assert!(read.contains("error_code: 12345"), "{} v{version}: {read}", api.name);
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
        sample!(offsets { groups: [group_id: (group()), topics: [name: (topic()), partitions: []]] });
    }
    match api {
        ApiKey::Metadata => metadata.into(),
        ApiKey::DescribeTopicPartitions => topics.into(),
        _ => offsets.into(),
    }
}

#[test]
fn every_api_is_refused_readably_at_every_version() {
    let mut checked = vec![ApiKey::Produce as i16, ApiKey::Fetch as i16];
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
    let fetched = offset_fetch_request::OffsetFetchRequestTopic::default().with_name(topic());
    let fetched_in_group = offset_fetch_request::OffsetFetchRequestTopics::default().with_name(topic());
    each! {
        ListOffsetsRequest { topics: [name: (topic()), partitions: []] }
        MetadataRequest { topics: (Some(vec![asked.clone()])) }
        OffsetCommitRequest { group_id: (group()), topics: [name: (topic()), partitions: []] }
        TxnOffsetCommitRequest { group_id: (group()), topics: [name: (topic()), partitions: []] }
        OffsetDeleteRequest { group_id: (group()), topics: [name: (topic()), partitions: []] }
        OffsetFetchRequest { group_id: (group()), topics: (Some(vec![fetched.clone()])) },
            from 8 { groups: [group_id: (group()), topics: (Some(vec![fetched_in_group.clone()]))] }
        FindCoordinatorRequest { key: (group().0) }, from 4 { coordinator_keys: (vec![group().0]) }
        JoinGroupRequest { group_id: (group()) }
        HeartbeatRequest { group_id: (group()) }
        LeaveGroupRequest { group_id: (group()) }
        SyncGroupRequest { group_id: (group()) }
        AddOffsetsToTxnRequest { group_id: (group()) }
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
        AddPartitionsToTxnRequest { v3_and_below_topics: [name: (topic()), partitions: []] },
            from 4 { transactions: [topics: [name: (topic()), partitions: []]] }
        WriteTxnMarkersRequest { markers: [topics: [partition_indexes: []]] }
        DescribeConfigsRequest { resources: [resource_type: (2), resource_name: (topic().0)] }
        AlterConfigsRequest { resources: [resource_type: (2), resource_name: (topic().0)] }
        IncrementalAlterConfigsRequest { resources: [resource_type: (2), resource_name: (topic().0)] }
        CreateAclsRequest { creations: [] }
        DeleteAclsRequest { filters: [] }
        DescribeTransactionsRequest { transactional_ids: [] }
        ListGroupsRequest {} ApiVersionsRequest {} InitProducerIdRequest {} EndTxnRequest {} DescribeAclsRequest {}
        DescribeLogDirsRequest {} ListPartitionReassignmentsRequest {} DescribeQuorumRequest {}
        DescribeClusterRequest {} UnregisterBrokerRequest {} ListTransactionsRequest {} ListConfigResourcesRequest {}
    }
    // Produce and Fetch have codecs of their own, and are refused over a socket in the root crate's tests.
    let unchecked = SERVED.iter().filter(|api| !checked.contains(&(api.key as i16)));
    assert_eq!(Vec::from_iter(unchecked.map(|api| api.name)), [""; 0]);
}
