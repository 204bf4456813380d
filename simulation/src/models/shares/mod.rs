//! Share groups, judged by the requests that reach the leaders and by their answers.

mod deliveries;
mod requests;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, MonoTime, NodeId, Offset, PartitionId, TopicName};
use mootlog_protocol::wire::Request;
use mootlog_protocol::{CallId, ConnectionId};
use mootlog_world::{Tapped, World};

use deliveries::{Circumstances, Deliveries, Exchange, Limits, SKIPPED};
use requests::{Asked, Told};

use super::{Objection, Verdict, about, named};
use crate::checkers::{NamedViolation, Violation, share_losses};
use crate::ledger::Ledger;

#[derive(Debug, Default)]
pub(super) struct Shares {
    groups: BTreeMap<StrBytes, Group>,
    open: BTreeMap<CallId, Open>,
    /// The group and the member of each session that a connection has opened.
    sessions: BTreeMap<ConnectionId, BTreeSet<(StrBytes, StrBytes)>>,
}

#[derive(Debug, Default)]
struct Group {
    /// What its members have subscribed to.
    topics: BTreeSet<TopicName>,
    partitions: BTreeMap<PartitionId, Deliveries>,
    /// When one of its sessions last closed at each broker.
    last_closed: BTreeMap<NodeId, MonoTime>,
    /// How many of its fetches may have acquired records, and have then failed.
    unseen: i16,
}

/// A request that has no answer yet.
#[derive(Debug)]
struct Open {
    broker: NodeId,
    asked: Asked,
    at: MonoTime,
    epochs: BTreeMap<PartitionId, LeaderEpoch>,
    /// For each acknowledgement, the count of the delivery that its sender held.
    held: Vec<Option<i16>>,
    closed: Option<MonoTime>,
}

impl Open {
    /// Any other fetch is answered as it acquires. This one's answer waits for its acknowledgements to be stored.
    fn may_hide_records(&self) -> bool {
        self.asked.is_fetch && !self.asked.acknowledgements.is_empty()
    }

    fn exchange(&self, world: &World, id: PartitionId) -> Exchange {
        let first = self.epochs.get(&id).copied().unwrap_or(LeaderEpoch::NONE);
        let last = epoch_at(world, self.broker, id).unwrap_or(LeaderEpoch(i32::MAX));
        let (member, answered) = (self.asked.member.clone(), world.now_at(self.broker).mono);
        Exchange { member, asked: self.at, answered, epochs: [first, last] }
    }
}

fn epoch_at(world: &World, broker: NodeId, id: PartitionId) -> Option<LeaderEpoch> {
    Some(world.broker(broker)?.replicas().partition(id)?.leader_epoch())
}

fn limits_of(world: &World, group: &str) -> Limits {
    let settings = world.config().settings.view(NodeId::NONE, world.image()).group(group).share();
    Limits { lock: settings.lock_duration, deliveries: settings.delivery_limit }
}

impl Shares {
    /// Takes what the world's last step has shown. The brokers in `ended` stopped in it.
    pub(super) fn judge(
        &mut self,
        world: &World,
        ledger: &Ledger,
        tapped: &[(NodeId, Tapped)],
        ended: &[NodeId],
    ) -> Result<(), NamedViolation> {
        for (broker, tapped) in tapped {
            match tapped {
                Tapped::Request(call, request) => self.take_request(world, *broker, call.id, request),
                Tapped::Replied(call, response) => {
                    let Some(open) = self.open.remove(call) else { continue };
                    match self.take_answer(world, &open, &Told::of(response.as_ref())) {
                        Err(_) if share_losses::has_lost_state(ledger, &open.asked.group) => {}
                        judged => judged.map_err(|it| named("broker", *broker, it))?,
                    }
                }
                Tapped::Closed(connection) => {
                    self.abandon(*connection);
                    for (group, member) in self.sessions.remove(connection).unwrap_or_default() {
                        self.close(world, *broker, &group, &member);
                    }
                }
                _ => {}
            }
        }
        let lost = self.open.iter().filter(|(_, open)| ended.contains(&open.broker));
        for call in Vec::from_iter(lost.map(|(call, _)| *call)) {
            let open = self.open.remove(&call).expect("it was just found");
            self.take_answer(world, &open, &Told::of(None)).expect("silence breaks no promise");
        }
        Ok(())
    }

    fn take_request(&mut self, world: &World, broker: NodeId, call: CallId, request: &Request) {
        if let Request::ShareGroupHeartbeat(it) = request {
            let topics =
                it.subscribed_topic_names.iter().flatten().map(|name| TopicName::from(name.as_str()));
            return self.groups.entry(it.group_id.0.clone()).or_default().topics.extend(topics);
        }
        let Some(asked) = Asked::of(request) else { return };
        let names = (asked.group.clone(), asked.member.clone());
        let partitions = world.broker(broker).into_iter().flat_map(|it| it.replicas().partitions());
        let epochs = partitions.map(|it| (it.id(), it.leader_epoch())).collect();
        let mut open =
            Open { broker, asked, at: world.now_at(broker).mono, epochs, held: Vec::new(), closed: None };
        let group = self.groups.entry(names.0.clone()).or_default();
        let held = open.asked.acknowledgements.iter().map(|(id, offset, said)| {
            group.partitions.get_mut(id)?.begin(&open.exchange(world, *id), *offset, *said)
        });
        open.held = held.collect();
        match self.open.entry(call).or_insert(open).asked.session_epoch {
            0 => _ = self.sessions.entry(call.connection).or_default().insert(names),
            -1 => self.close(world, broker, &names.0, &names.1),
            _ => {}
        }
    }

    /// The requests of a closed connection may never be answered, and yet their acknowledgements run their course.
    fn abandon(&mut self, connection: ConnectionId) {
        for (_, Open { asked, .. }) in self.open.iter().filter(|(call, _)| call.connection == connection) {
            let group = self.groups.entry(asked.group.clone()).or_default();
            for &(id, offset, said) in &asked.acknowledgements {
                group.partitions.entry(id).or_default().may_be_stored(offset, said);
            }
        }
    }

    fn close(&mut self, world: &World, broker: NodeId, group: &StrBytes, member: &StrBytes) {
        let now = world.now_at(broker).mono;
        let is_own =
            |it: &&mut Open| it.broker == broker && it.asked.group == *group && it.asked.member == *member;
        self.open.values_mut().filter(is_own).for_each(|open| _ = open.closed.get_or_insert(now));
        let group = self.groups.entry(group.clone()).or_default();
        group.last_closed.insert(broker, now);
        for (id, deliveries) in &mut group.partitions {
            epoch_at(world, broker, *id).into_iter().for_each(|epoch| deliveries.close(member, epoch, now));
        }
    }

    fn take_answer(&mut self, world: &World, open: &Open, told: &Told) -> Verdict {
        if open.asked.acknowledgements.is_empty() && told.delivered.is_empty() && told.gaps.is_empty() {
            return Ok(());
        }
        let (name, unseen) = (&open.asked.group, self.unseen(&open.asked.group));
        let (group, limits) = (self.groups.entry(name.clone()).or_default(), limits_of(world, name));
        group.unseen = group.unseen.saturating_add((open.may_hide_records() && told.has_failed).into());
        let in_group = |id| {
            move |it: Objection| about(id)(Objection { deed: format!("{}, in group {name}", it.deed), ..it })
        };
        let replica = |id| world.broker(open.broker).and_then(|broker| broker.replicas().partition(id));
        for (&(id, offset, said), held) in open.asked.acknowledgements.iter().zip(&open.held) {
            let held = held.filter(|_| replica(id).is_some_and(|it| it.log().start_offset() <= offset));
            let deliveries = group.partitions.entry(id).or_default();
            deliveries
                .end(&open.exchange(world, id), (offset, said), held, told.answer(id), limits)
                .map_err(in_group(id))?;
        }
        let around = Circumstances {
            closed: open.closed,
            last_closed: group.last_closed.get(&open.broker).copied(),
            unseen,
        };
        for &(id, offset, count) in &told.gaps {
            group.partitions.entry(id).or_default().count_gap(offset, count);
        }
        for &(id, offset, count) in &told.delivered {
            let deliveries = group.partitions.entry(id).or_default();
            deliveries
                .deliver(&open.exchange(world, id), (offset, count), limits, around)
                .map_err(in_group(id))?;
        }
        Ok(())
    }

    /// How many of a group's fetches may have acquired records that no answer has shown.
    fn unseen(&self, group: &StrBytes) -> i16 {
        let waiting =
            self.open.values().filter(|it| it.asked.group == *group && it.may_hide_records()).count();
        self.groups
            .get(group)
            .map_or(0, |it| it.unseen)
            .saturating_add(waiting.try_into().unwrap_or(i16::MAX))
    }

    /// The first record that a group has yet to finish. Its members go on until there is none.
    pub(super) fn awaited(&self, world: &World, ledger: &Ledger) -> Option<NamedViolation> {
        if !ledger.image().rules().has_share_groups {
            return None;
        }
        self.groups.iter().filter(|(name, _)| !share_losses::has_lost_state(ledger, name)).find_map(|(name, group)| {
            let (limits, none) = (limits_of(world, name), Deliveries::default());
            ledger.partitions().filter(|it| group.topics.contains(&it.name().topic)).find_map(|partition| {
                let deliveries = group.partitions.get(&partition.id()).unwrap_or(&none);
                let offset: Offset =
                    share_losses::owed(partition).find(|offset| !deliveries.may_be_done(*offset, limits, group.unseen))?;
                let count = deliveries.count_of(offset);
                let evidence = format!(
                    "group {name} is never given offset {offset} of {} to finish, after {count} of its {} deliveries",
                    partition.name(),
                    limits.deliveries
                );
                Some((SKIPPED, Violation::of(partition.id(), evidence)))
            })
        })
    }
}
