//! What the timeline tells of clients, groups and transactions, and where it puts a finding.

use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, GroupId, MetadataRequest};
use mootlog_report::timeline::Concern;
use mootlog_report::verdict::FindingKind;
use serde_json::{Value, json, to_value};

use crate::rig::{ALL, LAG, LEADER, LOSE_REPLY, Rig, batch, orders};

fn start() -> Rig {
    let mut rig =
        Rig::with(|config| _ = config.settings.set("group.initial.rebalance.delay.ms", "0").unwrap());
    rig.world.keep_timeline();
    rig
}

/// The picture, cut down as for a page, and the place of each finding in it.
fn page(rig: &mut Rig) -> (Value, Value) {
    let (findings, mut picture) = (rig.report().findings, rig.world.timeline().unwrap());
    let places = picture.focus(&Vec::from_iter(findings.iter().map(Concern::from)));
    (to_value(picture).unwrap(), to_value(places).unwrap())
}

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().filter_map(|it| it[field].as_str()).collect()
}

/// Each of these is part of a later text than the one before.
#[track_caller]
fn assert_told(notes: &Value, parts: &[&str]) {
    let texts = each(notes, "text");
    let mut rest = texts.iter();
    parts.iter().for_each(|part| assert!(rest.any(|text| text.contains(part)), "{part:?} in {texts:#?}"));
}

fn lose_a_write(rig: &mut Rig) {
    rig.ctl(LAG);
    rig.write(LEADER, 0..3);
    rig.ctl("elect orders-0 2; release 2; release 3; settle");
}

#[test]
fn an_error_is_told_once_with_what_the_client_did_next() {
    let mut rig = start();
    rig.ctl("rule error NOT_ENOUGH_REPLICAS api=Produce times=3");
    for _ in 0..4 {
        rig.produce(1, ALL, batch([1]).build());
        rig.ask(1, &MetadataRequest::default(), 12);
    }
    rig.ctl(LOSE_REPLY);
    rig.produce(1, ALL, batch([2]).build());
    let (picture, _) = page(&mut rig);
    let (client, notes) = (&picture["clients"][0], &picture["clients"][0]["notes"]);
    assert_eq!(
        (&client["errors"], &client["written"], &notes[1]["repeats"]),
        (&json!(4), &json!(2), &json!(2))
    );
    assert_eq!(each(notes, "label"), ["connects", "NOT_ENOUGH_REPLICAS", "Produce unanswered"]);
    assert_eq!(
        each(notes, "reaction"),
        [
            "Next: Metadata, Produce (NOT_ENOUGH_REPLICAS). Produce succeeds on broker 1 after 0 ms.",
            "It sends nothing more."
        ]
    );
}

#[test]
fn a_client_that_only_leaves_has_no_error() {
    let mut rig = start();
    rig.write(ALL, 0..1);
    rig.exit();
    assert_eq!(page(&mut rig).0["clients"][0]["errors"], 0);
}

#[test]
fn each_rebalance_of_a_classic_group_has_its_reason() {
    let mut rig = start();
    let member = rig.join();
    rig.leave(&member);
    rig.join();
    rig.wait_secs(7);
    let member = rig.join();
    rig.ctl("rebalance billing");
    for _ in 0..3 {
        rig.wait_secs(2);
        rig.heartbeat(&member);
    }
    rig.join();
    let coordinator = rig.coordinator("billing", 0);
    rig.ctl(&format!("stop {coordinator}; settle; evict billing"));
    assert_told(
        &page(&mut rig).0["groups"][0]["notes"],
        &[
            "rebalances, because member “app” #1 joins",
            "Generation 1 of group “billing” is stable",
            "is empty, because member “app” #1 leaves",
            "#2 has sent no heartbeat within its session timeout",
            "rebalances, because it is made to",
            "#3 has not rejoined within its rebalance timeout",
            "takes over as the coordinator",
            "#4 is evicted",
        ],
    );
}

#[test]
fn a_consumer_group_has_its_members_and_their_partitions() {
    let mut rig = start();
    let coordinator = rig.coordinator("billing", 0);
    let request = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(GroupId("billing".into()))
        .with_member_id("m".into());
    let join =
        request.clone().with_rebalance_timeout_ms(1000).with_subscribed_topic_names(Some(vec![orders()]));
    for request in [join.with_topic_partitions(Some(Vec::new())), request.with_member_epoch(-1)] {
        assert_eq!(rig.ask(coordinator, &request, 1).unwrap().error_code, 0);
    }
    assert_told(
        &page(&mut rig).0["groups"][0]["notes"],
        &["“app” #1 joins", "#1 has orders-0", "is empty, because member “app” #1 leaves"],
    );
}

#[test]
fn lag_follows_writes_commits_and_truncation() {
    let mut rig = start();
    let lag = |rig: &mut Rig| page(rig).0["groups"][0]["lag"].as_i64().unwrap();
    rig.write(ALL, 0..10);
    rig.commit(4);
    assert_eq!(lag(&mut rig), 6);
    rig.ctl(crate::rig::LEAVE_BEHIND);
    rig.write(ALL, 10..50);
    assert_eq!(lag(&mut rig), 46);
    rig.ctl(crate::rig::UNCLEAN);
    assert_eq!(lag(&mut rig), 6);
    rig.commit(2);
    assert_eq!(page(&mut rig).0["groups"][0]["behind"], json!([["orders-0", 2, 10, 8]]));
    rig.ctl("delete-topic orders");
    assert_eq!(lag(&mut rig), 0);
}

#[test]
fn commits_in_a_row_are_told_as_one_and_each_abort_says_why() {
    let mut rig = start();
    let mut producer = rig.producer(true);
    for (value, committed) in (0..).zip([true, true, true, false]) {
        rig.write_in_transaction(&mut producer, value..value + 1);
        rig.end_transaction(&mut producer, committed);
    }
    rig.write_in_transaction(&mut producer, 5..6);
    let mut successor = rig.producer(true);
    rig.write_in_transaction(&mut successor, 6..7);
    rig.ctl("expire-transaction shop");
    let (picture, places) = page(&mut rig);
    let transaction = &picture["transactions"][0];
    assert_told(
        &transaction["notes"],
        &[
            "3 transactions of “shop” are committed",
            "The producer aborts",
            "asked for its id anew",
            "time has run out",
        ],
    );
    assert_eq!(
        (&transaction["committed"], &transaction["aborted"], &transaction["client"]),
        (&json!(3), &json!(3), &json!("app"))
    );
    assert_eq!(places[0]["transaction"], "shop");
}

#[test]
fn a_stall_is_placed_with_its_client_its_group_and_the_rule_that_caused_it() {
    let mut rig = start();
    rig.write(ALL, 0..1);
    rig.fetch(0, false);
    rig.commit(1);
    rig.ctl("rule error NOT_LEADER_OR_FOLLOWER api=Fetch times=1");
    rig.fetch(1, false);
    rig.ctl("seed orders-0 a b");
    rig.wait_secs(15);
    rig.only(FindingKind::Stalled);
    let (picture, places) = page(&mut rig);
    assert_eq!(
        (&places[0]["client"], &places[0]["group"], &picture["groups"][0]["lag"]),
        (&json!("app"), &json!("billing"), &json!(2))
    );
    let cause = picture["cluster"]["notes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["at"] == places[0]["causes"][0]["at"]);
    assert_eq!(cause.unwrap()["label"], "refuse Fetch");
}

#[test]
fn a_lost_write_is_not_laid_on_a_group_with_the_same_client_id() {
    let mut rig = start();
    rig.commit(0);
    lose_a_write(&mut rig);
    let (picture, places) = page(&mut rig);
    assert_eq!((&picture["groups"][0]["clients"], &places[0]["group"]), (&json!(["app"]), &Value::Null));
}

#[test]
fn a_finding_keeps_its_story_when_the_timeline_is_full() {
    let mut rig = start();
    lose_a_write(&mut rig);
    // Each of these has a note of more than a kilobyte.
    let client = "x".repeat(600);
    (0..15_000).for_each(|_| _ = rig.ctl(&format!("rule drop client={client}; remove-rule all")));
    let (picture, places) = page(&mut rig);
    assert!(
        picture.to_string().len() < 4_500_000 && picture["cluster"]["dropped"].as_u64().unwrap() > 20_000
    );
    assert!(places[0]["causes"].as_array().unwrap().iter().all(|cause| cause["has_note"] == true));
    assert_told(
        &picture["cluster"]["notes"],
        &["Broker 2 stops copying", "is asked to make broker 2 the leader"],
    );
    assert_told(
        &picture["partitions"][0]["notes"],
        &["Broker 2 becomes leader", "Broker 1 drops offsets 0–2"],
    );
}

#[test]
fn a_finding_belongs_to_its_own_topic_and_not_to_a_later_one_of_that_name() {
    let mut rig = start();
    lose_a_write(&mut rig);
    let first = page(&mut rig).1[0]["partition"].clone();
    rig.ctl("delete-topic orders; create-topic orders");
    let (picture, places) = page(&mut rig);
    assert_eq!(
        (each(&picture["partitions"], "name"), &places[0]["partition"]),
        (vec!["orders-0"; 2], &first)
    );
}
