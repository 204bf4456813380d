//! Turns a live group from one protocol to the other, so that an application can change in a rolling restart.

use std::sync::Arc;

use mootlog_base::{ApiError, ErrorCode};
use mootlog_protocol::wire::millis;

use super::draft::{Downgrade, Draft};
use super::{ConsumerGroup, by_id};
use crate::group::classic::{self, ClassicGroup};
use crate::group::config::GroupConfig;
use crate::group::context::{Context, Timer};
use crate::group::embedded::{Assignment, Subscription};
use crate::group::ids::MemberId;
use crate::group::records::{
    ClassicMetadata, ConsumerRecord, CurrentAssignment, GroupEpoch, Member, TargetEpoch,
};

impl Draft {
    /// The consumer group that `old` amounts to, with its generation for every epoch, or why there is none.
    pub(crate) fn upgrading(cx: &mut Context, old: &mut ClassicGroup) -> Result<Self, ApiError> {
        let id = cx.id;
        let refusal = |why| {
            ErrorCode::GROUP_ID_NOT_FOUND
                .because(format!("the classic group {id} cannot be converted, as {why}"))
        };
        if !cx.config.may_upgrade {
            return Err(refusal("group.consumer.migration.policy forbids it"));
        } else if !old.has_consumers() {
            return Err(refusal("its members are not consumers"));
        } else if old.members().len() > cx.config.consumer_max_size {
            return Err(refusal("it has more members than group.consumer.max.size"));
        }
        // As in Kafka, parked members are sent back even if the conversion then fails.
        old.ask_parked_to_rejoin(cx);
        let (mut draft, epoch) = (Self::default(), old.generation());
        for (id, member) in old.members() {
            // Kafka fails on a member that is joining a rebalance without the present generation's protocol.
            if old.protocol().is_some_and(|name| member.protocols.iter().all(|it| it.name != *name)) {
                return Err(ErrorCode::UNKNOWN_SERVER_ERROR.into());
            }
            let subscription = Subscription::decode(&member.metadata(old.protocol()))
                .ok_or_else(|| refusal("a subscription is unreadable"))?;
            let assignment = Assignment::decode(&member.assignment)
                .ok_or_else(|| refusal("an assignment is unreadable"))?;
            if assignment.has_user_data {
                return Err(refusal("its assignor keeps data of its own"));
            }
            let assigned = by_id(cx.host.image(), &assignment.partitions);
            draft.write(ConsumerRecord::Member(
                id.clone(),
                Some(Arc::new(Member::upgraded(member, subscription))),
            ));
            draft.write(ConsumerRecord::Target(id.clone(), Some(Arc::new(assigned.clone()))));
            let current =
                CurrentAssignment { epoch, previous_epoch: epoch, assigned, ..CurrentAssignment::NEW };
            draft.write(ConsumerRecord::CurrentAssignment(id.clone(), Some(Arc::new(current))));
            draft.set_timer(Timer::Session(id.clone()), Some(millis(member.session_timeout_ms)));
        }
        let topics_hash = draft.topics_hash(cx.host.image());
        draft.write(ConsumerRecord::Epoch(Some(GroupEpoch { epoch, topics_hash })));
        draft.write(ConsumerRecord::TargetEpoch(Some(TargetEpoch { epoch, computed_at: None })));
        Ok(draft)
    }

    /// Makes a classic group of the members, who are all classic. Each has its target for an assignment.
    ///
    /// `joiner` is the static member that has just replaced the last one of the consumer protocol, if any did.
    pub(super) fn downgrade(&mut self, cx: &Context, joiner: Option<&MemberId>) -> Result<(), ErrorCode> {
        let mut members = Vec::from_iter(self.group.members());
        // The first becomes the leader, which in Kafka is the joiner only if it is alone.
        members.sort_by_key(|(id, _)| Some(*id) == joiner);
        let members = members.into_iter().filter_map(|(id, member)| {
            let classic = member.classic.as_ref()?;
            let member = classic::Member {
                instance: member.instance.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                rebalance_timeout_ms: member.rebalance_timeout_ms,
                session_timeout_ms: classic.session_timeout_ms,
                protocols: classic.protocols.clone(),
                assignment: classic.encode_assignment(cx.host.image(), self.group.target(id)),
                is_new: false,
            };
            Some((id.clone(), member))
        });
        let group = ClassicGroup::downgraded(cx.wall(), self.group.epoch(), members);
        // Kafka reads each member's version from its metadata for the chosen protocol.
        if group.members().values().any(|member| member.metadata(group.protocol()).len() < size_of::<i16>()) {
            return Err(ErrorCode::GROUP_ID_NOT_FOUND);
        }
        self.downgrade = Some(Downgrade { group, needs_rebalance: self.subscriptions_changed });
        Ok(())
    }
}

impl Member {
    pub(super) fn upgraded(member: &classic::Member, subscription: Subscription) -> Self {
        let (session_timeout_ms, protocols) = (member.session_timeout_ms, member.protocols.clone());
        Self {
            instance: member.instance.clone(),
            rack: subscription.rack,
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            topics: subscription.topics,
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            classic: Some(ClassicMetadata { session_timeout_ms, protocols }),
            ..Self::default()
        }
    }
}

impl ConsumerGroup {
    pub(super) fn can_downgrade(&self, config: &GroupConfig) -> bool {
        config.may_downgrade
            && (1..=config.classic_max_size).contains(&self.members.len())
            && self.members.values().all(|member| member.classic.is_some())
    }
}
