//! A Kafka broker, and a world of them, as deterministic state machines.
