//! Which release each node runs, changing that, and changing the finalised feature levels.

use std::collections::BTreeMap;

use mootlog_base::NodeId;
use mootlog_metadata::quorum::{ControllerRequest, FeatureChange, FeatureUpdate};
use mootlog_metadata::record::SupportedFeature;
use mootlog_protocol::Release;
use mootlog_storage::Disk;

use super::commands::Pending;
use super::machine::{Machine, Process};
use super::{FIRST_CONTROLLER, World};
use crate::{Command, CommandError, CommandId, NodeAction};

/// The release of each broker, as stored from the first upgrade on. Until then all run the one that they began as.
///
/// It is a file on the first controller's disk, since a broker keeps its release when its own disk is wiped.
#[derive(Debug, Default)]
pub struct StoredReleases(BTreeMap<NodeId, Release>);

impl StoredReleases {
    /// The file's name.
    pub const FILE: &str = "releases";
    const FIRST_LINE: &str = "version 1";
    const LAST_LINE: &str = "end";

    /// Reads the file's contents.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = String::from_utf8_lossy(bytes);
        let entry = |line: &&str| {
            let (id, release) = line.split_once(' ')?;
            Some((NodeId(id.parse().ok()?), release.parse().ok()?))
        };
        let entries = match &Vec::from_iter(text.lines())[..] {
            [Self::FIRST_LINE, entries @ .., Self::LAST_LINE] => entries.iter().map(entry).collect(),
            _ => None,
        };
        entries.map(Self).ok_or_else(|| format!("the first controller's file {} is damaged", Self::FILE))
    }

    /// Each broker's release.
    pub fn iter(&self) -> impl Iterator<Item = Release> {
        self.0.values().copied()
    }

    fn load(disk: &dyn Disk) -> Result<Self, String> {
        let file =
            disk.read_file(Self::FILE).map_err(|error| format!("cannot read the releases: {error}"))?;
        file.map_or(Ok(Self::default()), |bytes| Self::parse(&bytes))
    }

    fn render(&self) -> String {
        let entries = String::from_iter(self.0.iter().map(|(id, release)| format!("{id} {release}\n")));
        format!("{}\n{entries}{}\n", Self::FIRST_LINE, Self::LAST_LINE)
    }
}

impl World {
    /// The release of Kafka that a node runs or, if it is down, last ran.
    pub fn release_of(&self, id: NodeId) -> Option<Release> {
        self.machine(id).map(|machine| machine.release)
    }

    /// Whether some broker runs a release before the default, to which a rolling upgrade leads.
    pub fn can_upgrade(&self) -> bool {
        self.broker_machines().any(|machine| machine.release < Release::default())
    }

    fn broker_machines(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| !machine.is_controller())
    }

    /// Takes up the upgrades of an earlier world on the same disks. No node has started yet.
    pub(super) fn load_releases(&mut self) -> Result<(), String> {
        let stored = StoredReleases::load(&*self.machines[FIRST_CONTROLLER].disk)?;
        // A crash while a broker is being added leaves it unlisted. The oldest release has every level in use.
        let oldest = stored.iter().min();
        for id in Vec::from_iter(self.broker_machines().map(|machine| machine.id)) {
            if let Some(release) = stored.0.get(&id).copied().or(oldest) {
                self.check_settings(id, release)?;
                self.machines[id].release = release;
            }
        }
        self.align_controllers();
        Ok(())
    }

    /// Whether an upgrade would change anything, or why the node cannot take it.
    pub(super) fn would_upgrade(&self, node: NodeId, release: Release) -> Result<bool, CommandError> {
        let (machine, supported) = (&self.machines[node], release.supported_features());
        let is_beyond =
            |(name, level): &(&str, i32)| !SupportedFeature::levels_of(&supported, name).contains(level);
        let reason = if machine.is_controller() {
            "is not a broker; the controllers take the oldest release that a broker runs".into()
        } else if let Some((name, level)) = self.image().features().find(is_beyond) {
            format!("cannot go back to Kafka {release}, which lacks {name} {level}")
        } else {
            self.check_settings(node, release).map_err(CommandError::Refused)?;
            return Ok(machine.next_release.unwrap_or(machine.release) != release);
        };
        Err(CommandError::Refused(format!("{} {reason}", machine.name())))
    }

    fn check_settings(&self, node: NodeId, release: Release) -> Result<(), String> {
        let checked = self.config.settings.read_by(release).check();
        checked.map_err(|error| format!("broker {node} cannot run Kafka {release}: {error}"))
    }

    /// A broker that is down stays down.
    pub(super) fn upgrade(&mut self, node: NodeId, release: Release) -> Result<Pending, CommandError> {
        let machine = &mut self.machines[node];
        machine.next_release = Some(release);
        if machine.process.is_none() {
            self.take_next_release(node);
            return Ok(Pending::DONE);
        }
        machine.restarts = true;
        self.act(NodeAction::Stop, node)
    }

    /// Starts a broker that has just stopped for an upgrade.
    pub(super) fn restart(&mut self, node: NodeId) {
        match self.start(node) {
            Ok(()) => _ = self.cure(&Command::Node(NodeAction::Start, node.into())),
            Err(reason) => tracing::warn!("{reason}"),
        }
    }

    /// Gives a broker that is down the release that was waiting for that.
    pub(super) fn take_next_release(&mut self, node: NodeId) {
        if let Some(release) = self.machines[node].next_release.take() {
            self.machines[node].release = release;
            self.releases_changed();
        }
    }

    /// Stores the brokers' releases, and has the controllers follow them.
    pub(super) fn releases_changed(&mut self) {
        let stored = StoredReleases(self.broker_machines().map(|it| (it.id, it.release)).collect());
        let disk = &self.machines[FIRST_CONTROLLER].disk;
        if let Err(error) = disk.replace_file(StoredReleases::FILE, stored.render().into()) {
            tracing::warn!("cannot store the releases, so a new start will not know them: {error}");
        }
        self.align_controllers();
    }

    /// No client meets a controller, so they need no command: they run the oldest release that a broker does.
    fn align_controllers(&mut self) {
        let Some(release) = self.broker_machines().map(|machine| machine.release).min() else { return };
        for id in self.config.controller_ids() {
            self.machines[id].release = release;
            let config = self.controller_config(id);
            if let Some(Process::Controller(controller)) = &mut self.machines[id].process {
                controller.change_release(&config);
            }
        }
    }

    pub(super) fn set_features(
        &mut self,
        id: CommandId,
        levels: Vec<(String, i32)>,
    ) -> Result<Pending, CommandError> {
        let update = |(name, level): (String, i32)| {
            let is_lower = level < self.image().feature_level(&name);
            let change = Some(if is_lower { FeatureChange::Downgrade } else { FeatureChange::Upgrade });
            FeatureUpdate { name, level, change }
        };
        let updates = levels.into_iter().map(update).collect();
        self.ask_controller(
            id,
            ControllerRequest::UpdateFeatures { updates, is_atomic: true, validate_only: false },
        )
    }

    /// Raises each level that is below that of a new cluster of the brokers' release.
    pub(super) fn finalize_upgrade(&mut self, id: CommandId) -> Result<Pending, CommandError> {
        let newest = self.broker_machines().map(|machine| machine.release).max().unwrap_or_default();
        if let Some(older) = self.broker_machines().find(|machine| machine.release != newest) {
            let (name, release) = (older.name(), older.release);
            return Err(CommandError::Refused(format!("{name} still runs Kafka {release}, not {newest}")));
        }
        let levels = newest.initial_features().into_iter();
        let higher = levels.filter(|(name, level)| *level > self.image().feature_level(name));
        let higher = higher.map(|(name, level)| (name.into(), level)).collect();
        self.set_features(id, higher)
    }
}
