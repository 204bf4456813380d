//! Generates the manual's tables of settings and APIs. `UPDATE_DOCS=1 cargo test -p mootlog-protocol` rewrites them.

#![expect(clippy::disallowed_methods, reason = "this test reads and writes the manual")]

use super::definition::Definition;
use super::{Settings, absent, catalog, dormant, group, keys, topic};

fn code(text: &str) -> String {
    match text {
        "" => String::new(),
        "9223372036854775807" | "2147483647" => "no limit".into(),
        _ => format!("`{text}`"),
    }
}

fn names<'a>(definitions: impl IntoIterator<Item = &'a Definition>) -> String {
    definitions.into_iter().map(|definition| code(definition.name)).collect::<Vec<_>>().join(", ")
}

fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = [head.map(String::from), head.map(|_| "---".into())].into_iter().chain(rows);
    rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect()
}

fn row(definition: &Definition, default: Option<&str>) -> [String; 3] {
    let live = if definition.dynamic { " Can change live." } else { "" };
    let own = if definition.per_listener { " A listener can have its own." } else { "" };
    [code(definition.name), code(default.unwrap_or("")), format!("{}{live}{own}", definition.doc)]
}

/// One row for each reason: the settings that `families` lists, then the names and prefixes that `others` does.
fn by_reason(families: &[absent::Family], others: &[(&str, &str)]) -> Vec<[String; 2]> {
    let mut rows: Vec<_> =
        families.iter().map(|family| [family.reason.into(), names(family.settings)]).collect();
    for (prefix, reason) in others {
        let name = code(&if prefix.ends_with('.') { format!("{prefix}*") } else { prefix.to_string() });
        match rows.iter_mut().find(|[known, _]: &&mut [String; 2]| known == reason) {
            Some([_, names]) => *names = format!("{names}, {name}"),
            None => rows.push([reason.to_string(), name]),
        }
    }
    rows
}

fn tables() -> Vec<(&'static str, String)> {
    let ours = Settings::for_brokers(3).defaults;
    let differences = ours.iter().map(|(name, value)| {
        let kafka = catalog::find(name).unwrap().0.default.unwrap();
        let capped = Settings::for_brokers(1).defaults[name] != *value;
        let note = if capped { ", or the number of brokers if that is less" } else { "" };
        [code(name), code(kafka), format!("`{value}`{note}")]
    });
    let brokers =
        keys::IMPLEMENTED.iter().map(|it| row(it, ours.get(it.name).map(String::as_str).or(it.default)));
    let topics = |has_effect| {
        let rows = topic::ALL.iter().filter(|setting| setting.has_effect == has_effect).map(|setting| {
            let [name, default, meaning] = row(&setting.definition, setting.definition.default);
            [name, default, names(setting.synonyms.iter().map(|synonym| &synonym.definition)), meaning]
        });
        table(["Topic setting", "Default", "Broker setting", "Meaning"], rows)
    };
    let is_covered = |name: &str| absent::INERT_PREFIXES.iter().any(|(prefix, _)| name.starts_with(prefix));
    let dormant = dormant::DORMANT.iter().flat_map(|it| it.settings).filter(|it| !is_covered(it.name));
    let dropped = ["it belongs to another feature that is off".into(), names(dormant)];
    let head = ["Setting", "Default", "Meaning"];
    vec![
        ("differences", table(["Setting", "Kafka", "mootlog"], differences)),
        ("broker", table(head, brokers)),
        ("topic", topics(true)),
        ("group", table(head, group::ALL.iter().map(|it| row(it, it.default)))),
        ("stored", topics(false)),
        (
            "inert",
            table(
                ["Why", "Broker settings"],
                by_reason(absent::INERT, absent::INERT_PREFIXES).into_iter().chain([dropped]),
            ),
        ),
        ("missing", table(["Feature", "Settings"], by_reason(absent::SWITCHES, &[]))),
    ]
}

#[test]
fn the_manual_matches_the_settings() {
    check_page("settings.md", tables());
}

#[test]
fn the_manual_matches_the_apis() {
    let mut apis = crate::Release::default().apis().to_vec();
    apis.sort_by_key(|api| api.key as i16);
    let cells =
        apis.iter().map(|api| format!("{} {}–{}", api.name, api.versions.start(), api.versions.end()));
    let cells: Vec<String> = cells.collect();
    let rows =
        cells.chunks(3).map(|row| std::array::from_fn(|column| row.get(column).cloned().unwrap_or_default()));
    check_page("compatibility.md", vec![("apis", table(["API and versions", "", ""], rows))]);
}

/// The compiler cannot tell, since the tables use every constant themselves.
#[test]
fn every_setting_that_the_manual_says_works_is_read() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut paths =
        Vec::from(["protocol", "coordinator", "broker", "world", "."].map(|it| root.join(it).join("src")));
    let mut source = String::new();
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if !path.ends_with("defaults.rs") && !path.ends_with("tests.rs") {
            source += &String::from_utf8_lossy(&std::fs::read(path).unwrap());
        }
    }
    let words = std::collections::BTreeSet::from_iter(
        source.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)),
    );
    let topics =
        topic::IDENTIFIERS.iter().filter(|(_, works)| *works).map(|(key, _)| format!("topic::{key}"));
    for key in keys::IDENTIFIERS.iter().map(|key| format!("keys::{key}")).chain(topics) {
        assert!(words.iter().any(|word| word.ends_with(&key)), "nothing reads {key}");
    }
}

fn check_page(file: &str, tables: Vec<(&str, String)>) {
    let path = &format!("{}/../docs/{file}", env!("CARGO_MANIFEST_DIR"));
    let page = String::from_utf8(std::fs::read(path).unwrap()).unwrap().replace("\r\n", "\n");
    let mut expected = page.clone();
    for (name, table) in tables {
        let marker = format!("<!-- generated: {name} -->\n");
        let start = expected.find(&marker).expect(name) + marker.len();
        let old_rows = expected[start..].split_inclusive('\n').take_while(|line| line.starts_with('|'));
        let end = start + old_rows.map(str::len).sum::<usize>();
        expected.replace_range(start..end, &table);
    }
    if std::env::var("UPDATE_DOCS").is_ok() {
        std::fs::write(path, expected).unwrap();
    } else {
        assert!(page == expected, "docs/{file} is out of date: run this test with UPDATE_DOCS=1");
    }
}
