//! The protocol of KIP-848, in which one heartbeat does everything.

use std::time::Duration;

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use mootlog_base::{ErrorCode, NodeId, PartitionId};

use super::asking::{Lane, succeeded, text};
use super::session::{Partitions, Question, Session, Stage};
use crate::actor::millis;
use crate::actor::{Context, Reply};
use crate::ledger::{Exchange, GroupFact};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const LEAVING_FOR_NOW: i32 = -2;

impl Session {
    pub(super) fn ask_consumer(&mut self, cx: &mut Context<'_>, broker: NodeId) {
        if self.id.is_empty() {
            let unique = cx.rng().next_u64();
            self.id = text(&format!("{}-{unique:x}", cx.name()));
        }
        let (epoch, question) = match self.stage {
            Stage::Joining | Stage::Syncing { .. } => (JOINING, Question::ConsumerHeartbeat),
            Stage::Member => (self.generation, Question::ConsumerHeartbeat),
            _ if self.subscription.membership.is_static => (LEAVING_FOR_NOW, Question::Leave),
            _ => (LEAVING, Question::Leave),
        };
        let mut request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(self.group_id())
            .with_member_id(self.id.clone())
            .with_instance_id(self.instance(cx))
            .with_member_epoch(epoch);
        // A brief heartbeat leaves out what has not changed.
        if !std::mem::replace(&mut self.reported, true) || cx.rng().one_in(3) {
            request = request
                .with_rebalance_timeout_ms(millis(self.subscription.timeout))
                .with_subscribed_topic_names(Some(vec![self.subscription.topic.wire_name()]))
                .with_topic_partitions(Some(self.owned()));
        }
        self.asking.ask(cx, (broker, Lane::Membership), (&request, 1), question);
    }

    fn owned(&self) -> Vec<TopicPartitions> {
        let indexes = self.held.iter().map(|id| id.index.0).collect();
        let owned = TopicPartitions::default().with_topic_id(self.wire_topic_id()).with_partitions(indexes);
        if self.held.is_empty() { Vec::new() } else { vec![owned] }
    }

    fn wire_topic_id(&self) -> uuid::Uuid {
        uuid::Uuid::from_u128(self.subscription.topic.id.0.as_u128())
    }

    pub(super) fn reconcile(
        &mut self,
        cx: &mut Context<'_>,
        reply: &Reply,
        exchange: Exchange,
    ) -> Result<(), ErrorCode> {
        let response = reply.decode::<ConsumerGroupHeartbeatResponse>()?;
        succeeded([response.error_code])?;
        self.generation = response.member_epoch;
        let mut given = Partitions::new();
        if let Some(assignment) = response.assignment {
            let ours = assignment.topic_partitions.iter().filter(|it| it.topic_id == self.wire_topic_id());
            let topic = self.subscription.topic.id;
            given.extend(ours.flat_map(|it| &it.partitions).map(|index| PartitionId::new(topic, *index)));
            if !given.is_subset(&self.held) || matches!(self.stage, Stage::Joining) {
                self.hold(cx, &self.held | &given);
            }
            if given == self.held { self.revoking = None } else { self.revoke(cx, given.clone()) }
        }
        self.record(cx, GroupFact::Accepted(exchange, given.into_iter().collect()));
        if self.reported {
            self.asking.pause(cx, Duration::from_millis(response.heartbeat_interval_ms.max(1) as u64));
        }
        Ok(())
    }
}
