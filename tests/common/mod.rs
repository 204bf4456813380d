//! A small Kafka client that does nothing by itself: no retries, and no metadata but what a test asks for.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use mootlog::{Cluster, ErrorCode, TopicSpec};
use mootlog_base::{ProducerEpoch, WallTime};
use mootlog_storage::BatchBuilder;

/// What a test returns.
pub type Outcome = Result<(), Box<dyn std::error::Error>>;
/// A broker's answer. A connection that closes is NETWORK_EXCEPTION, as in Kafka's own client.
pub type Answer<T> = Result<T, ErrorCode>;

/// Three brokers with `orders-0` on 1, its leader, and 2; and a client of theirs.
pub fn orders() -> (Cluster, Client) {
    let cluster =
        Cluster::builder().topic_with(TopicSpec::new("orders").partition_on([1, 2])).start().unwrap();
    let client = Client::new(cluster.bootstrap(), "app");
    (cluster, client)
}

/// Text for a message.
pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

/// A batch of one record, stamped with the real time.
pub fn batch(builder: BatchBuilder, value: &str) -> Bytes {
    let now = WallTime(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    builder.record(now, Some(b"key"), Some(value.as_bytes())).build()
}

/// A write of `batch` to partition 0 of each topic.
pub fn write(topics: &[&str], acks: i16, batch: Bytes) -> ProduceRequest {
    let partition = PartitionProduceData::default().with_records(Some(batch));
    let topic = TopicProduceData::default().with_partition_data(vec![partition]);
    let topics = topics.iter().map(|name| topic.clone().with_name(text(name).into()));
    ProduceRequest::default().with_acks(acks).with_timeout_ms(30_000).with_topic_data(topics.collect())
}

/// A read of partition 0 of each topic.
pub fn read(topics: &[&str], offset: i64, last_epoch: i32) -> FetchRequest {
    let partition = FetchPartition::default().with_fetch_offset(offset).with_last_fetched_epoch(last_epoch);
    let topic = FetchTopic::default().with_partitions(vec![partition.with_partition_max_bytes(1 << 20)]);
    FetchRequest::default()
        .with_topics(topics.iter().map(|name| topic.clone().with_topic(text(name).into())).collect())
}

fn unless<T>(code: i16, value: T) -> Answer<T> {
    if code == 0 { Ok(value) } else { Err(ErrorCode(code)) }
}

/// Speaks to brokers by their ids. Unless it is given a request, it is about `orders-0`.
#[derive(Debug)]
pub struct Client {
    addresses: Vec<String>,
    id: StrBytes,
    streams: BTreeMap<i32, TcpStream>,
}

/// A transactional id, with its producer id and epoch.
#[derive(Debug)]
pub struct Transaction(TransactionalId, ProducerId, i16);

impl Client {
    /// A client with this `client.id`.
    pub fn new(bootstrap: &str, id: &str) -> Self {
        Self {
            addresses: bootstrap.split(',').map(Into::into).collect(),
            id: text(id),
            streams: BTreeMap::new(),
        }
    }

    /// Sends a request without waiting for its reply.
    pub fn send<R: Request>(&mut self, broker: i32, version: i16, request: &R) -> Answer<()> {
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let mut frame = vec![0; 4];
        header.with_client_id(Some(self.id.clone())).encode(&mut frame, R::header_version(version)).unwrap();
        request.encode(&mut frame, version).unwrap();
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        self.with_stream(broker, |stream| stream.write_all(&frame))
    }

    /// The reply to what was sent.
    pub fn receive<R: Decodable + HeaderVersion>(&mut self, broker: i32, version: i16) -> Answer<R> {
        let mut frame = self.with_stream(broker, |stream| {
            let mut length = [0; 4];
            stream.read_exact(&mut length)?;
            let mut frame = vec![0; u32::from_be_bytes(length) as usize];
            stream.read_exact(&mut frame).map(|()| Bytes::from(frame))
        })?;
        ResponseHeader::decode(&mut frame, R::header_version(version)).unwrap();
        Ok(R::decode(&mut frame, version).unwrap())
    }

    fn with_stream<T>(
        &mut self,
        broker: i32,
        act: impl FnOnce(&mut TcpStream) -> io::Result<T>,
    ) -> Answer<T> {
        let stream = self.streams.remove(&broker);
        let stream = stream.map_or_else(|| TcpStream::connect(&self.addresses[broker as usize - 1]), Ok);
        let mut stream = stream.map_err(|_| ErrorCode::NETWORK_EXCEPTION)?;
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let outcome = act(&mut stream).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => ErrorCode::REQUEST_TIMED_OUT,
            _ => ErrorCode::NETWORK_EXCEPTION,
        })?;
        self.streams.insert(broker, stream);
        Ok(outcome)
    }

    /// One request and its reply.
    pub fn call<R: Request>(&mut self, broker: i32, version: i16, request: &R) -> Answer<R::Response> {
        self.send(broker, version, request)?;
        self.receive(broker, version)
    }

    /// The offset that a write's first partition is given.
    pub fn offset_of(&mut self, broker: i32, request: &ProduceRequest) -> Answer<i64> {
        let reply = &self.call(broker, 12, request)?.responses[0].partition_responses[0];
        unless(reply.error_code, reply.base_offset)
    }

    /// Writes one record without idempotence, and returns its offset.
    pub fn produce(&mut self, broker: i32, acks: i16, value: &str) -> Answer<i64> {
        self.offset_of(broker, &write(&["orders"], acks, batch(BatchBuilder::new(), value)))
    }

    /// Reads from `offset`, as a consumer whose last record was of `last_epoch`.
    pub fn fetch(&mut self, broker: i32, offset: i64, last_epoch: i32) -> Answer<PartitionData> {
        let reply =
            self.call(broker, 12, &read(&["orders"], offset, last_epoch))?.responses[0].partitions.remove(0);
        unless(reply.error_code, reply)
    }

    /// The leader, as this broker believes.
    pub fn leader_known_to(&mut self, broker: i32) -> Answer<i32> {
        let topics = self.call(broker, 12, &MetadataRequest::default().with_topics(None))?.topics;
        let topic = topics.iter().find(|topic| topic.name == Some(text("orders").into())).unwrap();
        unless(topic.error_code, ()).map(|()| topic.partitions[0].leader_id.0)
    }

    /// The coordinator of a group (0) or a transactional id (1), from the first broker that answers.
    pub fn coordinator(&mut self, key_type: i8, key: &str) -> Answer<i32> {
        let request = FindCoordinatorRequest::default().with_key_type(key_type).with_key(text(key));
        let reply = (1..=self.addresses.len() as i32).find_map(|broker| self.call(broker, 3, &request).ok());
        reply.map_or(Err(ErrorCode::NETWORK_EXCEPTION), |reply| unless(reply.error_code, reply.node_id.0))
    }

    /// Commits an offset from outside the group, and returns the coordinator that took it.
    pub fn commit(&mut self, group: &str, offset: i64) -> Answer<i32> {
        let partitions = vec![OffsetCommitRequestPartition::default().with_committed_offset(offset)];
        let topic =
            OffsetCommitRequestTopic::default().with_name(text("orders").into()).with_partitions(partitions);
        let request =
            OffsetCommitRequest::default().with_group_id(text(group).into()).with_topics(vec![topic]);
        let broker = self.coordinator(0, group)?;
        unless(self.call(broker, 8, &request)?.topics[0].partitions[0].error_code, broker)
    }

    /// The group's offset, if it has one.
    pub fn committed(&mut self, group: &str) -> Answer<Option<i64>> {
        let request = OffsetFetchRequest::default().with_group_id(text(group).into()).with_topics(None);
        let broker = self.coordinator(0, group)?;
        let reply = self.call(broker, 7, &request)?;
        unless(reply.error_code, reply.topics.first().map(|topic| topic.partitions[0].committed_offset))
    }

    /// Becomes the only member of a group, with a session of 45 seconds.
    pub fn join(&mut self, group: &str) -> Answer<()> {
        let (broker, group) = (self.coordinator(0, group)?, GroupId(text(group)));
        let join =
            JoinGroupRequest::default().with_group_id(group.clone()).with_protocol_type(text("workers"));
        let join = join.with_protocols(vec![JoinGroupRequestProtocol::default().with_name(text("any"))]);
        let joined =
            self.call(broker, 3, &join.with_session_timeout_ms(45_000).with_rebalance_timeout_ms(60_000))?;
        let sync = SyncGroupRequest::default().with_group_id(group).with_generation_id(joined.generation_id);
        unless(self.call(broker, 3, &sync.with_member_id(joined.member_id))?.error_code, ())
    }

    /// Opens a transaction with a timeout of 30 seconds, and writes one record in it through broker 1.
    pub fn begin(&mut self, id: &str, value: &str) -> Answer<Transaction> {
        let (broker, id) = (self.coordinator(1, id)?, TransactionalId(text(id)));
        let request = InitProducerIdRequest::default().with_transactional_id(Some(id.clone()));
        let granted = self.call(broker, 5, &request.with_transaction_timeout_ms(30_000))?;
        let (producer, epoch) = unless(granted.error_code, (granted.producer_id, granted.producer_epoch))?;
        let builder =
            BatchBuilder::new().producer(mootlog_base::ProducerId(producer.0), ProducerEpoch(epoch), 0);
        let request = write(&["orders"], -1, batch(builder.transactional(), value));
        self.offset_of(1, &request.with_transactional_id(Some(id.clone())))?;
        Ok(Transaction(id, producer, epoch))
    }

    /// Commits a transaction.
    pub fn end(&mut self, Transaction(id, producer, epoch): Transaction) -> Answer<()> {
        let broker = self.coordinator(1, &id)?;
        let request = EndTxnRequest::default().with_transactional_id(id).with_committed(true);
        let request = request.with_producer_id(producer).with_producer_epoch(epoch);
        unless(self.call(broker, 5, &request)?.error_code, ())
    }
}
