//! `mootlog replay`, through the binary: on logs that Apache Kafka wrote, on logs built here, and on damaged ones.
#![allow(clippy::disallowed_methods, reason = "the command reads real files")]

#[path = "replay/support.rs"]
mod support;

use std::fs;
use std::process::Stdio;

use mootlog_base::{BrokerEpoch, NodeId, PartitionId, TopicId, Uuid};
use mootlog_metadata::ConfigResource;
use mootlog_metadata::record::{
    BrokerChangeRecord, ConfigRecord, Endpoint, PartitionChangeRecord, PartitionRecord, RegisterBrokerRecord,
    TopicRecord,
};
use serde_json::{Value, json};
use support::{FOLDER, Log, RECORDINGS, answer, batch_starts, change, command, edit, own, recording, replay};

/// Whole values of Kafka's.
const BEGIN: [u8; 4] = [1, 23, 0, 0];
const END: [u8; 4] = [1, 24, 0, 0];
const ABORT: [u8; 4] = [1, 25, 0, 0];

/// Whether `printed` has all that `expected` has. It may have more fields.
fn covers(printed: &Value, expected: &Value) -> bool {
    match (printed, expected) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| covers(&printed[name], field)),
        (Value::Array(printed), Value::Array(items)) => {
            printed.len() == items.len()
                && printed.iter().zip(items).all(|(printed, item)| covers(printed, item))
        }
        _ => printed == expected,
    }
}

#[track_caller]
fn assert_covers(printed: &Value, expected: &Value) {
    assert!(covers(printed, expected), "expected {expected}\nprinted {printed}");
}

#[test]
fn the_image_is_kafkas() {
    for name in RECORDINGS {
        assert_covers(&replay(recording(name), "--json").says(&[]).json(), &answer(name, "image.json"));
    }
}

#[test]
fn a_log_of_kafka_3_3_is_read_and_explained_by_its_own_rules() {
    let log = Log::copy_of("3.3-snapshot");
    let mut from_snapshot = log.replay("--json").says(&[]).json();
    assert_covers(&from_snapshot, &answer("3.3-snapshot", "metadata.json"));
    fs::remove_file(log.snapshot(37)).unwrap();
    let mut from_log = log.replay("--json").says(&[]).json();
    assert_ne!(from_snapshot["covered"].take(), from_log["covered"].take());
    assert_eq!(from_snapshot, from_log);
    log.replay("--partition orders-2")
        .says(&["controlled shutdown; at this metadata.version, a smaller ISR starts"]);
    log.replay("--partition lone-0").says(&["broker 2 stays in the ISR, and only it can lead again"]);
}

#[test]
fn the_rules_change_where_the_log_is_upgraded() {
    let history = replay(recording("3.9-eventful"), "--since 0 --json").says(&[]).lines();
    let offsets_of = |words: &str| {
        let is_told = |line: &&Value| line["inferred_cause"].as_str().is_some_and(|it| it.contains(words));
        Vec::from_iter(history.iter().filter(is_told).filter_map(|line| line["offset"].as_i64()))
    };
    let (old, new) = (offsets_of("starts a new leader epoch"), offsets_of("assigned to a log directory"));
    assert!(!old.is_empty() && old.last() < new.first(), "{old:?} {new:?}");
}

#[test]
fn the_replica_manager_does_what_the_live_broker_did() {
    let same = |a: &Value, b: &Value, fields: &[&str]| fields.iter().all(|field| a[field] == b[field]);
    for name in RECORDINGS {
        let witness = answer(name, "witness.json");
        let flags = format!("--broker {} --json", witness["broker"]);
        let mut unread = replay(recording(name), &flags).says(&[]).lines();
        for event in witness["events"].as_array().unwrap() {
            let is_of_partition = |line: &Value| same(line, event, &["topic_id", "partition"]);
            let is_occasion = |line: &Value| is_of_partition(line) && same(line, event, &["partition_epoch"]);
            let line = unread.iter().find(|line| is_occasion(line)).cloned();
            let line = line.unwrap_or_else(|| panic!("{name}: {event} is missing or out of order"));
            assert_covers(&line, event);
            unread.retain(|other| {
                !is_of_partition(other) || other["offset"].as_i64() > line["offset"].as_i64()
            });
        }
    }
}

#[test]
fn the_state_is_told_to_a_person_with_what_was_covered_and_skipped() {
    replay(recording("4.1-eventful"), "").says(&[
        "At offset 488: 3 brokers (2 fenced)",
        "7 offline",
        "Replayed offsets 0 to 488 (2026-",
        "SCRAM-SHA-",
    ]);
}

#[test]
fn it_starts_from_the_newest_snapshot_that_covers_what_was_asked() {
    let snapshot = |flags| replay(recording("4.4-snapshot"), flags);
    snapshot("").says(&["snapshot of offsets 0 to 281", "Replayed offsets 282 to 674"]);
    snapshot("--until 281").says(&["snapshot of offsets 0 to 281", "At offset 281"]);
    snapshot("--until 280").says(&["snapshot of offsets 0 to 227", "At offset 280"]);
    snapshot("--broker 2").says(&["snapshot of offsets 0 to 227"]);
    snapshot("--broker 2 --since 281").says(&["snapshot of offsets 0 to 227", "Showed offsets 281 to 674"]);
    snapshot("--broker 2 --since 282").says(&["snapshot of offsets 0 to 281"]);
    snapshot("--broker 2 --since 5").says(&["warning: the log no longer reaches back to offset 5"]);
    snapshot("--until 5").fails(&["--until is too early", "offset 227"]);

    let last_time = snapshot("--json").json()["covered"]["last"]["time"].clone();
    let since = format!("--broker 2 --since {}", last_time.as_str().unwrap());
    replay(recording("4.4-snapshot"), &since).says(&["snapshot of offsets 0 to 281"]);
}

#[test]
fn the_log_after_an_older_snapshot_leads_to_what_the_newer_one_holds() {
    let log = Log::copy_of("4.4-snapshot");
    let mut from_snapshot = log.replay("--until 281 --json").json();
    fs::remove_file(log.snapshot(282)).unwrap();
    let mut from_log = log.replay("--until 281 --json").json();
    assert_ne!(from_snapshot["covered"].take(), from_log["covered"].take());
    assert_eq!(from_snapshot, from_log);
}

#[test]
fn since_and_until_take_times_or_offsets_and_include_both_ends() {
    let log = (2..=6).fold(Log::with_orders(), |log, _| log.batch([own(change())]));
    for range in ["--since 3 --until 5", "--since 1970-01-01T00:03 --until 1970-01-01T01:05+01:00"] {
        let lines = log.replay(&format!("--partition orders-0 --json {range}")).says(&[]).lines();
        let changed = |offset| json!({"event": "changed", "offset": offset});
        let initial = json!({"event": "initial", "offset": 2, "time": "1970-01-01T00:02:00.000Z"});
        assert_covers(&lines.into(), &json!([initial, changed(3), changed(4), changed(5)]));
    }
    log.replay("--since 9").says(&["warning: no record was replayed from offset 9 on"]);
    log.replay("--since 5 --until 3").fails(&["--since (offset 5) is later than --until (offset 3)"]);
    log.replay("--since 03:12").fails(&["a date and time such as"]);
}

#[test]
fn a_cause_is_inferred_only_from_records_that_were_written_together() {
    let fence = |id| own(BrokerChangeRecord::fencing(NodeId(id), BrokerEpoch(0), true));
    let log = Log::with_orders()
        .batch([1, 2, 3].map(|id| own(RegisterBrokerRecord::new(NodeId(id), BrokerEpoch(0)))))
        .batch([own(change().with_isr([1, 2].map(NodeId)))])
        .batch([fence(3)])
        .batch([own(change().with_isr([NodeId(2)]).with_leader(NodeId(2))), fence(1)]);
    log.replay("--partition orders-0").says(&[
        "1970-01-01T00:05:00.000Z       5  orders-0 isr=1,2,3->1,2 leader-epoch=0 partition-epoch=1",
        "inferred: broker 3 fell behind the leader",
        "orders-0 leader=1->2 isr=1,2->2 leader-epoch=0->1 partition-epoch=2",
        "inferred: broker 1 was fenced",
    ]);
}

#[test]
fn a_fencing_that_fills_a_batch_is_found_in_the_next() {
    let id = |index| PartitionId::new(support::ORDERS, index);
    let log = Log::with_orders()
        .batch([own(RegisterBrokerRecord::new(NodeId(3), BrokerEpoch(0)))])
        .batch((1..10_000).map(|index| own(PartitionRecord::new(id(index), [1, 2, 3].map(NodeId)))))
        .batch((0..10_000).map(|index| {
            let mut shrink = change().with_isr([1, 2].map(NodeId));
            shrink.id = id(index);
            own(shrink)
        }))
        .batch([own(BrokerChangeRecord::fencing(NodeId(3), BrokerEpoch(0), true))]);
    log.replay("--partition orders-0").says(&["inferred: broker 3 was fenced"]);
}

#[test]
fn a_fencing_inside_a_transaction_explains_the_changes_that_come_with_it() {
    let log = Log::with_orders()
        .batch([own(RegisterBrokerRecord::new(NodeId(3), BrokerEpoch(0)))])
        .batch([BEGIN.into(), own(change().with_isr([1, 2].map(NodeId)))])
        .batch([own(BrokerChangeRecord::fencing(NodeId(3), BrokerEpoch(0), true)), END.into()]);
    log.replay("--partition orders-0").says(&["inferred: broker 3 was fenced"]);
}

#[test]
fn a_broker_that_restarts_takes_up_its_replicas_afresh() {
    let start = |run: u8| {
        let mut record = RegisterBrokerRecord::new(NodeId(1), BrokerEpoch(run.into()));
        record.incarnation = Uuid::from_bytes([run; 16]);
        own(record)
    };
    let log = Log::with_orders().batch([start(1)]).batch([start(1)]).batch([start(2)]);
    let told = log.replay("--broker 1 --since 3 --json").says(&[]).lines();
    assert_covers(&told.into(), &json!([{"offset": 4, "role": "leader", "followers_reset": true}]));
}

#[test]
fn the_causes_in_a_recording_are_those_of_its_story() {
    replay(recording("4.1-eventful"), "--since 0").says(&[
        "inferred: broker 3 began a controlled shutdown",
        "inferred: broker 2 was fenced",
        "inferred: the reassignment completed",
        "inferred: the reassignment was cancelled",
        "inferred: the eligible leader replicas were voided",
        "UNCLEAN election",
    ]);
}

/// The cause given for each change.
fn causes(outcome: support::Outcome) -> Vec<String> {
    outcome
        .says(&[])
        .lines()
        .iter()
        .filter_map(|line| Some(line["inferred_cause"].as_str()?.into()))
        .collect()
}

#[test]
fn a_failed_disk_is_named_even_if_the_range_ends_before_its_record() {
    for until in [81, 83, 108] {
        let causes =
            causes(replay(recording("4.1-failed-disk"), &format!("--since 81 --until {until} --json")));
        assert_eq!(causes.len(), 3.min(until - 80));
        assert!(causes.iter().all(|it| it.starts_with("a log directory of broker 2 failed")), "{causes:?}");
    }
    replay(recording("4.1-failed-disk"), "--broker 1").says(&["84  a log directory of broker 2 failed"]);
}

#[test]
fn a_shutdown_is_named_even_if_the_range_starts_after_its_record() {
    let log = Log::with_orders().batch([own(RegisterBrokerRecord::new(NodeId(3), BrokerEpoch(0)))]).batch([
        own(BrokerChangeRecord::controlled_shutdown(NodeId(3), BrokerEpoch(0))),
        own(change().with_isr([1, 2].map(NodeId))),
    ]);
    assert_eq!(causes(log.replay("--since 4 --json")), ["broker 3 began a controlled shutdown"]);
}

#[test]
fn no_cause_is_made_up_where_the_log_gives_none() {
    let other = PartitionId::new(support::ORDERS, 1);
    let log = Log::with_orders()
        .batch([own(PartitionRecord::new(other, [2, 1].map(NodeId)))])
        .batch([own(RegisterBrokerRecord::new(NodeId(2), BrokerEpoch(0)))])
        .batch([
            own(change().with_isr([2, 3].map(NodeId)).with_leader(NodeId(2))),
            own(PartitionChangeRecord::new(other).with_isr([NodeId(2)])),
        ])
        .batch([own(change().with_leader(NodeId(2)))])
        // An election that happens to share a batch with a fencing leaves the fenced broker in the ISR.
        .batch([
            own(change().with_leader(NodeId(3))),
            own(BrokerChangeRecord::fencing(NodeId(2), BrokerEpoch(0), true)),
        ]);
    let causes = causes(log.replay("--since 0 --json"));
    assert!(
        causes.len() == 4 && causes.iter().all(|it| it.ends_with("the log does not say why")),
        "{causes:?}"
    );
    log.replay("--partition orders-1").says(&["broker 1 left the ISR; the log does not say why"]);
}

#[test]
fn an_election_is_not_unclean_because_an_earlier_one_was() {
    let elect = |id| change().with_isr([NodeId(id)]).with_leader(NodeId(id));
    let mut unclean = elect(2);
    unclean.recovering = Some(true);
    let log = Log::with_orders()
        .batch([own(change().with_isr([NodeId(1)]))])
        .batch([own(unclean)])
        .batch([own(change().with_leader(NodeId::NONE))])
        .batch([own(elect(2))])
        .batch([own(change().with_leader(NodeId::NONE))])
        .batch([own(elect(3))]);
    let is_unclean =
        Vec::from_iter(causes(log.replay("--since 3 --json")).iter().map(|it| it.contains("UNCLEAN")));
    assert_eq!(is_unclean, [true, false, false, false, true]);
    let page = log.dir.path().join("page.html");
    let state = log.replay(&format!("--until 5 --html {}", page.display())).says(&["recovering"]);
    assert!(!state.out.contains("unclean"));
    assert_eq!(fs::read_to_string(page).unwrap().matches("2 elected uncleanly").count(), 1);
}

#[test]
fn an_aborted_transaction_leaves_no_trace_and_an_open_one_is_left_out() {
    let elect = |id| own(change().with_leader(NodeId(id)));
    let log = Log::with_orders()
        .batch([BEGIN.into(), elect(2)])
        .batch([ABORT.into(), BEGIN.into(), elect(3)])
        .batch([END.into()])
        .batch([BEGIN.into(), elect(1)]);
    let state = log.replay("--json").says(&["warning: the transaction from offset 8 has not ended"]).json();
    assert_covers(&state, &json!({"offset": 7, "partitions": [{"leader": 3, "leader_epoch": 1}]}));
    let told = log.replay("--broker 2 --json").lines();
    let expected = json!([{"offset": 1, "role": "follower"}, {"offset": 7, "role": "follower", "leader": 3}]);
    assert_covers(&told.into(), &expected);
}

#[test]
fn a_torn_last_batch_gives_a_warning_and_everything_before_it() {
    let tears: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() - 5),
        |bytes| *bytes.last_mut().unwrap() ^= 1,
        |bytes| drop(bytes.splice(bytes.len() - 40.., [0; 5000])),
    ];
    for tear in tears {
        let log = Log::copy_of("3.9-eventful");
        let (position, offset) = *batch_starts(&log.segment(0)).last().unwrap();
        edit(&log.segment(0), tear);
        let place = format!("00000000000000000000.log: position {position}, offset {offset}");
        assert_eq!(log.replay("--json").says(&["warning: ", &place, "torn"]).json()["offset"], offset - 1);
    }
}

#[test]
fn a_bad_checksum_or_length_in_mid_file_gives_what_came_before_and_then_an_error() {
    for (byte, complaint) in [(65, "CRC"), (9, "cut short")] {
        let log = Log::copy_of("3.9-eventful");
        let (position, offset) = batch_starts(&log.segment(0))[40];
        edit(&log.segment(0), |bytes| bytes[position + byte] ^= 0x10);
        let place = format!("00000000000000000000.log: position {position}, offset {offset}");
        assert_eq!(log.replay("--json").fails(&[&place, complaint]).json()["offset"], offset - 1);
        assert!(!log.replay("--broker 3 --json").fails(&[&place]).lines().is_empty());
        log.replay(&format!("--until {}", offset - 1)).says(&[]);
    }
}

#[test]
fn only_the_last_segment_may_be_torn() {
    let log = Log::copy_of("4.4-snapshot");
    edit(&log.segment(317), |bytes| bytes.truncate(bytes.len() - 5));
    log.replay("").fails(&["00000000000000000317.log: position", "torn"]);
}

#[test]
fn a_missing_segment_gives_what_came_before_and_then_an_error() {
    let log = Log::copy_of("4.4-snapshot");
    fs::remove_file(log.segment(317)).unwrap();
    let outcome = log.replay("--json").fails(&["00000000000000000509.log", "missing", "offsets 317 to 508"]);
    assert_eq!(outcome.json()["offset"], 316);

    [228, 282].into_iter().for_each(|end| fs::remove_file(log.snapshot(end)).unwrap());
    log.replay("").fails(&["00000000000000000185.log", "offsets 0 to 184"]);
}

#[test]
fn an_older_snapshot_stands_in_for_an_incomplete_or_damaged_one() {
    let (image, log) = (answer("4.4-snapshot", "image.json"), Log::copy_of("4.4-snapshot"));
    let (footer, _) = *batch_starts(&log.snapshot(282)).last().unwrap();
    edit(&log.snapshot(282), |bytes| bytes.truncate(footer));
    assert_covers(&log.replay("--json").says(&["warning: ", "no footer", "0 to 227"]).json(), &image);

    let log = Log::copy_of("4.4-snapshot");
    edit(&log.snapshot(282), |bytes| bytes[500] ^= 1);
    assert_covers(
        &log.replay("--json").fails(&["282-0000000001.checkpoint: position", "CRC"]).json(),
        &image,
    );
}

#[test]
fn a_newer_version_of_a_needed_record_is_an_error_and_other_types_are_counted() {
    let (new_token, new_type, new_partition_change) = ([1, 10, 9, 7], [1, 77, 0, 7], [1, 5, 3, 7]);
    let log = Log::with_orders().batch([new_token, new_token, new_type].map(Vec::from));
    let state = log.replay("--json").says(&["warning: ", "type 77"]).json();
    assert_eq!(state["covered"]["skipped"], json!({"DelegationToken": 2, "type 77": 1}));

    let position = fs::metadata(log.segment(0)).unwrap().len();
    let outcome = log.batch([new_partition_change.into()]).replay("--json");
    let complaint = format!("0.log: position {position}, offset 5: the PartitionChange record has version 3");
    assert_eq!(outcome.fails(&[&complaint]).json()["offset"], 4);
}

#[test]
fn a_record_that_contradicts_the_image_is_an_error_with_its_place() {
    let log = Log::with_orders().batch([own(change()), END.into()]);
    let outcome = log.replay("--json").fails(&["0.log: position", "offset 3 closes a transaction"]);
    assert_eq!(outcome.json()["offset"], 2);
}

#[test]
fn a_folder_without_a_metadata_log_says_what_was_expected() {
    let expected = ["holds no metadata log", "expected a __cluster_metadata-0 folder"];
    let log = Log::empty();
    log.replay("").fails(&expected);
    replay(log.dir.path().join("absent"), "").fails(&expected);
    for contents in ["", "some text"] {
        fs::write(log.segment(0), contents).unwrap();
        log.replay("").fails(&expected);
    }
    replay(log.segment(0), "").fails(&expected);
    let ordinary_topic = Log::empty().batch([b"hello".into()]);
    assert_eq!(ordinary_topic.replay("--json").fails(&expected).out, "");
}

#[test]
fn a_data_directory_is_read_from_the_controller_that_got_furthest() {
    let data = Log::empty().dir;
    for (id, log) in [(100, Log::with_orders()), (101, Log::with_orders().batch([own(change())]))] {
        let folder = data.path().join(format!("controller-{id}")).join(FOLDER);
        fs::create_dir_all(&folder).unwrap();
        fs::copy(log.segment(0), folder.join("00000000000000000000.log")).unwrap();
    }
    replay(&data, "").says(&["controller-101", "At offset 2"]);
    replay(data.path().join("controller-100"), "").says(&["At offset 1"]);
}

#[test]
fn an_unknown_broker_or_partition_is_an_error_with_a_hint() {
    let ask = |flags| replay(recording("4.1-eventful"), flags);
    ask("--broker 9").fails(&["no broker 9", "1, 2, 3"]);
    ask("--partition ordrs-0").fails(&["no partition ordrs-0", "did you mean orders-0?"]);
    ask("--broker 1 --partition stock-9").fails(&["the topic has 2 partitions"]);
}

#[test]
fn secrets_are_masked_and_names_stay_text() {
    let hostile = "x\u{1b}[2J\r\u{9b}\u{202e}";
    let mut broker = RegisterBrokerRecord::new(NodeId(1), BrokerEpoch(0));
    (broker.rack, broker.endpoints) = (Some(hostile.into()), vec![Endpoint::new(hostile, hostile, 1)]);
    let log = Log::empty().batch([
        own(broker),
        own(TopicRecord::new(hostile, TopicId::ZERO)),
        own(PartitionRecord::new(PartitionId::new(TopicId::ZERO, 0), [NodeId(1)])),
        own(ConfigRecord::new(&ConfigResource::Topic(hostile.into()), hostile, Some(hostile.into()))),
        own(ConfigRecord::new(
            &ConfigResource::Broker(NodeId(1)),
            "ssl.key.password",
            Some("hunter2".into()),
        )),
    ]);
    for flags in ["", "--since 0", "--broker 1"] {
        let out = log.replay(flags).says(&["[hidden]", r"x\u{1b}[2J\r\u{9b}\u{202e}"]).out;
        assert!(!out.contains("hunter2") && !out.contains(['\u{1b}', '\r', '\u{9b}', '\u{202e}']), "{out}");
    }
    assert!(!log.replay("--json").says(&["[hidden]"]).out.contains("hunter2"));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    for flags in ["", "--json", "--broker 1", "--since 0 --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = command(&recording("4.1-eventful"), flags);
        let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && !output.stderr.starts_with(b"error"), "{output:?}");
    }
}

#[test]
fn the_folder_is_left_as_it_was_even_with_a_torn_tail() {
    let log = Log::copy_of("4.4-snapshot");
    edit(&log.segment(666), |bytes| bytes.truncate(100));
    let contents = || {
        let paths = fs::read_dir(&log.dir).unwrap().map(|file| file.unwrap().path());
        paths
            .map(|path| (path.clone(), fs::read(path).unwrap()))
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    let before = contents();
    log.replay("--broker 2").says(&["torn"]);
    assert_eq!(contents(), before);
}

#[test]
fn the_page_takes_the_place_of_no_file_of_the_log() {
    let log = Log::copy_of("4.4-snapshot");
    let html = |name| log.replay(&format!("--html {}", log.dir.path().join(name).display()));
    for name in ["00000000000000000317.log", "quorum-state", "00000000000000009999.log"] {
        let before = fs::read(log.dir.path().join(name)).ok();
        html(name).fails(&["would overwrite"]);
        assert_eq!(fs::read(log.dir.path().join(name)).ok(), before);
    }
    (0..2).for_each(|_| drop(html("page.html").says(&["At offset 674"])));
}
