//! The story of one transactional id.

use std::collections::BTreeSet;

use mootlog_base::{NodeId, ProducerId};
use mootlog_coordinator::TransactionChange;
use mootlog_coordinator::transaction::{Outcome, Producer, Status};
use serde::Serialize;

use super::note::{Clock, Name, Note, NoteKind, name};
use super::story::{State, Story};
use super::words::duration;

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Transaction {
    committed: u64,
    pub(super) aborted: u64,
    /// The `client.id` that last used it.
    pub(super) client: Option<Name>,
    /// The brokers that have coordinated it.
    coordinators: BTreeSet<NodeId>,
    #[serde(flatten)]
    pub(super) story: Story,
    #[serde(skip)]
    state: Option<(Producer, Status)>,
    #[serde(skip)]
    opened_ms: i64,
    /// Why the coordinator is aborting the open transaction.
    #[serde(skip)]
    aborting: Option<&'static str>,
    /// The note of the last commit, and how many commits it stands for, if nothing else has happened since.
    #[serde(skip)]
    run: Option<(u64, u64)>,
}

impl Transaction {
    pub(super) fn producer(&self) -> Option<ProducerId> {
        self.state.map(|(producer, _)| producer.id)
    }

    pub(super) fn changed(&mut self, clock: &mut Clock, broker: NodeId, id: &str, change: TransactionChange) {
        let (producer, status, partition) = match change {
            TransactionChange::State { producer, status, first_partition } => {
                (producer, status, first_partition)
            }
            TransactionChange::TimedOut => return self.aborting = Some("its time has run out"),
            TransactionChange::Fenced => return self.aborting = Some("a producer has asked for its id anew"),
        };
        self.coordinators.insert(broker);
        let (id, before) = (name(id), self.state.replace((producer, status)));
        // One more partition changes nothing that is drawn, and a new coordinator tells again what is known.
        // Nor is a transaction news that had ended before the cluster started.
        if before == self.state || (before.is_none() && matches!(status, Status::Complete(_))) {
            return;
        }
        let open_for = duration(clock.now.ms - self.opened_ms);
        let was_open = before.is_some_and(|(_, it)| it == Status::Ongoing);
        let (note, state) = match status {
            Status::Empty => {
                self.run = None;
                let text = format!(
                    "Transactional id “{id}” is given to producer {} in epoch {}.",
                    producer.id, producer.epoch
                );
                (Some((NoteKind::Other, format!("producer epoch {}", producer.epoch), text)), ("", ""))
            }
            Status::Ongoing => {
                (self.opened_ms, self.aborting) = (clock.now.ms, None);
                let with = partition.map(|it| format!(", with {it}")).unwrap_or_default();
                (
                    Some((
                        NoteKind::Other,
                        "begins".into(),
                        format!("A transaction of “{id}” begins{with}."),
                    )),
                    ("open", "open"),
                )
            }
            Status::Prepare(Outcome::Commit) => (None, ("ending", "committing")),
            Status::Prepare(Outcome::Abort) => {
                (self.run, self.aborted) = (None, self.aborted + 1);
                let text = match (self.aborting.take(), was_open) {
                    (Some(why), _) => format!(
                        "The coordinator aborts the transaction of “{id}” after {open_for}, because {why}."
                    ),
                    (None, true) => {
                        format!("The producer aborts the transaction of “{id}” after {open_for}.")
                    }
                    (None, false) => format!(
                        "Transactional id “{id}” has an abort with no open transaction, which raises its epoch."
                    ),
                };
                (Some((NoteKind::Error, "aborted".into(), text)), ("ending", "aborting"))
            }
            Status::Complete(Outcome::Commit) => return self.commit(clock, id, &open_for),
            Status::Complete(Outcome::Abort) => (None, ("aborted", "aborted")),
        };
        let moment = match note {
            Some((kind, label, text)) => {
                self.story.tell(Note { nodes: vec![broker], ..clock.note(kind, &label, &text) })
            }
            None => clock.tick(),
        };
        self.story.enter(moment, State::phase(state.0, state.1));
    }

    /// Commits that follow each other, with no fault in between, are told as one.
    fn commit(&mut self, clock: &mut Clock, id: &str, open_for: &str) {
        self.committed += 1;
        let run = self.run.filter(|(at, _)| *at > clock.era && self.story.note_mut(*at).is_some());
        let Some((at, count)) = run.map(|(at, count)| (at, count + 1)) else {
            let text = format!("The transaction of “{id}” is committed after {open_for}.");
            let moment = self.story.tell(clock.note(NoteKind::Other, "committed", &text));
            self.story.enter(moment, State::phase("committed", "committed"));
            return self.run = Some((moment.at, 1));
        };
        self.run = Some((at, count));
        self.story.notes.truncate(self.story.notes.partition_point(|note| note.at <= at));
        self.story.bands.truncate(self.story.bands.partition_point(|band| band.from.at <= at));
        if let Some(note) = self.story.notes.last_mut() {
            (note.label, note.until) = (format!("{count} committed"), Some(clock.tick()));
            note.text = format!("{count} transactions of “{id}” are committed, one after the other.");
        }
        self.story
            .bands
            .last_mut()
            .into_iter()
            .for_each(|it| it.state = State::phase("committed", format!("{count} committed")));
    }
}
