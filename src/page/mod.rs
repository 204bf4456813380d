//! The timeline page: one file that needs no network.

mod account;
mod document;
mod finding;
mod headline;
mod hunt;

use std::path::Path;

use anyhow::Context;
use mootlog_report::timeline::Picture;
use mootlog_simulation::{Detail, Failure, Plan, Runner};
use mootlog_world::World;
use serde::Serialize;

pub(crate) use account::Account;
pub(crate) use document::token_form;
use finding::Kind;
pub(crate) use headline::{Headline, Tone, capitalised};
pub(crate) use hunt::HuntPage;

use crate::{Cluster, Error, OutputFile, Report};

/// What the page's script reads. `script/types.d.ts` describes it.
#[derive(Debug, Serialize)]
pub struct Page {
    source: String,
    wall_clock: bool,
    live: bool,
    headline: Headline,
    accounts: Vec<Account>,
    /// The findings, the worst first.
    kinds: Vec<Kind>,
    #[serde(flatten)]
    picture: Picture,
}

impl Page {
    /// `source` says in a few words what it is a picture of.
    pub(crate) fn new(
        source: String,
        mut picture: Picture,
        report: &Report,
        failure: Option<&Failure>,
    ) -> Self {
        let kinds = finding::kinds(&mut picture, report, failure);
        let headline = Headline::of_verdict(report, &kinds);
        Self { source, wall_clock: false, live: false, headline, accounts: Vec::new(), kinds, picture }
    }

    /// A running cluster as it is now, for a page that keeps itself up to date.
    pub(crate) fn live(cluster: &Cluster) -> Result<Self, Error> {
        let (picture, report) = cluster.timeline()?;
        Ok(Self {
            live: true,
            ..Self::new(format!("the cluster with seed {}", cluster.seed()), picture, &report, None)
        })
    }

    /// A world that has kept its timeline.
    pub fn of_world(source: String, world: &World) -> anyhow::Result<Self> {
        Ok(Self::new(source, picture_of(world)?, &world.whole_verdict(), None))
    }

    /// Runs the plan once more, which gives the same run, so that other runs need keep no timeline.
    pub fn of_plan(source: String, runner: &Runner, plan: &Plan) -> anyhow::Result<Self> {
        let mut simulation = runner.clone().detail(Detail::Quiet).start(&plan.setup)?;
        simulation.keep_timeline();
        // A refused instruction is passed over, and after a failure all are.
        plan.instructions.iter().for_each(|instruction| _ = simulation.execute(instruction));
        let (world, failure) = (simulation.world(), simulation.failure());
        let mut page = Self::new(source, picture_of(world)?, &world.whole_verdict(), failure);
        page.headline.details.extend(failure.is_none().then(|| "No checker of the simulator failed.".into()));
        Ok(page)
    }

    /// A metadata log, which has no clients to judge, and whose times count from 1970.
    pub(crate) fn of_metadata_log(source: String, picture: Picture) -> Self {
        let headline = Headline::of_leaders(picture.leader_totals());
        Self { wall_clock: true, headline, ..Self::new(source, picture, &Report::default(), None) }
    }

    /// Puts first how the run failed, which the verdict on its clients may not show.
    pub(crate) fn failed(&mut self, how: &str) {
        self.headline.lead_with(how);
    }

    /// Adds what there is to say besides the timeline.
    pub(crate) fn tell(&mut self, account: Account) {
        self.accounts.push(account);
    }

    /// The whole HTML document.
    pub fn render(&self) -> String {
        document::render(self, self.live)
    }
}

pub(crate) fn picture_of(world: &World) -> anyhow::Result<Picture> {
    world.timeline().context("the cluster failed while its timeline was being kept")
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

    pub(crate) fn write_hunt(self, page: &HuntPage) -> Result<(), Error> {
        self.0.replace(page.render())
    }
}
