//! From a metadata delta to replicas.

use std::collections::BTreeSet;
use std::sync::Arc;

use mootlog_base::{
    BrokerEpoch, Bug, MonoTime, NodeId, Now, PartitionId, TopicId, TopicName, TopicPartition,
};
use mootlog_metadata::{ConfigResource, LocalChange, LocalRole, MetadataDelta, MetadataImage};
use mootlog_storage::{DiskError, Log, LogConfig, Stray};

use super::ReplicaManager;
use crate::fetcher::Fetcher;
use crate::session::Session;
use crate::{FetcherAction, Outcome, Partition, Role, TopicConfig, Transition};

/// The settings of the topic last asked about. A delta lists each topic's partitions together.
type LastConfig = Option<(TopicId, TopicConfig)>;

impl ReplicaManager {
    /// Recovers the logs on the disk that `image` assigns to this broker, and sets the others aside.
    ///
    /// It must come before the first delta: a topic that was re-created while the broker was down needs its
    /// old folder gone (KAFKA-14616).
    pub fn recover(&mut self, image: &MetadataImage, now: Now) -> Result<(), DiskError> {
        self.recover_and_delete(image, &BTreeSet::new(), now)
    }

    /// Like [`recover`](Self::recover), but deletes the logs that the metadata log took from this broker: those
    /// that are among `ever_assigned`, and that `image` no longer assigns.
    pub fn recover_and_delete(
        &mut self,
        image: &MetadataImage,
        ever_assigned: &BTreeSet<PartitionId>,
        now: Now,
    ) -> Result<(), DiskError> {
        let cx = &self.cx;
        let wanted = |name: &TopicPartition, id: Option<TopicId>| -> Option<Arc<LogConfig>> {
            let topic = image.topic_named(&name.topic)?;
            let same_topic = Some(topic.id()) == id || cx.planted(Bug::KeepRecreatedTopicLog);
            let assigned = topic.partition(name.index)?.replicas.contains(&cx.me());
            (same_topic && assigned).then(|| (cx.config.topics.0)(image, &name.topic).log)
        };
        let loaded = self.dir.load(now, wanted)?;
        for Stray { partition: name, topic_id, folder } in loaded.strays {
            if topic_id.is_some_and(|id| ever_assigned.contains(&PartitionId::new(id, name.index))) {
                tracing::info!(broker = %cx.me(), "deleting {name}, which was removed while the broker was down");
                self.dir.disk().remove(&folder)?;
            } else {
                tracing::warn!(broker = %cx.me(), "the metadata log does not explain {name}: set aside as {folder}");
            }
            if cx.planted(Bug::Kafka14616) {
                self.recovered.insert(name, None);
            }
        }
        self.recovered.extend(loaded.logs.into_iter().map(|log| (log.partition().clone(), Some(log))));
        self.schedule_log_tasks(now.mono);
        Ok(())
    }

    /// Applies what `delta`, which led to `image`, asks of this broker, and says what that did to each replica.
    pub fn apply(&mut self, delta: &MetadataDelta, image: &MetadataImage, now: Now) -> Vec<Transition> {
        let activated = delta.brokers().next().map(|_| self.cx.learn_brokers(image));
        let (mut transitions, mut last_config) = (Vec::with_capacity(delta.partitions().len()), None);
        for change in delta.local_changes(self.cx.me()) {
            let transition = match change.role {
                LocalRole::Removed => self.remove(&change),
                _ => self.update(&change, image, &mut last_config, now.mono),
            };
            if let Some(transition) = transition {
                tracing::debug!(target: "state_change", broker = %self.cx.me(), "{transition}");
                transitions.push(transition);
            }
        }
        if let Some(activated) = activated {
            self.reconsider_brokers(&activated, now.mono);
        }
        self.reconfigure(delta, image, now.mono);
        // A leader may have refused a fetch only because this broker lacked this metadata, so try again at once.
        self.fetchers.values_mut().for_each(Fetcher::end_back_off);
        transitions
    }

    /// From now on, a follower stops fetching as soon as an update shows that nothing waits for it (KAFKA-13858).
    pub fn begin_controlled_shutdown(&mut self) {
        self.in_controlled_shutdown = true;
    }

    /// Makes every log durable and records a clean stop in this broker epoch.
    pub fn close(mut self, epoch: BrokerEpoch) -> Result<(), DiskError> {
        for id in self.written.iter() {
            self.partitions[&id].log.close()?;
        }
        self.dir.close(epoch)
    }

    fn update(
        &mut self,
        change: &LocalChange<'_>,
        image: &MetadataImage,
        last_config: &mut LastConfig,
        now: MonoTime,
    ) -> Option<Transition> {
        let partition = match self.partitions.get_mut(&change.id) {
            Some(known) => known,
            None => {
                last_config.take_if(|(topic, _)| *topic != change.id.topic);
                let resolve = || (change.id.topic, (self.cx.config.topics.0)(image, change.topic));
                let (_, config) = last_config.get_or_insert_with(resolve);
                let name = TopicPartition::new(change.topic.clone(), change.id.index);
                let log = match self.recovered.remove(&name) {
                    Some(recovered) => recovered?,
                    None => Log::new(self.dir.clone(), name, change.id.topic, config.log.clone()),
                };
                if log.has_files() {
                    self.written.insert(change.id);
                }
                let create = || Partition::new(change.id, change.state.clone(), log, config, self.cx.me());
                self.partitions.get_or_insert_with(change.id, create)
            }
        };
        let fetched_from = partition.fetcher().map(|(leader, _)| leader);
        let position = |it: &Partition| (it.leader_epoch(), it.partition_epoch(), it.log.high_watermark());
        let before = position(partition);
        let mut transition = partition.apply(change.state, &mut self.cx, now);
        let changed = position(partition) != before;
        let needed = change.state.leader.is_some() && change.state.isr.contains(&self.cx.me());
        if self.in_controlled_shutdown && !needed {
            partition.stop_fetcher(&mut transition);
        }
        if partition.has_lagging_follower() {
            self.watch_lag(change.id, now);
        }
        self.move_fetcher(&transition, fetched_from);
        if changed {
            self.wake(change.id);
        }
        Some(transition)
    }

    fn remove(&mut self, change: &LocalChange<'_>) -> Option<Transition> {
        let mut partition = self.partitions.swap_remove(&change.id)?;
        self.written.swap_remove(&change.id);
        let fetched_from = partition.fetcher().map(|(leader, _)| leader);
        let mut transition = partition.transition(change.state, Role::Removed, Outcome::Removed);
        partition.stop_fetcher(&mut transition);
        self.move_fetcher(&transition, fetched_from);
        if let Err(error) = partition.log.delete() {
            tracing::warn!(broker = %self.cx.me(), "cannot delete {}: {error}", partition.log.partition());
        }
        self.wake(change.id);
        Some(transition)
    }

    /// Carries out what `transition` says of the fetcher.
    fn move_fetcher(&mut self, transition: &Transition, fetched_from: Option<NodeId>) {
        if matches!(transition.fetcher, FetcherAction::Started | FetcherAction::Stopped)
            && let Some(fetcher) = fetched_from.and_then(|leader| self.fetchers.get_mut(&leader))
        {
            fetcher.stop(transition.partition);
        }
        if let (FetcherAction::Started, Some(leader)) = (transition.fetcher, transition.leader) {
            self.fetchers.entry(leader).or_default().start(transition.partition);
        }
    }

    /// A broker that has been unfenced may now join ISRs, and one that has been fenced is no longer waited for.
    fn reconsider_brokers(&mut self, activated: &[NodeId], now: MonoTime) {
        for broker in activated {
            self.sessions.get_mut(broker).into_iter().for_each(Session::unsettle_all);
        }
        let waiting: Vec<PartitionId> = self.lagging.iter().chain(self.waits.deleting()).collect();
        for id in waiting {
            self.reconsider_high_watermark(id, now);
            self.waits.wake(id);
        }
    }

    fn reconfigure(&mut self, delta: &MetadataDelta, image: &MetadataImage, now: MonoTime) {
        let me = ConfigResource::Broker(self.cx.me());
        if delta.configs().any(|resource| *resource == me || *resource == ConfigResource::Cluster) {
            return image.topics().for_each(|topic| self.reconfigure_topic(topic.name(), image, now));
        }
        for resource in delta.configs() {
            if let ConfigResource::Topic(name) = resource {
                self.reconfigure_topic(name, image, now);
            }
        }
    }

    fn reconfigure_topic(&mut self, name: &TopicName, image: &MetadataImage, now: MonoTime) {
        let Some(topic) = image.topic_named(name) else { return };
        let config = (self.cx.config.topics.0)(image, name);
        for (id, _) in topic.partitions() {
            if let Some(partition) = self.partitions.get_mut(&id) {
                partition.reconfigure(&config, self.cx.me());
                // A lower `min.insync.replicas` can let the high watermark move again.
                self.reconsider_high_watermark(id, now);
            }
        }
    }

    pub(super) fn reconsider_high_watermark(&mut self, id: PartitionId, now: MonoTime) {
        if self.partitions.get_mut(&id).is_some_and(|it| it.advance_high_watermark(&mut self.cx, now)) {
            self.wake(id);
        }
    }
}
