use std::sync::Arc;

use mootlog_base::{Now, Offset, Probes, TopicId, Uuid};
use mootlog_protocol::settings::Settings;
use mootlog_storage::MemoryDisk;
use serde_json::Value;

use super::track::MAX_SAMPLES;
use super::*;
use crate::{CommandId, Input, World, WorldConfig};

fn partition(index: i32) -> PartitionId {
    PartitionId::new(TopicId(Uuid::from_u128(1)), index)
}

fn set_end(timeline: &mut Timeline, index: i32, rank: Rank, end: i64) {
    let topic = TopicName::from("orders");
    timeline.shorten(partition(index), NodeId(1), Offset(end), Shortening::Truncation);
    timeline.replica(partition(index), rank, || Some((&topic, None)), NodeId(1), |it| it.end = Offset(end));
}

fn ends(timeline: &Timeline) -> Vec<i64> {
    timeline.tracks[&partition(0)].lanes[&NodeId(1)].0.iter().map(|sample| sample.replica.end.0).collect()
}

#[test]
fn endless_traffic_is_thinned_but_the_edges_of_a_truncation_stay() {
    let mut timeline = Timeline::default();
    (1..=77_777).chain(70_001..=200_000).for_each(|end| set_end(&mut timeline, 0, Rank::Written, end));
    let ends = ends(&timeline);
    assert!((MAX_SAMPLES / 4..MAX_SAMPLES).contains(&ends.len()), "{}", ends.len());
    assert_eq!((ends.first(), ends.last()), (Some(&1), Some(&200_000)));
    assert!(ends.windows(2).any(|pair| pair == [77_777, 70_001]));
}

#[test]
fn endless_faults_push_out_the_oldest_and_are_counted() {
    let mut timeline = Timeline::default();
    for end in 1..=10_000 {
        timeline.node_event(NodeId(1), "fault", &"long ".repeat(200));
        timeline.node_condition(NodeId(1), ["", "down"][end as usize % 2]);
        set_end(&mut timeline, 0, Rank::Written, end);
    }
    assert_eq!((timeline.notes.kept.len(), timeline.notes.dropped), (MAX_NOTES, 10_000 - MAX_NOTES as u64));
    assert_eq!(timeline.conditions.kept.len(), MAX_NOTES);
    assert_eq!(timeline.notes.kept[0].text.chars().count(), MAX_NOTE_CHARS + 1);
    assert!(ends(&timeline).len() < MAX_SAMPLES);
}

#[test]
fn a_partition_where_worse_happens_takes_the_place_of_a_quieter_one() {
    let mut timeline = Timeline::default();
    (0..100_000).for_each(|index| set_end(&mut timeline, index, Rank::Written, 1));
    assert!(!timeline.follows(partition(99_999)));
    set_end(&mut timeline, 99_999, Rank::Harmed, 1);
    assert!(timeline.follows(partition(99_999)));
    assert_eq!((timeline.tracks.len(), timeline.ranks.len()), (MAX_TRACKS, MAX_TRACKS));
}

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
    notes["kept"].as_array().unwrap().iter().map(|note| note["text"].as_str().unwrap()).collect()
}

fn loss_after(commands: &str) -> String {
    let picture = picture_after(commands);
    let notes = picture["partitions"][0]["notes"]["kept"].as_array().unwrap();
    notes.iter().filter(|note| note["kind"] == "loss").map(|note| note["text"].as_str().unwrap()).collect()
}

#[test]
fn a_failover_is_told_without_the_commands_that_did_nothing() {
    let picture = picture_after(
        "kill 1; kill 1; heal; resume 2; settle; start 1; start 2; settle; delete-topic orders",
    );
    assert_eq!(texts(&picture["notes"]), ["Broker 1 is killed.", "Broker 1 is started."]);
    assert_eq!(texts(&picture["conditions"])[6..], ["down", "starting", ""]);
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
         were never committed: acks=1 does not wait for that. Offset 1 had the key “k” and the value “b”."
    );
    let unclean =
        loss_after(&format!("{alone}; settle; kill 1; settle; elect orders-0 2 --unclean; start 1; settle"));
    assert!(unclean.contains("Its high watermark had reached 3"), "{unclean}");
    let power_cut = loss_after("seed orders-0 a; power-cut 2; settle; start 2; settle");
    assert!(power_cut.starts_with("Broker 2 comes back without offset 0,"), "{power_cut}");
}
