//! `connections.max.idle.ms`.

use std::time::Duration;

use kafka_protocol::messages::ApiVersionsRequest;
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::Settings;
use mootlog_world::{CommandId, Input, Output, WorldConfig};

use crate::{ADMIN, Cluster};

const SILENT: ConnectionId = ConnectionId(2);

fn start(properties: &str) -> Cluster {
    let mut settings = Settings::for_brokers(1);
    assert!(settings.set_properties(properties.as_bytes()).unwrap().is_empty());
    Cluster::start_with(WorldConfig::new(settings, 0))
}

fn closed(outputs: Vec<Output>) -> Vec<ConnectionId> {
    outputs.into_iter().filter_map(|it| if let Output::Close(id) = it { Some(id) } else { None }).collect()
}

fn advance(cluster: &mut Cluster) -> Vec<ConnectionId> {
    closed(cluster.run(Input::Command(CommandId(0), "advance 11m".parse().unwrap())))
}

#[test]
fn a_connection_is_closed_that_long_after_its_last_traffic() {
    let mut cluster = start("connections.max.idle.ms=3000");
    assert!(cluster.admits(SILENT));
    assert_eq!(closed(cluster.wait(Duration::from_millis(2999))), []);
    cluster.send(&ApiVersionsRequest::default(), 0);
    assert_eq!(closed(cluster.wait(Duration::from_millis(1))), [SILENT]);
    assert_eq!(closed(cluster.wait(Duration::from_millis(2998))), []);
    assert_eq!(closed(cluster.wait(Duration::from_millis(1))), [ADMIN]);
}

#[test]
fn the_default_is_ten_minutes_and_a_negative_limit_is_none() {
    for (properties, expected) in [("", &[ADMIN][..]), ("connections.max.idle.ms=-1", &[])] {
        let mut cluster = start(properties);
        assert_eq!(closed(cluster.wait(Duration::from_secs(599))), []);
        assert_eq!(closed(cluster.wait(Duration::from_secs(1))), expected);
    }
}

#[test]
fn added_time_counts_only_if_the_limit_was_set() {
    assert_eq!(advance(&mut start("")), []);
    assert_eq!(advance(&mut start("connections.max.idle.ms=600000")), [ADMIN]);
}
