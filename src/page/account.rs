//! What a page says that no cluster knows, such as a program's output.

use serde::Serialize;

/// How many of the last lines of an output are shown.
const OUTPUT_LINES: usize = 200;

/// A heading, and labelled texts below it.
#[derive(Debug, Serialize)]
pub(crate) struct Account {
    heading: String,
    fields: Vec<Field>,
}

#[derive(Debug, Serialize)]
struct Field {
    label: String,
    /// What a program printed or a shell reads, which keeps its lines.
    code: String,
    text: String,
}

impl Account {
    pub(crate) fn new(heading: impl Into<String>) -> Self {
        Self { heading: heading.into(), fields: Vec::new() }
    }

    /// Adds a field, unless it would be empty.
    pub(crate) fn field(mut self, label: &str, code: &str, text: &str) -> Self {
        let field = Field { label: label.into(), code: code.into(), text: text.into() };
        self.fields.extend((!code.is_empty() || !text.is_empty()).then_some(field));
        self
    }

    /// Adds the end of what a program printed.
    pub(crate) fn output(self, label: &str, output: &str) -> Self {
        let lines = Vec::from_iter(output.trim_end().lines());
        self.field(label, &lines[lines.len().saturating_sub(OUTPUT_LINES)..].join("\n"), "")
    }
}
