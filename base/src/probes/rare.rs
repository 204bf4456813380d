//! The legal but unusual paths.

super::sites! {
    /// A place where the code may do something that Kafka is allowed to do but seldom does.
    RarePath {
        /// A segment rolls before it is full.
        EarlySegmentRoll = "early-segment-roll",
        /// A fetch returns one batch although more would fit.
        ShortFetch = "short-fetch",
        /// A produce is refused, before its append, with an error that clients retry.
        RetriableProduceError = "retriable-produce-error",
        /// A broker is sent one metadata batch although more are committed.
        ShortMetadataFetch = "short-metadata-fetch",
        /// The controller takes a snapshot and drops its log before either is due.
        EarlyMetadataSnapshot = "early-metadata-snapshot",
        /// The controller spreads a change over several batches, inside a transaction.
        SplitMetadataChange = "split-metadata-change",
        /// A message between nodes arrives a second time, up to a second later.
        RepeatedMessage = "repeated-message",
        /// A new transactional id begins a few epochs before its last.
        LateEpochs = "late-epochs",
    }
}
