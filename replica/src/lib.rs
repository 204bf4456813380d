//! Kafka's ReplicaManager as a deterministic state machine.
