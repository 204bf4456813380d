//! Responses that wait for several partitions, each of which ends in its own time.

use std::collections::BTreeMap;

use mootlog_protocol::CallId;
use mootlog_protocol::wire::Response;

use crate::api::Services;

/// One partition's place in a response.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub(super) call: CallId,
    pub(super) topic: usize,
    pub(super) partition: usize,
}

/// Each unfinished response, with the number of its slots that are still open.
#[derive(Debug, Default)]
pub(crate) struct Gathering(BTreeMap<CallId, (Response, usize)>);

impl Services {
    /// Sends `response` once `open` slots have been filled.
    pub(super) fn reply_when_filled(&mut self, call: CallId, response: Response, open: usize) {
        if open == 0 {
            return self.reply(call, response);
        }
        self.gathering.0.insert(call, (response, open));
    }

    pub(super) fn fill(&mut self, slot: Slot, fill: impl FnOnce(&Self, &mut Response)) {
        let (mut response, open) = self.gathering.0.remove(&slot.call).expect("a slot is filled once");
        fill(self, &mut response);
        self.reply_when_filled(slot.call, response, open - 1);
    }
}
