//! A metadata log, Kafka's or mootlog's, told as the cluster's state, a partition's history or what one broker did.
//!
//! The records go through the loader and the `ReplicaManager` that a broker uses. The caller lists the files and
//! says how to open them.

mod access;
mod broker;
mod cause;
mod chart;
mod coverage;
mod event;
mod feed;
mod filter;
mod folder;
mod history;
mod place;
mod read_ahead;
mod secret;
mod start;
mod state;
mod text;

use std::io::{self, Write};
use std::path::Path;

use mootlog_base::{NodeId, TopicPartition};

use broker::BrokerView;
use chart::Chart;
use feed::{Feed, View};
pub use folder::{Entry, Folder, Open, no_log};
use history::History;
pub use place::{Bound, Range};

use crate::timeline::{Picture, Timeline};

/// A log, and what is to be told of it. With no broker, partition or start, that is the cluster's last state.
#[derive(Debug)]
pub struct Replay {
    /// The log.
    pub folder: Folder,
    /// The part of it to tell. A start asks for every change from there on.
    pub range: Range,
    /// Tell what this broker was told and did.
    pub broker: Option<NodeId>,
    /// Tell only of this partition.
    pub partition: Option<TopicPartition>,
    /// Print JSON in place of text.
    pub json: bool,
}

impl Replay {
    /// Prints the account on `out`, and warnings on `notes`.
    ///
    /// If the log is damaged, what came before the damage is printed before the error is returned.
    pub fn print(&self, out: &mut impl Write, notes: &mut impl Write) -> anyhow::Result<()> {
        let mut view = self.view(&mut *out);
        let mut feed = Feed::start(&self.folder, self.range, view.as_deref_mut())?;
        let fed = feed.run();
        let (image, coverage) = feed.finish()?;
        let subject_found = view.as_ref().map_or(Ok(()), |view| view.check_subject(&image));
        let shows_state = view.is_none();
        drop(view);

        if fed.is_err() && coverage.is_empty() {
            return fed;
        }
        match (shows_state, self.json) {
            (true, true) => state::print_json(out, &image, &coverage)?,
            (true, false) => state::print(out, &image)?,
            (false, _) => {}
        }
        if !self.json {
            writeln!(out, "\n{coverage}")?;
        }
        out.flush()?;
        // If the notes cannot be written, there is nowhere to say so.
        _ = coverage.print_notes(notes, self.json);
        fed.and(subject_found)
    }

    /// The partitions' history as a timeline, with a title for the log in `dir`.
    ///
    /// It reads the log by itself, so that it is the same whatever else was asked for.
    pub fn timeline(&self, dir: &Path) -> anyhow::Result<(String, Picture)> {
        let mut timeline = Timeline::default();
        let mut view = History::new(io::sink(), self.partition.clone(), false).on(Chart(&mut timeline));
        let mut feed = Feed::start(&self.folder, self.range, Some(&mut view))?;
        let fault = feed.run().err().map(|_| ", up to a fault in it").unwrap_or_default();
        let (image, _) = feed.finish()?;
        let count = if self.partition.is_some() { 1 } else { image.partition_count() };
        Ok((format!("the metadata log in {}{fault}", text::path(dir)), timeline.into_picture(count)))
    }

    /// What follows the log record by record. The last state needs no view.
    fn view<'a>(&self, out: impl Write + 'a) -> Option<Box<dyn View + 'a>> {
        let partition = self.partition.clone();
        match self.broker {
            Some(id) => Some(Box::new(BrokerView::new(out, id, partition, self.json))),
            None if partition.is_some() || self.range.since.is_some() => {
                Some(Box::new(History::new(out, partition, self.json)))
            }
            None => None,
        }
    }
}
