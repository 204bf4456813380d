//! `mootlog replay`: a metadata log, Kafka's or ours, through the loader and the `ReplicaManager` of a broker.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use mootlog_base::{NodeId, TopicPartition};
use mootlog_report::replay::{Bound, Range, Replay};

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
    let outcome = replay(args, &mut out);
    match out.flush().map_err(anyhow::Error::from).and(outcome) {
        // The reader has had enough, as `head` does.
        Err(error) if is_closed_pipe(&error) => Ok(ExitCode::SUCCESS),
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn replay(args: Args, out: &mut impl Write) -> anyhow::Result<()> {
    let Args { dir, broker, partition, since, until, json, html } = args;
    let (range, broker) = (Range::new(since, until)?, broker.map(NodeId));
    let replay = Replay { folder: mootlog::replay::find(&dir)?, range, broker, partition, json };
    html.map_or(Ok(()), |path| mootlog::replay::write_page(&replay, &dir, &path))?;
    replay.print(out, &mut io::stderr())
}
