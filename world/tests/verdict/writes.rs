use kafka_protocol::messages::DeleteRecordsRequest;
use kafka_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use mootlog_base::{ErrorCode, WallTime};
use mootlog_report::verdict::FindingKind::*;
use mootlog_storage::BatchBuilder;

use crate::rig::{ALL, LAG, LEADER, LEAVE_BEHIND, LOSE_REPLY, Rig, UNCLEAN, batch, later, orders};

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
    assert!(finding.prevention == "acks=all" && !finding.unavoidable, "the topic is as it should be");
    assert!(report.to_string().contains(r#"client "shop\u{1b}[2J": 3 records acknowledged and then lost"#));
    assert_eq!(
        serde_json::from_str::<mootlog_report::verdict::Report>(&serde_json::to_string(&report).unwrap())
            .unwrap(),
        report
    );

    rig.write(LEADER, 5..20);
    rig.ctl("start 1; settle; elect orders-0 1; settle; delete-topic orders; settle");
    assert_eq!(rig.report().findings, report.findings, "neither reused offsets nor the topic's end hide it");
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
fn a_batch_with_misnumbered_records_is_unreadable() {
    let mut bytes =
        BatchBuilder::new().record(WallTime(0), None, None).record(WallTime(0), None, None).build_mut();
    // After the header, the first record's length, attributes and timestamp delta.
    bytes[64] = 2;
    let crc = crc_fast::crc32_iscsi(&bytes[21..]);
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    let mut rig = Rig::start();
    rig.write(ALL, 0..1);
    assert_eq!(rig.produce(1, ALL, bytes.freeze()), Some(0));
    assert_eq!(rig.findings(), [(Unreadable, vec![(1, 2)])]);
}

#[test]
fn the_advice_on_a_loss_names_only_what_the_client_and_the_topic_lack() {
    for (acks, min_isr, advice) in [
        (LEADER, 1, "acks=all, with min.insync.replicas=2"),
        (ALL, 1, "min.insync.replicas=2 on three replicas and no unclean"),
        (ALL, 2, "no unclean election"),
    ] {
        let mut rig = Rig::start();
        rig.ctl(&format!("configure orders min.insync.replicas={min_isr}; {LEAVE_BEHIND}"));
        rig.write(acks, 0..2);
        rig.ctl(UNCLEAN);
        let finding = rig.only(Lost);
        assert!(finding.prevention.starts_with(advice), "{finding}");
    }
}

#[test]
fn producers_with_one_client_id_are_told_apart_by_their_producer_ids() {
    let mut rig = Rig::start();
    rig.ctl(LEAVE_BEHIND);
    for instance in 0..2 {
        rig.instance = instance;
        let batch = rig.producer(false).batch(0..2);
        assert_eq!(rig.produce(1, ALL, batch), Some(0));
    }
    rig.ctl(UNCLEAN);
    assert_eq!(rig.findings(), [(Lost, vec![(0, 1)]), (Lost, vec![(2, 3)])]);
    let [first, second] = &rig.report().findings[..] else { unreachable!() };
    assert!(first.producer_id < second.producer_id && first.connection < second.connection);
}

#[test]
fn new_records_with_old_sequence_numbers_are_dropped_and_a_retry_with_new_timestamps_is_not() {
    for (second, expected) in [(2..4, vec![Deduplicated]), (0..2, vec![])] {
        let mut rig = Rig::start();
        let mut producer = rig.producer(false);
        rig.ctl(LOSE_REPLY);
        assert_eq!(rig.produce(1, ALL, producer.batch(0..2)), None);
        producer.sequence = 0;
        assert_eq!(rig.produce(1, ALL, producer.number(later(second))), Some(0));
        assert_eq!(rig.kinds(), expected);
        for finding in rig.report().findings {
            assert_eq!(
                (finding.count, finding.faults[0].command.as_str()),
                (2, "rule lose-reply api=Produce")
            );
        }
    }
}
