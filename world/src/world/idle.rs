//! Closing the connections that have had no traffic for `connections.max.idle.ms`.

use std::time::Duration;

use mootlog_base::MonoTime;
use mootlog_protocol::settings::{Settings, keys};

use super::{Output, World};

#[derive(Debug)]
pub(super) struct IdleCheck {
    limit: Option<Duration>,
    /// Whether the time that commands add counts as idle. By default it does not, since clients live in real time
    /// and would otherwise lose their connections whenever a test moves the clock to expire something else.
    counts_added_time: bool,
    /// When to look at the connections again, on the clock of [`World::idle_clock`].
    next: Option<MonoTime>,
}

impl IdleCheck {
    pub(super) fn new(settings: &Settings) -> Self {
        let counts_added_time = settings.given().any(|(name, _)| name == keys::CONNECTIONS_MAX_IDLE.name());
        Self { limit: settings.get(keys::CONNECTIONS_MAX_IDLE), counts_added_time, next: None }
    }

    pub(super) fn opened(&mut self, now: MonoTime) {
        self.next = self.next.or(self.limit.map(|limit| now + limit));
    }
}

impl World {
    /// The clock by which a connection's traffic is timed.
    pub(super) fn idle_clock(&self) -> MonoTime {
        self.reading.mono + if self.idle.counts_added_time { self.ahead } else { Duration::ZERO }
    }

    /// When the next check is due, on the driver's clock.
    pub(super) fn next_idle_check(&self) -> Option<MonoTime> {
        self.idle.next.map(|next| self.reading.mono + (next - self.idle_clock()))
    }

    /// Closes the idle connections if a check is due, and says whether there were any.
    ///
    /// As in Kafka, a connection that waits for a reply is idle too.
    pub(super) fn close_idle_connections(&mut self) -> bool {
        let now = self.idle_clock();
        let (Some(limit), Some(_)) = (self.idle.limit, self.idle.next.filter(|next| *next <= now)) else {
            return false;
        };
        let idle = self.connections.iter().filter(|(_, connection)| {
            now - connection.last_traffic >= limit && self.machines[connection.broker].is_awake()
        });
        let idle: Vec<_> = idle.map(|(id, connection)| (*id, connection.broker)).collect();
        for &(id, broker) in &idle {
            tracing::info!(%broker, "closing connection {id}, which has been idle for {limit:?}");
            self.forget(id);
            self.outputs.push_back(Output::Close(id));
        }
        // A check looks at every connection, so checks are spaced out however many expire one after another.
        let soonest = now + (limit / 100).max(Duration::from_millis(1));
        let oldest = self.connections.values().map(|connection| connection.last_traffic).min();
        self.idle.next = oldest.map(|oldest| soonest.max(oldest + limit));
        !idle.is_empty()
    }
}
