//! How a broker asks about share state: it finds whoever knows, keeps each key's changes in order, and tries again.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mootlog_base::{ErrorCode, MonoTime, NodeId, Offset, PartitionId, Timers, TopicName};
use mootlog_coordinator::share::{Answer, Question, RequestId, ShareKey, ShareMessage, StateOp};

use crate::api::Services;
use crate::{Message, Outgoing};

/// For how long a question for a share coordinator is asked again.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long one attempt waits for its answer.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait before the next attempt, unless new metadata comes first.
const BACKOFF: Duration = Duration::from_millis(100);

/// The part of the broker that gets the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Asker {
    Leader,
    GroupCoordinator,
}

#[derive(Debug, Default)]
pub(crate) struct ShareQuestions {
    open: BTreeMap<RequestId, Open>,
    /// The questions that may change a key's state. Only the first of each queue is under way.
    queues: BTreeMap<(Asker, ShareKey), VecDeque<RequestId>>,
    /// When each gives up on its attempt, or makes the next.
    timers: Timers<RequestId>,
    /// It is drawn with the first question, so that a cluster without share groups uses no randomness for it.
    last_request: Option<RequestId>,
    answered: VecDeque<Answered>,
}

#[derive(Debug)]
struct Open {
    asker: Asker,
    key: ShareKey,
    question: Question,
    give_up_at: MonoTime,
    /// The broker whose answer is awaited. There is none in a queue, or between two attempts.
    sent_to: Option<NodeId>,
}

#[derive(Debug)]
pub(crate) struct Answered {
    pub(crate) asker: Asker,
    pub(crate) request: RequestId,
    pub(crate) key: ShareKey,
    pub(crate) result: Result<Answer, ErrorCode>,
}

impl ShareQuestions {
    pub(crate) fn next_deadline(&self) -> Option<MonoTime> {
        self.timers.next_deadline()
    }

    pub(crate) fn poll_answer(&mut self) -> Option<Answered> {
        self.answered.pop_front()
    }
}

impl Services {
    /// Asks a key's share coordinator for its partition's leader. One answer follows, and never during this call.
    ///
    /// One key's questions are answered in order. After `COORDINATOR_NOT_AVAILABLE` a write may have been stored.
    pub(crate) fn ask_share_state(&mut self, key: ShareKey, op: StateOp) -> RequestId {
        self.begin_share_question(Asker::Leader, key, Question::State(op))
    }

    pub(crate) fn begin_share_question(
        &mut self,
        asker: Asker,
        key: ShareKey,
        question: Question,
    ) -> RequestId {
        let questions = &mut self.share_questions;
        let request = questions.last_request.get_or_insert_with(|| RequestId::first(&mut self.rng)).advance();
        let is_first = matches!(question, Question::HighWatermark | Question::State(StateOp::Summary)) || {
            let queue = questions.queues.entry((asker, key.clone())).or_default();
            queue.push_back(request);
            queue.len() == 1
        };
        let give_up_at = self.now.mono + PATIENCE;
        questions.open.insert(request, Open { asker, key, question, give_up_at, sent_to: None });
        self.send_questions(Some(request).filter(|_| is_first));
        request
    }

    /// Stops asking. No answer follows, unless there is one already.
    pub(crate) fn withdraw_share_question(&mut self, request: RequestId) {
        let next = self.close_question(request).and_then(|(_, next)| next);
        self.send_questions(next);
    }

    /// Takes a [`ShareMessage::Answered`]. That to an earlier attempt at the same broker is as good as any.
    pub(crate) fn take_share_answer(
        &mut self,
        from: NodeId,
        request: RequestId,
        result: Result<Answer, ErrorCode>,
    ) {
        let Some(open) = self.share_questions.open.get(&request).filter(|it| it.sent_to == Some(from)) else {
            return;
        };
        // A coordinator may hear of a new partition after this broker has.
        let exists = self.controller.image().partition(open.key.partition).is_some();
        let next = match result {
            Err(code @ (ErrorCode::NOT_COORDINATOR | ErrorCode::COORDINATOR_NOT_AVAILABLE)) => {
                self.attempt_failed(request, code)
            }
            Err(code @ ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) if exists => self.attempt_failed(request, code),
            result => self.finish_question(request, result),
        };
        self.send_questions(next);
    }

    pub(crate) fn fire_share_question_timers(&mut self) {
        while let Some(request) = self.share_questions.timers.pop_due(self.now.mono) {
            let next = match self.share_questions.open[&request].sent_to {
                Some(_) => self.attempt_failed(request, ErrorCode::REQUEST_TIMED_OUT),
                None => Some(request),
            };
            self.send_questions(next);
        }
    }

    /// Stops waiting for a broker whose connection has closed.
    pub(crate) fn abandon_share_questions(&mut self, unreachable: NodeId) {
        let lost = self.share_questions.open.iter().filter(|(_, open)| open.sent_to == Some(unreachable));
        for request in Vec::from_iter(lost.map(|(request, _)| *request)) {
            let next = self.attempt_failed(request, ErrorCode::NETWORK_EXCEPTION);
            self.send_questions(next);
        }
    }

    /// After new metadata, sends again the questions that wait for their next attempt or for a former leader.
    pub(crate) fn redirect_share_questions(&mut self) {
        let ShareQuestions { open, timers, .. } = &self.share_questions;
        let stale = open.iter().filter(|(request, open)| {
            timers.deadline(request).is_some()
                && (open.sent_to.is_none() || open.sent_to != self.addressee(open))
        });
        for request in Vec::from_iter(stale.map(|(request, _)| *request)) {
            self.send_questions(Some(request));
        }
    }

    /// Sends a question and, for as long as they fail for good, those that queue behind it.
    fn send_questions(&mut self, mut next: Option<RequestId>) {
        while let Some(request) = next {
            let open = &self.share_questions.open[&request];
            next = match self.addressee(open) {
                Some(to) if self.now.mono < open.give_up_at => {
                    let (key, question) = (open.key.clone(), open.question.clone());
                    self.send_share(to, ShareMessage::Ask { request, key, question });
                    self.park_question(request, Some(to), ATTEMPT_TIMEOUT);
                    None
                }
                _ => {
                    if self.controller.image().topic_named(TopicName::SHARE_GROUP_STATE).is_none() {
                        self.auto_create(vec![TopicName::SHARE_GROUP_STATE.into()], None);
                    }
                    self.attempt_failed(request, ErrorCode::LEADER_NOT_AVAILABLE)
                }
            };
        }
    }

    fn addressee(&self, open: &Open) -> Option<NodeId> {
        let image = self.controller.image();
        let partition = match open.question {
            Question::State(_) => open.key.shard(image)?,
            Question::HighWatermark => open.key.partition,
        };
        image.partition(partition)?.leader
    }

    /// Plans another attempt or gives up, and returns the question whose turn that makes it.
    fn attempt_failed(&mut self, request: RequestId, cause: ErrorCode) -> Option<RequestId> {
        let open = &self.share_questions.open[&request];
        match open.question {
            // The administrator who wants it can ask again.
            Question::HighWatermark => self.finish_question(request, Err(cause)),
            Question::State(_) if open.give_up_at <= self.now.mono => {
                tracing::warn!(broker = %self.id, key = %open.key, %cause, "no share coordinator has answered");
                self.finish_question(request, Err(ErrorCode::COORDINATOR_NOT_AVAILABLE))
            }
            Question::State(_) => {
                self.park_question(request, None, BACKOFF);
                None
            }
        }
    }

    fn park_question(&mut self, request: RequestId, sent_to: Option<NodeId>, wait: Duration) {
        let open = self.share_questions.open.get_mut(&request).expect("only an open question is parked");
        open.sent_to = sent_to;
        self.share_questions.timers.set(request, open.give_up_at.min(self.now.mono + wait));
    }

    fn finish_question(
        &mut self,
        request: RequestId,
        result: Result<Answer, ErrorCode>,
    ) -> Option<RequestId> {
        let (Open { asker, key, .. }, next) = self.close_question(request)?;
        self.share_questions.answered.push_back(Answered { asker, request, key, result });
        next
    }

    /// Forgets a question, and returns it with the one whose turn that makes it.
    fn close_question(&mut self, request: RequestId) -> Option<(Open, Option<RequestId>)> {
        let ShareQuestions { open, queues, timers, .. } = &mut self.share_questions;
        let open = open.remove(&request)?;
        timers.cancel(&request);
        let name = (open.asker, open.key.clone());
        let Some(queue) = queues.get_mut(&name) else { return Some((open, None)) };
        let Some(place) = queue.iter().position(|it| *it == request) else { return Some((open, None)) };
        queue.remove(place);
        let next = queue.front().copied();
        if next.is_none() {
            queues.remove(&name);
        }
        Some((open, next.filter(|_| place == 0)))
    }

    pub(crate) fn send_share(&mut self, to: NodeId, message: ShareMessage) {
        self.outbox.push_back(Outgoing::Send(to, Message::Share(message)));
    }

    /// The answer to a [`Question::HighWatermark`].
    pub(crate) fn leaders_high_watermark(&self, partition: PartitionId) -> Result<Offset, ErrorCode> {
        let replica = self.replica(partition)?;
        replica.leadership().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        Ok(replica.log().high_watermark())
    }
}
