//! Drives a [`Controller`] directly, committing each change at once.

mod alter_partition;
mod brokers;
mod configs;
mod elections;
mod reassignment;
mod topics;

use std::fmt::Write;
use std::time::Duration;

use mootlog_base::{Now, Offset, Uuid};

use super::request::{ConfigChange, ConfigOp, NewTopic};
use super::response::Outcomes;
use super::settings::ConfigSchema;
use super::*;
use crate::ConfigResource;
use crate::change::MIN_INSYNC_REPLICAS;
use crate::{AlterPartitionOutcome, Configs, IsrProposal, MetadataBatch};

/// Knows every setting but `unknown`, and one list.
#[derive(Debug)]
struct Schema;

impl ConfigSchema for Schema {
    fn validate(&self, _: &ConfigResource, configs: &Configs) -> Result<(), ApiError> {
        if configs.contains_key("unknown") { Err(ErrorCode::INVALID_CONFIG.into()) } else { Ok(()) }
    }

    fn list_default(&self, _: &ConfigResource, key: &str) -> Option<String> {
        (key == "cleanup.policy").then(|| "delete".into())
    }
}

/// A controller with brokers 1 to 3. Most tests need one partition, and call it `t-0`.
struct Fixture {
    controller: Controller,
    committed: Loader,
    now: Now,
    incarnations: u128,
}

fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

fn t0() -> TopicPartition {
    TopicPartition::new("t", 0)
}

fn code<T>(result: &Result<T, ApiError>) -> ErrorCode {
    result.as_ref().err().map_or(ErrorCode::NONE, |error| error.code)
}

fn codes<K, T>(outcomes: &Outcomes<K, T>) -> Vec<ErrorCode> {
    outcomes.iter().map(|(_, result)| code(result)).collect()
}

impl Fixture {
    fn new() -> Self {
        Self::configured(|_| {})
    }

    fn configured(configure: impl FnOnce(&mut ControllerConfig)) -> Self {
        let mut config = ControllerConfig::new(NodeId(100), [NodeId(100)], Arc::new(Schema));
        configure(&mut config);
        let (committed, now) = (Loader::new(), Now::default());
        let controller = Controller::activate(
            Arc::new(config),
            &committed,
            Rng::new(0, "test"),
            Probes::default(),
            now.mono,
        );
        let mut fixture = Self { controller, committed, now, incarnations: 0 };
        (1..=3).for_each(|broker| fixture.start(broker, false));
        fixture
    }

    fn with_partition(replicas: &[i32], configs: &[(&str, &str)]) -> Self {
        let mut fixture = Self::new();
        let topic = NewTopic::assigned("t", [nodes(replicas)]);
        let topic = configs.iter().fold(topic, |topic, (key, value)| topic.with_config(*key, *value));
        assert_eq!(fixture.create(topic), ErrorCode::NONE);
        fixture
    }

    /// Runs one change, and returns its result with the batches that it wrote.
    fn record<T>(&mut self, change: impl FnOnce(&mut Controller) -> T) -> (T, Vec<MetadataBatch>) {
        let result = self.controller.atomically(change);
        let batches = Vec::from_iter(std::iter::from_fn(|| self.controller.journal.poll_batch(self.now)));
        self.committed.load(&batches).unwrap();
        // What the controller decides on must be what the log says.
        assert_eq!(self.controller.image.snapshot().records, self.committed.image().snapshot().records);
        assert_eq!(self.controller.index, Index::of(self.committed.image()));
        (result, batches)
    }

    fn run<T>(&mut self, change: impl FnOnce(&mut Controller) -> T) -> T {
        self.record(change).0
    }

    /// Replaces the controller with one that knows only the log.
    fn fail_over(&mut self) {
        let (config, rng) = (self.controller.config.clone(), self.controller.rng.fork());
        self.controller =
            Controller::activate(config, &self.committed, rng, Probes::default(), self.now.mono);
    }

    fn image(&self) -> &MetadataImage {
        self.committed.image()
    }

    fn epoch(&self, broker: i32) -> BrokerEpoch {
        self.image().broker(NodeId(broker)).unwrap().epoch
    }

    fn new_process(&mut self, broker: i32, clean: bool) -> Registration {
        self.incarnations += 1;
        let previous_epoch = clean.then(|| self.epoch(broker));
        Registration {
            features: Vec::new(),
            incarnation: Uuid::from_u128(self.incarnations),
            endpoints: Vec::new(),
            rack: None,
            previous_epoch,
        }
    }

    fn register(&mut self, broker: i32, clean: bool) -> Result<BrokerEpoch, ApiError> {
        let registration = self.new_process(broker, clean);
        self.run(|controller| controller.register(NodeId(broker), &registration))
    }

    fn start(&mut self, broker: i32, clean: bool) {
        self.register(broker, clean).unwrap();
        self.beat(broker);
    }

    fn heartbeat(&mut self, broker: i32, metadata_offset: Offset, wants_shutdown: bool) -> bool {
        let (beat, now) =
            (Heartbeat { epoch: self.epoch(broker), metadata_offset, wants_shutdown }, self.now.mono);
        self.run(|controller| controller.heartbeat(NodeId(broker), beat, now)).unwrap()
    }

    /// A heartbeat from a broker that has caught up.
    fn beat(&mut self, broker: i32) {
        self.heartbeat(broker, self.image().end_offset(), false);
    }

    fn fence(&mut self, broker: i32) {
        self.run(|controller| controller.expire_session(NodeId(broker)));
    }

    /// Lets time pass, and ends it with a heartbeat from each of `alive`.
    fn pass(&mut self, time: Duration, alive: &[i32]) {
        self.now = self.now + time;
        alive.iter().for_each(|broker| self.beat(*broker));
        let now = self.now.mono;
        self.run(|controller| controller.fire_timers(now));
    }

    fn create(&mut self, topic: NewTopic) -> ErrorCode {
        code(&self.run(|controller| controller.create_topics(&[topic], false))[0].1)
    }

    fn edit(&mut self, resource: ConfigResource, edits: &[(&str, ConfigOp, Option<&str>)]) -> ErrorCode {
        let edits = edits.iter().map(|(key, op, value)| (key.to_string(), *op, value.map(String::from)));
        let change = ConfigChange::incremental(resource, edits);
        code(&self.run(|controller| controller.alter_configs(&[change], false))[0].1)
    }

    fn partition(&self) -> (PartitionId, &Arc<PartitionState>) {
        self.controller.find(&t0()).unwrap()
    }

    /// What the leader would send, knowing all there is to know.
    fn proposal(&self, isr: &[i32]) -> IsrProposal {
        let (id, state) = self.partition();
        let isr = isr.iter().map(|broker| (NodeId(*broker), self.epoch(*broker))).collect();
        IsrProposal::new(id, state.leader_epoch, state.partition_epoch, isr)
    }

    fn propose(&mut self, sender: i32, proposal: IsrProposal) -> AlterPartitionOutcome {
        let epoch = self.epoch(sender);
        self.run(|controller| controller.alter_partitions(NodeId(sender), epoch, &[proposal]))
            .unwrap()
            .remove(0)
            .1
    }

    fn set_isr(&mut self, isr: &[i32]) {
        self.propose(self.partition().1.leader.unwrap().0, self.proposal(isr)).unwrap();
    }

    /// The partition in a line: `leader@leader epoch/partition epoch`, the ISR, and whatever else is not empty.
    fn state(&self) -> String {
        let state = self.partition().1;
        let leader = state.leader.unwrap_or(NodeId::NONE);
        let mut line =
            format!("{leader}@{}/{} isr={:?}", state.leader_epoch, state.partition_epoch, state.isr);
        let lists = [
            ("elr", &state.elr),
            ("last", &state.last_known_elr),
            ("adding", &state.adding),
            ("removing", &state.removing),
        ];
        for (name, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
            write!(line, " {name}={list:?}").unwrap();
        }
        line + if state.recovering { " recovering" } else { "" }
    }
}

#[test]
fn a_new_cluster_starts_with_one_transaction_and_a_successor_does_not_repeat_it() {
    let mut fixture = Fixture::configured(|config| config.min_insync_replicas = 2);
    assert_eq!(fixture.image().feature_level("eligible.leader.replicas.version"), 1);
    assert_eq!(fixture.image().configs(&ConfigResource::Cluster)[MIN_INSYNC_REPLICAS], "2");
    // A beginning, four features, one setting and an end.
    assert_eq!(fixture.epoch(1), BrokerEpoch(7));
    fixture.fail_over();
    assert_eq!(fixture.record(|_| ()).1, []);
}

#[test]
fn blocks_of_producer_ids_never_overlap() {
    let mut fixture = Fixture::new();
    let allocate = |fixture: &mut Fixture, epoch| {
        fixture.run(|controller| controller.allocate_producer_ids(NodeId(1), epoch))
    };
    let block =
        |first| Ok(ControllerResponse::AllocateProducerIds(ProducerId(first)..ProducerId(first + 1000)));
    let epoch = fixture.epoch(1);
    assert_eq!(allocate(&mut fixture, epoch), block(0));
    fixture.fail_over();
    assert_eq!(code(&allocate(&mut fixture, epoch.next())), ErrorCode::STALE_BROKER_EPOCH);
    assert_eq!(allocate(&mut fixture, epoch), block(1000));
}
