//! FindCoordinator.

use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, TopicName};
use mootlog_coordinator::partition_for;
use mootlog_coordinator::share::ShareKey;
use mootlog_protocol::Call;
use mootlog_protocol::rule::{FIRST_WITH_SHARE_KEY, SHARE_KEY};
use mootlog_protocol::wire::{BrokerAddress, text};

use crate::api::Services;

impl Services {
    /// The first search creates the internal topic. Kafka tells that client to come back; waiting for the
    /// topic saves it the back-off.
    pub(super) fn find_coordinator(&mut self, call: Call, request: FindCoordinatorRequest) {
        match self.state_topic(request.key_type, call.version) {
            Ok(topic)
                if self.controller.image().topic_named(topic).is_none()
                    && self.controller.controller().is_some() =>
            {
                self.auto_creation.searches.push((topic.into(), call, request));
                self.auto_create(vec![topic.into()], None);
            }
            _ => self.answer_coordinator_search(&call, request),
        }
    }

    pub(super) fn answer_coordinator_search(&mut self, call: &Call, request: FindCoordinatorRequest) {
        let find = |key: StrBytes| {
            let entry = Coordinator::default().with_error_message(None);
            match self.coordinator_of(request.key_type, &key, call) {
                Ok(broker) => {
                    entry.with_node_id(broker.id.0.into()).with_host(text(broker.host)).with_port(broker.port)
                }
                Err(code) => entry.with_error_code(code.0).with_node_id((-1).into()).with_port(-1),
            }
            .with_key(key)
        };
        let response = FindCoordinatorResponse::default();
        let response = if call.version >= 4 {
            response.with_coordinators(request.coordinator_keys.into_iter().map(find).collect())
        } else {
            let Coordinator { error_code, node_id, host, port, .. } = find(request.key);
            response
                .with_error_code(error_code)
                .with_error_message(None)
                .with_node_id(node_id)
                .with_host(host)
                .with_port(port)
        };
        self.reply(call.id, response);
    }

    fn coordinator_of(&self, key_type: i8, key: &str, call: &Call) -> Result<BrokerAddress, ErrorCode> {
        let image = self.controller.image();
        let partition = match self.state_topic(key_type, call.version)? {
            TopicName::SHARE_GROUP_STATE => key.parse::<ShareKey>()?.shard(image),
            topic => partition_for(image, topic, key),
        };
        let leader = partition.and_then(|id| image.partition(id)?.leader);
        leader.and_then(|id| self.address_of(id, &call.listener)).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)
    }

    fn state_topic(&self, key_type: i8, version: i16) -> Result<&'static str, ErrorCode> {
        match key_type {
            0 => Ok(TopicName::CONSUMER_OFFSETS),
            1 => Ok(TopicName::TRANSACTION_STATE),
            SHARE_KEY if version >= FIRST_WITH_SHARE_KEY && self.has_share_groups() => {
                Ok(TopicName::SHARE_GROUP_STATE)
            }
            _ => Err(ErrorCode::INVALID_REQUEST),
        }
    }
}
