//! Where consumer groups differ from Kafka 4.2 on.

use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;

use super::*;

const STALE: ErrorCode = ErrorCode::STALE_MEMBER_EPOCH;

fn joined(rig: &mut Rig, id: &str) -> Consumer {
    let mut consumer = Consumer::new(id);
    assert_eq!(consumer.heartbeat(rig), NONE);
    consumer
}

#[test]
fn a_known_member_may_join_again_from_4_2() {
    for (release, expected) in [(Release::V4_1, ErrorCode::FENCED_MEMBER_EPOCH), (Release::V4_2, NONE)] {
        let mut rig = Rig::of(release, &[]);
        let (mut a, _) = (joined(&mut rig, "a"), joined(&mut rig, "b"));
        assert_eq!([a.heartbeat(&mut rig), a.heartbeat(&mut rig)], [NONE; 2]);
        assert_eq!(Consumer::new("a").heartbeat(&mut rig), expected, "{release}");
    }
}

#[test]
fn a_target_waits_for_its_interval_even_through_a_fail_over() {
    let mut rig = Rig::of(Release::V4_3, &[]);
    let (a, mut b) = (joined(&mut rig, "a"), joined(&mut rig, "b"));
    assert_eq!([a.epoch_and_size(), b.epoch_and_size()], [(2, 4), (2, 0)]);
    rig.advance(SECOND - Duration::from_millis(1));
    rig.fail_over();
    b.heartbeat(&mut rig);
    assert_eq!(rig.state(), "Assigning 3 of 2");
    rig.advance(Duration::from_millis(1));
    b.heartbeat(&mut rig);
    assert_eq!(rig.state(), "Reconciling 3 of 2");
}

#[test]
fn a_member_loses_an_unsubscribed_topic_before_the_next_target() {
    let mut rig = Rig::of(Release::V4_3, &[]);
    let mut a = joined(&mut rig, "a");
    a.0.subscribed_topic_names = Some(Vec::new());
    a.heartbeat(&mut rig);
    assert_eq!((a.epoch_and_size(), rig.state().as_str()), ((2, 0), "Assigning 3 of 1"));
}

#[test]
fn an_older_epoch_may_commit_for_what_it_has_held_since_then() {
    for (release, for_kept) in [(Release::V4_2, STALE), (Release::V4_3, NONE)] {
        let mut rig = Rig::of(release, &[("group.consumer.assignment.interval.ms", "0")]);
        let (mut a, b) = (joined(&mut rig, "a"), joined(&mut rig, "b"));
        let first = a.0.member_epoch;
        assert_eq!([a.heartbeat(&mut rig), a.heartbeat(&mut rig)], [NONE; 2]);
        let kept = a.owned()[0].1;
        let regained = (0..4).find(|index| a.owned().iter().all(|it| it.1 != *index)).unwrap();
        b.at(-1).heartbeat(&mut rig);
        a.heartbeat(&mut rig);
        rig.fail_over();
        let mut commit_in = |epoch, index| {
            let mut request = commit(("a", epoch), 5);
            request.topics[0].partitions =
                vec![OffsetCommitRequestPartition::default().with_partition_index(index)];
            ErrorCode(rig.ask(9, request).topics[0].partitions[0].error_code)
        };
        assert_eq!([commit_in(first, kept), commit_in(first, regained)], [for_kept, STALE], "{release}");
        assert_eq!([commit_in(first - 1, kept), commit_in(first + 3, kept)], [STALE; 2], "{release}");
    }
}

#[test]
fn from_4_4_the_first_member_after_the_last_need_not_wait() {
    for (release, expected) in [(Release::V4_3, 0), (Release::V4_4, 4)] {
        let mut rig = Rig::of(release, &[]);
        joined(&mut rig, "a").at(-1).heartbeat(&mut rig);
        assert_eq!(joined(&mut rig, "b").owned().len(), expected, "{release}");
    }
}

#[test]
fn from_4_4_another_assignor_starts_an_epoch_and_a_successor_needs_no_room() {
    for (release, epoch, expected) in
        [(Release::V4_3, 2, ErrorCode::GROUP_MAX_SIZE_REACHED), (Release::V4_4, 3, NONE)]
    {
        let mut rig = Rig::of(release, &[("group.consumer.max.size", "1")]);
        let mut a = Consumer::new("a").of_instance("i");
        a.heartbeat(&mut rig);
        a.0.server_assignor = Some("range".into());
        a.heartbeat(&mut rig);
        a.at(-2).heartbeat(&mut rig);
        assert_eq!(rig.summary().unwrap().generation, epoch, "{release}");
        assert_eq!(Consumer::new("b").of_instance("i").heartbeat(&mut rig), expected, "{release}");
    }
}
