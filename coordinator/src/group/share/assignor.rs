//! The `simple` assignor, which gives a partition several members if there are more members than partitions.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{PartitionId, TopicName};

use crate::group::ids::Partitions;

pub(crate) const NAME: &str = "simple";

pub(super) struct Subscriber<'a> {
    pub(super) topics: &'a BTreeSet<TopicName>,
    /// Its present target, of which it keeps as much as it can.
    pub(super) target: &'a Partitions,
}

/// Returns each subscriber's new target, in the order given. `assignable` has only subscribed topics.
///
/// If all subscribe to the same topics, their totals are evened out. Otherwise each topic is, on its own.
pub(super) fn assign(
    subscribers: &[Subscriber],
    assignable: &BTreeMap<&TopicName, Partitions>,
) -> Vec<Partitions> {
    if subscribers.windows(2).all(|pair| pair[0].topics == pair[1].topics) {
        let held = Vec::from_iter(subscribers.iter().map(|it| it.target));
        return spread(&held, assignable.values().flatten());
    }
    let mut targets = vec![Partitions::new(); subscribers.len()];
    for (topic, partitions) in assignable {
        let takers = subscribers.iter().enumerate().filter(|(_, it)| it.topics.contains(*topic));
        let (places, held): (Vec<_>, Vec<_>) = takers.map(|(place, it)| (place, it.target)).unzip();
        for (place, share) in places.into_iter().zip(spread(&held, partitions)) {
            targets[place].extend(share);
        }
    }
    targets
}

/// Gives each partition as few members as leaves none idle, and the members totals that differ by at most one.
fn spread<'a>(
    held: &[&Partitions],
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> Vec<Partitions> {
    let mut shares = vec![Partitions::new(); held.len()];
    let mut room = BTreeMap::from_iter(partitions.into_iter().map(|partition| (*partition, 0)));
    if held.is_empty() || room.is_empty() {
        return shares;
    }
    let sharing = held.len().div_ceil(room.len());
    let (least, mut extras) = (sharing * room.len() / held.len(), sharing * room.len() % held.len());
    room.values_mut().for_each(|left| *left = sharing);
    // Adds to a share those of `wanted` that have room, up to `size`.
    let fill = |share: &mut Partitions, size, wanted: Option<&Partitions>, room: &mut BTreeMap<_, usize>| {
        let candidates: Box<dyn Iterator<Item = &PartitionId>> = match wanted {
            Some(wanted) => Box::new(wanted.iter().filter(|it| room.contains_key(*it))),
            None => Box::new(room.keys()),
        };
        let taken =
            Vec::from_iter(candidates.filter(|it| !share.contains(it)).take(size - share.len()).copied());
        for partition in taken {
            share.insert(partition);
            room.entry(partition).and_modify(|left| *left -= 1);
            if room[&partition] == 0 {
                room.remove(&partition);
            }
        }
    };
    // First each keeps what it had, and only then takes what is left.
    for keeps in [true, false] {
        for (share, held) in shares.iter_mut().zip(held).filter(|(share, _)| share.len() < least) {
            fill(share, least, keeps.then_some(*held), &mut room);
        }
        for (share, held) in shares.iter_mut().zip(held).filter(|(share, _)| share.len() == least) {
            if extras > 0 {
                fill(share, least + 1, keeps.then_some(*held), &mut room);
                extras -= share.len() - least;
            }
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use mootlog_base::{Rng, TopicId, Uuid};

    use super::*;

    fn partitions(topic: u128, count: usize) -> Partitions {
        (0..count as i32).map(|index| PartitionId::new(TopicId(Uuid::from_u128(topic)), index)).collect()
    }

    #[test]
    fn members_and_partitions_stay_even_as_both_come_and_go() {
        let (mut rng, mut shares) = (Rng::new(0, "shares"), Vec::<Partitions>::new());
        for _ in 0..2000 {
            shares.retain(|_| !rng.one_in(4));
            shares.resize(shares.len() + 1 + rng.next_u64() as usize % 5, Partitions::new());
            let all = partitions(1, 1 + rng.next_u64() as usize % 16);
            shares = spread(&Vec::from_iter(&shares), &all);
            for partition in &all {
                let holders = shares.iter().filter(|share| share.contains(partition)).count();
                assert_eq!(holders, shares.len().div_ceil(all.len()), "{shares:?}");
            }
            let sizes = BTreeSet::from_iter(shares.iter().map(Partitions::len));
            assert!(sizes.last().unwrap() - sizes.first().unwrap() <= 1, "{shares:?}");
            assert!(shares.iter().all(|share| share.is_subset(&all)));
            assert_eq!(spread(&Vec::from_iter(&shares), &all), shares, "nothing moves without a cause");
        }
    }

    #[test]
    fn with_unequal_subscriptions_each_topic_is_shared_by_its_own_subscribers() {
        let (x, y, none) = (TopicName::from("x"), TopicName::from("y"), Partitions::new());
        let subscriptions = [BTreeSet::from([x.clone()]), BTreeSet::from([x.clone(), y.clone()])];
        let subscribers = subscriptions.each_ref().map(|topics| Subscriber { topics, target: &none });
        let targets = assign(&subscribers, &[(&x, partitions(1, 1)), (&y, partitions(2, 3))].into());
        assert_eq!(targets, [partitions(1, 1), &partitions(1, 1) | &partitions(2, 3)]);
    }
}
