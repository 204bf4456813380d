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
pub(crate) use coordinators::share_losses;
use mootlog_base::PartitionId;
use mootlog_world::{Event, World};

use crate::ledger::{Fact, Ledger, MetadataChange, ReplicaChange};

/// Judges a run as it goes. Each method is called after the [`Ledger`] has taken what it is told of, and should
/// look only at what that touched.
pub trait Checker {
    /// The name under which it reports.
    fn name(&self) -> &'static str;

    /// The world has reported something. The step that did so has ended.
    fn event(&mut self, _ledger: &Ledger, _world: &World, _event: &Event) -> CheckResult {
        Ok(())
    }

    /// A batch of the metadata log has been committed.
    fn metadata(&mut self, _ledger: &Ledger, _change: &MetadataChange<'_>) -> CheckResult {
        Ok(())
    }

    /// A step has touched a replica.
    fn replica(&mut self, _ledger: &Ledger, _change: &ReplicaChange) -> CheckResult {
        Ok(())
    }

    /// A client has recorded something.
    fn fact(&mut self, _ledger: &Ledger, _client: &str, _fact: &Fact) -> CheckResult {
        Ok(())
    }

    /// What has yet to happen now that the faults have ended, in words. If it never does, the run fails.
    fn awaited(&self, _ledger: &Ledger) -> Option<String> {
        None
    }

    /// The faults have ended, the cluster has recovered, and every partition has been read in full.
    fn end(&mut self, _ledger: &Ledger) -> CheckResult {
        Ok(())
    }
}

/// Whether a checker's promise still holds.
pub type CheckResult = Result<(), Violation>;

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

/// What one checker found, under its name.
pub(crate) type NamedViolation = (&'static str, Violation);

/// Declares a struct of checkers, each from the module that its field is named after.
///
/// Most checkers ignore most of what happens. Fields let the compiler remove those empty calls, and boxes would not.
macro_rules! checker_set {
    ($(#[$doc:meta])* $checker_set:ident { $($module:ident: $checker:ident,)* }) => {
        $(#[$doc])*
        #[derive(Default)]
        pub(in crate::checkers) struct $checker_set {
            $($module: $module::$checker,)*
        }

        impl $checker_set {
            #[inline(always)]
            pub(in crate::checkers) fn ask(
                &mut self,
                ask: &mut impl FnMut(&mut dyn $crate::Checker) -> $crate::CheckResult,
            ) -> Result<(), $crate::checkers::NamedViolation> {
                $(ask(&mut self.$module).map_err(|found| ($crate::Checker::name(&self.$module), found))?;)*
                Ok(())
            }
        }
    };
}
use checker_set;

checker_set! {
    /// The promises of a partition.
    Partitions {
        // What clients can see.
        lost_write: LostWrite,
        duplicate: Duplicate,
        unseen: Unseen,
        aborted_read: AbortedRead,
        inconsistent_offsets: InconsistentOffsets,
        nonmonotonic_poll: NonmonotonicPoll,
        poll_skip: PollSkip,
        nonmonotonic_send: NonmonotonicSend,
        premature_ack: PrematureAck,
        latest_offset: LatestOffset,
        refused_producer: RefusedProducer,
        // What only an observer of all the nodes can.
        metadata_image: MetadataImages,
        partition_state: PartitionStates,
        leader_epoch: LeaderEpochs,
        epoch_order: EpochOrder,
        log_integrity: LogIntegrity,
        producer_state: ProducerStates,
        watermarks: Watermarks,
        stalled_watermark: StalledWatermark,
        committed_truncated: CommittedTruncated,
        isr_complete: IsrComplete,
        diverged_replicas: DivergedReplicas,
        early_deletion: EarlyDeletion,
        unjustified_loss: UnjustifiedLoss,
    }
}

/// The built-in checkers, and any that were added.
#[derive(Default)]
pub(crate) struct Checkers {
    partitions: Partitions,
    coordinators: coordinators::Coordinators,
    added: Vec<Box<dyn Checker>>,
    /// They know the model clients and the swarm's faults, and would misjudge real clients under a hunt's.
    pub(crate) is_off: bool,
}

impl Checkers {
    pub(crate) fn add(&mut self, checker: Box<dyn Checker>) {
        self.added.push(checker);
    }

    /// Tells them that an administrator has asked for unclean elections everywhere.
    pub(crate) fn allow_unclean_elections(&mut self) {
        self.partitions.unjustified_loss.allowed_everywhere = true;
    }

    /// Asks each in turn, up to the first that finds a violation.
    pub(crate) fn ask(
        &mut self,
        mut ask: impl FnMut(&mut dyn Checker) -> CheckResult,
    ) -> Result<(), NamedViolation> {
        if self.is_off {
            return Ok(());
        }
        self.partitions.ask(&mut ask)?;
        self.coordinators.ask(&mut ask)?;
        self.added.iter_mut().try_for_each(|it| ask(it.as_mut()).map_err(|found| (it.name(), found)))
    }
}

/// A value as evidence.
pub(crate) fn quoted(value: Option<&Bytes>) -> String {
    value.map_or("null".into(), |value| format!("\"{}\"", value[..value.len().min(40)].escape_ascii()))
}
