use std::time::Duration;

use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use mootlog_base::{ErrorCode, WallTime};
use mootlog_storage::BatchBuilder;
use mootlog_world::FindingKind::*;

use crate::rig::{ALL, LEADER, Rig, batch, orders};

const LAG: &str = "hold-replication 2; hold-replication 3";
const LOSE_REPLY: &str = "rule lose-reply api=Produce times=1";

#[test]
fn a_write_that_only_the_leader_had_is_lost_with_it() {
    let mut rig = Rig::start();
    rig.client_id = "shop\x1b[2J";
    rig.ctl("kill 3; start 3; settle; advance 1s");
    rig.write(LEADER, 0..2);
    rig.ctl(LAG);
    rig.write(LEADER, 2..5);
    rig.ctl("kill 1");
    assert_eq!(rig.findings(), [], "nobody leads without them yet");
    rig.ctl("release 2; release 3; settle");
    assert_eq!(rig.findings(), [(Lost, vec![(2, 4)])]);

    let report = rig.report();
    let finding = &report.findings[0];
    let causes: Vec<_> = finding.faults.iter().map(|fault| fault.command.as_str()).collect();
    assert_eq!(causes, ["hold-replication 2", "hold-replication 3", "kill 1"]);
    assert_eq!((finding.count, finding.client_id.as_str()), (3, "shop\x1b[2J"));
    assert!(finding.prevention.starts_with("acks=all"));
    assert!(report.to_string().contains(r#"client "shop\u{1b}[2J": 3 records acknowledged and then lost"#));
    assert_eq!(
        serde_json::from_str::<mootlog_world::Report>(&serde_json::to_string(&report).unwrap()).unwrap(),
        report
    );

    rig.write(LEADER, 5..20);
    rig.ctl("start 1; settle; elect orders-0 1; settle; delete-topic orders; settle");
    assert_eq!(rig.report(), report, "neither reused offsets nor the topic's end hide it");
}

#[test]
fn a_deposed_leader_loses_what_it_goes_on_acknowledging() {
    let mut rig = Rig::start();
    rig.ctl("isolate 1; settle");
    assert_eq!(rig.produce(1, LEADER, batch(0..2).build()), Some(0));
    assert_eq!(rig.findings(), [(Lost, vec![(0, 1)])]);
    assert_eq!(rig.report().findings[0].faults[0].command, "isolate 1");
}

#[test]
fn a_write_that_was_never_acknowledged_is_not_lost() {
    let mut rig = Rig::start();
    rig.ctl(LAG);
    assert_eq!(rig.produce(1, ALL, batch(0..2).build()), Some(ErrorCode::REQUEST_TIMED_OUT.0));
    rig.ctl(LOSE_REPLY);
    assert_eq!(rig.produce(1, LEADER, batch(2..4).build()), None);
    assert_eq!(rig.produce(1, 0, batch(4..6).build()), None);
    rig.ctl("kill 1; release 2; release 3; settle");
    assert_eq!(rig.findings(), []);
}

#[test]
fn records_that_come_back_with_their_leader_are_not_lost() {
    let mut rig = Rig::start();
    rig.ctl(LAG);
    rig.write(LEADER, 0..2);
    rig.ctl("hold-replication 1; elect orders-0 2");
    assert_eq!(rig.findings(), [(Lost, vec![(0, 1)])]);
    rig.ctl("elect orders-0 1");
    assert_eq!(rig.findings(), []);
}

#[test]
fn an_unclean_election_loses_even_what_all_acknowledged() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..2);
    rig.ctl("isolate 3; settle");
    rig.write(ALL, 2..4);
    rig.ctl("hold-replication 3; heal; settle; elect orders-0 3 --unclean; release 3; settle");
    assert_eq!(rig.findings(), [(Lost, vec![(2, 3)])]);
    assert!(rig.report().findings[0].prevention.contains("unclean"));
}

#[test]
fn deleted_records_are_not_lost() {
    let mut rig = Rig::start();
    rig.write(ALL, 0..4);
    let partition = DeleteRecordsPartition::default().with_offset(4);
    let topic = DeleteRecordsTopic::default().with_name(orders()).with_partitions(vec![partition]);
    rig.ask(1, &DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(1000), 2);
    assert_eq!(rig.commit(4), 0);
    rig.ctl("wipe 3; start 3; hold-replication 3; settle; elect orders-0 3 --unclean; release 3; settle");
    assert_eq!(rig.findings(), []);
}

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
fn a_batch_with_misnumbered_records_is_unreadable() {
    let mut bytes =
        BatchBuilder::new().record(WallTime(0), None, None).record(WallTime(0), None, None).build_mut();
    // After the header, the first record's length, attributes and timestamp delta.
    bytes[64] = 2;
    let crc = crc32c::crc32c(&bytes[21..]);
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    let mut rig = Rig::start();
    rig.write(ALL, 0..1);
    assert_eq!(rig.produce(1, ALL, bytes.freeze()), Some(0));
    assert_eq!(rig.findings(), [(Unreadable, vec![(1, 2)])]);
}

#[test]
fn evidence_is_dropped_when_it_grows_too_much_and_findings_stay() {
    let mut rig = Rig::start();
    rig.ctl(LAG);
    rig.write(LEADER, 0..2);
    rig.ctl("elect orders-0 2; release 2; release 3; settle");
    rig.write(LEADER, 0..2);
    assert!(rig.fetch(0, false));
    assert_eq!(rig.report().forgotten_until, None);
    // One long text gives each write a client id of its own.
    let ids: &'static str = "x".repeat(30_000).leak();
    for number in 0..600 {
        rig.client_id = &ids[number..];
        rig.write(LEADER, 0..1);
    }
    assert_eq!(rig.commit(2), 0);
    assert_eq!(rig.findings(), [(Lost, vec![(0, 1)])], "a forgotten fetch is not a skip");
    assert!(rig.report().to_string().contains("was dropped"));
}
