//! The handle through which a test owns a cluster.

mod builder;
mod client_settings;
mod commands;
mod inspect;
mod security;

use mootlog_base::TopicPartition;
use mootlog_report::timeline::Picture;
use mootlog_report::verdict::Report;
use mootlog_world::{ClusterState, Command, CommandReply, PartitionInfo, WorldConfig};

pub use builder::ClusterBuilder;

use crate::join::{Membership, Verdict};
use crate::server::{Server, SharedHub};
use crate::{Error, ErrorKind};

/// A running cluster. It stops when it is dropped.
///
/// It has a thread of its own, so it works from a plain `#[test]` and from any async runtime, and many can run
/// in one process. A method that may wait has an `_async` twin; each wait has a deadline, whose error names
/// what is pending.
///
/// In a process that `mootlog run` started, it joins that run: it takes the run's chaos, and hands back its verdict.
#[derive(Debug)]
pub struct Cluster {
    hub: SharedHub,
    bootstrap: String,
    listening: Vec<(String, String)>,
    seed: u64,
    clients: Option<client_settings::ClientSettings>,
    server: Option<Server>,
    /// The `mootlog run` that it has joined, which gets its verdict when it stops.
    run: Option<Membership>,
}

impl Cluster {
    /// Describes a cluster to start.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// The brokers' addresses with commas between them, for a client's `bootstrap.servers`.
    ///
    /// They are those of the start. See [`addresses`](Self::addresses) for a cluster that has changed.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// The [`bootstrap`](Self::bootstrap) list as it would be now, after brokers were added, moved or removed.
    pub fn addresses(&self) -> Result<String, Error> {
        Ok(bootstrap_of(self.hub.lock().world()?.config()))
    }

    /// Each listener's name, with the addresses that the brokers have bound, in the form of
    /// [`bootstrap`](Self::bootstrap). They are a proxy's targets when the brokers advertise other addresses.
    pub fn listeners(&self) -> impl Iterator<Item = (&str, &str)> {
        self.listening.iter().map(|(name, addresses)| (name.as_str(), addresses.as_str()))
    }

    /// The seed from which its ids and placements are drawn.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Describes every node, partition and replica.
    pub fn state(&self) -> Result<ClusterState, Error> {
        Ok(self.hub.lock().world()?.state())
    }

    /// Describes one partition and its replicas.
    pub fn partition(&self, topic: &str, index: i32) -> Result<PartitionInfo, Error> {
        Ok(self.hub.lock().world()?.partition(&TopicPartition::new(topic, index))?)
    }

    /// Carries out any command, and returns when it is done.
    ///
    /// ```
    /// let cluster = mootlog::Cluster::builder().start()?;
    /// cluster.command("create-topic orders replicas=1,2".parse()?)?;
    /// # Ok::<(), mootlog::Error>(())
    /// ```
    pub fn command(&self, command: Command) -> Result<CommandReply, Error> {
        wait(self.command_async(command))
    }

    /// [`command`](Self::command), without blocking the thread.
    pub async fn command_async(&self, command: Command) -> Result<CommandReply, Error> {
        let outcome = self.hub.lock().command(command);
        outcome.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Failed, "the cluster has stopped")))
    }

    /// Says that the run has started, so that its recording may replace an earlier one.
    #[doc(hidden)]
    pub fn begin_recording(&self) -> Result<(), Error> {
        self.hub.lock().recording.begin()
    }

    /// Ends the [recording](ClusterBuilder::record), if there is one, and says whether all of it was written.
    ///
    /// Dropping the cluster ends it too.
    pub fn end_recording(&self) -> Result<(), Error> {
        self.hub.lock().end_recording()
    }

    /// What the command line's timeline page draws.
    #[doc(hidden)]
    pub fn timeline(&self) -> Result<(Picture, Report), Error> {
        let hub = self.hub.lock();
        let world = hub.world()?;
        Ok((world.timeline().expect("every cluster keeps a timeline"), world.verdict()))
    }

    /// The verdict once the faults have had their consequences and been repaired.
    pub(crate) fn final_report(&self) -> Verdict {
        self.repair();
        self.hub.lock().world().map(|world| world.whole_verdict()).map_err(|error| error.to_string())
    }

    /// The same since the last reset. Unlike after `report`, a run still counts its findings after the next reset.
    #[cfg(feature = "cli")]
    pub(crate) fn report_after_repair(&self) -> Result<Report, Error> {
        self.repair();
        Ok(self.hub.lock().world()?.verdict())
    }

    fn repair(&self) {
        // A cluster that has been left without a controller cannot settle until it is repaired. If it does not
        // settle after that either, the report says so.
        _ = self.settle();
        _ = self.recover();
    }

    #[cfg(feature = "cli")]
    pub(crate) fn membership(&mut self) -> Option<&mut Membership> {
        self.run.as_mut()
    }

    #[cfg(feature = "cli")]
    pub(crate) fn chaos(&self) -> Result<Option<mootlog_world::ChaosConfig>, Error> {
        Ok(self.hub.lock().world()?.config().chaos)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn first_release(&self) -> Result<crate::Release, Error> {
        Ok(self.hub.lock().world()?.config().settings.release())
    }

    #[cfg(feature = "cli")]
    pub(crate) fn attach_app(&self, handler: impl Fn(mootlog_world::AppAction) + Send + 'static) {
        self.hub.lock().app = Some(crate::server::AppHandler(Box::new(handler)));
    }

    /// Resolves if the cluster fails because one of mootlog's own invariants broke, and otherwise never.
    pub async fn failure(&self) -> Error {
        let mut watch = self.hub.lock().failure.subscribe();
        loop {
            if let Some(error) = watch.borrow_and_update().clone() {
                return error;
            }
            _ = watch.changed().await;
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.run.take().into_iter().for_each(|run| run.hand_back(&self.final_report()));
        drop(self.server.take());
        self.hub.lock().close();
    }
}

fn bootstrap_of(config: &WorldConfig) -> String {
    let addresses =
        config.broker_ids().filter_map(|id| config.endpoints_of(id).next().map(ToString::to_string));
    Vec::from_iter(addresses).join(",")
}

/// Blocks on `future`. Inside a tokio task, that runtime's budget must not hold it up.
fn wait<T>(future: impl Future<Output = T>) -> T {
    pollster::block_on(tokio::task::coop::unconstrained(future))
}
