//! A producer from before Kafka 0.11. It writes message formats 0 and 1, and damages some of its messages.
//!
//! Its encoding shares no code with the broker's. A leader must refuse each damaged set, whether or not the offsets
//! in it are in sequence and whatever the codec (KAFKA-8722), and must find nothing wrong with the others.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use mootlog_base::{ErrorCode, Offset, TopicPartition, WallTime};
use mootlog_storage::Codec;

use super::was_not_appended;
use crate::actor::{Actor, Context, Reply, RequestId, Route, Router};
use crate::engine::Simulation;
use crate::ledger::{Fact, Fate, Write, WriteId};
use crate::outcome::SimulationError;
use crate::plan::Acks;

const CHECKER: &str = "legacy-checksum";
const TIMEOUT_MS: u16 = 300;
const CODECS: [Codec; 4] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4];

#[derive(Debug)]
struct Legacy {
    partition: TopicPartition,
    requests_left: u64,
    router: Router,
    asked: Option<Asked>,
}

#[derive(Debug)]
struct Asked {
    request: RequestId,
    write: WriteId,
    route: Route,
    /// Whether the broker had the route's topic under that name when the request left.
    was_known: bool,
    form: Form,
}

/// How one set is written.
#[derive(Clone, Copy, Debug)]
struct Form {
    format: u8,
    codec: Codec,
    /// What each message's offset adds to that of the last.
    offset_step: i64,
    /// The message that has a bit flipped.
    damaged: Option<usize>,
}

pub(crate) fn spawn(
    simulation: &mut Simulation,
    name: &str,
    partition: &TopicPartition,
    requests: u64,
) -> Result<(), SimulationError> {
    let partition = partition.clone();
    simulation.spawn_client(name, move || Legacy {
        partition: partition.clone(),
        requests_left: requests,
        router: Router::default(),
        asked: None,
    })
}

impl Legacy {
    fn write(&mut self, cx: &mut Context<'_>) {
        if self.asked.is_some() || self.requests_left == 0 {
            return;
        }
        let Some(route) = self.router.route(cx, &self.partition) else {
            return cx.set_timer(super::BACKOFF, 0);
        };
        self.requests_left -= 1;
        let number = cx.env.ledger.history().writes().len();
        let rng = cx.rng();
        let values =
            Vec::from_iter((0..rng.range(1..=4)).map(|index| Bytes::from(format!("w{number}.{index}"))));
        let form = Form {
            format: rng.below(2) as u8,
            codec: CODECS[rng.index(CODECS.len())],
            offset_step: [1, 1, 0, 2][rng.index(4)],
            damaged: Some(rng.index(values.len())).filter(|_| rng.one_in(3)),
        };
        let frame =
            request(cx.name(), &route, 2 * i16::from(form.format), &form.encode(&values, cx.now().wall));
        let write = cx.begin_write(Write::new(values, Acks::All, None));
        cx.record(Fact::Sent(write));
        let request =
            cx.send_frame(route.address(), frame, Some(Duration::from_millis(2 * u64::from(TIMEOUT_MS))));
        self.asked = Some(Asked { request, write, was_known: knows_topic(cx, &route), route, form });
    }

    fn judge(&mut self, cx: &mut Context<'_>, asked: Asked, answer: Result<Offset, ErrorCode>) {
        let Asked { write, ref route, form, .. } = asked;
        let complaint = match answer {
            Ok(offset) if form.damaged.is_some() => Some(format!("stores a damaged set at offset {offset}")),
            Err(code @ (ErrorCode::CORRUPT_MESSAGE | ErrorCode::INVALID_RECORD))
                if form.damaged.is_none() =>
            {
                Some(format!("refuses a sound set with {code}"))
            }
            Ok(_) | Err(_) => None,
        };
        if let Some(deed) = complaint {
            return cx
                .fail(CHECKER, format!("broker {} {deed} of {}: {form:?}", route.broker, self.partition));
        }
        match answer {
            Ok(offset) if asked.was_known && knows_topic(cx, route) => {
                cx.record(Fact::Ended(write, Fate::Acked(route.id, offset)))
            }
            Ok(_) => self.router.forget(&self.partition),
            Err(code) if was_not_appended(code) => cx.record(Fact::Ended(write, Fate::Failed)),
            Err(_) => self.router.forget(&self.partition),
        }
    }
}

/// These versions name a topic and not its id. Only the simulator can tell that it has not been created anew.
fn knows_topic(cx: &Context<'_>, route: &Route) -> bool {
    cx.world.broker(route.broker).is_some_and(|broker| broker.image().topic(route.id.topic).is_some())
}

impl Form {
    fn encode(self, values: &[Bytes], now: WallTime) -> Vec<u8> {
        let mut set = Vec::new();
        for (index, value) in values.iter().enumerate() {
            set.extend(self.message(index as i64 * self.offset_step, Codec::None, now, Some(value), value));
            set.last_mut().into_iter().for_each(|byte| *byte ^= u8::from(self.damaged == Some(index)) << 7);
        }
        if self.codec == Codec::None {
            return set;
        }
        let mut packed = Vec::new();
        self.codec.compress(&set, Default::default(), &mut packed);
        self.message(0, self.codec, now, None, &packed)
    }

    fn message(self, offset: i64, codec: Codec, now: WallTime, key: Option<&[u8]>, value: &[u8]) -> Vec<u8> {
        let mut body = vec![self.format, codec as u8];
        if self.format > 0 {
            body.put_i64(now.0);
        }
        for field in [key, Some(value)] {
            body.put_i32(field.map_or(-1, |bytes| bytes.len() as i32));
            body.put_slice(field.unwrap_or_default());
        }
        let (length, crc) = (body.len() as u32 + 4, crc_fast::crc32_iso_hdlc(&body));
        [&offset.to_be_bytes()[..], &length.to_be_bytes(), &crc.to_be_bytes(), &body].concat()
    }
}

/// A Produce request under acks=all, with one topic and one partition.
fn request(client: &str, route: &Route, version: i16, set: &[u8]) -> BytesMut {
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut body = vec![0, 0];
    body.put_i16(version);
    body.put_i32(0);
    body.extend(text(client));
    body.put_i16(Acks::All as i16);
    [TIMEOUT_MS.into(), 1].into_iter().for_each(|number| body.put_i32(number));
    body.extend(text(&route.topic));
    [1, route.id.index.0, set.len() as i32].into_iter().for_each(|number| body.put_i32(number));
    BytesMut::from(&[&((body.len() + set.len()) as u32).to_be_bytes()[..], &body, set].concat()[..])
}

/// The error and the offset follow the length, the correlation id, two counts, the topic and the partition.
fn answer(reply: &Reply, route: &Route) -> Result<Offset, ErrorCode> {
    let mut rest = reply.frame()?.slice(22 + route.topic.len()..);
    let (code, offset) = (ErrorCode(bytes::Buf::get_i16(&mut rest)), bytes::Buf::get_i64(&mut rest));
    if code.is_error() { Err(code) } else { Ok(Offset(offset)) }
}

impl Actor for Legacy {
    fn start(&mut self, cx: &mut Context<'_>) {
        self.write(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        if let Some(asked) = self.asked.take_if(|asked| asked.request == reply.request()) {
            let answer = answer(&reply, &asked.route);
            self.judge(cx, asked, answer);
            cx.set_timer(super::BACKOFF, 0);
        } else if self.router.take(&reply) {
            self.write(cx);
        }
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        self.write(cx);
    }

    fn wind_down(&mut self, _: &mut Context<'_>) {
        self.requests_left = 0;
    }

    fn pending(&self) -> Option<String> {
        self.asked.as_ref().map(|asked| format!("awaits an answer from broker {}", asked.route.broker))
    }
}
