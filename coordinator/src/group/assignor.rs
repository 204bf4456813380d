//! The assignors, which give each partition of a subscribed topic to exactly one of its subscribers.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{PartitionId, TopicId};

use super::ids::Partitions;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Assignor {
    /// Evens out the members' totals, and moves no more partitions than that takes.
    Uniform,
    /// Cuts each topic into runs, so that one member has the like-numbered partitions of equal topics.
    Range,
}

pub(super) struct Subscriber<'a> {
    pub(super) id: &'a StrBytes,
    pub(super) instance: Option<&'a StrBytes>,
    /// The topics that it subscribes to, each with its number of partitions.
    pub(super) topics: BTreeMap<TopicId, usize>,
    /// Its present target, of which the uniform assignor keeps as much as it can.
    pub(super) target: &'a Partitions,
}

/// Topics with their sizes, in pools that the same members subscribe to. A pool's key is the positions of those
/// members, its candidates, in the list of subscribers.
type Pools = BTreeMap<Vec<usize>, Vec<(TopicId, usize)>>;

impl Assignor {
    pub(super) fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    /// Returns each subscriber's new target, in the order given.
    pub(super) fn assign(self, subscribers: &[Subscriber]) -> Vec<Partitions> {
        let mut candidates = BTreeMap::<_, Vec<usize>>::new();
        for (position, subscriber) in subscribers.iter().enumerate() {
            for (topic, size) in &subscriber.topics {
                candidates.entry((*topic, *size)).or_default().push(position);
            }
        }
        let mut pools = Pools::new();
        for (topic, positions) in candidates {
            pools.entry(positions).or_default().push(topic);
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
    for (mut candidates, topics) in pools {
        // Static members come first, so that they keep their runs when their ids change.
        candidates.sort_by_key(|&position| {
            let Subscriber { id, instance, .. } = subscribers[position];
            (instance.is_none(), instance, id)
        });
        for topic @ (_, size) in topics {
            let mut partitions = partitions_of(topic);
            for (rank, &position) in candidates.iter().enumerate() {
                let run = size / candidates.len() + usize::from(rank < size % candidates.len());
                targets[position].extend(partitions.by_ref().take(run));
            }
        }
    }
    targets
}

/// One member's partitions while they are being evened out.
#[derive(Clone, Default)]
struct Share<'a> {
    total: usize,
    /// By the number of their pool, with that pool's candidates.
    pools: BTreeMap<usize, (&'a [usize], Vec<PartitionId>)>,
}

impl<'a> Share<'a> {
    fn add(&mut self, pool: usize, candidates: &'a [usize], partition: PartitionId) {
        self.pools.entry(pool).or_insert((candidates, Vec::new())).1.push(partition);
        self.total += 1;
    }

    /// Takes out a partition that the member at `position` may have.
    fn give_up_for(&mut self, position: usize) -> Option<(usize, &'a [usize], PartitionId)> {
        let mut pools =
            self.pools.iter_mut().filter(|(_, (candidates, _))| candidates.binary_search(&position).is_ok());
        let given = pools.find_map(|(pool, (candidates, held))| Some((*pool, *candidates, held.pop()?)))?;
        self.total -= 1;
        Some(given)
    }
}

fn uniform(subscribers: &[Subscriber], pools: &Pools) -> Vec<Partitions> {
    let mut owners = BTreeMap::new();
    for (position, subscriber) in subscribers.iter().enumerate() {
        let kept =
            subscriber.target.iter().filter(|partition| subscriber.topics.contains_key(&partition.topic));
        owners.extend(kept.map(|partition| (*partition, position)));
    }
    let mut shares = vec![Share::default(); subscribers.len()];
    let mut unassigned = Vec::new();
    for (pool, (candidates, topics)) in pools.iter().enumerate() {
        // Interleaving the topics spreads each of them over the members.
        let mut partitions = Vec::from_iter(topics.iter().copied().flat_map(partitions_of));
        partitions.sort_by_key(|partition| partition.index);
        partitions.retain(|partition| {
            owners.get(partition).inspect(|&&owner| shares[owner].add(pool, candidates, *partition)).is_none()
        });
        unassigned.push((pool, candidates, partitions));
    }
    // The partitions with the fewest candidates go first, while those still have room.
    unassigned.sort_by_key(|(_, candidates, _)| candidates.len());
    for (pool, candidates, partitions) in unassigned {
        let mut by_total: BTreeSet<_> =
            candidates.iter().map(|&position| (shares[position].total, position)).collect();
        for partition in partitions {
            let (total, position) = by_total.pop_first().expect("a pool has a candidate");
            shares[position].add(pool, candidates, partition);
            by_total.insert((total + 1, position));
        }
    }
    while even_out(&mut shares) {}
    shares.into_iter().map(|share| share.pools.into_values().flat_map(|(_, held)| held).collect()).collect()
}

/// Moves partitions from the fullest shares to the emptiest that can take them, and says whether any moved.
///
/// Every move narrows a gap of two or more, so repeating this comes to an end.
fn even_out(shares: &mut [Share]) -> bool {
    let mut by_total: BTreeSet<_> =
        shares.iter().enumerate().map(|(position, share)| (share.total, position)).collect();
    let mut moved = false;
    while let Some((most, fullest)) = by_total.pop_last() {
        let mut emptier = by_total.iter().take_while(|(total, _)| total + 2 <= most);
        let moving = emptier.find_map(|&(total, candidate)| {
            Some((total, candidate, shares[fullest].give_up_for(candidate)?))
        });
        if let Some((total, candidate, (pool, candidates, partition))) = moving {
            shares[candidate].add(pool, candidates, partition);
            by_total.remove(&(total, candidate));
            by_total.extend([(total + 1, candidate), (most - 1, fullest)]);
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
        let subscribers = subscriptions.iter().enumerate().map(|(position, topics)| Subscriber {
            id: &ids[position],
            instance: None,
            topics: topics.clone(),
            target: old.get(position).unwrap_or(&none),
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
