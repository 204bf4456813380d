//! What the coordinators hear from the rest of the broker.

use mootlog_base::{NodeId, PartitionId, TopicName};
use mootlog_coordinator::transaction::TxnMessage;
use mootlog_metadata::{LocalRole, MetadataDelta};

use super::{Broker, BrokerEvent, Message, Outgoing, Services};

impl Broker {
    /// The replicas have applied `delta`. A coordinator loads only in a new leader epoch (KAFKA-15468).
    pub(super) fn update_coordinators(&mut self, delta: &MetadataDelta) {
        let Self { services, groups, transactions, .. } = self;
        groups.metadata_changed(services, delta);
        for change in delta.local_changes(services.id) {
            match (change.topic.as_str(), change.role) {
                (_, LocalRole::Leader { elected: false }) => {}
                (TopicName::CONSUMER_OFFSETS, LocalRole::Leader { .. }) => {
                    groups.elected(services, change.id);
                    services.report_load(change.id);
                }
                (TopicName::CONSUMER_OFFSETS, _) => groups.resigned(services, change.id),
                (TopicName::TRANSACTION_STATE, LocalRole::Leader { .. }) => {
                    transactions.elected(services, change.id, change.state.leader_epoch);
                    services.report_load(change.id);
                }
                (TopicName::TRANSACTION_STATE, _) => transactions.resigned(services, change.id),
                _ => {}
            }
        }
        transactions.metadata_changed(services);
        self.abandon_verifications(None);
    }

    pub(super) fn receive_txn(&mut self, from: NodeId, message: TxnMessage) {
        match message {
            TxnMessage::Enlist { request, enlistment } => {
                self.transactions.enlist(&mut self.services, from, request, &enlistment);
            }
            TxnMessage::Enlisted { request, results } => self.enlisted(request, results),
            TxnMessage::WriteMarkers { request, marker, partitions } => {
                self.write_markers(from, request, marker, &partitions);
            }
            TxnMessage::MarkersWritten { request, results } => {
                self.transactions.markers_written(&mut self.services, request, &results);
            }
        }
    }
}

impl Services {
    fn report_load(&mut self, partition: PartitionId) {
        self.outbox.push_back(Outgoing::Event(BrokerEvent::CoordinatorLoaded(partition)));
    }

    pub(crate) fn send_txn(&mut self, to: NodeId, message: TxnMessage) {
        self.outbox.push_back(Outgoing::Send(to, Message::Transaction(message)));
    }
}
