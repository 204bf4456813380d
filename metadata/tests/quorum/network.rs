//! Runs voters and three brokers in simulated time, and checks on the way that they all see one log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{ApiError, BrokerEpoch, MonoTime, NodeId, Now, Offset, Probes, Rng};
use mootlog_metadata::quorum::*;
use mootlog_metadata::{ConfigResource, Configs, Loader, MetadataBatch, MetadataDelta, MetadataImage};
use mootlog_storage::{Disk, MemoryDisk};

pub(crate) const BROKERS: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];
pub(crate) const VOTERS: [NodeId; 3] = [NodeId(100), NodeId(101), NodeId(102)];
pub(crate) const SECOND: Duration = Duration::from_secs(1);

pub(crate) type Outcome = Result<ControllerResponse, ApiError>;

#[derive(Debug)]
struct AnySetting;

impl ConfigSchema for AnySetting {
    fn validate(&self, _: &ConfigResource, _: &Configs) -> Result<(), ApiError> {
        Ok(())
    }

    fn list_default(&self, _: &ConfigResource, _: &str) -> Option<String> {
        None
    }
}

pub(crate) fn config(id: NodeId, voters: &[NodeId]) -> ControllerConfig {
    let mut config = ControllerConfig::new(id, voters.to_vec(), Arc::new(AnySetting));
    config.observe_commits = true;
    config
}

pub(crate) fn create(name: &str, partitions: i32) -> ControllerRequest {
    ControllerRequest::CreateTopics { topics: vec![NewTopic::new(name, partitions, 3)], validate_only: false }
}

pub(crate) struct Broker {
    pub(crate) client: ControllerClient,
    pub(crate) outcomes: BTreeMap<RequestId, Outcome>,
    pub(crate) may_stop: bool,
    published: MetadataImage,
}

pub(crate) struct Network {
    pub(crate) now: Now,
    pub(crate) rng: Rng,
    pub(crate) probes: Probes,
    pub(crate) disks: BTreeMap<NodeId, Arc<MemoryDisk>>,
    pub(crate) voters: BTreeMap<NodeId, ControllerNode>,
    pub(crate) brokers: BTreeMap<NodeId, Broker>,
    pub(crate) isolated: BTreeSet<NodeId>,
    /// Whether messages are delayed, reordered and lost.
    pub(crate) unreliable: bool,
    /// Messages of this kind are put aside in `captured`.
    pub(crate) capture: Option<MessageKind>,
    pub(crate) captured: Vec<(NodeId, NodeId, Message)>,
    pub(crate) snapshot_threshold_bytes: usize,
    /// One line for each message delivered.
    pub(crate) trace: Vec<String>,
    in_flight: BTreeMap<(MonoTime, u64), (NodeId, NodeId, Message)>,
    sent: u64,
    /// Each batch that any voter has reported committed, and the image after it.
    history: BTreeMap<Offset, (Arc<MetadataBatch>, MetadataImage)>,
    observer: Loader,
}

impl Network {
    /// A cluster that has started and has nothing in flight.
    pub(crate) fn new(seed: u64, voters: usize) -> Self {
        let mut network = Self {
            now: Now::default(),
            rng: Rng::new(seed, "network"),
            probes: Probes::default(),
            disks: VOTERS[..voters].iter().map(|id| (*id, Arc::default())).collect(),
            voters: BTreeMap::new(),
            brokers: BTreeMap::new(),
            isolated: BTreeSet::new(),
            unreliable: false,
            capture: None,
            captured: Vec::new(),
            snapshot_threshold_bytes: usize::MAX,
            trace: Vec::new(),
            in_flight: BTreeMap::new(),
            sent: 0,
            history: BTreeMap::new(),
            observer: Loader::new(),
        };
        network.start_all();
        network
    }

    pub(crate) fn start_all(&mut self) {
        self.disks.clone().into_keys().chain(BROKERS).for_each(|id| self.start(id));
        self.run(Duration::ZERO);
    }

    /// Starts a node, unless it runs.
    pub(crate) fn start(&mut self, id: NodeId) {
        match self.disks.get(&id) {
            _ if self.voters.contains_key(&id) || self.brokers.contains_key(&id) => {}
            None => self.start_broker(id, None),
            Some(disk) => {
                let mut config = config(id, &VOTERS[..self.disks.len()]);
                config.snapshot_threshold_bytes = self.snapshot_threshold_bytes;
                let node = ControllerNode::start(
                    config,
                    disk.clone(),
                    self.rng.fork(),
                    self.probes.clone(),
                    self.now,
                );
                self.voters.insert(id, node.unwrap());
                self.reset_links(id);
            }
        }
    }

    pub(crate) fn start_broker(&mut self, id: NodeId, previous_epoch: Option<BrokerEpoch>) {
        let mut config = ClientConfig::new(id, self.disks.keys().copied());
        config.previous_epoch = previous_epoch;
        let client = ControllerClient::new(config, self.rng.fork(), self.probes.clone(), self.now);
        let published = MetadataImage::default();
        self.brokers.insert(id, Broker { client, outcomes: BTreeMap::new(), may_stop: false, published });
        self.reset_links(id);
    }

    /// Cuts a node's power. What it has sent stays in flight.
    pub(crate) fn kill(&mut self, id: NodeId) {
        self.brokers.remove(&id);
        if self.voters.remove(&id).is_some() {
            self.disks[&id].power_cut(Some(&mut self.rng)).unwrap();
        }
        self.reset_links(id);
    }

    pub(crate) fn heal(&mut self) {
        std::mem::take(&mut self.isolated).into_iter().for_each(|id| self.reset_links(id));
    }

    /// The active controller of the highest term.
    pub(crate) fn leader(&self) -> NodeId {
        let (id, node) = self.voters.iter().max_by_key(|(_, node)| node.active_term()).unwrap();
        assert!(node.is_active(), "no controller is active");
        *id
    }

    pub(crate) fn image(&self) -> &MetadataImage {
        self.voters[&self.leader()].image()
    }

    pub(crate) fn client(&mut self, id: NodeId) -> &mut ControllerClient {
        &mut self.brokers.get_mut(&id).unwrap().client
    }

    pub(crate) fn send(&mut self, broker: NodeId, request: ControllerRequest) -> RequestId {
        let now = self.now;
        self.client(broker).call(request, 10 * SECOND, now)
    }

    /// Runs up to the very step that ends the call.
    pub(crate) fn outcome(&mut self, broker: NodeId, id: RequestId) -> Outcome {
        self.run_until(|network| network.brokers[&broker].outcomes.contains_key(&id));
        self.brokers[&broker].outcomes[&id].clone()
    }

    pub(crate) fn call(&mut self, request: ControllerRequest) -> Outcome {
        let id = self.send(BROKERS[0], request);
        self.outcome(BROKERS[0], id)
    }

    pub(crate) fn run(&mut self, time: Duration) {
        let end = self.now.mono + time;
        while self.step(end) {}
        self.now = self.now + (end - self.now.mono);
    }

    pub(crate) fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let end = self.now.mono + 60 * SECOND;
        while !done(self) {
            assert!(self.step(end), "a minute was not enough");
        }
    }

    /// Checks that every node runs, and has nothing left to learn or to do.
    pub(crate) fn assert_settled(&self) {
        let image = self.image();
        assert_eq!((self.voters.len(), self.brokers.len()), (self.disks.len(), BROKERS.len()));
        for (id, node) in &self.voters {
            assert!(node.image() == image && !node.has_pending_work(), "voter {id} is behind");
        }
        for (id, Broker { client, .. }) in &self.brokers {
            assert!(client.image() == image && !client.has_pending_calls(), "broker {id} is behind");
            assert!(image.is_active(*id), "broker {id} is not active");
            assert_eq!(client.broker_epoch(), image.broker(*id).map(|broker| broker.epoch));
        }
    }

    pub(crate) fn deliver(&mut self, (from, to, message): (NodeId, NodeId, Message)) {
        self.trace.push(format!("{} {from} -> {to} {message}", self.now.mono));
        if let Some(node) = self.voters.get_mut(&to) {
            node.receive(from, message, self.now);
        } else if let Some(broker) = self.brokers.get_mut(&to) {
            broker.client.receive(from, message, self.now);
        }
        self.collect();
    }

    /// Delivers one message or fires the timers that are due, unless the next of those lies beyond `end`.
    fn step(&mut self, end: MonoTime) -> bool {
        self.collect();
        let timers = (self.voters.values().map(ControllerNode::next_deadline))
            .chain(self.brokers.values().map(|broker| broker.client.next_deadline()));
        let arrival = self.in_flight.keys().next().map(|(time, _)| *time);
        let Some(next) = timers.chain([arrival]).flatten().min().filter(|next| *next <= end) else {
            return false;
        };
        self.now = self.now + (next - self.now.mono);
        if arrival == Some(next) {
            let (_, envelope) = self.in_flight.pop_first().unwrap();
            self.deliver(envelope);
        } else {
            self.voters.values_mut().for_each(|node| node.fire_timers(self.now));
            self.brokers.values_mut().for_each(|broker| broker.client.fire_timers(self.now));
            self.collect();
        }
        true
    }

    fn reset_links(&mut self, id: NodeId) {
        self.voters.values_mut().for_each(|node| node.peer_reset(id, self.now));
        self.brokers.values_mut().for_each(|broker| broker.client.peer_reset(id, self.now));
        self.collect();
    }

    fn collect(&mut self) {
        let (mut outgoing, mut committed) = (Vec::new(), Vec::new());
        for (id, node) in &mut self.voters {
            outgoing
                .extend(std::iter::from_fn(|| node.poll_message()).map(|(to, message)| (*id, to, message)));
            committed.extend(std::iter::from_fn(|| node.poll_committed()));
        }
        committed.into_iter().for_each(|batch| self.note_committed(batch));
        for (id, broker) in &mut self.brokers {
            outgoing.extend(
                std::iter::from_fn(|| broker.client.poll_message()).map(|(to, message)| (*id, to, message)),
            );
            while let Some(event) = broker.client.poll_event() {
                broker.take(event, &self.history);
            }
        }
        outgoing.into_iter().for_each(|envelope| self.post(envelope));
    }

    fn note_committed(&mut self, batch: Arc<MetadataBatch>) {
        self.observer.load([&*batch]).unwrap();
        let image = self.observer.image();
        let (first, _) =
            self.history.entry(batch.end_offset()).or_insert_with(|| (batch.clone(), image.clone()));
        assert_eq!(*first, batch, "two voters committed different batches");
    }

    fn post(&mut self, envelope: (NodeId, NodeId, Message)) {
        let (from, to, message) = &envelope;
        let is_down = !self.voters.contains_key(to) && !self.brokers.contains_key(to);
        if self.capture == Some(message.kind()) {
            return self.captured.push(envelope);
        }
        if is_down || self.isolated.contains(from) || self.isolated.contains(to) {
            return;
        }
        let longest = match self.unreliable.then(|| self.rng.below(100)) {
            None => Duration::ZERO,
            Some(0..5) => return,
            Some(5..7) => 5 * SECOND,
            Some(_) => SECOND / 50,
        };
        self.sent += 1;
        self.in_flight
            .insert((self.now.mono + self.rng.duration(Duration::ZERO..=longest), self.sent), envelope);
    }
}

impl Broker {
    fn take(&mut self, event: ClientEvent, history: &BTreeMap<Offset, (Arc<MetadataBatch>, MetadataImage)>) {
        match event {
            ClientEvent::Published(delta) => {
                let image = self.client.image();
                assert_eq!(*image, history[&image.end_offset()].1, "a broker's image is not the log's");
                assert!(image.end_offset() > self.published.end_offset());
                assert_eq!(delta.partitions(), MetadataDelta::between(&self.published, image).partitions());
                self.published = image.clone();
            }
            ClientEvent::Response(id, outcome) => assert_eq!(self.outcomes.insert(id, outcome), None),
            ClientEvent::MayStop => assert!(!std::mem::replace(&mut self.may_stop, true)),
        }
    }
}
