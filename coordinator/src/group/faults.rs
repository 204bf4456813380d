//! What a test can do to a group from outside.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode, TopicName};
use mootlog_protocol::wire::text;

use super::classic::ClassicGroup;
use super::consumer::Draft;
use super::context::Context;
use super::coordinator::GroupCoordinator;
use super::membership::Membership;
use crate::codec::{Reader, Writer};
use crate::event::GroupReason;
use crate::host::Host;

/// What a consumer sends to join a group with the subscription of its present members.
#[derive(Clone, Debug)]
pub enum Joining {
    Classic { protocol: StrBytes, subscription: Bytes, session_timeout_ms: i32, rebalance_timeout_ms: i32 },
    Consumer { topics: BTreeSet<TopicName> },
    Share { topics: BTreeSet<TopicName> },
}

impl GroupCoordinator {
    /// Has the members of a classic group join again, or raises the epoch of a consumer or share group.
    pub fn rebalance(&mut self, host: &mut dyn Host, id: &str) -> Result<(), ApiError> {
        self.with_members(host, id, |membership, cx| {
            cx.reasons.push(GroupReason::Forced);
            match membership {
                Membership::Absent => {}
                Membership::Classic(group) => group.rebalance(cx),
                Membership::Share(group) => group.rebalance(cx)?,
                Membership::Consumer(group) => {
                    let mut draft = Draft::of(group);
                    draft.raise_epoch(cx);
                    membership.adopt(cx, draft)?;
                }
            }
            Ok(())
        })
    }

    /// Removes members, static ones too, as the end of their sessions would.
    pub fn evict(&mut self, host: &mut dyn Host, id: &str, members: &[String]) -> Result<(), ApiError> {
        self.with_members(host, id, |membership, cx| {
            cx.reasons.extend(members.iter().map(|member| GroupReason::Evicted(text(member))));
            if let Membership::Share(group) = membership {
                return Ok(group.remove(cx, &Vec::from_iter(members.iter().map(text)))?);
            }
            // This answers the parked SyncGroup calls, which the removal of their members would leave unanswered.
            if let Membership::Classic(group) = membership
                && members.iter().any(|member| group.members().contains_key(&text(member)))
            {
                group.rebalance(cx);
            }
            membership.leave(cx, &Vec::from_iter(members.iter().map(|member| (text(member), None)))).map(drop)
        })
    }

    /// How a consumer would join the members whose `client.id` is not `except`.
    pub fn joining(&mut self, host: &mut dyn Host, id: &str, except: &str) -> Result<Joining, ApiError> {
        self.with_members(host, id, |membership, _| match membership {
            Membership::Classic(group) => classic_joining(group, except),
            Membership::Consumer(group) if group.members().any(|(_, it)| it.client_id != *except) => {
                Ok(Joining::Consumer { topics: group.subscribed_topics() })
            }
            Membership::Share(group) if group.members().any(|(_, it)| it.client_id != *except) => {
                Ok(Joining::Share { topics: group.subscribed_topics().into_iter().cloned().collect() })
            }
            Membership::Consumer(_) | Membership::Share(_) | Membership::Absent => Err(no_members()),
        })
    }

    fn with_members<T>(
        &mut self,
        host: &mut dyn Host,
        id: &str,
        operation: impl FnOnce(&mut Membership, &mut Context) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let outcome = self.operate(host, id, |group, cx| {
            if group.membership.is_empty() { Err(no_members()) } else { operation(&mut group.membership, cx) }
        });
        outcome.result
    }
}

fn no_members() -> ApiError {
    ErrorCode::UNKNOWN_MEMBER_ID.because("it has no members")
}

fn classic_joining(group: &ClassicGroup, except: &str) -> Result<Joining, ApiError> {
    let member = group.members().values().find(|it| it.client_id != *except).ok_or_else(no_members)?;
    let inconsistent = |why: &str| ErrorCode::INCONSISTENT_GROUP_PROTOCOL.because(why);
    let subscription =
        read_subscription(&member.metadata(group.protocol())).filter(|_| group.has_consumers());
    let (version, topics, has_user_data) =
        subscription.ok_or_else(|| inconsistent("its members are not consumers"))?;
    let offered = member.protocols.iter().map(|it| &it.name);
    let protocol = offered.clone().find(|it| Some(*it) == group.protocol()).or(offered.clone().next());
    let protocol = protocol.cloned().unwrap_or_default();
    // A sticky assignor's data is what the member had before, of which a newcomer has none. Another assignor, such as
    // that of Kafka Streams, may fail without data that only its own client can make.
    if has_user_data && !protocol.contains("sticky") {
        return Err(inconsistent(&format!("its assignor {protocol} needs data of its own from each member")));
    }
    Ok(Joining::Classic {
        protocol,
        subscription: first_subscription(version, &topics),
        session_timeout_ms: member.session_timeout_ms,
        rebalance_timeout_ms: member.rebalance_timeout_ms,
    })
}

/// A subscription's version, its topics, and whether its assignor added data of its own.
fn read_subscription(metadata: &[u8]) -> Option<(i16, Vec<StrBytes>, bool)> {
    let mut reader = Reader::new(metadata);
    let (version, topics) = (reader.i16()?, reader.array(Reader::string)?);
    Some((version, topics, reader.nullable_bytes().flatten().is_some_and(|data| !data.is_empty())))
}

/// The subscription of a consumer that owns nothing. It has the other members' version, since librdkafka's
/// cooperative-sticky assignor crashes on version 0.
fn first_subscription(version: i16, topics: &[StrBytes]) -> Bytes {
    let (no_user_data, no_partitions, no_generation) = (-1, 0, -1);
    let mut writer = Writer::new(version.clamp(0, 3));
    writer.array(topics, |writer, topic| writer.string(topic)).i32(no_user_data);
    if version >= 1 {
        writer.i32(no_partitions);
    }
    if version >= 2 {
        writer.i32(no_generation);
    }
    if version >= 3 {
        let no_rack = None;
        writer.nullable_string(no_rack);
    }
    writer.finish()
}
