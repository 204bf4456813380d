//! Broker settings that are changed while the cluster runs take effect.

use std::time::Duration;

use kafka_protocol::messages::IncrementalAlterConfigsRequest;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use mootlog_protocol::ConnectionId;
use mootlog_replica::Change;
use mootlog_world::{Event, Output};

use crate::Cluster;

impl Cluster {
    fn set_for_all_brokers(&mut self, name: &'static str, value: &'static str) {
        let config = AlterableConfig::default().with_name(name.into()).with_value(Some(value.into()));
        let resource = AlterConfigsResource::default().with_resource_type(4).with_configs(vec![config]);
        self.send(&IncrementalAlterConfigsRequest::default().with_resources(vec![resource]), 1);
    }

    fn compacts_within(&mut self, span: Duration) -> bool {
        let compacted =
            |it: &Output| matches!(it, Output::Event(Event::Replica { change: Change::Compacted, .. }));
        self.wait(span).iter().any(compacted)
    }
}

#[test]
fn the_limit_on_connections() {
    let mut cluster = Cluster::start();
    cluster.set_for_all_brokers("max.connections", "1");
    assert!(!cluster.admits(ConnectionId(2)));
    cluster.set_for_all_brokers("max.connections", "2");
    assert!(cluster.admits(ConnectionId(3)));
}

#[test]
fn the_defaults_of_existing_topics_and_the_pace_of_compaction() {
    let mut cluster = Cluster::start();
    cluster.command("create-topic orders");
    cluster.set_for_all_brokers("log.cleanup.policy", "compact");
    cluster.set_for_all_brokers("log.roll.ms", "1");
    for _ in 0..3 {
        cluster.send(&cluster.write("orders", b"value"), 9);
        cluster.wait(Duration::from_millis(10));
    }
    assert!(!cluster.compacts_within(Duration::from_secs(1)));
    cluster.set_for_all_brokers("log.cleaner.backoff.ms", "100");
    assert!(cluster.compacts_within(Duration::from_millis(100)));
}
