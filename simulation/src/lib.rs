//! A deterministic simulator for a Kafka cluster: faults, checkers, shrinking and scenarios.
