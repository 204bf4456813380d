//! What the coordinators hear from the rest of the broker.

use mootlog_base::{MonoTime, NodeId};
use mootlog_coordinator::Coordinator;
use mootlog_coordinator::transaction::TxnMessage;
use mootlog_metadata::{LocalRole, MetadataDelta};

use super::Broker;
use crate::api::Services;
use crate::{BrokerEvent, Outgoing};

impl Broker {
    /// Calls `tell` on each coordinator. A new kind is listed here and in [`Self::next_coordinator_deadline`].
    pub(super) fn tell_coordinators(&mut self, mut tell: impl FnMut(&mut dyn Coordinator, &mut Services)) {
        tell(&mut self.groups, &mut self.services);
        tell(&mut self.transactions, &mut self.services);
    }

    pub(super) fn next_coordinator_deadline(&self) -> Option<MonoTime> {
        MonoTime::earliest_of([self.groups.next_deadline(), self.transactions.next_deadline()])
    }

    /// The replicas have applied `delta`. A coordinator loads only in a new leader epoch (KAFKA-15468).
    pub(super) fn update_coordinators(&mut self, delta: &MetadataDelta) {
        self.tell_coordinators(|coordinator, services| {
            let topic = coordinator.topic();
            for change in delta.local_changes(services.id).filter(|change| change.topic.as_str() == topic) {
                let LocalRole::Leader { elected } = change.role else {
                    coordinator.resigned(services, change.id);
                    continue;
                };
                if elected {
                    coordinator.elected(services, change.id, change.state.leader_epoch);
                    services.outbox.push_back(Outgoing::Event(BrokerEvent::CoordinatorLoaded(change.id)));
                }
            }
            coordinator.metadata_changed(services, delta);
        });
        self.services.abandon_verifications(&mut self.groups, None);
    }

    pub(super) fn receive_txn(&mut self, from: NodeId, message: TxnMessage) {
        match message {
            TxnMessage::Enlist { request, enlistment } => {
                self.transactions.enlist(&mut self.services, from, request, &enlistment);
            }
            TxnMessage::Enlisted { request, results } => {
                self.services.enlisted(&mut self.groups, request, results)
            }
            TxnMessage::WriteMarkers { request, marker, partitions } => {
                self.services.write_markers(&mut self.groups, from, request, marker, &partitions);
            }
            TxnMessage::MarkersWritten { request, results } => {
                self.transactions.markers_written(&mut self.services, request, &results);
            }
        }
    }
}
