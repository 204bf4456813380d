//! Making a [`Timeline`] of a cluster's events, as they happen.

use mootlog_base::{ErrorCode, MonoTime, NodeId, PartitionId, TopicId, TopicName};
use mootlog_coordinator::{CoordinatorEvent, partition_for};
use mootlog_metadata::MetadataImage;

use super::lag::Ends;
use super::note::{Aim, NoteKind, name, subject};
use super::track::Rank;
use super::{Concern, Picture, Timeline};
use crate::verdict::evidence::{Context, Event, Exchange};
use crate::verdict::{ClusterView, Input, Verdict};
use crate::{Fault, FaultChange};

/// Keeps the timeline of a running cluster.
#[derive(Clone, Debug, Default)]
pub struct Observer {
    pub(super) timeline: Timeline,
    /// The metadata that the timeline has been told of.
    pub(super) image: MetadataImage,
    /// What the records since then name. They take effect together, at the end of a transaction.
    pub(super) touched: Vec<PartitionId>,
    pub(super) removed: Vec<TopicId>,
    pub(super) ends: Ends,
}

impl Observer {
    /// Begins with a cluster whose metadata is `image`.
    pub fn new(image: MetadataImage, controllers: impl Iterator<Item = NodeId>) -> Self {
        let mut observer = Self { image, ..Self::default() };
        controllers
            .for_each(|id| observer.timeline.cluster.nodes.entry(id).or_default().is_controller = true);
        observer
    }

    /// What there is to draw at this time.
    pub fn picture(&self, now: MonoTime) -> Picture {
        let mut copy = self.clone();
        copy.at(now).add_up_lags(i64::MAX);
        Picture::new(copy.timeline, copy.image.partition_count(), copy.image)
    }

    /// Whether [`make_room`](Self::make_room) is due. Asking costs next to nothing.
    pub fn needs_room(&mut self) -> bool {
        self.timeline.needs_room()
    }

    /// Drops much of what has nothing to do with these findings.
    pub fn make_room(&mut self, concerns: &[Concern<'_>]) {
        self.timeline.follow_all(concerns, &self.image);
        self.timeline.make_room(concerns);
    }

    /// Sets the time for the calls that follow.
    pub fn at(&mut self, now: MonoTime) -> &mut Self {
        let ms = (now.as_micros() / 1000) as i64;
        self.add_up_lags(ms);
        self.timeline.run_out_faults(ms);
        self.timeline.set_time(ms);
        self
    }

    fn add_up_lags(&mut self, now_ms: i64) {
        if let Some(moment) = self.ends.take_due(now_ms) {
            let offsets =
                self.timeline.groups.values_mut().map(|group| 1 + group.add_up_lag(moment, &self.ends));
            let offsets = offsets.sum();
            self.ends.added_up(offsets);
        }
    }

    /// A command is about to be carried out, or refused.
    pub fn command_begins(&mut self, aim: Option<Aim>) {
        self.add_up_lags(i64::MAX);
        self.timeline.cluster.command_begins(&self.timeline.clock, aim);
    }

    /// A command that is no fault was carried out.
    pub fn command(&mut self, kind: NoteKind, command: &str, words: &str) {
        self.timeline.command(kind, command, words);
    }

    /// The faults in force changed.
    pub fn fault(&mut self, change: &FaultChange) {
        self.timeline.fault_changed(change);
    }

    /// A rule acts on a client's request. `done` completes "the broker is made to".
    pub fn rule(&mut self, fault: &Fault, (broker, client): (NodeId, &str), label: &str, done: &str) {
        self.timeline.rule(fault, (broker, client), label, done);
    }

    /// A broker is about to start for the first time, in a cluster that is running.
    pub fn add_broker(&mut self, broker: NodeId) {
        self.timeline.cluster.add(broker);
    }

    /// A node has this status, or is running.
    pub fn status(&mut self, node: NodeId, status: Option<String>) {
        self.timeline.cluster.set_status(&mut self.timeline.clock, node, status);
    }

    /// Gives `input` to the verdict, which pairs requests with their replies, and takes note of what it makes of it.
    pub fn watch(&mut self, verdict: &mut Verdict, cluster: &dyn ClusterView, input: Input<'_>) {
        let error = if let Input::Reply(_, Some(response)) = &input { response.first_error() } else { None };
        verdict.observe_and_tell(cluster, input, |cx, event| self.client_event(cx, event, error));
    }

    /// Most of the verdict's events are about records, which the logs' own lanes show.
    fn client_event(&mut self, cx: Context<'_>, event: Event<'_>, error: Option<ErrorCode>) {
        if let Event::Answered(exchange) = event {
            self.at(cx.now()).answered(cx, exchange, error);
        } else if let Event::Closed { id, connection, by_client } = event {
            let Timeline { clock, clients, .. } = &mut self.at(cx.now()).timeline;
            if let Some(client) = clients.get_mut(name(&connection.name)) {
                client.closed(clock, &connection.name, (id, connection.broker), by_client);
            }
        } else if let Event::Committed { client, group, partition, offset } = event {
            let Self { timeline: Timeline { clock, groups, .. }, image, ends, .. } = self.at(cx.now());
            let Some(topic) = image.topic(partition.topic) else { return };
            let (names, commit) = ((group.as_str(), client.name.as_str()), (partition, topic.name(), offset));
            subject(groups, group).committed(clock, (ends, cx.cluster), names, commit);
            ends.mark_changed(clock.tick());
        }
    }

    fn answered(&mut self, cx: Context<'_>, exchange: &Exchange, error: Option<ErrorCode>) {
        let Timeline { clock, clients, tracks, transactions, .. } = &mut self.timeline;
        let client = &exchange.client.name;
        if let Some(id) = subject(clients, client).answered(clock, cx, exchange, error) {
            let describe = || super::replicas::describe(&self.image, id);
            let at = clock.now.at;
            tracks.follow(clock, id, Rank::Troubled, describe).into_iter().for_each(|it| it.story.era = at);
        }
        let transaction = exchange.ask.transactional_id().and_then(|id| transactions.get_mut(name(id)));
        if let Some(transaction) = transaction.filter(|it| it.client.as_deref() != Some(name(client))) {
            transaction.client = Some(name(client).into());
        }
    }

    /// One of a broker's coordinators has something to tell.
    pub fn coordinated(&mut self, cluster: &dyn ClusterView, broker: NodeId, event: CoordinatorEvent) {
        let Self { timeline: Timeline { clock, groups, transactions, .. }, image, ends, .. } = self;
        // A broker with stale metadata goes on with what has moved to another, but nothing that it decides counts.
        let has_moved = |topic, key: &str| {
            let state = partition_for(image, topic, key).and_then(|id| image.partition(id));
            state.is_some_and(|state| state.leader != Some(broker))
        };
        match event {
            CoordinatorEvent::Group { id, .. } if has_moved(TopicName::CONSUMER_OFFSETS, &id) => {}
            CoordinatorEvent::Transaction { id, .. } if has_moved(TopicName::TRANSACTION_STATE, &id) => {}
            CoordinatorEvent::ShareState(key)
                if has_moved(TopicName::SHARE_GROUP_STATE, &key.to_string()) => {}
            CoordinatorEvent::ShareState(key) => {
                let state = cluster.broker(broker).and_then(|it| it.share_state(&key));
                if let Some(group) = groups.get_mut(name(&key.group)) {
                    group.read_share_state(clock, (ends, cluster), image, key.partition, state);
                }
            }
            CoordinatorEvent::Group { id, reasons } => {
                let group = subject(groups, &id);
                match cluster.broker(broker).and_then(|it| it.group(&id)) {
                    Some(mut summary) => {
                        // Kafka calls a share group stable while its members have yet to hear of their partitions.
                        if cluster
                            .broker(broker)
                            .and_then(|it| it.share_group(&id))
                            .is_some_and(|it| !it.is_settled)
                        {
                            summary.state = "Reconciling".into();
                        }
                        group.changed(clock, broker, &summary, &reasons);
                        group.read_offsets((ends, cluster), image, &summary);
                    }
                    None => group.deleted(clock, &id),
                }
                group.add_up_lag(clock.now, ends);
            }
            CoordinatorEvent::Transaction { id, change } => {
                subject(transactions, &id).changed(clock, broker, &id, change)
            }
        }
    }
}
