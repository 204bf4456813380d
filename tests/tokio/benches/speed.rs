//! How many times faster than real time each client's workload runs, under the default faults and with none.

use std::time::{Duration, Instant};

use mootlog_tokio_clients::workloads;

const SEEDS: u64 = 50;

/// Of all threads, which is what counts on a machine that is busy with other work.
fn processor_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let ticks = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    Duration::from_millis(10 * ticks.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}

fn main() {
    for (client, test) in workloads() {
        for (faults, test) in [("default faults", test.clone()), ("no faults", test.faults([]))] {
            let (began, used) = (Instant::now(), processor_time());
            let outcomes = (0..SEEDS).map(|seed| test.run_seed(seed).unwrap());
            // A stalled run is minutes of idling, which would flatter the figure.
            let stalled = |checker: &str| checker == "liveness";
            let outcomes = Vec::from_iter(
                outcomes.filter(|it| !it.failure.as_ref().is_some_and(|it| stalled(&it.checker))),
            );
            let simulated: Duration = outcomes.iter().map(|outcome| outcome.simulated).sum();
            let [by_clock, by_processor] =
                [began.elapsed(), processor_time() - used].map(|took| simulated.div_duration_f64(took));
            println!(
                "{client}, {faults}: {simulated:.0?} at {by_clock:.0} times real time, {by_processor:.0} by processor time"
            );
        }
    }
}
