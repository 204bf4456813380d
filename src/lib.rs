//! A Kafka cluster that fits in a test.
