//! Where our defaults differ from Kafka's: those that cost a test time or memory, or need more brokers.

use mootlog_metadata::Configs;

use super::{Settings, keys};

/// Our defaults, given the number of brokers and what the user has set.
pub(super) fn ours(settings: &Settings) -> Configs {
    let given = |name: &str| settings.given.get(name).and_then(|value| value.parse::<usize>().ok());
    let copies = |wanted: usize| wanted.min(settings.brokers.max(1));
    let limit = |millis: usize| millis.min(i32::MAX as usize);

    // Two of our defaults must exceed another setting. They grow with it, so that any value which Kafka accepts
    // for that setting is valid here too.
    let heartbeat = given(keys::BROKER_HEARTBEAT_INTERVAL.name()).unwrap_or(250);
    let fetch_wait = given(keys::REPLICA_FETCH_WAIT_MAX.name()).unwrap_or(500);
    [
        (keys::BROKER_HEARTBEAT_INTERVAL.name(), 250),
        (keys::BROKER_SESSION_TIMEOUT.name(), limit(heartbeat.saturating_mul(4).max(1000))),
        (keys::METADATA_BYTES_BETWEEN_SNAPSHOTS.name(), 256 << 10),
        (keys::MAX_CONNECTIONS.name(), 100_000),
        (keys::REPLICA_FETCH_BACKOFF.name(), 100),
        (keys::REPLICA_SOCKET_TIMEOUT.name(), limit(fetch_wait.saturating_add(1500))),
        (keys::GROUP_INITIAL_REBALANCE_DELAY.name(), 0),
        (keys::OFFSETS_TOPIC_PARTITIONS.name(), 3),
        (keys::OFFSETS_TOPIC_REPLICATION_FACTOR.name(), copies(3)),
        (keys::SHARE_TOPIC_PARTITIONS.name(), 3),
        (keys::SHARE_TOPIC_REPLICATION_FACTOR.name(), copies(3)),
        (keys::SHARE_TOPIC_MIN_ISR.name(), copies(2)),
        (keys::TRANSACTION_TOPIC_PARTITIONS.name(), 3),
        (keys::TRANSACTION_TOPIC_REPLICATION_FACTOR.name(), copies(3)),
        (keys::TRANSACTION_TOPIC_MIN_ISR.name(), copies(2)),
    ]
    .into_iter()
    .map(|(name, value)| (name.to_owned(), value.to_string()))
    .collect()
}
