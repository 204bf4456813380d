//! The rights that one request needs, and the refusals that follow from those that its client lacks.

use std::collections::BTreeSet;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::ErrorCode;
use mootlog_metadata::MetadataImage;
use mootlog_metadata::access::{Acl, Operation, ResourceType};
use mootlog_protocol::rule::{Amendment, Only, Refusal, Scope};
use mootlog_protocol::wire::TopicKey;

use super::Rights;

/// One right that a request needed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Demand {
    /// What it does.
    pub operation: Operation,
    /// To what type of resource.
    pub resource_type: ResourceType,
    /// The resource's name.
    pub name: String,
    /// Whether the client has that right.
    pub is_allowed: bool,
    /// The entry that denies it, if one does.
    pub denied_by: Option<Box<Acl>>,
}

/// What the authorizer makes of a request.
#[derive(Debug, Default)]
pub struct Clearance {
    /// The parts to refuse, in order.
    pub refusals: Vec<Refusal>,
    /// Takes what the client may not see out of the response, once the refusals have been written into it.
    pub censor: Option<Amendment>,
}

#[derive(Debug)]
pub(crate) struct Check {
    pub(crate) rights: Rights,
    pub(super) version: i16,
    /// None if nobody asks what was needed.
    demands: Option<Vec<Demand>>,
    refusals: Vec<Refusal>,
}

impl Check {
    pub(super) fn new(rights: Rights, version: i16, is_watched: bool) -> Self {
        Self { rights, version, demands: is_watched.then(Vec::new), refusals: Vec::new() }
    }

    pub(super) fn finish(self) -> (Vec<Demand>, Clearance) {
        (self.demands.unwrap_or_default(), Clearance { refusals: self.refusals, censor: None })
    }

    /// Notes that the request needs this right, and says whether its client has it.
    pub(super) fn on(&mut self, operation: Operation, resource_type: ResourceType, name: &str) -> bool {
        let decision = self.rights.decide(operation, resource_type, name);
        let is_allowed = decision.is_ok();
        if let Some(demands) = &mut self.demands {
            let denied_by = decision.err().flatten().map(|acl| Box::new(acl.clone()));
            demands.push(Demand { operation, resource_type, name: name.into(), is_allowed, denied_by });
        }
        is_allowed
    }

    pub(crate) fn on_topic(&mut self, operation: Operation, name: &str) -> bool {
        self.on(operation, ResourceType::TOPIC, name)
    }

    pub(crate) fn on_group(&mut self, operation: Operation, id: &str) -> bool {
        self.on(operation, ResourceType::GROUP, id)
    }

    pub(crate) fn on_cluster(&mut self, operation: Operation) -> bool {
        self.on(operation, ResourceType::CLUSTER, Acl::CLUSTER)
    }

    /// The right on the cluster stands in for that on the topic, which is the narrower and so the one needed.
    pub(crate) fn on_topic_or_cluster(&mut self, operation: Operation, name: &str) -> bool {
        self.on_topic_unless(self.rights.allows_on_cluster(operation), operation, name)
    }

    pub(super) fn on_topic_unless(&mut self, is_excused: bool, operation: Operation, name: &str) -> bool {
        let is_allowed = self.on_topic(operation, name) || is_excused;
        if let Some(demand) = self.demands.iter_mut().flatten().last().filter(|_| is_allowed) {
            (demand.is_allowed, demand.denied_by) = (true, None);
        }
        is_allowed
    }

    /// A topic's name, unless it is named by an id that no topic has. That gets its own error, and needs no right.
    pub(crate) fn name_of<'a>(&self, topic: &'a TopicKey, image: &'a MetadataImage) -> Option<&'a str> {
        match topic {
            TopicKey::Name(name) => Some(name),
            TopicKey::Id(id) => image.topic(*id).map(|topic| topic.name().as_str()),
        }
    }

    pub(super) fn refuse(&mut self, scope: Scope, code: ErrorCode) {
        self.refusals.push(Refusal { scope, code, version: self.version });
    }

    /// Refuses the whole request unless its client has this right, and says whether it has.
    pub(super) fn whole(&mut self, operation: Operation, kind: ResourceType, name: &str) -> bool {
        let is_allowed = self.on(operation, kind, name);
        if !is_allowed {
            self.refuse(Scope::default(), code_of(kind));
        }
        is_allowed
    }

    pub(super) fn cluster(&mut self, operation: Operation) -> bool {
        self.whole(operation, ResourceType::CLUSTER, Acl::CLUSTER)
    }

    pub(super) fn refuse_topics(&mut self, topics: BTreeSet<TopicKey>, code: ErrorCode) {
        if !topics.is_empty() {
            self.refuse(Only::Topics(topics).into(), code);
        }
    }

    /// Refuses the groups or transactional ids on which the client lacks this right, and says whether any is left.
    pub(super) fn each(&mut self, operation: Operation, kind: ResourceType, ids: Vec<StrBytes>) -> bool {
        let mut denied = BTreeSet::from_iter(ids);
        let count = denied.len();
        denied.retain(|id| !self.on(operation, kind, id));
        let is_any_left = denied.len() < count;
        if !denied.is_empty() {
            self.refuse(Only::Ids(denied).into(), code_of(kind));
        }
        is_any_left
    }
}

pub(super) fn code_of(kind: ResourceType) -> ErrorCode {
    match kind {
        ResourceType::TOPIC => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        ResourceType::GROUP => ErrorCode::GROUP_AUTHORIZATION_FAILED,
        ResourceType::TRANSACTIONAL_ID => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        _ => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
    }
}
