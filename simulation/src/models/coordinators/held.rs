//! When a coordinator's answer must go out: once what it tells has committed, and no later.

use std::fmt::Debug;

use mootlog_base::{ErrorCode, MonoTime, Offset};

use crate::models::{Turn, Verdict, must};

pub(super) trait Refusable: Debug + PartialEq {
    /// Whether it refuses the whole request with this error.
    fn is_refusal(&self, code: ErrorCode) -> bool;
}

#[derive(Debug)]
pub(super) struct Held<A> {
    pub(super) due: A,
    /// The high watermarks from which it may go out, and from which it must.
    may: Offset,
    must: Offset,
    deadline: Option<MonoTime>,
    /// The error that it gives at its deadline.
    pub(super) timed_out: ErrorCode,
    /// What it gives in place of any refusal, if the release hides those from this request.
    pub(super) for_refusal: Option<A>,
}

impl<A: Refusable> Held<A> {
    pub(super) fn at_once(due: A) -> Self {
        Self { deadline: None, ..Self::until(due, Offset::ZERO..Offset::ZERO, MonoTime::ZERO) }
    }

    pub(super) fn until(due: A, committed: std::ops::Range<Offset>, deadline: MonoTime) -> Self {
        let timed_out = ErrorCode::COORDINATOR_NOT_AVAILABLE;
        Self {
            due,
            may: committed.start,
            must: committed.end,
            deadline: Some(deadline),
            timed_out,
            for_refusal: None,
        }
    }

    /// Judges what the turn has answered, if anything. A broker that leads no more has no high watermark.
    pub(super) fn check(
        &self,
        model: &'static str,
        turn: &Turn<'_>,
        high_watermark: Option<Offset>,
        given: Option<&A>,
    ) -> Verdict {
        let is_expired = self.deadline.is_some_and(|deadline| deadline <= turn.now.mono);
        let refuses =
            |given: &A, code| self.for_refusal.as_ref().map_or(given.is_refusal(code), |it| it == given);
        let is_right = match (given, high_watermark) {
            (Some(given), _) if is_expired && refuses(given, self.timed_out) => true,
            (Some(given), Some(committed)) => *given == self.due && committed >= self.may,
            (Some(given), None) => refuses(given, ErrorCode::NOT_COORDINATOR),
            (None, Some(committed)) => committed < self.must && !(is_expired && turn.is_timers),
            (None, None) => false,
        };
        let Self { due, may, .. } = self;
        must!(
            model,
            is_right,
            "answers {given:?} at the high watermark {high_watermark:?}, and must answer {due:?} once that is {may}"
        );
        Ok(())
    }
}
