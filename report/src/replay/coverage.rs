//! What part of the log a replay covered, and what it passed over.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;

use mootlog_metadata::kraft::Skipped;
use serde_json::{Value, json};

use super::folder::Folder;
use super::place::{Place, Time};
use super::text;

#[derive(Debug)]
pub(super) struct Coverage {
    folder: PathBuf,
    /// The last record that the starting snapshot stands for.
    pub(super) snapshot: Option<Place>,
    /// The first and last records that were replayed from the log.
    pub(super) replayed: Span,
    /// Those of them that a history shows.
    pub(super) shown: Span,
    pub(super) skipped: Skipped,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span(pub(super) Option<(Place, Place)>);

impl Span {
    pub(super) fn extend(&mut self, first: Place, last: Place) {
        self.0 = Some((self.0.map_or(first, |(first, _)| first), last));
    }
}

impl Coverage {
    pub(super) fn new(folder: &Folder) -> Self {
        Self {
            folder: folder.path.clone(),
            snapshot: None,
            replayed: Span::default(),
            shown: Span::default(),
            skipped: Skipped::default(),
            warnings: Vec::new(),
        }
    }

    /// The last record that the image reflects, or would but for an open transaction.
    pub(super) fn last(&self) -> Option<Place> {
        self.replayed.0.map(|(_, last)| last).or(self.snapshot)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.last().is_none()
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// Prints the warnings, after the summary if the main output had no place for that.
    pub(super) fn print_notes(&self, notes: &mut impl Write, with_summary: bool) -> io::Result<()> {
        let summary = with_summary.then(|| self.to_string());
        let warnings = self.warnings.iter().map(|warning| format!("warning: {warning}"));
        summary.into_iter().chain(warnings).try_for_each(|line| writeln!(notes, "{line}"))
    }

    pub(super) fn to_json(&self) -> Value {
        let place = |place: Place| json!({"offset": place.offset, "time": Time(place.time)});
        json!({
            "snapshot": self.snapshot.map(place),
            "first": self.replayed.0.map(|(first, _)| place(first)),
            "last": self.replayed.0.map(|(_, last)| place(last)),
            "skipped": BTreeMap::from_iter(self.skipped()),
            "warnings": self.warnings,
        })
    }

    fn skipped(&self) -> impl Iterator<Item = (String, u64)> {
        let control = (self.skipped.control > 0).then(|| ("control".into(), self.skipped.control));
        self.skipped.by_type.iter().map(|(kind, count)| (kind.to_string(), *count)).chain(control)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, last)) = self.0 else { return f.write_str("no records") };
        write!(f, "offsets {} to {} ({} to {})", first.offset, last.offset, Time(first.time), Time(last.time))
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Read {}", text::path(&self.folder))?;
        if let Some(last) = self.snapshot {
            writeln!(f, "Started from the snapshot of offsets 0 to {} ({})", last.offset, Time(last.time))?;
        }
        write!(f, "Replayed {}", self.replayed)?;
        let first = |span: Span| span.0.map(|(first, _)| first.offset);
        if first(self.shown) > first(self.replayed) {
            write!(f, "\nShowed {}", self.shown)?;
        }
        let skipped = text::joined(self.skipped().map(|(kind, count)| format!("{count} {kind}")), ", ");
        if !skipped.is_empty() {
            write!(f, "\nSkipped records: {skipped}")?;
        }
        Ok(())
    }
}
