//! A fetch of stable offsets gives the last commit that was acknowledged before it, or one that may be later.

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::{NodeId, PartitionId, TopicName, TopicPartition};

use super::losses;
use crate::checkers::require;
use crate::checkers::{CheckResult, Checker};
use crate::ledger::{Fact, GroupFact, Ledger, Tag};

/// Counts the facts, which come in the order in which they happened.
type Moment = u64;

#[derive(Debug, Default)]
pub(super) struct LostOffset {
    now: Moment,
    commits: BTreeMap<Tag, Commit>,
    /// The acknowledged commits, in the order of their acknowledgements.
    acknowledged: BTreeMap<(Arc<str>, PartitionId), Vec<Tag>>,
    /// When each client sent its fetch, unless it went to a deposed coordinator.
    fetches: BTreeMap<String, Option<Moment>>,
}

#[derive(Debug)]
struct Commit {
    group: Arc<str>,
    partitions: Vec<PartitionId>,
    expires: bool,
    sent: Moment,
    acknowledged: Moment,
}

impl Checker for LostOffset {
    fn name(&self) -> &'static str {
        "lost-offset"
    }

    fn fact(&mut self, ledger: &Ledger, client: &str, fact: &Fact) -> CheckResult {
        let Fact::Group(group, fact) = fact else { return Ok(()) };
        self.now += 1;
        match fact {
            GroupFact::Committing { tag, partitions, expires } => {
                let (partitions, expires) = (partitions.clone(), *expires);
                let commit = Commit {
                    group: group.clone(),
                    partitions,
                    expires,
                    sent: self.now,
                    acknowledged: Moment::MAX,
                };
                self.commits.entry(*tag).or_insert(commit);
            }
            GroupFact::Committed(tag) => {
                let Some(commit) = self.commits.get_mut(tag) else { return Ok(()) };
                commit.acknowledged = self.now;
                for id in &commit.partitions {
                    self.acknowledged.entry((group.clone(), *id)).or_default().push(*tag);
                }
            }
            GroupFact::Fetching(broker) => {
                self.fetches.insert(client.into(), (!is_deposed(ledger, group, *broker)).then_some(self.now));
            }
            GroupFact::Fetched(offsets) => {
                let Some(Some(asked)) = self.fetches.remove(client) else { return Ok(()) };
                for &(id, given) in offsets {
                    let Some(lost) = self.passed_over(ledger, group, (id, given), asked) else { continue };
                    require!(
                        losses::is_deleted(ledger, id) || losses::of_copiers(ledger, group),
                        id,
                        "commit {lost} of {group} was acknowledged, but {client} was then given {}",
                        given.map_or("no offset".into(), |older| format!("the older {older}"))
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl LostOffset {
    /// A commit that was acknowledged before the fetch, and that surely came after the one that the fetch gave.
    fn passed_over(
        &self,
        ledger: &Ledger,
        group: &Arc<str>,
        (id, given): (PartitionId, Option<Tag>),
        asked: Moment,
    ) -> Option<Tag> {
        let settled = given.map_or(0, |tag| self.commits.get(&tag).map_or(0, |it| it.acknowledged));
        let newest_first = self.acknowledged.get(&(group.clone(), id))?.iter().rev();
        let commits = newest_first.map(|tag| (*tag, &self.commits[tag]));
        commits.take_while(|(_, commit)| commit.acknowledged > settled).find_map(|(tag, commit)| {
            let is_later = settled < commit.sent && commit.acknowledged < asked;
            (is_later
                && (given.is_some() || !self.may_have_expired(id, commit))
                && !losses::of_commit(ledger, tag)
                && !self.may_have_gone_with_successor(ledger, id, commit))
            .then_some(tag)
        })
    }

    /// Whether compaction may have removed `commit` in favour of a later one, which an unclean election then lost.
    fn may_have_gone_with_successor(&self, ledger: &Ledger, id: PartitionId, commit: &Commit) -> bool {
        self.successors(id, commit).any(|(tag, _)| losses::of_commit_after_compaction(ledger, *tag))
    }

    /// Whether `commit`, or one that may have replaced it, asked for a short retention.
    fn may_have_expired(&self, id: PartitionId, commit: &Commit) -> bool {
        self.successors(id, commit).any(|(_, it)| it.expires)
    }

    /// `commit` itself, and those of its group that may have replaced it in this partition.
    fn successors(&self, id: PartitionId, commit: &Commit) -> impl Iterator<Item = (&Tag, &Commit)> {
        self.commits.iter().filter(move |(_, it)| {
            it.group == commit.group && it.acknowledged > commit.sent && it.partitions.contains(&id)
        })
    }
}

/// Whether the broker has yet to hear of the last election of the group's coordinator. Like Kafka's, such a
/// coordinator goes on answering with what it has.
pub(in crate::checkers) fn is_deposed(ledger: &Ledger, group: &str, broker: NodeId) -> bool {
    let name = TopicName::from(losses::OFFSETS_TOPIC);
    let Some(topic) = ledger.image().topic_named(&name) else { return false };
    let hash = group.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    let index = hash.checked_abs().unwrap_or(0) % topic.partitions().count().max(1) as i32;
    ledger.partition_named(&TopicPartition::new(name, index)).is_some_and(|partition| {
        partition.replica(broker).is_none_or(|view| view.leader_epoch < partition.state().leader_epoch)
    })
}

#[cfg(test)]
mod tests {
    use super::super::fixture::{Entry, judge, member, partition};
    use super::*;

    fn sent(tag: u64, expires: bool) -> Entry {
        member("a", GroupFact::Committing { tag: Tag(tag), partitions: vec![partition(0)], expires })
    }

    fn acked(tag: u64) -> Entry {
        member("a", GroupFact::Committed(Tag(tag)))
    }

    fn asked() -> Entry {
        member("b", GroupFact::Fetching(NodeId(1)))
    }

    fn given(tag: Option<u64>) -> Entry {
        member("b", GroupFact::Fetched(vec![(partition(0), tag.map(Tag))]))
    }

    #[test]
    fn rejects_an_older_offset_or_none() {
        let verdict = |tag| {
            judge(
                LostOffset::default(),
                [sent(1, false), acked(1), sent(2, false), acked(2), asked(), given(tag)],
            )
        };
        let lost = "commit <2> of group was acknowledged, but b was then given";
        assert_eq!(verdict(Some(1)), Err(format!("{lost} the older <1>")));
        assert_eq!(verdict(None), Err(format!("{lost} no offset")));
    }

    #[test]
    fn only_the_groups_own_expiring_commit_excuses_a_missing_offset() {
        let verdict = |group: &str| {
            let (client, Fact::Group(_, expiring)) = sent(2, true) else { unreachable!() };
            let history = [
                sent(1, false),
                acked(1),
                (client, Fact::Group(group.into(), expiring)),
                asked(),
                given(None),
            ];
            judge(LostOffset::default(), history).is_ok()
        };
        assert_eq!(["group", "another"].map(verdict), [true, false]);
    }

    #[test]
    fn accepts_a_racing_fetch_a_late_commit_and_an_expiry() {
        let racing = [sent(1, false), acked(1), sent(2, false), asked(), acked(2), given(Some(1))];
        assert_eq!(judge(LostOffset::default(), racing), Ok(()));
        let late = [sent(1, false), sent(2, false), acked(2), asked(), given(Some(1))];
        assert_eq!(judge(LostOffset::default(), late), Ok(()));
        assert_eq!(judge(LostOffset::default(), [sent(1, true), acked(1), asked(), given(None)]), Ok(()));
    }
}
