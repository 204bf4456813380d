use super::*;
use crate::change::UNCLEAN_LEADER_ELECTION;
use crate::controller::request::ElectionType;

fn elect(fixture: &mut Fixture, election: ElectionType) -> ErrorCode {
    code(&fixture.run(|controller| controller.elect_leaders(election, Some(&[t0()])))[0].1)
}

/// Broker 2 fell out of sync, the leader then failed, and only 2 is back.
fn with_only_a_stale_replica(configs: &[(&str, &str)]) -> Fixture {
    let mut fixture = Fixture::with_partition(&[1, 2], configs);
    fixture.fence(2);
    fixture.fence(1);
    fixture.beat(2);
    fixture
}

#[test]
fn a_follower_leaves_the_isr_without_a_new_leader_epoch() {
    let mut fixture = Fixture::with_partition(&[1, 2, 3], &[]);
    fixture.fence(3);
    assert_eq!(fixture.state(), "1@0/1 isr=[1, 2]");
    fixture.beat(3);
    assert_eq!(fixture.state(), "1@0/1 isr=[1, 2]", "only its leader takes it back");
}

#[test]
fn a_successor_is_chosen_in_the_order_of_the_replicas_not_of_the_isr() {
    let mut fixture = Fixture::with_partition(&[1, 3, 2], &[]);
    fixture.set_isr(&[1, 2, 3]);
    fixture.fence(1);
    assert_eq!(fixture.state(), "3@1/2 isr=[2, 3]");
}

#[test]
fn replicas_that_drop_out_below_the_minimum_stay_eligible() {
    let mut fixture = Fixture::with_partition(&[1, 2, 3], &[(MIN_INSYNC_REPLICAS, "2")]);
    fixture.fence(3);
    assert_eq!(fixture.state(), "1@0/1 isr=[1, 2]");
    fixture.fence(2);
    assert_eq!(fixture.state(), "1@0/2 isr=[1] elr=[2]");
    fixture.fence(1);
    assert_eq!(fixture.state(), "-1@1/3 isr=[] elr=[1, 2] last=[1]");
    fixture.beat(3);
    assert_eq!(fixture.state(), "-1@1/3 isr=[] elr=[1, 2] last=[1]");
    fixture.beat(2);
    assert_eq!(fixture.state(), "2@2/4 isr=[2] elr=[1]");
    fixture.set_isr(&[2, 3]);
    assert_eq!(fixture.state(), "2@2/5 isr=[2, 3]");
}

#[test]
fn an_eligible_replica_that_is_up_takes_over_in_the_change_that_empties_the_isr() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[(MIN_INSYNC_REPLICAS, "2")]);
    fixture.set_isr(&[1]);
    fixture.fence(1);
    assert_eq!(fixture.state(), "2@1/2 isr=[2] elr=[1]");
}

#[test]
fn the_minimum_comes_from_the_cluster_and_is_at_most_the_replica_count() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[]);
    fixture.edit(ConfigResource::Cluster, &[(MIN_INSYNC_REPLICAS, ConfigOp::Set, Some("5"))]);
    fixture.set_isr(&[1]);
    assert_eq!(fixture.state(), "1@0/1 isr=[1] elr=[2]");
    fixture.set_isr(&[1, 2]);
    assert_eq!(fixture.state(), "1@0/2 isr=[1, 2]");
}

#[test]
fn only_a_clean_restart_keeps_a_replica_eligible() {
    let restart_follower = |clean| {
        let mut fixture = Fixture::with_partition(&[1, 2], &[(MIN_INSYNC_REPLICAS, "2")]);
        fixture.fence(2);
        fixture.fence(1);
        fixture.start(2, clean);
        fixture.state()
    };
    assert_eq!(restart_follower(true), "2@2/3 isr=[2] elr=[1]");
    assert_eq!(restart_follower(false), "-1@1/3 isr=[] elr=[1] last=[1]");
}

#[test]
fn with_nobody_eligible_the_last_leader_returns_uncleanly() {
    let mut fixture = with_only_a_stale_replica(&[]);
    fixture.register(1, false).unwrap();
    assert_eq!(fixture.state(), "-1@1/3 isr=[] last=[1]");
    fixture.beat(1);
    assert_eq!(fixture.state(), "1@2/4 isr=[1] recovering");
}

#[test]
fn a_stale_replica_leads_only_if_the_topic_allows_it() {
    assert_eq!(with_only_a_stale_replica(&[]).state(), "-1@1/2 isr=[] elr=[1] last=[1]");
    assert_eq!(
        with_only_a_stale_replica(&[(UNCLEAN_LEADER_ELECTION, "True")]).state(),
        "2@2/3 isr=[2] recovering"
    );
}

#[test]
fn allowing_unclean_elections_takes_effect_at_the_next_sweep() {
    let mut fixture = with_only_a_stale_replica(&[]);
    fixture.edit(ConfigResource::Cluster, &[(UNCLEAN_LEADER_ELECTION, ConfigOp::Set, Some("true"))]);
    fixture.pass(Duration::from_secs(299), &[2]);
    assert_eq!(fixture.partition().1.leader, None);
    fixture.pass(Duration::from_secs(1), &[2]);
    assert_eq!(fixture.state(), "2@2/3 isr=[2] recovering");
}

#[test]
fn an_unclean_election_on_request_needs_a_leaderless_partition_and_a_live_replica() {
    let mut fixture = with_only_a_stale_replica(&[]);
    assert_eq!(elect(&mut fixture, ElectionType::Preferred), ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
    fixture.fence(2);
    assert_eq!(elect(&mut fixture, ElectionType::Unclean), ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE);
    fixture.beat(2);
    assert_eq!(elect(&mut fixture, ElectionType::Unclean), ErrorCode::NONE);
    assert_eq!(fixture.state(), "2@2/3 isr=[2] recovering");
    assert_eq!(elect(&mut fixture, ElectionType::Unclean), ErrorCode::ELECTION_NOT_NEEDED);
}

#[test]
fn a_preferred_election_waits_for_the_first_replica_to_be_in_sync() {
    let mut fixture = Fixture::with_partition(&[1, 2], &[(UNCLEAN_LEADER_ELECTION, "true")]);
    assert_eq!(elect(&mut fixture, ElectionType::Preferred), ErrorCode::ELECTION_NOT_NEEDED);
    assert_eq!(fixture.run(|controller| controller.elect_leaders(ElectionType::Preferred, None)), []);
    fixture.fence(1);
    fixture.beat(1);
    assert_eq!(elect(&mut fixture, ElectionType::Preferred), ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
    fixture.set_isr(&[2, 1]);
    assert_eq!(
        fixture.run(|controller| controller.elect_leaders(ElectionType::Preferred, None)),
        [(t0(), Ok(()))]
    );
    assert_eq!(fixture.state(), "1@2/3 isr=[2, 1]");
}

#[test]
fn leadership_goes_back_by_itself_only_if_rebalancing_is_on() {
    for (rebalance, leader) in [(true, 1), (false, 2)] {
        let mut fixture = Fixture::configured(|config| config.auto_leader_rebalance = rebalance);
        fixture.create(NewTopic::assigned("t", [nodes(&[1, 2])]));
        fixture.run(|controller| controller.elect_replica(&t0(), NodeId(2), false)).unwrap();
        fixture.pass(Duration::from_secs(300), &[1, 2]);
        assert_eq!(fixture.partition().1.leader, Some(NodeId(leader)));
    }
}

#[test]
fn a_chosen_replica_must_be_up_and_in_sync_unless_the_election_is_unclean() {
    let mut fixture = Fixture::with_partition(&[1, 2, 3], &[]);
    fixture.fence(3);
    fixture.set_isr(&[1]);
    let mut elect = |broker, unclean| {
        code(&fixture.run(|controller| controller.elect_replica(&t0(), NodeId(broker), unclean)))
    };
    assert_eq!(elect(4, true), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(elect(1, true), ErrorCode::ELECTION_NOT_NEEDED);
    assert_eq!(elect(3, true), ErrorCode::BROKER_NOT_AVAILABLE);
    assert_eq!(elect(2, false), ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE);
    assert_eq!(elect(2, true), ErrorCode::NONE);
    assert_eq!(fixture.state(), "2@1/3 isr=[2] recovering");
}
