//! The table of the kinds of finding.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident $name:literal $headline:literal,)*) => {
        /// The sort of a [`Finding`](super::Finding). It displays as, and is read from, its name in JSON.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum FindingKind {
            $($(#[$doc])* #[serde(rename = $name)] $kind,)*
        }

        impl FindingKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            /// What happened, with `{}` where the number of records goes.
            pub(super) fn headline(self) -> &'static str {
                match self {
                    $(Self::$kind => $headline,)*
                }
            }
        }
    };
}

kinds! {
    /// Records were acknowledged, and the leader does not have them.
    Lost "lost" "{} acknowledged and then lost",
    /// A retry stored records a second time.
    Doubled "doubled" "{} doubled by a retry",
    /// A retry stored records after ones that were sent later.
    Reordered "reordered" "{} reordered by a retry",
    /// A group committed an offset past records that it had not fetched.
    Skipped "skipped" "{} committed past but never fetched",
    /// Records were fetched, and the leader does not have them.
    ReadTruncated "read-truncated" "{} read and then truncated",
    /// Records of an aborted transaction were fetched with `read_uncommitted`.
    ReadAborted "read-aborted" "{} read from an aborted transaction",
    /// A transaction was neither committed nor aborted by its producer.
    OpenTransaction "open-transaction" "{} in a transaction left open",
    /// Kafka takes these batches, but other clients cannot read them properly.
    Unreadable "unreadable" "{} that other clients cannot read properly",
    /// A transaction ended, and the leader has its records but not the marker that says how.
    LostMarker "lost-marker" "{} in a transaction whose marker was lost",
    /// An offset commit was acknowledged, and the coordinator does not have it.
    LostCommit "lost-commit" "{} committed and then lost",
    /// A batch was acknowledged but not stored, because its sequence numbers were those of other records.
    Deduplicated "deduplicated" "{} acknowledged but dropped as a duplicate",
    /// A write failed, and its records were never stored.
    GaveUp "gave-up" "{} refused and then given up",
    /// A client stopped fetching, producing or committing after a failure, although the cluster had healed.
    Stalled "stalled" "stalled after the cluster had healed",
    /// A client sends one request again and again, and that cannot succeed.
    NoProgress "no-progress" "repeats one request without progress",
    /// A member loses its place in its group again and again, with no fault to explain it.
    Evicted "evicted" "evicted from its group again and again",
    /// Records of an expected pipeline's input have no counterpart in its output.
    MissingOutput "missing-output" "{} never reached the output",
    /// An exactly-once pipeline's output has more records of a key than its input.
    RepeatedOutput "repeated-output" "{} too many in the output",
    /// The ACLs refused a request, and no fault had taken that right away.
    Denied "denied" "refused by the ACLs",
    /// A fault failed a client's request, and no later one like it succeeded. It counts only if the test failed.
    Unrecovered "unrecovered" "never got past a failed request",
    /// A share group gave records up at its delivery limit, and has no dead letters for them.
    Archived "archived" "{} archived without ever being accepted",
    /// A share group's member accepted records, that failed, and it left them unfinished or had let their lock expire.
    Unacknowledged "unacknowledged" "{} accepted, but the acknowledgement failed",
}

impl FindingKind {
    /// Whether it says that an expected pipeline's output is wrong.
    pub fn is_about_pipeline(self) -> bool {
        matches!(self, Self::MissingOutput | Self::RepeatedOutput)
    }

    /// Whether it is wrong by itself. The others only explain why a test has failed.
    pub fn is_proof(self) -> bool {
        self != Self::Unrecovered
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for FindingKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wanted = text.to_ascii_lowercase().replace('_', "-");
        Self::ALL.iter().copied().find(|kind| kind.name() == wanted).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|kind| kind.name()).collect();
            format!("{text:?} is not a kind of finding; the kinds are {}", names.join(", "))
        })
    }
}
