//! The questions that share groups put to other brokers, and what follows once all of a set are answered.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use mootlog_base::{ErrorCode, PartitionId};

use super::coordinator::GroupCoordinator;
use super::waits::AfterCommit;
use crate::host::Host;
use crate::share::{Answer, Question, RequestId, ShareKey, StateOp};

pub(super) type Answers = BTreeMap<ShareKey, Result<Answer, ErrorCode>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct InquiryId(u64);

#[derive(Debug, Default)]
pub(super) struct Inquiries {
    open: BTreeMap<InquiryId, Inquiry>,
    /// Each question that is under way. One that changes a state has the shard of its group.
    asked: BTreeMap<RequestId, (InquiryId, ShareKey, Option<PartitionId>)>,
    last: InquiryId,
}

type Then = Box<dyn FnOnce(&mut GroupCoordinator, &mut dyn Host, Answers) + Send + Sync>;

struct Inquiry {
    /// The changes that wait for the log of their group's shard.
    unsent: BTreeMap<PartitionId, Vec<(ShareKey, StateOp)>>,
    answers: Answers,
    count: usize,
    then: Then,
}

impl fmt::Debug for Inquiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inquiry").field("count", &self.count).finish_non_exhaustive()
    }
}

impl GroupCoordinator {
    /// Asks about states or partitions, and then calls `then`.
    pub(super) fn inquire(
        &mut self,
        host: &mut dyn Host,
        keys: BTreeSet<ShareKey>,
        question: &Question,
        then: impl FnOnce(&mut Self, &mut dyn Host, Answers) + Send + Sync + 'static,
    ) {
        let id = self.open_inquiry(keys.len(), BTreeMap::new(), Box::new(then));
        for key in keys {
            self.inquiries.asked.insert(host.ask_about_share(key.clone(), question.clone()), (id, key, None));
        }
        self.settle_inquiry(host, id, []);
    }

    /// Has states changed, and then calls `then`. Their groups must be coordinated here.
    ///
    /// Each is asked for only once its group's records have committed, so that any later coordinator knows of it.
    pub(super) fn change_states(
        &mut self,
        host: &mut dyn Host,
        ops: BTreeMap<ShareKey, StateOp>,
        then: impl FnOnce(&mut Self, &mut dyn Host, Answers) + Send + Sync + 'static,
    ) {
        let (count, mut unsent) = (ops.len(), BTreeMap::<_, Vec<_>>::new());
        for (key, op) in ops {
            let shard = self.shard_of(host.image(), &key.group).expect("the group has just been visited");
            unsent.entry(shard).or_default().push((key, op));
        }
        let shards = Vec::from_iter(unsent.keys().copied());
        let id = self.open_inquiry(count, unsent, Box::new(then));
        for shard in shards {
            self.waits.begin(
                host,
                &self.shards[&shard].log,
                self.config.commit_timeout,
                AfterCommit::Ask(id),
            );
        }
        self.settle_inquiry(host, id, []);
    }

    fn open_inquiry(
        &mut self,
        count: usize,
        unsent: BTreeMap<PartitionId, Vec<(ShareKey, StateOp)>>,
        then: Then,
    ) -> InquiryId {
        let Inquiries { open, last, .. } = &mut self.inquiries;
        last.0 += 1;
        open.insert(*last, Inquiry { unsent, answers: Answers::new(), count, then });
        *last
    }

    /// Asks for the changes that waited for `shard`, or fails them.
    pub(super) fn send_changes(
        &mut self,
        host: &mut dyn Host,
        id: InquiryId,
        shard: PartitionId,
        committed: Result<(), ErrorCode>,
    ) {
        let Some(ops) = self.inquiries.open.get_mut(&id).and_then(|it| it.unsent.remove(&shard)) else {
            return;
        };
        if let Err(code) = committed {
            return self.settle_inquiry(host, id, ops.into_iter().map(|(key, _)| (key, Err(code))));
        }
        for (key, op) in ops {
            let request = host.ask_about_share(key.clone(), Question::State(op));
            self.inquiries.asked.insert(request, (id, key, Some(shard)));
        }
    }

    /// Takes the answer to a [`Host::ask_about_share`].
    pub fn share_answered(
        &mut self,
        host: &mut dyn Host,
        request: RequestId,
        result: Result<Answer, ErrorCode>,
    ) {
        if let Some((id, key, _)) = self.inquiries.asked.remove(&request) {
            self.settle_inquiry(host, id, [(key, result)]);
        }
    }

    /// Fails the changes for a shard that has been given up. One that came late could undo its successor's.
    pub(super) fn abandon_changes(&mut self, host: &mut dyn Host, shard: PartitionId) {
        let asked = self.inquiries.asked.iter().filter(|(_, (.., of))| *of == Some(shard));
        // The last goes first, since a withdrawal sends the question that queues behind it.
        for request in Vec::from_iter(asked.rev().map(|(request, _)| *request)) {
            host.withdraw_share_question(request);
            self.share_answered(host, request, Err(ErrorCode::NOT_COORDINATOR));
        }
        for id in Vec::from_iter(self.inquiries.open.keys().copied()) {
            self.send_changes(host, id, shard, Err(ErrorCode::NOT_COORDINATOR));
        }
    }

    fn settle_inquiry(
        &mut self,
        host: &mut dyn Host,
        id: InquiryId,
        answers: impl IntoIterator<Item = (ShareKey, Result<Answer, ErrorCode>)>,
    ) {
        let mut inquiry = self.inquiries.open.remove(&id).expect("an inquiry is open until its last answer");
        inquiry.answers.extend(answers);
        if inquiry.answers.len() == inquiry.count {
            (inquiry.then)(self, host, inquiry.answers);
        } else {
            self.inquiries.open.insert(id, inquiry);
        }
    }
}
