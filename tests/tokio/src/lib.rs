//! Ordinary programs on unmodified clients, for the tests and the benchmark.

pub mod on_krafka;
pub mod on_rskafka;

use std::collections::BTreeSet;
use std::time::Duration;

use mootlog::simulation::{Aftermath, Simulation, SimulationBuilder};
use mootlog_tokio::{Error, Host, Processes};

mootlog_tokio::install!();

/// How many numbers a writer writes, and how long it waits after each.
const COUNT: u8 = 40;
const PACE: Duration = Duration::from_millis(100);

/// Each client's writer and reader, under the default faults.
pub fn workloads() -> [(&'static str, SimulationBuilder); 2] {
    let cluster = || Simulation::builder().topic("numbers", 1, 3).check("all-written", all_written);
    let rskafka = cluster()
        .process("writer", |host| retrying(host, on_rskafka::write))
        .process("reader", |host| retrying(host, on_rskafka::read));
    let krafka = cluster()
        .process("writer", |host| retrying(host, on_krafka::write))
        .process("reader", |host| retrying(host, on_krafka::read));
    [("rskafka", rskafka), ("krafka", krafka)]
}

async fn retrying(host: Host, work: impl AsyncFn(&Host) -> Result<(), Error>) -> Result<(), Error> {
    while let Err(error) = work(&host).await {
        tracing::warn!("starts over after {error:?}");
        tokio::time::sleep(5 * PACE).await;
    }
    Ok(())
}

/// The numbers that a writer has yet to write.
fn unwritten(host: &Host) -> std::ops::Range<u8> {
    host.stored("next").map_or(0, |next| next[0])..COUNT
}

fn all_written(end: &Aftermath<'_>) -> Result<(), String> {
    let written =
        BTreeSet::from_iter(end.records("numbers", 0).into_iter().filter_map(|it| Some(it.value?[0])));
    (0..COUNT)
        .find(|number| !written.contains(number))
        .map_or(Ok(()), |number| Err(format!("{number} is missing")))
}
