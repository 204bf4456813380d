//! Kafka's record batches and partition log, over a disk that can be simulated.
