//! When a broker is registered, unfenced, fenced and let go (KIP-631, KIP-841).

use mootlog_base::{BrokerEpoch, ErrorCode, MonoTime, NodeId, Offset};
use mootlog_metadata::quorum::message::{Heartbeat, Registration};

use super::cluster::Broker;
use super::controller::Active;
use super::election::{Leaving, is_leaderless, without};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Session {
    is_heard: bool,
    replayed: Offset,
    pub(super) expires: Option<MonoTime>,
    pub(super) shutdown: Shutdown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Shutdown {
    #[default]
    NotAsked,
    /// Every active broker must first replay the log this far; none for the end of the change under way.
    Draining(Option<Offset>),
    Granted,
    Announced,
}

impl Active {
    pub(super) fn register(&mut self, id: NodeId, new: &Registration) -> Result<BrokerEpoch, ErrorCode> {
        let old = self.cluster.brokers.get(&id).copied();
        match old {
            Some(old) if old.incarnation == new.incarnation => return Ok(old.epoch),
            Some(old) if !old.fenced && self.session(id).is_heard => {
                return Err(ErrorCode::DUPLICATE_BROKER_REGISTRATION);
            }
            _ => {}
        }
        self.withdraw(Leaving {
            broker: id,
            is_unclean: old.is_none_or(|old| Some(old.epoch) != new.previous_epoch),
        });
        let epoch = BrokerEpoch(self.written.0);
        self.set_broker(id, Broker { epoch, incarnation: new.incarnation, fenced: true, stopping: false });
        *self.session(id) = Session { is_heard: true, ..Session::default() };
        self.finish_shutdowns();
        Ok(epoch)
    }

    /// Says whether the broker may stop.
    pub(super) fn heartbeat(
        &mut self,
        id: NodeId,
        beat: &Heartbeat,
        now: MonoTime,
    ) -> Result<bool, ErrorCode> {
        let broker = self.registration(id, beat.epoch)?;
        let session = self.session(id);
        (session.is_heard, session.replayed) = (true, session.replayed.max(beat.metadata_offset));
        let has_replayed_registration = beat.metadata_offset.0 > broker.epoch.0;
        match session.shutdown {
            Shutdown::NotAsked if beat.wants_shutdown => self.begin_shutdown(id, broker),
            Shutdown::NotAsked if broker.fenced && has_replayed_registration => {
                self.set_broker(id, Broker { fenced: false, ..broker });
                self.elect_where(None, is_leaderless);
            }
            _ => {}
        }
        self.finish_shutdowns();
        self.renew_session(id, now);
        let session = self.session(id);
        if session.shutdown == Shutdown::Granted {
            session.shutdown = Shutdown::Announced;
        }
        Ok(session.shutdown == Shutdown::Announced)
    }

    pub(super) fn renew_session(&mut self, id: NodeId, now: MonoTime) {
        self.session(id).expires =
            (!self.cluster.brokers[&id].fenced).then(|| now + self.config.session_timeout);
    }

    pub(super) fn note_replayed(&mut self, id: NodeId, offset: Offset) {
        self.sessions.entry(id).and_modify(|session| session.replayed = session.replayed.max(offset));
        self.finish_shutdowns();
    }

    pub(super) fn registration(&self, id: NodeId, epoch: BrokerEpoch) -> Result<Broker, ErrorCode> {
        self.cluster
            .brokers
            .get(&id)
            .copied()
            .filter(|it| it.epoch == epoch)
            .ok_or(ErrorCode::STALE_BROKER_EPOCH)
    }

    pub(super) fn fence(&mut self, id: NodeId) {
        let broker = self.cluster.brokers[&id];
        if !broker.fenced {
            self.withdraw(Leaving { broker: id, is_unclean: false });
            self.set_broker(id, Broker { fenced: true, ..broker });
        }
        self.session(id).expires = None;
    }

    fn begin_shutdown(&mut self, id: NodeId, broker: Broker) {
        if self.cluster.partitions.values().any(|state| state.leader == Some(id)) {
            self.set_broker(id, Broker { stopping: true, ..broker });
            self.withdraw(Leaving { broker: id, is_unclean: false });
            self.session(id).shutdown = Shutdown::Draining(None);
        } else if broker.stopping {
            self.session(id).shutdown = Shutdown::Draining(Some(self.written));
        } else {
            self.let_stop(id);
        }
    }

    pub(super) fn finish_shutdowns(&mut self) {
        let is_known_to_all = |offset: Option<Offset>| {
            let mut active = self.sessions.iter().filter(|(id, _)| self.cluster.is_active(**id));
            active.all(|(_, session)| offset.is_some_and(|offset| session.replayed >= offset))
        };
        let drained = self.sessions.iter().filter(|(id, session)| {
            matches!(session.shutdown, Shutdown::Draining(offset) if self.cluster.brokers[id].fenced || is_known_to_all(offset))
        });
        for id in Vec::from_iter(drained.map(|(id, _)| *id)) {
            self.let_stop(id);
        }
    }

    fn let_stop(&mut self, id: NodeId) {
        self.fence(id);
        self.session(id).shutdown = Shutdown::Granted;
    }

    fn withdraw(&mut self, leaving: Leaving) {
        let Leaving { broker, is_unclean } = leaving;
        for id in
            self.partitions_where(|it| it.isr.contains(&broker) || (is_unclean && it.elr.contains(&broker)))
        {
            let mut next = self.cluster.partitions[&id].clone();
            next.isr = without(&next.isr, &[broker]);
            self.set_state(id, self.conclude(id, next, self.usual_election(id), Some(leaving)));
        }
    }

    fn set_broker(&mut self, id: NodeId, broker: Broker) {
        self.has_written = true;
        self.cluster.brokers.insert(id, broker);
    }

    fn session(&mut self, id: NodeId) -> &mut Session {
        self.sessions.entry(id).or_default()
    }
}
