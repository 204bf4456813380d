//! A Kafka cluster that fits in a test.

mod file_disk;

pub use file_disk::FileDisk;
