//! The formats of `--report`.

use std::io;
use std::path::Path;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::summary::Summary;
use crate::{Error, Outcome};

/// How a [`Summary`] is written to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportFormat {
    /// All of it.
    Json,
    /// A test case for the program, one for the verdict as a whole, and one for each cluster.
    Junit,
}

/// A JUnit test case.
pub(crate) struct Case {
    pub(crate) name: String,
    /// `failure`, `error` or `skipped`, with a message.
    pub(crate) fault: Option<(&'static str, String)>,
    pub(crate) output: String,
}

impl ReportFormat {
    /// The format that a file's extension asks for.
    pub fn of(path: &Path) -> Result<Self, Error> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("json") => Ok(Self::Json),
            Some("xml") => Ok(Self::Junit),
            _ => Err(Error::invalid(format!("the report {} must end in .json or .xml", path.display()))),
        }
    }

    /// The file's contents for a run.
    pub fn render(self, summary: &Summary) -> Vec<u8> {
        self.write(summary, || junit("mootlog run", summary.elapsed_ms, &cases(summary)))
    }

    pub(crate) fn write(
        self,
        data: &impl serde::Serialize,
        junit: impl FnOnce() -> io::Result<Vec<u8>>,
    ) -> Vec<u8> {
        let bytes = match self {
            Self::Json => serde_json::to_vec_pretty(data).map_err(io::Error::from),
            Self::Junit => junit(),
        };
        [&bytes.expect("plain data can be written to memory")[..], b"\n"].concat()
    }
}

/// A case fails only for what fails the run, so that a CI server and the exit status agree.
fn cases(summary: &Summary) -> Vec<Case> {
    let ended_badly = summary.program_status.filter(|status| *status != 0);
    let problem =
        summary.hang_message().or(ended_badly.map(|it| format!("the program ended with status {it}")));
    let program = Case {
        name: "program".into(),
        fault: problem.or(summary.failure.clone()).map(|message| ("failure", message)),
        output: summary.app.as_ref().map(|app| app.output.clone()).unwrap_or_default(),
    };
    let element = match summary.verdict.outcome() {
        Outcome::Clean => None,
        Outcome::Findings => Some("failure"),
        Outcome::Unknown | Outcome::Untested => Some("error"),
    };
    let text = summary.verdict.to_string();
    let fault =
        element.filter(|_| summary.strict).map(|it| (it, text.lines().next().unwrap_or_default().into()));
    let clusters = summary.clusters.iter().map(|cluster| {
        let finding = cluster.verdict.as_ref().and_then(|report| report.findings.first());
        let fault =
            finding.map(|it| ("failure", it.headline())).or(cluster.missing.clone().map(|it| ("error", it)));
        let output = cluster.verdict.as_ref().map(ToString::to_string).unwrap_or_default();
        Case { name: format!("cluster {}", cluster.ordinal), fault: fault.filter(|_| summary.strict), output }
    });
    let unfired = summary.unfired.iter().map(|step| Case {
        name: format!("script line {}: {}", step.line, step.command),
        fault: Some(("skipped", "it never fired".into())),
        output: String::new(),
    });
    [program, Case { name: "verdict".into(), fault, output: text }]
        .into_iter()
        .chain(clusters)
        .chain(unfired)
        .collect()
}

pub(crate) fn junit(name: &str, elapsed_ms: u64, cases: &[Case]) -> io::Result<Vec<u8>> {
    let count =
        |element| cases.iter().filter(|it| it.fault.as_ref().is_some_and(|it| it.0 == element)).count();
    let mut writer = Writer::new_with_indent(Vec::new(), ' ', 2);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    writer.create_element("testsuites").write_inner_content(|writer| {
        let suite = writer.create_element("testsuite").with_attributes([
            ("name", name),
            ("tests", &cases.len().to_string()),
            ("failures", &count("failure").to_string()),
            ("errors", &count("error").to_string()),
            ("skipped", &count("skipped").to_string()),
            ("time", &(elapsed_ms as f64 / 1000.0).to_string()),
        ]);
        suite
            .write_inner_content(|writer| cases.iter().try_for_each(|case| write_case(writer, case)))
            .map(drop)
    })?;
    Ok(writer.into_inner())
}

fn write_case(writer: &mut Writer<Vec<u8>>, case: &Case) -> io::Result<()> {
    let attributes = [("classname", "mootlog"), ("name", &legal(&case.name))];
    let written =
        writer.create_element("testcase").with_attributes(attributes).write_inner_content(|writer| {
            // CI servers show a failure's text more prominently than a case's output.
            let element = match &case.fault {
                Some((name, message)) => {
                    writer.create_element(*name).with_attribute(("message", &*legal(message)))
                }
                None => writer.create_element("system-out"),
            };
            element.write_text_content(BytesText::new(&legal(&case.output))).map(drop)
        });
    written.map(drop)
}

/// XML 1.0 has no way to write most control characters, even escaped.
fn legal(text: &str) -> String {
    text.replace(
        |it| it < ' ' && !matches!(it, '\t' | '\n' | '\r') || matches!(it, '\u{fffe}' | '\u{ffff}'),
        "\u{fffd}",
    )
}
