//! Requests with any numbers in them are answered, and harm no record.

use kafka_protocol::messages::share_fetch_request::AcknowledgementBatch;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;

#[test]
fn a_fetch_with_any_numbers_is_answered() {
    let number = || prop::sample::select(vec![i32::MIN, -2, -1, 0, 1, 2, 7, 500, i32::MAX]);
    let offset =
        || prop_oneof![4 => -2..40i64, 1 => prop::sample::select(vec![i64::MIN, i64::MAX - 1, i64::MAX])];
    let types = prop_oneof![4 => (0..5i8).prop_map(|it| vec![it]), 1 => prop::collection::vec(-1..6i8, 0..4)];
    let range = (offset(), offset(), types).prop_map(|(first, last, types)| {
        AcknowledgementBatch::default()
            .with_first_offset(first)
            .with_last_offset(last)
            .with_acknowledge_types(types)
    });
    let request =
        ([number(), number(), number(), number()], -1..3i8, prop::collection::vec(range, 0..3), 0..20);
    let rig = std::cell::RefCell::new((queue(30, &["share.delivery.count.limit=10"]), Member::new("a")));
    let config =
        Config { cases: 400, rng_seed: RngSeed::Fixed(932), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(
        &request,
        |([min_bytes, max_bytes, records, batch], mode, ranges, rare)| {
            let (rig, member) = &mut *rig.borrow_mut();
            let mut request = member.fetch_request(rig).with_max_wait_ms(0).with_share_acquire_mode(mode);
            (request.min_bytes, request.max_bytes, request.max_records, request.batch_size) =
                (min_bytes, max_bytes, records, batch);
            request.topics[0].partitions[0].acknowledgement_batches = ranges;
            match rare {
                0 => request.topics[0].partitions[0].partition_index = batch,
                1 => request.topics.push(request.topics[0].clone()),
                2 => request.share_session_epoch = batch,
                3 => request.is_renew_ack = true,
                _ => {}
            }
            let reply = member.send(rig, &request);
            prop_assert!(reply.is_some());
            if rare == 2 {
                member.epoch = 0;
            }
            Ok(())
        },
    );
    outcome.unwrap();
    let (mut rig, _) = rig.into_inner();
    rig.write(ALL, 30..31);
    let mut b = Member::new("b");
    assert!((0..40).any(|_| b.take(&mut rig).ends_with("30#1")));
}
