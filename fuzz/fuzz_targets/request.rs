//! No run of requests panics a broker, and none keeps it from answering the next client.
//!
//! In the input, each request is its API, its version and the length of its body, a byte each, and then that body.

#![no_main]

use std::sync::Arc;

use mootlog_base::{NodeId, Now, Probes};
use mootlog_protocol::settings::Settings;
use mootlog_protocol::{ConnectionId, Release};
use mootlog_storage::MemoryDisk;
use mootlog_world::{CommandId, Input, Output, World, WorldConfig};

const FIND_COORDINATOR: i16 = 10;
const API_VERSIONS: i16 = 18;
const MAX_REQUESTS: usize = 8;

fn command(world: &mut World, line: &str) {
    world.input(Input::Command(CommandId(0), line.parse().unwrap()));
    while world.step().is_some() {}
}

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
    // The last release with the old versions, or the newest.
    let release = if input.len().is_multiple_of(2) { Release::V3_9 } else { Release::NEWEST };
    let config = WorldConfig::new(Settings::new(release, 1), 0);
    let mut world =
        World::new(config, |_| Arc::new(MemoryDisk::new()), Probes::default(), Now::default()).unwrap();
    let mut connections = (1..).map(ConnectionId);
    let mut connection = || connections.next().unwrap();
    command(&mut world, "settle");
    command(&mut world, "create-topic t");
    // These create the coordinators' topics.
    for key_type in [0, 1] {
        ask(&mut world, connection(), FIND_COORDINATOR, 1, &[0, 1, b'g', key_type]);
    }
    let mut rest = input;
    for _ in 0..MAX_REQUESTS {
        let [api, version, length, following @ ..] = rest else { break };
        let api = &release.apis()[usize::from(*api) % release.apis().len()];
        let version = api.versions.start() + i16::from(*version) % api.versions.len() as i16;
        let body;
        (body, rest) = following.split_at(following.len().min(usize::from(*length)));
        ask(&mut world, connection(), api.key as i16, version, body);
    }
    command(&mut world, "advance 1s");
    assert!(ask(&mut world, connection(), API_VERSIONS, 0, &[]));
});
