use super::*;
use crate::change::UNCLEAN_LEADER_ELECTION;

fn alter(fixture: &mut Fixture, target: Option<&[i32]>, may_resize: bool) -> ErrorCode {
    let targets = [(t0(), target.map(nodes))];
    code(&fixture.run(|controller| controller.alter_reassignments(&targets, may_resize))[0].1)
}

fn reassign(fixture: &mut Fixture, target: &[i32]) -> String {
    assert_eq!(alter(fixture, Some(target), true), ErrorCode::NONE);
    layout(fixture)
}

fn layout(fixture: &Fixture) -> String {
    format!("{:?} {}", fixture.partition().1.replicas, fixture.state())
}

#[test]
fn reordering_and_adding_keep_the_leader_epoch_and_dropping_a_replica_does_not() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    assert_eq!(reassign(&mut fixture, &[1, 2]), "[1, 2] 1@0/0 isr=[1, 2]");
    assert_eq!(reassign(&mut fixture, &[2, 1]), "[2, 1] 1@0/1 isr=[1, 2]");
    assert_eq!(reassign(&mut fixture, &[2, 1, 3]), "[2, 1, 3] 1@0/2 isr=[1, 2] adding=[3]");
    fixture.set_isr(&[1, 2, 3]);
    assert_eq!(layout(&fixture), "[2, 1, 3] 1@0/3 isr=[1, 2, 3]");
    assert_eq!(reassign(&mut fixture, &[1, 3]), "[1, 3] 1@1/4 isr=[1, 3]");
}

#[test]
fn a_leader_that_completes_its_own_removal_is_told_so_by_an_error() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    assert_eq!(reassign(&mut fixture, &[3, 2]), "[3, 2, 1] 1@0/1 isr=[1, 2] adding=[3] removing=[1]");
    assert_eq!(fixture.controller.list_reassignments(None).len(), 1);
    assert_eq!(fixture.propose(1, fixture.proposal(&[1, 2, 3])), Err(ErrorCode::NEW_LEADER_ELECTED));
    assert_eq!(layout(&fixture), "[3, 2] 3@1/2 isr=[2, 3]");
    assert_eq!(fixture.controller.list_reassignments(Some(&[t0(), TopicPartition::new("t", 7)])), []);
}

#[test]
fn a_replica_that_stays_must_be_in_sync_too() {
    let mut fixture = Fixture::with_partition(&[1, 2, 3], &[]);
    fixture.set_isr(&[1, 2]);
    assert_eq!(reassign(&mut fixture, &[1, 3]), "[1, 3, 2] 1@0/2 isr=[1, 2] removing=[2]");
    fixture.set_isr(&[1, 2, 3]);
    assert_eq!(layout(&fixture), "[1, 3] 1@1/3 isr=[1, 3]");
}

#[test]
fn cancelling_drops_the_additions_and_keeps_the_new_order() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    reassign(&mut fixture, &[2, 3]);
    assert_eq!(alter(&mut fixture, None, true), ErrorCode::NONE);
    assert_eq!(layout(&fixture), "[2, 1] 1@1/2 isr=[1, 2]");
    assert_eq!(alter(&mut fixture, None, true), ErrorCode::NO_REASSIGNMENT_IN_PROGRESS);
}

#[test]
fn a_second_target_replaces_the_first() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    reassign(&mut fixture, &[2, 3]);
    assert_eq!(alter(&mut fixture, Some(&[1, 3]), false), ErrorCode::NONE);
    assert_eq!(layout(&fixture), "[1, 3, 2] 1@0/2 isr=[1, 2] adding=[3] removing=[2]");
    assert_eq!(reassign(&mut fixture, &[1, 2]), "[1, 2] 1@1/3 isr=[1, 2]");
}

#[test]
fn going_back_to_replicas_that_are_out_of_sync_is_an_unclean_election() {
    let mut fixture = Fixture::with_partition(&[1], &[]);
    reassign(&mut fixture, &[2, 3]);
    fixture.set_isr(&[1, 2]);
    fixture.fence(1);
    fixture.beat(1);
    assert_eq!(alter(&mut fixture, None, true), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    fixture
        .edit(ConfigResource::Topic("t".into()), &[(UNCLEAN_LEADER_ELECTION, ConfigOp::Set, Some("true"))]);
    assert_eq!(alter(&mut fixture, None, true), ErrorCode::NONE);
    assert_eq!(layout(&fixture), "[1] 1@2/4 isr=[1] recovering");
}

#[test]
fn a_bad_target_changes_nothing() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    for target in [&[][..], &[1, 1], &[1, 9], &[1, -1]] {
        assert_eq!(
            alter(&mut fixture, Some(target), true),
            ErrorCode::INVALID_REPLICA_ASSIGNMENT,
            "{target:?}"
        );
    }
    assert_eq!(alter(&mut fixture, Some(&[1, 2, 3]), false), ErrorCode::INVALID_REPLICATION_FACTOR);
    assert_eq!(layout(&fixture), "[1, 2] 1@0/0 isr=[1, 2]");
    assert_eq!(alter(&mut Fixture::new(), None, true), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}
