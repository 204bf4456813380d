//! Typed requests and replies over an actor's bytes.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    self, FetchRequest, FetchResponse, ListOffsetsRequest, ListOffsetsResponse, ProduceRequest,
    ProduceResponse, RequestHeader, ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use mootlog_base::{ErrorCode, LeaderEpoch, NodeId, Offset, ProducerId};
use mootlog_storage::{Batch, Batches, Record};

use super::{Address, Context, RequestId, Route};
use crate::plan::Acks;

/// The first versions that name a topic by its id, so that a re-created topic is never mistaken for the old one.
const PRODUCE_VERSION: i16 = 13;
const FETCH_VERSION: i16 = 17;
const LIST_OFFSETS_VERSION: i16 = 7;
/// How much longer than a broker may hold a request the client waits for its reply.
const GRACE: Duration = Duration::from_millis(500);

/// How a request ended.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(crate) request: RequestId,
    pub(crate) version: i16,
    pub(crate) frame: Result<Bytes, Unanswered>,
}

/// Why a request has no answer. The broker may or may not have carried it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unanswered {
    /// The connection was refused, reset or closed.
    #[error("the connection was lost")]
    Disconnected,
    /// The client gave up on the connection.
    #[error("the request timed out")]
    TimedOut,
}

impl From<Unanswered> for ErrorCode {
    fn from(_: Unanswered) -> Self {
        Self::NETWORK_EXCEPTION
    }
}

/// The choices in a fetch from one partition.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FetchOptions {
    /// How long the broker may wait for records.
    pub max_wait: Duration,
    /// How much the broker should wait for.
    pub min_bytes: i32,
    /// How much to return, beyond the first batch.
    pub max_bytes: i32,
    /// Whether to stop at the first open transaction.
    pub read_committed: bool,
    /// The epoch of the last batch read, by which the broker detects a truncation.
    pub last_fetched_epoch: Option<LeaderEpoch>,
}

impl Default for FetchOptions {
    fn default() -> Self {
        let max_wait = Duration::from_millis(500);
        Self { max_wait, min_bytes: 1, max_bytes: 1 << 20, read_committed: false, last_fetched_epoch: None }
    }
}

/// What a fetch from one partition brought.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fetched {
    /// The whole batches. The first may begin before the offset asked for.
    pub batches: Vec<Batch>,
    /// The partition's high watermark.
    pub high_watermark: Offset,
    /// The offset below which every transaction has ended.
    pub last_stable_offset: Offset,
    /// The partition's first offset.
    pub log_start: Offset,
    /// Each aborted transaction's producer and first offset.
    pub aborted: Vec<(ProducerId, Offset)>,
    /// If the log was truncated below the reader's position: the last epoch that they may share, and its end.
    pub diverged: Option<(LeaderEpoch, Offset)>,
}

impl Fetched {
    /// The records at or after `from`, without control records. Those of aborted transactions are included.
    ///
    /// # Panics
    ///
    /// If the broker sent records that cannot be decoded.
    pub fn records(&self, from: Offset) -> Vec<Record> {
        let mut records = Vec::new();
        for batch in self.batches.iter().filter(|batch| !batch.is_control()) {
            let keep = |record: Record| records.extend((record.offset >= from).then_some(record));
            batch.for_each_record(keep).expect("a broker serves batches that can be decoded");
        }
        records
    }

    /// Where the next fetch starts, if this one brought anything.
    pub fn next_offset(&self) -> Option<Offset> {
        self.batches.last().map(|batch| batch.next_offset())
    }
}

impl Context<'_> {
    /// Sends any request of the `kafka-protocol` crate. [`Reply::decode`] reads its response.
    ///
    /// # Panics
    ///
    /// If the request sets a field that `version` lacks.
    pub fn request<R: Request>(
        &mut self,
        to: impl Into<Address>,
        request: &R,
        version: i16,
        timeout: Duration,
    ) -> RequestId {
        let frame = self.encode(request, version, 0);
        self.send_frame(to, frame, Some(timeout))
    }

    /// Sends a request in `version`, or in the newest that the broker's release has.
    pub(crate) fn request_up_to<R: Request>(
        &mut self,
        to: impl Into<Address>,
        request: &R,
        version: i16,
        timeout: Duration,
    ) -> RequestId {
        let to = to.into();
        self.request(to, request, self.version_for::<R>(to.broker, version), timeout)
    }

    pub(crate) fn version_for<R: Request>(&self, broker: NodeId, newest: i16) -> i16 {
        let api = self.world.release_of(broker).and_then(|release| release.api(R::KEY.try_into().ok()?));
        api.map_or(newest, |api| newest.min(*api.versions.end()))
    }

    /// Sends one batch, as `BatchBuilder` makes them. [`Reply::produced`] reads the response; acks=0 has none.
    pub fn produce(&mut self, route: &Route, batch: Bytes, acks: Acks, timeout: Duration) -> RequestId {
        let size = batch.len();
        let partition =
            PartitionProduceData::default().with_index(route.id.index.0).with_records(Some(batch));
        let version = self.version_for::<ProduceRequest>(route.broker, PRODUCE_VERSION);
        let mut topic = TopicProduceData::default().with_partition_data(vec![partition]);
        match version {
            PRODUCE_VERSION => topic.topic_id = route.wire_topic_id(),
            _ => topic.name = StrBytes::from_string(route.topic.to_string()).into(),
        }
        let request = ProduceRequest::default().with_acks(acks as i16).with_timeout_ms(millis(timeout));
        let frame = self.encode(&request.with_topic_data(vec![topic]), version, size);
        self.send_frame(route.address(), frame, (acks != Acks::None).then(|| timeout.saturating_add(GRACE)))
    }

    /// Asks for records from `offset` on. [`Reply::fetched`] reads the response.
    pub fn fetch(&mut self, route: &Route, offset: Offset, options: FetchOptions) -> RequestId {
        let partition = FetchPartition::default()
            .with_partition(route.id.index.0)
            .with_current_leader_epoch(route.leader_epoch.0)
            .with_fetch_offset(offset.0)
            .with_last_fetched_epoch(options.last_fetched_epoch.unwrap_or(LeaderEpoch::NONE).0)
            .with_partition_max_bytes(options.max_bytes);
        let topic =
            FetchTopic::default().with_topic_id(route.wire_topic_id()).with_partitions(vec![partition]);
        let request = FetchRequest::default()
            .with_max_wait_ms(millis(options.max_wait))
            .with_min_bytes(options.min_bytes)
            .with_isolation_level(options.read_committed.into())
            .with_topics(vec![topic]);
        self.request_up_to(route.address(), &request, FETCH_VERSION, options.max_wait.saturating_add(GRACE))
    }

    /// Asks for the offset of a time, the latest (-1) or the earliest (-2). [`Reply::listed`] reads the response.
    pub fn list_offset(&mut self, route: &Route, timestamp: i64) -> RequestId {
        let partition = ListOffsetsPartition::default()
            .with_partition_index(route.id.index.0)
            .with_current_leader_epoch(route.leader_epoch.0)
            .with_timestamp(timestamp);
        let name = messages::TopicName(StrBytes::from_string(route.topic.to_string()));
        let topic = ListOffsetsTopic::default().with_name(name).with_partitions(vec![partition]);
        let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
        self.request(route.address(), &request, LIST_OFFSETS_VERSION, GRACE)
    }

    fn encode<R: Request>(&self, request: &R, version: i16, payload: usize) -> BytesMut {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_client_id(Some(StrBytes::from_string(self.state.name.clone())));
        let mut frame = BytesMut::with_capacity(128 + payload);
        frame.put_i32(0);
        let encoded = header.encode(&mut frame, R::header_version(version));
        encoded.and_then(|()| request.encode(&mut frame, version)).expect("the request suits its version");
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        frame
    }
}

impl Reply {
    /// The request that it ends.
    pub fn request(&self) -> RequestId {
        self.request
    }

    /// The whole response, with its length and header.
    pub fn frame(&self) -> Result<&Bytes, Unanswered> {
        self.frame.as_ref().map_err(|why| *why)
    }

    /// The response to a [`Context::request`].
    ///
    /// # Panics
    ///
    /// If the bytes are not an `R` in the request's version.
    pub fn decode<R: Decodable + HeaderVersion>(&self) -> Result<R, Unanswered> {
        let mut bytes = self.frame()?.slice(4..);
        let header = ResponseHeader::decode(&mut bytes, R::header_version(self.version));
        Ok(header.and_then(|_| R::decode(&mut bytes, self.version)).expect("a response can be decoded"))
    }

    /// The first offset of the batch sent by [`Context::produce`]. No answer is `NETWORK_EXCEPTION`.
    pub fn produced(&self) -> Result<Offset, ErrorCode> {
        let partition = &self.decode::<ProduceResponse>()?.responses[0].partition_responses[0];
        succeeded(partition.error_code).map(|()| Offset(partition.base_offset))
    }

    /// The response to a [`Context::fetch`]. No answer is `NETWORK_EXCEPTION`.
    pub fn fetched(&self) -> Result<Fetched, ErrorCode> {
        let mut response = self.decode::<FetchResponse>()?;
        succeeded(response.error_code)?;
        let partition = response.responses[0].partitions.swap_remove(0);
        succeeded(partition.error_code)?;
        let (aborted, diverged) =
            (partition.aborted_transactions.unwrap_or_default(), partition.diverging_epoch);
        let batches = Batches::new(partition.records.unwrap_or_default())
            .map(|batch| batch.and_then(|batch| batch.verify_checksum().map(|()| batch)))
            .collect::<Result<_, _>>();
        Ok(Fetched {
            batches: batches.map_err(|error| error.code)?,
            high_watermark: Offset(partition.high_watermark),
            last_stable_offset: Offset(partition.last_stable_offset),
            log_start: Offset(partition.log_start_offset),
            aborted: aborted
                .iter()
                .map(|it| (ProducerId(it.producer_id.0), Offset(it.first_offset)))
                .collect(),
            diverged: Offset(diverged.end_offset).known().map(|end| (LeaderEpoch(diverged.epoch), end)),
        })
    }

    /// The response to a [`Context::list_offset`]. No answer is `NETWORK_EXCEPTION`.
    pub fn listed(&self) -> Result<Offset, ErrorCode> {
        let partition = &self.decode::<ListOffsetsResponse>()?.topics[0].partitions[0];
        succeeded(partition.error_code).map(|()| Offset(partition.offset))
    }
}

fn succeeded(code: i16) -> Result<(), ErrorCode> {
    if code == 0 { Ok(()) } else { Err(ErrorCode(code)) }
}

pub(crate) fn millis(span: Duration) -> i32 {
    i32::try_from(span.as_millis()).unwrap_or(i32::MAX)
}
