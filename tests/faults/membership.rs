//! Brokers that are added, moved and removed.

use std::net::TcpStream;

use kafka_protocol::messages::MetadataRequest;
use mootlog::{Cluster, NodeId, TopicSpec};

use crate::common::{Client, Outcome, orders};

fn ctl(cluster: &Cluster, lines: &str) -> Result<String, String> {
    let reply = |line: &str| cluster.command(line.parse().unwrap()).map(|it| it.to_string());
    lines.split("; ").map(reply).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

fn brokers(cluster: &Cluster) -> Vec<i32> {
    cluster.state().unwrap().brokers.iter().map(|it| it.id.0).collect()
}

/// The addresses that the first broker tells clients.
fn advertised(cluster: &Cluster) -> String {
    let mut client = Client::new(&cluster.addresses().unwrap(), "app");
    let mut listed = client.call(1, 12, &MetadataRequest::default()).unwrap().brokers;
    listed.sort_by_key(|it| it.node_id.0);
    Vec::from_iter(listed.iter().map(|it| format!("{}:{}", it.host.as_str(), it.port))).join(",")
}

#[test]
fn records_and_commits_outlive_every_broker_and_a_restart() -> Outcome {
    let folder = tempfile::tempdir()?;
    let start =
        || Cluster::builder().data_dir(folder.path()).topic("orders", 1, 3).topic("lone", 3, 1).start();
    let cluster = start()?;
    ctl(&cluster, "seed orders-0 tea; seed lone-0 a; seed lone-1 b; seed lone-2 c")?;
    Client::new(cluster.bootstrap(), "app").commit("billing", 1).unwrap();
    for old in 1..=3 {
        assert_eq!(cluster.add_broker()?.id, NodeId(old + 3));
        cluster.remove_broker(old)?;
    }
    assert!(cluster.bootstrap().split(',').all(|old| TcpStream::connect(old).is_err()));
    let check = |cluster: &Cluster| -> Outcome {
        assert_eq!((brokers(cluster), advertised(cluster)), (vec![4, 5, 6], cluster.addresses()?));
        assert_eq!(cluster.records("orders")?.values(), ["tea"]);
        assert_eq!(cluster.records("lone")?.values(), ["a", "b", "c"]);
        assert_eq!(cluster.partition("orders", 0)?.isr.len(), 3);
        assert_eq!(cluster.group("billing")?.summary.offsets[0].offset.0, 1);
        Ok(())
    };
    check(&cluster)?;
    drop(cluster);
    assert!(!folder.path().join("broker-1").exists());
    check(&start()?)?;
    // Without a manifest, as after a crash, every file is checked.
    std::fs::remove_file(folder.path().join("mootlog.manifest"))?;
    check(&start()?)
}

#[test]
fn a_moved_broker_keeps_its_records_and_leaves_its_old_address() -> Outcome {
    let (cluster, mut app) = orders();
    app.produce(1, -1, "tea").unwrap();
    let printed = ctl(&cluster, "move-broker 1; elect orders-0 1")?;
    let (old, new) =
        (cluster.bootstrap().split(',').next().unwrap(), printed.trim().strip_prefix("1 ").unwrap());
    assert!(TcpStream::connect(old).is_err() && advertised(&cluster).starts_with(new));
    assert_eq!(Client::new(new, "app").produce(1, -1, "more"), Ok(1));
    ctl(&cluster, "kill 1; start 1; settle")?;
    assert!(TcpStream::connect(old).is_err() && TcpStream::connect(new).is_ok());
    Ok(())
}

#[test]
fn a_removal_that_would_cost_records_or_replicas_is_refused() -> Outcome {
    let cluster = Cluster::builder().topic_with(TopicSpec::new("orders").partition_on([3])).start()?;
    ctl(&cluster, "seed orders-0 tea")?;
    for (lines, why) in [
        ("remove-broker 3", "offsets.topic.replication.factor needs 3 brokers"),
        ("create-topic wide:1:3; remove-broker 3", "wide-0 needs 3 brokers"),
        ("remove-broker 100", "not a broker"),
        ("add-broker id=2", "already"),
        ("add-broker id=100", "from 1 to 99"),
        ("kill 3; remove-broker 3 --shrink", "records of orders-0"),
        (
            "start 3; settle; remove-broker 3 --shrink; remove-broker 2 --shrink; remove-broker 1 --shrink",
            "last",
        ),
    ] {
        let error = ctl(&cluster, lines).unwrap_err();
        assert!(error.contains(why), "{lines}: {error}");
    }
    assert_eq!((brokers(&cluster), cluster.records("orders")?.values()), (vec![1], vec!["tea".into()]));
    assert_eq!(Client::new(cluster.bootstrap(), "app").commit("billing", 1), Ok(1));
    Ok(())
}

#[test]
fn a_removal_that_stands_still_gives_up_and_says_why() -> Outcome {
    let (cluster, _) = orders();
    ctl(&cluster, "seed orders-0 tea; add-broker; hold-replication 3; hold-replication 4")?;
    let error = std::thread::scope(|scope| {
        let removal = scope.spawn(|| cluster.remove_broker(1));
        while !removal.is_finished() {
            cluster.advance(std::time::Duration::from_secs(10)).unwrap();
        }
        removal.join().unwrap().unwrap_err().to_string()
    });
    assert!(error.contains("broker 3 has not caught up with orders-0"), "{error}");
    assert_eq!(brokers(&cluster), [1, 2, 3, 4]);
    Ok(())
}

#[test]
fn faults_end_with_their_broker_and_an_isolation_holds_against_a_new_one() -> Outcome {
    let (cluster, _) = orders();
    ctl(&cluster, "isolate 3; add-broker")?;
    assert_eq!(cluster.state()?.brokers[3].cut_from, [NodeId(3)]);
    ctl(&cluster, "heal; fail-disk 4; cut 1 4; kill 4; settle; remove-broker 4; add-broker")?;
    let new = cluster.state()?.brokers.remove(3);
    assert!(new.id == NodeId(4) && new.cut_from.is_empty() && !new.disk_failed && !new.fenced);
    Ok(cluster.recover()?)
}

#[test]
fn a_broker_that_a_trigger_replaced_is_back_for_the_users_fault() -> Outcome {
    let (cluster, mut app) = orders();
    ctl(&cluster, "on Produce replace-broker")?;
    _ = app.produce(1, 1, "tea");
    cluster.settle()?;
    assert_eq!(brokers(&cluster), [2, 3, 4]);
    cluster.kill(1)?;
    assert_eq!(brokers(&cluster), [1, 2, 3]);
    Ok(())
}

#[test]
fn the_timeline_shows_when_a_broker_was_part_of_the_cluster() -> Outcome {
    let (cluster, _) = orders();
    ctl(&cluster, "add-broker; remove-broker 1")?;
    let picture = serde_json::to_value(cluster.timeline()?.0)?;
    let bands = |place: usize| picture["nodes"][place]["bands"].as_array().unwrap();
    assert_eq!(bands(0).last().unwrap()["text"], "removed");
    assert_eq!(
        (&bands(3)[0]["text"], &bands(3).last().unwrap()["text"]),
        (&"not yet added".into(), &"".into())
    );
    Ok(())
}

#[test]
fn a_recording_repeats_the_new_addresses() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run.rec");
    let cluster = Cluster::builder().record(&path).topic("orders", 1, 3).start()?;
    ctl(&cluster, "add-broker; remove-broker 1; move-broker 2")?;
    let addresses = advertised(&cluster);
    drop(cluster);
    let mut playback = mootlog_world::recording::Playback::open(std::fs::File::open(path)?)?;
    playback.play()?;
    let played = Vec::from_iter(playback.world().config().endpoints.iter().map(ToString::to_string));
    assert_eq!((playback.replies(), played.join(",")), (1, addresses));
    Ok(())
}
