//! Feeding the [`Verdict`] with what happens in a world.

use std::collections::BTreeSet;

use mootlog_base::{MonoTime, NodeId, Now};
use mootlog_broker::Broker;
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::keys;
use mootlog_report::Fault;
use mootlog_report::verdict::{ClusterView, Expectation, Finding, Input, Report, Stop, Verdict};

use super::machine::Machine;
use super::{Event, World};
use crate::{AppAction, Command, CommandError, NodeAction};

/// Each report reads the topics of all of them.
const MAX_EXPECTATIONS: usize = 100;

impl World {
    /// What the brokers' evidence proves about the clients so far.
    ///
    /// A write is lost only once a leader without it has been elected, so settle first.
    pub fn verdict(&self) -> Report {
        let mut report = self.verdict.as_ref().expect("the verdict is not being fed").report(self);
        (report.seen.chaos, report.trace) = (self.config.chaos.is_some(), self.trace());
        report.seen.chaos_faults = self.injections.drawn_by_chaos();
        report.seen.older_release = self.can_upgrade();
        (report.seen.acls, report.seen.own_certificates) =
            (self.config.settings.get(keys::AUTHORIZER), self.config.has_own_authority);
        report
    }

    /// The verdict together with what each reset put aside, for whoever judges a whole run.
    ///
    /// A finding that a `report` showed before the reset is left out, since the test has judged it.
    pub fn whole_verdict(&self) -> Report {
        let mut report = self.verdict();
        report.merge(self.before_reset.clone());
        report
    }

    /// Says that the driver knows each process's connections, and calls [`note_stop`](Self::note_stop).
    ///
    /// Otherwise `kill-app` and `pause-app` excuse what any client had left unfinished.
    #[doc(hidden)]
    pub fn expect_stops(&mut self) {
        self.is_told_of_stops = true;
    }

    /// Tells the verdict that `action` is about to strike the process that has opened these connections.
    #[doc(hidden)]
    pub fn note_stop(&mut self, action: AppAction, connections: BTreeSet<ConnectionId>) {
        self.tell_verdict_of_stop(action, Some(connections));
    }

    pub(super) fn tell_verdict_of_application(&mut self, action: AppAction) {
        self.tell_verdict(Input::Application);
        if !self.is_told_of_stops {
            self.tell_verdict_of_stop(action, None);
        }
    }

    fn tell_verdict_of_stop(&mut self, action: AppAction, connections: Option<BTreeSet<ConnectionId>>) {
        let fault = Fault::new(self.now.mono, Command::App(action).to_string());
        match action {
            AppAction::Kill | AppAction::Pause(_) => {
                self.tell_verdict(Input::Stop(&Stop { fault, connections }))
            }
            AppAction::Double => {}
        }
    }

    pub(super) fn show_verdict(&self) -> Report {
        let report = self.verdict();
        self.shown_findings.replace(report.findings.clone());
        report
    }

    pub(super) fn expect(&mut self, expectation: Expectation) -> Result<(), CommandError> {
        if self.expectations.len() == MAX_EXPECTATIONS {
            return Err(CommandError::Refused(format!("at most {MAX_EXPECTATIONS} pipelines are expected")));
        }
        if !self.expectations.contains(&expectation) {
            self.expectations.push(expectation);
        }
        Ok(())
    }

    pub(super) fn reset_verdict(&mut self) {
        let (mut report, shown) = (self.verdict(), self.shown_findings.take());
        let was_shown = |it: &Finding| {
            shown.iter().any(|shown| {
                (shown.kind, &shown.partition, &shown.offsets) == (it.kind, &it.partition, &it.offsets)
            })
        };
        // An expected pipeline is judged by its whole topics, which a reset leaves as they are.
        report.findings.retain(|it| !was_shown(it) && !it.kind.is_about_pipeline());
        (report.unsettled, report.missing, report.seen.inputs, report.seen.chaos_faults) =
            (None, Vec::new(), 0, 0);
        self.before_reset.merge(report);
        self.with_verdict(|verdict, world| verdict.reset(world));
    }

    pub(super) fn tell_verdict(&mut self, input: Input<'_>) {
        let mut timeline = self.timeline.take();
        self.with_verdict(|verdict, world| match &mut timeline {
            Some(observer) => observer.watch(verdict, world, input),
            None => verdict.observe(world, input),
        });
        self.timeline = timeline;
        self.make_room_in_timeline();
    }

    pub(super) fn tell_verdict_of(&mut self, event: &Event) {
        self.tell_verdict(match event {
            Event::Fault(change) => Input::Fault(change),
            Event::Applied { broker, transitions, .. } => Input::Applied(*broker, transitions),
            Event::Replica { partition, change, .. } => Input::Replica(*partition, *change),
            // The verdict hears of a rule together with its request, and of commands by the faults they cause.
            Event::Rule(_) | Event::Command(_) | Event::Login(..) => return,
            Event::Node(..)
            | Event::Removed(_)
            | Event::Committed(..)
            | Event::CoordinatorLoaded(..)
            | Event::Message { .. } => {
                return;
            }
        });
    }

    /// The verdict is taken out of the world, so that it can change while it looks at all the rest.
    fn with_verdict(&mut self, act: impl FnOnce(&mut Verdict, &Self)) {
        let mut verdict = self.verdict.take().expect("the verdict does not call back");
        act(&mut verdict, self);
        self.verdict = Some(verdict);
    }
}

impl ClusterView for World {
    fn now(&self) -> MonoTime {
        self.now.mono
    }

    fn client_now(&self) -> Now {
        self.reading
    }

    fn broker(&self, id: NodeId) -> Option<&Broker> {
        self.broker(id)
    }

    fn brokers(&self) -> Vec<&Broker> {
        self.machines.iter().filter_map(Machine::broker).collect()
    }

    fn unsettled(&self) -> Option<String> {
        self.unsettled()
    }

    fn expectations(&self) -> &[Expectation] {
        &self.expectations
    }

    fn is_healed(&self) -> bool {
        self.repairs().iter().all(|it| matches!(it, Command::Node(NodeAction::Start, _)))
            && self.unsettled().is_none()
    }
}
