//! The faults that strike a group or a transaction at its coordinator.

use mootlog_base::{ApiError, NodeId, TopicName};
use mootlog_broker::Broker;
use mootlog_coordinator::partition_for;
use mootlog_coordinator::transaction::Producer;
use mootlog_protocol::rule::Aftermath;

use super::World;
use crate::CommandError;

impl World {
    pub(super) fn rebalance(&mut self, group: &str) -> Result<(), CommandError> {
        self.at_group(group, |broker| broker.rebalance(group))
    }

    pub(super) fn evict(&mut self, group: &str, client: Option<&str>) -> Result<(), CommandError> {
        let members = self.group_summary(group)?.members.into_iter();
        let ids =
            Vec::from_iter(members.filter(|it| client.is_none_or(|id| it.client_id == id)).map(|it| it.id));
        if let Some(client) = client.filter(|_| ids.is_empty()) {
            return Err(CommandError::Unknown(format!(
                "group {group:?} has no member with client.id {client:?}"
            )));
        }
        self.at_group(group, |broker| broker.evict(group, &ids))
    }

    pub(super) fn expire_transaction(&mut self, id: &str) -> Result<(), CommandError> {
        self.at_transaction(id, |broker| broker.expire_transaction(id))
    }

    /// Makes an injected error true, as far as its coordinator is up and has anything to change.
    pub(super) fn bring_about(&mut self, aftermath: Aftermath) {
        let outcome = match aftermath {
            Aftermath::Evicted { group, member } => {
                self.at_group(&group, |broker| broker.evict(&group, &[member.to_string()]))
            }
            Aftermath::Rebalancing { group } => self.rebalance(&group),
            Aftermath::Fenced { transactional_id, producer: (id, epoch) } => self
                .at_transaction(&transactional_id, |it| {
                    it.fence_producer(&transactional_id, Producer { id, epoch })
                }),
        };
        if let Err(error) = outcome {
            tracing::info!("a rule's error changed nothing: {error}");
        }
    }

    pub(super) fn at_group<T>(
        &mut self,
        group: &str,
        act: impl FnOnce(&mut Broker) -> Result<T, ApiError>,
    ) -> Result<T, CommandError> {
        self.group_summary(group)?;
        self.at_coordinator(self.coordinator_of(group)?, &format!("group {group:?}"), act)
    }

    fn at_transaction(
        &mut self,
        id: &str,
        act: impl FnOnce(&mut Broker) -> Result<(), ApiError>,
    ) -> Result<(), CommandError> {
        let subject = format!("transactional id {id:?}");
        let image = self.image();
        let partition = partition_for(image, TopicName::TRANSACTION_STATE, id)
            .ok_or_else(|| CommandError::Unknown(format!("there is no {subject}")))?;
        let leader = image.partition(partition).and_then(|state| state.leader);
        let leader = leader.ok_or_else(|| CommandError::Refused(format!("{subject} has no coordinator")))?;
        self.at_coordinator(leader, &subject, act)
    }

    fn at_coordinator<T>(
        &mut self,
        node: NodeId,
        subject: &str,
        act: impl FnOnce(&mut Broker) -> Result<T, ApiError>,
    ) -> Result<T, CommandError> {
        let mut outcome = Err(format!("broker {node}, its coordinator, is down or paused"));
        if self.machines[node].is_awake() {
            let reason = |error: ApiError| {
                error.message.unwrap_or_else(|| format!("broker {node} answers {}", error.code))
            };
            self.with_broker(node, |broker| outcome = act(broker).map_err(reason));
        }
        outcome.map_err(|reason| CommandError::Refused(format!("{subject} is left as it is: {reason}")))
    }
}
