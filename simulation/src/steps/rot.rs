//! Bit rot under a running broker. Like Kafka it serves the bytes as they are, and whoever reads them must notice.

use mootlog_base::{NodeId, Rng, TopicName};
use mootlog_storage::{Batch, BatchHeader, Disk, MemoryDisk};

use super::damage::logs;
use crate::engine::Simulation;
use crate::outcome::SimulationError;

/// One flipped bit.
#[derive(Debug)]
pub(crate) struct Flip {
    path: String,
    /// Where its batch begins, and where it is within that.
    position: u64,
    within: usize,
    batch: Batch,
}

impl Flip {
    fn draw(disk: &MemoryDisk, path: &str, rng: &mut Rng) -> Option<Self> {
        let batches = Vec::from_iter(
            disk.read(disk.find(path).ok()??, 0, usize::MAX).ok()?.batches().map_while(Result::ok),
        );
        let place = rng.index(batches.len());
        let batch = batches
            .get(place)
            .filter(|batch| !batch.is_control() && batch.size() > BatchHeader::SIZE)?
            .clone();
        let position = batches[..place].iter().map(|batch| batch.size() as u64).sum();
        let within = BatchHeader::SIZE + rng.index(batch.size() - BatchHeader::SIZE);
        Some(Self { path: path.into(), position, within, batch })
    }

    /// Flips the bit, if the file holds the batch with that bit as `is_flipped` says.
    fn toggle(&self, disk: &MemoryDisk, is_flipped: bool) -> Option<()> {
        let (file, mut expected) = (disk.find(&self.path).ok()??, self.batch.bytes().to_vec());
        expected[self.within] ^= u8::from(is_flipped);
        (disk.read(file, self.position, expected.len()).ok()?.to_bytes() == expected).then_some(())?;
        disk.damage(file, self.position + self.within as u64).ok()
    }
}

impl Simulation {
    pub(super) fn rot(&mut self, broker: NodeId) -> Result<(), SimulationError> {
        if !self.world.broker(broker).is_some_and(|it| it.is_serving()) {
            return Err(SimulationError::Refused(format!("there is no running broker {broker}")));
        }
        self.mend_rot(broker);
        let (disk, rng) =
            (&self.disks[&broker], &mut Rng::new(self.world.config().seed ^ self.now().as_micros(), "rot"));
        // A coordinator that cannot read its log serves nobody, which says nothing about the others.
        let logs = logs(disk)
            .into_iter()
            .filter(|log| !log[0].rsplit_once('-').is_some_and(|it| TopicName::is_internal(it.0)));
        let flips = logs.filter_map(|log| Flip::draw(disk, rng.pick(&log[..log.len() - 1])?, rng));
        let flips = Vec::from_iter(flips.filter(|flip| flip.toggle(disk, false).is_some()));
        if !flips.is_empty() {
            self.rot.insert(broker, flips);
            self.models.iter_mut().for_each(|models| models.set_rotten(broker, true));
        }
        Ok(())
    }

    pub(crate) fn mend_rot(&mut self, broker: NodeId) {
        let Some(flips) = self.rot.remove(&broker) else { return };
        // The disk may be failing as well.
        let (disk, health) = (&self.disks[&broker], self.world.disk_health(broker));
        disk.set_health(mootlog_storage::DiskHealth::Healthy);
        flips.iter().for_each(|flip| _ = flip.toggle(disk, true));
        disk.set_health(health);
        self.models.iter_mut().for_each(|models| models.set_rotten(broker, false));
    }
}
