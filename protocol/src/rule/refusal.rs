//! A well-formed refusal for every API, with the code where Kafka puts it.

use kafka_protocol::messages::*;
use mootlog_base::ErrorCode;

use super::{Amendment, Scope};
use crate::wire::{FetchResponse, Request, Response, TopicKey, wire_uuid};

/// What becomes of a request that a rule answers with an error.
#[derive(Debug)]
pub enum Refused {
    /// This is the whole reply.
    Wholly(Response),
    /// The broker carries out what is left, and its reply is amended.
    Partly(Request, Amendment),
    /// The broker fails the partitions itself, since only it knows those of a fetch session.
    InFetch(FetchRequest),
    /// A producer with acks=0 can only be told by closing its connection.
    Close,
}

/// A message with these fields set. Those of `kafka-protocol` cannot be written as literals.
macro_rules! make {
    ($type:ty { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut message = <$type>::default();
        $(message.$field = $value;)*
        message
    }};
}

/// Takes the entries that `select` picks out of `list`, and makes each its refusal.
fn take<T, R>(list: &mut Vec<T>, select: impl Fn(&T) -> bool, refuse: impl FnMut(T) -> R) -> Vec<R> {
    list.extract_if(.., |entry| select(entry)).map(refuse).collect()
}

fn each<T, R>(list: impl IntoIterator<Item = T>, refuse: impl FnMut(T) -> R) -> Vec<R> {
    list.into_iter().map(refuse).collect()
}

/// A refusal, and whether anything is left of its request.
type Split = (Response, bool);

pub fn refuse(mut request: Request, version: i16, scope: &Scope, code: ErrorCode) -> Refused {
    use ErrorCode as Code;
    let of_session = matches!(
        code,
        Code::FETCH_SESSION_ID_NOT_FOUND
            | Code::INVALID_FETCH_SESSION_EPOCH
            | Code::FETCH_SESSION_TOPIC_ID_ERROR
    );
    let overwrite = Amendment::Overwrite(scope.clone(), code);
    match request {
        Request::Fetch(_) if of_session && version >= 7 => {
            return Refused::Wholly(Response::Fetch(FetchResponse { error: code, ..Default::default() }));
        }
        Request::Fetch(request) => return Refused::InFetch(request),
        Request::Metadata(_) if code == Code::REBOOTSTRAP_REQUIRED && version >= 13 => {
            return Refused::Wholly(make!(MetadataResponse { error_code: code.0 }).into());
        }
        Request::Metadata(request) => {
            return Refused::Partly(
                Request::Metadata(request.with_allow_auto_topic_creation(false)),
                overwrite,
            );
        }
        Request::DescribeTopicPartitions(_) => return Refused::Partly(request, overwrite),
        Request::OffsetFetch(_) if scope.topic.is_some() || version < 2 => {
            return Refused::Partly(request, overwrite);
        }
        _ => {}
    }
    let split = by_partition(&mut request, scope, code.0)
        .or_else(|| by_offset(&mut request, scope, code.0))
        .or_else(|| by_topic(&mut request, scope, code.0))
        .or_else(|| by_group(&mut request, version, scope, code.0));
    let is_silent = matches!(&request, Request::Produce(produce) if produce.acks == 0);
    match split {
        Some((_, true)) if is_silent => Refused::Partly(request, Amendment::Close),
        Some((_, false)) if is_silent => Refused::Close,
        Some((refusal, true)) => Refused::Partly(request, Amendment::Append(Box::new(refusal))),
        Some((refusal, false)) => Refused::Wholly(refusal),
        None => Refused::Wholly(as_a_whole(request, version, scope, code.0)),
    }
}

/// The APIs that a partition's leader answers.
fn by_partition(request: &mut Request, scope: &Scope, code: i16) -> Option<Split> {
    Some(match request {
        Request::Produce(request) => {
            use produce_response::*;
            let responses = take(
                &mut request.topics,
                |it| scope.has_key(&it.topic),
                |topic| {
                    let partitions = each(topic.partitions, |(index, _)| {
                        make!(PartitionProduceResponse { index: index.0, error_code: code, base_offset: -1 })
                    });
                    let reply = make!(TopicProduceResponse { partition_responses: partitions });
                    match topic.topic {
                        TopicKey::Name(name) => reply.with_name(TopicName(name)),
                        TopicKey::Id(id) => reply.with_topic_id(wire_uuid(id)),
                    }
                },
            );
            (Response::Produce(make!(ProduceResponse { responses: responses })), !request.topics.is_empty())
        }
        Request::ListOffsets(request) => {
            use list_offsets_response::*;
            let topics = take(
                &mut request.topics,
                |it| scope.has_topic(&it.name),
                |topic| {
                    let partitions = each(topic.partitions, |it| {
                        make!(ListOffsetsPartitionResponse {
                            partition_index: it.partition_index,
                            error_code: code
                        })
                    });
                    make!(ListOffsetsTopicResponse { name: topic.name, partitions: partitions })
                },
            );
            (make!(ListOffsetsResponse { topics: topics }).into(), !request.topics.is_empty())
        }
        Request::OffsetForLeaderEpoch(request) => {
            use offset_for_leader_epoch_response::*;
            let topics = take(
                &mut request.topics,
                |it| scope.has_topic(&it.topic),
                |topic| {
                    let partitions = each(topic.partitions, |it| {
                        make!(EpochEndOffset { partition: it.partition, error_code: code })
                    });
                    make!(OffsetForLeaderTopicResult { topic: topic.topic, partitions: partitions })
                },
            );
            (make!(OffsetForLeaderEpochResponse { topics: topics }).into(), !request.topics.is_empty())
        }
        Request::DeleteRecords(request) => {
            use delete_records_response::*;
            let topics = take(
                &mut request.topics,
                |it| scope.has_topic(&it.name),
                |topic| {
                    let reply = make!(DeleteRecordsPartitionResult { low_watermark: -1, error_code: code });
                    let partitions =
                        each(topic.partitions, |it| reply.clone().with_partition_index(it.partition_index));
                    make!(DeleteRecordsTopicResult { name: topic.name, partitions: partitions })
                },
            );
            (make!(DeleteRecordsResponse { topics: topics }).into(), !request.topics.is_empty())
        }
        Request::DescribeProducers(request) => {
            use describe_producers_response::*;
            let topics = take(
                &mut request.topics,
                |it| scope.has_topic(&it.name),
                |topic| {
                    let partitions = each(topic.partition_indexes, |index| {
                        make!(PartitionResponse { partition_index: index, error_code: code })
                    });
                    make!(TopicResponse { name: topic.name, partitions: partitions })
                },
            );
            (make!(DescribeProducersResponse { topics: topics }).into(), !request.topics.is_empty())
        }
        _ => return None,
    })
}

/// The APIs that change a group's offsets.
fn by_offset(request: &mut Request, scope: &Scope, code: i16) -> Option<Split> {
    macro_rules! offsets {
        ($request:ident, $module:ident: $response:ident, $topic:ident, $partition:ident) => {{
            let topics = take(
                &mut $request.topics,
                |it| scope.has_topic(&it.name),
                |topic| {
                    let partitions = each(topic.partitions, |it| {
                        make!($module::$partition { partition_index: it.partition_index, error_code: code })
                    });
                    make!($module::$topic { name: topic.name, partitions: partitions })
                },
            );
            Some((make!($response { topics: topics }).into(), !$request.topics.is_empty()))
        }};
    }
    match request {
        Request::OffsetCommit(request) => offsets!(request, offset_commit_response:
            OffsetCommitResponse, OffsetCommitResponseTopic, OffsetCommitResponsePartition),
        Request::TxnOffsetCommit(request) => offsets!(request, txn_offset_commit_response:
            TxnOffsetCommitResponse, TxnOffsetCommitResponseTopic, TxnOffsetCommitResponsePartition),
        Request::OffsetDelete(request) if scope.topic.is_some() => offsets!(request, offset_delete_response:
            OffsetDeleteResponse, OffsetDeleteResponseTopic, OffsetDeleteResponsePartition),
        _ => None,
    }
}

/// The APIs that administer topics.
fn by_topic(request: &mut Request, scope: &Scope, code: i16) -> Option<Split> {
    macro_rules! resources {
        ($request:ident, $response:ident.$list:ident, $entry:ty) => {{
            let list = &mut $request.resources;
            let entries = take(
                list,
                |it| scope.has_resource(it.resource_type, &it.resource_name),
                |it| {
                    make!($entry {
                        resource_type: it.resource_type,
                        resource_name: it.resource_name,
                        error_code: code
                    })
                },
            );
            (make!($response { $list: entries }).into(), !list.is_empty())
        }};
    }
    Some(match request {
        Request::CreateTopics(request) => {
            let topics = take(
                &mut request.topics,
                |it| scope.has_topic(&it.name),
                |it| make!(create_topics_response::CreatableTopicResult { name: it.name, error_code: code }),
            );
            (make!(CreateTopicsResponse { topics: topics }).into(), !request.topics.is_empty())
        }
        Request::DeleteTopics(DeleteTopicsRequest { topics, topic_names: names, .. }) => {
            let reply = make!(delete_topics_response::DeletableTopicResult { error_code: code });
            let mut responses = take(names, |it| scope.has_topic(it), |it| reply.clone().with_name(Some(it)));
            responses.extend(take(
                topics,
                |it| scope.has_either(it.name.as_ref().map(|name| name.as_str()), it.topic_id),
                |it| reply.clone().with_name(it.name).with_topic_id(it.topic_id),
            ));
            (make!(DeleteTopicsResponse { responses: responses }).into(), topics.len() + names.len() > 0)
        }
        Request::CreatePartitions(request) => {
            let results = take(
                &mut request.topics,
                |it| scope.has_topic(&it.name),
                |it| {
                    make!(create_partitions_response::CreatePartitionsTopicResult {
                        name: it.name,
                        error_code: code
                    })
                },
            );
            (make!(CreatePartitionsResponse { results: results }).into(), !request.topics.is_empty())
        }
        Request::ElectLeaders(ElectLeadersRequest { topic_partitions: Some(topics), .. }) => {
            use elect_leaders_response::*;
            let results = take(
                topics,
                |it| scope.has_topic(&it.topic),
                |topic| {
                    let partitions = each(topic.partitions, |index| {
                        make!(PartitionResult { partition_id: index, error_code: code })
                    });
                    make!(ReplicaElectionResult { topic: topic.topic, partition_result: partitions })
                },
            );
            (make!(ElectLeadersResponse { replica_election_results: results }).into(), !topics.is_empty())
        }
        Request::AlterPartitionReassignments(request) => {
            use alter_partition_reassignments_response::*;
            let topics = take(
                &mut request.topics,
                |it| scope.has_topic(&it.name),
                |topic| {
                    let partitions = each(topic.partitions, |it| {
                        make!(ReassignablePartitionResponse {
                            partition_index: it.partition_index,
                            error_code: code
                        })
                    });
                    make!(ReassignableTopicResponse { name: topic.name, partitions: partitions })
                },
            );
            let overall = if scope.topic.is_none() { code } else { 0 };
            let response =
                make!(AlterPartitionReassignmentsResponse { responses: topics, error_code: overall });
            (response.into(), !request.topics.is_empty())
        }
        Request::DescribeConfigs(request) => {
            resources!(
                request,
                DescribeConfigsResponse.results,
                describe_configs_response::DescribeConfigsResult
            )
        }
        Request::AlterConfigs(request) => {
            resources!(
                request,
                AlterConfigsResponse.responses,
                alter_configs_response::AlterConfigsResourceResponse
            )
        }
        Request::IncrementalAlterConfigs(request) => resources!(
            request,
            IncrementalAlterConfigsResponse.responses,
            incremental_alter_configs_response::AlterConfigsResourceResponse
        ),
        _ => return None,
    })
}

/// The APIs that ask about several groups at once.
fn by_group(request: &mut Request, version: i16, scope: &Scope, code: i16) -> Option<Split> {
    macro_rules! groups {
        ($ids:expr, $response:ident.$list:ident, $entry:ty) => {{
            let entries = take(
                &mut $ids,
                |id| scope.has_group(id),
                |id| make!($entry { group_id: id, error_code: code }),
            );
            (make!($response { $list: entries }).into(), !$ids.is_empty())
        }};
    }
    Some(match request {
        Request::FindCoordinator(FindCoordinatorRequest { coordinator_keys: keys, .. }) if version >= 4 => {
            let reply = make!(find_coordinator_response::Coordinator {
                node_id: BrokerId(-1),
                port: -1,
                error_code: code
            });
            let coordinators = take(keys, |key| scope.has_group(key), |key| reply.clone().with_key(key));
            (make!(FindCoordinatorResponse { coordinators: coordinators }).into(), !keys.is_empty())
        }
        Request::OffsetFetch(request) if version >= 8 => {
            let groups = take(
                &mut request.groups,
                |it| scope.has_group(&it.group_id),
                |it| {
                    make!(offset_fetch_response::OffsetFetchResponseGroup {
                        group_id: it.group_id,
                        error_code: code
                    })
                },
            );
            (make!(OffsetFetchResponse { groups: groups }).into(), !request.groups.is_empty())
        }
        Request::DescribeGroups(request) => {
            groups!(request.groups, DescribeGroupsResponse.groups, describe_groups_response::DescribedGroup)
        }
        Request::ConsumerGroupDescribe(request) => groups!(
            request.group_ids,
            ConsumerGroupDescribeResponse.groups,
            consumer_group_describe_response::DescribedGroup
        ),
        Request::DeleteGroups(request) => {
            groups!(
                request.groups_names,
                DeleteGroupsResponse.results,
                delete_groups_response::DeletableGroupResult
            )
        }
        _ => return None,
    })
}

/// The APIs of which no part is carried out without the rest.
fn as_a_whole(request: Request, version: i16, scope: &Scope, code: i16) -> Response {
    macro_rules! plain {
        ($response:ty $(, $field:ident: $value:expr)*) => {
            make!($response { error_code: code $(, $field: $value)* }).into()
        };
    }
    match request {
        Request::FindCoordinator(_) => plain!(FindCoordinatorResponse, node_id: BrokerId(-1), port: -1),
        Request::JoinGroup(request) => plain!(JoinGroupResponse, member_id: request.member_id),
        Request::InitProducerId(_) => plain!(InitProducerIdResponse, producer_epoch: -1),
        Request::OffsetFetch(_) => plain!(OffsetFetchResponse),
        Request::OffsetDelete(_) => plain!(OffsetDeleteResponse),
        Request::Heartbeat(_) => plain!(HeartbeatResponse),
        Request::LeaveGroup(_) => plain!(LeaveGroupResponse),
        Request::SyncGroup(_) => plain!(SyncGroupResponse),
        Request::ListGroups(_) => plain!(ListGroupsResponse),
        Request::ConsumerGroupHeartbeat(_) => plain!(ConsumerGroupHeartbeatResponse),
        Request::ApiVersions(_) => plain!(ApiVersionsResponse),
        Request::AddOffsetsToTxn(_) => plain!(AddOffsetsToTxnResponse),
        Request::EndTxn(_) => plain!(EndTxnResponse),
        Request::ListTransactions(_) => plain!(ListTransactionsResponse),
        Request::DescribeAcls(_) => plain!(DescribeAclsResponse),
        Request::ListPartitionReassignments(_) => plain!(ListPartitionReassignmentsResponse),
        Request::DescribeQuorum(_) => plain!(DescribeQuorumResponse),
        Request::DescribeCluster(_) => plain!(DescribeClusterResponse),
        Request::UnregisterBroker(_) => plain!(UnregisterBrokerResponse),
        Request::ListConfigResources(_) => plain!(ListConfigResourcesResponse),
        Request::DescribeLogDirs(_) if version >= 3 => plain!(DescribeLogDirsResponse),
        Request::DescribeLogDirs(_) => {
            let results = vec![plain!(describe_log_dirs_response::DescribeLogDirsResult)];
            make!(DescribeLogDirsResponse { results: results }).into()
        }
        // Version 0 has only a code per partition, and this request names none.
        Request::ElectLeaders(_) if version == 0 => ElectLeadersResponse::default().into(),
        Request::ElectLeaders(_) => plain!(ElectLeadersResponse),
        Request::CreateAcls(request) => {
            let results = each(request.creations, |_| plain!(create_acls_response::AclCreationResult));
            make!(CreateAclsResponse { results: results }).into()
        }
        Request::DeleteAcls(request) => {
            let results = each(request.filters, |_| plain!(delete_acls_response::DeleteAclsFilterResult));
            make!(DeleteAclsResponse { filter_results: results }).into()
        }
        Request::DescribeTransactions(request) => {
            let states = each(
                request.transactional_ids,
                |id| plain!(describe_transactions_response::TransactionState, transactional_id: id),
            );
            make!(DescribeTransactionsResponse { transaction_states: states }).into()
        }
        Request::AddPartitionsToTxn(request) => add_partitions(request, scope, code).into(),
        Request::WriteTxnMarkers(request) => markers(request, code).into(),
        other => unreachable!("{other:?} is refused in parts"),
    }
}

/// As in Kafka, one refused partition keeps the others from being added.
fn add_partitions(
    request: AddPartitionsToTxnRequest,
    scope: &Scope,
    code: i16,
) -> AddPartitionsToTxnResponse {
    use add_partitions_to_txn_response::*;
    let topic = |topic: add_partitions_to_txn_request::AddPartitionsToTxnTopic| {
        let code = if scope.has_topic(&topic.name) { code } else { ErrorCode::OPERATION_NOT_ATTEMPTED.0 };
        let partitions = each(topic.partitions, |index| {
            make!(AddPartitionsToTxnPartitionResult { partition_index: index, partition_error_code: code })
        });
        make!(AddPartitionsToTxnTopicResult { name: topic.name, results_by_partition: partitions })
    };
    let transactions = each(request.transactions, |it| {
        make!(AddPartitionsToTxnResult {
            transactional_id: it.transactional_id,
            topic_results: each(it.topics, topic)
        })
    });
    let topics = each(request.v3_and_below_topics, topic);
    make!(AddPartitionsToTxnResponse {
        results_by_transaction: transactions,
        results_by_topic_v3_and_below: topics
    })
}

fn markers(request: WriteTxnMarkersRequest, code: i16) -> WriteTxnMarkersResponse {
    use write_txn_markers_response::*;
    let markers = each(request.markers, |marker| {
        let topics = each(marker.topics, |topic| {
            let partitions = each(topic.partition_indexes, |index| {
                make!(WritableTxnMarkerPartitionResult { partition_index: index, error_code: code })
            });
            make!(WritableTxnMarkerTopicResult { name: topic.name, partitions: partitions })
        });
        make!(WritableTxnMarkerResult { producer_id: marker.producer_id, topics: topics })
    });
    make!(WriteTxnMarkersResponse { markers: markers })
}
