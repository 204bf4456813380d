//! The stored formats.

use bytes::Bytes;

use super::*;

fn stored(rig: &Rig) -> Vec<StateRecord> {
    let records = rig.host.log.iter().filter_map(|stored| match stored {
        Stored::Record { record, .. } => Some(record.clone()),
        Stored::Marker { .. } => None,
    });
    records.collect()
}

#[test]
fn an_offset_is_stored_as_kafka_stores_it() {
    let mut rig = Rig::new();
    rig.commit(ANONYMOUS, 5);
    let key = Bytes::from_static(b"\0\x01\0\x01g\0\x01x\0\0\0\0");
    let fields = b"\0\x04\0\0\0\0\0\0\0\x05\xff\xff\xff\xff\x01\0\0\0\0\0\x0f\x42\x40";
    let topic = rig.host.image().topic_named("x").unwrap().id().0.to_bytes();
    let value = [&fields[..], b"\x01\0\x10", &topic].concat().into();
    assert_eq!(stored(&rig), [StateRecord { key, value: Some(value) }]);
}

#[test]
fn a_damaged_record_is_skipped_or_read_as_another_and_the_group_still_works() {
    let mut rig = Rig::new();
    let joined = rig.form(static_join("i"), Bytes::new());
    rig.commit(member(&joined), 5);
    let classic = rig.host.log.clone();
    Consumer(Consumer::new("a").0.with_subscribed_topic_regex(Some("x".into()))).heartbeat(&mut rig);
    rig.compact();
    for log in [classic, rig.host.log.clone()] {
        for (place, entry) in log.iter().enumerate() {
            let Stored::Record { offset, record, .. } = entry else { continue };
            for record in damaged(record) {
                rig.host.log.clone_from(&log);
                rig.host.log[place] = Stored::Record { offset: *offset, record, transaction: None };
                rig.fail_over();
                Consumer::new("b").heartbeat(&mut rig);
                rig.send(3, join(""));
                rig.advance(100 * SECOND);
                assert!(rig.fetch(false).is_ok());
            }
        }
    }
}

/// The record with one byte changed, or cut short, in every place.
fn damaged(record: &StateRecord) -> Vec<StateRecord> {
    let variants = |bytes: &Bytes| {
        let changed = |place: usize, mask: u8| {
            let mut bytes = bytes.to_vec();
            bytes[place] ^= mask;
            Bytes::from(bytes)
        };
        Vec::from_iter(
            (0..bytes.len())
                .flat_map(|place| [changed(place, 1), changed(place, 0xff), bytes.slice(..place)]),
        )
    };
    let keys = variants(&record.key).into_iter().map(|key| StateRecord { key, ..record.clone() });
    let values = record.value.iter().flat_map(variants);
    keys.chain(values.map(|value| StateRecord { value: Some(value), ..record.clone() })).collect()
}
