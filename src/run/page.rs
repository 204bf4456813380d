//! What `run --html` writes.

use super::joined;
use super::summary::{ClusterVerdict, Summary};
use crate::Cluster;
use crate::page::{Account, Page, picture_of};

/// The timeline page of a run. It shows the run's own `cluster`, unless one that joined has more to show.
pub fn page(summary: &Summary, cluster: &Cluster) -> anyhow::Result<Page> {
    let candidates = summary.clusters.iter().filter(|it| it.ordinal == 0 || it.journal.is_some());
    let joined = candidates.rev().max_by_key(|it| it.interest()).and_then(|it| {
        let source = format!("cluster {} of the run, with seed {}", it.ordinal, it.seed);
        Some((it.ordinal, source, joined::replay(it.journal.as_deref(), picture_of).ok()?))
    });
    let (ordinal, source, picture) = match joined {
        Some((ordinal, source, picture)) => (ordinal, source, picture?),
        None => (0, format!("the cluster with seed {}", cluster.seed()), cluster.timeline()?.0),
    };
    // The verdict is that of the whole run, as it was printed, with the findings that this cluster has a story for.
    let (shown, others): (Vec<_>, Vec<_>) = summary.clusters.iter().partition(|it| it.ordinal == ordinal);
    let (mut report, own) =
        (summary.verdict.clone(), shown.first().and_then(|it| it.verdict.clone()).unwrap_or_default());
    (report.findings, report.allowed) = (own.findings, own.allowed);
    let mut page = Page::new(source, picture, &report, None);
    let others = Vec::from_iter(others.into_iter().filter_map(findings_of));
    if !others.is_empty() {
        page.failed("other clusters of the run have findings");
        let account = Account::new("The findings of other clusters");
        page.tell(others.iter().fold(account, |account, (label, text)| account.field(label, text, "")));
    }
    let status =
        summary.program_status.filter(|it| *it != 0).map(|it| format!("the program ended with status {it}"));
    summary.hang_message().or(summary.failure.clone()).or(status).inspect(|how| page.failed(how));
    if let Some(app) = summary.app.as_ref().filter(|app| !app.output.is_empty()) {
        page.tell(
            Account::new("The application")
                .field("Starts", "", &app.starts.to_string())
                .output("Last output", &app.output),
        );
    }
    Ok(page)
}

fn findings_of(cluster: &ClusterVerdict) -> Option<(String, String)> {
    let report = cluster.verdict.as_ref().filter(|report| !report.findings.is_empty())?;
    Some((format!("Cluster {}", cluster.ordinal), report.to_string()))
}
