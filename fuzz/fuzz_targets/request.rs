//! No request panics a broker, and none keeps it from answering the next client.

#![no_main]

use std::sync::Arc;

use mootlog_base::{NodeId, Now, Probes};
use mootlog_broker::settings::Settings;
use mootlog_broker::wire::SERVED;
use mootlog_broker::{CommandId, ConnectionId, Input, Output, World, WorldConfig};
use mootlog_storage::MemoryDisk;

/// Sends one request on a new connection, and returns whether it was answered.
fn ask(world: &mut World, connection: ConnectionId, key: i16, version: i16, body: &[u8]) -> bool {
    let request = [&key.to_be_bytes()[..], &version.to_be_bytes(), &[0; 6], body].concat();
    let frame = [&(request.len() as u32).to_be_bytes()[..], &request].concat();
    world.input(Input::Connect { connection, broker: NodeId(1), listener: 0, host: "::1".into() });
    world.input(Input::Bytes(connection, frame[..].into()));
    while world.step().is_some() {}
    let outputs: Vec<Output> = std::iter::from_fn(|| world.poll_output()).collect();
    outputs.iter().any(|output| matches!(output, Output::Send { .. }))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [api, version, body @ ..] = input else { return };
    let api = &SERVED[usize::from(*api) % SERVED.len()];
    let version = api.versions.start() + i16::from(*version) % api.versions.len() as i16;
    let config = WorldConfig::new(Settings::for_brokers(1), 0);
    let mut world = World::new(config, |_| Arc::new(MemoryDisk::new()), Probes::default(), Now::default()).unwrap();
    for line in ["settle", "create-topic t"] {
        world.input(Input::Command(CommandId(0), line.parse().unwrap()));
        while world.step().is_some() {}
    }
    ask(&mut world, ConnectionId(1), api.key as i16, version, body);
    const API_VERSIONS: i16 = 18;
    assert!(ask(&mut world, ConnectionId(2), API_VERSIONS, 0, &[]));
});
