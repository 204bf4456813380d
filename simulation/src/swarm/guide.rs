//! Guidance: the plans that reached something rare are kept, and new ones are made by changing those.

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{Mark, Rng};
use mootlog_world::line::Syntax;
use mootlog_world::plan::Trigger;

use super::draw_plan;
use crate::outcome::Outcome;
use crate::plan::{Instruction, Plan};

/// A pair of marks counts as rare until this many runs have reached it.
const RARE: u32 = 3;
/// The most plans that are kept. The oldest give way.
const MAX_KEPT: usize = 2000;
/// Repeats make a plan longer, so one of this length is only shortened or shifted.
const MAX_INSTRUCTIONS: usize = 800;

/// Chooses plans by what earlier ones reached.
///
/// Ask it for [`plan`](Self::plan)s, run them, and have it [`learn`](Self::learn) from each. The same calls in the
/// same order give the same plans.
#[derive(Debug, Default)]
pub struct Guide {
    /// How many runs have reached each pair of marks. A mark also pairs with itself.
    reached: BTreeMap<(Mark, Mark), u32>,
    /// Each with the rarest pair that it reached.
    kept: Vec<(Plan, (Mark, Mark))>,
}

impl Guide {
    /// A guide that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// A kept plan with a few changes or, one time in four, the seed's own.
    pub fn plan(&self, seed: u64) -> Plan {
        let rng = &mut Rng::new(seed, "guide");
        let candidates = [(); 3].map(|()| rng.pick(&self.kept));
        let rarest = candidates.into_iter().flatten().min_by_key(|(_, pair)| self.reached[pair]);
        let Some((parent, _)) = rarest.filter(|_| !rng.one_in(4)) else { return draw_plan(seed) };
        let mut plan = parent.clone();
        for _ in 0..rng.range(1..=3) {
            change(&mut plan, rng);
        }
        // `finish` stays last, and the untimed instructions first.
        let last = plan.instructions.len() - 1;
        plan.instructions[..last].sort_by_key(time_of);
        plan
    }

    /// Keeps `plan` if its run reached a new or rare pair of marks, and says whether it did.
    pub fn learn(&mut self, plan: &Plan, outcome: &Outcome) -> bool {
        let (marks, mut rarest) =
            (Vec::from_iter(outcome.marks.iter().copied()), None::<(u32, (Mark, Mark))>);
        for pair in
            marks.iter().enumerate().flat_map(|(place, a)| marks[place..].iter().map(move |b| (*a, *b)))
        {
            let count = self.reached.entry(pair).or_default();
            *count += 1;
            rarest = Some(rarest.map_or((*count, pair), |rarest| rarest.min((*count, pair))));
        }
        let rare = rarest.filter(|(count, _)| *count <= RARE && outcome.failure.is_none());
        self.kept.extend(rare.map(|(_, pair)| (plan.clone(), pair)));
        self.kept.drain(..self.kept.len().saturating_sub(MAX_KEPT));
        rare.is_some()
    }

    /// How many pairs of marks the runs so far have reached.
    pub fn pairs(&self) -> usize {
        self.reached.len()
    }
}

fn time_of(instruction: &Instruction) -> Option<Duration> {
    if let Trigger::At(time) = instruction.trigger { Some(time) } else { None }
}

/// Whether it is a fault or a repair: anything timed but the clients and their ordinary writes.
fn is_fault(instruction: &Instruction) -> bool {
    let clients = ["producer", "consumer", "member", "copier", "reader", "zombie", "send", "finish"];
    time_of(instruction).is_some() && !clients.contains(&instruction.action.verb())
}

/// No change brings in a fault from another plan, which might hurt a disk that this one counts on.
fn change(plan: &mut Plan, rng: &mut Rng) {
    let (instructions, scale) = (&mut plan.instructions, [5, 100, 1500][rng.index(3)]);
    let end = instructions.last().and_then(time_of).unwrap_or_default();
    let start = instructions.iter().find_map(time_of).unwrap_or_default();
    let (ahead, back) = (Duration::from_millis(rng.below(2 * scale)), Duration::from_millis(scale));
    let shift = |it: &Instruction| {
        let time = (time_of(it).unwrap_or_default() + ahead).saturating_sub(back);
        Instruction::at(time.clamp(start, end), it.action.clone())
    };
    let faults = Vec::from_iter((0..instructions.len()).filter(|place| is_fault(&instructions[*place])));
    let first = rng.index(faults.len());
    let run = &faults[first..faults.len().min(first + 1 + rng.index(8))];
    match rng.below(5) {
        _ if run.is_empty() => plan.setup.seed = Some(rng.next_u64()),
        0 => plan.setup.seed = Some(rng.next_u64()),
        1 => _ = instructions.remove(run[0]),
        2 => instructions[run[0]] = shift(&instructions[run[0]]),
        3 if instructions.len() < MAX_INSTRUCTIONS => {
            let (copies, last) = (
                Vec::from_iter(run.iter().map(|place| shift(&instructions[*place]))),
                instructions.len() - 1,
            );
            instructions.splice(last..last, copies);
        }
        _ => run.iter().for_each(|place| instructions[*place] = shift(&instructions[*place])),
    }
}
