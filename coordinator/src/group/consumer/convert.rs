//! Turns a live group from one protocol to the other, so that an application can change in a rolling restart.

use std::sync::Arc;

use mootlog_base::{ErrorCode, Mark};

use super::draft::Draft;
use super::{ClassicTraits, ConsumerGroup, GroupEpoch, Member, Progress, by_id};
use crate::group::classic::{self, ClassicGroup};
use crate::group::context::{Context, Timer};
use crate::group::embedded::{Assignment, Subscription};
use crate::group::membership::Membership;
use crate::group::records::{self, ConsumerRecord};
use crate::group::{GroupConfig, millis};

impl Draft {
    /// The consumer group that `old` amounts to, with its generation for every epoch, or why there is none.
    pub(super) fn upgrading(cx: &Context, old: &ClassicGroup) -> Result<Self, &'static str> {
        if !cx.config.may_upgrade {
            return Err("group.consumer.migration.policy forbids it");
        } else if !old.has_consumers() {
            return Err("its members are not consumers");
        } else if old.members().len() > cx.config.consumer_max_size {
            return Err("it has more members than group.consumer.max.size");
        }
        let (mut draft, epoch) = (Self::default(), old.generation());
        for (id, member) in old.members() {
            let subscription = Subscription::decode(&member.metadata(old.protocol()))
                .ok_or("a subscription is unreadable")?;
            let assignment = Assignment::decode(&member.assignment).ok_or("an assignment is unreadable")?;
            if assignment.has_user_data {
                return Err("its assignor keeps data of its own");
            }
            let assigned = by_id(cx.host.image(), &assignment.partitions);
            draft.write(ConsumerRecord::Member(
                id.clone(),
                Some(Arc::new(Member::upgraded(member, subscription))),
            ));
            draft.write(ConsumerRecord::Target(id.clone(), Some(Arc::new(assigned.clone()))));
            let progress = Progress { epoch, previous_epoch: epoch, assigned, ..Progress::NEW };
            draft.write(ConsumerRecord::Progress(id.clone(), Some(Arc::new(progress))));
            draft.set_timer(Timer::Session(id.clone()), Some(millis(member.session_timeout_ms)));
        }
        // Which topics the classic leader saw is unknown, so this hash matches none and a new epoch follows.
        let topics_hash = 0;
        draft.write(ConsumerRecord::Epoch(Some(GroupEpoch { epoch, topics_hash })));
        draft.write(ConsumerRecord::TargetEpoch(Some(epoch)));
        Ok(draft)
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
            classic: Some(ClassicTraits { session_timeout_ms, protocols }),
            ..Self::default()
        }
    }
}

impl ConsumerGroup {
    pub(super) fn should_downgrade(&self, config: &GroupConfig) -> bool {
        config.may_downgrade
            && (1..=config.classic_max_size).contains(&self.members.len())
            && self.members.values().all(|member| member.classic.is_some())
    }
}

impl Membership {
    /// Replaces this consumer group with a classic one of the members of `remaining`, which starts to rebalance.
    pub(super) fn downgrade(&mut self, cx: &mut Context, remaining: &ConsumerGroup) -> Result<(), ErrorCode> {
        let members = remaining.members().filter_map(|(id, member)| {
            let traits = member.classic.as_ref()?;
            let member = classic::Member {
                instance: member.instance.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                rebalance_timeout_ms: member.rebalance_timeout_ms,
                session_timeout_ms: traits.session_timeout_ms,
                protocols: traits.protocols.clone(),
                assignment: remaining.classic_assignment(cx.host.image(), id, traits),
                is_new: false,
            };
            Some((id.clone(), member))
        });
        // The record names no leader, so a coordinator that loads it starts the rebalance too.
        let mut group = ClassicGroup::succeeding(cx.wall(), remaining.epoch(), members);
        let mut records = self.tombstones(cx.id);
        records.push(records::classic(cx.id, Some(&group.to_value())));
        cx.append(records)?;
        cx.mark(Mark::GroupDowngraded);
        cx.cancel_all_timers();
        group.start(cx);
        *self = Self::Classic(group);
        Ok(())
    }
}
