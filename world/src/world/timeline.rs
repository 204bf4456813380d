//! Passing a world's events to its timeline, if it keeps one.

use mootlog_report::timeline::{NoteKind, Observer, Picture};

use super::{Event, NodeStatus, World};
use crate::{Command, FIRST_CONTROLLER, Target};

impl World {
    /// Keeps a timeline from now on. That changes nothing that the world does.
    #[doc(hidden)]
    pub fn keep_timeline(&mut self) {
        if self.timeline.is_none() {
            self.timeline = Some(Box::new(Observer::new(self.image().clone())));
            self.config
                .broker_ids()
                .for_each(|id| self.tell_timeline(&Event::Node(id, self.machines[id].status())));
        }
    }

    /// What there is to draw, if a timeline is kept.
    #[doc(hidden)]
    pub fn timeline(&self) -> Option<Picture> {
        self.timeline.as_ref().map(|observer| observer.picture())
    }

    /// Tells of a command that is no fault.
    pub(super) fn note_command(&mut self, kind: NoteKind, command: &Command, words: &str) {
        let node = if let Command::Node(_, Target::Node(id)) = command { Some(*id) } else { None };
        if let Some(observer) = &mut self.timeline {
            observer.at(self.now.mono).command(kind, node, command.to_string(), words);
        }
    }

    pub(super) fn tell_timeline(&mut self, event: &Event) {
        let Some(observer) = &mut self.timeline else { return };
        let observer = observer.at(self.now.mono);
        match event {
            Event::Fault(change) => observer.fault(change),
            Event::Node(id, status) if *id < FIRST_CONTROLLER => {
                observer.status(*id, (*status != NodeStatus::Running).then(|| status.to_string()));
            }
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
            Event::Node(..)
            | Event::Command(_)
            | Event::Rule(_)
            | Event::CoordinatorLoaded(..)
            | Event::Message { .. } => {}
        }
    }
}
