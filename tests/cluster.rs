//! The `Cluster` handle: where it can be used, and what it refuses.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod common;
#[path = "cluster/damage.rs"]
mod damage;

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use mootlog::{Cluster, ClusterBuilder, ErrorKind, NodeId, NodeStatus};

fn refusal(builder: ClusterBuilder) -> String {
    let error = builder.start().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_eq!(error.to_string().lines().count(), 1);
    error.to_string()
}

fn fails_over(cluster: &Cluster) {
    let leader = cluster.partition("orders", 0).unwrap().leader;
    cluster.kill(leader).unwrap();
    cluster.settle().unwrap();
    let after = cluster.partition("orders", 0).unwrap();
    assert!(after.isr.contains(&after.leader) && !after.isr.contains(&leader));
}

#[test]
fn fifty_clusters_run_side_by_side() {
    let clusters: Vec<Cluster> =
        (0..50).map(|_| Cluster::builder().topic("orders", 1, 3).start().unwrap()).collect();
    std::thread::scope(|scope| clusters.iter().for_each(|cluster| _ = scope.spawn(|| fails_over(cluster))));
}

#[tokio::test]
async fn a_single_threaded_runtime_can_use_both_forms_and_drop_it() {
    let cluster = Cluster::builder().topic("orders", 1, 3).start().unwrap();
    fails_over(&cluster);
    cluster.stop_async(cluster.partition("orders", 0).unwrap().leader).await.unwrap();
    cluster.settle_async().await.unwrap();
    assert_eq!(cluster.partition("orders", 0).unwrap().isr.len(), 1);
}

#[test]
fn three_controllers_outlive_one_and_say_when_they_cannot() {
    let cluster = Cluster::builder().controllers(3).topic("orders", 1, 3).start().unwrap();
    cluster.kill(mootlog::Target::ActiveController).unwrap();
    cluster.settle().unwrap();
    fails_over(&cluster);
    cluster.kill(mootlog::Target::ActiveController).unwrap();
    assert!(cluster.settle().unwrap_err().to_string().contains("no controller is active"));
}

#[test]
fn ten_minutes_pass_without_a_healthy_broker_being_fenced() {
    let cluster = Cluster::builder().start().unwrap();
    let before = cluster.state().unwrap().brokers;
    cluster.advance(std::time::Duration::from_secs(600)).unwrap();
    assert_eq!(cluster.state().unwrap().brokers, before);
    assert!(before.iter().all(|broker| broker.status == NodeStatus::Running && !broker.fenced));
}

#[test]
fn what_cannot_be_used_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    assert!(refusal(Cluster::builder().port(port)).contains(&format!("port {port}")));
    assert!(refusal(Cluster::builder().config("min.insync.replica", 2)).contains("min.insync.replicas"));
    assert!(refusal(Cluster::builder().topic("orders", 1, 4)).contains("orders"));
    assert!(refusal(Cluster::builder().brokers(0)).contains("brokers"));
    assert!(refusal(Cluster::builder().config_file("absent.properties")).contains("absent.properties"));
    let cluster = Cluster::builder().start().unwrap();
    assert_eq!(cluster.kill(NodeId(9)).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_restart_on_the_same_folder_keeps_the_topics_and_draws_new_ids() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Cluster::builder().data_dir(folder.path()).seed(1).topic("orders", 2, 3);
    let before = builder.clone().start().unwrap().partition("orders", 1).unwrap();
    let cluster = builder.topic("payments", 1, 3).start().unwrap();
    let after = cluster.partition("orders", 1).unwrap();
    assert_eq!((after.topic_id, &after.replicas, after.isr.len()), (before.topic_id, &before.replicas, 3));
    assert_ne!(cluster.partition("payments", 0).unwrap().topic_id, before.topic_id);
}

#[test]
fn a_folder_that_cannot_be_used_is_left_untouched() {
    fn contents(folder: &Path) -> Vec<(std::ffi::OsString, Option<Vec<u8>>)> {
        let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
        entries.map(|entry| (entry.file_name(), fs::read(entry.path()).ok())).collect()
    }
    let folder = tempfile::tempdir().unwrap();
    let builder = || Cluster::builder().data_dir(folder.path());
    let refused = |builder: ClusterBuilder, reason: &str| {
        let before = contents(folder.path());
        assert!(refusal(builder).contains(reason), "{reason}");
        assert_eq!(contents(folder.path()), before);
    };

    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    refused(builder(), "not mootlog's");
    fs::remove_file(folder.path().join("notes.txt")).unwrap();

    let running = builder().start().unwrap();
    refused(builder(), "another mootlog");
    running.create_topic(mootlog::TopicSpec::new("orders")).unwrap();
    running.seed_records(mootlog::SeedRecords::to("orders", 0).values(["tea"])).unwrap();
    drop(running);
    fs::remove_dir_all(folder.path().join("controller-100")).unwrap();
    refused(builder(), "controller-100 is missing");
    refused(builder().brokers(2), "3 brokers, not 2");
    fs::write(folder.path().join("mootlog.properties"), "version=3\n").unwrap();
    refused(builder(), "version 3");
}

#[test]
fn recovering_ends_a_hold_back_too() -> Result<(), mootlog::Error> {
    let cluster = Cluster::builder().topic("orders", 1, 3).start()?;
    cluster.command("hold-back metadata 10m to=2".parse()?)?;
    cluster.kill(3)?;
    cluster.recover()?;
    assert_eq!(cluster.partition("orders", 0)?.isr.len(), 3);
    Ok(())
}

#[test]
fn a_reset_starts_the_report_afresh() -> Result<(), mootlog::Error> {
    let cluster = Cluster::builder().start()?;
    cluster.kill(1)?;
    assert_eq!(cluster.report()?.seen.faults, 1);
    cluster.reset_report()?;
    assert_eq!(cluster.report()?.seen.faults, 0);
    Ok(())
}
