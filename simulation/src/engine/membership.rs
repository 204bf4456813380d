//! The addresses and disks of brokers that are added, moved and removed.

use std::sync::Arc;

use mootlog_base::NodeId;
use mootlog_storage::MemoryDisk;
use mootlog_world::{Advertised, Input};

use super::Simulation;

const FIRST_PORT: u16 = 9092;

impl Simulation {
    /// Broker 4 is first at `broker-4:9092`, and each later address of that id has the next port.
    pub(super) fn place(&mut self, broker: NodeId, is_new: bool) {
        let earlier = self.placements.entry(broker).or_insert(self.disks.contains_key(&broker).into());
        let port =
            FIRST_PORT.checked_add(*earlier).ok_or_else(|| format!("broker {broker} has had every port"));
        *earlier = earlier.saturating_add(1);
        if is_new {
            let disk = Arc::new(MemoryDisk::new());
            self.disks.insert(broker, disk.clone());
            self.world.provide_disk(broker, disk);
        }
        let endpoint =
            port.map(|port| Advertised::new(broker, "PLAINTEXT", format!("broker-{broker}"), port));
        endpoint.iter().for_each(|at| self.env.journal.tell(format_args!("b{broker} starts at {at}")));
        self.world.input(Input::Placed(broker, endpoint.map(|it| vec![it])));
    }

    pub(super) fn forget_broker(&mut self, broker: NodeId) {
        self.env.journal.tell(format_args!("b{broker} is removed"));
        self.slow_disks.remove(&broker);
    }
}
