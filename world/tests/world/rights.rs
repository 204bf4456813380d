//! Every API refuses a user who has no rights, at every version.

use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use mootlog_protocol::Release;
use mootlog_protocol::wire::SERVED;

use super::access::last_reply;
use super::*;

/// A request with these fields set, where `[..]` is a list of one entry with those set.
macro_rules! fill {
    ($it:ident { $($field:ident: $value:tt),* }) => { $(fill!(@set $it.$field, $value);)* };
    (@set $place:expr, [$($field:ident: $value:tt),*]) => {
        $place.push(Default::default());
        let _entry = $place.last_mut().unwrap();
        fill!(_entry { $($field: $value),* });
    };
    (@set $place:expr, ($value:expr)) => { $place = $value };
}

fn t<T: From<StrBytes>>() -> T {
    StrBytes::from_static_str("t").into()
}

/// The three kinds of answer that tell nothing.
const TOPIC: &str = "error_code: 29";
const GROUP: &str = "error_code: 30";
const CLUSTER: &str = "error_code: 31";
const TRANSACTION: &str = "error_code: 53";
/// Kafka says that Streams groups are off before it looks at any right.
const OFF: &str = "error_code: 35";

#[test]
fn every_api_refuses_a_user_without_rights() {
    let mut cluster =
        Cluster::logged_in(super::access::guarded_as(Settings::new(Release::NEWEST, 1), 0, &[]));
    let (id, batch) = (cluster.0.image().topic_named("t").unwrap().id(), cluster.write("t", b"tea"));
    let (id, before) = (mootlog_protocol::wire::wire_uuid(id), cluster.0.image().end_offset());
    let records = batch.topic_data[0].partition_data.clone();
    let asked = metadata_request::MetadataRequestTopic::default().with_name(Some(t()));
    let elected = elect_leaders_request::TopicPartitions::default().with_topic(t()).with_partitions(vec![0]);
    let fetched = offset_fetch_request::OffsetFetchRequestTopic::default()
        .with_name(t())
        .with_partition_indexes(vec![0]);
    // These need no right: the first four by design, and the lists since they show only what their user may see.
    let mut checked = Vec::from(
        [ApiKey::ApiVersions, ApiKey::DescribeCluster, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate]
            .map(|it| it as i16),
    );
    macro_rules! each {
        ($($answer:expr => $request:ident $fields:tt $(, from $version:literal $newer:tt $newer_answer:expr)?;)*) => {$(
            checked.push($request::KEY);
            for version in SERVED.iter().find(|api| api.key as i16 == $request::KEY).unwrap().versions.clone() {
                let (mut _it, mut _answer) = ($request::default(), $answer);
                fill!(_it $fields);
                $(if version >= $version {
                    (_it, _answer) = ($request::default(), $newer_answer);
                    fill!(_it $newer);
                })?
                let reply: Option<<$request as Request>::Response> = last_reply(&cluster.send(&_it, version), version);
                assert!(format!("{reply:?}").contains(_answer), "{} v{version}: {reply:?}", stringify!($request));
            }
        )*};
    }
    each! {
        TOPIC => ProduceRequest { acks: (1), topic_data: [name: (t()), partition_data: (records.clone())] },
            from 13 { acks: (1), topic_data: [topic_id: (id), partition_data: (records.clone())] } TOPIC;
        TOPIC => FetchRequest { topics: [topic: (t()), partitions: []] }, from 13 { topics: [topic_id: (id), partitions: []] } TOPIC;
        TOPIC => ListOffsetsRequest { topics: [name: (t()), partitions: []] };
        TOPIC => MetadataRequest { topics: (Some(vec![asked.clone()])) };
        TOPIC => DescribeTopicPartitionsRequest { topics: [name: (t())] };
        TOPIC => OffsetForLeaderEpochRequest { topics: [topic: (t()), partitions: []] };
        TOPIC => DescribeProducersRequest { topics: [name: (t()), partition_indexes: []] };
        TOPIC => DeleteRecordsRequest { topics: [name: (t()), partitions: []] };
        TOPIC => CreateTopicsRequest { topics: [name: (t())] };
        TOPIC => CreatePartitionsRequest { topics: [name: (t()), count: (2)] };
        TOPIC => DeleteTopicsRequest { topic_names: (vec![t()]) }, from 6 { topics: [topic_id: (id)] } TOPIC;
        TOPIC => DescribeConfigsRequest { resources: [resource_type: (2), resource_name: (t())] };
        GROUP => AlterConfigsRequest { resources: [resource_type: (32), resource_name: (t())] };
        CLUSTER => IncrementalAlterConfigsRequest { resources: [resource_type: (4)] };
        GROUP => FindCoordinatorRequest { key: (t()) }, from 4 { key_type: (1), coordinator_keys: (vec![t()]) } TRANSACTION;
        GROUP => JoinGroupRequest { group_id: (t()) };
        GROUP => SyncGroupRequest { group_id: (t()) };
        GROUP => HeartbeatRequest { group_id: (t()) };
        GROUP => LeaveGroupRequest { group_id: (t()) };
        GROUP => ConsumerGroupHeartbeatRequest { group_id: (t()) };
        GROUP => DescribeGroupsRequest { groups: (vec![t()]) };
        GROUP => ConsumerGroupDescribeRequest { group_ids: (vec![t()]) };
        GROUP => DeleteGroupsRequest { groups_names: (vec![t()]) };
        GROUP => OffsetCommitRequest { group_id: (t()), topics: [name: (t()), topic_id: (id), partitions: []] };
        GROUP => OffsetDeleteRequest { group_id: (t()), topics: [name: (t()), partitions: []] };
        GROUP => OffsetFetchRequest { group_id: (t()), topics: (Some(vec![fetched.clone()])) }, from 8 { groups: [group_id: (t())] } GROUP;
        "groups: []" => ListGroupsRequest {};
        "transaction_states: []" => ListTransactionsRequest {};
        CLUSTER => InitProducerIdRequest { transactional_id: (None) }, from 3 { transactional_id: (Some(t())) } TRANSACTION;
        TRANSACTION => AddPartitionsToTxnRequest { v3_and_below_topics: [name: (t()), partitions: []] }, from 4 { transactions: [] } CLUSTER;
        TRANSACTION => AddOffsetsToTxnRequest { transactional_id: (t()), group_id: (t()) };
        TRANSACTION => TxnOffsetCommitRequest { transactional_id: (t()), topics: [name: (t()), partitions: []] };
        TRANSACTION => EndTxnRequest { transactional_id: (t()) };
        TRANSACTION => DescribeTransactionsRequest { transactional_ids: (vec![t()]) };
        CLUSTER => WriteTxnMarkersRequest { markers: [topics: [name: (t()), partition_indexes: []]] };
        CLUSTER => DescribeAclsRequest {};
        CLUSTER => CreateAclsRequest { creations: [] };
        CLUSTER => DeleteAclsRequest { filters: [] };
        CLUSTER => DescribeUserScramCredentialsRequest {};
        CLUSTER => AlterUserScramCredentialsRequest { deletions: [] };
        CLUSTER => DescribeClientQuotasRequest {};
        CLUSTER => AlterClientQuotasRequest { entries: [] };
        "results: []" => DescribeLogDirsRequest {}, from 3 {} CLUSTER;
        CLUSTER => ListConfigResourcesRequest {};
        CLUSTER => DescribeQuorumRequest {};
        CLUSTER => UnregisterBrokerRequest { broker_id: (BrokerId(1)) };
        CLUSTER => ElectLeadersRequest { topic_partitions: (Some(vec![elected.clone()])) };
        CLUSTER => AlterPartitionReassignmentsRequest { topics: [name: (t()), partitions: []] };
        CLUSTER => ListPartitionReassignmentsRequest {};
        CLUSTER => AlterReplicaLogDirsRequest { dirs: [topics: [name: (t()), partitions: []]] };
        CLUSTER => UpdateFeaturesRequest { feature_updates: [feature: ("group.version".into())] };
        CLUSTER => AddRaftVoterRequest {};
        CLUSTER => RemoveRaftVoterRequest {};
        CLUSTER => UnregisterControllerRequest {};
        OFF => StreamsGroupHeartbeatRequest {};
        OFF => StreamsGroupDescribeRequest { group_ids: [] };
        OFF => StreamsGroupTopologyDescriptionUpdateRequest {};
        CLUSTER => InitializeShareGroupStateRequest { topics: [partitions: []] };
        CLUSTER => ReadShareGroupStateRequest { topics: [partitions: []] };
        CLUSTER => WriteShareGroupStateRequest { topics: [partitions: []] };
        CLUSTER => DeleteShareGroupStateRequest { topics: [partitions: []] };
        CLUSTER => ReadShareGroupStateSummaryRequest { topics: [partitions: []] };
        GROUP => ShareGroupHeartbeatRequest {};
        GROUP => ShareGroupDescribeRequest { group_ids: [] };
        GROUP => ShareFetchRequest { group_id: (Some(t())), member_id: (Some(t())) };
        GROUP => ShareAcknowledgeRequest { group_id: (Some(t())), member_id: (Some(t())) };
        GROUP => DescribeShareGroupOffsetsRequest { groups: [] };
        GROUP => AlterShareGroupOffsetsRequest {};
        GROUP => DeleteShareGroupOffsetsRequest {};
        "error_code: 61" => CreateDelegationTokenRequest {};
        "error_code: 61" => RenewDelegationTokenRequest {};
        "error_code: 61" => ExpireDelegationTokenRequest {};
        "error_code: 61" => DescribeDelegationTokenRequest {};
    }
    let unchecked = SERVED.iter().filter(|api| !checked.contains(&(api.key as i16)));
    assert_eq!(Vec::from_iter(unchecked.map(|api| api.name)), [""; 0]);
    assert_eq!(cluster.0.image().end_offset(), before);
    assert!(cluster.0.records(&"t".into()).unwrap().values().is_empty());
}
