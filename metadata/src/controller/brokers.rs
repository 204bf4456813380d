//! A broker's life: registration, heartbeats, fencing and controlled shutdown.

use mootlog_base::{ApiError, BrokerEpoch, ErrorCode, Mark, MonoTime, NodeId, Offset, Uuid};

use super::{Controller, Timer};
use crate::BrokerRegistration;
use crate::record::{
    BrokerChangeRecord, Endpoint, RegisterBrokerRecord, SupportedFeature, UnregisterBrokerRecord,
};

/// How a broker's process introduces itself.
#[derive(Clone, Debug)]
pub struct Registration {
    /// Drawn afresh each time that it starts.
    pub incarnation: Uuid,
    /// Its listeners.
    pub endpoints: Vec<Endpoint>,
    /// Its `broker.rack`.
    pub rack: Option<String>,
    /// The feature levels at which it can run.
    pub features: Vec<SupportedFeature>,
    /// The epoch in which it last stopped cleanly, if its last stop was clean.
    pub previous_epoch: Option<BrokerEpoch>,
}

/// What a registered broker keeps saying.
#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    /// That of its registration.
    pub epoch: BrokerEpoch,
    /// The end offset of the image that it has published; 0 until it has caught up.
    pub metadata_offset: Offset,
    /// Whether it is in a controlled shutdown.
    pub wants_shutdown: bool,
}

/// What the active controller knows of a registered broker, beyond the log.
#[derive(Debug, Default)]
pub(super) struct Session {
    /// False while it is known only from the log, and so may be long dead.
    heard: bool,
    metadata_offset: Offset,
    shutdown: Shutdown,
}

/// A session only moves forward through these, so a late heartbeat cannot unfence a broker that has stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Shutdown {
    #[default]
    NotAsked,
    /// It leads nothing, and waits until every active broker has replayed the log this far and knows that.
    Draining(Offset),
    /// It may stop, and has yet to be told.
    Granted,
    Announced,
}

impl Controller {
    /// Gives each broker a whole session in which to find this controller.
    pub(super) fn inherit_sessions(&mut self, now: MonoTime) {
        for broker in self.image.clone().brokers() {
            self.sessions.insert(broker.id, Session::default());
            if !broker.fenced {
                self.schedule(Timer::Session(broker.id), now);
            }
        }
    }

    /// Registers a broker, fenced, and returns its epoch.
    pub(crate) fn register(&mut self, id: NodeId, new: &Registration) -> Result<BrokerEpoch, ApiError> {
        self.check_features(&new.features)?;
        let old = self.image.broker(id);
        if let Some(old) = old {
            if old.incarnation == new.incarnation {
                // The same process is registering again, so the first answer was lost. Its details cannot have
                // changed, and no record is needed.
                return Ok(old.epoch);
            }
            if !old.fenced && self.sessions[&id].heard {
                self.probes.mark(Mark::DuplicateRegistrationRefused);
                let reason = format!("the session of broker {id}'s previous process has not yet expired");
                return Err(ErrorCode::DUPLICATE_BROKER_REGISTRATION.because(reason));
            }
        }
        let clean = old.is_some_and(|old| Some(old.epoch) == new.previous_epoch);
        if old.is_some() {
            self.probes.mark(if clean { Mark::CleanRestart } else { Mark::UncleanRestart });
        }
        let epoch = BrokerEpoch(self.journal.end_offset().0);
        self.atomically(|this| {
            this.withdraw(id, !clean);
            this.write([RegisterBrokerRecord {
                incarnation: new.incarnation,
                endpoints: new.endpoints.clone(),
                rack: new.rack.clone(),
                features: new.features.clone(),
                fenced: true,
                ..RegisterBrokerRecord::new(id, epoch)
            }]);
            this.timers.cancel(&Timer::Session(id));
            this.sessions.insert(id, Session { heard: true, ..Session::default() });
            this.finish_shutdowns();
        });
        Ok(epoch)
    }

    pub(super) fn unregister(&mut self, id: NodeId) -> Result<(), ApiError> {
        let unknown =
            || ErrorCode::BROKER_ID_NOT_REGISTERED.because(format!("broker {id} is not registered"));
        let epoch = self.image.broker(id).ok_or_else(unknown)?.epoch;
        self.withdraw(id, true);
        self.write([UnregisterBrokerRecord { id, epoch }]);
        self.timers.cancel(&Timer::Session(id));
        self.sessions.remove(&id);
        self.finish_shutdowns();
        Ok(())
    }

    /// Renews a broker's session, and says whether it may stop.
    pub(crate) fn heartbeat(&mut self, id: NodeId, beat: Heartbeat, now: MonoTime) -> Result<bool, ApiError> {
        let fenced = self.check_epoch(id, beat.epoch)?.fenced;
        let session = self.session(id);
        session.heard = true;
        session.metadata_offset = session.metadata_offset.max(beat.metadata_offset);
        let running = session.shutdown == Shutdown::NotAsked;
        self.atomically(|this| {
            if running && beat.wants_shutdown {
                this.begin_shutdown(id);
            } else if running && fenced && beat.metadata_offset.0 > beat.epoch.0 {
                this.write([BrokerChangeRecord::fencing(id, beat.epoch, false)]);
                this.elect_for_leaderless();
            }
            this.finish_shutdowns();
        });
        if !self.registration(id).fenced {
            self.schedule(Timer::Session(id), now);
        }
        let session = self.session(id);
        if session.shutdown == Shutdown::Granted {
            session.shutdown = Shutdown::Announced;
        }
        Ok(session.shutdown == Shutdown::Announced)
    }

    /// Notes how far a broker has replayed the log, which a stopping broker may be waiting for.
    pub(crate) fn note_progress(&mut self, id: NodeId, metadata_offset: Offset) {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.metadata_offset = session.metadata_offset.max(metadata_offset);
            self.atomically(Self::finish_shutdowns);
        }
    }

    /// A broker that has become free to stop since its last heartbeat.
    pub(crate) fn poll_may_stop(&mut self) -> Option<NodeId> {
        let (id, session) =
            self.sessions.iter_mut().find(|(_, session)| session.shutdown == Shutdown::Granted)?;
        session.shutdown = Shutdown::Announced;
        Some(*id)
    }

    pub(super) fn expire_session(&mut self, id: NodeId) {
        self.probes.mark(Mark::SessionExpired);
        self.fence(id);
        self.finish_shutdowns();
    }

    pub(super) fn check_epoch(
        &self,
        id: NodeId,
        epoch: BrokerEpoch,
    ) -> Result<&BrokerRegistration, ApiError> {
        self.image.broker(id).filter(|broker| broker.epoch == epoch).ok_or_else(|| {
            ErrorCode::STALE_BROKER_EPOCH.because(format!("broker {id} is not registered at epoch {epoch}"))
        })
    }

    fn begin_shutdown(&mut self, id: NodeId) {
        let &BrokerRegistration { epoch, in_controlled_shutdown, .. } = self.registration(id);
        let leads = |partition| self.image.partition(partition).is_some_and(|state| state.leader == Some(id));
        if self.index.candidacies(id).any(leads) {
            self.write([BrokerChangeRecord::controlled_shutdown(id, epoch)]);
            self.withdraw(id, false);
        } else if !in_controlled_shutdown {
            return self.grant_shutdown(id);
        }
        self.session(id).shutdown = Shutdown::Draining(self.journal.written_offset());
    }

    /// Lets a stopping broker stop once every active broker knows that it leads nothing, and so sends no client to
    /// it.
    fn finish_shutdowns(&mut self) {
        let replayed_by_all = |offset| {
            self.sessions
                .iter()
                .all(|(id, session)| session.metadata_offset >= offset || !self.image.is_active(*id))
        };
        let drained = self.sessions.iter().filter_map(|(id, session)| match session.shutdown {
            Shutdown::Draining(offset) if self.registration(*id).fenced || replayed_by_all(offset) => {
                Some(*id)
            }
            _ => None,
        });
        for id in drained.collect::<Vec<_>>() {
            self.probes.mark(Mark::ControlledShutdownDrained);
            self.grant_shutdown(id);
        }
    }

    fn grant_shutdown(&mut self, id: NodeId) {
        self.fence(id);
        self.session(id).shutdown = Shutdown::Granted;
    }

    fn fence(&mut self, id: NodeId) {
        let &BrokerRegistration { epoch, fenced, .. } = self.registration(id);
        if !fenced {
            self.withdraw(id, false);
            self.write([BrokerChangeRecord::fencing(id, epoch, true)]);
            self.timers.cancel(&Timer::Session(id));
        }
    }

    /// Takes a broker out of every ISR and leadership and, if it may have lost records, out of every ELR.
    fn withdraw(&mut self, id: NodeId, distrusted: bool) {
        let changes = (self.index.candidacies(id).map(|partition| self.change(partition)))
            .filter(|change| distrusted || change.target.isr.contains(&id))
            .filter_map(|change| change.without(id, distrusted).into_record());
        self.write(changes.collect::<Vec<_>>());
    }

    fn registration(&self, id: NodeId) -> &BrokerRegistration {
        self.image.broker(id).expect("a broker with a session is registered")
    }

    fn session(&mut self, id: NodeId) -> &mut Session {
        self.sessions.get_mut(&id).expect("a registered broker has a session")
    }
}
