//! A finding of the verdict or a failed checker, as the page shows it.

use mootlog_simulation::Failure;
use serde::Serialize;

use crate::{FindingKind, Offset};

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    partition: Option<String>,
    ms: u64,
    headline: String,
    /// Each with its label.
    details: Vec<(&'static str, String)>,
    lost: Option<Lost>,
}

/// Acknowledged records that were lost, to be told where a log drops them.
#[derive(Debug, Serialize)]
struct Lost {
    runs: Vec<(Offset, Offset)>,
    text: String,
}

impl From<&crate::Finding> for Finding {
    fn from(finding: &crate::Finding) -> Self {
        let faults: Vec<_> = finding.faults.iter().map(|fault| fault.command.as_str()).collect();
        let details = [
            ("Where", finding.place()),
            ("Evidence", finding.evidence.clone()),
            ("Faults", faults.join(", ")),
            ("To prevent it", finding.prevention.clone()),
        ];
        Self {
            partition: Some(finding.partition.to_string()),
            ms: finding.at.as_micros() / 1000,
            headline: format!("Client “{}”: {}", finding.client_id, finding.headline()),
            details: details.into_iter().filter(|(_, text)| !text.is_empty()).collect(),
            lost: (finding.kind == FindingKind::Lost).then(|| Lost {
                runs: finding.offsets.clone(),
                text: format!("Client “{}” has lost records there: {}.", finding.client_id, finding.evidence),
            }),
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
            lost: None,
        }
    }
}
