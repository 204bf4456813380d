//! Making a failing plan short enough to read.

use crate::{Detail, Instruction, Plan, Runner};

/// The most runs that one shrinking takes.
const MAX_RUNS: usize = 3000;

struct Shrinker {
    runner: Runner,
    checker: String,
    best: Plan,
    runs: usize,
    keeps_setup: bool,
}

impl Runner {
    /// A plan with as few commands and words as were found to fail the same checker. One that passes stays as it is.
    pub fn shrink(&self, plan: &Plan) -> Plan {
        self.shrink_keeping(plan, false)
    }

    /// A user's cluster is part of the test, and a failure on another would be another failure.
    pub(crate) fn shrink_keeping(&self, plan: &Plan, keeps_setup: bool) -> Plan {
        let runner = self.clone().detail(Detail::Quiet);
        let Some(failure) = runner.run(plan).failure else { return plan.clone() };
        let mut shrinker =
            Shrinker { runner, checker: failure.checker, best: plan.clone(), runs: 0, keeps_setup };
        let failed_at = std::time::Duration::from_micros(failure.at.as_micros());
        shrinker.try_without(|_, instruction| instruction.at > Some(failed_at));
        loop {
            let before = shrinker.best.to_string().len();
            shrinker.fix_latencies();
            shrinker.drop_verbs();
            shrinker.drop_chunks();
            shrinker.drop_words();
            if shrinker.best.to_string().len() == before {
                return shrinker.best;
            }
        }
    }
}

impl Shrinker {
    fn attempt(&mut self, plan: Plan) -> bool {
        self.runs += 1;
        let fails = self.runs <= MAX_RUNS
            && self.runner.run(&plan).failure.is_some_and(|it| it.checker == self.checker);
        if fails {
            self.best = plan;
        }
        fails
    }

    fn try_without(&mut self, unwanted: impl Fn(usize, &Instruction) -> bool) -> bool {
        let kept = self.best.instructions.iter().enumerate().filter(|(place, it)| !unwanted(*place, it));
        let kept: Vec<Instruction> = kept.map(|(_, it)| it.clone()).collect();
        kept.len() < self.best.instructions.len() && self.attempt(Plan::new(self.best.setup.clone(), kept))
    }

    /// While latencies are drawn, taking out any command shifts the timing of all that follow.
    fn fix_latencies(&mut self) {
        let line = self.best.setup.to_string();
        for word in line.split(' ').filter(|word| word.contains("latency=")) {
            let Some(((key, least), most)) =
                word.split_once("..").and_then(|(head, most)| Some((head.split_once('=')?, most)))
            else {
                continue;
            };
            [least, most, "1ms", "3ms", "7ms"].into_iter().any(|fixed| {
                let line =
                    self.best.setup.to_string().replacen(&format!(" {word}"), &format!(" {key}={fixed}"), 1);
                line.parse().is_ok_and(|setup| self.attempt(Plan::new(setup, self.best.instructions.clone())))
            });
        }
    }

    fn drop_verbs(&mut self) {
        let verbs: std::collections::BTreeSet<String> =
            self.best.instructions.iter().map(|it| it.verb().into()).collect();
        verbs.iter().for_each(|verb| _ = self.try_without(|_, it| it.verb() == verb));
    }

    /// From the end, so that the runs get shorter as early as they can.
    fn drop_chunks(&mut self) {
        let mut size = self.best.instructions.len().next_power_of_two() / 2;
        while size > 0 {
            let mut end = self.best.instructions.len();
            while end > 0 {
                let chunk = end.saturating_sub(size)..end;
                self.try_without(|place, _| chunk.contains(&place));
                end = chunk.start;
            }
            size /= 2;
        }
    }

    /// Takes out each option that the failure does not need, such as a latency, a codec or a number of records.
    fn drop_words(&mut self) {
        for place in (1..self.best.setup.to_string().split(' ').count()).rev() {
            if !self.keeps_setup
                && let Ok(setup) = without_word(&self.best.setup.to_string(), place).parse()
            {
                self.attempt(Plan::new(setup, self.best.instructions.clone()));
            }
        }
        for line in 0..self.best.instructions.len() {
            for place in (1..self.best.instructions[line].to_string().split(' ').count()).rev() {
                if let Ok(shorter) = without_word(&self.best.instructions[line].to_string(), place).parse() {
                    let mut plan = self.best.clone();
                    plan.instructions[line] = shorter;
                    self.attempt(plan);
                }
            }
        }
    }
}

fn without_word(line: &str, place: usize) -> String {
    let kept = line.split(' ').enumerate().filter(|(other, _)| *other != place);
    Vec::from_iter(kept.map(|(_, word)| word)).join(" ")
}
