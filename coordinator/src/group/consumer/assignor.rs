//! The assignors, which give each partition of a subscribed topic to exactly one of its subscribers.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{PartitionId, TopicId};

use super::Partitions;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Assignor {
    /// Evens out the members' totals, and moves no more partitions than that takes.
    Uniform,
    /// Cuts each topic into runs, so that one member has the like-numbered partitions of equal topics.
    Range,
}

pub(super) struct Subscriber<'a> {
    pub(super) id: &'a StrBytes,
    pub(super) instance: Option<&'a StrBytes>,
    /// With their numbers of partitions.
    pub(super) topics: BTreeMap<TopicId, usize>,
    /// The one that is being replaced.
    pub(super) target: &'a Partitions,
}

/// The partitions that the same members can take, by those members' places in the list of subscribers.
type Pools = BTreeMap<Vec<usize>, Vec<(TopicId, usize)>>;

impl Assignor {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Returns each subscriber's new target, in the order given.
    pub(super) fn assign(self, subscribers: &[Subscriber]) -> Vec<Partitions> {
        let mut takers = BTreeMap::<_, Vec<usize>>::new();
        for (place, subscriber) in subscribers.iter().enumerate() {
            for (topic, size) in &subscriber.topics {
                takers.entry((*topic, *size)).or_default().push(place);
            }
        }
        let mut pools = Pools::new();
        for (topic, places) in takers {
            pools.entry(places).or_default().push(topic);
        }
        match self {
            Self::Uniform => uniform(subscribers, &pools),
            Self::Range => range(subscribers, pools),
        }
    }
}

fn partitions_of((topic, size): (TopicId, usize)) -> impl Iterator<Item = PartitionId> {
    (0..).take(size).map(move |index: i32| PartitionId::new(topic, index))
}

fn range(subscribers: &[Subscriber], pools: Pools) -> Vec<Partitions> {
    let mut targets = vec![Partitions::new(); subscribers.len()];
    for (mut takers, topics) in pools {
        // Static members come first, so that they keep their runs when their ids change.
        takers.sort_by_key(|&place| {
            let Subscriber { id, instance, .. } = subscribers[place];
            (instance.is_none(), instance, id)
        });
        for topic @ (_, size) in topics {
            let mut partitions = partitions_of(topic);
            for (rank, &place) in takers.iter().enumerate() {
                let run = size / takers.len() + usize::from(rank < size % takers.len());
                targets[place].extend(partitions.by_ref().take(run));
            }
        }
    }
    targets
}

/// One member's partitions while they are being evened out.
#[derive(Clone, Default)]
struct Hand<'a> {
    total: usize,
    /// By the number of their pool, with that pool's takers.
    pools: BTreeMap<usize, (&'a [usize], Vec<PartitionId>)>,
}

impl<'a> Hand<'a> {
    fn add(&mut self, pool: usize, takers: &'a [usize], partition: PartitionId) {
        self.pools.entry(pool).or_insert((takers, Vec::new())).1.push(partition);
        self.total += 1;
    }

    /// Takes out a partition that the member at `place` may have.
    fn give_up_for(&mut self, place: usize) -> Option<(usize, &'a [usize], PartitionId)> {
        let mut pools = self.pools.iter_mut().filter(|(_, (takers, _))| takers.binary_search(&place).is_ok());
        let given = pools.find_map(|(pool, (takers, held))| Some((*pool, *takers, held.pop()?)))?;
        self.total -= 1;
        Some(given)
    }
}

fn uniform(subscribers: &[Subscriber], pools: &Pools) -> Vec<Partitions> {
    let mut keepers = BTreeMap::new();
    for (place, subscriber) in subscribers.iter().enumerate() {
        let kept =
            subscriber.target.iter().filter(|partition| subscriber.topics.contains_key(&partition.topic));
        keepers.extend(kept.map(|partition| (*partition, place)));
    }
    let mut hands = vec![Hand::default(); subscribers.len()];
    let mut unassigned = Vec::new();
    for (pool, (takers, topics)) in pools.iter().enumerate() {
        // Interleaving the topics spreads each of them over the members.
        let mut partitions = Vec::from_iter(topics.iter().copied().flat_map(partitions_of));
        partitions.sort_by_key(|partition| partition.index);
        partitions.retain(|partition| {
            keepers.get(partition).inspect(|&&keeper| hands[keeper].add(pool, takers, *partition)).is_none()
        });
        unassigned.push((pool, takers, partitions));
    }
    // The partitions with the fewest takers go first, while those still have room.
    unassigned.sort_by_key(|(_, takers, _)| takers.len());
    for (pool, takers, partitions) in unassigned {
        let mut by_total: BTreeSet<_> = takers.iter().map(|&place| (hands[place].total, place)).collect();
        for partition in partitions {
            let (total, place) = by_total.pop_first().expect("a pool has a taker");
            hands[place].add(pool, takers, partition);
            by_total.insert((total + 1, place));
        }
    }
    while even_out(&mut hands) {}
    hands.into_iter().map(|hand| hand.pools.into_values().flat_map(|(_, held)| held).collect()).collect()
}

/// Moves partitions from the fullest hands to the emptiest that can take them, and says whether any moved.
///
/// Every move narrows a gap of two or more, so repeating this comes to an end.
fn even_out(hands: &mut [Hand]) -> bool {
    let mut by_total: BTreeSet<_> =
        hands.iter().enumerate().map(|(place, hand)| (hand.total, place)).collect();
    let mut moved = false;
    while let Some((most, giver)) = by_total.pop_last() {
        let mut poorer = by_total.iter().take_while(|(total, _)| total + 2 <= most);
        let gift = poorer.find_map(|&(total, taker)| Some((total, taker, hands[giver].give_up_for(taker)?)));
        if let Some((total, taker, (pool, takers, partition))) = gift {
            hands[taker].add(pool, takers, partition);
            by_total.remove(&(total, taker));
            by_total.extend([(total + 1, taker), (most - 1, giver)]);
            moved = true;
        }
    }
    moved
}

#[cfg(test)]
mod tests {
    use mootlog_base::{Rng, Uuid};

    use super::*;
    use mootlog_protocol::wire::text;

    type Topics = BTreeMap<TopicId, usize>;

    fn topics(rng: &mut Rng) -> Topics {
        (1..=rng.range(1..=4)).map(|id| (TopicId(Uuid::from_u128(id.into())), 1 + rng.index(9))).collect()
    }

    /// Assigns, and checks that each partition of a subscribed topic has gone to one of its subscribers.
    fn assign(assignor: Assignor, subscriptions: &[Topics], old: &[Partitions]) -> Vec<Partitions> {
        let (ids, none) =
            (Vec::from_iter((0..subscriptions.len()).map(|n| text(n.to_string()))), Partitions::new());
        let subscribers = subscriptions.iter().enumerate().map(|(place, topics)| Subscriber {
            id: &ids[place],
            instance: None,
            topics: topics.clone(),
            target: old.get(place).unwrap_or(&none),
        });
        let targets = assignor.assign(&Vec::from_iter(subscribers));
        let wanted: Partitions =
            subscriptions.iter().flat_map(Topics::clone).flat_map(partitions_of).collect();
        let mut given = Vec::from_iter(targets.iter().flatten().copied());
        given.sort();
        assert_eq!(given, Vec::from_iter(wanted));
        for (target, topics) in targets.iter().zip(subscriptions) {
            assert!(target.iter().all(|partition| topics.contains_key(&partition.topic)));
        }
        targets
    }

    #[test]
    fn uniform_evens_out_equal_subscriptions_with_the_fewest_moves() {
        for seed in 0..200 {
            let rng = &mut Rng::new(seed, "assignor");
            let (topics, mut old) = (topics(rng), Vec::new());
            for _ in 0..5 {
                let size = 1 + rng.index(7);
                let new = assign(Assignor::Uniform, &vec![topics.clone(); size], &old);
                let total: usize = topics.values().sum();
                assert!(new.iter().all(|it| (total / size..=total.div_ceil(size)).contains(&it.len())));

                let stayers = || old.iter().take(size).map(Partitions::len);
                let extras = stayers().filter(|had| *had > total / size).count().min(total % size);
                let keepable = stayers().map(|had| had.min(total / size)).sum::<usize>() + extras;
                let kept: usize = old.iter().zip(&new).map(|(old, new)| (old & new).len()).sum();
                assert_eq!(kept, keepable, "seed {seed}");
                old = new;
            }
        }
    }

    #[test]
    fn uniform_leaves_no_partition_that_a_much_poorer_member_could_take() {
        for seed in 0..200 {
            let rng = &mut Rng::new(seed, "assignor");
            let (topics, mut targets) = (topics(rng), Vec::new());
            for size in [2, 5, 3] {
                let some = |_| topics.clone().into_iter().filter(|_| !rng.one_in(3)).collect();
                let subscriptions: Vec<Topics> = (0..size).map(some).collect();
                targets = assign(Assignor::Uniform, &subscriptions, &targets);
                for (poor, wanted) in targets.iter().zip(&subscriptions) {
                    let mut rich = targets.iter().filter(|rich| rich.len() >= poor.len() + 2).flatten();
                    assert!(rich.all(|partition| !wanted.contains_key(&partition.topic)), "seed {seed}");
                }
                assert_eq!(assign(Assignor::Uniform, &subscriptions, &targets), targets);
            }
        }
    }

    #[test]
    fn range_lines_up_equal_topics_and_gives_the_first_the_extras() {
        let topics: Topics = [1, 2].map(|id| (TopicId(Uuid::from_u128(id)), 5)).into();
        let targets = assign(Assignor::Range, &vec![topics; 3], &[]);
        let indexes = targets.iter().map(|target| Vec::from_iter(target.iter().map(|it| it.index.0)));
        assert_eq!(Vec::from_iter(indexes), [vec![0, 1, 0, 1], vec![2, 3, 2, 3], vec![4, 4]]);
    }
}
