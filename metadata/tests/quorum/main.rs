//! Controllers and brokers' clients, joined by a simulated network.

mod brokers;
mod failover;
mod files;
mod network;
mod random;
mod transactions;
