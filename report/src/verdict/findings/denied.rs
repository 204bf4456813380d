//! Requests that the ACLs refused, although no fault had taken the right away.

use std::collections::BTreeMap;

use mootlog_base::{TopicId, TopicName, TopicPartition};
use mootlog_coordinator::partition_for;
use mootlog_metadata::access::ResourceType;

use super::Detector;
use crate::verdict::evidence::{Context, Event};
use crate::verdict::output::{Finding, FindingKind};

/// A client can name any number of resources, and the first few say enough.
const MAX_KEPT: usize = 100;

/// By the words that say who was refused what.
#[derive(Debug, Default)]
pub(super) struct Denied(BTreeMap<String, Finding>);

impl Detector for Denied {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        let Event::Denied(denial) = event else { return };
        if self.0.len() >= MAX_KEPT || self.0.contains_key(denial.evidence) {
            return;
        }
        let name = &denial.demand.name;
        let coordinator = |topic: &str| {
            let id = cx.cluster.image().and_then(|image| partition_for(image, topic, name));
            id.map_or_else(|| TopicPartition::new(topic, 0), |id| cx.name(id))
        };
        let partition = match denial.demand.resource_type {
            ResourceType::TOPIC if TopicName::check(name).is_ok() => TopicPartition::new(name.as_str(), 0),
            ResourceType::GROUP => coordinator(TopicName::CONSUMER_OFFSETS),
            ResourceType::TRANSACTIONAL_ID => coordinator(TopicName::TRANSACTION_STATE),
            _ => TopicPartition::new("__cluster_metadata", 0),
        };
        let topic = cx.cluster.image().and_then(|image| image.topic_named(&partition.topic));
        let finding = Finding {
            kind: FindingKind::Denied,
            client_id: denial.call.client_id.to_string(),
            connection: denial.call.id.connection,
            producer_id: None,
            topic_id: topic.map_or(TopicId::ZERO, |it| it.id()),
            partition,
            count: 0,
            offsets: Vec::new(),
            at: cx.now(),
            evidence: denial.evidence.into(),
            faults: Vec::new(),
            prevention: denial.remedy.into(),
            unavoidable: false,
        };
        self.0.insert(denial.evidence.into(), finding);
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        self.0.values().cloned().collect()
    }

    fn bytes(&self) -> usize {
        self.0.values().map(Finding::bytes).sum()
    }
}
