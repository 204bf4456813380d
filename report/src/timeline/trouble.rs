//! What a client did after one error, up to the request that shows that it has got over it.

use mootlog_base::{NodeId, PartitionId};

use super::story::Story;
use crate::verdict::evidence::{Exchange, Reply};

/// How many different things that a client did after an error are told.
const MAX_STEPS: usize = 6;

/// An error that the client has yet to get over.
#[derive(Clone, Debug)]
pub(super) struct Trouble {
    /// The `at` of its note.
    pub(super) note: u64,
    /// None for a connection that was closed between two requests.
    pub(super) api: Option<&'static str>,
    pub(super) reply: Reply,
    pub(super) broker: NodeId,
    pub(super) partition: Option<PartitionId>,
    pub(super) began_ms: i64,
    pub(super) last_ms: i64,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Request(&'static str, Reply),
    Leaves,
}

impl Trouble {
    /// Whether this request shows that the client has got over it.
    pub(super) fn is_ended_by(&self, exchange: &Exchange, failure: Option<Reply>) -> bool {
        match self.partition {
            _ if self.api.is_some_and(|api| api != exchange.api) => false,
            Some(id) => {
                let is_served =
                    exchange.parts.iter().any(|part| part.partition == id && part.reply == Reply::Ok);
                is_served
                    || (exchange.reply == Reply::Ok && exchange.reads.iter().any(|(read, _)| *read == id))
            }
            None => failure.is_none(),
        }
    }

    pub(super) fn take_step(&mut self, story: &mut Story, step: Step) {
        if self.steps.len() < MAX_STEPS && !self.steps.contains(&step) {
            self.steps.push(step);
            story.note_mut(self.note).into_iter().for_each(|note| note.reaction = self.so_far());
        }
    }

    pub(super) fn end(&self, story: &mut Story, outcome: &str) {
        if let Some(note) = story.note_mut(self.note) {
            (note.reaction, note.is_open) =
                (format!("{}{outcome}", self.steps_in_words()).trim_end().into(), false);
        }
    }

    /// The reaction, if nothing more comes.
    pub(super) fn so_far(&self) -> String {
        let of_partition = if self.partition.is_some() { " for that partition" } else { "" };
        match self.api {
            _ if self.steps.is_empty() => "It sends nothing more.".into(),
            Some(api) => format!("{}No later {api}{of_partition} succeeds.", self.steps_in_words()),
            None => format!("{}No later request succeeds.", self.steps_in_words()),
        }
    }

    fn steps_in_words(&self) -> String {
        let words = self.steps.iter().map(|step| match step {
            Step::Request(api, Reply::Ok) => (*api).into(),
            Step::Request(api, Reply::Error(code)) => format!("{api} ({code})"),
            Step::Request(api, Reply::None | Reply::Reset { .. }) => format!("{api} (no reply)"),
            Step::Leaves => "closes its connections".into(),
        });
        match Vec::from_iter(words).join(", ") {
            words if words.is_empty() => words,
            words => format!("Next: {words}. "),
        }
    }
}
