//! The HTML around a page's data.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use sha2::{Digest, Sha256};

const TEMPLATE: &str = include_str!("page.html");
const TOKEN_FORM: &str = include_str!("token.html");
const STYLE: &str = concat!(include_str!("page.css"), include_str!("chart.css"));
/// The files share one scope. Only the last does anything but declare.
const SCRIPT: &str = concat!(
    include_str!("script/dom.js"),
    include_str!("script/model.js"),
    include_str!("script/scene.js"),
    include_str!("script/shapes.js"),
    include_str!("script/lanes.js"),
    include_str!("script/logs.js"),
    include_str!("script/chart.js"),
    include_str!("script/summary.js"),
    include_str!("script/overview.js"),
    include_str!("script/story.js"),
    include_str!("script/live.js"),
    include_str!("script/page.js"),
);

/// Fills in a template, under a policy that lets nothing run or load but its own style and script.
fn fill(template: &str, rest_of_policy: &str, data: String) -> String {
    // A browser hashes the text after it has made every line end a line feed.
    let [style, script] = [STYLE, SCRIPT].map(|text| text.replace("\r\n", "\n"));
    let [style_hash, script_hash] = [&style, &script].map(|text| STANDARD.encode(Sha256::digest(text)));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; img-src data:; \
         base-uri 'none'; {rest_of_policy}"
    );
    // The data goes in last, so that it is never searched.
    [("{{policy}}", policy), ("{{style}}", style), ("{{script}}", script), ("{{data}}", data)]
        .iter()
        .fold(template.into(), |page: String, (slot, text)| page.replacen(slot, text, 1))
}

/// Without a `<`, nothing in the data can end its element.
fn embed(data: &impl Serialize) -> String {
    serde_json::to_string(data).expect("a page is plain data").replace('<', "\\u003c")
}

pub(super) fn render(data: &impl Serialize, is_live: bool) -> String {
    let rest = if is_live { "form-action 'none'; connect-src 'self'" } else { "form-action 'none'" };
    fill(TEMPLATE, rest, embed(data))
}

/// Adds a hunt's data to a whole document. No other text can be taken for its slot, since the data has no `<`.
pub(super) fn with_hunt(document: &str, hunt: &impl Serialize) -> String {
    const SLOT: &str = r#"<script id="hunt" type="application/json">"#;
    document.replacen(&format!("{SLOT}null"), &format!("{SLOT}{}", embed(hunt)), 1)
}

/// What a browser gets in place of the page, if it has not given the cluster's token.
pub(crate) fn token_form() -> String {
    fill(TOKEN_FORM, "form-action 'self'", String::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_the_data() {
        let (plain, hostile) = (render(&"", false), render(&"</script><!--<img src=x>{{script}}", false));
        assert_eq!(hostile.matches('<').count(), plain.matches('<').count());
        assert!(hostile.contains(r#""\u003c/script>\u003c!--\u003cimg src=x>{{script}}""#));
    }
}
