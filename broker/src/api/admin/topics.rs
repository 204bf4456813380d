//! CreateTopics, DeleteTopics and CreatePartitions.

use std::collections::BTreeMap;

use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreateTopicsRequest, CreateTopicsResponse,
    DeleteTopicsRequest, DeleteTopicsResponse,
};
use mootlog_base::{ApiError, ErrorCode, TopicId};
use mootlog_metadata::ConfigResource;
use mootlog_metadata::access::{Operation, ResourceType};
use mootlog_metadata::quorum::{ControllerRequest, CreatedTopic, NewPartitions, NewTopic, TopicRef};
use mootlog_protocol::wire::{text, topic_id, topic_name, wire_uuid};

use super::alter_configs::warn_of_idle_settings;
use super::cluster::METADATA_TOPIC;
use super::describe_configs::{self, MAX_DESCRIBED_SETTINGS};
use super::forward::{Step, or_each_failed, payload, with_status};
use super::{Context, node_ids};

pub(crate) fn create(request: CreateTopicsRequest, context: &Context<'_>) -> Step {
    let (mut topics, mut refused) = (Vec::new(), Vec::new());
    for topic in request.topics.iter().map(new_topic) {
        match check_for_release(&topic, context) {
            Ok(()) => topics.push(topic),
            Err(error) => refused.push((topic.name, Err(error))),
        }
    }
    let names = topics.iter().map(|topic| topic.name.clone()).collect();
    let validate_only = request.validate_only;
    let ask = ControllerRequest::CreateTopics { topics, validate_only };
    Step::ask(ask, Some(request.timeout_ms), move |answer, context| {
        let mut response = CreateTopicsResponse::default();
        let mut described = 0;
        for (name, outcome) in
            or_each_failed(payload!(answer, CreateTopics), names).into_iter().chain(refused)
        {
            let mut result = with_status!(CreatableTopicResult, &outcome).with_name(topic_name(&name));
            if let Ok(topic) = outcome {
                let may_see = context.rights.allows(Operation::DESCRIBE_CONFIGS, ResourceType::TOPIC, &name);
                if !validate_only {
                    warn_of_idle_settings(&ConfigResource::Topic(name), topic.configs.keys());
                }
                result.topic_id = wire_uuid(topic.id);
                if may_see {
                    (result.num_partitions, result.replication_factor) =
                        (topic.partitions, topic.replication_factor);
                }
                if !may_see {
                    result.topic_config_error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED.0;
                } else if described >= MAX_DESCRIBED_SETTINGS {
                    result.topic_config_error_code = ErrorCode::POLICY_VIOLATION.0;
                } else if context.version >= 5 {
                    described += result.configs.insert(effective_settings(&topic, context)).len();
                }
            }
            response.topics.push(result);
        }
        response
    })
}

fn check_for_release(topic: &NewTopic, context: &Context<'_>) -> Result<(), ApiError> {
    if topic.name.as_str() == METADATA_TOPIC && context.quirks().denies_metadata_topic {
        return Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED.because("that is the name of the metadata log"));
    }
    context.settings.check_from_client(topic.configs.iter().map(|(name, _)| name.as_str()))
}

fn new_topic(topic: &CreatableTopic) -> NewTopic {
    let mut new = NewTopic::new(topic.name.as_str(), topic.num_partitions, topic.replication_factor);
    let assignments = topic.assignments.iter();
    new.assignment = assignments.map(|it| (it.partition_index.into(), node_ids(&it.broker_ids))).collect();
    let configs = topic.configs.iter();
    new.configs = configs.map(|it| (it.name.to_string(), it.value.as_deref().map(String::from))).collect();
    new
}

fn effective_settings(topic: &CreatedTopic, context: &Context<'_>) -> Vec<CreatableTopicConfigs> {
    let described = context.view().topic_with(&topic.configs).describe().into_iter();
    described
        .map(|setting| {
            // Unlike DescribeConfigs, CreateTopics repeats a value as it was typed.
            let typed = topic.configs.get(&*setting.name).cloned();
            CreatableTopicConfigs::default()
                .with_config_source(setting.source() as i8)
                .with_name(describe_configs::name(setting.name))
                .with_value(typed.or(setting.value).map(text))
        })
        .collect()
}

pub(crate) fn delete(request: DeleteTopicsRequest) -> Step {
    let by_name = request.topic_names.iter().map(|name| (Some(name.as_str()), TopicId::ZERO));
    let either_way =
        request.topics.iter().map(|it| (it.name.as_ref().map(|name| name.as_str()), topic_id(it.topic_id)));
    let mut mentions = BTreeMap::<_, usize>::new();
    by_name.chain(either_way).for_each(|topic| *mentions.entry(topic).or_default() += 1);

    let (mut results, mut topics) = (Vec::new(), Vec::new());
    for ((name, id), count) in mentions {
        let mut refuse =
            |reason| results.push(deleted(name, id, &Err(ErrorCode::INVALID_REQUEST.because(reason))));
        match (name, id) {
            (None, TopicId::ZERO) => refuse("the topic has neither a name nor an id"),
            _ if count > 1 => refuse("the request names the topic more than once"),
            (Some(name), TopicId::ZERO) => topics.push(TopicRef::Name(name.into())),
            (None, id) => topics.push(TopicRef::Id(id)),
            (Some(_), _) => refuse("a topic is named by its name or by its id, not by both"),
        }
    }
    Step::ask(ControllerRequest::DeleteTopics(topics.clone()), Some(request.timeout_ms), |answer, context| {
        match payload!(answer, DeleteTopics) {
            Ok(outcomes) => results
                .extend(outcomes.iter().map(|(it, outcome)| deleted(it.name.as_deref(), it.id, outcome))),
            Err(error) => results.extend(topics.into_iter().map(|topic| match topic {
                TopicRef::Name(name) => deleted(Some(&name), TopicId::ZERO, &Err(error.clone())),
                TopicRef::Id(id) => deleted(None, id, &Err(error.clone())),
            })),
        }
        for result in &mut results {
            if context.version < 3 && result.error_code == ErrorCode::TOPIC_DELETION_DISABLED.0 {
                result.error_code = ErrorCode::INVALID_REQUEST.0;
            }
        }
        DeleteTopicsResponse::default().with_responses(results)
    })
}

fn deleted(name: Option<&str>, id: TopicId, outcome: &Result<(), ApiError>) -> DeletableTopicResult {
    with_status!(DeletableTopicResult, outcome).with_name(name.map(topic_name)).with_topic_id(wire_uuid(id))
}

pub(crate) fn grow(request: CreatePartitionsRequest) -> Step {
    let topics = Vec::from_iter(request.topics.iter().map(|topic| {
        let assignment =
            topic.assignments.as_ref().map(|all| all.iter().map(|it| node_ids(&it.broker_ids)).collect());
        NewPartitions::new(topic.name.as_str(), topic.count, assignment)
    }));
    let names = topics.iter().map(|growth| growth.topic.clone()).collect();
    let ask = ControllerRequest::CreatePartitions { topics, validate_only: request.validate_only };
    Step::ask(ask, Some(request.timeout_ms), |answer, _| {
        let results =
            or_each_failed(payload!(answer, CreatePartitions), names).into_iter().map(|(name, outcome)| {
                with_status!(CreatePartitionsTopicResult, &outcome).with_name(topic_name(&name))
            });
        CreatePartitionsResponse::default().with_results(results.collect())
    })
}
