//! One client connection: its frames, and its one request in flight.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, NodeId, PartitionId};
use mootlog_protocol::ConnectionId;
use mootlog_protocol::rule::Amendment;
use mootlog_protocol::wire::{Header, Request, Response, decode_request, text};
use mootlog_protocol::{Call, CallId, Principal, Release};

use super::sequence_gaps::Gap;
use super::session::Session;

/// How much may be sent before the driver must confirm that it has been written.
const UNCONFIRMED_BYTES: usize = 256 << 10;
/// How much may be buffered beyond the next request before the driver should stop reading.
const READ_AHEAD_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Connection {
    pub(super) broker: NodeId,
    pub(super) listener: Arc<str>,
    pub(super) host: Arc<str>,
    pub(super) principal: Principal,
    /// Its login, if its listener asks for one.
    pub(super) session: Option<Box<Session>>,
    /// Set if it closes once it is no longer muted.
    pub(super) farewell: Option<Box<Farewell>>,
    pub(super) client_id: StrBytes,
    /// Whole requests, without their lengths.
    frames: VecDeque<BytesMut>,
    frame_bytes: usize,
    /// The start of the next.
    partial: BytesMut,
    /// Why nothing after `frames` can be read.
    garbled: Option<String>,
    requests: u64,
    pub(super) in_flight: Option<Header>,
    /// That request's number among the world's.
    pub(super) number: u64,
    pub(super) plan: ReplyPlan,
    /// Whether a throttle time keeps it from being read.
    pub(super) muted: bool,
    pub(super) gaps: BTreeMap<PartitionId, Gap>,
    unconfirmed: usize,
    /// When bytes last came or went.
    pub(super) last_traffic: MonoTime,
    /// Whether the client has gone, leaving requests that it did not wait for, as with acks=0.
    pub(super) closing: bool,
    /// Whether the client has been seen to send a request without waiting for the reply before.
    pub(super) pipelines: bool,
    /// Whether it is in the world's queue of connections to look at.
    pub(super) queued: bool,
}

/// The last reply of a connection that is turned away, if it gets one.
pub(super) type Farewell = Option<(CallId, Response)>;

/// What is done to the reply to the request in flight, once its handler has made it.
#[derive(Debug, Default)]
pub(super) struct ReplyPlan {
    /// The errors of the parts that were refused.
    pub(super) amendments: Vec<Amendment>,
    /// Takes out what the client may not see, after those.
    pub(super) censor: Option<Amendment>,
    pub(super) fate: Fate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Fate {
    #[default]
    Send,
    /// The connection closes in its place.
    Close,
    /// It is never sent, so the connection is never read again.
    Withhold,
    /// It is sent at once with this throttle time, for which the connection is then muted (KIP-219).
    Throttle(Duration),
}

impl Connection {
    pub(super) fn new(broker: NodeId, listener: &str, host: &str, now: MonoTime) -> Self {
        Self {
            broker,
            listener: listener.into(),
            host: format!("/{host}").into(),
            principal: Principal::anonymous(),
            session: None,
            farewell: None,
            client_id: StrBytes::default(),
            frames: VecDeque::new(),
            frame_bytes: 0,
            partial: BytesMut::new(),
            garbled: None,
            requests: 0,
            in_flight: None,
            number: 0,
            plan: ReplyPlan::default(),
            muted: false,
            gaps: BTreeMap::new(),
            unconfirmed: 0,
            last_traffic: now,
            closing: false,
            pipelines: false,
            queued: false,
        }
    }

    pub(super) fn receive(&mut self, bytes: BytesMut, max_frame_bytes: usize) {
        if self.garbled.is_some() {
            return;
        }
        self.partial.unsplit(bytes);
        while let Some(length) = self.partial.first_chunk().map(|length| i32::from_be_bytes(*length)) {
            let Some(length) =
                usize::try_from(length).ok().filter(|length| (1..=max_frame_bytes).contains(length))
            else {
                self.garbled = Some(format!("a request of {length} bytes is outside 1 to {max_frame_bytes}"));
                self.partial.clear();
                break;
            };
            if self.partial.len() < 4 + length {
                break;
            }
            self.partial.advance(4);
            self.frames.push_back(self.partial.split_to(length));
            self.frame_bytes += length;
            self.pipelines |= self.frames.len() > 1 || self.in_flight.is_some();
        }
        // An empty remainder would keep the last frame's memory alive.
        if self.partial.is_empty() {
            self.partial = BytesMut::new();
        }
    }

    /// The longest request that it may send now.
    pub(super) fn frame_limit(&self, max_request_bytes: usize) -> usize {
        self.session.as_ref().and_then(|it| it.frame_limit()).unwrap_or(max_request_bytes)
    }

    pub(super) fn wants_bytes(&self) -> bool {
        self.frame_bytes < READ_AHEAD_BYTES
    }

    /// Whether [`Connection::next_request`] has anything. Kafka reads no request until the last is answered.
    pub(super) fn is_ready(&self) -> bool {
        let has_input = !self.frames.is_empty() || self.garbled.is_some();
        has_input && self.in_flight.is_none() && !self.muted && self.unconfirmed < UNCONFIRMED_BYTES
    }

    /// The next frame, or why the connection must be closed.
    pub(super) fn next_frame(&mut self) -> Result<BytesMut, String> {
        let frame = self.frames.pop_front().ok_or_else(|| self.garbled.clone().unwrap_or_default())?;
        self.frame_bytes -= frame.len();
        Ok(frame)
    }

    /// The next request, or why the connection must be closed.
    pub(super) fn next_request(
        &mut self,
        id: ConnectionId,
        release: Release,
    ) -> Result<(Call, Request), String> {
        let (header, client_id, request) =
            decode_request(self.next_frame()?, release).map_err(|error| error.to_string())?;
        if client_id != self.client_id {
            // Copied, since those who keep it must not keep the frame.
            self.client_id = text(client_id.as_str());
        }
        self.requests += 1;
        self.in_flight = Some(header);
        let call = Call {
            id: CallId { connection: id, sequence: self.requests },
            version: header.version,
            client_id: self.client_id.clone(),
            client_host: self.host.clone(),
            listener: self.listener.clone(),
            principal: self.principal.clone(),
        };
        Ok((call, request))
    }

    /// The call that awaits its reply.
    pub(super) fn call_in_flight(&self, id: ConnectionId) -> Option<CallId> {
        self.in_flight.map(|_| CallId { connection: id, sequence: self.requests })
    }

    /// Ends the request in flight.
    pub(super) fn finish(&mut self, call: CallId) -> Header {
        self.in_flight.take().filter(|_| call.sequence == self.requests).expect("a request is answered once")
    }

    /// Notes that `bytes` were sent, and returns whether their writing must be confirmed.
    pub(super) fn sent(&mut self, bytes: usize) -> bool {
        self.unconfirmed += bytes;
        self.unconfirmed >= UNCONFIRMED_BYTES
    }

    pub(super) fn drained(&mut self) {
        self.unconfirmed = 0;
    }
}
