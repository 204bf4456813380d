//! `ReplicaManager` through its public interface.

mod idempotence;
mod replication;
mod rig;
