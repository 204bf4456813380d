//! The folder of `--data-dir`: whose it is, who may use it, and whether it is whole.

mod brokers;
mod check;
mod manifest;
mod marker;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mootlog_base::{NodeId, Rng, Uuid};
use mootlog_protocol::Release;
use mootlog_storage::{CLEAN_SHUTDOWN, Disk};
use mootlog_world::{FIRST_CONTROLLER, StoredReleases, WorldConfig};

use manifest::{MANIFEST, Manifest};
use marker::{MARKER, Marker};

use crate::file_disk::{IDENTITY, create_folder, private_file, sync_folder};
use crate::{Error, FileDisk};

const LOCK: &str = ".lock";
const IN_USE: &str = "another mootlog is using it";

/// Why a folder cannot be used, in one sentence.
type Refusal = Box<dyn std::error::Error>;

/// A data directory that this process has to itself until the value is dropped, which must follow the nodes' stop.
#[derive(Debug)]
pub(crate) struct DataDir {
    path: PathBuf,
    marker: Marker,
    disks: BTreeMap<NodeId, Arc<FileDisk>>,
    _lock: Lock,
}

/// The lock on a data directory.
#[derive(Debug)]
struct Lock(File);

impl DataDir {
    /// Claims `path`, and gives `config` the cluster id that is stored there. A folder that is refused is untouched.
    pub(crate) fn open(path: &Path, config: &mut WorldConfig) -> Result<Self, Error> {
        Self::claim(path, config).map_err(|reason| cannot_use(path, reason))
    }

    /// The release that the cluster in `path` began as, if there is one, and those that its brokers run.
    ///
    /// `wanted` may be that one, so that the same command line works after an upgrade, or the one that all brokers run.
    pub(crate) fn release(
        path: &Path,
        wanted: Option<Release>,
    ) -> Result<Option<(Release, BTreeSet<Release>)>, Error> {
        let read = || -> Result<_, Refusal> {
            let (first, file) = (
                Marker::read(path)?.release,
                path.join(folder_of(FIRST_CONTROLLER)).join(StoredReleases::FILE),
            );
            let stored =
                if file.is_file() { StoredReleases::parse(&fs::read(file)?)? } else { Default::default() };
            let mut running = BTreeSet::from_iter(stored.iter());
            running.extend(running.is_empty().then_some(first));
            let held = Vec::from_iter(running.iter().map(|it| it.name())).join(" and ");
            match wanted.filter(|wanted| running != [*wanted].into()) {
                Some(wanted) if wanted == first => {
                    tracing::warn!("the cluster has been upgraded, and runs Kafka {held}")
                }
                Some(wanted) => {
                    let advice = "start it without naming a release, and use the command upgrade";
                    return Err(format!("it holds a cluster of Kafka {held}, not {wanted}; {advice}").into());
                }
                None => {}
            }
            Ok((first, running))
        };
        path.join(MARKER).exists().then(read).transpose().map_err(|reason| cannot_use(path, reason))
    }

    fn claim(path: &Path, config: &mut WorldConfig) -> Result<Self, Refusal> {
        let lock_path = path.join(LOCK);
        let held = lock_path.exists().then(|| lock(private_file().open(&lock_path)?)).transpose()?;
        let mut marker = Marker::of(path, config)?;
        // Another server has changed the brokers since they were recalled.
        if marker.broker_ids.as_ref().is_some_and(|ids| !ids.iter().copied().eq(config.broker_ids())) {
            return Err(IN_USE.into());
        }
        let nodes = Vec::from_iter(config.broker_ids().chain(config.controller_ids()));
        let unlabelled = nodes_without_identity(path, marker.cluster_id, &nodes)?;
        let found = Manifest::of(path, nodes.iter().copied().map(folder_of))?;
        let stored = Manifest::read(path, marker.starts);
        // A broker that was killed or wiped before the cluster stopped may have lost records, as in a crash.
        let stopped_cleanly = |id| path.join(folder_of(id)).join(CLEAN_SHUTDOWN).exists();
        let is_unchanged = stored.as_ref() == Some(&found) && config.broker_ids().all(stopped_cleanly);
        let needs_check = marker.starts > 0 && !is_unchanged;
        let repairs = needs_check.then(|| check::run(path, config, stored.as_ref(), &found)).transpose()?;

        // Nothing has been written up to here. If another server has started meanwhile, the lock file is not new.
        create_folder(path)?;
        let lock = match held {
            Some(held) => held,
            None => lock(
                private_file()
                    .create_new(true)
                    .open(&lock_path)
                    .map_err(|error| if lock_path.exists() { IN_USE.into() } else { error.to_string() })?,
            )?,
        };
        repairs.map_or(Ok(()), check::Repairs::carry_out)?;
        marker.starts = marker.starts.wrapping_add(1).max(1);
        replace(path, MARKER, &marker.render())?;
        // The new count of starts has made it void already.
        _ = fs::remove_file(path.join(MANIFEST));
        config.cluster_id = marker.cluster_id;
        // The same seed would draw the topic ids and incarnations of the last start again.
        config.seed = Rng::new(config.seed, &format!("start {}", marker.starts)).next_u64();

        let mut disks = BTreeMap::new();
        for node in nodes {
            let disk = FileDisk::new(path.join(folder_of(node)))?;
            if unlabelled.contains(&node) {
                disk.replace_file(IDENTITY, identity(marker.cluster_id, node).into())?;
            }
            disks.insert(node, Arc::new(disk));
        }
        Ok(Self { path: path.into(), marker, disks, _lock: lock })
    }

    /// One node's folder.
    pub(crate) fn disk(&self, node: NodeId) -> Arc<dyn Disk> {
        self.disks[&node].clone()
    }

    fn write_manifest(&self) -> Result<(), Refusal> {
        self.disks.values().try_for_each(|disk| disk.sync_all())?;
        let manifest = Manifest::of(&self.path, self.disks.keys().copied().map(folder_of))?;
        if manifest.total_bytes() != self.disks.values().map(|disk| disk.used_bytes()).sum::<u64>() {
            return Err("its files were changed while the cluster ran".into());
        }
        replace(&self.path, MANIFEST, &manifest.render(self.marker.starts))
    }
}

impl Drop for DataDir {
    fn drop(&mut self) {
        if let Err(error) = self.write_manifest() {
            tracing::warn!("the next start will check all of {}: {error}", self.path.display());
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a process that another thread is starting shares the descriptor for a moment.
        _ = self.0.unlock();
    }
}

/// Whether `folder` is a data directory, in use or not.
pub(crate) fn is_one(folder: &Path) -> bool {
    // A user may well give that name to a settings file.
    folder.join(MARKER).exists()
        && [NodeId(1), FIRST_CONTROLLER].iter().any(|id| folder.join(folder_of(*id)).exists())
}

fn cannot_use(path: &Path, reason: Refusal) -> Error {
    Error::invalid(format!("cannot use {}: {reason}", path.display()))
}

fn folder_of(node: NodeId) -> String {
    format!("{}-{node}", if node >= FIRST_CONTROLLER { "controller" } else { "broker" })
}

fn lock(file: File) -> Result<Lock, Refusal> {
    match file.try_lock() {
        Ok(()) => Ok(Lock(file)),
        Err(TryLockError::WouldBlock) => Err(IN_USE.into()),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

fn identity(cluster_id: Uuid, node: NodeId) -> String {
    format!("version=1\ncluster.id={cluster_id}\nnode.id={node}\n")
}

/// The nodes whose `meta.properties` is missing or cut short. One that names another node or cluster is refused.
fn nodes_without_identity(root: &Path, cluster_id: Uuid, nodes: &[NodeId]) -> Result<Vec<NodeId>, Refusal> {
    let mut without = Vec::new();
    for node in nodes {
        let (name, own) = (format!("{}/{IDENTITY}", folder_of(*node)), identity(cluster_id, *node));
        let path = root.join(&name);
        let stored = if path.is_file() { fs::read(path)? } else { Vec::new() };
        let stored = String::from_utf8_lossy(&stored);
        if own.starts_with(&*stored) && own != stored {
            without.push(*node);
        } else if !own.lines().skip(1).all(|line| stored.lines().any(|found| found.trim() == line)) {
            return Err(format!("{name} does not name node {node} of cluster {cluster_id}").into());
        }
    }
    Ok(without)
}

/// Gives a file at the top of the directory new contents, durably. A crash leaves the old contents or the new.
fn replace(root: &Path, name: &str, contents: &str) -> Result<(), Refusal> {
    let next = root.join(format!("{name}.tmp"));
    let mut file = private_file().create(true).truncate(true).open(&next)?;
    file.write_all(contents.as_bytes())?;
    file.sync_all()?;
    fs::rename(next, root.join(name))?;
    Ok(sync_folder(root)?)
}
