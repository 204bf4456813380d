//! A share consumer's session with one broker, and what it does with the records that it acquires there.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{
    DescribeConfigsRequest, DescribeConfigsResponse, IncrementalAlterConfigsRequest, ShareAcknowledgeRequest,
    ShareAcknowledgeResponse, ShareFetchRequest, ShareFetchResponse, share_acknowledge_request,
    share_fetch_request,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, NodeId, PartitionId, Rng};
use mootlog_protocol::rule::GROUP_RESOURCE;
use mootlog_protocol::wire::{topic_id, wire_uuid};
use mootlog_storage::{Batch, Batches};

use crate::actor::{Context, Reply};
use crate::clients::group::asking::{Asking, Lane, succeeded};

const OFFSET_RESET: &str = "share.auto.offset.reset";
const EARLIEST: &str = "earliest";
const NEWEST_VERSION: i16 = 2;
const OPENING: i32 = 0;
const CLOSING: i32 = -1;

const GAP: i8 = 0;
const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const REJECT: i8 = 3;
const RENEW: i8 = 4;

#[derive(Debug)]
pub(super) struct Member {
    pub(super) group: StrBytes,
    pub(super) id: StrBytes,
    pub(super) lock: Duration,
    /// Set once the faults have ended.
    pub(super) accepts_all: bool,
}

#[derive(Debug, Default)]
pub(super) struct Session {
    asking: Asking<Question>,
    /// Whether the broker is known to start the group at the earliest offset. A group can only be told so while it runs.
    reads_from_earliest: Option<bool>,
    epoch: i32,
    partitions: Vec<PartitionId>,
    /// The offsets that it has acquired, and whether each holds a record.
    held: BTreeMap<PartitionId, BTreeMap<i64, bool>>,
}

#[derive(Clone, Copy, Debug)]
enum Question {
    Describe,
    Configure,
    Fetch,
    Acknowledge,
}

/// For each partition, ranges of offsets with their types.
type Acknowledgements = BTreeMap<PartitionId, Vec<(i64, i64, Vec<i8>)>>;

/// The topics of either request. Their types differ only in name.
macro_rules! topics {
    ($module:ident::{$topic:ident, $partition:ident}, $acknowledgements:expr) => {{
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for (id, ranges) in $acknowledgements {
            let batches = ranges.into_iter().map(|(first, last, types)| {
                let batch = $module::AcknowledgementBatch::default().with_acknowledge_types(types);
                batch.with_first_offset(first).with_last_offset(last)
            });
            let partition = $module::$partition::default().with_partition_index(id.index.0);
            topics
                .entry(id.topic)
                .or_default()
                .push(partition.with_acknowledgement_batches(batches.collect()));
        }
        let topic = |(id, partitions)| {
            $module::$topic::default().with_topic_id(wire_uuid(id)).with_partitions(partitions)
        };
        topics.into_iter().map(topic).collect()
    }};
}

impl Session {
    pub(super) fn act(
        &mut self,
        cx: &mut Context<'_>,
        member: &Member,
        broker: NodeId,
        wanted: &[PartitionId],
    ) {
        if !self.asking.is_free(cx) || (wanted.is_empty() && self.epoch == OPENING) {
            return;
        }
        if self.reads_from_earliest != Some(true) {
            // If the broker has gone, these are the partitions whose leaders must be looked up again.
            self.partitions = wanted.to_vec();
            return self.configure(cx, member, broker);
        }
        let is_newest = cx.version_for::<ShareFetchRequest>(broker, NEWEST_VERSION) == NEWEST_VERSION;
        let choice = if member.accepts_all || self.held.is_empty() { u64::MAX } else { cx.rng().below(24) };
        match choice {
            _ if self.epoch == OPENING => self.fetch(cx, member, broker, wanted, Acknowledgements::new()),
            0 => {
                self.held.clear();
                self.fetch(cx, member, broker, wanted, Acknowledgements::new());
            }
            1 => self.fetch(cx, member, broker, wanted, Acknowledgements::new()),
            2 | 3 if is_newest => self.acknowledge(cx, member, broker, self.ranges(|_, _| RENEW)),
            _ => {
                let acknowledgements = self.decide(cx.rng(), member);
                if wanted.is_empty() || choice == 4 {
                    self.epoch = CLOSING;
                }
                match self.epoch == CLOSING || choice < 12 {
                    true => self.acknowledge(cx, member, broker, acknowledgements),
                    false => self.fetch(cx, member, broker, wanted, acknowledgements),
                }
            }
        }
    }

    fn configure(&mut self, cx: &mut Context<'_>, member: &Member, broker: NodeId) {
        let (to, group) = ((broker, Lane::Records), member.group.clone());
        if self.reads_from_earliest.take().is_none() {
            let resource = DescribeConfigsResource::default()
                .with_resource_type(GROUP_RESOURCE)
                .with_resource_name(group);
            let resource = resource.with_configuration_keys(Some(vec![OFFSET_RESET.into()]));
            let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
            return self.asking.ask(cx, to, (&request, 4), Question::Describe);
        }
        let setting =
            AlterableConfig::default().with_name(OFFSET_RESET.into()).with_value(Some(EARLIEST.into()));
        let resource =
            AlterConfigsResource::default().with_resource_type(GROUP_RESOURCE).with_resource_name(group);
        let request = IncrementalAlterConfigsRequest::default()
            .with_resources(vec![resource.with_configs(vec![setting])]);
        self.asking.ask(cx, to, (&request, 1), Question::Configure);
    }

    /// Gives up all that it holds. One offset in 41 is never accepted, so that some records reach the limit.
    fn decide(&mut self, rng: &mut Rng, member: &Member) -> Acknowledgements {
        let draw = |rng: &mut Rng| match rng.below(10) {
            0 | 1 => RELEASE,
            2 => REJECT,
            _ => ACCEPT,
        };
        let for_all = rng.one_in(2).then(|| draw(rng));
        let decided = self.ranges(|offset, is_record| match is_record {
            false => GAP,
            true if member.accepts_all => ACCEPT,
            true if offset % 41 == 5 => RELEASE,
            true => for_all.unwrap_or_else(|| draw(rng)),
        });
        self.held.clear();
        decided
    }

    fn ranges(&self, mut type_of: impl FnMut(i64, bool) -> i8) -> Acknowledgements {
        let each = self.held.iter().map(|(id, held)| {
            let typed = Vec::from_iter(
                held.iter().map(|(offset, is_record)| (*offset, type_of(*offset, *is_record))),
            );
            let ranges = typed.chunk_by(|a, b| a.0 + 1 == b.0).map(|run| {
                let mut types = Vec::from_iter(run.iter().map(|it| it.1));
                if types.iter().all(|it| *it == run[0].1) {
                    types.truncate(1);
                }
                (run[0].0, run[run.len() - 1].0, types)
            });
            (*id, ranges.collect())
        });
        each.collect()
    }

    fn fetch(
        &mut self,
        cx: &mut Context<'_>,
        member: &Member,
        broker: NodeId,
        wanted: &[PartitionId],
        mut named: Acknowledgements,
    ) {
        wanted.iter().for_each(|id| _ = named.entry(*id).or_default());
        let known =
            BTreeSet::from_iter(self.partitions.iter().filter(|_| self.epoch != OPENING).chain(named.keys()));
        let forgotten = known.into_iter().filter(|id| !wanted.contains(id)).map(|id| {
            share_fetch_request::ForgottenTopic::default()
                .with_topic_id(wire_uuid(id.topic))
                .with_partitions(vec![id.index.0])
        });
        let is_newest = cx.version_for::<ShareFetchRequest>(broker, NEWEST_VERSION) == NEWEST_VERSION;
        let rng = cx.rng();
        let request = ShareFetchRequest::default()
            .with_group_id(Some(member.group.clone().into()))
            .with_member_id(Some(member.id.clone()))
            .with_share_session_epoch(self.epoch)
            .with_max_wait_ms(250)
            .with_min_bytes(1)
            .with_max_bytes(if rng.one_in(8) { 300 } else { 1 << 20 })
            .with_max_records([3, 20, 500][rng.index(3)])
            .with_batch_size([5, 500][rng.index(2)])
            .with_share_acquire_mode((is_newest && rng.one_in(3)).into())
            .with_forgotten_topics_data(forgotten.collect())
            .with_topics(topics!(share_fetch_request::{FetchTopic, FetchPartition}, named));
        self.partitions = wanted.to_vec();
        self.asking.ask(cx, (broker, Lane::Records), (&request, NEWEST_VERSION), Question::Fetch);
    }

    fn acknowledge(
        &mut self,
        cx: &mut Context<'_>,
        member: &Member,
        broker: NodeId,
        named: Acknowledgements,
    ) {
        let request = ShareAcknowledgeRequest::default()
            .with_group_id(Some(member.group.clone().into()))
            .with_member_id(Some(member.id.clone()))
            .with_share_session_epoch(self.epoch)
            .with_is_renew_ack(named.values().flatten().any(|range| range.2 == [RENEW]))
            .with_topics(topics!(share_acknowledge_request::{AcknowledgeTopic, AcknowledgePartition}, named));
        self.asking.ask(cx, (broker, Lane::Records), (&request, NEWEST_VERSION), Question::Acknowledge);
    }

    /// Takes `reply` if it is this session's. Returns the partitions whose leaders must be looked up again.
    pub(super) fn take(&mut self, cx: &mut Context<'_>, member: &Member, reply: &Reply) -> Vec<PartitionId> {
        let Some((question, _)) = self.asking.take(cx, reply) else { return Vec::new() };
        let failed = self.take_answer(question, reply).unwrap_or_else(|code| {
            self.epoch = OPENING;
            self.reads_from_earliest.take_if(|_| code == ErrorCode::NETWORK_EXCEPTION);
            self.asking.back_off(cx);
            self.partitions.clone()
        });
        if !failed.is_empty() || matches!(question, Question::Configure) {
            self.asking.back_off(cx);
        } else if !self.held.is_empty() && !member.accepts_all {
            let longest = if cx.rng().one_in(12) { member.lock * 3 / 2 } else { Duration::from_millis(40) };
            let work = cx.rng().duration(Duration::from_millis(1)..=longest);
            self.asking.pause(cx, work);
        }
        failed
    }

    fn take_answer(&mut self, question: Question, reply: &Reply) -> Result<Vec<PartitionId>, ErrorCode> {
        let mut failed = Vec::new();
        match question {
            Question::Describe => {
                let results = reply.decode::<DescribeConfigsResponse>()?.results;
                let mut values = results.iter().flat_map(|it| &it.configs).map(|it| it.value.as_deref());
                self.reads_from_earliest = Some(values.any(|value| value == Some(EARLIEST)));
                return Ok(failed);
            }
            Question::Configure => return Ok(failed),
            Question::Acknowledge => succeeded([reply.decode::<ShareAcknowledgeResponse>()?.error_code])?,
            Question::Fetch => {
                let response = reply.decode::<ShareFetchResponse>()?;
                succeeded([response.error_code])?;
                for topic in response.responses {
                    for it in topic.partitions {
                        let id = PartitionId::new(topic_id(topic.topic_id), it.partition_index);
                        failed.extend((it.error_code != 0).then_some(id));
                        let batches = Batches::new(it.records.unwrap_or_default()).map_while(Result::ok);
                        let records = BTreeSet::from_iter(
                            batches.filter(|it| !it.is_control()).flat_map(filled_offsets),
                        );
                        for offset in
                            it.acquired_records.iter().flat_map(|it| it.first_offset..=it.last_offset)
                        {
                            self.held.entry(id).or_default().insert(offset, records.contains(&offset));
                        }
                    }
                }
            }
        }
        self.epoch += 1;
        Ok(failed)
    }
}

/// The offsets that hold records. A damaged batch cannot show that any is empty, so none may be acknowledged as a gap.
fn filled_offsets(batch: Batch) -> Vec<i64> {
    match batch.verify_checksum().and_then(|()| batch.records()) {
        Ok(records) => records.iter().map(|record| record.offset.0).collect(),
        Err(_) => (batch.base_offset().0..batch.next_offset().0).collect(),
    }
}
