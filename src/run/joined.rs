//! The clusters that join a run, because the program started them. [`crate::join`] describes the exchange.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, Seek};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::time::Duration;

use mootlog_world::recording::Playback;
use mootlog_world::{ChaosConfig, Command, CommandId, Input, Judging, World};
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::summary::ClusterVerdict;
use crate::join::{Membership, Started, Welcome, line};

const MAX_SECRET_BYTES: u64 = 256;
const MAX_MESSAGE_BYTES: u64 = 256 << 20;
const SECRET_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a cluster that has outlived the program's processes may still send its verdict.
const GRACE: Duration = Duration::from_secs(1);

/// Lets clusters join, and collects their verdicts.
#[derive(Debug)]
pub(super) struct Joined {
    /// The value for [`crate::join::VARIABLE`].
    pub(super) invitation: String,
    is_over: watch::Sender<bool>,
    verdicts: JoinHandle<Vec<ClusterVerdict>>,
}

/// What the clusters that join are told.
#[derive(Debug)]
pub(super) struct Terms {
    pub(super) chaos: Option<ChaosConfig>,
    pub(super) kafka_version: Option<crate::Release>,
    pub(super) settings: Vec<(String, String)>,
    pub(super) is_replicated: bool,
    /// Each with the ordinal of its cluster, or none if it is for all.
    pub(super) commands: Vec<(Option<u64>, Command)>,
    pub(super) judging: Judging,
}

#[derive(Debug)]
struct Host {
    secret: String,
    terms: Terms,
    last_ordinal: AtomicU64,
    /// The greatest [`ClusterVerdict::interest`] so far.
    most_interest: AtomicU8,
    is_over: watch::Receiver<bool>,
}

impl Joined {
    pub(super) async fn listen(terms: Terms) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        // The standard hasher is keyed from the system's source of randomness.
        let secret = [0, 1].map(|half| format!("{:016x}", RandomState::new().hash_one(half))).concat();
        let (invitation, is_over) =
            (format!("{}/{secret}", listener.local_addr()?), watch::Sender::new(false));
        let host = Host {
            secret,
            terms,
            last_ordinal: 0.into(),
            most_interest: 0.into(),
            is_over: is_over.subscribe(),
        };
        Ok(Self { invitation, is_over, verdicts: tokio::spawn(Arc::new(host).accept(listener)) })
    }

    /// Every joined cluster's verdict, by ordinal. Call it when the program's processes have ended.
    pub(super) async fn verdicts(self) -> Vec<ClusterVerdict> {
        self.is_over.send_replace(true);
        self.verdicts.await.expect("collecting verdicts does not panic")
    }
}

impl Host {
    async fn accept(self: Arc<Self>, listener: TcpListener) -> Vec<ClusterVerdict> {
        let mut members = JoinSet::new();
        loop {
            tokio::select! {
                () = self.run_is_over() => break,
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => _ = members.spawn(self.clone().serve(stream)),
                    Err(_) => sleep(Duration::from_millis(100)).await,
                },
            }
        }
        drop(listener);
        let mut verdicts = Vec::from_iter(members.join_all().await.into_iter().flatten());
        verdicts.sort_by_key(|verdict| verdict.ordinal);
        verdicts
    }

    async fn run_is_over(&self) {
        _ = self.is_over.clone().wait_for(|is_over| *is_over).await;
    }

    /// None if no cluster started.
    async fn serve(self: Arc<Self>, stream: TcpStream) -> Option<ClusterVerdict> {
        let mut stream = tokio::io::BufReader::new(stream);
        let secret = timeout(SECRET_TIMEOUT, self.read::<String>(&mut stream, MAX_SECRET_BYTES));
        secret.await.ok()?.filter(|secret| *secret == self.secret)?;
        // If this run is itself under another, that one must learn of the cluster too.
        let outer = spawn_blocking(Membership::join).await.ok()?.ok()?;
        let ordinal = self.last_ordinal.fetch_add(1, Ordering::Relaxed) + 1;
        let (journal, path) =
            NamedTempFile::with_prefix("mootlog-").ok().map(NamedTempFile::into_parts).unzip();
        let Terms { chaos, kafka_version, settings, is_replicated, commands, judging } = &self.terms;
        let commands = commands
            .iter()
            .filter(|(aim, _)| aim.is_none_or(|aim| aim == ordinal))
            .map(|(_, it)| it.clone())
            .collect();
        let welcome = Welcome {
            ordinal,
            chaos: *chaos,
            kafka_version: *kafka_version,
            is_replicated: *is_replicated,
            settings: settings.clone(),
            commands,
            journal: path.as_deref().map(Into::into),
            is_strict: judging.strict,
            allowed: judging.allowed.clone(),
        };
        stream.write_all(&line(&welcome)).await.ok()?;
        let journal = journal.map(Arc::new);
        let started: Started = self.read(&mut stream, MAX_MESSAGE_BYTES).await?;
        outer.iter().for_each(|outer| _ = outer.started(&started));
        let verdict = match self.read(&mut stream, MAX_MESSAGE_BYTES).await {
            Some(verdict) => verdict,
            None => {
                let journal = journal.clone();
                let replayed = spawn_blocking(move || replay(journal.as_deref(), World::whole_verdict)).await;
                replayed.unwrap_or_else(|error| Err(error.to_string()))
            }
        };
        outer.into_iter().for_each(|outer| outer.hand_back(&verdict));
        let cluster = ClusterVerdict::new(ordinal, started, verdict);
        // Only one cluster gets the timeline page, so the others' journals can go.
        let is_candidate =
            self.most_interest.fetch_max(cluster.interest(), Ordering::Relaxed) < cluster.interest();
        Some(ClusterVerdict { journal: journal.filter(|_| is_candidate), ..cluster })
    }

    async fn read<T: DeserializeOwned>(
        &self,
        from: &mut tokio::io::BufReader<TcpStream>,
        most: u64,
    ) -> Option<T> {
        let (mut limited, mut text) = (from.take(most), String::new());
        tokio::select! {
            biased;
            _ = limited.read_line(&mut text) => serde_json::from_str(&text).ok(),
            () = async { self.run_is_over().await; sleep(GRACE).await } => None,
        }
    }
}

/// Repeats a cluster from its inputs, and looks at what became of it.
pub(super) fn replay<T>(journal: Option<&File>, look: impl FnOnce(&World) -> T) -> Result<T, String> {
    let journal = journal.filter(|file| file.metadata().is_ok_and(|it| it.len() > 0));
    let mut journal = journal.ok_or(
        "it ended without handing one back, and had a data directory or too much traffic to be repeated; \
         stop it with SIGTERM, or drop its `Cluster`",
    )?;
    let failed = |error| format!("it ended without handing one back, and could not be repeated: {error}");
    journal.rewind().map_err(|error| failed(error.into()))?;
    let mut playback = Playback::open(BufReader::new(journal)).map_err(failed)?;
    playback.world().keep_timeline();
    playback.play().map_err(failed)?;
    // These are the steps of `Cluster::final_report`.
    let world = playback.world();
    carry_out(world, Command::Settle);
    world.repairs().into_iter().chain([Command::Settle]).for_each(|command| carry_out(world, command));
    Ok(look(world))
}

fn carry_out(world: &mut World, command: Command) {
    world.input(Input::Command(CommandId(0), command));
    while world.step().is_some() {
        while world.poll_output().is_some() {}
    }
}
