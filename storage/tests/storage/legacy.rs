//! Messages of formats 0 and 1 become batches, and batches become messages.

use bytes::Bytes;
use mootlog_base::{ErrorCode, LeaderEpoch, Offset, Probes, WallTime};
use mootlog_storage::MessageFormat::{V0, V1};
use mootlog_storage::*;
use proptest::prelude::*;

use crate::batches::stored;

const OLD_CODECS: [Codec; 4] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4];

type Fields = (i64, Option<Vec<u8>>, Option<Vec<u8>>);

fn message(format: MessageFormat, offset: i64, codec: Codec, (time, key, value): &Fields) -> Vec<u8> {
    let mut body = vec![format as u8, codec as u8];
    body.extend(time.to_be_bytes().into_iter().filter(|_| format == V1));
    for field in [key, value] {
        body.extend(field.as_ref().map_or(-1, |it| it.len() as i32).to_be_bytes());
        body.extend(field.iter().flatten());
    }
    let (length, crc) = (body.len() as u32 + 4, crc_fast::crc32_iso_hdlc(&body));
    [&offset.to_be_bytes()[..], &length.to_be_bytes(), &crc.to_be_bytes(), &body].concat()
}

fn wrapped(format: MessageFormat, codec: Codec, messages: Vec<u8>) -> Vec<u8> {
    let mut packed = Vec::new();
    codec.compress(&messages, Default::default(), &mut packed);
    if codec == Codec::None { messages } else { message(format, 0, codec, &(0, None, Some(packed))) }
}

fn up(set: &[u8], topic: Option<Codec>, budget: usize) -> Result<Option<Batch>, ErrorCode> {
    let mut config = LogConfig::default();
    config.compression = topic;
    let checked =
        CheckedBatch::from_message_set(set, &config, WallTime(0), &Probes::default(), &mut { budget });
    checked.map(|it| it.map(|(_, batch)| stored(batch))).map_err(|error| error.code)
}

fn down(stored: &[Bytes], format: MessageFormat) -> Result<Converted, ErrorCode> {
    let stored = stored.iter().cloned().collect();
    convert_down(&stored, format, Offset::ZERO, &mut { usize::MAX }).map_err(|error| error.code)
}

fn fields_of(batch: &Batch) -> Vec<Fields> {
    let fields = |it: Record| (it.timestamp.0, it.key.map(Into::into), it.value.map(Into::into));
    batch.records().unwrap().into_iter().map(fields).collect()
}

fn any_fields() -> impl Strategy<Value = Vec<Fields>> {
    let field = || proptest::option::of(proptest::collection::vec(any::<u8>(), 0..20));
    proptest::collection::vec((-1..1000i64, field(), field()), 1..6)
}

fn any_form() -> impl Strategy<Value = (MessageFormat, Codec, Option<Codec>)> {
    use proptest::sample::select;
    (select(&[V0, V1][..]), select(&OLD_CODECS[..]), proptest::option::of(select(&OLD_CODECS[..])))
}

proptest! {
    #[test]
    fn records_survive_the_way_in_and_out((format, codec, topic) in any_form(), mut fields in any_fields(), step in -2..3i64) {
        let messages = (0..).zip(&fields).flat_map(|(index, it)| message(format, index * step, Codec::None, it));
        let batch = up(&wrapped(format, codec, messages.collect()), topic, usize::MAX).unwrap().unwrap();
        fields.iter_mut().filter(|_| format == V0).for_each(|it| it.0 = -1);
        prop_assert_eq!((&fields_of(&batch), batch.codec()), (&fields, topic.or(Some(codec))));
        prop_assert_eq!(batch.last_offset_delta() as usize + 1, fields.len());

        let served = down(&[batch.bytes().clone()], format).unwrap().messages;
        prop_assert_eq!(fields_of(&up(&served, None, usize::MAX).unwrap().unwrap()), fields);
    }

    /// Whether the offsets are in sequence, and whether the codec changes, must make no difference (KAFKA-8722).
    #[test]
    fn a_flipped_bit_is_refused_on_every_path(
        (format, codec, topic) in any_form(),
        fields in any_fields(),
        step in 0..3i64,
        (victim, byte, bit) in (any::<prop::sample::Index>(), any::<prop::sample::Index>(), 0..8u8),
    ) {
        let mut messages = Vec::from_iter((0..).zip(&fields).map(|(index, it)| message(format, index * step, Codec::None, it)));
        // No checksum covers the offset and the length.
        *byte.get_mut(&mut victim.get_mut(&mut messages)[12..]) ^= 1u8 << bit;
        let refusal = up(&wrapped(format, codec, messages.concat()), topic, usize::MAX).unwrap_err();
        prop_assert!([ErrorCode::CORRUPT_MESSAGE, ErrorCode::INVALID_RECORD].contains(&refusal));
    }

    #[test]
    fn no_fields_under_a_right_checksum_panic(
        (format, codec, topic) in any_form(),
        fields in proptest::collection::vec(prop_oneof![Just(0u8), Just(255), 0..9u8], 0..40),
    ) {
        let body = [&[format as u8][..], &fields].concat();
        let (length, crc) = (body.len() as u32 + 4, crc_fast::crc32_iso_hdlc(&body));
        let message = [&[0; 8][..], &length.to_be_bytes(), &crc.to_be_bytes(), &body].concat();
        if let Ok(Some(batch)) = up(&wrapped(format, codec, message), topic, usize::MAX) {
            prop_assert_eq!(batch.records().map(|it| it.len()), Ok(1));
        }
    }
}

#[test]
fn a_wrapper_inflates_no_further_than_the_budget() {
    let set = wrapped(V1, Codec::Gzip, message(V1, 0, Codec::None, &(0, None, Some(vec![0; 100_000]))));
    assert!(up(&set, None, 101_000).is_ok());
    assert_eq!(up(&set, None, 99_000), Err(ErrorCode::MESSAGE_TOO_LARGE));
}

#[test]
fn a_damaged_batch_gets_no_new_checksums() {
    let batch = |offset| {
        let builder = BatchBuilder::new().stamped(Offset(offset), LeaderEpoch(0));
        builder.record(WallTime(0), None, Some(b"tea")).build()
    };
    let mut damaged = batch(1).to_vec();
    *damaged.iter_mut().nth_back(1).unwrap() ^= 1;
    let stored = [batch(0), damaged.into(), batch(2)];
    let served = down(&stored, V1).unwrap();
    assert_eq!(served.messages, message(V1, 0, Codec::None, &(0, None, Some(b"tea".into()))));
    assert_eq!(served.batches.to_bytes(), stored[0]);
    assert_eq!(down(&stored[1..], V1).unwrap_err(), ErrorCode::CORRUPT_MESSAGE);
}
