use mootlog_base::{MonoTime, Offset, TopicId, TopicPartition, Uuid};

use super::note::{MAX_NOTE_CHARS, subject};
use super::story::MAX_TRAFFIC;
use super::track::Shortening;
use super::tracks::MAX_TRACKS;
use super::trim::{KEPT_SUBJECTS, MAX_BYTES};
use super::*;

fn partition(index: i32) -> PartitionId {
    PartitionId::new(TopicId(Uuid::from_u128(1)), index)
}

fn set_end(timeline: &mut Timeline, index: i32, rank: Rank, end: i64) {
    let topic = TopicName::from("orders");
    timeline.shorten(partition(index), NodeId(1), Offset(end), Shortening::Truncation);
    if let Some(track) =
        timeline.tracks.follow(&mut timeline.clock, partition(index), rank, || Some((&topic, None)))
    {
        track.sample(&mut timeline.clock, NodeId(1), |it| it.end = Offset(end));
    }
}

fn ends(timeline: &Timeline) -> Vec<i64> {
    timeline.tracks.followed[&partition(0)].story.lanes[0]
        .samples
        .iter()
        .map(|sample| sample.values[0])
        .collect()
}

#[test]
fn endless_traffic_is_thinned_but_the_edges_of_a_truncation_stay() {
    let mut timeline = Timeline::default();
    (1..=77_777).chain(70_001..=200_000).for_each(|end| set_end(&mut timeline, 0, Rank::Written, end));
    let ends = ends(&timeline);
    assert!((MAX_TRAFFIC / 2..MAX_TRAFFIC * 2).contains(&ends.len()), "{}", ends.len());
    assert_eq!((ends.first(), ends.last()), (Some(&1), Some(&200_000)));
    assert!(ends.windows(2).any(|pair| pair == [77_777, 70_001]));
}

#[test]
fn endless_events_push_out_the_oldest_but_not_those_around_a_finding() {
    let (mut timeline, name) = (Timeline::default(), TopicPartition::new("orders", 0));
    let concern = Concern::of_cluster(MonoTime::from_micros(100_000), Some(&name));
    let (words, mut most) = ("long ".repeat(200), 0);
    for ms in 1..=40_000 {
        timeline.set_time(ms);
        timeline.node_event(NodeId(1), "fault", &words);
        timeline.node_condition(NodeId(1), ["", "down"][ms as usize % 2]);
        [ms + 1, ms].into_iter().for_each(|end| set_end(&mut timeline, 0, Rank::Written, end));
        if timeline.needs_room() {
            most = most.max(timeline.bytes());
            timeline.make_room(&[concern]);
        }
    }
    assert!((MAX_BYTES..MAX_BYTES * 5 / 4).contains(&most), "{most}");
    for story in [&timeline.cluster.story, &timeline.tracks.followed[&partition(0)].story] {
        let has = |ms| story.notes.iter().any(|note| note.ms == ms);
        assert_eq!([1, 95, 100, 105, 5000, 40_000].map(has), [false, true, true, true, false, true]);
        assert_eq!((story.notes.len() as u64 + story.dropped, story.gaps.len()), (40_000, 2));
    }
    assert!(ends(&timeline).windows(2).any(|pair| pair == [101, 100]));
    assert_eq!(timeline.cluster.story.notes[0].text.chars().count(), MAX_NOTE_CHARS + 1);
}

#[test]
fn a_partition_where_worse_happens_takes_the_place_of_a_quieter_one() {
    let mut timeline = Timeline::default();
    let follows = |timeline: &Timeline, index| timeline.tracks.followed.contains_key(&partition(index));
    (0..100_000).for_each(|index| set_end(&mut timeline, index, Rank::Written, 1));
    assert!(!follows(&timeline, 99_999));
    set_end(&mut timeline, 99_999, Rank::Harmed, 1);
    assert!(follows(&timeline, 99_999));
    assert_eq!(timeline.tracks.followed.len(), MAX_TRACKS);
}

#[test]
fn endless_names_push_out_those_that_have_been_quiet_longest() {
    let mut timeline = Timeline::default();
    for number in 0..10_000 {
        let note = timeline.clock.note(NoteKind::Other, "", "");
        subject(&mut timeline.clients, &number.to_string()).story.tell(note);
        if timeline.needs_room() {
            timeline.make_room(&[]);
        }
    }
    assert!(timeline.clients.len() < 2 * KEPT_SUBJECTS);
    assert_eq!(timeline.clients.len() as u64 + timeline.forgotten, 10_000);
    assert_eq!(["0", "9000"].map(|name| timeline.clients.contains_key(name)), [false, true]);
}
