//! What the timeline tells of a world.

use std::sync::Arc;

use mootlog_base::{Now, Probes};
use mootlog_protocol::settings::Settings;
use mootlog_storage::MemoryDisk;
use mootlog_world::{CommandId, Input, World, WorldConfig};
use serde_json::Value;

/// The picture of three brokers after these commands, with `;` between them.
fn picture_after(commands: &str) -> Value {
    let config = WorldConfig::new(Settings::for_brokers(3), 1);
    let mut world =
        World::new(config, |_| Arc::new(MemoryDisk::new()), Probes::default(), Now::default()).unwrap();
    world.keep_timeline();
    for line in ["settle", "create-topic orders replicas=1,2"].into_iter().chain(commands.split(';')) {
        world.input(Input::Command(CommandId(0), line.parse().unwrap()));
        while world.step().is_some() {}
    }
    serde_json::to_value(world.timeline().unwrap()).unwrap()
}

fn texts(notes: &Value) -> Vec<&str> {
    notes.as_array().unwrap().iter().map(|note| note["text"].as_str().unwrap()).collect()
}

/// What has ailed a broker since it first started.
fn conditions(picture: &Value, broker: usize) -> Vec<&str> {
    texts(&picture["nodes"][broker - 1]["bands"]).split_off(2)
}

fn loss_after(commands: &str) -> String {
    let picture = picture_after(commands);
    let notes = picture["partitions"][0]["notes"].as_array().unwrap();
    notes.iter().filter(|note| note["kind"] == "loss").map(|note| note["text"].as_str().unwrap()).collect()
}

#[test]
fn a_failover_is_told_without_the_commands_that_did_nothing() {
    let picture = picture_after(
        "kill 1; kill 1; heal; resume 2; settle; start 1; start 2; settle; delete-topic orders",
    );
    assert_eq!(texts(&picture["cluster"]["notes"]), ["Broker 1 is killed.", "Broker 1 is started."]);
    assert_eq!(conditions(&picture, 1), ["down", "starting", ""]);
    assert_eq!(
        texts(&picture["partitions"][0]["notes"]),
        [
            "The partition is created on brokers 1, 2; broker 1 leads.",
            "Broker 2 becomes leader in epoch 1 (the controller has taken broker 1 out of service).",
            "The in-sync replicas (ISR) go from [2] to [2,1] (broker 1 caught up).",
            "The partition is deleted.",
        ]
    );
}

#[test]
fn a_loss_says_whether_the_records_had_been_committed() {
    let alone = "seed orders-0 a; hold-replication 2; seed orders-0 acks=1 key=k b c";
    assert_eq!(
        loss_after(&format!("{alone}; kill 1; settle; start 1; settle")),
        "Broker 1 drops offsets 1–2 to match its new leader, broker 2. It took those writes as leader, but they \
         were never committed. Offset 1 had the key “k” and the value “b”."
    );
    let unclean =
        loss_after(&format!("{alone}; settle; kill 1; settle; elect orders-0 2 --unclean; start 1; settle"));
    assert!(unclean.contains("Its high watermark had reached 3"), "{unclean}");
    let power_cut = loss_after("seed orders-0 a; power-cut 2; settle; start 2; settle");
    assert!(power_cut.starts_with("Broker 2 comes back without offset 0,"), "{power_cut}");
}

#[test]
fn every_fault_is_told_and_no_refused_one() {
    let picture = picture_after(
        "hold-back fetch 1s from=2; skew-clock 1 wall=5s; fill-disk 3; elect orders-0 3; wipe 100; cut 1 1; mend-disk 3",
    );
    assert_eq!(
        texts(&picture["cluster"]["notes"]),
        [
            "Fetch messages from broker 2 are held back for 1s.",
            "The clocks of broker 1 are set to wall=5s speed=100%.",
            "Broker 3 runs out of disk space.",
            "Broker 3 has a working disk again.",
        ]
    );
    let expected: [&[&str]; 3] = [&["clock skewed"], &["fetch held back"], &["disk full", ""]];
    assert_eq!([1, 2, 3].map(|broker| conditions(&picture, broker)), expected);
}

#[test]
fn a_fault_that_runs_out_ends_at_its_time() {
    let picture = picture_after("hold-back heartbeat 100ms from=2; advance 1s");
    let notes = picture["cluster"]["notes"].as_array().unwrap();
    let (fault, end) = (&notes[0], notes.iter().find(|note| note["kind"] == "repair").unwrap());
    assert_eq!(end["ms"].as_i64(), fault["ms"].as_i64().map(|ms| ms + 100));
    assert_eq!((&fault["until"]["at"], &fault["is_open"]), (&end["at"], &Value::Null));
    assert_eq!(conditions(&picture, 2), ["heartbeat held back", ""]);
}

#[test]
fn a_condition_is_drawn_from_its_fault_to_its_repair() {
    let picture = picture_after("fill-disk 3; mend-disk 3; kill 3; start 3");
    let places = |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|it| it["at"].as_u64()));
    assert_eq!(places(&picture["nodes"][2]["bands"])[2..6], places(&picture["cluster"]["notes"]));
}

#[test]
fn leaders_are_counted_for_partitions_that_are_not_followed_too() {
    let picture = picture_after("create-topic wide:2400:1; kill 1; settle");
    // Broker 1 had a third of `wide`, and it led `orders`.
    assert_eq!(picture["leader_totals"], serde_json::json!({"changed": 801, "unclean": 0, "offline": 800}));
}
