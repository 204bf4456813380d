//! For the coordinators' tests: a broker whose log commits only when a test says so.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::BytesMut;
use mootlog_base::{ErrorCode, Now, Offset, PartitionId, Probes, ProducerEpoch, ProducerId, Rng, WallTime};
use mootlog_metadata::{Loader, MetadataImage};
use mootlog_protocol::wire::Response;
use mootlog_protocol::{Call, CallId, ConnectionId};

use super::share::{Question, RequestId, ShareKey};
use super::{CommitId, Host, StateRecord, Stored};

pub(super) struct FakeHost {
    pub(super) now: Now,
    pub(super) loader: Loader,
    pub(super) rng: Rng,
    pub(super) probes: Probes,
    pub(super) log: Vec<Stored>,
    pub(super) refuse_appends: Option<ErrorCode>,
    pub(super) waits: Vec<CommitId>,
    counter: u64,
    pub(super) next_producer_id: Option<ProducerId>,
    /// The version of each call that has yet to be answered.
    pub(super) open: BTreeMap<CallId, i16>,
    pub(super) replies: BTreeMap<CallId, Response>,
    /// The questions about share state that have yet to be answered.
    pub(super) questions: BTreeMap<RequestId, (ShareKey, Question)>,
    last_request: RequestId,
}

impl FakeHost {
    pub(super) fn new(wall: WallTime) -> Self {
        Self {
            now: Now { wall, ..Now::default() },
            loader: Loader::new(),
            rng: Rng::new(0, "host"),
            probes: Probes::default(),
            log: Vec::new(),
            refuse_appends: None,
            waits: Vec::new(),
            counter: 0,
            next_producer_id: Some(ProducerId(100)),
            open: BTreeMap::new(),
            replies: BTreeMap::new(),
            questions: BTreeMap::new(),
            last_request: RequestId::first(&mut Rng::new(0, "requests")),
        }
    }

    /// A call on a new connection, whose reply has to encode in this version.
    pub(super) fn call(&mut self, version: i16) -> Call {
        self.counter += 1;
        let id = CallId { connection: ConnectionId(self.counter), sequence: 0 };
        self.open.insert(id, version);
        Call {
            id,
            version,
            client_id: "c".into(),
            client_host: "/h".into(),
            listener: "L".into(),
            principal: mootlog_protocol::Principal::anonymous(),
        }
    }
}

impl Host for FakeHost {
    fn now(&self) -> Now {
        self.now
    }

    fn image(&self) -> &MetadataImage {
        self.loader.image()
    }

    fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    fn probes(&self) -> &Probes {
        &self.probes
    }

    fn next_producer_id(&mut self) -> Option<ProducerId> {
        let next = self.next_producer_id?.next();
        self.next_producer_id.replace(next)
    }

    fn append(
        &mut self,
        _: PartitionId,
        records: Vec<StateRecord>,
        transaction: Option<(ProducerId, ProducerEpoch)>,
    ) -> Result<Offset, ErrorCode> {
        assert!(!records.is_empty(), "a batch has records");
        self.refuse_appends.map_or(Ok(()), Err)?;
        let (first, transaction) = (Offset(self.counter as i64), transaction.map(|(producer, _)| producer));
        self.counter += records.len() as u64;
        let stored =
            (0..).zip(records).map(|(n, record)| Stored::Record { offset: first + n, record, transaction });
        self.log.extend(stored);
        Ok(first)
    }

    fn await_commit(&mut self, _: PartitionId, _: Duration) -> CommitId {
        self.counter += 1;
        self.waits.push(CommitId(self.counter));
        CommitId(self.counter)
    }

    fn load(&self, _: PartitionId, visit: &mut dyn FnMut(Stored)) -> Result<(), ErrorCode> {
        self.log.iter().cloned().for_each(visit);
        Ok(())
    }

    fn delete_before(&mut self, _: PartitionId, start: Offset) -> Result<(), ErrorCode> {
        self.log.retain(|stored| matches!(stored, Stored::Record { offset, .. } if *offset >= start));
        Ok(())
    }

    fn ask_about_share(&mut self, key: ShareKey, question: Question) -> RequestId {
        self.questions.insert(self.last_request.advance(), (key, question));
        self.last_request
    }

    fn withdraw_share_question(&mut self, request: RequestId) {
        self.questions.remove(&request);
    }

    fn reply(&mut self, call: CallId, response: Response) {
        let version = self.open.remove(&call).expect("a call is answered once");
        if let Err(error) = response.encode(version, &mut BytesMut::new()) {
            panic!("version {version} cannot hold {response:?}: {error}");
        }
        self.replies.insert(call, response);
    }

    fn tell(&mut self, _: crate::CoordinatorEvent) {}

    fn leave_unanswered(&mut self, call: CallId) {
        self.open.remove(&call).expect("only an open call is left unanswered");
    }
}
