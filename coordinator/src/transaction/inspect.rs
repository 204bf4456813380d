//! DescribeTransactions and ListTransactions. Both show only what has committed.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState as Described};
use kafka_protocol::messages::list_transactions_response::TransactionState as Listed;
use kafka_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, ListTransactionsRequest,
    ListTransactionsResponse, TransactionalId,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::ErrorCode;
use mootlog_protocol::wire::{text, topic_name};

use super::state::{Status, Transaction, by_topic};
use super::{Phase, TransactionCoordinator};
use crate::host::Host;
use crate::pattern::Pattern;

/// States that Kafka passes through only in memory. They are valid filters that match nothing.
const UNSTORED_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

impl TransactionCoordinator {
    pub fn describe_transactions(
        &self,
        host: &dyn Host,
        request: &DescribeTransactionsRequest,
    ) -> DescribeTransactionsResponse {
        let states = request.transactional_ids.iter().map(|id| {
            self.describe(host, id)
                .unwrap_or_else(|error| Described::default().with_error_code(error.0))
                .with_transactional_id(id.clone())
        });
        DescribeTransactionsResponse::default().with_transaction_states(states.collect())
    }

    fn describe(&self, host: &dyn Host, id: &str) -> Result<Described, ErrorCode> {
        let entry = self.entries.get(&self.locate(host, id, Phase::Unconfirmed)?);
        let found = entry.and_then(|entry| Some((entry.committed.as_ref()?, &entry.markers)));
        let (transaction, markers) = found.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)?;
        let partitions = match transaction.status {
            Status::Prepare(_) => &markers.unmarked,
            Status::Empty | Status::Ongoing | Status::Complete(_) => &transaction.partitions,
        };
        let topics = by_topic(partitions).into_iter().map(|(topic, indexes)| {
            TopicData::default().with_topic(topic_name(topic)).with_partitions(indexes)
        });
        Ok(Described::default()
            .with_transaction_state(StrBytes::from_static_str(transaction.status.name()))
            .with_transaction_timeout_ms(transaction.timeout_ms())
            .with_transaction_start_time_ms(transaction.started.0)
            .with_producer_id(transaction.producer.id.0.into())
            .with_producer_epoch(transaction.producer.epoch.0)
            .with_topics(topics.collect()))
    }

    pub fn list_transactions(
        &self,
        host: &dyn Host,
        request: &ListTransactionsRequest,
    ) -> ListTransactionsResponse {
        self.list(host, request)
            .unwrap_or_else(|error| ListTransactionsResponse::default().with_error_code(error.0))
    }

    fn list(
        &self,
        host: &dyn Host,
        request: &ListTransactionsRequest,
    ) -> Result<ListTransactionsResponse, ErrorCode> {
        if self.shards.values().any(|shard| shard.phase == Phase::Unread) {
            return Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
        }
        let pattern = request.transactional_id_pattern.as_deref().filter(|pattern| !pattern.is_empty());
        let invalid = |_| ErrorCode::INVALID_REGULAR_EXPRESSION;
        let mut pattern = pattern.map(Pattern::new).transpose().map_err(invalid)?;
        let states: BTreeSet<&str> = request.state_filters.iter().map(StrBytes::as_str).collect();
        let producers: BTreeSet<i64> = request.producer_id_filters.iter().map(|id| id.0).collect();
        let older_than = u64::try_from(request.duration_filter).ok().map(Duration::from_millis);
        let wanted = |transaction: &&Transaction| {
            (states.is_empty() || states.contains(transaction.status.name()))
                && (producers.is_empty() || producers.contains(&transaction.producer.id.0))
                && older_than.is_none_or(|age| host.now().wall - transaction.started > age)
        };
        let mut listed = Vec::new();
        for (key, entry) in &self.entries {
            let Some(transaction) = entry.committed.as_ref().filter(wanted) else { continue };
            if pattern.as_mut().map_or(Ok(true), |pattern| pattern.matches(&key.id)).map_err(invalid)? {
                listed.push(
                    Listed::default()
                        .with_transactional_id(TransactionalId(text(&*key.id)))
                        .with_producer_id(transaction.producer.id.0.into())
                        .with_transaction_state(StrBytes::from_static_str(transaction.status.name())),
                );
            }
        }
        let known = Status::ALL.map(Status::name);
        let unknown = states.iter().filter(|name| !known.contains(name) && !UNSTORED_STATES.contains(name));
        Ok(ListTransactionsResponse::default()
            .with_unknown_state_filters(unknown.map(|name| text(*name)).collect())
            .with_transaction_states(listed))
    }
}
