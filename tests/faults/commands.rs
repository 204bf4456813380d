//! Commands do what they say, also in unusual states.

use mootlog::{Cluster, ErrorKind, RecordQuery, SeedRecords};

use crate::common::{Outcome, orders};

/// Carries out commands that are separated by semicolons, and returns what the last prints.
fn run(cluster: &Cluster, lines: &str) -> Result<String, mootlog::Error> {
    lines.split(';').try_fold(String::new(), |_, line| Ok(cluster.command(line.parse()?)?.to_string()))
}

#[test]
fn ending_a_fault_frees_the_messages_that_it_has_caught() {
    for (fault, cure) in [
        ("delay 1 2 10m", "heal"),
        ("delay 1 2 10m", "delay 2 1 0s"),
        ("hold-back fetch 10m", "heal"),
        ("hold-back fetch-reply 10m from=1", "heal"),
        ("hold-next 2 1 fetch", "heal"),
    ] {
        let (cluster, _) = orders();
        run(&cluster, &format!("{fault}; advance 1s; seed orders-0 acks=1 tea")).unwrap();
        assert!(run(&cluster, "wait records orders 1 within=0s").is_err(), "{fault}");
        run(&cluster, &format!("{cure}; wait records orders 1 within=0s; wait isr orders-0 1,2 within=0s"))
            .expect(fault);
    }
}

#[test]
fn a_shorter_delay_applies_to_the_messages_on_their_way() -> Outcome {
    let (cluster, _) = orders();
    run(&cluster, "delay 1 2 10m; seed orders-0 acks=1 tea; delay 1 2 5s")?;
    assert!(run(&cluster, "records orders broker=2")?.is_empty());
    assert!(run(&cluster, "advance 16s; records orders broker=2")?.contains("tea"));
    Ok(())
}

#[test]
fn recover_ends_a_hold_that_has_caught_nothing() -> Outcome {
    let (cluster, _) = orders();
    run(&cluster, "hold-next 1 controller alter-partition")?;
    cluster.recover()?;
    run(&cluster, "stop 2; start 2; wait isr orders-0 1,2 within=0s")?;
    Ok(())
}

/// Kafka 4.1.2 ends in the same state: no leader, ISR, ELR or last known ELR, until an unclean election.
#[test]
fn settle_names_a_partition_that_cannot_get_a_leader() -> Outcome {
    let folder = tempfile::tempdir()?;
    let start = || Cluster::builder().brokers(3).data_dir(folder.path()).start();
    let cluster = start()?;
    run(&cluster, "create-topic t replicas=3; seed t-0 tea; stop 3; settle")?;
    let error = run(&cluster, "configure t min.insync.replicas=1; start 3; settle").unwrap_err().to_string();
    assert!(error.contains("t-0 has no leader") && error.contains("--unclean"), "{error}");
    drop(cluster);
    assert!(run(&start()?, "elect t-0 3 --unclean; settle; records t")?.contains("tea"));
    Ok(())
}

#[test]
fn settle_waits_for_an_unclean_election_that_is_only_a_matter_of_time() -> Outcome {
    let (cluster, _) = orders();
    run(&cluster, "stop 2; stop 1; configure orders min.insync.replicas=1; start 2")?;
    run(
        &cluster,
        "configure orders unclean.leader.election.enable=true; settle; wait leader orders-0 2 within=0s",
    )?;
    Ok(())
}

#[test]
fn a_topic_stays_known_while_no_running_node_knows_it() -> Outcome {
    let (cluster, _) = orders();
    for story in ["kill 1; kill 2; kill 3; kill 100", "start 3"] {
        run(&cluster, story)?;
        assert_eq!(cluster.state()?.partitions.len(), 1);
        assert!(run(&cluster, "partition orders-0")?.contains("replicas=1,2"));
        for line in
            ["records orders", "seed orders-0 tea", "delete-topic orders", "wait records orders 1 within=0s"]
        {
            assert_eq!(run(&cluster, line).unwrap_err().kind(), ErrorKind::Refused, "{line}");
        }
        assert_eq!(run(&cluster, "records other").unwrap_err().kind(), ErrorKind::NotFound);
    }
    Ok(())
}

#[test]
fn seed_sends_a_key_where_kafkas_producer_does_and_writes_all_or_nothing() -> Outcome {
    let (cluster, _) = orders();
    run(&cluster, "create-topic events-2024:7 cleanup.policy=compact")?;
    let refused = run(&cluster, "seed events-2024 partition=key key=21 a key=abc b keyless");
    assert!(refused.is_err() && cluster.records("events-2024")?.records.is_empty());
    cluster.seed_records(
        SeedRecords::by_key("events-2024").keyed("21", "a").header("trace", "1").keyed("abc", "b"),
    )?;
    let records = cluster.records("events-2024")?.records;
    let places = Vec::from_iter(records.iter().map(|it| (it.partition.0, it.headers.len())));
    // Their hashes are -973932308 and 479470107.
    assert_eq!(places, [(3, 1), (4, 0)]);
    Ok(())
}

#[test]
fn delete_records_raises_the_start_on_every_replica() -> Outcome {
    let (cluster, _) = orders();
    run(&cluster, "seed orders-0 a b c; delete-records orders-0 before=2")?;
    assert_eq!(cluster.records(RecordQuery::new("orders").broker(2))?.values(), ["c"]);
    assert!(cluster.delete_records("orders", 0, 4).unwrap_err().to_string().contains("OFFSET_OUT_OF_RANGE"));
    assert_eq!(run(&cluster, "delete-records orders-0; records orders")?, "");
    Ok(())
}
