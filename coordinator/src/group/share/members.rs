//! How members join a share group, follow its assignment and leave.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode, TopicName};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{text, wire_uuid};

use super::assignor::{self, Subscriber};
use super::{Draft, ShareGroup, StateOps, settings};
use crate::event::GroupReason;
use crate::group::consumer::{JOINING, LEAVING, by_topic, hash_of_topics};
use crate::group::context::{Context, Timer};
use crate::group::ids::{MemberId, Partitions, own};
use crate::group::records::{GroupEpoch, ShareAssignment, ShareMember, ShareRecord, TargetEpoch};

impl ShareGroup {
    /// Returns the reply, and the states to create once the group's records have committed.
    pub(crate) fn heartbeat(
        &mut self,
        cx: &mut Context,
        call: &Call,
        request: &ShareGroupHeartbeatRequest,
    ) -> Result<(ShareGroupHeartbeatResponse, StateOps), ApiError> {
        let id = own(&request.member_id);
        let reply = ShareGroupHeartbeatResponse::default().with_member_id(Some(id.clone()));
        self.admit(cx, &id, request.member_epoch)?;
        if request.member_epoch == LEAVING {
            self.remove(cx, [&id])?;
            cx.reasons.push(GroupReason::Left { member: id, said: StrBytes::new() });
            return Ok((reply.with_member_epoch(LEAVING), StateOps::new()));
        }
        let (settings, before) = (settings(cx), self.current.get(&id).cloned());
        let creations = self.change(cx, |draft, cx| {
            let has_resubscribed = draft.put_member(&id, call, request);
            let must_look = has_resubscribed || draft.group.topics_version != cx.topics_version;
            let creations =
                if must_look { draft.follow_topics(cx, has_resubscribed) } else { StateOps::new() };
            if draft.group.is_target_due(cx, settings.assignment_interval) {
                draft.assign(cx);
            }
            draft.reconcile(cx, &id, must_look);
            creations
        })?;
        cx.start_timer(Timer::Session(id.clone()), settings.session_timeout);
        let current = self.current(&id);
        let tell = request.subscribed_topic_names.is_some()
            || before.is_none_or(|it| it.assigned != current.assigned);
        let reply = (reply.with_member_epoch(current.epoch))
            .with_heartbeat_interval_ms(
                settings.heartbeat_interval.as_millis().try_into().unwrap_or(i32::MAX),
            )
            .with_assignment(tell.then(|| assignment(&current.assigned)));
        Ok((reply, creations))
    }

    /// Checks that the sender is a member at a valid epoch, or may become one.
    fn admit(&self, cx: &Context, id: &MemberId, epoch: i32) -> Result<(), ApiError> {
        let (is_member, limit, current) =
            (self.members.contains_key(id), cx.config.share_max_size, self.current(id));
        if !is_member && epoch != LEAVING && self.members.len() >= limit {
            let reason = format!("a share group has at most {limit} members (group.share.max.size)");
            Err(ErrorCode::GROUP_MAX_SIZE_REACHED.because(reason))
        } else if !is_member && epoch != JOINING {
            Err(ErrorCode::UNKNOWN_MEMBER_ID.because(format!("group {} has no member {id}", cx.id)))
        } else if ![JOINING, LEAVING, current.epoch, current.previous_epoch].contains(&epoch) {
            Err(ErrorCode::FENCED_MEMBER_EPOCH.because(format!("the member's epoch is {}", current.epoch)))
        } else {
            Ok(())
        }
    }

    /// Removes those of `ids` that are members. The next heartbeat computes a new target.
    pub(crate) fn remove<'a>(
        &mut self,
        cx: &mut Context,
        ids: impl IntoIterator<Item = &'a MemberId>,
    ) -> Result<(), ErrorCode> {
        let ids = BTreeSet::from_iter(ids.into_iter().filter(|id| self.members.contains_key(*id)));
        if ids.is_empty() {
            return Ok(());
        }
        self.change(cx, |draft, cx| {
            for &id in &ids {
                draft.write(ShareRecord::CurrentAssignment(id.clone(), None));
                draft.write(ShareRecord::Target(id.clone(), None));
                draft.write(ShareRecord::Member(id.clone(), None));
            }
            draft.raise_epoch(cx);
            if draft.group.is_empty() && cx.config.behaviour.empty_group_has_target {
                draft.write(ShareRecord::TargetEpoch(Some(TargetEpoch {
                    epoch: draft.group.epoch(),
                    computed_at: None,
                })));
            }
        })?;
        ids.into_iter().for_each(|id| cx.cancel_timer(Timer::Session(id.clone())));
        Ok(())
    }

    pub(crate) fn rebalance(&mut self, cx: &mut Context) -> Result<(), ErrorCode> {
        self.change(cx, Draft::raise_epoch)
    }

    /// Whether every member has been told its part of an assignment that covers all their topics.
    pub(crate) fn is_settled(&self, image: &MetadataImage) -> bool {
        let topics = self.subscribed_topics().into_iter().filter_map(|name| image.topic_named(name));
        let assigned = Partitions::from_iter(self.current.values().flat_map(|it| &it.assigned).copied());
        self.current.values().all(|it| it.epoch == self.epoch())
            && topics.flat_map(|topic| topic.partitions()).all(|(id, _)| assigned.contains(&id))
    }

    /// A target that is out of date waits out the interval since the last one (KIP-1263).
    fn is_target_due(&self, cx: &Context, interval: Duration) -> bool {
        let is_recent = |at| (at..at + interval).contains(&cx.wall());
        self.target_epoch() < self.epoch() && !self.target_epoch.computed_at.is_some_and(is_recent)
    }

    /// The partitions of each subscribed topic that have a state.
    fn assignable<'a>(&self, image: &'a MetadataImage) -> BTreeMap<&'a TopicName, Partitions> {
        let topics = self.subscribed_topics().into_iter().filter_map(|name| image.topic_named(name));
        BTreeMap::from_iter(topics.map(|topic| {
            let partitions = topic.partitions().map(|(id, _)| id);
            (topic.name(), partitions.filter(|id| self.initialized().contains(id)).collect())
        }))
    }

    fn has_unassigned(&self, image: &MetadataImage) -> bool {
        let assigned = BTreeSet::from_iter(self.targets.values().flat_map(|target| target.iter()));
        self.assignable(image).values().flatten().any(|partition| !assigned.contains(partition))
    }
}

impl Draft {
    /// Takes the fields that a heartbeat sends, and says whether the member's topics have changed.
    fn put_member(&mut self, id: &MemberId, call: &Call, request: &ShareGroupHeartbeatRequest) -> bool {
        let old = self.group.members.get(id).cloned().unwrap_or_default();
        let topics = request.subscribed_topic_names.as_ref();
        let member = ShareMember {
            rack: request.rack_id.as_ref().map(own).or_else(|| old.rack.clone()),
            client_id: own(&call.client_id),
            client_host: text(&*call.client_host),
            topics: topics
                .map_or_else(|| old.topics.clone(), |it| it.iter().map(|it| it.as_str().into()).collect()),
        };
        let has_resubscribed = member.topics != old.topics;
        if member != *old {
            self.write(ShareRecord::Member(id.clone(), Some(Arc::new(member))));
        }
        has_resubscribed
    }

    /// Raises the epoch if the target no longer fits the topics, and returns the states that they still need.
    fn follow_topics(&mut self, cx: &Context, has_resubscribed: bool) -> StateOps {
        let (group, image) = (&self.group, cx.host.image());
        if has_resubscribed
            || group.epoch.is_none_or(|it| it.topics_hash != hash_of_topics(image, group.subscribed_topics()))
            || (group.target_epoch() >= group.epoch() && group.has_unassigned(image))
        {
            self.raise_epoch(cx);
        }
        self.group.topics_version = cx.topics_version;
        self.begin_creations(cx)
    }

    fn raise_epoch(&mut self, cx: &Context) {
        self.set_epoch(cx, self.group.epoch().saturating_add(1));
    }

    pub(super) fn set_epoch(&mut self, cx: &Context, epoch: i32) {
        let topics_hash = hash_of_topics(cx.host.image(), self.group.subscribed_topics());
        tracing::debug!(group = ?cx.id, epoch, members = self.group.members.len(), "new group epoch");
        self.write(ShareRecord::Epoch(Some(GroupEpoch { epoch, topics_hash })));
    }

    fn assign(&mut self, cx: &Context) {
        let group = self.group.clone();
        let subscribers =
            group.members().map(|(id, it)| Subscriber { topics: &it.topics, target: group.target(id) });
        let targets = assignor::assign(&Vec::from_iter(subscribers), &group.assignable(cx.host.image()));
        for (id, target) in group.members.keys().zip(targets) {
            if group.targets.get(id).is_none_or(|old| **old != target) {
                self.write(ShareRecord::Target(id.clone(), Some(Arc::new(target))));
            }
        }
        let computed_at = Some(cx.wall());
        self.write(ShareRecord::TargetEpoch(Some(TargetEpoch { epoch: group.epoch(), computed_at })));
    }

    /// Gives a member its target, without the topics that it has unsubscribed from since that was computed.
    fn reconcile(&mut self, cx: &Context, id: &MemberId, topics_changed: bool) {
        let (group, image) = (&self.group, cx.host.image());
        let (old, epoch) = (group.current(id), group.target_epoch());
        if old.epoch == epoch && !topics_changed {
            return;
        }
        let topics = &group.members[id].topics;
        let is_wanted = |topic| image.topic(topic).is_some_and(|it| topics.contains(it.name()));
        let next = ShareAssignment {
            epoch,
            previous_epoch: if old.epoch == epoch { old.previous_epoch } else { old.epoch },
            assigned: group.target(id).iter().filter(|it| is_wanted(it.topic)).copied().collect(),
        };
        if next != *old {
            self.write(ShareRecord::CurrentAssignment(id.clone(), Some(Arc::new(next))));
        }
    }
}

fn assignment(partitions: &Partitions) -> Assignment {
    let topics = by_topic(partitions).into_iter().map(|(topic, indexes)| {
        TopicPartitions::default().with_topic_id(wire_uuid(topic)).with_partitions(indexes)
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
