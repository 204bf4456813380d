//! Passing a world's events to its timeline, if it keeps one.

use mootlog_base::NodeId;
use mootlog_coordinator::CoordinatorEvent;
use mootlog_protocol::Call;
use mootlog_report::Fault;
use mootlog_report::timeline::{Aim, Concern, NoteKind, Observer, Picture};

use super::{Event, NodeStatus, World};
use crate::{Command, RuleAction};

impl World {
    /// Keeps a timeline from now on. That changes nothing that the world does.
    #[doc(hidden)]
    pub fn keep_timeline(&mut self) {
        if self.timeline.is_none() {
            let observer = Observer::new(self.image().clone(), self.config.controller_ids());
            self.timeline = Some(Box::new(observer));
            for id in self.machines.ids() {
                self.tell_timeline(&Event::Node(id, self.machines[id].status()));
            }
        }
    }

    /// What there is to draw, if a timeline is kept.
    #[doc(hidden)]
    pub fn timeline(&self) -> Option<Picture> {
        self.timeline.as_ref().map(|observer| observer.picture(self.now.mono))
    }

    /// Has a timeline that is full drop what no finding needs.
    pub(super) fn make_room_in_timeline(&mut self) {
        if self.timeline.as_mut().is_some_and(|observer| observer.needs_room()) {
            let report = self.whole_verdict();
            let concerns =
                Vec::from_iter(report.findings.iter().chain(&report.explanations).map(Concern::from));
            self.timeline.iter_mut().for_each(|observer| observer.make_room(&concerns));
        }
    }

    /// Tells of a command that is no fault.
    pub(super) fn note_command(&mut self, kind: NoteKind, command: &Command, words: &str) {
        let is_about_rules = matches!(command, Command::AddRule(_) | Command::RemoveRule(_));
        if let Some(observer) = &mut self.timeline {
            let kind = if is_about_rules { NoteKind::Rule } else { kind };
            observer.at(self.now.mono).command(kind, &command.to_string(), words);
        }
        self.make_room_in_timeline();
    }

    /// Tells that a rule acts on a request, which the verdict will know as `fault`.
    pub(super) fn note_rule(
        &mut self,
        action: RuleAction,
        (broker, api): (NodeId, &str),
        call: &Call,
        fault: &Fault,
    ) {
        let Some(observer) = &mut self.timeline else { return };
        let (label, done) = match action {
            RuleAction::Error(code) => ("refuse", format!("answer {api} with {code}")),
            RuleAction::Delay(span) => ("delay", format!("hold {api} back for {span:?}")),
            RuleAction::Drop => ("drop", format!("drop {api} and close the connection")),
            RuleAction::LoseReply => {
                ("lose reply to", format!("carry {api} out, and close the connection in place of the reply"))
            }
            RuleAction::NoReply => ("no reply to", format!("carry {api} out and never reply")),
            RuleAction::Throttle(span) => {
                ("throttle", format!("throttle the client for {span:?} after {api}"))
            }
        };
        observer.at(self.now.mono).rule(fault, (broker, &call.client_id), &format!("{label} {api}"), &done);
    }

    pub(super) fn tell_timeline_of_coordinator(&mut self, broker: NodeId, event: CoordinatorEvent) {
        let Some(mut observer) = self.timeline.take() else { return };
        observer.at(self.now.mono).coordinated(self, broker, event);
        self.timeline = Some(observer);
        self.make_room_in_timeline();
    }

    pub(super) fn tell_timeline(&mut self, event: &Event) {
        let Some(observer) = &mut self.timeline else { return };
        let observer = observer.at(self.now.mono);
        match event {
            Event::Command(command) => observer.command_begins(aim_of(command)),
            Event::Fault(change) => observer.fault(change),
            Event::Node(id, status) => {
                observer.status(*id, (*status != NodeStatus::Running).then(|| status.to_string()));
            }
            Event::Removed(id) => observer.status(*id, Some("removed".into())),
            Event::Committed(id, batch) => {
                self.machines[*id]
                    .controller()
                    .into_iter()
                    .for_each(|it| observer.committed(batch, it.image()));
            }
            Event::Applied { broker, transitions, .. } => {
                self.machines[*broker].broker().into_iter().for_each(|it| observer.applied(it, transitions));
            }
            Event::Replica { broker, partition, change } => {
                observer.replica_changed(*broker, *partition, *change)
            }
            Event::Rule(_) | Event::Login(..) | Event::CoordinatorLoaded(..) | Event::Message { .. } => {}
        }
    }
}

/// A command that is not named here is told in every story.
fn aim_of(command: &Command) -> Option<Aim> {
    match command {
        Command::Rebalance(group) | Command::Evict { group, .. } | Command::AddMember { group, .. } => {
            Some(Aim::Group(group.as_str().into()))
        }
        Command::ExpireTransaction(id) => Some(Aim::Transaction(id.as_str().into())),
        Command::Disconnect(client) => client.as_deref().map(|id| Aim::Client(id.into())),
        _ => None,
    }
}
