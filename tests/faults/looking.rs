//! Looking inside, seeding and waiting.

use std::time::Duration;

use kafka_protocol::messages::ApiVersionsRequest;
use mootlog::{Cluster, ErrorKind, RecordQuery, Rule, SeedRecords, Wait};

use crate::common::{Outcome, orders};

#[test]
fn seeded_records_are_replicated_and_listed_within_bounds() -> Outcome {
    let (cluster, _) = orders();
    cluster.seed_records(SeedRecords::to("orders", 0).values((0..5000).map(|number| number.to_string())))?;
    let all = cluster.records("orders")?;
    assert_eq!((all.records.len(), all.more), (5000, false));
    let typed = cluster.command("records orders".parse()?)?;
    assert!(matches!(typed, mootlog::CommandReply::Records(it) if it.records.len() == 1000 && it.more));
    let last = cluster.records(RecordQuery::new("orders").broker(2).from_offset(4998).limit(2))?;
    assert_eq!((last.values(), last.more), (vec!["4998".into(), "4999".into()], false));
    assert_eq!(
        cluster.records(RecordQuery::new("orders").partition(1)).unwrap_err().kind(),
        ErrorKind::NotFound
    );
    Ok(())
}

#[test]
fn seeding_meets_the_checks_that_a_producer_does() -> Outcome {
    let (cluster, _) = orders();
    cluster.command("configure orders cleanup.policy=compact min.insync.replicas=2".parse()?)?;
    let keyed = SeedRecords::to("orders", 0).keyed("a", "x".repeat(20_000));
    let refusal = |records| cluster.seed_records(records).unwrap_err().to_string();
    assert!(refusal(keyed.clone().values(["no key"])).contains("INVALID_RECORD"));
    cluster.stop(2)?;
    assert!(refusal(keyed).contains("NOT_ENOUGH_REPLICAS"));
    assert_eq!(cluster.records(RecordQuery::new("orders").broker(1))?.records, []);
    Ok(())
}

#[test]
fn a_group_shows_its_members_and_lag() -> Outcome {
    let (cluster, mut client) = orders();
    cluster.seed_records(SeedRecords::to("orders", 0).values(["tea", "toast", "jam"]))?;
    let coordinator = client.commit("billing", 1)?;
    client.join("billing")?;
    let group = cluster.group("billing")?;
    assert_eq!((group.coordinator.0, group.lag[0].lag), (coordinator, Some(2)));
    assert_eq!(group.summary.members[0].client_id, "app");
    assert_eq!(cluster.groups()?, [group]);
    assert_eq!(cluster.group("biling").unwrap_err().kind(), ErrorKind::NotFound);
    Ok(())
}

#[test]
fn only_the_latest_requests_are_kept_but_all_are_counted() -> Outcome {
    let (cluster, mut client) = orders();
    for _ in 0..1030 {
        client.call(3, 0, &ApiVersionsRequest::default())?;
    }
    client.produce(1, -1, "tea")?;
    let requests = cluster.requests()?;
    let last = &requests[1023];
    assert_eq!((requests.len(), last.api.as_str(), last.broker.0), (1024, "Produce", 1));
    assert!(requests.iter().all(|request| request.answered_after_ms.is_some()));
    Ok(cluster.wait(Wait::requests("ApiVersions", 1030).within(Duration::ZERO))?)
}

#[test]
fn a_wait_that_gives_up_names_what_is_pending() -> Outcome {
    let (cluster, mut client) = orders();
    let transaction = client.begin("payments", "tea")?;
    client.end(transaction)?;
    client.commit("billing", 0)?;
    let rule = cluster.add_rule(Rule::lose_reply().api("Fetch"))?;
    for (wait, pending) in [
        (Wait::records("orders", 2), "orders has 1 of 2 records"),
        (Wait::records("order", 2), "there is no topic"),
        (Wait::committed("billing", "orders", 0, 1), "offset 0 of orders-0, not 1"),
        (Wait::caught_up("billing", "orders"), "a lag of 2 on orders-0"),
        (Wait::members("billing", 1), "Empty with 0 of 1 members"),
        (Wait::isr("orders", 0, [1]), "is 1,2, not 1"),
        (Wait::leader("orders", 0, 2), "broker 1 leads orders-0"),
        (Wait::hits(rule, 1), "0 of 1 hits"),
        (Wait::requests("Produce", 2), "1 of 2 Produce requests"),
    ] {
        let error = cluster.wait(wait.within(Duration::from_millis(1))).unwrap_err().to_string();
        assert!(error.contains(pending), "{error}");
    }
    client.commit("billing", 1)?;
    Ok(cluster.wait(Wait::caught_up("billing", "orders").within(Duration::ZERO))?)
}

#[tokio::test]
async fn a_wait_ends_when_its_condition_comes_to_hold_and_outlasts_an_advance() -> Outcome {
    let cluster = Cluster::builder().start()?;
    let work = async {
        cluster.advance(Duration::from_secs(60))?;
        cluster.create_topic_async(mootlog::TopicSpec::new("orders").partition_on([1, 2])).await?;
        for value in ["tea", "toast"] {
            cluster.seed_records_async(SeedRecords::to("orders", 0).values([value])).await?;
        }
        cluster.stop_async(1).await
    };
    let [records, leader, isr] =
        [Wait::records("orders", 2), Wait::leader("orders", 0, 2), Wait::isr("orders", 0, [2])]
            .map(|wait| cluster.wait_async(wait));
    tokio::try_join!(biased; records, leader, isr, work)?;
    Ok(())
}

#[test]
fn a_commit_is_lost_by_a_power_cut_and_not_by_a_crash() -> Outcome {
    for (fault, wanted) in [("power-cut", 1), ("kill", 0)] {
        let (cluster, mut app) = orders();
        let lost = || {
            cluster
                .report()
                .unwrap()
                .findings
                .iter()
                .filter(|it| it.kind == mootlog::FindingKind::LostCommit)
                .count()
        };
        app.commit("billing", 0).unwrap();
        (1..=3).try_for_each(|id| cluster.command(format!("{fault} {id}").parse().unwrap()).map(drop))?;
        cluster.recover()?;
        assert_eq!(lost(), wanted, "{fault}");
        crate::common::Client::new(cluster.bootstrap(), "app").commit("billing", 0).unwrap();
        assert_eq!(lost(), wanted, "{fault}, after another commit");
    }
    Ok(())
}
