//! One finding, as data and as text.

use std::fmt;

use mootlog_base::{MonoTime, Offset, ProducerId, TopicId, TopicPartition};
use mootlog_protocol::ConnectionId;
use serde::{Deserialize, Serialize};

use super::{FindingKind, counted, plain};
use crate::Fault;

const PRINTED_RUNS: usize = 6;

/// One thing that went wrong for one client on one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its sort.
    pub kind: FindingKind,
    /// The client's `client.id`.
    pub client_id: String,
    /// The connection on which the client was first seen to do it.
    pub connection: ConnectionId,
    /// The client's producer id, if the finding is about an idempotent producer.
    pub producer_id: Option<ProducerId>,
    /// Where the records are, or were. For a whole group or transaction, the partition of its coordinator.
    pub partition: TopicPartition,
    /// The id of that partition's topic, which tells it from another that has had the same name.
    #[serde(default)]
    pub topic_id: TopicId,
    /// How many records. It is 0 for a finding that is about none.
    pub count: u64,
    /// The first and last offset of each run of them, for at most 64 runs. Records that were never stored have none.
    pub offsets: Vec<(Offset, Offset)>,
    /// When it happened, in microseconds since the cluster started.
    #[serde(rename = "at_us")]
    pub at: MonoTime,
    /// What the brokers saw.
    pub evidence: String,
    /// The faults that bore on it.
    pub faults: Vec<Fault>,
    /// What would have prevented it.
    pub prevention: String,
    /// Whether a correct program with the client's settings would have fared the same under those faults.
    ///
    /// One example is a duplicate after a lost reply without idempotence. Such a finding still counts.
    pub unavoidable: bool,
}

impl Finding {
    /// What happened to how many records, in a few words.
    pub fn headline(&self) -> String {
        let records = if self.count == 0 { "offsets".into() } else { counted(self.count, "record") };
        self.kind.headline().replace("{}", &records)
    }

    /// The partition, with the first few runs of offsets.
    pub fn place(&self) -> String {
        if self.offsets.is_empty() {
            return self.partition.to_string();
        }
        let runs = self.offsets.iter().take(PRINTED_RUNS).map(|(first, last)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        });
        let more = (self.offsets.len() > PRINTED_RUNS).then(|| "...".to_owned());
        let noun = if self.count == 1 { "offset" } else { "offsets" };
        format!("{}, {noun} {}", self.partition, runs.chain(more).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "client {:?}: {}", self.client_id, self.headline())?;
        write!(f, "  where     {}, at {}, connection {}", plain(&self.place()), self.at, self.connection)?;
        self.producer_id.iter().try_for_each(|id| write!(f, ", producer {id}"))?;
        writeln!(f, "\n  evidence  {}", plain(&self.evidence))?;
        if !self.faults.is_empty() {
            let faults = self.faults.iter().map(|it| format!("{} ({})", plain(&it.command), it.at));
            writeln!(f, "  cause     {}", faults.collect::<Vec<_>>().join(", "))?;
        }
        writeln!(f, "  prevent   {}", plain(&self.prevention))
    }
}
