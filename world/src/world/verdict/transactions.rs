//! Which records belong to transactions, and how those ended.

use std::collections::BTreeMap;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, MonoTime, PartitionId, ProducerId};
use mootlog_broker::Spans;
use mootlog_protocol::wire::{Request, text};

use super::ledger::{Deed, Ledger};
use super::ranges::RANGE_BYTES;
use super::{ENTRY_BYTES, Finding, FindingKind, Scene, Witness, Write};

pub(super) const PREVENTION: &str = "commit or abort before closing the producer; transaction.timeout.ms bounds how long read_committed consumers wait";

/// How often the end of each transactional id's transaction has been asked for.
#[derive(Debug, Default)]
pub(super) struct Endings(BTreeMap<StrBytes, u64>);

/// A transactional id, with its count of endings at some time.
#[derive(Clone, Debug)]
pub(super) struct Owner {
    id: StrBytes,
    endings: u64,
}

/// A transaction's records in one partition, until its marker.
#[derive(Debug)]
pub(super) struct OpenTransaction {
    client: StrBytes,
    /// As of its last write.
    owner: Option<Owner>,
    began: MonoTime,
    pub(super) spans: Spans,
}

impl Endings {
    /// A successor that takes over the id ends the transaction too, as it is meant to.
    pub(super) fn observe(&mut self, request: &Request) -> usize {
        let id = match request {
            Request::EndTxn(request) => Some(&request.transactional_id),
            Request::InitProducerId(request) => request.transactional_id.as_ref(),
            _ => None,
        };
        let Some(id) = id else { return 0 };
        if let Some(count) = self.0.get_mut(&id.0) {
            *count += 1;
            return 0;
        }
        self.0.insert(text(id.as_str()), 1);
        ENTRY_BYTES + id.len()
    }

    pub(super) fn owner(&self, id: &StrBytes) -> Owner {
        match self.0.get_key_value(id) {
            Some((id, endings)) => Owner { id: id.clone(), endings: *endings },
            None => Owner { id: text(id.as_str()), endings: 0 },
        }
    }

    /// A transaction's id, if nobody has asked for its end.
    fn neglected<'a>(&self, transaction: &'a OpenTransaction) -> Option<&'a str> {
        let owner = transaction.owner.as_ref()?;
        (self.0.get(&owner.id).copied().unwrap_or(0) == owner.endings).then_some(owner.id.as_str())
    }
}

impl Ledger {
    pub(super) fn written_in_transaction(
        &mut self,
        write: &Write,
        owner: Option<Owner>,
        now: MonoTime,
    ) -> usize {
        let Some(producer) = write.stamp.producer.filter(|_| write.stamp.transactional) else { return 0 };
        let mut bytes = 0;
        let transaction = self.transactions.entry(producer).or_insert_with(|| {
            bytes = open_bytes(&write.client);
            OpenTransaction { client: write.client.clone(), owner: None, began: now, spans: Spans::new() }
        });
        transaction.owner = owner;
        bytes + RANGE_BYTES * usize::from(write.span.clone().append_to(&mut transaction.spans))
    }
}

fn open_bytes(client: &StrBytes) -> usize {
    ENTRY_BYTES + client.len()
}

impl Witness {
    pub(super) fn transaction_ended(
        &mut self,
        scene: Scene<'_>,
        partition: PartitionId,
        epoch: LeaderEpoch,
        producer: ProducerId,
        committed: bool,
    ) {
        let Some(ledger) = self.ledgers.get_mut(&partition) else { return };
        // A deposed leader's marker is for an earlier transaction.
        if ledger.transactions.get(&producer).is_none_or(|it| it.spans.iter().any(|span| span.epoch > epoch))
        {
            return;
        }
        let transaction = ledger.transactions.remove(&producer).expect("it was just found");
        let freed = open_bytes(&transaction.client) + RANGE_BYTES * transaction.spans.len();
        self.evidence_bytes = self.evidence_bytes.saturating_sub(freed);
        for span in transaction.spans.iter().filter(|_| !committed) {
            let reign = ledger.reigns.get_mut(&span.epoch).expect("a write's epoch has been recognised");
            self.evidence_bytes += reign.aborted.insert(span.offsets.clone());
            if let Some(id) = self.endings.neglected(&transaction) {
                let evidence =
                    format!("transactional id {id:?} never asked for its end, so the cluster aborted it");
                let deed = Deed::Wrong(FindingKind::OpenTransaction, evidence);
                self.evidence_bytes += ledger.note(deed, &transaction.client, span.clone(), scene.now).1;
            }
        }
    }

    pub(super) fn open_transactions(&self, scene: Scene<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (&partition, ledger) in self.ledgers.iter().filter(|(_, it)| !it.transactions.is_empty()) {
            let producers = scene.leader(partition).map(|it| it.log().producers()).unwrap_or_default();
            findings.extend(producers.iter().filter_map(|producer| {
                let (start, transaction) = (producer.transaction_start?, ledger.transactions.get(&producer.id)?);
                let id = self.endings.neglected(transaction)?;
                let records = transaction.spans.iter().map(|span| span.offsets.clone()).collect();
                let kind = FindingKind::OpenTransaction;
                let finding = Finding::new(kind, &transaction.client, &ledger.name, &records, transaction.began)?;
                let evidence = format!(
                    "transactional id {id:?} has not asked for its end, and read_committed consumers cannot pass offset {start}"
                );
                Some(finding.explained(evidence, &[], PREVENTION))
            }));
        }
        findings
    }
}
