//! The page of a hunt, which is that of one of its runs with more at the top.

use mootlog_report::timeline::Timeline;
use serde::Serialize;

use super::{Account, Headline, Page, document};
use crate::Report;

#[derive(Debug, Serialize)]
pub(crate) struct HuntPage {
    headline: Headline,
    accounts: Vec<Account>,
    /// Says which run the timeline is of. It is empty if there is none.
    rerun: &'static str,
    /// The document that `run --html` wrote for it, in a process of its own.
    #[serde(skip)]
    document: String,
}

impl HuntPage {
    /// `rerun` has a heading for one more run, and that run's page.
    pub(crate) fn new(
        headline: Headline,
        accounts: Vec<Account>,
        rerun: Option<(&'static str, String)>,
    ) -> Self {
        let blank =
            || Page::new("a hunt".into(), Timeline::default().into_picture(0), &Report::default(), None);
        let (rerun, document) = rerun.unwrap_or_else(|| ("", blank().render()));
        Self { headline, accounts, rerun, document }
    }

    pub(super) fn render(&self) -> String {
        document::with_hunt(&self.document, self)
    }
}
