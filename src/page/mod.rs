//! The timeline page: one file that needs no network.

mod finding;

use std::path::Path;

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mootlog_report::timeline::Picture;
use mootlog_simulation::{Detail, Plan, Runner};
use mootlog_world::World;
use serde::Serialize;
use sha2::{Digest, Sha256};

use finding::Finding;

use crate::{Cluster, Error, OutputFile, Report};

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(include_str!("chart.js"), include_str!("page.js"));

/// What the page's script reads. `types.d.ts` describes it.
#[derive(Debug, Serialize)]
pub struct Page {
    source: String,
    wall_clock: bool,
    live: bool,
    findings: Vec<Finding>,
    omitted_findings: u64,
    #[serde(flatten)]
    picture: Picture,
}

impl Page {
    /// `source` says in a few words what it is a picture of.
    pub fn new(source: impl Into<String>, picture: Picture) -> Self {
        Self {
            source: source.into(),
            wall_clock: false,
            live: false,
            findings: Vec::new(),
            omitted_findings: 0,
            picture,
        }
    }

    /// A running cluster, as it is now.
    pub fn of_cluster(cluster: &Cluster) -> Result<Self, Error> {
        let (picture, report) = cluster.timeline()?;
        Ok(Self::new(format!("the cluster with seed {}", cluster.seed()), picture).with(&report))
    }

    /// A world that has kept its timeline.
    pub fn of_world(source: String, world: &World) -> anyhow::Result<Self> {
        let picture = world.timeline().context("the cluster failed while its timeline was being kept")?;
        Ok(Self::new(source, picture).with(&world.verdict()))
    }

    /// Runs the plan once more, which gives the same run, so that other runs need keep no timeline.
    pub fn of_plan(source: String, runner: &Runner, plan: &Plan) -> anyhow::Result<Self> {
        let mut simulation = runner.clone().detail(Detail::Quiet).start(&plan.setup)?;
        simulation.keep_timeline();
        // A refused instruction is passed over, and after a failure all are.
        plan.instructions.iter().for_each(|instruction| _ = simulation.execute(instruction));
        let mut page = Self::of_world(source, simulation.world())?;
        page.findings.splice(..0, simulation.failure().map(Finding::from));
        Ok(page)
    }

    fn with(self, report: &Report) -> Self {
        Self {
            findings: report.findings.iter().map(Finding::from).collect(),
            omitted_findings: report.omitted,
            ..self
        }
    }

    /// Its times count from 1970.
    pub fn of_metadata_log(self) -> Self {
        Self { wall_clock: true, ..self }
    }

    /// It is served, and keeps itself up to date.
    pub(crate) fn live(self) -> Self {
        Self { live: true, ..self }
    }

    /// The whole HTML document.
    pub fn render(&self) -> String {
        // A browser hashes the text after it has made every line end a line feed.
        let [style, script] = [STYLE, SCRIPT].map(|text| text.replace("\r\n", "\n"));
        let hash = |text: &str| STANDARD.encode(Sha256::digest(text));
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; base-uri 'none'; form-action 'none'{}",
            hash(&style),
            hash(&script),
            if self.live { "; connect-src 'self'" } else { "" }
        );
        // Without a `<`, nothing in the data can end its element. It goes in last, so that it is never searched.
        let data = serde_json::to_string(self).expect("a page is plain data").replace('<', "\\u003c");
        [("{{policy}}", policy), ("{{style}}", style), ("{{script}}", script), ("{{data}}", data)]
            .iter()
            .fold(TEMPLATE.into(), |page: String, (slot, text)| page.replacen(slot, text, 1))
    }
}

/// Where `--html` points. It is opened before the work, so that a bad path costs no run.
#[derive(Debug)]
pub struct PageFile(OutputFile);

impl PageFile {
    /// Claims `path`, unless that would overwrite one of the other files or folders that the run uses.
    pub fn beside<'a>(path: &Path, others: impl IntoIterator<Item = &'a Path>) -> Result<Self, Error> {
        OutputFile::claim("page", path, others).map(Self)
    }

    /// Replaces the file with `page`.
    pub fn write(self, page: &Page) -> Result<(), Error> {
        self.0.replace(page.render())
    }
}

#[cfg(test)]
mod tests {
    use mootlog_report::timeline::Timeline;

    use super::*;

    #[test]
    fn text_cannot_leave_the_data() {
        let render = |source: &str| Page::new(source, Timeline::default().picture(0)).render();
        let (plain, hostile) = (render(""), render("</script><!--<img src=x>{{script}}"));
        assert_eq!(hostile.matches('<').count(), plain.matches('<').count());
        assert!(hostile.contains(r#""\u003c/script>\u003c!--\u003cimg src=x>{{script}}""#));
    }
}
