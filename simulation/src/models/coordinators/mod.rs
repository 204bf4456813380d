//! What the group and transaction coordinators must answer, write and send.

mod fields;
mod groups;
mod held;
mod transactions;

use std::collections::BTreeMap;

use kafka_protocol::messages::TxnOffsetCommitRequest;
use mootlog_base::{LeaderEpoch, Offset, PartitionId, TopicName};
use mootlog_broker::Broker;
use mootlog_metadata::MetadataImage;
use mootlog_protocol::CallId;
use mootlog_protocol::settings::SettingsView;
use mootlog_protocol::wire::Request;
use mootlog_storage::Batch;
use mootlog_world::Tapped;

use groups::Groups;
pub(super) use groups::StoredGroups;
use transactions::Transactions;

use super::log::{Bounds, LogModel};
use super::{Turn, Verdict, about};

/// A broker's replica of an internal topic, as the model of its replicas has it after the turn.
pub(super) struct OwnLog<'a> {
    pub(super) log: &'a LogModel,
    pub(super) before: Bounds,
    /// Whether it leads, with enough replicas in sync.
    pub(super) can_write: bool,
}

/// One turn of the coordinator of one partition.
struct Shard<'a> {
    turn: &'a Turn<'a>,
    broker: &'a Broker,
    /// The broker's image before this turn.
    image_before: &'a MetadataImage,
    id: PartitionId,
    epoch: LeaderEpoch,
    /// How many partitions its topic has.
    partitions: usize,
    /// The log's batches from before this turn, and those of this turn.
    earlier: &'a [Batch],
    added: &'a [Batch],
    bounds: Bounds,
    before: Bounds,
    can_write: bool,
    /// The TxnOffsetCommits that the broker has yet to answer. One may wait for its verification through an election.
    commits: &'a [(CallId, TxnOffsetCommitRequest)],
}

impl Shard<'_> {
    fn settings(&self) -> SettingsView<'_> {
        self.turn.world.config().settings.view(self.turn.node, self.broker.image())
    }

    /// Whether this is the partition of a group or a transactional id.
    fn holds(&self, key: &str) -> bool {
        place_of(key, self.partitions) == self.id.index.0
    }
}

fn place_of(key: &str, partitions: usize) -> i32 {
    java_hash(key).checked_abs().unwrap_or(0) % partitions as i32
}

fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

/// The models of one broker's coordinators.
#[derive(Debug, Default)]
pub(super) struct Coordinators {
    /// A partition has no model for the rest of a leader epoch in which a fault of the disk has hidden its log.
    led: BTreeMap<PartitionId, (LeaderEpoch, Option<Model>)>,
    commits: Vec<(CallId, TxnOffsetCommitRequest)>,
    image: MetadataImage,
}

#[derive(Debug)]
enum Model {
    Groups(Groups),
    Transactions(Transactions),
}

impl Coordinators {
    pub(super) fn judge<'a>(
        &mut self,
        turn: &'a Turn<'a>,
        broker: &'a Broker,
        stored: &mut StoredGroups,
        own_log: impl Fn(PartitionId) -> Option<OwnLog<'a>>,
    ) -> Verdict {
        self.commits.extend(turn.all().filter_map(|it| match it {
            Tapped::Request(call, Request::TxnOffsetCommit(request)) => Some((call.id, request.clone())),
            _ => None,
        }));
        let (image, commits) = (broker.image(), &self.commits[..]);
        let epoch_led =
            |id| image.partition(id).filter(|it| it.leader == Some(turn.node)).map(|it| it.leader_epoch);
        let lost = self.led.iter().filter(|(id, (epoch, _))| epoch_led(**id) != Some(*epoch));
        for id in Vec::from_iter(lost.map(|(id, _)| *id)) {
            match self.led.remove(&id).and_then(|(_, model)| model) {
                Some(Model::Groups(model)) => model.resign(turn).map_err(about(id))?,
                Some(Model::Transactions(model)) => model.resign(turn).map_err(about(id))?,
                None => {}
            }
        }
        for name in [TopicName::CONSUMER_OFFSETS, TopicName::TRANSACTION_STATE] {
            let Some(topic) = image.topic_named(name) else { continue };
            for (id, state) in topic.partitions().filter(|(_, state)| state.leader == Some(turn.node)) {
                let (epoch, is_elected) = (state.leader_epoch, !self.led.contains_key(&id));
                let model = &mut self.led.entry(id).or_insert((epoch, None)).1;
                let is_visible = |it: &OwnLog<'_>| !it.log.is_unknown && turn.is_healthy && !turn.is_rotten;
                let Some(OwnLog { log, before, can_write }) = own_log(id).filter(is_visible) else {
                    *model = None;
                    continue;
                };
                let batches = log.batches_from(Offset::ZERO);
                let (earlier, added) = batches.split_at(batches.partition_point(|batch| match is_elected {
                    true => batch.leader_epoch() < epoch,
                    false => batch.base_offset() < before.end,
                }));
                let (partitions, bounds) = (topic.partition_count(), log.bounds);
                let shard = Shard {
                    turn,
                    broker,
                    image_before: &self.image,
                    id,
                    epoch,
                    partitions,
                    earlier,
                    added,
                    bounds,
                    before,
                    can_write,
                    commits,
                };
                if is_elected && name == TopicName::CONSUMER_OFFSETS {
                    *model = Some(Model::Groups(Groups::load(&shard, stored)));
                } else if is_elected {
                    *model = Some(Model::Transactions(Transactions::load(&shard)));
                }
                match model {
                    Some(Model::Groups(model)) => model.judge(&shard, stored).map_err(about(id))?,
                    Some(Model::Transactions(model)) => model.judge(&shard).map_err(about(id))?,
                    None => {}
                }
            }
        }
        self.commits.retain(|(call, _)| turn.reply_to(*call).is_none());
        if self.image.end_offset() != image.end_offset() {
            self.image = image.clone();
        }
        Ok(())
    }
}
