//! Runs seeds as `mootlog sim` does. Its arguments are a mutant's number, or `none`, and then the seeds.
//!
//! It prints the first failure. Without a mutant it goes on, and prints the mutants that each seed reached.

use std::sync::atomic::Ordering::Relaxed;

use mootlog_base::mutant::{ACTIVE, REACHED};
use mootlog_simulation::{Runner, draw_plan};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let mut arguments = std::env::args().skip(1);
    let mutant = arguments.next().and_then(|number| number.parse().ok());
    ACTIVE.store(mutant.unwrap_or(usize::MAX), Relaxed);
    for seed in arguments.map(|seed| seed.parse().expect("a seed is a number")) {
        match (Runner::new().run(&draw_plan(seed)).failure, mutant) {
            (Some(failure), Some(_)) => return println!("{seed} {}", failure.checker),
            (Some(failure), None) => return eprintln!("seed {seed} fails without a mutant: {failure}"),
            (None, Some(_)) => {}
            (None, None) => {
                let reached = (0..REACHED.len()).filter(|mutant| REACHED[*mutant].swap(false, Relaxed));
                println!("{:?}", Vec::from_iter(reached));
            }
        }
    }
}
