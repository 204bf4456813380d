//! Equal metadata offsets give equal images, however they were reached, and a broker's replicas follow its image.

use std::collections::BTreeMap;

use mootlog_base::{NodeId, Offset, PartitionId};
use mootlog_metadata::{LocalRole, MetadataDelta, MetadataImage};
use mootlog_world::{Event, NodeStatus, World};

use super::{CheckResult, Checker, Violation, require};
use crate::ledger::Ledger;

#[derive(Debug, Default)]
pub(super) struct MetadataImages {
    /// The image that each running broker was last judged on.
    judged: BTreeMap<NodeId, MetadataImage>,
}

impl Checker for MetadataImages {
    fn name(&self) -> &'static str {
        "metadata-image"
    }

    fn event(&mut self, ledger: &Ledger, world: &World, event: &Event) -> CheckResult {
        match *event {
            Event::Node(id, NodeStatus::Down) => _ = self.judged.remove(&id),
            Event::Applied { broker: id, end_offset, .. } => {
                let true_image = true_image(ledger, id, end_offset)?;
                if let Some(broker) = world.broker(id).filter(|it| it.image().end_offset() == end_offset) {
                    self.compare(id, true_image, broker.image(), |id| {
                        broker.replicas().partition(id).is_some()
                    })?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn true_image(ledger: &Ledger, broker: NodeId, end: Offset) -> Result<&MetadataImage, Violation> {
    let torn =
        || format!("broker {broker} published an image that ends at {end}, inside a batch or a transaction");
    ledger.image_at(end).ok_or_else(|| Violation::new(torn()))
}

impl MetadataImages {
    pub(super) fn compare(
        &mut self,
        broker: NodeId,
        true_image: &MetadataImage,
        image: &MetadataImage,
        has_replica: impl Fn(PartitionId) -> bool,
    ) -> CheckResult {
        if image != true_image {
            let end = image.end_offset();
            return Err(Violation::new(format!(
                "broker {broker}'s image at offset {end} is not what the log gives"
            )));
        }
        let old = self.judged.insert(broker, true_image.clone()).unwrap_or_default();
        for change in MetadataDelta::between(&old, true_image).local_changes(broker) {
            let assigned = change.role != LocalRole::Removed;
            let complaint = if assigned {
                "lacks a replica that it is assigned"
            } else {
                "keeps a replica that it has lost"
            };
            require!(has_replica(change.id) == assigned, change.id, "broker {broker} {complaint}");
        }
        Ok(())
    }
}
