//! A broker's side of the controller protocol: its registration, its session and its copy of the metadata.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{
    ApiError, BrokerEpoch, LeaderEpoch, MonoTime, NodeId, Now, Offset, PartitionId, Probes, Rng,
};

use super::calls::Calls;
use super::link::Link;
use super::message::{Body, Fetch, Message, Reply, Request};
use super::{ControllerRequest, ControllerResponse, RequestId};
use crate::controller::{Heartbeat, Registration};
use crate::record::{Endpoint, MetadataRecord, SupportedFeature};
use crate::{LoadError, Loader, MetadataDelta, MetadataImage};

/// Who a broker is, and how it talks to the controllers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientConfig {
    /// The broker.
    pub id: NodeId,
    /// Every controller.
    pub voters: Vec<NodeId>,
    /// Where clients reach the broker.
    pub endpoints: Vec<Endpoint>,
    /// `broker.rack`.
    pub rack: Option<String>,
    /// The feature levels at which it can run. With none, it is taken to run at any.
    pub features: Vec<SupportedFeature>,
    /// The epoch in its clean-shutdown file. Without it the controller assumes that it has lost records.
    pub previous_epoch: Option<BrokerEpoch>,
    /// `broker.heartbeat.interval.ms`, which is also the pause before any retry.
    pub heartbeat_interval: Duration,
    /// How long a request may go unanswered before the broker looks for the active controller again.
    pub request_timeout: Duration,
}

impl ClientConfig {
    /// A broker with no listeners and no past, at a pace that suits the controller's default session.
    pub fn new(id: NodeId, voters: impl IntoIterator<Item = NodeId>) -> Self {
        Self {
            id,
            voters: voters.into_iter().collect(),
            endpoints: Vec::new(),
            rack: None,
            features: Vec::new(),
            previous_epoch: None,
            heartbeat_interval: Duration::from_millis(250),
            request_timeout: Duration::from_millis(500),
        }
    }
}

/// What a [`ControllerClient`] has for its broker.
#[derive(Clone, Debug, PartialEq)]
pub enum ClientEvent {
    /// The image has changed in this way. The first comes once the broker has caught up, and starts from nothing.
    Published(MetadataDelta),
    /// The one outcome of a call. After REQUEST_TIMED_OUT it may or may not have been carried out.
    Response(RequestId, Result<ControllerResponse, ApiError>),
    /// The controlled shutdown is over: the broker is fenced and leads nothing.
    MayStop,
}

/// One broker process's client of the controller quorum.
///
/// Poll its events after each input. An input publishes at most one delta, so the image then matches it.
#[derive(Debug)]
pub struct ControllerClient {
    config: ClientConfig,
    registration: Arc<Registration>,
    epoch: Option<BrokerEpoch>,
    stage: Stage,
    link: Link,
    calls: Calls,
    loader: Loader,
    /// What [`ControllerClient::image`] shows until the first publication.
    blank: Option<MetadataImage>,
    ever_assigned: BTreeSet<PartitionId>,
    metadata_held: bool,
    next_heartbeat: MonoTime,
    /// Since when a registration or a heartbeat has gone unanswered.
    unanswered_since: Option<MonoTime>,
    events: VecDeque<ClientEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Running,
    Stopping,
    Stopped,
}

impl ControllerClient {
    /// Starts looking for the active controller. `rng` names this process, so it must differ at each start.
    pub fn new(config: ClientConfig, mut rng: Rng, probes: Probes, now: Now) -> Self {
        assert!(config.heartbeat_interval.as_micros() > 0, "heartbeats need an interval");
        let registration = Registration {
            incarnation: rng.uuid(),
            endpoints: config.endpoints.clone(),
            rack: config.rack.clone(),
            features: config.features.clone(),
            previous_epoch: config.previous_epoch,
        };
        let mut link = Link::new(config.voters.clone(), registration.incarnation);
        link.seek();
        Self {
            registration: Arc::new(registration),
            epoch: None,
            stage: Stage::Running,
            link,
            calls: Calls::new(probes.clone()),
            loader: Loader::new().with_probes(probes),
            blank: Some(MetadataImage::default()),
            ever_assigned: BTreeSet::new(),
            metadata_held: false,
            next_heartbeat: now.mono + config.heartbeat_interval,
            unanswered_since: None,
            events: VecDeque::new(),
            config,
        }
    }

    /// The image of the latest [`ClientEvent::Published`]; empty before the first.
    pub fn image(&self) -> &MetadataImage {
        self.blank.as_ref().unwrap_or(self.loader.image())
    }

    /// Takes the partitions that the log gave this broker at any point before the first publication.
    ///
    /// One that the image no longer gives it is known to have been removed. A snapshot hides what was removed before it.
    pub fn take_ever_assigned(&mut self) -> BTreeSet<PartitionId> {
        std::mem::take(&mut self.ever_assigned)
    }

    /// The epoch of this process's registration, once it has one. It never changes.
    pub fn broker_epoch(&self) -> Option<BrokerEpoch> {
        self.epoch
    }

    /// The controller that it is connected to.
    pub fn controller(&self) -> Option<NodeId> {
        self.link.controller()
    }

    /// Whether a call has yet to end.
    #[doc(hidden)]
    pub fn has_pending_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Asks the controller to move everything off this broker. [`ClientEvent::MayStop`] follows.
    pub fn begin_shutdown(&mut self, now: Now) {
        if self.stage == Stage::Running {
            self.stage = Stage::Stopping;
            // A broker that never caught up was never unfenced, and has nothing to hand over.
            if self.blank.is_some() { self.stop() } else { self.report(now.mono) }
        }
    }

    /// Stops or resumes the replay of metadata. Heartbeats go on, so the broker stays unfenced as it falls behind.
    pub fn hold_metadata(&mut self, held: bool, _now: Now) {
        self.metadata_held = held;
        self.fetch();
        self.release_answers();
    }

    /// Sends a request, and sends it again to each new controller until `timeout` has passed.
    ///
    /// A repeat may be refused for what the first try did, as when the topic to create exists. A deletion by name
    /// is not repeated, and times out with its connection. The response to an administrator's request waits until
    /// the image shows its effect, unless metadata is held.
    pub fn call(&mut self, request: ControllerRequest, timeout: Duration, now: Now) -> RequestId {
        let id = self.calls.start(request, now.mono + timeout);
        self.send_calls(now.mono);
        id
    }

    /// Takes a message from a controller.
    pub fn receive(&mut self, from: NodeId, message: Message, now: Now) {
        match message.0 {
            Body::Reply(connection, Reply::Connected) if self.link.connect(from, connection) => {
                self.report(now.mono);
                self.send_calls(now.mono);
            }
            Body::Reply(connection, reply) if self.link.is_current(connection) => {
                self.take_reply(reply, now.mono)
            }
            Body::Reply(connection, _) if connection.term > self.link.term() => {
                self.reconnect(connection.term)
            }
            Body::Elected(term) if term > self.link.term() => self.reconnect(term),
            _ => {}
        }
        self.release_answers();
    }

    /// Learns that whatever was in flight to or from `peer` is lost.
    pub fn peer_reset(&mut self, peer: NodeId, _now: Now) {
        match self.link.controller() {
            Some(controller) if controller == peer => self.reconnect(self.link.term()),
            Some(_) => {}
            None => self.link.seek_at(peer),
        }
        self.release_answers();
    }

    /// Does what has come due.
    pub fn fire_timers(&mut self, now: Now) {
        if self.calls.expire(now.mono, &mut self.events) {
            self.reconnect(self.link.term());
        }
        if self.next_heartbeat <= now.mono {
            self.next_heartbeat = now.mono + self.config.heartbeat_interval;
            let waiting_since = MonoTime::earliest(self.unanswered_since, self.calls.waiting_since());
            if self.link.controller().is_none() {
                self.link.seek();
            } else if waiting_since.is_some_and(|since| now.mono - since >= self.config.request_timeout) {
                self.reconnect(self.link.term());
            } else {
                self.report(now.mono);
            }
        }
        self.release_answers();
    }

    /// When to call [`ControllerClient::fire_timers`].
    pub fn next_deadline(&self) -> Option<MonoTime> {
        MonoTime::earliest(Some(self.next_heartbeat), self.calls.next_deadline())
    }

    /// The next message to send, and to whom.
    pub fn poll_message(&mut self) -> Option<(NodeId, Message)> {
        self.link.outbox.pop_front()
    }

    /// The next thing for the broker to act on.
    pub fn poll_event(&mut self) -> Option<ClientEvent> {
        self.events.pop_front()
    }

    fn take_reply(&mut self, reply: Reply, now: MonoTime) {
        if matches!(reply, Reply::Registered(_) | Reply::Heartbeat(_)) {
            self.unanswered_since = None;
        }
        match reply {
            Reply::Disconnected => self.reconnect(self.link.term()),
            Reply::Registered(Ok(epoch)) if self.epoch.is_none() => {
                self.epoch = Some(epoch);
                self.fetch();
                self.send_calls(now);
            }
            // A broker that has been unregistered has nothing left to hand over either.
            Reply::Heartbeat(Ok(true) | Err(_)) if self.stage == Stage::Stopping => self.stop(),
            Reply::Registered(Err(error)) | Reply::Heartbeat(Err(error)) => {
                tracing::debug!(broker = %self.config.id, %error, "the controller turned the broker away");
            }
            Reply::Batches { batches, high_watermark } => {
                self.note_assignments(batches.iter().flat_map(|batch| &batch.records));
                let end_offset = batches.last().map_or(Offset::ZERO, |batch| batch.end_offset());
                self.replay(end_offset, high_watermark, now, |loader| {
                    loader.load(batches.iter().map(Arc::as_ref))
                });
            }
            Reply::Snapshot { snapshot, high_watermark } => {
                self.note_assignments(&snapshot.records);
                self.replay(snapshot.end_offset, high_watermark, now, |loader| {
                    loader.load_snapshot(&snapshot)
                });
            }
            Reply::Answer { id, offset, result } => {
                self.calls.answer(id, offset, Arc::unwrap_or_clone(result))
            }
            Reply::Connected | Reply::Registered(Ok(_)) | Reply::Heartbeat(Ok(_)) => {}
        }
    }

    fn note_assignments<'a>(&mut self, records: impl IntoIterator<Item = &'a MetadataRecord>) {
        if self.blank.is_none() {
            return;
        }
        for record in records {
            let assignment = if let MetadataRecord::Partition(created) = record {
                Some((created.id, &created.replicas))
            } else if let MetadataRecord::PartitionChange(change) = record {
                change.replicas.as_ref().map(|replicas| (change.id, &replicas.0))
            } else {
                None
            };
            let own = assignment.filter(|(_, replicas)| replicas.contains(&self.config.id));
            self.ever_assigned.extend(own.map(|(id, _)| id));
        }
    }

    /// Loads a delivery that ends at `end_offset`, unless it brings nothing new, and asks for the next.
    fn replay(
        &mut self,
        end_offset: Offset,
        high_watermark: Offset,
        now: MonoTime,
        load: impl FnOnce(&mut Loader) -> Result<MetadataDelta, LoadError>,
    ) {
        if self.metadata_held || end_offset <= self.loader.next_offset() {
            return;
        }
        let published = self.image().end_offset();
        let delta = load(&mut self.loader).unwrap_or_else(|error| {
            panic!("broker {} cannot replay the metadata log: {error}", self.config.id)
        });
        let image = self.loader.image();
        let is_registered = self.epoch.is_some_and(|epoch| image.end_offset().0 > epoch.0);
        if let Some(blank) = self.blank.take_if(|_| is_registered && end_offset >= high_watermark) {
            self.events.push_back(ClientEvent::Published(MetadataDelta::between(&blank, image)));
            // This heartbeat gets the broker unfenced, and carries the next fetch.
            return self.report(now);
        }
        if self.image().end_offset() > published {
            self.events.push_back(ClientEvent::Published(delta));
        }
        self.fetch();
    }

    /// Sends a heartbeat or, until one is accepted, a registration.
    fn report(&mut self, now: MonoTime) {
        let request = match self.epoch {
            None if self.stage == Stage::Stopped => return,
            None => Request::Register(self.registration.clone()),
            Some(epoch) => {
                let (metadata_offset, wants_shutdown) =
                    (self.image().end_offset(), self.stage != Stage::Running);
                Request::Heartbeat(Heartbeat { epoch, metadata_offset, wants_shutdown }, self.next_fetch())
            }
        };
        if self.link.controller().is_some() {
            self.unanswered_since.get_or_insert(now);
            self.link.send(request);
        }
    }

    fn next_fetch(&self) -> Option<Fetch> {
        let wanted = self.epoch.is_some() && !self.metadata_held;
        wanted.then(|| Fetch { from: self.loader.next_offset(), applied: self.image().end_offset() })
    }

    fn fetch(&mut self) {
        if let Some(fetch) = self.next_fetch() {
            self.link.send(Request::Fetch(fetch));
        }
    }

    fn send_calls(&mut self, now: MonoTime) {
        if let Some(epoch) = self.epoch.filter(|_| self.link.controller().is_some()) {
            self.calls.send(&mut self.link, epoch, now);
        }
    }

    fn release_answers(&mut self) {
        let offset = if self.metadata_held { Offset::MAX } else { self.image().end_offset() };
        self.calls.release(offset, &mut self.events);
    }

    fn reconnect(&mut self, term: LeaderEpoch) {
        self.link.reconnect(term);
        self.calls.connection_lost();
        self.unanswered_since = None;
    }

    fn stop(&mut self) {
        self.stage = Stage::Stopped;
        self.events.push_back(ClientEvent::MayStop);
    }
}
