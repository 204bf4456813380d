//! Older releases of Kafka, upgrades, and feature levels.

use std::collections::BTreeMap;

use kafka_protocol::messages::{
    ApiVersionsRequest, ApiVersionsResponse, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
    MetadataRequest,
};
use mootlog_base::{ErrorCode, TopicPartition};
use mootlog_protocol::Release::{self, *};
use mootlog_storage::Disk;
use mootlog_world::{NodeStatus, PartitionInfo};

use super::access::last_reply;
use super::*;

impl Cluster {
    /// With the topic `t` on all three brokers, of which two must be in sync.
    fn of(release: Release) -> Self {
        let mut cluster = Self::start_with(WorldConfig::new(Settings::new(release, 3), 0));
        cluster.command("create-topic t replicas=1,2,3 min.insync.replicas=2");
        cluster
    }

    fn commands(&mut self, lines: &str) {
        lines.split("; ").for_each(|line| self.command(line));
    }

    fn refusal(&mut self, line: &str) -> String {
        let outputs = self.run(Input::Command(CommandId(0), line.parse().unwrap()));
        let refusal =
            outputs.into_iter().find_map(|it| if let Output::Done(_, it) = it { it.err() } else { None });
        refusal.expect(line).to_string()
    }

    fn t(&self) -> PartitionInfo {
        self.0.partition(&TopicPartition::new("t", 0)).unwrap()
    }

    fn levels(&self) -> Vec<(&str, i32)> {
        self.0.image().features().collect()
    }
}

fn ids<const N: usize>(ids: [i32; N]) -> Vec<NodeId> {
    ids.map(NodeId).into()
}

#[test]
fn a_version_that_the_release_lacks_closes_the_connection() {
    for (release, closes) in [(V3_9, true), (V4_0, false)] {
        let outputs = Cluster::of(release).send(&MetadataRequest::default(), 13);
        assert_eq!(outputs.iter().any(|it| matches!(it, Output::Close(_))), closes, "{release}");
    }
}

#[test]
fn a_broker_lists_its_own_release_and_the_clusters_levels() {
    let mut cluster = Cluster::of(V3_3);
    cluster.command("upgrade 1 to=4.1");
    let (connection, name) = (ConnectionId(2), || "test".into());
    assert!(cluster.admits(connection));
    let request =
        ApiVersionsRequest::default().with_client_software_name(name()).with_client_software_version(name());
    let reply: ApiVersionsResponse =
        last_reply(&cluster.run(Input::Bytes(connection, frame(&request, 3))), 3).unwrap();
    assert_eq!(reply.api_keys[0].max_version, 13);
    assert_eq!(
        Vec::from_iter(reply.supported_features.iter().map(|it| (it.min_version, it.max_version))),
        [(7, 27)]
    );
    assert_eq!(Vec::from_iter(reply.finalized_features.iter().map(|it| it.max_version_level)), [7]);
}

#[test]
fn the_consumer_protocol_waits_for_its_feature_level() {
    let mut cluster = Cluster::start_with(WorldConfig::new(Settings::new(V3_9, 1), 0));
    for (line, connection, expected) in [
        ("settle", 2, ErrorCode::UNSUPPORTED_VERSION),
        ("upgrade 1 to=4.1", 3, ErrorCode::UNSUPPORTED_VERSION),
        // It now gets as far as to find that the request names no group.
        ("set-feature group.version=1", 4, ErrorCode::INVALID_REQUEST),
    ] {
        cluster.command(line);
        assert!(cluster.admits(ConnectionId(connection)));
        let request = frame(&ConsumerGroupHeartbeatRequest::default(), 0);
        let reply: ConsumerGroupHeartbeatResponse =
            last_reply(&cluster.run(Input::Bytes(ConnectionId(connection), request)), 0).unwrap();
        assert_eq!(ErrorCode(reply.error_code), expected, "{line}");
    }
}

#[test]
fn a_shrinking_isr_raises_the_leader_epoch_below_metadata_version_12() {
    for (release, epoch) in [(V3_5, 1), (V3_6, 0)] {
        let mut cluster = Cluster::of(release);
        cluster.commands("kill 3; settle");
        assert_eq!((cluster.t().isr, cluster.t().leader_epoch.0), (ids([1, 2]), epoch), "{release}");
    }
}

#[test]
fn the_high_watermark_moves_below_the_minimum_isr_before_3_7() {
    for (release, high_watermark) in [(V3_6, 1), (V3_7, 0)] {
        let mut cluster = Cluster::of(release);
        cluster.commands("kill 2; kill 3; settle");
        cluster.send(&cluster.write("t", b"tea").with_acks(1), 9);
        assert_eq!(cluster.t().logs[0].high_watermark.0, high_watermark, "{release}");
    }
}

#[test]
fn without_elr_only_the_last_replica_in_sync_leads_again() {
    let mut cluster = Cluster::of(V4_0);
    cluster.commands("stop 3; stop 2; kill 1; advance 5s; start 2; advance 5s");
    assert_eq!((cluster.t().leader, cluster.t().isr, cluster.t().elr), (NodeId::NONE, ids([1]), ids([])));
    // It is still owed the partition if ELR is turned on meanwhile.
    cluster.commands("set-feature eligible.leader.replicas.version=1; start 1; settle");
    assert_eq!((cluster.t().leader, cluster.t().isr), (NodeId(1), ids([1, 2])));
}

#[test]
fn the_setting_for_unclean_elections_works_from_3_9() {
    for (release, leader) in [(V3_8, NodeId::NONE), (V3_9, NodeId(2))] {
        let mut cluster = Cluster::of(release);
        cluster.command("configure t unclean.leader.election.enable=true");
        cluster.commands("stop 3; stop 2; kill 1; advance 5s; start 2; advance 10m");
        assert_eq!(cluster.t().leader, leader, "{release}");
    }
}

#[test]
fn levels_rise_only_once_every_broker_supports_them() {
    let mut cluster = Cluster::of(V3_9);
    cluster.commands("seed t-0 tea; upgrade 1 to=4.1; upgrade 2 to=4.1");
    assert!(cluster.refusal("finalize-upgrade").contains("broker 3 still runs Kafka 3.9"));
    assert!(cluster.refusal("set-feature transaction.version=2").contains("broker 3 supports only"));
    cluster.commands("upgrade 2 to=3.9; upgrade 2 to=4.1; upgrade 3 to=4.1");
    assert!(
        cluster.refusal("set-feature eligible.leader.replicas.version=1").contains("metadata.version 23")
    );
    assert_eq!(cluster.levels(), [("metadata.version", 21)]);
    cluster.command("finalize-upgrade");
    assert_eq!(cluster.levels(), Cluster::of(V4_1).levels());
    assert!(cluster.refusal("upgrade 1 to=3.9").contains("cannot go back"));
    assert!(cluster.refusal("set-feature metadata.version=21").contains("lose metadata"));
    assert!(cluster.0.repairs().is_empty());
    assert_eq!(
        (cluster.t().isr.len(), cluster.0.records(&"t".into()).unwrap().values()),
        (3, vec!["tea".into()])
    );
}

#[test]
fn an_upgrade_outlasts_a_wipe_and_the_world() {
    let disks =
        BTreeMap::from([1, 2, 100].map(|id| (NodeId(id), Arc::new(MemoryDisk::new()) as Arc<dyn Disk>)));
    let start = |seed| {
        let config = WorldConfig::new(Settings::new(V3_6, 2), seed);
        Cluster(World::new(config, |id| disks[&id].clone(), Probes::default(), Now::default()).unwrap())
    };
    let mut cluster = start(0);
    cluster.commands("settle; wipe 2; upgrade 2 to=4.0");
    assert_eq!(cluster.0.status(NodeId(2)), Some(NodeStatus::Down));
    cluster.0.close();
    let world = start(1).0;
    assert_eq!([1, 2, 100].map(|id| world.release_of(NodeId(id)).unwrap()), [V3_6, V4_0, V3_6]);
}

#[test]
fn a_request_can_set_off_a_rolling_upgrade() {
    let mut cluster = Cluster::of(V3_3);
    cluster.command("on Produce rolling-upgrade");
    cluster.send(&cluster.write("t", b"tea"), 9);
    (0..20).for_each(|_| _ = cluster.wait(Duration::from_millis(100)));
    assert!(!cluster.0.can_upgrade());
    assert_eq!((cluster.levels(), cluster.t().isr.len()), (Cluster::of(V4_1).levels(), 3));
}
