//! The promises that every run must keep, one to a file.

mod aborted_read;
mod committed_truncated;
mod coordinators;
mod diverged_replicas;
mod duplicate;
mod early_deletion;
mod epoch_order;
mod inconsistent_offsets;
mod isr_complete;
mod latest_offset;
mod leader_epoch;
mod log_integrity;
mod lost_write;
mod metadata_image;
mod nonmonotonic_poll;
mod nonmonotonic_send;
mod partition_state;
mod poll_skip;
mod premature_ack;
mod producer_state;
mod refused_producer;
mod stalled_watermark;
#[cfg(test)]
mod tests;
mod unjustified_loss;
mod unseen;
mod watermarks;

use bytes::Bytes;
use mootlog_base::PartitionId;
use mootlog_broker::{Event, World};

use crate::{Fact, Ledger, MetadataChange, ReplicaChange};

/// Judges a run as it goes. Each method is called after the [`Ledger`] has taken what it is told of, and should
/// look only at what that touched.
pub trait Checker {
    /// The name under which it reports.
    fn name(&self) -> &'static str;

    /// The world has reported something. It stands at the end of the step that did so.
    fn event(&mut self, _ledger: &Ledger, _world: &World, _event: &Event) -> Verdict {
        Ok(())
    }

    /// A batch of the metadata log has been committed.
    fn metadata(&mut self, _ledger: &Ledger, _change: &MetadataChange<'_>) -> Verdict {
        Ok(())
    }

    /// A step has touched a replica.
    fn replica(&mut self, _ledger: &Ledger, _change: &ReplicaChange) -> Verdict {
        Ok(())
    }

    /// A client has recorded something.
    fn fact(&mut self, _ledger: &Ledger, _client: &str, _fact: &Fact) -> Verdict {
        Ok(())
    }

    /// What has yet to happen now that the faults have ended, in words. If it never does, the run fails.
    fn awaited(&self, _ledger: &Ledger) -> Option<String> {
        None
    }

    /// The faults have ended, the cluster has recovered, and every partition has been read in full.
    fn end(&mut self, _ledger: &Ledger) -> Verdict {
        Ok(())
    }
}

/// Whether a checker's promise still holds.
pub type Verdict = Result<(), Violation>;

/// What a checker saw.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub(crate) partition: Option<PartitionId>,
    pub(crate) evidence: String,
}

impl Violation {
    /// A sentence that says what is wrong.
    pub fn new(evidence: impl Into<String>) -> Self {
        Self { partition: None, evidence: evidence.into() }
    }

    /// A sentence that says what is wrong in one partition.
    pub fn of(partition: PartitionId, evidence: impl Into<String>) -> Self {
        Self { partition: Some(partition), evidence: evidence.into() }
    }
}

/// Fails with a sentence about a partition unless a condition holds.
macro_rules! require {
    ($holds:expr, $partition:expr, $($evidence:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::Violation::of($partition, format!($($evidence)+)));
        }
    };
}
use require;

/// The built-in checkers. When several fail on one event, the first is reported.
pub(crate) fn all() -> Vec<Box<dyn Checker>> {
    let partitions: Vec<Box<dyn Checker>> = vec![
        // What clients can see.
        Box::new(lost_write::LostWrite::default()),
        Box::new(duplicate::Duplicate::default()),
        Box::new(unseen::Unseen::default()),
        Box::new(aborted_read::AbortedRead::default()),
        Box::new(inconsistent_offsets::InconsistentOffsets),
        Box::new(nonmonotonic_poll::NonmonotonicPoll),
        Box::new(poll_skip::PollSkip),
        Box::new(nonmonotonic_send::NonmonotonicSend::default()),
        Box::new(premature_ack::PrematureAck),
        Box::new(latest_offset::LatestOffset),
        Box::new(refused_producer::RefusedProducer),
        // What only an observer of all the nodes can.
        Box::new(metadata_image::MetadataImages::default()),
        Box::new(partition_state::PartitionStates),
        Box::new(leader_epoch::LeaderEpochs),
        Box::new(epoch_order::EpochOrder),
        Box::new(log_integrity::LogIntegrity),
        Box::new(producer_state::ProducerStates),
        Box::new(watermarks::Watermarks),
        Box::new(stalled_watermark::StalledWatermark::default()),
        Box::new(committed_truncated::CommittedTruncated),
        Box::new(isr_complete::IsrComplete),
        Box::new(diverged_replicas::DivergedReplicas),
        Box::new(early_deletion::EarlyDeletion),
        Box::new(unjustified_loss::UnjustifiedLoss::default()),
    ];
    partitions.into_iter().chain(coordinators::all()).collect()
}

/// A value as evidence.
pub(crate) fn quoted(value: Option<&Bytes>) -> String {
    value.map_or("null".into(), |value| format!("\"{}\"", value[..value.len().min(40)].escape_ascii()))
}
