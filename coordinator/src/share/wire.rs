//! The five requests by which Kafka's brokers reach a share coordinator. Here only tools send them.

use std::fmt;

use kafka_protocol::messages::*;
use mootlog_base::{ErrorCode, LeaderEpoch, Offset, PartitionId};
use mootlog_protocol::CallId;
use mootlog_protocol::wire::{Response, topic_id};

use super::coordinator::{Requester, ShareCoordinator};
use super::message::{DeliveryState, ShareKey, ShareState, StateBatch, StateEpoch, StateOp, StateResult};
use super::record::start_offset;
use crate::host::Host;

/// The reply to a request, of whose partitions some still wait for their logs.
pub(super) struct PartialReply {
    results: Vec<StateResult>,
    left: usize,
    finish: Box<dyn FnOnce(Vec<StateResult>) -> Response + Send + Sync>,
}

impl fmt::Debug for PartialReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PartialReply").field("left", &self.left).finish_non_exhaustive()
    }
}

/// The most partitions that one request may name. Each takes a wait, and a read takes a copy of its state.
const MAX_PARTITIONS: usize = 10_000;

/// Writes the handler of one request, given the question in each partition and the fields of its answer.
macro_rules! handlers {
    ($(
        $name:ident($request:ident) -> $response:ident, $module:ident::$topic:ident:
        |$asked:pat_param| $op:expr => |$entry:ident, $state:pat_param| $answer:expr;
    )*) => {$(
        pub fn $name(&mut self, host: &mut dyn Host, call: CallId, request: $request) {
            let partitions = request.topics.iter().map(|topic| topic.partitions.len());
            if request.group_id.is_empty() || partitions.clone().any(|count| count == 0) {
                return host.reply(call, $response::default().into());
            }
            let (group, is_too_large) = (request.group_id.as_str().into(), partitions.sum::<usize>() > MAX_PARTITIONS);
            let mut questions = Vec::new();
            for topic in request.topics.iter().filter(|_| !is_too_large) {
                for it in &topic.partitions {
                    let partition = PartitionId::new(topic_id(topic.topic_id), it.partition);
                    let $asked = it;
                    questions.push((ShareKey { group: Clone::clone(&group), partition }, $op));
                }
            }
            self.serve_all(host, call, questions, move |results| {
                let mut results = results.into_iter();
                let topics = request.topics.iter().map(|topic| {
                    let partitions = topic.partitions.iter().map(|it| {
                        let $entry = $module::PartitionResult::default().with_partition(it.partition);
                        match results.next().unwrap_or(Err(ErrorCode::INVALID_REQUEST)) {
                            Ok($state) => $answer,
                            Err(code) => $entry.with_error_code(code.0),
                        }
                    });
                    $module::$topic::default().with_topic_id(topic.topic_id).with_partitions(partitions.collect())
                });
                $response::default().with_results(topics.collect()).into()
            });
        }
    )*};
}

impl ShareCoordinator {
    handlers! {
        initialize_state(InitializeShareGroupStateRequest) -> InitializeShareGroupStateResponse,
            initialize_share_group_state_response::InitializeStateResult:
            |it| Some(StateOp::Initialize {
                state_epoch: StateEpoch(it.state_epoch),
                start_offset: start_offset(it.start_offset),
            }) => |entry, _| entry;
        read_state(ReadShareGroupStateRequest) -> ReadShareGroupStateResponse,
            read_share_group_state_response::ReadStateResult:
            |it| Some(StateOp::Read { leader_epoch: LeaderEpoch(it.leader_epoch) }) => |entry, state| entry
                .with_state_epoch(state.state_epoch.0)
                .with_start_offset(state.start_offset.unwrap_or(Offset::NONE).0)
                .with_state_batches(state.batches.iter().map(wire_batch).collect());
        write_state(WriteShareGroupStateRequest) -> WriteShareGroupStateResponse,
            write_share_group_state_response::WriteStateResult:
            |it| change(it).map(StateOp::Write) => |entry, _| entry;
        delete_state(DeleteShareGroupStateRequest) -> DeleteShareGroupStateResponse,
            delete_share_group_state_response::DeleteStateResult:
            |_| Some(StateOp::Delete) => |entry, _| entry;
        read_summary(ReadShareGroupStateSummaryRequest) -> ReadShareGroupStateSummaryResponse,
            read_share_group_state_summary_response::ReadStateSummaryResult:
            |_| Some(StateOp::Summary) => |entry, state| entry
                .with_state_epoch(state.state_epoch.0)
                .with_leader_epoch(state.leader_epoch.0)
                .with_start_offset(state.start_offset.unwrap_or(Offset::NONE).0)
                .with_delivery_complete_count(state.finished_count);
    }

    /// A partition without a question was malformed.
    fn serve_all(
        &mut self,
        host: &mut dyn Host,
        call: CallId,
        questions: Vec<(ShareKey, Option<StateOp>)>,
        finish: impl FnOnce(Vec<StateResult>) -> Response + Send + Sync + 'static,
    ) {
        let results = vec![Err(ErrorCode::INVALID_REQUEST); questions.len()];
        let left = questions.iter().filter(|(_, op)| op.is_some()).count();
        if left == 0 {
            return host.reply(call, finish(results));
        }
        self.partial_replies.insert(call, PartialReply { results, left, finish: Box::new(finish) });
        for (place, (key, op)) in questions.into_iter().enumerate() {
            if let Some(op) = op {
                self.serve(host, Requester::Client(call, place), &key, op);
            }
        }
    }

    pub(super) fn fill_reply(
        &mut self,
        host: &mut dyn Host,
        call: CallId,
        place: usize,
        result: StateResult,
    ) {
        let mut reply = self.partial_replies.remove(&call).expect("a reply is held until its last answer");
        reply.results[place] = result;
        reply.left -= 1;
        if reply.left == 0 {
            host.reply(call, (reply.finish)(reply.results));
        } else {
            self.partial_replies.insert(call, reply);
        }
    }
}

/// Gives `None` if a batch has a state that is never stored.
fn change(written: &write_share_group_state_request::PartitionData) -> Option<ShareState> {
    let batches = written.state_batches.iter().map(|it| {
        Some(StateBatch {
            first: Offset(it.first_offset),
            last: Offset(it.last_offset),
            state: DeliveryState::of_code(it.delivery_state)?,
            delivery_count: it.delivery_count,
        })
    });
    Some(ShareState {
        state_epoch: StateEpoch(written.state_epoch),
        leader_epoch: LeaderEpoch(written.leader_epoch),
        start_offset: start_offset(written.start_offset),
        finished_count: written.delivery_complete_count,
        batches: batches.collect::<Option<_>>()?,
    })
}

fn wire_batch(batch: &StateBatch) -> read_share_group_state_response::StateBatch {
    read_share_group_state_response::StateBatch::default()
        .with_first_offset(batch.first.0)
        .with_last_offset(batch.last.0)
        .with_delivery_state(batch.state as i8)
        .with_delivery_count(batch.delivery_count)
}
