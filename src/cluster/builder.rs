//! Describing a cluster, and starting it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mootlog_base::{Probes, Rng, Uuid};
use mootlog_protocol::Release;
use mootlog_protocol::settings::{MAX_PROPERTIES_BYTES, SettingEffect, Settings};
use mootlog_storage::{Disk, MemoryDisk};
use mootlog_world::recording::Recorder;
use mootlog_world::{Command, Families, Password, TopicSpec, World, WorldConfig};
use parking_lot::Mutex;

use super::Cluster;
use super::client_settings::ClientSettings;
use super::security::Security;
use crate::Error;
use crate::data_dir::DataDir;
use crate::join::{Membership, Started, Welcome};
use crate::server::{Addresses, HostClock, Hosts, Hub, Recording, Server, listening};
use crate::tls::Tls;

/// Describes a [`Cluster`]. By default it has three brokers and one controller, in memory, on free loopback ports.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `start`"]
pub struct ClusterBuilder {
    brokers: usize,
    controllers: usize,
    kafka_version: Option<Release>,
    addresses: Addresses,
    topics: Vec<TopicSpec>,
    config_file: Option<PathBuf>,
    /// Any of the values may be a secret, which `Debug` must leave out.
    configs: Vec<(String, Password)>,
    data_dir: Option<PathBuf>,
    record: Option<PathBuf>,
    memory_limit: Option<u64>,
    seed: Option<u64>,
    cluster_id: Option<Uuid>,
    /// The seed of the faults, and whether they may lose data.
    chaos: Option<(u64, bool)>,
    families: Families,
    is_replicated: bool,
    pub(super) security: Security,
}

impl Default for ClusterBuilder {
    fn default() -> Self {
        Self {
            brokers: 3,
            controllers: 1,
            kafka_version: None,
            addresses: Addresses { host: "127.0.0.1".into(), port: 0, advertise: None },
            topics: Vec::new(),
            config_file: None,
            configs: Vec::new(),
            data_dir: None,
            record: None,
            memory_limit: None,
            seed: None,
            cluster_id: None,
            chaos: None,
            families: Families::default(),
            is_replicated: false,
            security: Security::default(),
        }
    }
}

impl ClusterBuilder {
    /// How many brokers. Their ids count from 1.
    pub fn brokers(self, brokers: usize) -> Self {
        Self { brokers, ..self }
    }

    /// How many controllers. Their ids count from 100.
    pub fn controllers(self, controllers: usize) -> Self {
        Self { controllers, ..self }
    }

    /// The release of Kafka to behave as. The default is 4.1, or what the data directory holds.
    pub fn kafka_version(self, release: Release) -> Self {
        Self { kafka_version: Some(release), ..self }
    }

    /// The address to listen on.
    pub fn host(mut self, host: impl Into<String>) -> Self {
        self.addresses.host = host.into();
        self
    }

    /// Broker 1's port; each further broker takes the next. 0 means any free ones.
    pub fn port(mut self, port: u16) -> Self {
        self.addresses.port = port;
        self
    }

    /// The host that brokers tell clients to connect to, if it is not the one that they listen on.
    ///
    /// With `HOST:PORT`, broker 1 gives that port too, and each further broker the next, as for a proxy.
    pub fn advertise(mut self, host: impl Into<String>) -> Self {
        self.addresses.advertise = Some(host.into());
        self
    }

    /// Creates a topic, unless the data directory has one of that name.
    pub fn topic(self, name: &str, partitions: i32, replicas: i16) -> Self {
        self.topic_with(TopicSpec::new(name).partitions(partitions).replication_factor(replicas))
    }

    /// Like [`topic`](Self::topic), with settings or a chosen assignment.
    pub fn topic_with(mut self, topic: TopicSpec) -> Self {
        self.topics.push(topic);
        self
    }

    /// Sets one of Kafka's broker settings. An unknown one fails the start.
    pub fn config(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.configs.push((key.into(), value.to_string().as_str().into()));
        self
    }

    /// Reads broker settings from a `server.properties`. Those given to [`config`](Self::config) win.
    pub fn config_file(self, path: impl Into<PathBuf>) -> Self {
        Self { config_file: Some(path.into()), ..self }
    }

    /// Stores everything in this folder, and carries on from what it holds.
    pub fn data_dir(self, path: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(path.into()), ..self }
    }

    /// Keeps every input in this file, so that `mootlog play` can repeat the run. The cluster must be in memory.
    pub fn record(self, path: impl Into<PathBuf>) -> Self {
        Self { record: Some(path.into()), ..self }
    }

    /// The most memory for records, counted once for each partition, and for the state kept about them. Past it, writes get
    /// `KAFKA_STORAGE_ERROR` until retention or deletion frees room. The default is half the machine's memory.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Fixes the ids and placements, which are otherwise drawn afresh.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Gives the cluster this id, unless the data directory has one.
    #[doc(hidden)]
    pub fn cluster_id(self, id: Uuid) -> Self {
        Self { cluster_id: Some(id), ..self }
    }

    /// Adds faults that heal and that Kafka promises to survive, paced by the clients' requests.
    ///
    /// Unless told otherwise, topics then have three replicas and `min.insync.replicas=2`, and this is the
    /// cluster's [`seed`](Self::seed) too.
    pub fn chaos(self, seed: u64) -> Self {
        Self { chaos: Some((seed, false)), ..self }
    }

    /// [`chaos`](Self::chaos), with unclean elections and power cuts too, which lose even `acks=all` writes.
    pub fn lossy_chaos(self, seed: u64) -> Self {
        Self { chaos: Some((seed, true)), ..self }
    }

    /// Makes [`chaos`](Self::chaos) draw every other fault from these families, as in `"groups,upkeep".parse()?`.
    pub fn chaos_faults(self, families: Families) -> Self {
        Self { families, ..self }
    }

    /// Unless told otherwise, topics get three replicas and `min.insync.replicas=2`.
    pub(crate) fn replicated(self) -> Self {
        Self { is_replicated: true, ..self }
    }

    /// The cluster of one run of a hunt, unless it has something that runs cannot share.
    pub(crate) fn for_hunt(self, seed: Option<u64>) -> Result<Self, Error> {
        if self.data_dir.is_some() || self.record.is_some() || self.chaos.is_some() {
            return Err(Error::invalid(
                "each run of a hunt gets a new cluster and faults of its own, so it takes no data directory, recording or chaos",
            ));
        }
        if self.security.dir.is_some() {
            return Err(Error::invalid("each run of a hunt gets a security directory of its own"));
        }
        Ok(Self { seed: self.seed.or(seed), ..self.replicated() })
    }

    /// Starts the cluster. When this returns, every broker answers and every topic has its leaders.
    ///
    /// It waits for nothing but its own work, so it may be called from an async function too.
    pub fn start(self) -> Result<Cluster, Error> {
        let cluster = self.start_beside(&[])?;
        cluster.begin_recording()?;
        Ok(cluster)
    }

    /// Starts the cluster for a run that also reads `inputs`, and that may yet fail to start. The recording's file
    /// stays as it is until [`Cluster::begin_recording`].
    #[doc(hidden)]
    pub fn start_beside(self, inputs: &[&Path]) -> Result<Cluster, Error> {
        if self.record.is_some() && self.data_dir.is_some() {
            return Err(Error::invalid(
                "a cluster with a data directory cannot be recorded: its replies depend on files that a recording does not hold",
            ));
        }
        let mut run = Membership::join()?;
        let mut config = self.seeded_config(run.as_ref().map(|run| &run.welcome))?;
        let seed = config.seed;
        config.controllers = self.controllers;
        config.memory_limit = match (&self.data_dir, self.memory_limit) {
            (None, limit) => Some(limit.unwrap_or_else(crate::memory::default_limit)),
            (Some(_), None) => None,
            (Some(_), Some(_)) => {
                return Err(Error::invalid("a memory limit is for a cluster without a data directory"));
            }
        };
        config.has_own_authority = self.security.tls;
        config.check().map_err(Error::invalid)?;
        self.data_dir.iter().for_each(|path| DataDir::recall_brokers(path, &mut config));
        let listeners = self.addresses.bind(&mut config)?;
        let (tls, access) = (Tls::new(&config)?, self.security.commands()?);
        let data_dir = self.data_dir.as_deref().map(|path| DataDir::open(path, &mut config)).transpose()?;
        let mut disks = BTreeMap::<_, Arc<dyn Disk>>::new();
        for node in config.broker_ids().chain(config.controller_ids()) {
            disks.insert(
                node,
                data_dir.as_ref().map_or_else(|| Arc::new(MemoryDisk::new()) as _, |dir| dir.disk(node)),
            );
        }
        let bootstrap = super::bootstrap_of(&config);
        let clients = || ClientSettings::create(&self.security, &config.settings, &tls, &bootstrap);
        let clients = self.security.concerns_clients().then(clients).transpose()?;
        let clock = HostClock::start();
        let began = clock.read();
        let inputs = inputs.iter().copied().chain(self.config_file.as_deref());
        let recording = Recording::create(self.record.as_deref(), inputs, &config, began)?;
        // The replies of a cluster with a data directory depend on its files, so its inputs cannot repeat it.
        let journal = run.as_mut().filter(|_| data_dir.is_none()).and_then(Membership::take_journal);
        let journal = journal.and_then(|journal| Recorder::new(journal, &config, began).ok());
        let mut world = World::new(config, |node| disks[&node].clone(), Probes::default(), began)
            .map_err(Error::invalid)?;
        world.keep_timeline();
        let listening = listening(&listeners);
        let hosts = Hosts::new(self.addresses.clone(), listeners, data_dir);
        let hub = Arc::new(Mutex::new(Hub::new(world, hosts, clock, seed)));
        hub.lock().recording = recording;
        hub.lock().journal = journal;
        hub.lock().tls = tls;
        let mut cluster = Cluster { hub, bootstrap, listening, seed, clients, server: None, run: None };
        self.prepare(&cluster)?;
        access
            .into_iter()
            .try_for_each(|command| cluster.command(command).map(drop))
            .map_err(Error::invalid)?;
        for command in run.iter().flat_map(|run| &run.welcome.commands) {
            let refused =
                |error| Error::invalid(format!("cannot carry out the run's step {command}: {error}"));
            cluster.command(command.clone()).map_err(refused)?;
        }
        run.iter()
            .try_for_each(|run| run.started(&Started { bootstrap: cluster.bootstrap.clone(), seed }))?;
        cluster.run = run;
        let server = Server::start(cluster.hub.clone());
        cluster.server =
            Some(server.map_err(|error| Error::invalid(format!("cannot start the server: {error}")))?);
        Ok(cluster)
    }

    /// The settings, the seed and the chaos. What the builder was told wins over the run that it joins.
    fn seeded_config(&self, run: Option<&Welcome>) -> Result<WorldConfig, Error> {
        let chaos = self.chaos.or(run.and_then(|run| run.chaos).map(|chaos| (chaos.seed, chaos.lossy)));
        let seed =
            self.seed.or(chaos.map(|(seed, _)| seed)).unwrap_or_else(|| RandomState::new().hash_one(0));
        let mut config = WorldConfig::new(self.settings(run)?, seed);
        chaos.into_iter().for_each(|(seed, lossy)| config.set_chaos(seed, lossy));
        let of_run = run.and_then(|run| run.chaos).filter(|_| self.chaos.is_none());
        match &mut config.chaos {
            Some(chaos) => chaos.families = of_run.map_or(self.families, |chaos| chaos.families),
            None if self.families == Families::default() => {}
            None => return Err(Error::invalid("families of faults are added to chaos, so chaos must be on")),
        }
        if self.is_replicated || run.is_some_and(|run| run.is_replicated) {
            config.replicate_by_default();
        }
        // The clusters of a run share its seed, but a client must be able to tell them apart.
        if let Some(run) = run.filter(|_| self.seed.is_none() && self.chaos.is_none()) {
            config.cluster_id = Rng::new(seed.wrapping_add(run.ordinal), "joined cluster id").uuid();
        }
        config.cluster_id = self.cluster_id.unwrap_or(config.cluster_id);
        Ok(config)
    }

    fn settings(&self, run: Option<&Welcome>) -> Result<Settings, Error> {
        let wanted = self.kafka_version.or(run.and_then(|run| run.kafka_version));
        let stored = self.data_dir.as_deref().map(|path| DataDir::release(path, wanted)).transpose()?;
        let new = wanted.unwrap_or_default();
        let (first, running) = stored.flatten().unwrap_or((new, [new].into()));
        let mut settings = Settings::new(first, self.brokers);
        run.iter()
            .flat_map(|run| &run.settings)
            .try_for_each(|(key, value)| settings.set(key, value).map(drop))
            .map_err(Error::invalid)?;
        let mut ignored = match &self.config_file {
            Some(path) => apply_file(&mut settings, path)
                .map_err(|error| Error::invalid(format!("{}: {error}", path.display())))?,
            None => Vec::new(),
        };
        for (key, value) in &self.configs {
            if settings.set(key, value.reveal()).map_err(Error::invalid)? != SettingEffect::Applied {
                ignored.push(key.trim().into());
            }
        }
        self.security.apply(&mut settings)?;
        // After an upgrade, what counts is what the brokers' present releases make of the settings.
        for name in running.into_iter().flat_map(|release| settings.read_by(release).unused()) {
            if !ignored.contains(&name) {
                ignored.push(name);
            }
        }
        if !ignored.is_empty() {
            tracing::warn!("these settings mean nothing here and are ignored: {}", ignored.join(", "));
        }
        Ok(settings)
    }

    fn prepare(&self, cluster: &Cluster) -> Result<(), Error> {
        if let Err(error) = cluster.settle() {
            if cluster.hub.lock().world()?.unsettled().is_some() {
                return Err(error);
            }
            // A stored partition that cannot get a leader needs a running cluster to be given one.
            tracing::warn!("{error}");
        }
        if let Some(reason) = cluster.hub.lock().world()?.halted().next() {
            return Err(Error::invalid(reason));
        }
        let stored = cluster.hub.lock().world()?.image().clone();
        for topic in self.topics.iter().filter(|topic| stored.topic_named(&topic.name).is_none()) {
            let created = cluster.command(Command::CreateTopic(topic.clone()));
            created
                .map_err(|error| Error::invalid(format!("cannot create topic {}: {error}", topic.name)))?;
        }
        Ok(())
    }
}

/// Returns the names of the settings that have no effect.
fn apply_file(settings: &mut Settings, path: &Path) -> Result<Vec<String>, Box<dyn std::error::Error>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_PROPERTIES_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(settings.set_properties(&bytes)?)
}
