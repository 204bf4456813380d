//! DescribeCluster, DescribeQuorum and UnregisterBroker.

use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::describe_quorum_response::{Node, PartitionData, ReplicaState, TopicData};
use kafka_protocol::messages::{
    BrokerId, DescribeClusterRequest, DescribeClusterResponse, DescribeQuorumRequest, DescribeQuorumResponse,
    UnregisterBrokerRequest, UnregisterBrokerResponse,
};
use mootlog_base::{ApiError, ErrorCode, NodeId, WallTime};
use mootlog_metadata::quorum::{ControllerRequest, QuorumDescription, QuorumMember};
use mootlog_protocol::wire::{text, topic_name};

use super::Context;
use super::forward::{Step, payload, with_status};

pub(super) const METADATA_TOPIC: &str = "__cluster_metadata";

pub(crate) fn describe(request: &DescribeClusterRequest, context: &Context<'_>) -> DescribeClusterResponse {
    let endpoint = match request.endpoint_type {
        1 => Ok(()),
        2 => Err(ErrorCode::MISMATCHED_ENDPOINT_TYPE.because("this is a broker, not a controller")),
        other => {
            Err(ErrorCode::UNSUPPORTED_ENDPOINT_TYPE.because(format!("there is no endpoint type {other}")))
        }
    };
    let mut response = with_status!(DescribeClusterResponse, &endpoint);
    if endpoint.is_err() {
        return response;
    }
    response.cluster_id = text(context.cluster_id.to_string());
    response.brokers =
        Vec::from_iter(context.listed_brokers(request.include_fenced_brokers).map(|(broker, at)| {
            DescribeClusterBroker::default()
                .with_broker_id(BrokerId(broker.id.0))
                .with_host(text(&at.host))
                .with_port(at.port)
                .with_rack(broker.rack.as_ref().map(text))
                .with_is_fenced(broker.fenced)
        }));
    response.controller_id = BrokerId(context.stand_in_controller.0);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = context.rights.cluster_operations();
    }
    response
}

pub(crate) fn describe_quorum(request: &DescribeQuorumRequest) -> Step {
    if let [topic] = request.topics.as_slice()
        && let [partition] = topic.partitions.as_slice()
        && (topic.topic_name.as_str(), partition.partition_index) == (METADATA_TOPIC, 0)
    {
        return Step::ask(ControllerRequest::DescribeQuorum, None, |answer, context| {
            match payload!(answer, DescribeQuorum) {
                Ok(quorum) => described(&quorum, context),
                failed => with_status!(DescribeQuorumResponse, &failed),
            }
        });
    }
    let refusal = Err::<(), ApiError>(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into());
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter();
        let refused = partitions
            .map(|it| with_status!(PartitionData, &refusal).with_partition_index(it.partition_index));
        TopicData::default().with_topic_name(topic.topic_name.clone()).with_partitions(refused.collect())
    });
    Step::reply(DescribeQuorumResponse::default().with_topics(topics.collect()))
}

fn described(quorum: &QuorumDescription, context: &Context<'_>) -> DescribeQuorumResponse {
    let state = |member: &QuorumMember| {
        let caught_up =
            if member.log_end_offset >= quorum.high_watermark { member.last_heard } else { WallTime::NONE };
        ReplicaState::default()
            .with_replica_id(BrokerId(member.id.0))
            .with_log_end_offset(member.log_end_offset.0)
            .with_last_fetch_timestamp(member.last_heard.0)
            .with_last_caught_up_timestamp(caught_up.0)
    };
    let partition = PartitionData::default()
        .with_leader_id(BrokerId(quorum.leader.0))
        .with_leader_epoch(quorum.leader_epoch.0)
        .with_high_watermark(quorum.high_watermark.0)
        .with_current_voters(quorum.voters.iter().map(state).collect())
        .with_observers(quorum.observers.iter().map(state).collect());
    let topic =
        TopicData::default().with_topic_name(topic_name(METADATA_TOPIC)).with_partitions(vec![partition]);
    let mut response = DescribeQuorumResponse::default().with_topics(vec![topic]);
    if context.version >= 2 {
        // No client can reach a controller, so the nodes have no listeners.
        response.nodes =
            quorum.voters.iter().map(|voter| Node::default().with_node_id(BrokerId(voter.id.0))).collect();
    }
    response
}

pub(crate) fn unregister(request: &UnregisterBrokerRequest) -> Step {
    let ask = ControllerRequest::UnregisterBroker(NodeId(request.broker_id.0));
    Step::ask(ask, None, |answer, _| with_status!(UnregisterBrokerResponse, &answer))
}
