//! What `--report` writes for a hunt.

use super::hunted::{Hunted, Outcome};
use crate::run::ReportFormat;
use crate::run::report::{Case, junit};

impl ReportFormat {
    /// The file's contents for a hunt.
    pub fn render_hunt(self, hunted: &Hunted) -> Vec<u8> {
        self.write(hunted, || junit("mootlog hunt", hunted.elapsed_ms, &hunt_cases(hunted)))
    }
}

/// A case for each failure, or else one for the hunt.
fn hunt_cases(hunted: &Hunted) -> Vec<Case> {
    let failures = hunted.failures.iter().map(|failure| Case {
        name: failure.faults.join("; "),
        fault: Some(("failure", failure.symptom.clone())),
        output: failure.to_string(),
    });
    let fault = (hunted.outcome != Outcome::NothingFound).then(|| ("error", hunted.headline()));
    let whole =
        hunted.failures.is_empty().then(|| Case { name: "hunt".into(), fault, output: hunted.to_string() });
    failures.chain(whole).collect()
}
