//! A finding of the verdict or a failed checker, as the page shows it.

use mootlog_simulation::Failure;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    partition: Option<String>,
    ms: u64,
    headline: String,
    /// Each with its label.
    details: Vec<(&'static str, String)>,
}

impl From<&crate::Finding> for Finding {
    fn from(finding: &crate::Finding) -> Self {
        let runs = finding.offsets.iter().map(|(first, last)| match first == last {
            true => first.to_string(),
            false => format!("{first}–{last}"),
        });
        let noun = if finding.count == 1 { "offset" } else { "offsets" };
        let faults: Vec<_> = finding.faults.iter().map(|fault| fault.command.as_str()).collect();
        let details = [
            ("Where", format!("{}, {noun} {}", finding.partition, Vec::from_iter(runs).join(", "))),
            ("Evidence", finding.evidence.clone()),
            ("Faults", faults.join(", ")),
            ("To prevent it", finding.prevention.clone()),
        ];
        Self {
            partition: Some(finding.partition.to_string()),
            ms: finding.at.as_micros() / 1000,
            headline: format!("Client “{}”: {}", finding.client_id, finding.headline()),
            details: details.into_iter().filter(|(_, text)| !text.is_empty()).collect(),
        }
    }
}

impl From<&Failure> for Finding {
    fn from(failure: &Failure) -> Self {
        Self {
            partition: failure.partition.as_ref().map(ToString::to_string),
            ms: failure.at.as_micros() / 1000,
            headline: format!("The checker {} failed", failure.checker),
            details: vec![("Evidence", failure.evidence.clone())],
        }
    }
}
