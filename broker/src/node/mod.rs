//! One run of one broker, from its start to its stop or crash.

mod coordinators;
mod faults;
mod host;
mod seed;

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::FetchRequest;
use mootlog_base::{ApiError, BrokerEpoch, ErrorCode, MonoTime, NodeId, Now, Probes, Rng, TopicName};
use mootlog_coordinator::Peer;
use mootlog_coordinator::group::{GroupCoordinator, GroupSummary, ShareSummary};
use mootlog_coordinator::share::{ShareCoordinator, ShareKey, ShareState};
use mootlog_coordinator::transaction::TransactionCoordinator;
use mootlog_metadata::quorum::{ClientEvent, ControllerRequest, ControllerResponse, RequestId};
use mootlog_metadata::{IsrProposal, MetadataDelta, MetadataImage};
use mootlog_protocol::rule::{Refusal, Scope, ShareRequest};
use mootlog_protocol::wire::Request;
use mootlog_protocol::{Call, CallId, ConnectionId};
use mootlog_replica::{Change, Effect, ReplicaManager, WaitId};
use mootlog_storage::{Disk, DiskError};

use crate::api::{self, Asked, CONTROLLER_TIMEOUT, Services, Waiter};
use crate::{BrokerConfig, BrokerEvent, Message, Outgoing, Token};

/// How long a stopping broker waits for the controller before it stops regardless.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// A running broker. It knows only what it has replayed from the metadata log and been sent.
#[derive(Debug)]
pub struct Broker {
    pub(crate) services: Services,
    pub(crate) groups: GroupCoordinator,
    pub(crate) transactions: TransactionCoordinator,
    share_states: ShareCoordinator,
    stage: Stage,
    /// When a controlled shutdown is given up on, once one has begun.
    stop_by: Option<MonoTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// It has yet to catch up with the metadata log.
    CatchingUp,
    /// Its logs are loaded, and it waits to be unfenced.
    Recovered,
    /// It answers clients, and goes on doing so even if it is fenced later.
    Serving,
}

impl Broker {
    /// Starts on what `disk` holds. It serves clients once it has registered and caught up.
    pub fn start(
        config: BrokerConfig,
        disk: Arc<dyn Disk>,
        rng: Rng,
        probes: Probes,
        now: Now,
    ) -> Result<Self, DiskError> {
        let groups = GroupCoordinator::new(&config.settings).on_broker(config.id);
        let share_states = ShareCoordinator::new(&config.settings);
        let mut services = Services::new(Arc::new(config), disk, rng, probes, now)?;
        let transactions = TransactionCoordinator::new(&services.config.settings, &mut services.rng);
        Ok(Self { services, groups, transactions, share_states, stage: Stage::CatchingUp, stop_by: None })
    }

    /// Its node id.
    pub fn id(&self) -> NodeId {
        self.services.id
    }

    /// The cluster as this broker believes it to be.
    pub fn image(&self) -> &MetadataImage {
        self.services.controller.image()
    }

    /// Its replicas.
    pub fn replicas(&self) -> &ReplicaManager {
        &self.services.replicas
    }

    /// The groups that it coordinates.
    pub fn groups(&self) -> impl Iterator<Item = GroupSummary> {
        self.groups.summaries(self.image())
    }

    /// One group, if it coordinates it.
    pub fn group(&self, id: &str) -> Option<GroupSummary> {
        self.groups.summary(self.image(), id)
    }

    /// More about one group, if it is a share group that it coordinates.
    pub fn share_group(&self, id: &str) -> Option<ShareSummary> {
        self.groups.share_summary(self.image(), id)
    }

    /// A share group's stored state in one partition, if it is that state's coordinator.
    pub fn share_state(&self, key: &ShareKey) -> Option<&ShareState> {
        self.share_states.state(self.image(), key)
    }

    /// The epoch of this run's registration, once it has one.
    pub fn epoch(&self) -> Option<BrokerEpoch> {
        self.services.controller.broker_epoch()
    }

    /// Whether it has started far enough to answer clients.
    pub fn is_serving(&self) -> bool {
        self.stage == Stage::Serving
    }

    /// Whether it is in a controlled shutdown.
    pub fn is_stopping(&self) -> bool {
        self.stop_by.is_some()
    }

    /// Sets the time for the calls that follow.
    pub fn at(&mut self, now: Now) -> &mut Self {
        self.services.now = now;
        self
    }

    /// Whether a fetch session includes a partition of `scope`, which its requests need not name.
    pub fn fetch_session_has(&self, session: i32, scope: &Scope) -> bool {
        self.services.fetches.session_has(session, scope)
    }

    /// Takes a Fetch, and answers `code` for the partitions in `scope`.
    pub fn fetch_refusing(&mut self, call: Call, request: FetchRequest, scope: Scope, code: ErrorCode) {
        self.services.fetch(call, request, Some((scope, code)));
    }

    /// Whether a member's share session includes a partition of `scope`, which its requests need not name.
    pub fn share_session_has(&self, group: &str, member: &str, scope: &Scope) -> bool {
        self.services.shares.session_has(group, member, scope)
    }

    /// Takes a request in a share session, and fails what `refusal` selects.
    pub fn share_refusing(&mut self, call: Call, request: ShareRequest, refusal: Refusal) {
        self.services.share_request(call, request, Some(refusal));
    }

    /// Takes a client's request. A [reply](Outgoing::Reply) or a [hangup](Outgoing::Hangup)
    /// follows, at once or later.
    pub fn handle(&mut self, call: Call, request: Request) {
        api::handle(
            &mut self.services,
            &mut self.groups,
            &mut self.transactions,
            &mut self.share_states,
            call,
            request,
        );
    }

    /// Takes a message from another node.
    pub fn receive(&mut self, from: NodeId, message: Message) {
        let Services { controller, replicas, now, .. } = &mut self.services;
        match message {
            Message::Quorum(message) => controller.receive(from, message, *now),
            Message::Replica(message) => replicas.receive(from, message, *now),
            Message::Transaction(message) => self.receive_txn(from, message),
            Message::Share(message) => self.receive_share(from, message),
            Message::DeadLetters(message) => self.services.receive_dead_letters(from, message),
            Message::Reset => {
                controller.peer_reset(from, *now);
                replicas.peer_reset(from);
                self.tell_coordinators(|it, host| it.connection_closed(host, Peer::Broker(from)));
                self.services.abandon_verifications(&mut self.groups, Some(from));
                self.services.abandon_share_questions(from);
            }
        }
    }

    /// When [`Broker::fire_timers`] next has something to do.
    pub fn next_deadline(&self) -> Option<MonoTime> {
        let Services { controller, replicas, verifications, .. } = &self.services;
        MonoTime::earliest_of([
            controller.next_deadline(),
            replicas.next_deadline(),
            verifications.next_deadline(),
            self.services.share_questions.next_deadline(),
            self.services.shares.next_deadline(),
            self.next_coordinator_deadline(),
            self.stop_by,
        ])
    }

    /// Does all that is due.
    pub fn fire_timers(&mut self) {
        // Nothing that the broker did from here on would be reported, so it does nothing more.
        if self.stop_by.is_some_and(|deadline| deadline <= self.services.now.mono) {
            tracing::warn!(broker = %self.services.id, "stopping without the controller's consent");
            return self.services.outbox.push_back(Outgoing::Stopped);
        }
        let Services { controller, replicas, now, .. } = &mut self.services;
        controller.fire_timers(*now);
        replicas.fire_timers(*now);
        self.tell_coordinators(|it, host| it.fire_timers(host));
        self.services.fire_verification_timers(&mut self.groups);
        self.services.fire_share_question_timers();
        self.services.fire_share_timers();
    }

    /// A client's connection has closed, perhaps with a request in flight. Nothing leaves the broker for that, but if
    /// this returns true, its timers are due at once.
    pub fn connection_closed(&mut self, connection: ConnectionId, in_flight: Option<CallId>) -> bool {
        if let Some(call) = in_flight {
            self.services.abandon_fetch(call);
        }
        self.tell_coordinators(|it, host| it.connection_closed(host, Peer::Client(connection)));
        self.services.share_connection_closed(connection, in_flight)
    }

    /// Stops or resumes replaying the metadata log. Heartbeats go on.
    pub fn hold_metadata(&mut self, held: bool) {
        self.services.controller.hold_metadata(held, self.services.now);
    }

    /// Sends the controller a request, as an administrator would. [`Outgoing::Answered`] follows.
    pub fn ask_controller(&mut self, token: Token, request: ControllerRequest) {
        self.services.ask(request, CONTROLLER_TIMEOUT, Asked::Driver(token));
    }

    /// Does the upkeep of its logs now, and not when its timers say, since time has been added.
    pub fn maintain_logs(&mut self) {
        self.services.replicas.maintain_logs(self.services.now);
    }

    /// Frees the segments that hold only deleted records, since memory is short.
    pub fn remove_deleted(&mut self) {
        self.services.replicas.remove_deleted();
    }

    /// An estimate of the memory that a replica takes before its first record.
    pub const REPLICA_BYTES: usize = 1280;

    /// An estimate of the memory that its replicas, producer states, groups and transactional ids take.
    pub fn state_bytes(&self) -> u64 {
        // These are fitted to the growth of a server's resident memory.
        const WRITTEN_REPLICA: usize = 2048;
        const PRODUCER: usize = 640;
        const GROUP: usize = 3840;
        const TRANSACTIONAL_ID: usize = 768;
        const SHARE_STATE: usize = 384;
        let replicas = self.replicas();
        let written = replicas.written_partitions().map(|replica| {
            // A coordinator holds at most what its log does.
            let topic = self.image().topic(replica.id().topic);
            let is_loaded =
                replica.leadership().is_some() && topic.is_some_and(|it| TopicName::is_internal(it.name()));
            let loaded = if is_loaded { replica.log().size_bytes() as usize } else { 0 };
            WRITTEN_REPLICA + replica.log().producer_count() * PRODUCER + loaded
        });
        let coordinators = self.groups.group_count() * GROUP
            + self.transactions.id_count() * TRANSACTIONAL_ID
            + self.share_states.state_count() * SHARE_STATE
            + self.services.shares.bytes();
        (replicas.partitions().count() * Self::REPLICA_BYTES + written.sum::<usize>() + coordinators) as u64
    }

    /// The topic that it would create if a client needed one of this name.
    pub fn default_topic(&self, name: &mootlog_base::TopicName) -> mootlog_metadata::quorum::NewTopic {
        self.services.default_topic(name)
    }

    /// Asks the controller to move everything off this broker. [`Outgoing::Stopped`] follows.
    pub fn begin_shutdown(&mut self) {
        let services = &mut self.services;
        if self.stage != Stage::Serving
            || !services.view().get(mootlog_protocol::settings::keys::CONTROLLED_SHUTDOWN)
        {
            return services.outbox.push_back(Outgoing::Stopped);
        }
        self.stop_by.get_or_insert(services.now.mono + SHUTDOWN_TIMEOUT);
        services.replicas.begin_controlled_shutdown();
        services.controller.begin_shutdown(services.now);
    }

    /// Ends this run cleanly. Logs that were never loaded stay as the last run left them.
    pub fn close(self) -> Result<(), DiskError> {
        match self.epoch() {
            Some(epoch) if self.stage >= Stage::Recovered => self.services.replicas.close(epoch),
            _ => Ok(()),
        }
    }

    /// Carries the last input through the broker's parts, and returns the next thing that leaves it.
    pub fn poll(&mut self) -> Option<Outgoing> {
        loop {
            if let Some(outgoing) = self.services.outbox.pop_front() {
                return Some(outgoing);
            } else if let Some((to, message)) = self.transactions.poll_message() {
                self.services.send_txn(to, message);
            } else if let Some(event) = self.services.controller.poll_event() {
                self.take_controller_event(event);
            } else if let Some(effect) = self.services.replicas.poll_effect(self.services.now) {
                self.take_replica_effect(effect);
            } else if let Some((to, message)) = self.share_states.poll_message() {
                self.services.send_share(to, message);
            } else if let Some(answered) = self.services.share_questions.poll_answer() {
                self.pass_on_share_answer(answered);
            } else {
                let (to, message) = self.services.controller.poll_message()?;
                return Some(Outgoing::Send(to, Message::Quorum(message)));
            }
        }
    }

    fn take_controller_event(&mut self, event: ClientEvent) {
        match event {
            ClientEvent::Published(delta) => self.publish(&delta),
            ClientEvent::Response(id, answer) => self.take_answer(id, answer),
            ClientEvent::MayStop => self.services.outbox.push_back(Outgoing::Stopped),
        }
    }

    /// The new image already answers clients. Now the replicas follow it, and then those who depend on them.
    fn publish(&mut self, delta: &MetadataDelta) {
        let Services { id, controller, replicas, outbox, now, .. } = &mut self.services;
        let ever_assigned = controller.take_ever_assigned();
        let image = controller.image();
        if self.stage == Stage::CatchingUp {
            if let Err(error) = replicas.recover_and_delete(image, &ever_assigned, *now) {
                return outbox.push_back(Outgoing::Halted(format!("cannot load its logs: {error}")));
            }
            self.stage = Stage::Recovered;
        }
        let transitions = replicas.apply(delta, image, *now);
        outbox.push_back(Outgoing::Event(BrokerEvent::Applied(image.end_offset(), transitions)));
        if self.stage == Stage::Recovered && image.is_active(*id) {
            self.stage = Stage::Serving;
            self.services.outbox.push_back(Outgoing::Serving);
            self.services.refill_producer_ids();
        }
        if delta.configs().next().is_some() {
            self.services.reread_settings();
        }
        self.update_coordinators(delta);
        self.services.update_share_partitions(delta);
    }

    fn take_answer(&mut self, id: RequestId, answer: Result<ControllerResponse, ApiError>) {
        let services = &mut self.services;
        let (answer, throttle) = match answer {
            Ok(ControllerResponse::Metered(answer, throttle)) => (Ok(*answer), throttle),
            other => (other, Duration::ZERO),
        };
        match services.asked.remove(&id).expect("the controller's client answers each call once") {
            Asked::AlterPartition(proposals) => settle_proposals(services, proposals, answer),
            Asked::ProducerIds => services.take_producer_ids(answer),
            Asked::AutoCreation(topics) => services.auto_creation_ended(&topics, answer),
            Asked::Admin(call, finish) => {
                let response = finish.with(answer, &services.admin_context(&call));
                services.throttle(call.id, throttle);
                services.reply(call.id, response);
            }
            Asked::Driver(token) => services.outbox.push_back(Outgoing::Answered(token, answer)),
        }
    }

    fn take_replica_effect(&mut self, effect: Effect) {
        let services = &mut self.services;
        match effect {
            Effect::Send { to, message } => {
                services.outbox.push_back(Outgoing::Send(to, Message::Replica(message)))
            }
            Effect::AlterPartition(proposals) => {
                let request = ControllerRequest::AlterPartition(proposals.clone());
                services.ask(request, CONTROLLER_TIMEOUT, Asked::AlterPartition(proposals));
            }
            Effect::Completed { wait, result } => self.resume(wait, result),
            Effect::Changed { partition, change } => {
                services.outbox.push_back(Outgoing::Event(BrokerEvent::Replica(partition, change)));
                if matches!(change, Change::HighWatermark(_) | Change::LogStart(_)) {
                    services.wake_share_fetches(partition);
                }
            }
        }
    }

    fn resume(&mut self, wait: WaitId, result: Result<(), ErrorCode>) {
        match self.services.waiters.remove(&wait) {
            Some(Waiter::Produce(slot, id, call)) => self.services.produce_committed(slot, id, &call, result),
            Some(Waiter::Deletion(slot, partition)) => self.services.deletion_ended(slot, partition, result),
            Some(Waiter::Fetch(call)) => self.services.resume_fetch(call),
            Some(Waiter::Marker(slot)) => self.services.marker_committed(slot, result),
            Some(Waiter::Commit(id)) => self.tell_coordinators(|it, host| it.committed(host, id, result)),
            Some(Waiter::DeadLetters(from, request)) => {
                self.services.dead_letters_ended(from, request, result)
            }
            None => {}
        }
    }
}

fn settle_proposals(
    services: &mut Services,
    proposals: Vec<IsrProposal>,
    answer: Result<ControllerResponse, ApiError>,
) {
    let (mut outcomes, failure) = match answer {
        Ok(ControllerResponse::AlterPartition(outcomes)) => {
            (outcomes.into_iter(), ErrorCode::UNKNOWN_SERVER_ERROR)
        }
        other => {
            (Vec::new().into_iter(), other.err().map_or(ErrorCode::UNKNOWN_SERVER_ERROR, |error| error.code))
        }
    };
    for proposal in proposals {
        let outcome = outcomes.next().map_or(Err(failure), |(_, outcome)| outcome);
        services.replicas.isr_answered(proposal, outcome, services.now);
    }
}
