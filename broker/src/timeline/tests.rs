use std::sync::Arc;

use mootlog_base::{Now, Offset, Probes, TopicId, Uuid};
use mootlog_storage::MemoryDisk;

use super::track::MAX_SAMPLES;
use super::*;
use crate::settings::Settings;
use crate::{CommandId, Input, World, WorldConfig};

fn partition(index: i32) -> PartitionId {
    PartitionId::new(TopicId(Uuid::from_u128(1)), index)
}

fn set_end(timeline: &mut Timeline, index: i32, rank: Rank, end: i64) {
    let topic = TopicName::from("orders");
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

#[test]
fn a_world_tells_a_failover_in_words() {
    let config = WorldConfig::new(Settings::for_brokers(3), 1);
    let mut world =
        World::new(config, |_| Arc::new(MemoryDisk::new()), Probes::default(), Now::default()).unwrap();
    world.keep_timeline();
    for line in [
        "settle",
        "create-topic orders replicas=1,2",
        "kill 1",
        "settle",
        "start 1",
        "settle",
        "delete-topic orders",
    ] {
        world.input(Input::Command(CommandId(0), line.parse().unwrap()));
        while world.step().is_some() {}
    }
    let picture = serde_json::to_value(world.timeline().unwrap()).unwrap();
    let texts = |notes: &serde_json::Value| -> Vec<String> {
        notes["kept"].as_array().unwrap().iter().map(|note| note["text"].as_str().unwrap().into()).collect()
    };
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
