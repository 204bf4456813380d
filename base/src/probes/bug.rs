//! The catalogue of planted bugs.

super::sites! {
    /// A mistake that the simulator must be able to find. Most were once Kafka's own.
    ///
    /// Each is one line beside the guard that it disables, and does nothing without the `planted-bugs` feature.
    Bug {
        /// An update that keeps the leader epoch is treated as a new one.
        Kafka13790 = "kafka-13790",
        /// A follower truncates to the leader's end offset for an epoch that it does not have.
        Kafka6361 = "kafka-6361",
        /// A new leader caches its epoch only on its first write.
        Kafka7415 = "kafka-7415",
        /// A follower keeps its fetcher across an epoch bump when the leader's id is the same.
        Kafka7164 = "kafka-7164",
        /// A follower joins the ISR on reaching a new leader's stale high watermark.
        Kafka7128 = "kafka-7128",
        /// The leader counts a diverging fetch as progress.
        Kafka13141 = "kafka-13141",
        /// A follower adopts the high watermark of a diverging reply before it truncates.
        Kafka14704 = "kafka-14704",
        /// A new leader reports its stale high watermark as the latest offset.
        Kafka2334 = "kafka-2334",
        /// The high watermark stays behind when a follower wipes its log.
        Kafka9491 = "kafka-9491",
        /// The high watermark is not recomputed when a shrink is confirmed.
        Kafka13091 = "kafka-13091",
        /// The high watermark waits for a replica that is caught up but cannot join the ISR.
        Kafka15021 = "kafka-15021",
        /// A fenced or stopping broker is let into the ISR.
        Kafka13916 = "kafka-13916",
        /// A delayed AlterPartition admits a broker that has restarted since.
        Kafka14617 = "kafka-14617",
        /// Stray logs are cleared only after the replicas have started.
        Kafka14616 = "kafka-14616",
        /// A reply to a fetch from an earlier leader epoch is acted on.
        Kafka18991 = "kafka-18991",
        /// The checksums inside a compressed message of format 0 or 1 are skipped when it must be rebuilt.
        Kafka8722 = "kafka-8722",
        /// An unknown producer must start at sequence 0.
        RefuseUnknownProducer = "refuse-unknown-producer",
        /// The metadata loader publishes and resumes inside a transaction.
        ResumeInsideTransaction = "resume-inside-transaction",
        /// The loader moves its position past a batch before applying the batch's last record.
        ResumeBeforeBatchEnd = "resume-before-batch-end",
        /// An acks=all write is answered before it is replicated.
        AckBeforeReplication = "ack-before-replication",
        /// A new follower truncates to its high watermark, not by epoch.
        TruncateToHighWatermark = "truncate-to-high-watermark",
        /// An older partition epoch is applied.
        AcceptStalePartitionEpoch = "accept-stale-partition-epoch",
        /// Producer state is not rebuilt after a restart.
        ForgetProducersOnRestart = "forget-producers-on-restart",
        /// A re-created topic inherits the old topic's log.
        KeepRecreatedTopicLog = "keep-recreated-topic-log",

        /// A partition takes a write from an older producer epoch.
        AcceptOlderProducerEpoch = "accept-older-producer-epoch",
        /// An acks=all write is taken while the ISR is below its minimum.
        AcceptBelowMinIsr = "accept-below-min-isr",
        /// The controller accepts an ISR proposal with a stale partition epoch.
        AcceptStaleProposal = "accept-stale-proposal",
        /// A follower that fetches counts as caught up, however far behind it is.
        EveryFetchCatchesUp = "every-fetch-catches-up",

        // Kafka's own rules, where they seem unsafe. `docs/kafka-rules.md` says what each leads to.
        /// Compaction may remove the first batch of a leader epoch.
        CompactedEpochStart = "compacted-epoch-start",
        /// A follower whose log starts before its leader's may join the ISR.
        EarlyLogStart = "early-log-start",
        /// A pending ISR change is forgotten when the record of the state before it arrives.
        ForgottenIsrChange = "forgotten-isr-change",
        /// A leader that missed a leader epoch keeps its followers' offsets.
        MissedLeaderEpoch = "missed-leader-epoch",
        /// An aborted metadata transaction is applied if another record follows it in the same delivery.
        AbortedMetadata = "aborted-metadata",
        /// A marker that was sent to a partition's earlier leader epoch is written.
        LateMarker = "late-marker",
        /// A new transaction coordinator acts on its whole log at once.
        UncommittedDecision = "uncommitted-decision",
        /// A transaction's step that is slow to commit is forgotten, though it may commit.
        ForgottenStep = "forgotten-step",

        // The group coordinator.
        /// An offset commit is answered before its record is replicated.
        AckOffsetsBeforeReplication = "ack-offsets-before-replication",
        /// A member that was removed, or whose generation is over, may still commit offsets.
        StaleGenerationCommits = "stale-generation-commits",
        /// A consumer group hands a partition over before its old owner has given it up.
        AssignBeforeRevoked = "assign-before-revoked",
        /// The offsets of an aborted transaction are applied.
        ApplyAbortedOffsets = "apply-aborted-offsets",
        /// A fetch that demands stable offsets is given the old one while a transaction has a new one pending.
        FetchUnstableOffsets = "fetch-unstable-offsets",

        // The transaction coordinator.
        /// A transaction's end is answered, and its markers sent, before its decision has committed.
        MarkersBeforePrepareCommits = "markers-before-prepare-commits",
        /// A new transaction coordinator does not finish the transactions that it finds decided.
        ForgetPreparedTransaction = "forget-prepared-transaction",
        /// A leader takes a transaction's first write without asking the coordinator.
        SkipVerification = "skip-verification",

        // A share partition's leader.
        /// An acknowledgement is answered before its outcome is stored.
        AckShareBeforeStored = "ack-share-before-stored",
        /// When one lock of a partition expires, the younger ones expire with it.
        ExpireLocksTogether = "expire-locks-together",
        /// The stored start offset is past every record that was delivered, finished or not.
        StoreEndAsShareStart = "store-end-as-share-start",
    }
}
