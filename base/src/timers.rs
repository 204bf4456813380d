//! A set of named deadlines.

use std::collections::{BTreeMap, BTreeSet};

use crate::MonoTime;

/// At most one deadline per key. Equal deadlines fire in key order, so a run repeats exactly.
#[derive(Clone, Debug)]
pub struct Timers<K> {
    by_key: BTreeMap<K, MonoTime>,
    by_time: BTreeSet<(MonoTime, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<K: Ord + Clone> Timers<K> {
    /// Sets the deadline for `key`, replacing any that it had.
    pub fn set(&mut self, key: K, deadline: MonoTime) {
        if let Some(old) = self.by_key.insert(key.clone(), deadline) {
            self.by_time.remove(&(old, key.clone()));
        }
        self.by_time.insert((deadline, key));
    }

    /// Sets the deadline for `key`, unless it has an earlier one.
    pub fn set_at_latest(&mut self, key: K, deadline: MonoTime) {
        if self.deadline(&key).is_none_or(|set| deadline < set) {
            self.set(key, deadline);
        }
    }

    /// Removes the deadline for `key`, and says whether there was one.
    pub fn cancel(&mut self, key: &K) -> bool {
        self.by_key.remove_entry(key).is_some_and(|(key, deadline)| self.by_time.remove(&(deadline, key)))
    }

    /// The deadline for `key`.
    pub fn deadline(&self, key: &K) -> Option<MonoTime> {
        self.by_key.get(key).copied()
    }

    /// The earliest deadline.
    pub fn next_deadline(&self) -> Option<MonoTime> {
        self.by_time.first().map(|(deadline, _)| *deadline)
    }

    /// Removes and returns the earliest key whose deadline is `now` or before.
    pub fn pop_due(&mut self, now: MonoTime) -> Option<K> {
        if self.next_deadline()? > now {
            return None;
        }
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_fires_once_at_its_last_deadline() {
        let at = MonoTime::from_micros;
        let mut timers = Timers::default();
        timers.set("moved", at(1));
        timers.set("moved", at(9));
        timers.set("cancelled", at(2));
        timers.set("kept", at(5));
        timers.set_at_latest("kept", at(7));
        assert!(timers.cancel(&"cancelled"));
        assert_eq!(timers.pop_due(at(4)), None);
        assert_eq!([0; 3].map(|_| timers.pop_due(at(9))), [Some("kept"), Some("moved"), None]);
    }
}
