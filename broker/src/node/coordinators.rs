//! What the coordinators hear from the rest of the broker.

use mootlog_base::{MonoTime, NodeId};
use mootlog_coordinator::Coordinator;
use mootlog_coordinator::share::{Answer, Question, ShareMessage};
use mootlog_coordinator::transaction::TxnMessage;
use mootlog_metadata::{LocalRole, MetadataDelta};

use super::Broker;
use crate::api::{Answered, Asker, Services};
use crate::{BrokerEvent, Outgoing};

impl Broker {
    /// Calls `tell` on each coordinator. A new kind is listed here and in [`Self::next_coordinator_deadline`].
    pub(super) fn tell_coordinators(&mut self, mut tell: impl FnMut(&mut dyn Coordinator, &mut Services)) {
        tell(&mut self.groups, &mut self.services);
        tell(&mut self.transactions, &mut self.services);
        tell(&mut self.share_states, &mut self.services);
    }

    pub(super) fn next_coordinator_deadline(&self) -> Option<MonoTime> {
        MonoTime::earliest_of([
            self.groups.next_deadline(),
            self.transactions.next_deadline(),
            self.share_states.next_deadline(),
        ])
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
        self.services.redirect_share_questions();
    }

    pub(super) fn receive_share(&mut self, from: NodeId, message: ShareMessage) {
        let services = &mut self.services;
        match message {
            ShareMessage::Ask { request, key, question: Question::State(op) } => {
                self.share_states.ask(services, from, request, &key, op);
            }
            ShareMessage::Ask { request, key, question: Question::HighWatermark } => {
                let result = services.leaders_high_watermark(key.partition).map(Answer::HighWatermark);
                services.send_share(from, ShareMessage::Answered { request, result });
            }
            ShareMessage::Answered { request, result } => services.take_share_answer(from, request, result),
        }
    }

    pub(super) fn pass_on_share_answer(&mut self, Answered { asker, request, key, result }: Answered) {
        match asker {
            Asker::Leader => {
                self.services.share_state_answered(request, &key, result.and_then(Answer::into_state))
            }
            Asker::GroupCoordinator => self.groups.share_answered(&mut self.services, request, result),
        }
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
