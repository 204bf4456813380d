//! A client's cache of who leads what.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{self, MetadataRequest, MetadataResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, MonoTime, NodeId, PartitionId, TopicId, TopicName, TopicPartition, Uuid};

use super::{Address, Context, Reply, RequestId};

const METADATA_VERSION: i16 = 12;
const METADATA_LANE: u32 = u32::MAX;
const METADATA_TIMEOUT: Duration = Duration::from_millis(300);
/// The least time between two questions about one topic.
const REFRESH_BACKOFF: Duration = Duration::from_millis(20);

/// Where requests for one partition go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// The topic's name.
    pub topic: TopicName,
    /// The partition, in one incarnation of that topic.
    pub id: PartitionId,
    /// Its leader.
    pub broker: NodeId,
    /// The epoch in which that broker leads.
    pub leader_epoch: LeaderEpoch,
    /// Which of the actor's connections to that broker to use.
    pub lane: u32,
    pub(crate) listener: usize,
}

impl Route {
    /// The connection that it uses.
    pub fn address(&self) -> Address {
        Address { broker: self.broker, lane: self.lane, listener: self.listener }
    }

    pub(crate) fn wire_topic_id(&self) -> uuid::Uuid {
        uuid::Uuid::from_u128(self.id.topic.0.as_u128())
    }
}

/// Finds leaders through Metadata requests to any broker, which may know less than the last one did.
#[derive(Debug, Default)]
pub struct Router {
    routes: BTreeMap<TopicPartition, Route>,
    asking: Option<RequestId>,
    asked_at: BTreeMap<TopicName, MonoTime>,
}

impl Router {
    /// The partition's route. If none is known it asks for one; try again after a reply or a short timer.
    pub fn route(&mut self, cx: &mut Context<'_>, partition: &TopicPartition) -> Option<Route> {
        let route = self.routes.get(partition).cloned();
        if route.is_none() && self.asking.is_none() {
            self.ask(cx, &partition.topic);
        }
        route
    }

    /// Drops a route that has led to an error.
    pub fn forget(&mut self, partition: &TopicPartition) {
        self.routes.remove(partition);
    }

    /// Takes `reply` if it answers the router's own question, and says whether it did.
    pub fn take(&mut self, reply: &Reply) -> bool {
        if self.asking.take_if(|asked| *asked == reply.request()).is_none() {
            return false;
        }
        for topic in reply.decode::<MetadataResponse>().map(|it| it.topics).unwrap_or_default() {
            let name = TopicName::from(topic.name.as_ref().map_or("", |name| name.as_str()));
            for partition in topic.partitions.iter().filter(|partition| partition.leader_id.0 >= 0) {
                let id = PartitionId::new(
                    TopicId(Uuid::from_u128(topic.topic_id.as_u128())),
                    partition.partition_index,
                );
                let (broker, leader_epoch) =
                    (NodeId(partition.leader_id.0), LeaderEpoch(partition.leader_epoch));
                let route = Route { topic: name.clone(), id, broker, leader_epoch, lane: 0, listener: 0 };
                self.routes.entry(TopicPartition::new(name.clone(), id.index)).or_insert(route);
            }
        }
        true
    }

    fn ask(&mut self, cx: &mut Context<'_>, topic: &TopicName) {
        let now = cx.now().mono;
        if self.asked_at.get(topic).is_some_and(|then| now - *then < REFRESH_BACKOFF) {
            return;
        }
        self.asked_at.insert(topic.clone(), now);
        let name = messages::TopicName(StrBytes::from_string(topic.to_string()));
        let topics = vec![MetadataRequestTopic::default().with_name(Some(name))];
        let request =
            MetadataRequest::default().with_topics(Some(topics)).with_allow_auto_topic_creation(false);
        let to = Address::new(cx.any_broker(), METADATA_LANE);
        self.asking = Some(cx.request(to, &request, METADATA_VERSION, METADATA_TIMEOUT));
    }
}
