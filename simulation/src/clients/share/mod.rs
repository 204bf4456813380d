//! A member of a share group (KIP-932). It accepts, releases, rejects, renews and forgets records at random.

mod session;

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, NodeId, PartitionId, TopicName, TopicPartition};
use mootlog_protocol::wire::{millis, topic_id};

use session::{Member, Session};

use super::group::asking::{Asking, Coordinator, Lane, succeeded, text};
use crate::actor::{Actor, Context, Reply, Router};
use crate::engine::Simulation;
use crate::outcome::SimulationError;

#[derive(Debug)]
struct ShareConsumer {
    member: Member,
    topic: TopicName,
    coordinator: Coordinator,
    heartbeats: Asking<()>,
    epoch: i32,
    assigned: Vec<PartitionId>,
    router: Router,
    sessions: BTreeMap<NodeId, Session>,
}

pub(crate) fn spawn(simulation: &mut Simulation, name: &str, topic: &str) -> Result<(), SimulationError> {
    let (group, topic) = (Arc::<str>::from(format!("{topic}-sharers")), TopicName::from(topic));
    let lock = simulation.world().config().settings.at_start().group(&group).share().lock_duration;
    simulation.spawn_client(name, move || ShareConsumer {
        member: Member { group: text(&group), id: StrBytes::new(), lock, accepts_all: false },
        topic: topic.clone(),
        coordinator: Coordinator::of_group(&group),
        heartbeats: Asking::default(),
        epoch: 0,
        assigned: Vec::new(),
        router: Router::default(),
        sessions: BTreeMap::new(),
    })
}

impl ShareConsumer {
    fn act(&mut self, cx: &mut Context<'_>) {
        if let Some(broker) = self.coordinator.find(cx).filter(|_| self.heartbeats.is_free(cx)) {
            let request = ShareGroupHeartbeatRequest::default()
                .with_group_id(self.member.group.clone().into())
                .with_member_id(self.member.id.clone())
                .with_member_epoch(self.epoch)
                .with_subscribed_topic_names(Some(vec![text(&self.topic).into()]));
            self.heartbeats.ask(cx, (broker, Lane::Membership), (&request, 1), ());
        }
        let mut wanted = BTreeMap::<NodeId, Vec<PartitionId>>::new();
        for id in &self.assigned {
            let name = TopicPartition::new(self.topic.clone(), id.index);
            match self.router.route(cx, &name) {
                Some(route) if route.id == *id => wanted.entry(route.broker).or_default().push(*id),
                Some(_) | None => self.router.forget(&name),
            }
        }
        wanted.keys().for_each(|broker| _ = self.sessions.entry(*broker).or_default());
        for (broker, session) in &mut self.sessions {
            session.act(cx, &self.member, *broker, wanted.get(broker).map_or(&[], Vec::as_slice));
        }
    }

    fn take_heartbeat(&mut self, cx: &mut Context<'_>, reply: &Reply) -> Result<(), ErrorCode> {
        let response = reply.decode::<ShareGroupHeartbeatResponse>()?;
        succeeded([response.error_code])?;
        self.epoch = response.member_epoch;
        if let Some(assignment) = response.assignment {
            let topics = assignment.topic_partitions.into_iter();
            let ids = topics.flat_map(|it| {
                it.partitions.into_iter().map(move |index| PartitionId::new(topic_id(it.topic_id), index))
            });
            self.assigned = ids.collect();
        }
        self.heartbeats.pause(cx, millis(response.heartbeat_interval_ms));
        Ok(())
    }
}

impl Actor for ShareConsumer {
    fn start(&mut self, cx: &mut Context<'_>) {
        let life = cx.rng().below(10_000);
        self.member.id = text(&format!("{:.30}-{life}", cx.name()));
        self.act(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        self.coordinator.take(cx, &reply);
        self.router.take(&reply);
        if self.heartbeats.take(cx, &reply).is_some()
            && let Err(code) = self.take_heartbeat(cx, &reply)
        {
            self.coordinator.heed(code);
            if [ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::FENCED_MEMBER_EPOCH, ErrorCode::GROUP_ID_NOT_FOUND]
                .contains(&code)
            {
                self.epoch = 0;
            }
            self.heartbeats.back_off(cx);
        }
        for session in self.sessions.values_mut() {
            for id in session.take(cx, &self.member, &reply) {
                self.router.forget(&TopicPartition::new(self.topic.clone(), id.index));
            }
        }
        self.act(cx);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        self.act(cx);
    }

    /// It reads on, since the model awaits every record.
    fn wind_down(&mut self, _: &mut Context<'_>) {
        self.member.accepts_all = true;
    }
}
