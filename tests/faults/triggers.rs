//! `on`, `expect`, and hunting a closure.

use std::time::Duration;

use mootlog::hunt::{self, Hunt};
use mootlog::{Cluster, ErrorCode, FindingKind, NodeStatus, TopicSpec};

use crate::common::{Client, Outcome, orders};

fn ctl(cluster: &Cluster, lines: &str) {
    lines.split(';').for_each(|line| _ = cluster.command(line.parse().unwrap()).unwrap());
}

#[test]
fn a_trigger_meets_its_request_and_no_other() {
    let (cluster, mut app) = orders();
    ctl(
        &cluster,
        "on Produce client=a* topic=orders nth=2 error KAFKA_STORAGE_ERROR; on Produce after-previous nth=2 drop",
    );
    assert_eq!(Client::new(cluster.bootstrap(), "other").produce(1, 1, "tea"), Ok(0));
    let answers = [(); 5].map(|()| app.produce(1, 1, "tea"));
    assert_eq!(
        answers,
        [Ok(1), Err(ErrorCode::KAFKA_STORAGE_ERROR), Ok(2), Err(ErrorCode::NETWORK_EXCEPTION), Ok(3)]
    );
}

#[test]
fn an_error_waits_for_a_request_that_kafka_could_give_it_to() {
    let (cluster, mut app) = orders();
    ctl(&cluster, "on Produce error NOT_ENOUGH_REPLICAS");
    assert_eq!([1, -1].map(|acks| app.produce(1, acks, "tea")), [Ok(0), Err(ErrorCode::NOT_ENOUGH_REPLICAS)]);
}

#[test]
fn only_fetches_that_return_records_are_counted() {
    let (cluster, mut app) = orders();
    ctl(&cluster, "on Fetch topic=orders nth=2 error NOT_LEADER_OR_FOLLOWER");
    assert!((0..3).all(|_| app.fetch(1, 0, -1).is_ok()));
    ctl(&cluster, "seed orders-0 tea");
    assert_eq!(
        [0, 1].map(|offset| app.fetch(1, offset, -1).err()),
        [None, Some(ErrorCode::NOT_LEADER_OR_FOLLOWER)]
    );
}

#[test]
fn the_request_finds_its_leader_or_coordinator_gone() -> Outcome {
    let (cluster, mut app) = orders();
    ctl(&cluster, "on Produce move-leader; on OffsetCommit nth=2 move-leader");
    assert_eq!(app.produce(1, -1, "tea"), Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    cluster.settle()?;
    let before = app.commit("billing", 0);
    cluster.settle()?;
    assert_eq!(app.commit("billing", 0), Err(ErrorCode::NOT_COORDINATOR));
    cluster.settle()?;
    assert!(app.commit("billing", 0).is_ok_and(|after| Ok(after) != before));
    Ok(())
}

#[test]
fn a_broker_stays_down_only_if_it_can_be_spared_and_comes_back_before_the_users_fault() -> Outcome {
    let is_down = |cluster: &Cluster| {
        Vec::from_iter(cluster.state().unwrap().brokers.iter().map(|it| it.status == NodeStatus::Down))
    };
    let (cluster, mut app) = orders();
    ctl(&cluster, "configure orders min.insync.replicas=2; on Produce stay-down");
    assert_eq!(app.produce(1, -1, "tea"), Ok(0));
    ctl(&cluster, "configure orders min.insync.replicas=1");
    assert_eq!(app.produce(1, -1, "tea"), Err(ErrorCode::NETWORK_EXCEPTION));
    cluster.settle()?;
    assert_eq!(is_down(&cluster), [true, false, false]);
    cluster.kill(2)?;
    assert_eq!(is_down(&cluster), [false, true, false]);
    Ok(())
}

#[test]
fn every_fault_of_a_write_heals_and_only_a_lossy_one_costs_a_record() -> Outcome {
    let longest = Duration::from_secs(8);
    for (family, injection) in
        "brokers,upkeep,lossy".parse::<mootlog::Families>()?.injections("Produce", longest)
    {
        let cluster =
            Cluster::builder().topic_with(TopicSpec::new("orders").partition_on([1, 2, 3])).start()?;
        ctl(&cluster, &format!("seed orders-0 kept; on Produce {injection}"));
        let mut app = Client::new(cluster.bootstrap(), "app");
        app.send(
            1,
            12,
            &crate::common::write(&["orders"], 1, crate::common::batch(Default::default(), "tea")),
        )
        .unwrap();
        ctl(&cluster, "wait requests Produce 1; settle; seed orders-0 last");
        assert_eq!(cluster.report()?.trace.triggers[0].request, Some(1), "{injection}");
        let values = cluster.records("orders")?.values();
        assert!(family == mootlog::Family::Lossy || values[0] == "kept", "{injection}: {values:?}");
        assert_eq!(
            cluster.partition("orders", 0)?.isr.len(),
            3 - usize::from(injection == mootlog::Injection::StayDown),
            "{injection}"
        );
    }
    Ok(())
}

#[test]
fn a_pipeline_is_judged_by_key() -> Outcome {
    let counts = |expectation: &str, inputs: &str, outputs: &str| {
        let cluster = Cluster::builder().topic("in", 2, 1).topic("out", 1, 1).start().unwrap();
        ctl(&cluster, &format!("expect in -> out {expectation}; seed in {inputs}; seed out-0 {outputs}"));
        let report = cluster.report().unwrap();
        (
            report.count(FindingKind::MissingOutput),
            report.count(FindingKind::RepeatedOutput),
            report.missing.len(),
        )
    };
    let inputs = "key=a 1 key=a 2 key=b 1";
    assert_eq!(counts("", inputs, "key=a x key=b x key=b x key=c x"), (0, 0, 0));
    assert_eq!(counts("", inputs, "key=b x"), (2, 0, 0));
    assert_eq!(counts("exactly-once", inputs, "key=a x key=b x key=a x"), (0, 0, 0));
    assert_eq!(counts("exactly-once", inputs, "key=a x key=b x key=b x"), (1, 1, 0));
    // A retry that doubled the input may be processed once or twice, but no more.
    assert_eq!(counts("exactly-once", "key=a 1 key=a 1", "key=a x"), (0, 0, 0));
    assert_eq!(counts("exactly-once", "key=a 1 key=a 1", "key=a x key=a x key=a x"), (0, 1, 0));
    assert_eq!(counts("", "partition=0 keyless", "keyless"), (0, 0, 1));
    Ok(())
}

#[test]
fn output_counts_only_once_its_transaction_has_committed() -> Outcome {
    let (cluster, mut app) = orders();
    ctl(&cluster, "create-topic in; seed in-0 key=key tea; expect in -> orders exactly-once");
    let missing = || cluster.report().unwrap().count(FindingKind::MissingOutput);
    app.begin("copier", "aborted").unwrap();
    ctl(&cluster, "expire-transaction copier; settle");
    let transaction = app.begin("copier", "tea").unwrap();
    assert_eq!(missing(), 1);
    app.end(transaction).unwrap();
    cluster.settle()?;
    assert_eq!((missing(), cluster.report()?.count(FindingKind::RepeatedOutput)), (0, 0));
    Ok(())
}

#[test]
fn a_hunt_finds_the_producer_that_ignores_an_error() -> Outcome {
    let cluster = Cluster::builder().topic_with(TopicSpec::new("orders").partition_on([1, 2, 3]));
    let hunt = Hunt::new().faults("requests".parse()?).longest(Duration::from_millis(50));
    let hunted = hunt.run(cluster, |cluster| {
        _ = Client::new(cluster.bootstrap(), "shop").produce(1, -1, "tea");
        if cluster.records("orders").unwrap().values() == ["tea"] {
            Ok(())
        } else {
            Err("the order is missing")
        }
    })?;
    assert_eq!(hunted.outcome, hunt::Outcome::Found, "{hunted}");
    let failure = &hunted.failures[0];
    assert!(
        failure.faults.len() == 1 && failure.faults[0].starts_with("on Produce client=shop topic=orders"),
        "{hunted}"
    );
    assert!(failure.failed == failure.reruns && failure.script.contains(&failure.faults[0]), "{hunted}");
    Ok(())
}

#[test]
fn a_pipeline_whose_records_were_deleted_is_neither_clean_nor_blamed() -> Outcome {
    for topic in ["in", "out"] {
        let cluster = Cluster::builder().topic("in", 1, 1).topic("out", 1, 1).start()?;
        ctl(&cluster, "expect in -> out; seed in-0 key=a 1 key=b 1; seed out-0 key=a 1 key=b 1");
        ctl(&cluster, &format!("delete-records {topic}-0 before=1"));
        assert_eq!(cluster.report()?.outcome(), mootlog::Outcome::Unknown, "{topic}");
    }
    Ok(())
}
