//! Whether the cluster can start on a data directory without losing records. Checking writes nothing.
//!
//! A broker that starts with a short log may be elected, and the other replicas would then cut theirs to match. A
//! controller that starts with a short log disowns topics. So the nodes' files are compared before any node starts:
//! with the manifest if there is one, and with each other in any case.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mootlog_base::{NodeId, Offset, TopicId, TopicPartition};
use mootlog_metadata::PartitionState;
use mootlog_metadata::kraft::{FOLDER, LogFile};
use mootlog_metadata::quorum::StoredLog;
use mootlog_storage::{Disk, DiskError, Inspection, MemoryDisk, SoundLog};
use mootlog_world::{FIRST_CONTROLLER, StoredReleases, WorldConfig};

use super::manifest::Manifest;
use super::{Refusal, folder_of};
use crate::FileDisk;

/// What must be done to the brokers' folders before they start.
#[derive(Default)]
pub(super) struct Repairs {
    root: PathBuf,
    stale_indexes: BTreeMap<NodeId, Vec<String>>,
    /// For each broker, the logs that it lacks, and a broker that has each.
    copies: BTreeMap<NodeId, Vec<(TopicPartition, NodeId)>>,
}

struct Check<'a> {
    config: &'a WorldConfig,
    /// The log of the controller that got furthest, and that controller.
    metadata: StoredLog,
    controller: NodeId,
    brokers: BTreeMap<NodeId, Inspection>,
    /// If there is no manifest to say what they held, the brokers whose folder is missing or has no file at all.
    blank: BTreeSet<NodeId>,
    /// If there is a manifest, the folders of logs that it lists and that are gone, such as `broker-1/orders-0`.
    vanished: Option<BTreeSet<String>>,
    repairs: Repairs,
}

/// Checks the directory at `root`, which holds the files `found`. `stored` is the manifest of a clean stop.
pub(super) fn run(
    root: &Path,
    config: &WorldConfig,
    stored: Option<&Manifest>,
    found: &Manifest,
) -> Result<Repairs, Refusal> {
    let (mut brokers, mut blank) = (BTreeMap::new(), BTreeSet::new());
    for id in config.broker_ids() {
        let disk = open(root, id)?;
        if stored.is_none() && disk.list("")?.is_empty() {
            blank.insert(id);
        }
        brokers.insert(id, Inspection::new(disk)?);
    }
    let has_run =
        stored.is_some() || brokers.values().any(|it| it.clean_shutdown.is_some() || !it.logs.is_empty());
    let Some((controller, metadata, torn)) = read_metadata(root, config, has_run)? else {
        return Ok(Repairs::default());
    };
    let vanished = stored.map(|stored| compare(root, stored, found)).transpose()?;
    let repairs = Repairs { root: root.into(), ..Repairs::default() };
    let mut check = Check { config, metadata, controller, brokers, blank, vanished, repairs };
    if let Some(path) =
        torn.filter(|_| stored.is_some() || check.brokers.keys().any(|id| check.stopped_last(*id)))
    {
        return Err(restore(format!("{path} ends in a damaged batch, though the cluster stopped cleanly")));
    }
    check.brokers.keys().try_for_each(|id| check.metadata_knows(*id))?;
    let image = check.metadata.image.clone();
    for topic in image.topics() {
        for (id, state) in topic.partitions() {
            check.partition(&TopicPartition::new(topic.name().clone(), id.index), id.topic, state)?;
        }
    }
    Ok(check.repairs)
}

/// A node's disk. One that is missing reads as empty, and is not created.
fn open(root: &Path, node: NodeId) -> Result<Arc<dyn Disk>, DiskError> {
    let path = root.join(folder_of(node));
    Ok(if path.exists() { Arc::new(FileDisk::new(path)?) } else { Arc::new(MemoryDisk::new()) })
}

fn restore(damage: String) -> Refusal {
    format!("{damage}. Nothing was changed; restore it from a copy").into()
}

fn restore_or_move(damage: String, folder: &str) -> Refusal {
    format!("{}, or move {folder} away if another replica has its records", restore(damage)).into()
}

/// The controller with the newest log, that log, and the path of any controller's segment that is torn.
///
/// `None` if the first start ended before any controller had written a record.
fn read_metadata(
    root: &Path,
    config: &WorldConfig,
    has_run: bool,
) -> Result<Option<(NodeId, StoredLog, Option<String>)>, Refusal> {
    let (voters, mut logs, mut missing) = (Vec::from_iter(config.controller_ids()), Vec::new(), None);
    for id in &voters {
        let log = StoredLog::read(&*open(root, *id)?, &voters);
        match log.map_err(|error| restore(format!("in {}, {error}", folder_of(*id))))? {
            Some(log) => logs.push((*id, log)),
            None => missing = Some(*id),
        }
    }
    // A voter that has forgotten its log could elect another with a short one.
    if let Some(id) = missing
        && (has_run || logs.iter().any(|(_, log)| log.image.end_offset() > Offset::ZERO))
    {
        return Err(restore(format!("the log of {} is missing", folder_of(id))));
    }
    let torn = logs
        .iter()
        .find(|(_, log)| log.is_torn)
        .map(|(id, log)| format!("{}/{}", folder_of(*id), log.segment));
    let newest = logs.into_iter().max_by_key(|(_, log)| (log.last_term, log.image.end_offset()));
    Ok(newest.map(|(id, log)| (id, log, torn)))
}

/// Refuses a small file that was altered, and a segment or a metadata snapshot that has lost bytes.
///
/// Returns the brokers' logs that are gone altogether.
fn compare(root: &Path, stored: &Manifest, found: &Manifest) -> Result<BTreeSet<String>, Refusal> {
    let is_set_aside = |path: &str| path.split('/').nth(1).is_some_and(|log| log.ends_with("-stray"));
    if let Some(path) = stored.alterations(found).find(|path| !is_set_aside(path)) {
        let is_optional = path.ends_with("-checkpoint") || path.ends_with("/added-time");
        let other_remedy = if is_optional { ", or remove it" } else { "" };
        return Err(
            format!("{}{other_remedy}", restore(format!("{path} is not as the cluster left it"))).into()
        );
    }
    let mut vanished = BTreeSet::new();
    for (path, loss) in stored.losses(found) {
        // Without it the brokers would start as the release that the cluster began as.
        if path.split_once('/') == Some((&folder_of(FIRST_CONTROLLER), StoredReleases::FILE)) {
            return Err(restore(format!("{path} {loss}")));
        }
        let [node, log, file] = path.split('/').collect::<Vec<_>>()[..] else { continue };
        // Every other file can be rebuilt or done without, and a log that was set aside is the user's to remove.
        if LogFile::classify(file).is_none() || log.parse::<TopicPartition>().is_err() {
            continue;
        }
        let folder = format!("{node}/{log}");
        if log == FOLDER {
            return Err(restore(format!("{path} {loss}")));
        } else if root.join(&folder).read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(restore_or_move(format!("{path} {loss}"), &folder));
        }
        vanished.insert(folder);
    }
    Ok(vanished)
}

impl Check<'_> {
    /// Whether this broker stopped cleanly together with the controllers. One that stops alone is fenced first.
    fn stopped_last(&self, id: NodeId) -> bool {
        let registration = self.metadata.image.broker(id).filter(|it| it.is_active());
        registration.is_some_and(|it| Some(it.epoch) == self.brokers[&id].clean_shutdown)
    }

    fn short_metadata(&self, evidence: String) -> Refusal {
        restore(format!(
            "{}/{} has lost its end: {evidence}",
            folder_of(self.controller),
            self.metadata.segment
        ))
    }

    /// Refuses a metadata log that lacks what this broker has learnt from it.
    fn metadata_knows(&self, id: NodeId) -> Result<(), Refusal> {
        let (StoredLog { image, removed, has_snapshot, .. }, broker) = (&self.metadata, &self.brokers[&id]);
        // A broker's epoch is the offset of its registration.
        if broker.clean_shutdown.is_some_and(|epoch| epoch.0 >= image.end_offset().0)
            || !broker.logs.is_empty() && image.brokers().next().is_none()
        {
            return Err(self.short_metadata(format!("it lacks the registration of broker {id}")));
        }
        // The manifest has shown the log to be whole. After a crash, what its torn tail created is set aside.
        let is_decidable = broker.clean_shutdown.is_some() && (!has_snapshot || self.stopped_last(id));
        if self.vanished.is_some() || !is_decidable {
            return Ok(());
        }
        for (name, topic_id) in broker.logs.iter().filter_map(|(name, id)| Some((name, (*id)?))) {
            let state = image.topic(topic_id).and_then(|topic| topic.partition(name.index));
            let is_explained = state.is_some_and(|state| state.replicas.contains(&id))
                || removed.get(&(id, name.clone())).is_some_and(|ids| ids.contains(&topic_id));
            if !is_explained && broker.checkpointed_end(name) > Offset::ZERO {
                return Err(self.short_metadata(format!("it lacks {name}, which broker {id} stored")));
            }
        }
        Ok(())
    }

    /// Checks each replica of a partition, and plans a copy for each that has lost records which another holds.
    fn partition(
        &mut self,
        name: &TopicPartition,
        topic_id: TopicId,
        state: &PartitionState,
    ) -> Result<(), Refusal> {
        let mut logs = BTreeMap::new();
        for id in state.replicas.iter().filter(|id| self.brokers.contains_key(id)) {
            let Some(log) = self.replica(*id, name, topic_id)? else { continue };
            if log.last_epoch.is_some_and(|epoch| epoch > state.leader_epoch) {
                return Err(self
                    .short_metadata(format!("broker {id} has records of {name} from a later leader epoch")));
            }
            self.repairs.stale_indexes.entry(*id).or_default().extend(log.stale_indexes.clone());
            logs.insert(*id, log);
        }
        let may_lead =
            |id: &NodeId| [&state.isr, &state.elr, &state.last_known_elr].iter().any(|it| it.contains(id));
        let best =
            logs.iter().filter(|(id, _)| may_lead(id)).max_by_key(|(_, log)| (log.last_epoch, log.end));
        for (id, log) in &logs {
            let needed_end = self.end_of_missing_log(*id, name);
            let loss = log.lost_end.clone().or_else(|| self.loss_of_synced_records(*id, name, log, state));
            let source = best.filter(|(_, best)| best.end > log.end && Some(best.end) >= needed_end);
            if let Some((source, _)) = source {
                // A follower that is merely behind catches up by itself.
                let has_lost = log.end == Offset::ZERO
                    || log.is_torn
                    || loss.is_some()
                    || log.end < self.brokers[source].checkpointed_end(name);
                if has_lost && may_lead(id) {
                    self.repairs.copies.entry(*id).or_default().push((name.clone(), *source));
                }
            } else if let Some(loss) = loss {
                return Err(restore(format!(
                    "{}/{loss}, and no other replica has more records",
                    folder_of(*id)
                )));
            } else if needed_end.is_some() {
                return Err(restore(format!(
                    "{}/{name} is missing, and no other replica has all its records",
                    folder_of(*id)
                )));
            } else if may_lead(id) && logs.keys().filter(|id| may_lead(id)).all(|id| self.blank.contains(id))
            {
                return Err(restore(format!(
                    "{} is missing or empty, and no other broker has {name}",
                    folder_of(*id)
                )));
            }
        }
        Ok(())
    }

    /// Says so if a log ends, between two batches, before the offset up to which it was synced.
    fn loss_of_synced_records(
        &self,
        id: NodeId,
        name: &TopicPartition,
        log: &SoundLog,
        state: &PartitionState,
    ) -> Option<String> {
        // A truncation leaves the checkpoint too high until the next append. A batch of the present epoch shows
        // that there has been one.
        let is_current = log.last_epoch == Some(state.leader_epoch);
        let synced = self.brokers[&id].synced_to(name);
        (is_current && !log.is_torn && log.end < synced)
            .then(|| format!("{name} ends at offset {}, though it was synced up to {synced}", log.end))
    }

    /// If this broker is known to have stored a log that is gone, an offset which that log had reached.
    fn end_of_missing_log(&self, id: NodeId, name: &TopicPartition) -> Option<Offset> {
        let broker = &self.brokers[&id];
        // After a crash, the checkpoints may still describe an earlier log of this name.
        let are_outdated =
            broker.clean_shutdown.is_none() && self.metadata.removed.contains_key(&(id, name.clone()));
        let end = if are_outdated || broker.logs.contains_key(name) {
            Offset::ZERO
        } else {
            broker.checkpointed_end(name)
        };
        let is_in_manifest = self.vanished.iter().any(|it| it.contains(&format!("{}/{name}", folder_of(id))));
        (end > Offset::ZERO || is_in_manifest).then_some(end)
    }

    /// One broker's log of a partition, which is empty if it has no folder. `None` if the folder is another topic's.
    fn replica(
        &self,
        id: NodeId,
        name: &TopicPartition,
        topic_id: TopicId,
    ) -> Result<Option<SoundLog>, Refusal> {
        let Some(stored_id) = self.brokers[&id].logs.get(name) else { return Ok(Some(SoundLog::default())) };
        if stored_id.is_some_and(|stored| stored != topic_id) {
            let was_replaced =
                self.metadata.has_snapshot || self.metadata.removed.contains_key(&(id, name.clone()));
            let damage = format!("{}/{name}/partition.metadata names another topic's id", folder_of(id));
            return if was_replaced { Ok(None) } else { Err(restore(damage)) };
        }
        // A follower copies the gaps that its leader's compaction left.
        let is_compacted =
            self.config.settings.view(id, &self.metadata.image).topic(&name.topic).log_config().compact;
        let compacted_to = self.brokers.values().map(|broker| broker.compacted_to(name)).max();
        let gaps_below = if is_compacted { Offset::MAX } else { compacted_to.unwrap_or_default() };
        let damage = match self.brokers[&id].check(name, gaps_below) {
            // A crash can come between the creation of a folder and that of its first file.
            Ok(log) if stored_id.is_some() || log.end == Offset::ZERO => return Ok(Some(log)),
            Ok(_) => format!("{name}/partition.metadata is missing or damaged"),
            Err(DiskError::Corrupt(damage)) => damage,
            Err(error) => return Err(error.into()),
        };
        Err(restore_or_move(format!("{}/{damage}", folder_of(id)), &format!("{}/{name}", folder_of(id))))
    }
}

impl Repairs {
    pub(super) fn carry_out(self) -> Result<(), DiskError> {
        let mut brokers = BTreeMap::new();
        for (id, stale_indexes) in &self.stale_indexes {
            let broker = Inspection::new(Arc::new(FileDisk::new(self.root.join(folder_of(*id)))?))?;
            broker.remove_indexes(stale_indexes)?;
            brokers.insert(*id, broker);
        }
        for (id, copies) in &self.copies {
            for (name, source) in copies {
                tracing::warn!(
                    "{} lacks records of {name}, so it gets a copy of {}'s log",
                    folder_of(*id),
                    folder_of(*source)
                );
            }
            brokers[id].copy_logs(copies.iter().map(|(name, source)| (name, &brokers[source])))?;
        }
        Ok(())
    }
}
