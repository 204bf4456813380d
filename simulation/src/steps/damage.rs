//! Harm to a broker's files, of the kinds that Kafka's recovery promises to notice.
//!
//! Kafka trusts an index and a checkpoint that can be read, so those are lost and never altered. It checks a sealed
//! segment only if that has lost its indexes.

use mootlog_base::{NodeId, Rng};
use mootlog_storage::{Disk, DiskError, MemoryDisk};
use mootlog_world::{Command, NodeAction};

use crate::engine::Simulation;
use crate::models::Harm;
use crate::outcome::SimulationError;
use crate::plan::Damage;

/// Where a batch's checksum starts to cover it.
const CHECKED_FROM: usize = 21;

impl Simulation {
    /// Cuts a running broker's power, and harms its files while it is down.
    pub(super) fn damage(&mut self, broker: NodeId, damage: Damage) -> Result<(), SimulationError> {
        // After a clean stop, nothing would be checked on the next start.
        if !self.world.broker(broker).is_some_and(|it| it.is_serving()) {
            return Err(SimulationError::Refused(format!("there is no running broker {broker}")));
        }
        self.command(Command::Node(NodeAction::PowerCut, broker.into()));
        let mut rng = Rng::new(self.world.config().seed ^ self.now().as_micros(), "damage");
        let ends_logs = matches!(damage, Damage::Tail | Damage::Sealed);
        self.models
            .iter_mut()
            .for_each(|models| models.harm(broker, if ends_logs { Harm::Any } else { Harm::OtherFiles }));
        let harmed = harm(&self.disks[&broker], damage, &mut rng);
        harmed.map_err(|error| SimulationError::Refused(format!("broker {broker}'s disk refused: {error}")))
    }
}

fn harm(disk: &MemoryDisk, damage: Damage, rng: &mut Rng) -> Result<(), DiskError> {
    let paths = disk.paths();
    let ending = |suffix: &'static str| paths.iter().filter(move |path| path.ends_with(suffix));
    let lose = |suffix| ending(suffix).try_for_each(|path| disk.remove(path));
    match damage {
        Damage::Indexes => lose("index"),
        Damage::Epochs => lose("leader-epoch-checkpoint"),
        Damage::Checkpoints => lose("offset-checkpoint"),
        Damage::Snapshots => ending(".snapshot").try_for_each(|path| {
            let file = disk.open(path)?;
            disk.damage(file, rng.below(disk.size(file)?))
        }),
        Damage::Tail => logs(disk).iter().try_for_each(|log| flip_in_batch(disk, &log[log.len() - 1], rng)),
        Damage::Sealed => logs(disk).iter().try_for_each(|log| {
            let Some(path) = rng.pick(&log[..log.len() - 1]) else { return Ok(()) };
            flip_in_batch(disk, path, rng)?;
            disk.remove(&format!("{}.index", path.trim_end_matches(".log")))
        }),
    }
}

/// The paths of each log's segments, oldest first.
pub(super) fn logs(disk: &MemoryDisk) -> Vec<Vec<String>> {
    let segments = Vec::from_iter(disk.paths().into_iter().filter(|path| path.ends_with(".log")));
    segments.chunk_by(|a, b| a.split('/').next() == b.split('/').next()).map(<[String]>::to_vec).collect()
}

fn flip_in_batch(disk: &MemoryDisk, path: &str, rng: &mut Rng) -> Result<(), DiskError> {
    let file = disk.open(path)?;
    let sizes: Vec<usize> =
        disk.read(file, 0, usize::MAX)?.batches().map_while(Result::ok).map(|it| it.size()).collect();
    let place = rng.index(sizes.len());
    let Some(size) = sizes.get(place) else { return Ok(()) };
    disk.damage(
        file,
        (sizes[..place].iter().sum::<usize>() + CHECKED_FROM + rng.index(size - CHECKED_FROM)) as u64,
    )
}
