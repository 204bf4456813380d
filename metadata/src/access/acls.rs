//! All access control entries, by the resources that they are about.

use std::sync::Arc;

use imbl::OrdMap;
use mootlog_base::Uuid;

use super::{Acl, Pattern, ResourceType};

type Entries = OrdMap<Arc<Acl>, Uuid>;

/// A cluster's access control entries.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Acls {
    by_id: OrdMap<Uuid, Arc<Acl>>,
    by_name: OrdMap<(ResourceType, Pattern), OrdMap<String, Entries>>,
}

impl Acls {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// Each with its id. Those of one resource are next to each other.
    pub fn iter(&self) -> impl Iterator<Item = (Uuid, &Acl)> {
        self.by_name.values().flat_map(OrdMap::values).flatten().map(|(acl, id)| (*id, acl.as_ref()))
    }

    /// The entry with this id.
    pub fn get(&self, id: Uuid) -> Option<&Acl> {
        self.by_id.get(&id).map(Arc::as_ref)
    }

    /// The id of the entry that equals `acl`.
    pub fn id_of(&self, acl: &Acl) -> Option<Uuid> {
        self.by_name.get(&(acl.resource_type, acl.pattern))?.get(&acl.name)?.get(acl).copied()
    }

    /// The entries about any resource of this type.
    pub fn of_type(&self, kind: ResourceType) -> impl Iterator<Item = &Acl> {
        let names = Pattern::KNOWN.iter().filter_map(move |pattern| self.by_name.get(&(kind, *pattern)));
        names.flat_map(OrdMap::values).flat_map(OrdMap::keys).map(Arc::as_ref)
    }

    /// The entries about one resource, for any principal: by its name, by a prefix of that, and by `*`.
    pub fn covering<'a>(&'a self, kind: ResourceType, name: &'a str) -> impl Iterator<Item = &'a Acl> {
        let literal = self.by_name.get(&(kind, Pattern::LITERAL));
        let named = [name, Acl::WILDCARD].into_iter().filter_map(move |name| literal?.get(name));
        let prefixed = self.by_name.get(&(kind, Pattern::PREFIXED)).into_iter();
        named.chain(prefixed.flat_map(|all| prefixes(all, name))).flat_map(OrdMap::keys).map(Arc::as_ref)
    }

    pub(crate) fn insert(&mut self, id: Uuid, acl: Acl) {
        // No controller writes an id or an entry twice. If a damaged log does, the later one stands.
        [Some(id), self.id_of(&acl)].into_iter().flatten().for_each(|old| self.remove(old));
        let acl = Arc::new(acl);
        let names = self.by_name.entry((acl.resource_type, acl.pattern)).or_default();
        names.entry(acl.name.clone()).or_default().insert(acl.clone(), id);
        self.by_id.insert(id, acl);
    }

    /// It leaves no empty map, which would make this differ from what its snapshot rebuilds.
    pub(crate) fn remove(&mut self, id: Uuid) {
        let Some(acl) = self.by_id.remove(&id) else { return };
        let kind = (acl.resource_type, acl.pattern);
        let names = &mut self.by_name[&kind];
        let entries = &mut names[&acl.name];
        entries.remove(&acl);
        if entries.is_empty() {
            names.remove(&acl.name);
        }
        if names.is_empty() {
            self.by_name.remove(&kind);
        }
    }
}

/// The values whose keys are prefixes of `name`. Each step skips to the longest prefix that can still be a key.
fn prefixes<'a>(all: &'a OrdMap<String, Entries>, name: &'a str) -> impl Iterator<Item = &'a Entries> {
    let mut rest = Some(name);
    std::iter::from_fn(move || {
        loop {
            let name = rest?;
            let (key, entries) = all.get_prev(name)?;
            if name.starts_with(key.as_str()) {
                rest = key.char_indices().next_back().map(|(last, _)| &name[..last]);
                return Some(entries);
            }
            let shared = name.chars().zip(key.chars()).take_while(|(a, b)| a == b);
            rest = Some(&name[..shared.map(|(it, _)| it.len_utf8()).sum()]);
        }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::access::{Operation, Permission};

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn the_index_finds_what_a_scan_finds(
            entries in vec(("[aé*]{0,4}", any::<bool>()), 0..30),
            name in "[aé*]{0,5}",
        ) {
            let mut acls = Acls::default();
            for (id, (name, is_prefix)) in (0..).map(Uuid::from_u128).zip(entries) {
                acls.insert(id, Acl {
                    resource_type: ResourceType::TOPIC,
                    pattern: if is_prefix { Pattern::PREFIXED } else { Pattern::LITERAL },
                    name,
                    principal: "User:a".into(),
                    host: "*".into(),
                    operation: Operation::READ,
                    permission: Permission::ALLOW,
                });
            }
            let scanned = BTreeSet::from_iter(acls.iter().map(|(_, acl)| acl).filter(|acl| acl.covers(&name)));
            prop_assert_eq!(BTreeSet::from_iter(acls.covering(ResourceType::TOPIC, &name)), scanned);
            Vec::from_iter(acls.iter().map(|(id, _)| id)).into_iter().for_each(|id| acls.remove(id));
            prop_assert_eq!(acls, Acls::default());
        }
    }
}
