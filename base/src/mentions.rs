//! Lists that name one thing twice. Kafka reads most such lists into a map.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// Keeps one item for each key, at the place of its first mention. `merge` folds each later mention into it.
pub fn merge_mentions<T, K: Ord>(
    items: Vec<T>,
    key: impl Fn(&T) -> K,
    mut merge: impl FnMut(&mut T, T),
) -> Vec<T> {
    // Most Produce and Fetch requests name one partition, and need no map.
    if items.len() < 2 {
        return items;
    }
    let (mut kept, mut places) = (Vec::with_capacity(items.len()), BTreeMap::new());
    for item in items {
        match places.entry(key(&item)) {
            Entry::Occupied(place) => merge(&mut kept[*place.get()], item),
            Entry::Vacant(place) => {
                place.insert(kept.len());
                kept.push(item);
            }
        }
    }
    kept
}

/// Keeps the last item for each key, at the place of its first mention.
pub fn last_mentions<T, K: Ord>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    merge_mentions(items, key, |kept, later| *kept = later)
}

#[test]
fn the_last_mention_takes_the_place_of_the_first() {
    assert_eq!(last_mentions(vec!["b1", "a1", "b2", "b3"], |item| &item[..1]), ["b3", "a1"]);
}
