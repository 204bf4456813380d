//! Programs that speak to the brokers over plain sockets. `tests/tokio` at the root has real clients.

#![cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![forbid(unsafe_code)]
// The programs use clocks, threads and sockets as any other does.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod escapes;
mod lives;

use std::io;

use mootlog_simulation::{Failure, Simulation, SimulationBuilder};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

mootlog_tokio::install!();

/// One broker and no faults.
fn calm() -> SimulationBuilder {
    Simulation::builder().brokers(1).faults([]).duration(Default::default())
}

fn failure_of(test: &SimulationBuilder) -> Failure {
    test.search([0]).unwrap().expect("it fails").failure
}

/// The story of these steps, which must not fail.
fn story(test: &SimulationBuilder, steps: &[&str]) -> String {
    let played =
        test.play(&format!("mootlog-scenario 2\n> cluster brokers=1\n> {}", steps.join("\n> "))).unwrap();
    assert_eq!(played.outcome.failure, None, "{}", played.text);
    played.text
}

/// Sends ApiVersions v0, and reads its reply.
async fn ask(socket: &mut TcpStream, client_id: &str) -> io::Result<Vec<u8>> {
    let body =
        [&[0, 18, 0, 0, 0, 0, 0, 7][..], &(client_id.len() as u16).to_be_bytes(), client_id.as_bytes()]
            .concat();
    socket.write_all(&[&(body.len() as u32).to_be_bytes()[..], &body].concat()).await?;
    let mut reply = vec![0; socket.read_u32().await? as usize];
    socket.read_exact(&mut reply).await?;
    assert_eq!(reply[..4], [0, 0, 0, 7]);
    Ok(reply)
}
