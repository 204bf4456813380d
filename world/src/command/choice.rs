//! What every search for failures goes by when it chooses faults: which requests matter most, and how much is fair.

use std::time::Duration;

use super::{Injection, RuleAction, Site};

impl Site {
    /// How many turns pass between two of a class. Writes and commits lead, since most bugs lose or double those.
    #[doc(hidden)]
    pub fn period(&self) -> usize {
        match self.api.as_str() {
            "Produce" | "OffsetCommit" | "TxnOffsetCommit" | "EndTxn" | "ShareAcknowledge" => 2,
            "Fetch" | "ShareFetch" | "AddOffsetsToTxn" | "AddPartitionsToTxn" => 3,
            "Metadata" | "LeaveGroup" => 6,
            "ApiVersions" => 12,
            _ => 4,
        }
    }
}

impl Injection {
    /// Whether a correct program must survive all of these in one run, if no outage lasts longer than `longest`.
    #[doc(hidden)]
    pub fn are_fair(injections: &[Self], longest: Duration) -> bool {
        // Producers expire after a day without a write, which no retry waits for. An absent reply is an outage too.
        let stands_alone =
            |it: &Self| matches!(it, Self::ExpireProducers | Self::Request(RuleAction::NoReply, _));
        injections.len() == 1
            || (!injections.iter().any(stands_alone)
                && injections.iter().copied().map(Self::outage).sum::<Duration>() <= longest)
    }

    /// How long a fault may keep a client from its work, beyond a fail-over.
    #[doc(hidden)]
    pub fn outage(self) -> Duration {
        use Injection::*;
        match self {
            Request(RuleAction::Delay(span) | RuleAction::Throttle(span), extent) => {
                span.max(extent.lasts.unwrap_or_default())
            }
            Request(_, extent) => extent.lasts.unwrap_or_default(),
            Kill(outage) | Stop(outage) | Pause(outage) => outage.lasts.unwrap_or_default(),
            Isolate(span) | Lag(span) | CutLink(span) | StaleLeader(span) => span.unwrap_or_default(),
            Revoke(span) | RotatePassword(span) | ServeCertificate(_, span) => span.unwrap_or_default(),
            AddMember(span) | PauseApp(span, _) => span,
            ExpireSession => Duration::ZERO,
            LoseNextReply | Disconnect | MoveLeader(_) | ElectLagging | KillAhead | KillController
            | RollingRestart | RollingUpgrade | StayDown | Rebalance | Evict | ExpireTransaction
            | Compact | ExpireProducers | KillApp(_) | DoubleApp | ElectUnclean | PowerCut
            | DeleteRecords | RecreateTopic | WipeAll | MoveBroker | ReplaceBroker | ReplaceAll => {
                Duration::ZERO
            }
        }
    }
}
