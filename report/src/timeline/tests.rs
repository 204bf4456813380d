use mootlog_base::{Offset, TopicId, Uuid};

use super::track::MAX_SAMPLES;
use super::*;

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
