//! The coverage marks, grouped by the crate that reaches them.

super::sites! {
    /// A branch that is seldom taken. One that no simulation reaches shows a gap in the fault model.
    Mark {
        // Storage.
        SegmentRolled = "segment rolled",
        BatchRecompressed = "batch rebuilt in the topic's codec",
        DuplicateBatch = "retried batch recognised",
        OutOfOrderSequence = "batch refused for its sequence",
        UnknownProducerAccepted = "unknown producer accepted in mid-sequence",
        ProducerExpired = "idle producer forgotten",
        TornTailCut = "recovery cut a torn tail",
        TruncatedIntoSealedSegment = "truncation reached a sealed segment",
        SegmentExpired = "retention removed a segment",
        LogCompacted = "log compacted",
        StrayLogFound = "stray log found on loading",

        // The metadata loader.
        SnapshotLoaded = "broker caught up from a metadata snapshot",
        MetadataTransactionWithheld = "loader withheld an open metadata transaction",
        MetadataTransactionAborted = "loader discarded an aborted metadata transaction",

        // The controller.
        UncleanElection = "unclean election",
        LastKnownLeaderElected = "last known leader elected",
        EligibleReplicaElected = "leader elected from the eligible leader replicas",
        PartitionLeftLeaderless = "partition left without a leader",
        LeaderRebalanced = "leadership returned to the preferred replica unasked",
        ReassignmentCompleted = "reassignment completed",
        ReassignmentCancelled = "reassignment cancelled",
        StaleIsrProposalRefused = "ISR proposal refused for its epochs",
        IneligibleReplicaRefused = "ISR proposal refused for an ineligible replica",
        IsrChangeReplacedLeader = "ISR change completed a reassignment away from its leader",
        SessionExpired = "broker fenced for silence",
        DuplicateRegistrationRefused = "registration refused while the old session lasts",
        CleanRestart = "broker registered after a clean stop",
        UncleanRestart = "broker registered after an unclean stop",
        ControlledShutdownDrained = "broker stopped after handing over its partitions",
        MetadataChangeSplit = "metadata change spread over several batches",
        InheritedTransactionAborted = "new controller aborted an open metadata transaction",

        // The controller quorum.
        ControllerResigned = "active controller lost the leadership",
        MetadataLogTruncated = "controller dropped uncommitted metadata batches",
        MetadataSnapshotTaken = "controller replaced its log with a snapshot",
        MetadataSnapshotInstalled = "controller caught up from a metadata snapshot",
        ControllerCallResent = "broker sent a request to the controller again",
        AbandonedConnectionRefused = "controller refused a request from an abandoned connection",

        // Replicas.
        StalePartitionEpochSkipped = "stale partition epoch skipped",
        PendingIsrKept = "pending ISR change survived its predecessor's record",
        HighWatermarkHeldBelowMinIsr = "high watermark held below the minimum ISR",
        IsrExpansionProposed = "ISR expansion proposed",
        IsrShrinkProposed = "ISR shrink proposed",
        IsrReplyOvertookMetadata = "AlterPartition reply overtook the metadata log",
        IsrProposalWithdrawn = "ISR proposal refused and withdrawn",
        IsrProposalLeftToMetadata = "ISR proposal left for the metadata log to settle",
        IsrProposalResent = "ISR proposal sent again",
        LateMarkerRefused = "marker meant for an earlier leader refused",
        ImplicitAddRetried = "leader asked a busy transaction coordinator again",
        VerificationFailed = "transactional write was not verified",
        LateFetchRefused = "late follower fetch refused",
        OutdatedFetchReplyIgnored = "outdated fetch reply ignored",
        FollowerFenced = "follower fenced by a newer leader epoch",
        FollowerTruncated = "follower truncated",
        TruncatedPastUnknownEpoch = "follower truncated past an epoch that it never saw",
        FollowerStartedOver = "follower started over at the leader's log start",
        LatestOffsetWithheld = "new leader withheld the latest offset",

        // The group coordinator.
        GroupsLoaded = "group coordinator loaded stored groups",
        PendingOffsetsLoaded = "group coordinator loaded offsets of an open transaction",
        RevocationOutlivedCoordinator = "group coordinator loaded a member that is revoking",
        GroupWriteRefused = "group coordinator could not append",
        GroupWriteUnconfirmed = "group coordinator's write did not commit in time",
        GroupWriteAbandoned = "group coordinator resigned with a write uncommitted",
        GroupSessionExpired = "group member's session ran out",
        MemberMissedRebalance = "group member did not rejoin, sync or revoke in time",
        JoinAnsweredAgain = "classic member rejoined without a rebalance",
        AssignmentOvertaken = "classic rebalance began before the last assignment committed",
        StaticMemberReplaced = "static member replaced",
        MemberAwaitedPartitions = "consumer waited for another to give up a partition",
        PreviousMemberEpochForgiven = "consumer's previous epoch accepted after a lost reply",
        GroupUpgraded = "live classic group became a consumer group",
        GroupDowngraded = "live consumer group became a classic group",
        StaleCommitRefused = "offset commit of a stale member refused",
        UnstableOffsetWithheld = "offset withheld while a transaction has one pending",
        TransactionalOffsetsAborted = "offsets dropped with their transaction",
        OffsetsExpired = "committed offsets expired",
        OffsetsOfDeletedTopicRemoved = "offsets removed with their topic",

        // The transaction coordinator.
        TransactionsLoaded = "transaction coordinator loaded stored transactions",
        PreparedTransactionResumed = "new coordinator resumed a decided transaction",
        TransactionStepInterrupted = "transaction coordinator resigned with a caller waiting",
        TransactionStepStalled = "transaction state record failed to commit",
        TransactionFenced = "new producer instance aborted an open transaction",
        TransactionTimedOut = "transaction timed out",
        MarkerRetried = "transaction marker had to be sent again",
    }
}
