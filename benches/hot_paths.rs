//! The paths that every test or every write takes, without sockets.

#![allow(clippy::disallowed_methods)]

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use bytes::{BufMut, BytesMut};
use mootlog::Cluster;
use mootlog_base::{NodeId, Now, Probes, WallTime};
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::Settings;
use mootlog_storage::{BatchBuilder, CheckedBatch, LogConfig, MemoryDisk};
use mootlog_world::{CommandId, Input, Output, World, WorldConfig};

/// Prints the median time of `work`. What it returns is dropped outside the clock.
fn measure<T>(name: &str, rounds: usize, mut work: impl FnMut() -> T) {
    let timed = |_| {
        let began = Instant::now();
        let _kept = black_box(work());
        began.elapsed()
    };
    let mut times: Vec<_> = (0..rounds).map(timed).collect();
    times.sort();
    println!("{name}: {:.1?}", times[rounds / 2]);
}

fn batch(records: usize, bytes: usize) -> BytesMut {
    (0..records)
        .fold(BatchBuilder::new(), |it, _| it.record(WallTime(0), None, Some(&vec![7; bytes])))
        .build_mut()
}

/// Produce v7 with acks=all, for partition 0 of topic `t`.
fn produce_frame(batch: &[u8]) -> BytesMut {
    let head = b"\0\0\0\x07\0\0\0\0\0\0\xff\xff\xff\xff\0\0\x10\0\0\0\0\x01\0\x01t\0\0\0\x01\0\0\0\0";
    let mut frame = BytesMut::new();
    frame.put_u32((head.len() + 4 + batch.len()) as u32);
    frame.put_slice(head);
    frame.put_u32(batch.len() as u32);
    frame.put_slice(batch);
    frame
}

/// Gives the world one input, and counts the replies.
fn run(world: &mut World, input: Input) -> usize {
    world.input(input);
    while world.step().is_some() {}
    std::iter::from_fn(|| world.poll_output()).filter(|output| matches!(output, Output::Send { .. })).count()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    measure("start a cluster with one topic", 200, || {
        Cluster::builder().topic("t", 1, 3).start().expect("it starts")
    });

    let (large, config, probes) = (batch(64, 1000), LogConfig::default(), Probes::default());
    measure("copy and check a 64 KB batch", 10_000, || {
        CheckedBatch::from_client(large.clone(), &config, WallTime(0), &probes).expect("it is sound")
    });

    let config = WorldConfig::new(Settings::for_brokers(3), 0);
    let mut world = World::new(config, |_| Arc::new(MemoryDisk::new()), probes, Now::default())?;
    for line in ["settle", "create-topic t replicas=1,2,3"] {
        run(&mut world, Input::Command(CommandId(0), line.parse()?));
    }
    let (connection, frame) = (ConnectionId(1), produce_frame(&batch(1, 100)));
    run(&mut world, Input::Connect { connection, broker: NodeId(1), listener: 0, host: "::1".into() });
    measure("decode, replicate and answer one record", 100_000, || {
        assert_eq!(run(&mut world, Input::Bytes(connection, frame.clone())), 1);
        world.input(Input::Drained(connection));
    });
    assert_eq!(world.state().partitions[0].logs[2].high_watermark.0, 100_000);
    Ok(())
}
