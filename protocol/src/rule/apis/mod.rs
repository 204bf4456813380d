//! Each API's implementation of [`Api`], and the pieces that they share.

use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, PartitionIndex};

use super::Kind::{Group, Partition, Topic, Transaction};
use super::api::{Api, Profile};
use super::refusal::Split;
use super::{Refusal, Resources};
use crate::wire::{TopicKey, topic_id};

/// A list of error codes, by name.
macro_rules! errors {
    ($($name:ident),*) => { &[$(ErrorCode::$name),*] };
}

/// Writes [`Api::codes`] from the paths of the fields. Each step of a path but the last is a list.
macro_rules! codes_at {
    ($($($step:ident).+),+) => {
        fn codes(response: &Self::Response) -> impl Iterator<Item = i16> {
            std::iter::empty()$(.chain(codes_at!(@ response, $($step).+)))+
        }
    };
    (@ $it:ident, $code:ident) => { [$it.$code] };
    (@ $it:ident, $list:ident.$($rest:ident).+) => { $it.$list.iter().flat_map(|it| codes_at!(@ it, $($rest).+)) };
}

/// Adds to a list an entry with these fields set, and returns it.
macro_rules! push {
    ($list:expr $(, $field:ident: $value:expr)*) => {{
        let entry = push_default(&mut $list);
        $(entry.$field = $value;)*
        entry
    }};
}

/// Writes [`Api::refuse`] for a response that has one error code, and sets these fields too.
macro_rules! refuse_whole {
    ($($field:ident: $value:expr),*) => {
        fn refuse(&mut self, &Refusal { code, .. }: &Refusal) -> Split<Self::Response> {
            Split::whole(move |response: &mut Self::Response| {
                response.error_code = code.0;
                $(response.$field = $value;)*
            })
        }
    };
}

/// How an entry names its topic: by name or, if the API has such versions, by `$id`.
macro_rules! key {
    ($topic:ident.$name:ident) => {
        named(&$topic.$name)
    };
    ($topic:ident.$name:ident | $id:ident) => {
        TopicKey::either(&$topic.$name, $topic.$id)
    };
}

/// The topics of a request, as [`Resources`] lists them. `$index` reads the number from a partition's entry.
macro_rules! partitions {
    ($topics:expr, $name:ident $(| $id:ident)?, $partitions:ident $(.$index:ident)?) => {
        Vec::from_iter($topics.iter().map(|topic| {
            let partitions = topic.$partitions.iter().map(|it| PartitionIndex(it$(.$index)?.to_owned()));
            (key!(topic.$name $(| $id)?), partitions.collect())
        }))
    };
}

/// Splits a request whose topics list partitions. What follows `=>` is the same path in the response, and the fields
/// to set besides the error code.
macro_rules! split_partitions {
    (
        $refusal:ident, $topics:expr, $name:ident $(| $id:ident)?, $partitions:ident $(.$index:ident)? =>
        $results:ident, $entries:ident.$entry_index:ident $(, $field:ident: $value:expr)*
    ) => {{
        let (mut taken, code) = (Vec::new(), $refusal.code);
        $topics.retain_mut(|topic| {
            let key = key!(topic.$name $(| $id)?);
            let is_selected = |index| $refusal.scope.has_partition(&key, PartitionIndex(index));
            let indexes = topic.$partitions.extract_if(.., |it| is_selected(it$(.$index)?.to_owned()));
            let indexes = Vec::from_iter(indexes.map(|it| it$(.$index)?));
            // A topic without partitions goes too, since even that can have an effect on a group or a transaction.
            let is_spared =
                indexes.is_empty() && ($refusal.scope.partition.is_some() || !$refusal.scope.has_topic(&key));
            taken.extend((!is_spared).then(|| (key, (topic.$name.clone(), $(topic.$id)?), indexes)));
            is_spared || !topic.$partitions.is_empty()
        });
        Split::leaving(&$topics, move |response: &mut Self::Response| {
            // A topic that was refused in part is listed once, with all its partitions.
            let places = response.$results.iter().enumerate().map(|(place, it)| (key!(it.$name $(| $id)?), place));
            let places = std::collections::BTreeMap::from_iter(places);
            for (key, (name, $($id)?), indexes) in taken {
                let topic = match places.get(&key) {
                    Some(place) => &mut response.$results[*place],
                    None => push!(response.$results, $name: name $(, $id: $id)?),
                };
                for index in indexes {
                    push!(topic.$entries, $entry_index: index, error_code: code.0 $(, $field: $value)*);
                }
            }
        })
    }};
}

/// Splits a request that is a list. Each entry `$it` that is selected gets one in `$results`, with these fields.
macro_rules! split_entries {
    ($refusal:ident, $list:expr, |$it:ident| $is_selected:expr => $results:ident $(, $field:ident: $value:expr)*) => {{
        let (taken, code) = (Vec::from_iter($list.extract_if(.., |$it| $is_selected)), $refusal.code);
        Split::leaving(&$list, move |response: &mut Self::Response| {
            for $it in taken {
                push!(response.$results, error_code: code.0 $(, $field: $value)*);
            }
        })
    }};
}

mod cluster;
mod groups;
mod offsets;
mod records;
mod security;
mod share;
mod share_offsets;
mod share_records;
mod streams;
mod topics;
mod transactions;

pub use groups::{FIRST_WITH_SHARE_KEY, SHARE_KEY};

const COORDINATOR_MOVES: &[ErrorCode] =
    errors![NOT_COORDINATOR, COORDINATOR_LOAD_IN_PROGRESS, COORDINATOR_NOT_AVAILABLE];
/// A broker follows the controller by itself, so a client learns of a change only if that takes too long.
const CONTROLLER_MOVES: &[ErrorCode] = errors![REQUEST_TIMED_OUT];
const TOPIC_DENIED: &[ErrorCode] = errors![TOPIC_AUTHORIZATION_FAILED];
const GROUP_DENIED: &[ErrorCode] = errors![GROUP_AUTHORIZATION_FAILED];
const CLUSTER_DENIED: &[ErrorCode] = errors![CLUSTER_AUTHORIZATION_FAILED];

fn push_default<T: Default>(list: &mut Vec<T>) -> &mut T {
    let place = list.len();
    list.push(T::default());
    &mut list[place]
}

fn named(name: &TopicName) -> TopicKey {
    TopicKey::Name(name.0.clone())
}

/// For the APIs that name a topic in either way.
fn either(name: Option<&TopicName>, id: uuid::Uuid) -> TopicKey {
    name.map_or(TopicKey::Id(topic_id(id)), |name| TopicKey::either(name, id))
}

impl Resources {
    fn of_topics(topics: impl IntoIterator<Item = TopicKey>) -> Self {
        Self::of_partitions(topics.into_iter().map(|topic| (topic, Vec::new())).collect())
    }

    fn of_partitions(topics: Vec<(TopicKey, Vec<PartitionIndex>)>) -> Self {
        Self { topics, ..Self::default() }
    }

    fn of_groups<'a>(ids: impl IntoIterator<Item = &'a GroupId>) -> Self {
        Self { groups: ids.into_iter().map(|id| id.0.clone()).collect(), ..Self::default() }
    }

    fn of_member(group: &GroupId, member: &StrBytes) -> Self {
        Self { member_id: (!member.is_empty()).then(|| member.clone()), ..Self::of_groups([group]) }
    }

    fn in_transactions<'a>(self, ids: impl IntoIterator<Item = &'a TransactionalId>) -> Self {
        Self { transactional_ids: ids.into_iter().map(|id| id.0.clone()).collect(), ..self }
    }
}
