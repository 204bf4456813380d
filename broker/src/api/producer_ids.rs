//! The broker's supply of producer ids, which the controller hands out in blocks (KIP-730).

use std::collections::VecDeque;
use std::ops::Range;

use kafka_protocol::messages::{self, InitProducerIdRequest, InitProducerIdResponse};
use mootlog_base::{ApiError, ErrorCode, ProducerId};
use mootlog_metadata::quorum::{ControllerRequest, ControllerResponse};
use mootlog_protocol::CallId;

use super::{Asked, CONTROLLER_TIMEOUT, Services};

/// The next block is asked for this early, so that nobody waits for it.
const LOW_WATER: i64 = 100;

#[derive(Debug, Default)]
pub(super) struct ProducerIds {
    blocks: VecDeque<Range<ProducerId>>,
    asking: bool,
    /// Idempotent producers that found the supply empty.
    waiting: Vec<CallId>,
}

impl Services {
    pub(crate) fn take_producer_id(&mut self) -> Option<ProducerId> {
        let blocks = &mut self.producer_ids.blocks;
        let id = blocks.front().map(|block| block.start);
        if let Some(block) = blocks.front_mut() {
            block.start = block.start.next();
        }
        blocks.retain(|block| !block.is_empty());
        self.refill_producer_ids();
        id
    }

    pub(crate) fn refill_producer_ids(&mut self) {
        let left: i64 = self.producer_ids.blocks.iter().map(|block| block.end.0 - block.start.0).sum();
        if left < LOW_WATER && !std::mem::replace(&mut self.producer_ids.asking, true) {
            self.ask(ControllerRequest::AllocateProducerIds, CONTROLLER_TIMEOUT, Asked::ProducerIds);
        }
    }

    pub(crate) fn take_producer_ids(&mut self, answer: Result<ControllerResponse, ApiError>) {
        self.producer_ids.asking = false;
        let waiting = std::mem::take(&mut self.producer_ids.waiting);
        if let Ok(ControllerResponse::AllocateProducerIds(block)) = answer {
            self.producer_ids.blocks.push_back(block);
            waiting.into_iter().for_each(|call| self.grant_producer_id(call));
        } else {
            waiting
                .into_iter()
                .for_each(|call| self.reply(call, refusal(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)));
        }
    }

    /// InitProducerId without a transactional id. Even a producer that names its id gets a new one.
    pub(super) fn init_idempotent_producer(&mut self, call: CallId, request: &InitProducerIdRequest) {
        if (request.producer_id.0 == -1) != (request.producer_epoch == -1) {
            return self.reply(call, refusal(ErrorCode::INVALID_REQUEST));
        }
        self.grant_producer_id(call);
    }

    fn grant_producer_id(&mut self, call: CallId) {
        match self.take_producer_id() {
            Some(id) => self
                .reply(call, InitProducerIdResponse::default().with_producer_id(messages::ProducerId(id.0))),
            None => self.producer_ids.waiting.push(call),
        }
    }
}

fn refusal(code: ErrorCode) -> InitProducerIdResponse {
    InitProducerIdResponse::default()
        .with_error_code(code.0)
        .with_producer_id((-1).into())
        .with_producer_epoch(-1)
}
