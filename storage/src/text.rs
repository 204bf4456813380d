//! The text files: Kafka's checkpoint layout, and the smaller formats beside it.

use std::fmt::{Display, Write};

use bytes::Bytes;
use mootlog_base::{BrokerEpoch, TopicId};

/// A version line, a count line, and a line for each entry.
pub(crate) fn render_checkpoint(entries: impl ExactSizeIterator<Item = impl Display>) -> Bytes {
    let mut text = format!("0\n{}\n", entries.len());
    for entry in entries {
        writeln!(text, "{entry}").expect("writing to a string cannot fail");
    }
    text.into()
}

/// The entries of a checkpoint whose lines have `N` words. An empty file has none.
pub(crate) fn parse_checkpoint<T, const N: usize>(
    file: &[u8],
    entry: impl Fn([&str; N]) -> Option<T>,
) -> Result<Vec<T>, String> {
    let text = String::from_utf8_lossy(file);
    let mut lines = lines(&text);
    match lines.next() {
        None => return Ok(Vec::new()),
        Some("0") => {}
        Some(version) => return Err(format!("unknown version {version:?}")),
    }
    let count = lines.next().and_then(|line| line.parse::<usize>().ok());
    let parse = |line: &str| {
        let words = line.split_whitespace().collect::<Vec<_>>().try_into().ok();
        words.and_then(&entry).ok_or_else(|| format!("malformed line {line:?}"))
    };
    let entries = lines.map(parse).collect::<Result<Vec<_>, _>>()?;
    if count == Some(entries.len()) { Ok(entries) } else { Err("the count does not match the lines".into()) }
}

pub(crate) fn render_partition_metadata(topic: TopicId) -> Bytes {
    format!("version: 0\ntopic_id: {topic}").into()
}

pub(crate) fn parse_partition_metadata(file: &[u8]) -> Option<TopicId> {
    let text = String::from_utf8_lossy(file);
    let field = |name: &str| lines(&text).find_map(|line| Some(line.strip_prefix(name)?.trim()));
    field("version:").filter(|version| *version == "0")?;
    field("topic_id:")?.parse().ok().map(TopicId)
}

pub(crate) fn render_clean_shutdown(epoch: BrokerEpoch) -> Bytes {
    serde_json::json!({ "version": 0, "brokerEpoch": epoch }).to_string().into()
}

pub(crate) fn parse_clean_shutdown(file: &[u8]) -> Option<BrokerEpoch> {
    let text = String::from_utf8_lossy(file);
    let json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    json["brokerEpoch"].as_i64().filter(|_| json["version"] == 0).map(BrokerEpoch)
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty())
}
