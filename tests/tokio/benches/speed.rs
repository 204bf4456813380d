//! How many times faster than real time each client's workload runs, under the default faults and with none.

use std::time::{Duration, Instant};

use mootlog_tokio_clients::workloads;

const SEEDS: u64 = 50;

#[derive(Default)]
struct Total {
    seeds: u64,
    simulated: Duration,
    clock: Duration,
    processor: Duration,
}

/// Of all threads, which is what counts on a machine that is busy with other work.
fn processor_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let ticks = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    Duration::from_millis(10 * ticks.map(|ticks| ticks.parse::<u64>().unwrap()).sum::<u64>())
}

fn main() {
    for (client, test) in workloads() {
        for (faults, test) in [("default faults", test.clone()), ("no faults", test.faults([]))] {
            // A stalled run is minutes of idling, which would flatter the figure, so those are told apart.
            let mut totals = [("finish", Total::default()), ("stall", Total::default())];
            for seed in 0..SEEDS {
                let (began, used) = (Instant::now(), processor_time());
                let outcome = test.run_seed(seed).unwrap();
                let stalls = outcome.failure.is_some_and(|it| it.checker == "liveness");
                let (_, total) = &mut totals[usize::from(stalls)];
                total.seeds += 1;
                total.simulated += outcome.simulated;
                total.clock += began.elapsed();
                total.processor += processor_time() - used;
            }
            for (ending, Total { seeds, simulated, clock, processor }) in totals {
                let [by_clock, by_processor] = [clock, processor].map(|it| simulated.div_duration_f64(it));
                if seeds > 0 {
                    println!(
                        "{client}, {faults}, {seeds} seeds that {ending}: {simulated:.0?} at {by_clock:.0} times real time, \
                         {by_processor:.0} by processor time"
                    );
                }
            }
        }
    }
}
