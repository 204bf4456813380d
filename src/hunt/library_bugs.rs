//! Bugs of client libraries that fail every program which uses them, however correct.
//!
//! A hunt would report one of them for all those programs, and stop short of their own bugs. So it tells of them
//! apart. A bug belongs here only if it shows against real Kafka, and the newest release still has it.

use std::collections::BTreeSet;

use mootlog_base::ErrorCode;
use mootlog_report::trace::{Ending, Exchange, Trace};
use mootlog_report::verdict::{Finding, FindingKind};

use super::trial::Trial;

pub(super) struct LibraryBug {
    /// What goes wrong, and what a program can do about it.
    pub(super) description: &'static str,
    /// A part of the name or version that the library gives in ApiVersions.
    software: &'static str,
    /// Whether a request set it off, given its client's requests before and after.
    strikes_at: fn(&Exchange, &[&Exchange], &[&Exchange]) -> bool,
}

const BUGS: &[LibraryBug] = &[LibraryBug {
    description: "librdkafka does not ask again for a group's committed offsets if the coordinator moves just then. The consumer \
        hands out the error \"Failed to fetch committed offsets\", stays in its group and never fetches.\n\
        On that error, assign its partitions again or replace it.",
    software: "rdkafka",
    strikes_at: loses_starting_offsets,
}];

/// The bug that accounts for a failed run, unless the verdict proves something that it does not account for.
pub(super) fn behind(trial: &Trial) -> Option<&'static LibraryBug> {
    BUGS.iter().find(|bug| {
        let victims = BTreeSet::from_iter(trial.traces().flat_map(|(_, trace)| bug.victims(trace)));
        // Missing output is put down to the pipeline's producer, whichever client stopped.
        let follows = |it: &Finding| {
            it.kind == FindingKind::MissingOutput
                || (matches!(it.kind, FindingKind::Unrecovered | FindingKind::Stalled)
                    && victims.contains(&it.client_id))
        };
        !victims.is_empty() && trial.findings().all(|it| it.unavoidable || follows(it))
    })
}

impl LibraryBug {
    /// The ids of the clients that it struck.
    fn victims<'a>(&self, trace: &'a Trace) -> BTreeSet<&'a String> {
        let is_affected = |it: &&Exchange| it.software.as_ref().is_some_and(|it| it.contains(self.software));
        let mut clients = BTreeSet::from_iter(trace.requests.iter().filter(is_affected).map(|it| &it.client));
        clients.retain(|client| {
            let own = Vec::from_iter(trace.requests.iter().filter(|it| it.client == **client));
            // With requests left out, one that seems to be a client's last may not be.
            trace.omitted == 0
                && (0..own.len()).any(|place| (self.strikes_at)(own[place], &own[..place], &own[place + 1..]))
        });
        clients
    }
}

fn loses_starting_offsets(request: &Exchange, before: &[&Exchange], after: &[&Exchange]) -> bool {
    let has_moved = [ErrorCode::NOT_COORDINATOR, ErrorCode::COORDINATOR_NOT_AVAILABLE].map(Ending::Error);
    let is_lookup = |it: &Exchange| it.api == "OffsetFetch" && it.group == request.group;
    if !is_lookup(request) || request.end.is_none_or(|(ending, _)| !has_moved.contains(&ending)) {
        return false;
    }
    // Once the consumer has its offsets, a lookup is the application's own, and so is handling its error.
    let has_offsets = |it: &Exchange| is_lookup(it) && matches!(it.end, Some((Ending::Answered, _)));
    let is_assignment = |it: &Exchange| it.api == "SyncGroup" && it.group == request.group;
    let last = before.iter().rfind(|it| has_offsets(it) || is_assignment(it));
    // Other clients may have the same id, so a Fetch alone does not show that this one has gone on.
    let is_commit = |it: &Exchange| it.api.ends_with("OffsetCommit") && it.group == request.group;
    let goes_on = after.iter().any(|it| is_assignment(it) || is_commit(it))
        || after.iter().skip_while(|it| !has_offsets(it)).any(|it| it.api == "Fetch");
    last.is_none_or(|it| is_assignment(it)) && !goes_on
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Report;

    /// Each step is an API, with `!` if it gets NOT_COORDINATOR.
    fn is_excused(software: &str, steps: &str) -> bool {
        is_excused_beside(Report::default(), software, steps)
    }

    fn is_excused_beside(mut report: Report, software: &str, steps: &str) -> bool {
        report.trace.requests.extend(format!("ApiVersions {steps}").split(' ').map(|step| Exchange {
            api: step.trim_end_matches('!').into(),
            software: (step == "ApiVersions").then(|| software.into()),
            group: Some("billing".into()),
            end: Some((
                if step.ends_with('!') {
                    Ending::Error(ErrorCode::NOT_COORDINATOR)
                } else {
                    Ending::Answered
                },
                0,
            )),
            ..Exchange::default()
        }));
        behind(&Trial { reports: vec![(0, report)], ..Trial::ended(crate::hunt::trial::Ending::Hung) })
            .is_some()
    }

    #[test]
    fn the_bug_accounts_only_for_its_own_clients_stop() {
        for (kind, client, expected) in
            [("stalled", "", true), ("stalled", "other", false), ("lost", "", false)]
        {
            let mut report = Report::default();
            let finding = serde_json::json!({
                "kind": kind, "client_id": client, "connection": 1, "partition": crate::TopicPartition::new("orders", 0),
                "count": 0, "offsets": [], "at_us": 0, "evidence": "", "faults": [], "prevention": "", "unavoidable": false,
            });
            report.findings.push(serde_json::from_value(finding).unwrap());
            assert_eq!(
                is_excused_beside(report, "librdkafka", "SyncGroup OffsetFetch!"),
                expected,
                "{kind} {client}"
            );
        }
    }

    #[test]
    fn only_the_lookup_that_librdkafka_itself_drops_is_its_bug() {
        let stuck = "SyncGroup OffsetFetch! FindCoordinator Heartbeat";
        assert!(is_excused("confluent-kafka-python 2.16.2-rdkafka-2.16.2", stuck));
        assert!(is_excused("librdkafka 2.16.2", &format!("SyncGroup OffsetFetch Fetch {stuck}")));
        assert!(!is_excused("sarama 1.49.0", stuck));
        for near_miss in [
            "SyncGroup OffsetFetch Fetch OffsetFetch!",
            "SyncGroup OffsetFetch! OffsetFetch Fetch",
            "SyncGroup OffsetFetch! JoinGroup SyncGroup OffsetFetch",
            "SyncGroup OffsetFetch Fetch OffsetCommit!",
        ] {
            assert!(!is_excused("librdkafka 2.16.2", near_miss), "{near_miss}");
        }
    }
}
