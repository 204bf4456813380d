//! Share groups at a partition's leader: members that speak in wire bytes, and what the verdict makes of them.

mod findings;
mod hostile;
mod leader;

use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::*;
use mootlog_base::{ErrorCode, TopicPartition};
use mootlog_protocol::Release;
use mootlog_protocol::settings::Settings;
use mootlog_protocol::wire::{text, wire_uuid};
use mootlog_world::WorldConfig;

use crate::rig::{ALL, Rig, orders};

const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const REJECT: i8 = 3;
const RENEW: i8 = 4;

/// Kafka 4.4, with the share group `billing` at the start of `orders`, which has so many records in one batch.
fn queue(records: i64, settings: &[&str]) -> Rig {
    queue_with(|_| {}, records, settings)
}

fn queue_with(configure: impl FnOnce(&mut WorldConfig), records: i64, settings: &[&str]) -> Rig {
    let mut rig = Rig::with(|config| {
        config.settings = Settings::new(Release::V4_4, 3);
        _ = config.settings.set("share.coordinator.state.topic.num.partitions", "1").unwrap();
        _ = config.settings.set("offsets.topic.num.partitions", "1").unwrap();
        configure(config);
    });
    let configs = ["share.auto.offset.reset=earliest"].iter().chain(settings).map(|setting| {
        let (name, value) = setting.split_once('=').unwrap();
        AlterableConfig::default().with_name(text(name)).with_value(Some(text(value)))
    });
    let group = AlterConfigsResource::default().with_resource_type(32).with_resource_name(rig.group.into());
    let request =
        IncrementalAlterConfigsRequest::default().with_resources(vec![group.with_configs(configs.collect())]);
    assert_eq!(rig.ask(1, &request, 1).unwrap().responses[0].error_code, 0);
    // A group's first member has the partition's state created.
    let join = ShareGroupHeartbeatRequest::default()
        .with_group_id(GroupId(rig.group.into()))
        .with_member_id("first".into())
        .with_subscribed_topic_names(Some(vec![orders()]));
    let coordinator = rig.coordinator(rig.group, 0);
    assert_eq!(rig.ask(coordinator, &join, 1).unwrap().error_code, 0);
    rig.ctl("advance 2s; settle");
    if records > 0 {
        rig.write(ALL, 0..records);
    }
    rig.exit();
    rig.wait_secs(1);
    rig
}

/// A member, with connections and a `client.id` of its own, and a session at one broker.
struct Member {
    name: &'static str,
    broker: i32,
    epoch: i32,
}

impl Member {
    fn new(name: &'static str) -> Self {
        Self { name, broker: 1, epoch: 0 }
    }

    /// The same member with a new session, at the present leader.
    fn follow(&mut self, rig: &Rig) -> &mut Self {
        (self.broker, self.epoch) = (rig.leader(), 0);
        self
    }

    fn speak<'a>(&self, rig: &'a mut Rig) -> &'a mut Rig {
        (rig.instance, rig.client_id) = (self.name.as_bytes()[0], self.name);
        rig
    }

    fn fetch_request(&self, rig: &Rig) -> ShareFetchRequest {
        let topic = share_fetch_request::FetchTopic::default().with_partitions(vec![Default::default()]);
        ShareFetchRequest::default()
            .with_group_id(Some(GroupId(rig.group.into())))
            .with_member_id(Some(self.name.into()))
            .with_share_session_epoch(self.epoch)
            .with_max_wait_ms(50)
            .with_min_bytes(1)
            .with_max_records(500)
            .with_batch_size(500)
            .with_topics(vec![topic.with_topic_id(wire_uuid(topic_of(rig)))])
    }

    fn send(&mut self, rig: &mut Rig, request: &ShareFetchRequest) -> Option<ShareFetchResponse> {
        let reply = self.speak(rig).ask(self.broker, request, 2)?;
        self.epoch += i32::from(reply.error_code == 0);
        Some(reply)
    }

    /// What a fetch gets, as `0-2#1` for offsets and their delivery count, or its first error.
    fn take(&mut self, rig: &mut Rig) -> String {
        self.send(rig, &self.fetch_request(rig)).map_or("no reply".into(), |reply| acquired(&reply))
    }

    fn acknowledge_request(&self, rig: &Rig, first: i64, last: i64, kind: i8) -> ShareAcknowledgeRequest {
        let range = share_acknowledge_request::AcknowledgementBatch::default();
        let range = range.with_first_offset(first).with_last_offset(last).with_acknowledge_types(vec![kind]);
        let partition = share_acknowledge_request::AcknowledgePartition::default()
            .with_acknowledgement_batches(vec![range]);
        let topic = share_acknowledge_request::AcknowledgeTopic::default().with_partitions(vec![partition]);
        ShareAcknowledgeRequest::default()
            .with_group_id(Some(GroupId(rig.group.into())))
            .with_member_id(Some(self.name.into()))
            .with_share_session_epoch(self.epoch)
            .with_is_renew_ack(kind == RENEW)
            .with_topics(vec![topic.with_topic_id(wire_uuid(topic_of(rig)))])
    }

    /// A connection that closes is NETWORK_EXCEPTION.
    fn mark(&mut self, rig: &mut Rig, first: i64, last: i64, kind: i8) -> ErrorCode {
        let request = self.acknowledge_request(rig, first, last, kind);
        let Some(reply) = self.speak(rig).ask(self.broker, &request, 2) else {
            return ErrorCode::NETWORK_EXCEPTION;
        };
        self.epoch += i32::from(reply.error_code == 0);
        ErrorCode(reply.responses.first().map_or(reply.error_code, |it| it.partitions[0].error_code))
    }

    fn accept(&mut self, rig: &mut Rig, first: i64, last: i64) {
        assert_eq!(self.mark(rig, first, last, ACCEPT), ErrorCode::NONE);
    }

    fn exit(&mut self, rig: &mut Rig) {
        self.speak(rig).exit();
        self.epoch = 0;
    }
}

fn topic_of(rig: &Rig) -> mootlog_base::TopicId {
    rig.world.image().topic_named("orders").unwrap().id()
}

fn state_coordinator(rig: &Rig) -> i32 {
    rig.world.partition(&TopicPartition::new("__share_group_state", 0)).unwrap().leader.0
}

fn acquired(reply: &ShareFetchResponse) -> String {
    let partitions = || reply.responses.iter().flat_map(|it| &it.partitions);
    if let Some(code) = partitions().map(|it| it.error_code).chain([reply.error_code]).find(|it| *it != 0) {
        return ErrorCode(code).to_string();
    }
    let ranges = partitions().flat_map(|it| &it.acquired_records);
    Vec::from_iter(ranges.map(|it| format!("{}-{}#{}", it.first_offset, it.last_offset, it.delivery_count)))
        .join(" ")
}
