//! A partition has one owner at a time, in either protocol.
//!
//! A member that has been removed believes in its partitions until it is told, so belief proves nothing. What may
//! never happen is that a coordinator gives a partition to a second member, and after that still accepts a heartbeat
//! or a commit from the first, which has held it all along.

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::{MonoTime, PartitionId};

use super::losses;
use crate::checkers::require;
use crate::checkers::{CheckResult, Checker};
use crate::ledger::{Exchange, Fact, GroupFact, Ledger};

#[derive(Debug, Default)]
pub(super) struct DoubleOwnership {
    claims: BTreeMap<Arc<str>, Vec<Claim>>,
}

#[derive(Debug)]
struct Claim {
    client: String,
    partition: PartitionId,
    /// The answer that gave it. Only that broker's later answers count, as a deposed coordinator may not have heard.
    given: Exchange,
    /// Who was given it since, and when.
    rival: Option<(String, MonoTime)>,
}

impl Checker for DoubleOwnership {
    fn name(&self) -> &'static str {
        "double-ownership"
    }

    fn fact(&mut self, ledger: &Ledger, client: &str, fact: &Fact) -> CheckResult {
        let Fact::Group(group, fact) = fact else { return Ok(()) };
        let claims = self.claims.entry(group.clone()).or_default();
        match fact {
            GroupFact::Joining(_) | GroupFact::Left => claims.retain(|claim| claim.client != client),
            GroupFact::Holds(held) => {
                claims.retain(|claim| claim.client != client || held.contains(&claim.partition))
            }
            GroupFact::Accepted(exchange, given) => {
                for claim in
                    claims.iter().filter(|it| it.client == client && it.given.broker == exchange.broker)
                {
                    let Some((rival, at)) = claim.rival.as_ref().filter(|(_, at)| *at < exchange.sent) else {
                        continue;
                    };
                    require!(
                        losses::of_group(ledger, group) || losses::is_deleted(ledger, claim.partition),
                        claim.partition,
                        "{group} gave it to {rival} at {at}, yet still accepts {client}, which has held it since {}",
                        claim.given.answered
                    );
                }
                given.iter().for_each(|partition| give(claims, client, *partition, *exchange));
            }
            _ => {}
        }
        Ok(())
    }
}

fn give(claims: &mut Vec<Claim>, client: &str, partition: PartitionId, exchange: Exchange) {
    let mut is_known = false;
    for claim in
        claims.iter_mut().filter(|it| it.partition == partition && it.given.broker == exchange.broker)
    {
        if claim.client == client {
            is_known = true;
        } else if claim.given.answered < exchange.sent {
            claim.rival.get_or_insert_with(|| (client.into(), exchange.answered));
        }
    }
    if !is_known {
        claims.push(Claim { client: client.into(), partition, given: exchange, rival: None });
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixture::{exchange, judge, member, partition};
    use super::*;

    /// `a` is given a partition, then `b` in the exchange `second`, and then `a` is accepted in `third`.
    fn verdict(second: Exchange, between: Vec<PartitionId>, third: Exchange) -> Result<(), String> {
        let history = [
            member("a", GroupFact::Accepted(exchange(1, 10..20), vec![partition(0)])),
            member("b", GroupFact::Accepted(second, vec![partition(0)])),
            member("a", GroupFact::Holds(between)),
            member("a", GroupFact::Accepted(third, Vec::new())),
        ];
        judge(DoubleOwnership::default(), history)
    }

    #[test]
    fn rejects_an_owner_that_is_accepted_after_its_successor() {
        let evidence = verdict(exchange(1, 30..40), vec![partition(0)], exchange(1, 50..60)).unwrap_err();
        assert!(evidence.contains("gave it to b") && evidence.contains("still accepts a"), "{evidence}");
    }

    #[test]
    fn accepts_a_revocation_late_answers_and_a_deposed_coordinator() {
        let held = || vec![partition(0)];
        assert_eq!(verdict(exchange(1, 30..40), Vec::new(), exchange(1, 50..60)), Ok(()));
        assert_eq!(verdict(exchange(1, 5..40), held(), exchange(1, 50..60)), Ok(()));
        assert_eq!(verdict(exchange(1, 30..40), held(), exchange(1, 25..60)), Ok(()));
        assert_eq!(verdict(exchange(2, 30..40), held(), exchange(1, 50..60)), Ok(()));
    }
}
