//! Harm to a broker's files, of the kinds that Kafka's recovery promises to notice.
//!
//! Kafka trusts a sealed segment, an index and a checkpoint that can be read, so those are lost and never altered.

use mootlog_base::{NodeId, Rng};
use mootlog_storage::{Disk, DiskError, MemoryDisk};
use mootlog_world::{Command, NodeAction};

use crate::engine::Simulation;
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
        Damage::Tail => {
            let segments = Vec::from_iter(ending(".log"));
            let mut logs = segments.chunk_by(|a, b| a.split('/').next() == b.split('/').next());
            logs.try_for_each(|log| flip_in_batch(disk, log[log.len() - 1], rng))
        }
    }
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
