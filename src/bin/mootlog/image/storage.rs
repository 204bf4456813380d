//! The stand-in for `kafka-storage`, which start scripts call before the broker.

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use mootlog_base::Rng;

/// Prepare a broker's storage
#[derive(Debug, clap::Subcommand)]
pub(super) enum KafkaStorage {
    /// Print a new cluster id
    RandomUuid,
    /// Do nothing, since mootlog formats its folder when it starts
    Format(Format),
}

/// Any other flag, such as `--add-scram`, would have an effect in Kafka, and is refused.
#[derive(Debug, clap::Args)]
pub(super) struct Format {
    #[arg(long, short = 't', allow_hyphen_values = true)]
    cluster_id: Option<String>,
    #[arg(long, short)]
    config: Option<PathBuf>,
    #[arg(long, short = 'g')]
    ignore_formatted: bool,
    #[arg(long, short)]
    standalone: bool,
}

impl KafkaStorage {
    pub(super) fn run(&self) -> String {
        match self {
            Self::RandomUuid => {
                format!("{}\n", Rng::new(RandomState::new().hash_one(0), "cluster id").uuid())
            }
            Self::Format(_) => {
                "mootlog formats its folder when it starts, with the id in CLUSTER_ID.\n".into()
            }
        }
    }
}
