//! Making a failing plan short enough to read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::time::Duration;

use twox_hash::XxHash64;

use super::instruction::{Action, Instruction, Plan};
use super::setup::{Latency, Setup};
use crate::line::Argument;

/// Looks for a smaller plan that still fails.
///
/// It runs nothing itself. Ask for [`candidates`](Self::candidates), run them in any way, side by side or several
/// times each, and [`report`](Self::report) the first that fails. Stop whenever time is up: [`best`](Self::best) is
/// always a plan that failed. No plan is offered twice. [`run`](Self::run) is that loop for one run at a time.
///
/// By default it only takes instructions out.
pub struct Shrinker<A> {
    best: Draft<A>,
    changes_setup: bool,
    changes_actions: bool,
    is_allowed: Box<Filter<A>>,
    passes: VecDeque<Pass>,
    /// What is left of the present pass.
    edits: VecDeque<Edit>,
    /// The candidates that await a report, each with its hash.
    offered: Vec<(Edit, Draft<A>, u64)>,
    /// The hashes of the plans that were run.
    tried: BTreeSet<u64>,
    /// Whether the best plan has changed since the passes last began.
    has_shrunk: bool,
}

type Filter<A> = dyn Fn(&Plan<A>) -> bool + Send + Sync;

/// A plan whose instructions keep their first places as keys, so that an edit still applies after another.
#[derive(Clone)]
struct Draft<A> {
    setup: Setup,
    instructions: BTreeMap<usize, Instruction<A>>,
}

#[derive(Clone, Copy)]
enum Pass {
    /// While latencies are drawn, taking out any instruction shifts the timing of all that follow.
    FixLatencies,
    /// All the instructions of one verb at once.
    Verbs,
    /// This many neighbours at once.
    Chunks(usize),
    SetupWords,
    ActionWords,
}

enum Edit {
    Remove(Vec<usize>),
    FixLatency(fn(&mut Setup) -> &mut Option<Latency>, Duration),
    RemoveSetupWord(String),
    RemoveActionWord(usize, String),
}

impl<A: Action> Shrinker<A> {
    /// Begins with a plan that is known to fail.
    pub fn new(plan: Plan<A>) -> Self {
        Self {
            tried: BTreeSet::from([hash(&plan)]),
            best: Draft {
                setup: plan.setup,
                instructions: plan.instructions.into_iter().enumerate().collect(),
            },
            changes_setup: false,
            changes_actions: false,
            is_allowed: Box::new(|_| true),
            passes: VecDeque::new(),
            edits: VecDeque::new(),
            offered: Vec::new(),
            has_shrunk: true,
        }
    }

    /// Also simplifies the `cluster` line. Leave this out if the user chose the cluster, which is then part of the test.
    #[must_use]
    pub fn changing_setup(self) -> Self {
        Self { changes_setup: true, ..self }
    }

    /// Also takes options out of the actions. That can widen a fault, as when a rule loses its `times=1`.
    #[must_use]
    pub fn changing_actions(self) -> Self {
        Self { changes_actions: true, ..self }
    }

    /// Offers only plans that pass `is_allowed`, such as those in which every fault ends. An instruction that may not
    /// go alone is taken out together with another, such as the `start` with its `kill`.
    #[must_use]
    pub fn allowing(self, is_allowed: impl Fn(&Plan<A>) -> bool + Send + Sync + 'static) -> Self {
        Self { is_allowed: Box::new(is_allowed), ..self }
    }

    /// The smallest plan that has failed.
    pub fn best(&self) -> Plan<A> {
        self.best.plan()
    }

    /// At most `count` plans to run, the most promising first. There are none once nothing more can be taken out.
    pub fn candidates(&mut self, count: usize) -> Vec<Plan<A>> {
        self.withdraw_from(0);
        let mut plans = Vec::new();
        // A pass is laid out for the best plan, so the next does not begin while a report could still change that.
        while plans.len() < count && (!self.edits.is_empty() || (plans.is_empty() && self.begin_pass())) {
            let Some(edit) = self.edits.pop_front() else { continue };
            let Some(draft) = self.allowed(&edit) else { continue };
            let plan = draft.plan();
            let hash = hash(&plan);
            if self.tried.insert(hash) {
                self.offered.push((edit, draft, hash));
                plans.push(plan);
            }
        }
        plans
    }

    /// Takes the place of the first of the last candidates that failed as the first plan did, if any did.
    pub fn report(&mut self, failed: Option<usize>) {
        if let Some(place) = failed.filter(|place| *place < self.offered.len()) {
            self.withdraw_from(place + 1);
            (self.best, self.has_shrunk) = (self.offered.swap_remove(place).1, true);
        }
        self.offered.clear();
    }

    /// Shrinks with at most `max_runs` calls of `fails`.
    pub fn run(mut self, max_runs: usize, mut fails: impl FnMut(&Plan<A>) -> bool) -> Plan<A> {
        for _ in 0..max_runs {
            let Some(plan) = self.candidates(1).pop() else { break };
            self.report(fails(&plan).then_some(0));
        }
        self.best()
    }

    /// Puts back the edits of the candidates from `place` on, whose outcomes are not known.
    fn withdraw_from(&mut self, place: usize) {
        for (edit, _, hash) in self.offered.drain(place..).rev() {
            self.tried.remove(&hash);
            self.edits.push_front(edit);
        }
    }

    fn allowed(&self, edit: &Edit) -> Option<Draft<A>> {
        let draft = self.best.edited(edit)?;
        let is_allowed = |draft: &Draft<A>| (self.is_allowed)(&draft.plan());
        match edit {
            _ if is_allowed(&draft) => Some(draft),
            Edit::Remove(keys) => {
                let later = draft.instructions.range(keys[0]..);
                later.filter_map(|(key, _)| draft.edited(&Edit::Remove(vec![*key]))).find(is_allowed)
            }
            Edit::FixLatency(..) | Edit::RemoveSetupWord(_) | Edit::RemoveActionWord(..) => None,
        }
    }

    /// Lays out the edits of the next pass, unless a whole round of passes has found nothing.
    fn begin_pass(&mut self) -> bool {
        if self.passes.is_empty() && std::mem::take(&mut self.has_shrunk) {
            let half = self.best.instructions.len().next_power_of_two() / 2;
            let sizes = std::iter::successors(Some(half.max(1)), |size| (*size > 1).then_some(size / 2));
            self.passes.extend(self.changes_setup.then_some(Pass::FixLatencies));
            self.passes.extend([Pass::Verbs].into_iter().chain(sizes.map(Pass::Chunks)));
            self.passes.extend(self.changes_setup.then_some(Pass::SetupWords));
            self.passes.extend(self.changes_actions.then_some(Pass::ActionWords));
        }
        self.passes.pop_front().map(|pass| self.edits = self.best.edits(pass)).is_some()
    }
}

impl<A: Action> Draft<A> {
    fn plan(&self) -> Plan<A> {
        Plan { setup: self.setup.clone(), instructions: self.instructions.values().cloned().collect() }
    }

    fn edits(&self, pass: Pass) -> VecDeque<Edit> {
        let mut edits = VecDeque::new();
        match pass {
            Pass::FixLatencies => {
                let fields: [fn(&mut Setup) -> &mut Option<Latency>; 2] =
                    [|it| &mut it.latency, |it| &mut it.client_latency];
                for field in fields {
                    let Some(Latency(range)) = field(&mut self.setup.clone()).take() else { continue };
                    let spans = [*range.start(), *range.end()]
                        .into_iter()
                        .chain([1, 3, 7].map(Duration::from_millis));
                    edits.extend(spans.map(|span| Edit::FixLatency(field, span)));
                }
            }
            Pass::Verbs => {
                let mut by_verb = BTreeMap::<_, Vec<usize>>::new();
                self.instructions
                    .iter()
                    .for_each(|(key, it)| by_verb.entry(it.action.verb()).or_default().push(*key));
                edits.extend(by_verb.into_values().map(Edit::Remove));
            }
            // From the end, so that the runs get shorter as early as they can.
            Pass::Chunks(size) => {
                let keys = Vec::from_iter(self.instructions.keys().copied());
                edits.extend(keys.rchunks(size).map(|chunk| Edit::Remove(chunk.into())));
            }
            Pass::SetupWords => {
                edits.extend(words_of(&self.setup).into_iter().rev().map(Edit::RemoveSetupWord))
            }
            Pass::ActionWords => {
                for (key, instruction) in &self.instructions {
                    let words = instruction.action.words().into_iter().skip(1).rev();
                    edits.extend(words.map(|word| Edit::RemoveActionWord(*key, word)));
                }
            }
        }
        edits
    }

    /// It after an edit, unless the edit no longer applies or leaves a line that cannot be read.
    fn edited(&self, edit: &Edit) -> Option<Self> {
        let mut draft = self.clone();
        match edit {
            Edit::Remove(keys) => keys.iter().for_each(|key| _ = draft.instructions.remove(key)),
            Edit::FixLatency(field, span) => {
                field(&mut draft.setup).as_mut().filter(|it| it.0.start() < it.0.end())?.0 = *span..=*span;
            }
            Edit::RemoveSetupWord(word) => {
                draft.setup = without(word, words_of(&self.setup))?.parse().ok()?
            }
            Edit::RemoveActionWord(key, word) => {
                let action = &mut draft.instructions.get_mut(key)?.action;
                *action = without(word, action.words())?.parse::<Instruction<A>>().ok()?.action;
            }
        }
        Some(draft)
    }
}

fn words_of(setup: &Setup) -> Vec<String> {
    let mut words = Vec::new();
    setup.put(&mut words);
    words
}

/// The line of `words` without the last that is `word`.
fn without(word: &str, mut words: Vec<String>) -> Option<String> {
    words.remove(words.iter().rposition(|it| it == word)?);
    Some(words.join(" "))
}

fn hash<A: Action>(plan: &Plan<A>) -> u64 {
    XxHash64::oneshot(0, plan.to_string().as_bytes())
}

impl<A> fmt::Debug for Shrinker<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Shrinker(at {} instructions after {} plans)",
            self.best.instructions.len(),
            self.tried.len()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Command;

    const CLUSTER: &str = "cluster brokers=9 latency=1ms..2ms";

    /// Each of nine brokers is killed, and started again after the next is killed.
    fn outages() -> Plan {
        let lines = (1..=10).flat_map(|id| [(id < 10, "kill", id), (id > 1, "start", id - 1)]);
        let lines = lines.filter(|(wanted, ..)| *wanted).map(|(_, verb, id)| format!("{verb} {id}"));
        Plan {
            setup: CLUSTER.parse().unwrap(),
            instructions: lines.map(|line| line.parse().unwrap()).collect(),
        }
    }

    fn lines(plan: &Plan) -> Vec<String> {
        plan.instructions.iter().map(ToString::to_string).collect()
    }

    fn has(plan: &Plan, line: &str) -> bool {
        lines(plan).contains(&line.into())
    }

    #[test]
    fn slow_runs_go_side_by_side_and_each_fault_keeps_its_repair() {
        let is_repaired = |plan: &Plan| {
            (1..=9).all(|id| has(plan, &format!("kill {id}")) == has(plan, &format!("start {id}")))
        };
        let (mut shrinker, mut batches) = (Shrinker::new(outages()).allowing(is_repaired), 0);
        while let plans @ [_, ..] = &shrinker.candidates(8)[..] {
            assert!(plans.iter().all(is_repaired));
            shrinker.report(plans.iter().position(|plan| has(plan, "kill 3") && has(plan, "kill 7")));
            batches += 1;
        }
        assert_eq!(lines(&shrinker.best()), ["kill 3", "start 3", "kill 7", "start 7"]);
        assert!(batches <= 12, "{batches}");
    }

    #[test]
    fn no_plan_is_run_twice_and_the_budget_holds() {
        for (budget, wanted) in [(0, 18), (100, 1)] {
            let mut seen = BTreeSet::new();
            let best = Shrinker::new(outages()).run(budget, |plan| {
                assert!(seen.insert(plan.to_string()));
                has(plan, "start 5")
            });
            assert!(seen.len() <= budget.min(12), "{}", seen.len());
            assert_eq!(best.instructions.len(), wanted);
        }
    }

    #[test]
    fn the_cluster_and_the_options_stay_unless_they_may_change() {
        let rule: Instruction<Command> = "at 1s rule drop api=Fetch times=1".parse().unwrap();
        let plan = Plan { setup: CLUSTER.parse().unwrap(), instructions: vec![rule] };
        let fails = |plan: &Plan| plan.setup.latency.is_some() && !plan.instructions.is_empty();
        assert_eq!(Shrinker::new(plan.clone()).run(100, fails), plan);
        let best = Shrinker::new(plan).changing_setup().changing_actions().run(100, fails);
        assert_eq!(best.to_string(), "mootlog-scenario 2\n> cluster latency=1ms\n> at 1s rule drop\n");
    }
}
