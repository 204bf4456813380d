//! Topics that come into being because someone asked about them.

use std::collections::BTreeSet;

use kafka_protocol::messages::FindCoordinatorRequest;
use mootlog_base::{ApiError, ErrorCode, TopicName};
use mootlog_metadata::quorum::{ControllerRequest, ControllerResponse, NewTopic};
use mootlog_protocol::Call;
use mootlog_protocol::settings::keys;

use crate::api::{Asked, CONTROLLER_TIMEOUT, Services};
use crate::security::metered;

#[derive(Debug, Default)]
pub(crate) struct AutoCreation {
    /// The topics that the controller has been asked to create, until it answers.
    under_way: BTreeSet<TopicName>,
    /// Searches for a coordinator, each with the internal topic that it waits for.
    pub(super) searches: Vec<(TopicName, Call, FindCoordinatorRequest)>,
}

impl Services {
    /// The partitions count against the quota of `payer`, if a client asked for these very topics.
    pub(super) fn auto_create(&mut self, mut names: Vec<TopicName>, payer: Option<&Call>) {
        names.retain(|name| self.auto_creation.under_way.insert(name.clone()));
        if !names.is_empty() {
            let topics = names.iter().map(|name| self.default_topic(name)).collect();
            let mut request = ControllerRequest::CreateTopics { topics, validate_only: false };
            if let Some(call) = payer {
                request = metered(request, call, true);
            }
            self.ask(request, CONTROLLER_TIMEOUT, Asked::AutoCreation(names));
        }
    }

    pub(crate) fn default_topic(&self, name: &TopicName) -> NewTopic {
        let view = self.view();
        let compacted = |partitions, replicas, segment_bytes: usize| {
            let topic =
                NewTopic::new(name.clone(), partitions, replicas).with_config("cleanup.policy", "compact");
            topic.with_config("segment.bytes", segment_bytes.to_string())
        };
        match name.as_str() {
            TopicName::CONSUMER_OFFSETS => compacted(
                view.get(keys::OFFSETS_TOPIC_PARTITIONS),
                view.get(keys::OFFSETS_TOPIC_REPLICATION_FACTOR),
                view.get(keys::OFFSETS_TOPIC_SEGMENT_BYTES),
            )
            .with_config("compression.type", "producer"),
            TopicName::TRANSACTION_STATE => compacted(
                view.get(keys::TRANSACTION_TOPIC_PARTITIONS),
                view.get(keys::TRANSACTION_TOPIC_REPLICATION_FACTOR),
                view.get(keys::TRANSACTION_TOPIC_SEGMENT_BYTES),
            )
            .with_config("compression.type", "uncompressed")
            .with_config("unclean.leader.election.enable", "false")
            .with_config("min.insync.replicas", view.get(keys::TRANSACTION_TOPIC_MIN_ISR).to_string()),
            // Its coordinator trims it, and nothing else may remove a record.
            TopicName::SHARE_GROUP_STATE => NewTopic::new(
                name.clone(),
                view.get(keys::SHARE_TOPIC_PARTITIONS),
                view.get(keys::SHARE_TOPIC_REPLICATION_FACTOR),
            )
            .with_config("cleanup.policy", "delete")
            .with_config("retention.ms", "-1")
            .with_config("segment.bytes", view.get(keys::SHARE_TOPIC_SEGMENT_BYTES).to_string())
            .with_config("compression.type", "producer")
            .with_config("min.insync.replicas", view.get(keys::SHARE_TOPIC_MIN_ISR).to_string()),
            _ => NewTopic::new(name.clone(), -1, -1),
        }
    }

    pub(crate) fn auto_creation_ended(
        &mut self,
        names: &[TopicName],
        answer: Result<ControllerResponse, ApiError>,
    ) {
        if let Ok(ControllerResponse::CreateTopics(outcomes)) = &answer {
            for (name, outcome) in outcomes {
                if let Some(error) =
                    outcome.as_ref().err().filter(|it| it.code != ErrorCode::TOPIC_ALREADY_EXISTS)
                {
                    tracing::warn!(broker = %self.id, "cannot create topic {name}: {error}");
                }
            }
        }
        names.iter().for_each(|name| _ = self.auto_creation.under_way.remove(name));
        let ended: Vec<_> =
            self.auto_creation.searches.extract_if(.., |(topic, ..)| names.contains(topic)).collect();
        ended.into_iter().for_each(|(_, call, request)| self.answer_coordinator_search(&call, request));
    }
}
