//! Which replicas a broker must have, and what an image makes of each (KAFKA-13790).

use std::sync::Arc;

use mootlog_base::{LeaderEpoch, Offset, PartitionId};
use mootlog_broker::Broker;
use mootlog_metadata::{MetadataImage, PartitionState};
use mootlog_replica::Partition;
use mootlog_storage::Disk;

use super::{BrokerModel, ByRole, Follower, Leader, Replica, Role, Timing};
use crate::models::log::{Epochs, LogModel};
use crate::models::{Harm, Turn, Verdict, about, must, must_have};

const ROLE: &str = "replica-role";

impl BrokerModel {
    pub(super) fn apply_image(&mut self, turn: &Turn<'_>, broker: &Broker) -> Verdict {
        let (image, old) = (broker.image(), std::mem::replace(&mut self.run.image, broker.image().clone()));
        let settings = turn.world.config().settings.read_by(turn.release());
        let (is_first, view) = (old.end_offset() == Offset::ZERO, settings.view(turn.node, image));
        let is_reconfigured = is_first || !old.all_configs().eq(image.all_configs());
        if is_reconfigured {
            self.run.timing = Timing::of(view);
            self.run.meters.configure(view);
        }
        let is_own = |state: &PartitionState| state.replicas.contains(&turn.node);
        for topic in old.topics().filter(|_| turn.is_healthy) {
            for (id, _) in topic
                .partitions()
                .filter(|(id, it)| is_own(it) && !image.partition(*id).is_some_and(|it| is_own(it)))
            {
                let files = turn.disk.list(&format!("{}-{}", topic.name(), id.index)).unwrap_or_default();
                let is_replaced = image.topic_named(topic.name()).is_some_and(|new| new.id() != id.topic);
                // The files of a log that was never written are those of an earlier one, which a failing disk has kept.
                let is_written =
                    self.run.replicas.get(&id).is_some_and(|it| it.log.bounds.end > Offset::ZERO);
                must!(
                    ROLE,
                    files.is_empty() || is_replaced || !is_written,
                    "keeps the files of {}-{}",
                    topic.name(),
                    id.index
                );
            }
        }
        let stays = |id: &PartitionId| image.partition(*id).is_some_and(|state| is_own(state));
        if !turn.is_healthy {
            self.run.undeleted.extend(self.run.replicas.keys().filter(|id| !stays(id)));
        }
        self.run.replicas.retain(|id, _| stays(id));

        for topic in image.topics() {
            let mut configured = None;
            for (id, state) in topic.partitions().filter(|(_, state)| is_own(state)) {
                let real = broker.replicas().partition(id);
                must!(ROLE, real.is_some(), "lacks its replica of {}-{}", topic.name(), id.index);
                let (Some(real), is_new) = (real, !self.run.replicas.contains_key(&id)) else { continue };
                if is_new {
                    let log = if is_first {
                        self.recover(turn, id, real).map_err(about(id))?
                    } else {
                        LogModel::empty()
                    };
                    self.run.replicas.insert(id, Replica::new(state, log));
                }
                let replica = &mut self.run.replicas[&id];
                if is_new || is_reconfigured {
                    let settings = view.topic(topic.name());
                    let (config, min_isr, throttled) = configured.get_or_insert_with(|| {
                        (settings.log_config(), settings.min_insync_replicas(), settings.throttled_replicas())
                    });
                    replica.is_throttled = ByRole::throttled(throttled, id, turn.node);
                    must!(ROLE, **real.log().config() == *config, "has old settings for {}", topic.name());
                    replica.is_updated |=
                        std::mem::replace(&mut replica.configured_min_isr, *min_isr) != *min_isr;
                }
                if is_new || old.partition(id).is_none_or(|old| old.partition_epoch != state.partition_epoch)
                {
                    replica.take_state(turn, state, image, real, broker.is_stopping());
                }
            }
        }
        if is_first {
            // Only a snapshot can hide that a log was taken from this broker while it was down.
            let strays =
                turn.disk.list("").unwrap_or_default().iter().filter(|it| it.ends_with("-stray")).count();
            let known = std::mem::replace(&mut self.strays, strays);
            must!(
                ROLE,
                strays <= known || self.run.has_snapshot || self.harm == Harm::Any,
                "sets a log aside that it should delete"
            );
            (self.remains, self.harm) = Default::default();
        }
        must_have!(
            ROLE,
            "a count of replicas of",
            broker.replicas().partitions().len(),
            self.run.replicas.len()
        );
        Ok(())
    }

    fn recover(&mut self, turn: &Turn<'_>, id: PartitionId, real: &Partition) -> Verdict<LogModel> {
        LogModel::recovered(
            turn,
            real.log(),
            self.remains.remove(&id),
            self.harm,
            self.was_clean == Some(true),
        )
    }
}

impl Replica {
    fn new(state: &Arc<PartitionState>, log: LogModel) -> Self {
        let mut unapplied = PartitionState::clone(state);
        unapplied.leader_epoch = LeaderEpoch::NONE;
        Self {
            state: Arc::new(unapplied),
            partition_epoch: state.partition_epoch,
            configured_min_isr: 0,
            is_throttled: ByRole::default(),
            role: Role::Follows(Follower::default()),
            before: log.bounds,
            min_isr_before: usize::MAX,
            is_updated: true,
            is_in_doubt: false,
            log,
        }
    }

    fn take_state(
        &mut self,
        turn: &Turn<'_>,
        state: &Arc<PartitionState>,
        image: &MetadataImage,
        real: &Partition,
        is_stopping: bool,
    ) {
        if state.partition_epoch < self.partition_epoch {
            return;
        }
        let old_epoch = std::mem::replace(&mut self.state, state.clone()).leader_epoch;
        let is_news =
            std::mem::replace(&mut self.partition_epoch, state.partition_epoch) != state.partition_epoch;
        let (is_leader, is_same_epoch) = (state.leader == Some(turn.node), state.leader_epoch == old_epoch);
        self.is_updated = true;
        match &mut self.role {
            // The record of a state that an answer has brought already must not end a later proposal.
            Role::Leads(_) if is_same_epoch && !is_news => {}
            Role::Leads(leader) if is_same_epoch => leader.take_state(turn.node, state),
            Role::Follows(_) if is_same_epoch => {}
            role if is_leader => {
                // In an epoch that it has missed, its followers may have truncated.
                let previous = match std::mem::replace(role, Role::Follows(Follower::default())) {
                    Role::Leads(previous) if state.leader_epoch == old_epoch.next() => Some(previous),
                    _ => None,
                };
                // A log that has just been recovered is first seen with all that this turn has written to it.
                let start = real
                    .leadership()
                    .filter(|_| old_epoch == LeaderEpoch::NONE)
                    .map(|it| it.epoch_start_offset());
                let start = start.map_or(self.before.end, |start| start.min(self.before.end));
                *role = Role::Leads(Leader::new(turn, state, start, previous));
                self.log.epochs.assign(state.leader_epoch, start);
            }
            role => {
                let leader = state.leader.filter(|id| image.broker(*id).is_none_or(|leader| !leader.fenced));
                *role = Role::Follows(Follower::new(leader, self.before.high_watermark));
                // A recovered log is first seen after this turn's truncation.
                self.is_in_doubt |= old_epoch == LeaderEpoch::NONE && turn.reported(real.id(), |_| true);
            }
        }
        if let Role::Follows(follower) = &mut self.role
            && is_stopping
            && !(state.leader.is_some() && state.isr.contains(&turn.node))
        {
            follower.leader = None;
        }
    }

    pub(super) fn compare_role(&mut self, turn: &Turn<'_>, real: &Partition) -> Verdict {
        let epochs = (self.state.leader_epoch, self.partition_epoch);
        must_have!(
            ROLE,
            "the leader and partition epochs",
            (real.leader_epoch(), real.partition_epoch()),
            epochs
        );
        must_have!(ROLE, "the minimum ISR", real.min_isr(), self.min_isr());
        let led = real.leadership().map(|it| (it.isr(), it.epoch_start_offset()));
        must_have!(
            ROLE,
            "as leader the ISR and epoch start",
            led,
            self.leader().map(|it| (&it.isr[..], it.epoch_start))
        );
        let source = if let Role::Follows(follower) = &self.role { follower.leader } else { None };
        must_have!(
            ROLE,
            "a fetcher for",
            real.fetcher(),
            source.map(|leader| (leader, self.state.leader_epoch))
        );
        if !turn.is_healthy || turn.is_rotten || self.log.is_unknown {
            self.log.epochs = Epochs::of(real.log());
        }
        self.log.epochs.compare(real.log())
    }
}
