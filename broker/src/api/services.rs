//! The part of a broker that handlers and coordinators work with.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{
    ErrorCode, LeaderEpoch, NodeId, Now, PartitionId, PartitionIndex, Probes, Rng, TopicName,
};
use mootlog_coordinator::CommitId;
use mootlog_coordinator::transaction::TxnMessage;
use mootlog_metadata::quorum::{ClientConfig, ControllerClient, ControllerRequest, RequestId};
use mootlog_metadata::{IsrProposal, TopicImage};
use mootlog_protocol::settings::{SettingsView, keys};
use mootlog_protocol::wire::{BrokerAddress, Response};
use mootlog_protocol::{Behaviour, Call, CallId, Quirks};
use mootlog_replica::{Partition, ReplicaConfig, ReplicaManager, TopicConfig, WaitId};
use mootlog_storage::{Disk, DiskError};

use super::admin::Finish;
use super::producer_ids::ProducerIds;
use super::{
    AutoCreation, Fetches, Gathering, MarkerSlot, MarkerWrites, ShareQuestions, Shares, Slot, Verifications,
};
use crate::security::Security;
use crate::{BrokerConfig, Message, Outgoing, Token};

/// How long the controller has to answer a request that the broker makes for itself.
pub(crate) const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(10);

/// The most waits that one broker holds for clients. A produce takes one for each partition, and a fetch one.
pub(crate) const MAX_PARKED: usize = 1_000_000;

#[derive(Debug)]
pub(crate) struct Services {
    pub(crate) id: NodeId,
    pub(crate) config: Arc<BrokerConfig>,
    pub(crate) now: Now,
    pub(crate) rng: Rng,
    pub(crate) probes: Probes,
    pub(crate) controller: ControllerClient,
    pub(crate) replicas: ReplicaManager,
    pub(crate) outbox: VecDeque<Outgoing>,
    /// What to do with each of the controller's answers.
    pub(crate) asked: BTreeMap<RequestId, Asked>,
    /// What to do when each parked request ends.
    pub(crate) waiters: BTreeMap<WaitId, Waiter>,
    pub(crate) gathering: Gathering,
    pub(crate) fetches: Fetches,
    pub(crate) shares: Shares,
    pub(crate) auto_creation: AutoCreation,
    pub(crate) verifications: Verifications,
    pub(crate) marker_writes: MarkerWrites,
    pub(crate) share_questions: ShareQuestions,
    pub(super) producer_ids: ProducerIds,
    pub(crate) security: Security,
}

#[derive(Debug)]
pub(crate) enum Asked {
    AlterPartition(Vec<IsrProposal>),
    ProducerIds,
    AutoCreation(Vec<TopicName>),
    Admin(Call, Finish),
    Driver(Token),
}

#[derive(Debug)]
pub(crate) enum Waiter {
    Produce(Slot, PartitionId, Call),
    Deletion(Slot, PartitionId),
    Fetch(CallId),
    Marker(MarkerSlot),
    Commit(CommitId),
    DeadLetters(NodeId, mootlog_coordinator::share::RequestId),
}

impl Services {
    pub(crate) fn new(
        config: Arc<BrokerConfig>,
        disk: Arc<dyn Disk>,
        mut rng: Rng,
        probes: Probes,
        now: Now,
    ) -> Result<Self, DiskError> {
        let id = config.id;
        let replicas = ReplicaManager::new(replica_config(&config, probes.clone()), disk);
        let mut client = ClientConfig::new(id, config.controllers.iter().copied());
        client.endpoints = config.endpoints.clone();
        client.rack = config.settings.rack(id);
        client.features = config.release().supported_features();
        client.previous_epoch = replicas.log_dir().clean_shutdown_epoch()?;
        client.heartbeat_interval = config.settings.get(keys::BROKER_HEARTBEAT_INTERVAL);
        let mut services = Self {
            security: Security::new(&config.settings),
            controller: ControllerClient::new(client, rng.fork(), probes.clone(), now),
            fetches: Fetches::new(config.settings.at_start()),
            verifications: Verifications::new(&mut rng),
            marker_writes: MarkerWrites::default(),
            share_questions: ShareQuestions::default(),
            id,
            config,
            now,
            rng,
            probes,
            replicas,
            outbox: VecDeque::new(),
            asked: BTreeMap::new(),
            waiters: BTreeMap::new(),
            gathering: Gathering::default(),
            shares: Shares::default(),
            auto_creation: AutoCreation::default(),
            producer_ids: ProducerIds::default(),
        };
        services.reread_throttles();
        Ok(services)
    }

    pub(crate) fn view(&self) -> SettingsView<'_> {
        self.config.settings.view(self.id, self.controller.image())
    }

    pub(crate) fn behaviour(&self) -> Behaviour {
        self.config.release().behaviour()
    }

    pub(crate) fn quirks(&self) -> Quirks {
        self.config.release().quirks()
    }

    pub(crate) fn reread_settings(&mut self) {
        self.fetches.reread(self.config.settings.view(self.id, self.controller.image()));
        self.replicas.set_cleaner_interval(self.view().get(keys::LOG_CLEANER_BACKOFF), self.now);
        self.reread_throttles();
    }

    fn reread_throttles(&mut self) {
        let [leader, follower] =
            [keys::LEADER_THROTTLED_RATE, keys::FOLLOWER_THROTTLED_RATE].map(|key| self.view().get(key));
        let window =
            self.config.settings.window(keys::REPLICATION_QUOTA_SAMPLES, keys::REPLICATION_QUOTA_SAMPLE);
        self.replicas.set_throttles(leader, follower, window);
    }

    pub(crate) fn reply(&mut self, call: CallId, response: impl Into<Response>) {
        self.outbox.push_back(Outgoing::Reply(call, Some(response.into())));
    }

    pub(crate) fn send_txn(&mut self, to: NodeId, message: TxnMessage) {
        self.outbox.push_back(Outgoing::Send(to, Message::Transaction(message)));
    }

    pub(crate) fn ask(&mut self, request: ControllerRequest, timeout: Duration, asked: Asked) {
        let id = self.controller.call(request, timeout, self.now);
        self.asked.insert(id, asked);
    }

    /// This broker's replica of a partition, or why it has none.
    pub(crate) fn replica(&self, id: PartitionId) -> Result<&Partition, ErrorCode> {
        self.replicas.partition(id).ok_or_else(|| match self.controller.image().partition(id) {
            Some(_) => ErrorCode::NOT_LEADER_OR_FOLLOWER,
            None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        })
    }

    /// [`Services::replica`], by the topic's name.
    pub(crate) fn replica_named(&self, topic: &str, index: i32) -> Result<&Partition, ErrorCode> {
        let topic = self.controller.image().topic_named(topic).map(TopicImage::id);
        self.replica(PartitionId::new(
            topic.ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?,
            PartitionIndex(index),
        ))
    }

    /// Where clients of `listener` reach a broker, unless it is fenced.
    pub(crate) fn address_of(&self, id: NodeId, listener: &str) -> Option<BrokerAddress> {
        let broker = self.controller.image().broker(id).filter(|broker| !broker.fenced)?;
        let endpoint = broker.endpoint(listener)?;
        Some(BrokerAddress {
            id,
            host: endpoint.host.clone(),
            port: endpoint.port,
            rack: broker.rack.clone(),
        })
    }

    /// A partition's leader and epoch for a client that asked the wrong broker, whose address is added to
    /// `addresses` (KIP-951).
    pub(crate) fn leader_hint(
        &self,
        id: PartitionId,
        listener: &str,
        addresses: &mut Vec<BrokerAddress>,
    ) -> Option<(NodeId, LeaderEpoch)> {
        let state = self.controller.image().partition(id)?;
        let leader = state.leader?;
        if addresses.iter().all(|known| known.id != leader) {
            addresses.extend(self.address_of(leader, listener));
        }
        Some((leader, state.leader_epoch))
    }
}

fn replica_config(broker: &Arc<BrokerConfig>, probes: Probes) -> ReplicaConfig {
    let added_time = broker.added_time.clone();
    let (id, settings, broker) = (broker.id, &broker.settings, broker.clone());
    let mut config = ReplicaConfig::new(id).with_topic_configs(move |image, name| {
        let topic = broker.settings.view(id, image).topic(name);
        let mut config = TopicConfig::new(Arc::new(topic.log_config()), topic.min_insync_replicas());
        [config.throttled_leaders, config.throttled_followers] = topic.throttled_replicas();
        config
    });
    config.max_lag = settings.get(keys::REPLICA_LAG_TIME_MAX);
    config.fetch_wait = settings.get(keys::REPLICA_FETCH_WAIT_MAX);
    config.fetch_partition_bytes = settings.get(keys::REPLICA_FETCH_MAX_BYTES);
    config.fetch_response_bytes = settings.get(keys::REPLICA_FETCH_RESPONSE_MAX_BYTES);
    config.fetch_backoff = settings.get(keys::REPLICA_FETCH_BACKOFF);
    config.fetch_timeout = settings.get(keys::REPLICA_SOCKET_TIMEOUT);
    config.checkpoint_interval = settings.get(keys::HIGH_WATERMARK_CHECKPOINT_INTERVAL);
    config.initial_task_delay = settings.get(keys::LOG_INITIAL_TASK_DELAY);
    config.retention_interval = settings.get(keys::LOG_RETENTION_CHECK_INTERVAL);
    config.cleaner_interval =
        settings.get(keys::LOG_CLEANER_ENABLE).then(|| settings.get(keys::LOG_CLEANER_BACKOFF));
    config.producer_expiry_interval = settings.get(keys::PRODUCER_ID_EXPIRATION_CHECK_INTERVAL);
    config.watermark_needs_min_isr = settings.release().behaviour().watermark_needs_min_isr;
    (config.probes, config.added_time) = (probes, added_time);
    // Links without latency would spin on a wait of zero.
    for wait in [&mut config.fetch_wait, &mut config.fetch_backoff] {
        *wait = Duration::from_millis(1).max(*wait);
    }
    config
}
