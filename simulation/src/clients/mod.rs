//! The model clients. They are ordinary [`Actor`](crate::Actor)s that tell the checkers what they do and see.

pub(crate) mod admin;
mod auditor;
pub(crate) mod consumer;
pub(crate) mod erratic;
pub(crate) mod group;
pub(crate) mod guest;
pub(crate) mod legacy;
mod payload;
pub(crate) mod producer;
pub(crate) mod share;
pub(crate) mod single;
pub(crate) mod transaction;
pub(crate) mod trim;
pub(crate) mod zombie;

use std::time::Duration;

pub(crate) use auditor::Auditor;
use mootlog_base::ErrorCode;

use crate::actor::Context;

/// How long a client waits after an error.
const BACKOFF: Duration = Duration::from_millis(50);

/// A timer that is set at most once at a time.
#[derive(Debug, Default)]
struct RetryTimer {
    set: bool,
}

impl RetryTimer {
    fn set(&mut self, cx: &mut Context<'_>) {
        if !std::mem::replace(&mut self.set, true) {
            cx.set_timer(BACKOFF, 0);
        }
    }

    fn fired(&mut self) {
        self.set = false;
    }
}

/// Whether a produce that got `code` is known not to have been appended. Most errors can follow an append.
fn was_not_appended(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::NOT_ENOUGH_REPLICAS
            | ErrorCode::CORRUPT_MESSAGE
            | ErrorCode::INVALID_RECORD
            | ErrorCode::MESSAGE_TOO_LARGE
            | ErrorCode::RECORD_LIST_TOO_LARGE
            | ErrorCode::INVALID_TIMESTAMP
            | ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
            | ErrorCode::INVALID_PRODUCER_EPOCH
            | ErrorCode::TOPIC_AUTHORIZATION_FAILED
    )
}
