use std::time::Duration;

use mootlog_base::{ErrorCode, WallTime};
use mootlog_report::verdict::FindingKind::*;
use mootlog_storage::BatchBuilder;

use crate::rig::{ALL, LAG, LEADER, LOSE_REPLY, Rig, batch, later};

#[test]
fn a_retry_after_a_lost_reply_doubles_even_in_a_new_batch() {
    for timestamps in ["CreateTime", "LogAppendTime"] {
        let mut rig = Rig::start();
        rig.ctl(&format!("configure orders message.timestamp.type={timestamps}; {LOSE_REPLY}"));
        assert_eq!(rig.produce(1, ALL, batch(0..3).build()), None);
        rig.wait(Duration::from_millis(100));
        rig.write(ALL, 0..2);
        rig.write(ALL, 2..6);
        assert_eq!(rig.findings(), [(Doubled, vec![(3, 5)])]);
        let finding = rig.report().findings.remove(0);
        assert!(finding.evidence.contains("offsets 0-2 but got no reply"), "{finding}");
        assert_eq!(finding.faults[0].command, "rule lose-reply api=Produce");
    }
}

#[test]
fn a_retry_after_a_timeout_doubles() {
    let mut rig = Rig::start();
    rig.ctl("hold-replication 3");
    assert_eq!(rig.produce(1, ALL, batch(0..2).build()), Some(ErrorCode::REQUEST_TIMED_OUT.0));
    rig.ctl("release 3");
    rig.write(ALL, 0..2);
    assert_eq!(rig.findings(), [(Doubled, vec![(2, 3)])]);
    assert_eq!(rig.report().findings[0].faults[0].command, "hold-replication 3");
}

#[test]
fn a_request_that_outlives_its_retry_doubles() {
    let mut rig = Rig::start();
    rig.ctl("rule delay 10s api=Produce times=1");
    assert_eq!(rig.produce(1, ALL, batch(0..2).build()), None);
    rig.hang_up(1);
    rig.write(ALL, 0..2);
    rig.wait(Duration::from_secs(10));
    assert_eq!(rig.findings(), [(Doubled, vec![(2, 3)])]);
}

#[test]
fn equal_records_are_not_always_a_retry() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..2);
    rig.write(ALL, 0..2);

    let tea = |at| BatchBuilder::new().record(WallTime(at), None, Some(b"tea")).build();
    rig.ctl(LOSE_REPLY);
    assert_eq!(rig.produce(1, ALL, tea(1)), None);
    assert_eq!(rig.produce(1, ALL, tea(2)), Some(0), "made later");
    rig.client_id = "other";
    assert_eq!(rig.produce(1, ALL, tea(1)), Some(0), "by someone else");
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_retry_with_idempotence_or_of_a_truncated_write_doubles_nothing() {
    let mut rig = Rig::start();
    let first = rig.producer(false).batch(0..2);
    rig.ctl(LOSE_REPLY);
    assert_eq!(rig.produce(1, ALL, first.clone()), None);
    assert_eq!(rig.produce(1, ALL, first), Some(0));

    rig.ctl(&format!("{LAG}; {LOSE_REPLY}"));
    assert_eq!(rig.produce(1, LEADER, batch(2..4).build()), None);
    rig.ctl("elect orders-0 2; release 2; release 3; settle");
    rig.write(LEADER, 2..4);
    assert_eq!(rig.findings(), []);
}

#[test]
fn a_lost_copy_is_no_loss_while_its_original_stays() {
    let mut rig = Rig::start();
    rig.ctl(LOSE_REPLY);
    assert_eq!(rig.produce(1, LEADER, batch(0..2).build()), None);
    rig.ctl(LAG);
    rig.write(LEADER, 0..2);
    rig.ctl("elect orders-0 2; release 2; release 3; settle");
    assert_eq!(rig.findings(), []);
}

#[test]
fn records_that_come_again_after_a_reset_were_not_taken_for_stored() {
    let mut rig = Rig::start();
    rig.ctl(LAG);
    rig.write(LEADER, 0..2);
    rig.write(LEADER, 2..4);
    rig.ctl("kill 1; release 2; release 3; settle");
    rig.write(LEADER, 2..6);
    assert_eq!(rig.findings(), [(Lost, vec![(0, 1)])]);
}

#[test]
fn an_acknowledgement_before_a_reset_is_in_doubt_only_for_a_client_that_does_not_wait() {
    for (pipelines, expected) in [(true, vec![(Doubled, vec![(2, 3)])]), (false, vec![])] {
        let mut rig = Rig::start();
        rig.write(ALL, 0..2);
        if pipelines {
            rig.ctl("pause 1");
            (0..2).for_each(|_| rig.send_ahead(1));
        }
        rig.ctl("kill 1; settle");
        rig.write(ALL, 0..2);
        assert_eq!(rig.findings(), expected);
    }
}

#[test]
fn a_retry_behind_a_later_batch_reorders() {
    for (later_first, expected) in [(true, vec![(Reordered, vec![(2, 3)])]), (false, vec![])] {
        let mut rig = Rig::start();
        rig.ctl("rule error NOT_ENOUGH_REPLICAS api=Produce times=1");
        assert_eq!(rig.produce(1, ALL, batch(0..2).build()), Some(ErrorCode::NOT_ENOUGH_REPLICAS.0));
        for values in if later_first { [2..4, 0..2] } else { [0..2, 2..4] } {
            rig.write(ALL, values);
        }
        assert_eq!(rig.findings(), expected);
    }
}

#[test]
fn a_retry_doubles_however_late_it_comes_and_however_many_others_wait() {
    let mut rig = Rig::start();
    rig.ctl("rule lose-reply api=Produce times=100");
    (0..100).for_each(|number| assert_eq!(rig.produce(1, ALL, batch([number]).build()), None));
    (100..400).for_each(|number| rig.write(ALL, number..number + 1));
    rig.wait_secs(301);
    rig.write(ALL, 0..100);
    assert_eq!(rig.report().count(Doubled), 100);
}

#[test]
fn an_application_that_sends_records_again_doubles_them_unless_its_records_repeat_anyway() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..2);
    rig.ctl(LOSE_REPLY);
    assert_eq!(rig.produce(1, ALL, batch(2..4).build()), None);
    assert_eq!(rig.produce(1, ALL, later(2..4).build()), Some(0));
    assert_eq!(rig.findings(), [(Doubled, vec![(4, 5)])]);
    assert!(rig.only(Doubled).unavoidable);

    assert_eq!(rig.produce(1, ALL, later(2..4).build()), Some(0));
    assert_eq!(rig.findings(), [], "it writes such records with no failure too");
}

#[test]
fn equal_records_from_another_client_with_the_same_id_are_no_retry() {
    for idempotent in [false, true] {
        let mut rig = Rig::start();
        let mut producers = [0, 1].map(|_| idempotent.then(|| rig.producer(false)));
        let mut send = |rig: &mut Rig, instance: u8, values: std::ops::Range<i64>| {
            rig.instance = instance;
            let producer = producers[usize::from(instance)].as_mut();
            rig.produce(1, ALL, producer.map_or(batch(values.clone()).build(), |it| it.batch(values)))
        };
        assert_eq!(send(&mut rig, 1, 0..1), Some(0));
        rig.ctl(LOSE_REPLY);
        assert_eq!(send(&mut rig, 0, 1..3), None);
        assert_eq!(send(&mut rig, 1, 1..3), Some(0));
        assert_eq!(rig.findings(), []);
        assert_eq!(send(&mut rig, 0, 1..3), Some(0));
        assert_eq!(rig.findings(), [(Doubled, vec![(5, 6)])]);
    }
}

#[test]
fn an_idempotent_producer_doubles_in_a_new_epoch_or_with_a_new_id() {
    for takes_new_id in [false, true] {
        let mut rig = Rig::start();
        let mut producer = rig.producer(false);
        rig.ctl(LOSE_REPLY);
        assert_eq!(rig.produce(1, ALL, producer.batch(0..2)), None);
        (producer.epoch, producer.sequence) = (producer.epoch.next(), 0);
        if takes_new_id {
            producer = rig.producer(false);
        }
        assert_eq!(rig.produce(1, ALL, producer.batch(0..2)), Some(0));
        assert_eq!(rig.findings(), [(Doubled, vec![(2, 3)])]);
        let finding = rig.only(Doubled);
        assert!(finding.prevention.starts_with("a delivery.timeout.ms"), "{finding}");
    }
}

#[test]
fn an_idempotent_producer_doubles_once_the_leader_has_forgotten_it() {
    for reply_is_lost in [true, false] {
        let mut rig = Rig::start();
        let first = rig.producer(false).batch(0..2);
        rig.ctl(if reply_is_lost { LOSE_REPLY } else { "settle" });
        assert_eq!(rig.produce(1, ALL, first.clone()).is_none(), reply_is_lost);
        rig.ctl("skip 2d");
        assert_eq!(rig.produce(1, ALL, first), Some(0));
        assert_eq!(rig.findings(), [(Doubled, vec![(2, 3)])]);
        assert!(rig.only(Doubled).prevention.contains("producer.id.expiration.ms"));
    }
}

#[test]
fn equal_records_are_new_ones_once_an_idempotent_retry_is_acknowledged() {
    let mut rig = Rig::start();
    let mut producer = rig.producer(false);
    let first = producer.batch(0..2);
    rig.ctl(LOSE_REPLY);
    assert_eq!([0, 1].map(|_| rig.produce(1, ALL, first.clone())), [None, Some(0)]);
    assert_eq!(rig.produce(1, ALL, producer.batch(0..2)), Some(0));
    assert_eq!(rig.findings(), []);
}

#[test]
fn every_acknowledgement_of_the_last_second_is_in_doubt_at_a_reset_and_no_older_one() {
    for (pause, doubled) in [(0, 100), (2, 0)] {
        let mut rig = Rig::start();
        (0..100).for_each(|number| rig.write(ALL, number..number + 1));
        rig.wait_secs(pause);
        rig.ctl("pause 1");
        (0..2).for_each(|_| rig.send_ahead(1));
        rig.ctl("kill 1; settle");
        rig.write(ALL, 0..100);
        assert_eq!(rig.report().count(Doubled), doubled);
    }
}

#[test]
fn a_request_that_a_reset_destroyed_reorders_if_its_producer_keeps_timestamps_in_order() {
    for (earlier, expected) in [([1, 2, 3, 4], vec![(Reordered, vec![(5, 5)])]), ([2, 1, 3, 4], vec![])] {
        let mut rig = Rig::start();
        rig.wait_secs(1);
        earlier.into_iter().for_each(|number| rig.write(ALL, number..number + 1));
        rig.ctl("kill 1; settle");
        rig.write(ALL, 6..7);
        rig.write(ALL, 5..6);
        assert_eq!(rig.findings(), expected);
    }
}
