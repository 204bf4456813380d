//! `mootlog replay`: a metadata log, Kafka's or ours, through the loader and the `ReplicaManager` of a broker.

mod bound;
mod broker;
mod cause;
mod chart;
mod coverage;
mod event;
mod feed;
mod folder;
mod history;
mod secret;
mod start;
mod state;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use mootlog_base::{NodeId, TopicPartition};

use bound::{Bound, Range};
use broker::BrokerView;
use feed::{Feed, View};
use folder::Folder;
use history::History;

use mootlog::page::PageFile;

const EXAMPLES: &str = "\
Examples:
  mootlog replay /var/lib/kafka/metadata
  mootlog replay /var/lib/kafka/metadata --partition orders-0 --since 2026-03-01T03:00 --until 2026-03-01T03:30
  mootlog replay /var/lib/kafka/metadata --broker 2 --since 1200 --json";

/// Replay a KRaft metadata log: the cluster's state, a partition's history, or what one broker did
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A __cluster_metadata-0 folder, its parent, or a mootlog --data-dir. It is only read
    dir: PathBuf,
    /// Print what this broker was told and did, record by record
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    broker: Option<i32>,
    /// Print this partition's history, with inferred causes; with --broker, only this partition
    #[arg(long, value_name = "TOPIC-P")]
    partition: Option<TopicPartition>,
    /// Start at this offset or time (UTC, unless it ends like +02:00). Alone, it prints every change
    #[arg(long, value_name = "WHEN")]
    since: Option<Bound>,
    /// Stop after this offset or time
    #[arg(long, value_name = "WHEN")]
    until: Option<Bound>,
    /// Print JSON: one object for the state, or one a line for a history
    #[arg(long)]
    json: bool,
    /// Also write a timeline page: of every partition, or of --partition
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    let outcome = replay(&args, &mut out);
    match out.flush().map_err(anyhow::Error::from).and(outcome) {
        // The reader has had enough, as `head` does.
        Err(error) if is_closed_pipe(&error) => Ok(ExitCode::SUCCESS),
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn replay(args: &Args, out: &mut impl Write) -> anyhow::Result<()> {
    let range = Range::new(args.since, args.until)?;
    let folder = Folder::find(&args.dir)?;
    if let Some(path) = &args.html {
        let files = folder.segments.iter().chain(&folder.snapshots).map(|file| &*file.path);
        let file = PageFile::beside(path, files.chain([&*folder.path, &*args.dir]))?;
        file.write(&chart::page(args, &folder, range)?)?;
    }
    let mut view = view(args, &mut *out);
    let mut feed = Feed::start(&folder, range, view.as_deref_mut())?;
    let fed = feed.run();
    let (image, coverage) = feed.finish()?;
    let subject_found = view.as_ref().map_or(Ok(()), |view| view.check_subject(&image));
    let shows_state = view.is_none();
    drop(view);

    // What came before a fault is printed before the fault is reported, unless nothing did.
    if fed.is_err() && coverage.is_empty() {
        return fed;
    }
    match (shows_state, args.json) {
        (true, true) => state::print_json(out, &image, &coverage)?,
        (true, false) => state::print(out, &image)?,
        (false, _) => {}
    }
    if !args.json {
        writeln!(out, "\n{coverage}")?;
    }
    out.flush()?;
    coverage.report(args.json);
    fed.and(subject_found)
}

/// What follows the log record by record. The final state needs nothing of the kind.
fn view<'a>(args: &Args, out: impl Write + 'a) -> Option<Box<dyn View + 'a>> {
    let partition = args.partition.clone();
    match args.broker {
        Some(id) => Some(Box::new(BrokerView::new(out, NodeId(id), partition, args.json))),
        None if partition.is_some() || args.since.is_some() => {
            Some(Box::new(History::new(out, partition, args.json)))
        }
        None => None,
    }
}
