//! The folder of `--data-dir`: whose it is, and who may use it.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mootlog_base::{NodeId, Rng, Uuid};
use mootlog_protocol::settings::{MAX_PROPERTIES_BYTES, parse_properties};
use mootlog_storage::Disk;
use mootlog_world::{FIRST_CONTROLLER, WorldConfig};

use crate::{Error, FileDisk};

const FORMAT_VERSION: u64 = 1;
const MARKER: &str = "mootlog.properties";
const NEXT_MARKER: &str = "mootlog.properties.tmp";
const LOCK: &str = ".lock";

/// A data directory that this process has to itself until the value is dropped.
#[derive(Debug)]
pub(crate) struct DataDir {
    path: PathBuf,
    cluster_id: Uuid,
    _lock: File,
}

/// What the marker file says.
struct Marker {
    cluster_id: Uuid,
    brokers: usize,
    controllers: usize,
    starts: u64,
}

impl DataDir {
    /// Claims `path`, and gives `config` the cluster id that is stored there. A folder that is refused is untouched.
    pub(crate) fn open(path: &Path, config: &mut WorldConfig) -> Result<Self, Error> {
        Self::claim(path, config)
            .map_err(|reason| Error::invalid(format!("cannot use {}: {reason}", path.display())))
    }

    fn claim(path: &Path, config: &mut WorldConfig) -> Result<Self, Box<dyn std::error::Error>> {
        inspect(path, config)?;
        fs::create_dir_all(path)?;
        let lock = File::options().create(true).append(true).open(path.join(LOCK))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => "another mootlog is using it".into(),
            TryLockError::Error(error) => error.to_string(),
        })?;
        // Until the lock was held, another server could have written the marker.
        let mut marker = inspect(path, config)?;
        marker.starts = marker.starts.wrapping_add(1);
        marker.write(path)?;
        config.cluster_id = marker.cluster_id;
        // The same seed would draw the topic ids and incarnations of the last start again.
        config.seed = Rng::new(config.seed, &format!("start {}", marker.starts)).next_u64();
        Ok(Self { path: path.into(), cluster_id: marker.cluster_id, _lock: lock })
    }

    /// One node's folder.
    pub(crate) fn disk(&self, node: NodeId) -> Result<Arc<dyn Disk>, Error> {
        let kind = if node >= FIRST_CONTROLLER { "controller" } else { "broker" };
        let path = self.path.join(format!("{kind}-{node}"));
        let unusable = |error| Error::invalid(format!("cannot use {}: {error}", path.display()));
        let disk = FileDisk::new(&path).map_err(unusable)?;
        if disk.find("meta.properties").map_err(unusable)?.is_none() {
            let identity = format!("version=1\ncluster.id={}\nnode.id={node}\n", self.cluster_id);
            disk.replace_file("meta.properties", identity.into()).map_err(unusable)?;
        }
        Ok(Arc::new(disk))
    }
}

/// Whether `folder` is a data directory, in use or not.
pub(crate) fn is_one(folder: &Path) -> bool {
    folder.join(MARKER).exists()
}

/// The marker of a folder that can hold this cluster; a new one if the folder is empty or missing.
fn inspect(path: &Path, config: &WorldConfig) -> Result<Marker, Box<dyn std::error::Error>> {
    let (brokers, controllers) = (config.settings.brokers(), config.controllers);
    if !path.join(MARKER).exists() {
        for entry in if path.exists() { Some(fs::read_dir(path)?) } else { None }.into_iter().flatten() {
            let name = entry?.file_name();
            if ![LOCK, NEXT_MARKER, "lost+found"].iter().any(|harmless| name == *harmless) {
                return Err(format!(
                    "it holds {name:?} and no {MARKER}, so it is not mootlog's; name an empty folder"
                )
                .into());
            }
        }
        return Ok(Marker { cluster_id: config.cluster_id, brokers, controllers, starts: 0 });
    }
    let marker = Marker::read(path)?;
    for (what, held, wanted) in
        [("brokers", marker.brokers, brokers), ("controllers", marker.controllers, controllers)]
    {
        if held != wanted {
            return Err(format!("it holds a cluster of {held} {what}, not {wanted}").into());
        }
    }
    // To a cluster without metadata every log is a stray.
    let has = |file: String| path.join(file).exists();
    if let Some(id) = config.controller_ids().find(|id| !has(format!("controller-{id}/__cluster_metadata-0")))
        && config.broker_ids().any(|id| holds_a_folder(&path.join(format!("broker-{id}"))))
    {
        return Err(format!(
            "the log of controller-{id} is missing, and starting would delete the brokers' records"
        )
        .into());
    }
    Ok(marker)
}

fn holds_a_folder(path: &Path) -> bool {
    fs::read_dir(path).into_iter().flatten().flatten().any(|entry| entry.path().is_dir())
}

impl Marker {
    fn read(folder: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let mut bytes = Vec::new();
        File::open(folder.join(MARKER))?.take(MAX_PROPERTIES_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        let properties = parse_properties(&bytes).map_err(|error| format!("{MARKER}: {error}"))?;
        let text = |name: &str| properties.iter().find(|it| it.name == name).map_or("", |it| it.value.trim());
        let damaged = |name: &str| format!("{MARKER} has no valid {name}");
        let number = |name: &str| text(name).parse::<u64>().map_err(|_| damaged(name));
        let version = number("version")?;
        if version > FORMAT_VERSION {
            return Err(format!(
                "its format is version {version}, and this mootlog reads up to {FORMAT_VERSION}"
            )
            .into());
        }
        Ok(Self {
            cluster_id: text("cluster.id").parse().map_err(|_| damaged("cluster.id"))?,
            brokers: number("brokers")?.try_into()?,
            controllers: number("controllers")?.try_into()?,
            starts: number("starts")?,
        })
    }

    fn write(&self, folder: &Path) -> std::io::Result<()> {
        let Self { cluster_id, brokers, controllers, starts } = self;
        let mut file = File::create(folder.join(NEXT_MARKER))?;
        writeln!(file, "version={FORMAT_VERSION}\ncluster.id={cluster_id}")?;
        writeln!(file, "brokers={brokers}\ncontrollers={controllers}\nstarts={starts}")?;
        file.sync_all()?;
        fs::rename(folder.join(NEXT_MARKER), folder.join(MARKER))
    }
}
