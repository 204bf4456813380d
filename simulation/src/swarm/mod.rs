//! Drawing a plan from a seed. Each seed switches on a different few of the faults and workloads.

mod access;
mod coordinators;
mod faults;
mod guide;
mod hostile;
mod shape;
mod shares;
mod throttles;
mod upgrades;
mod workload;

use std::time::Duration;

pub use guide::Guide;
use mootlog_base::Rng;
use shape::Shape;

use crate::plan::{Action, Instruction, Plan};

/// Actions with their times in milliseconds, in any order.
#[derive(Debug, Default)]
struct Script(Vec<(u64, Action)>);

impl Script {
    fn at(&mut self, millis: u64, line: String) {
        self.0.push((millis, read(&line).action));
    }
}

/// The swarm spells each action as a scenario file would, since that is the shortest way to write one.
fn read(line: &str) -> Instruction {
    line.parse().expect("a drawn action can be read")
}

/// The plan of a seed: a cluster and its topics, clients and faults at drawn times, and then `finish`.
pub fn draw_plan(seed: u64) -> Plan {
    let shape = Shape::draw(seed);
    let mut script = Script::default();
    workload::draw(&shape, &mut Rng::new(seed, "workload"), &mut script);
    workload::draw_bulk_consumer(&shape, &mut Rng::new(seed, "bulk"), &mut script);
    faults::draw(&shape, &mut Rng::new(seed, "faults"), &mut script);
    let needs = coordinators::draw(&shape, &mut Rng::new(seed, "coordinators"), &mut script);
    let settings = hostile::draw(&shape, &needs, &mut Rng::new(seed, "hostile"), &mut script);
    hostile::draw_topics(&shape, &mut Rng::new(seed, "topics"), &mut script);
    upgrades::draw(&shape, &mut Rng::new(seed, "upgrades"), &mut script);
    let access = access::draw(&shape, &mut Rng::new(seed, "access"), &mut script);
    let shares = shares::draw(&shape, &needs.settings, &mut Rng::new(seed, "shares"), &mut script);
    let throttles = throttles::draw(&shape, &mut Rng::new(seed, "throttles"), &mut script);
    script.0.retain(|(millis, _)| *millis < shape.end);
    script.at(shape.end, finish(&shape, &mut Rng::new(seed, "finish")));
    script.0.sort_by_key(|(millis, _)| *millis);

    let topics =
        shape.topics.iter().map(|topic| &topic.creation).chain(&needs.creations).map(|line| read(line));
    let timed =
        script.0.into_iter().map(|(millis, action)| Instruction::at(Duration::from_millis(millis), action));
    let setup = format!("{} {} {settings} {access} {shares} {throttles}", shape.cluster, needs.settings)
        .parse()
        .expect("a drawn cluster can be read");
    Plan { setup, instructions: topics.chain(timed).collect() }
}

/// Half the runs must first recover with one node gone for good.
fn finish(shape: &Shape, rng: &mut Rng) -> String {
    match rng.below(4) {
        0 if shape.controllers > 1 => format!("finish without={}", shape.any_controller(rng)),
        0 | 1 if shape.brokers > 1 => format!("finish without={}", shape.any_broker(rng)),
        _ => "finish".into(),
    }
}

/// One of `items`, which is not empty.
pub(crate) fn one_of<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.index(items.len())].clone()
}
