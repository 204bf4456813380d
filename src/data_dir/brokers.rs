//! The folders of brokers that are added and removed. The marker says which brokers there are.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use mootlog_base::NodeId;
use mootlog_storage::Disk;
use mootlog_world::{FIRST_CONTROLLER, WorldConfig};

use super::marker::{MARKER, Marker};
use super::{DataDir, Refusal, folder_of, identity, replace};
use crate::file_disk::IDENTITY;
use crate::{Error, FileDisk};

impl DataDir {
    /// Gives `config` the brokers that the folder was left with. [`DataDir::open`] reports a folder that is damaged.
    pub(crate) fn recall_brokers(path: &Path, config: &mut WorldConfig) {
        Marker::read(path)
            .ok()
            .and_then(|it| it.broker_ids)
            .into_iter()
            .for_each(|ids| config.set_brokers(ids));
    }

    /// Makes an empty folder for a new broker.
    pub(crate) fn add_broker(&mut self, broker: NodeId) -> Result<Arc<dyn Disk>, Error> {
        let mut add = || -> Result<Arc<dyn Disk>, Refusal> {
            self.set_aside(broker)?;
            let disk = Arc::new(FileDisk::new(self.path.join(folder_of(broker)))?);
            disk.replace_file(IDENTITY, identity(self.marker.cluster_id, broker).into())?;
            self.store_brokers(|ids| _ = ids.insert(broker))?;
            self.disks.insert(broker, disk.clone());
            Ok(disk)
        };
        add().map_err(|why| {
            Error::invalid(format!("cannot add broker {broker} to {}: {why}", self.path.display()))
        })
    }

    /// Deletes the folder of a broker whose replicas have all moved to others.
    pub(crate) fn remove_broker(&mut self, broker: NodeId) -> Result<(), Error> {
        let mut remove = || -> Result<(), Refusal> {
            self.disks.remove(&broker);
            self.store_brokers(|ids| _ = ids.remove(&broker))?;
            let folder = self.path.join(folder_of(broker));
            // A log that the broker once set aside is the user's to remove.
            let is_stray = |entry: fs::DirEntry| entry.file_name().to_string_lossy().ends_with("-stray");
            if fs::read_dir(&folder)?.flatten().any(is_stray) {
                return self.set_aside(broker);
            }
            Ok(fs::remove_dir_all(folder)?)
        };
        remove().map_err(|why| {
            Error::invalid(format!("cannot remove broker {broker} from {}: {why}", self.path.display()))
        })
    }

    fn store_brokers(
        &mut self,
        change: impl FnOnce(&mut std::collections::BTreeSet<NodeId>),
    ) -> Result<(), Refusal> {
        let mut ids = self.disks.keys().copied().filter(|id| *id < FIRST_CONTROLLER).collect();
        change(&mut ids);
        self.marker.broker_ids = Some(ids);
        replace(&self.path, MARKER, &self.marker.render())
    }

    /// Renames the folder of a broker that is not part of the cluster, if there is one.
    fn set_aside(&self, broker: NodeId) -> Result<(), Refusal> {
        let folder = self.path.join(folder_of(broker));
        let mut names = (1..).map(|number| folder.with_extension(format!("removed-{number}")));
        if let Some(name) = names.find(|name| !name.exists()).filter(|_| folder.exists()) {
            fs::rename(&folder, &name)?;
            tracing::warn!("what {} held is now in {}", folder.display(), name.display());
        }
        Ok(())
    }
}
