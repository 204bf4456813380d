//! The broker settings that a container's variables stand for, as in the images of Apache and Confluent.

use std::collections::BTreeMap;

/// Variables that are for the JVM, its logging or the scripts, and are no settings.
const NOT_SETTINGS: [&str; 7] = [
    "KAFKA_VERSION",
    "KAFKA_HOME",
    "KAFKA_DEBUG",
    "KAFKA_JMX_",
    "KAFKA_LOG4J_",
    "KAFKA_TOOLS_",
    "KAFKA_CLUSTER_ID",
];

/// Settings by their names in Kafka.
pub(super) type Given = BTreeMap<String, String>;

/// The setting that a variable stands for, if any.
pub(super) fn setting_of(variable: &str) -> Option<String> {
    let is_other = variable.ends_with("_OPTS") || NOT_SETTINGS.iter().any(|it| variable.starts_with(it));
    let name = variable.strip_prefix("KAFKA_").filter(|_| !is_other)?;
    Some(name.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_"))
}

/// Gives every listener an address to bind and one to advertise. `hostname` is the container's.
pub(super) fn complete_listeners(given: &mut Given, hostname: &str) {
    let [mut listeners, mut advertised] =
        ["listeners", "advertised.listeners"].map(|name| entries(given.get(name).map_or("", String::as_str)));
    if listeners.is_empty() {
        if advertised.is_empty() {
            advertised = entries("PLAINTEXT://localhost:9092");
        }
        listeners = Vec::from_iter(advertised.iter().map(|entry| with_host(entry, |_| "0.0.0.0")));
    }
    let name_of = |entry: &str| entry.split("://").next().map(str::to_uppercase);
    let unnamed = listeners.iter().filter(|it| !advertised.iter().any(|other| name_of(other) == name_of(it)));
    let unnamed = unnamed.map(|it| with_host(it, |host| if is_every_address(host) { "" } else { host }));
    let advertised = Vec::from_iter(
        (advertised.iter().cloned().chain(unnamed))
            .map(|entry| with_host(&entry, |host| if host.is_empty() { hostname } else { host })),
    );
    given.insert("listeners".into(), listeners.join(","));
    given.insert("advertised.listeners".into(), advertised.join(","));
}

/// Why these settings describe one node of several, if they do. Each container would then be a cluster of its own,
/// and clients would see different topics in each.
pub(super) fn why_one_of_several(given: &Given) -> Option<String> {
    let list = |name: &str| entries(given.get(name).map_or("", String::as_str));
    let roles = list("process.roles");
    let lacked = ["broker", "controller"].into_iter().find(|role| !roles.iter().any(|it| it == role));
    if let Some(role) = lacked.filter(|_| !roles.is_empty()) {
        return Some(format!("process.roles has no {role}"));
    }
    let id = given.get("broker.id").filter(|id| id.parse().is_ok_and(|id: i32| id > 1));
    if let Some(id) = id.filter(|_| given.contains_key("zookeeper.connect")) {
        return Some(format!("broker.id is {id}, and not 1 as for a lone broker"));
    }
    let quorum = ["controller.quorum.voters", "controller.quorum.bootstrap.servers"];
    let several = quorum.into_iter().find(|name| list(name).len() > 1);
    several.map(|name| format!("{name} names several nodes"))
}

fn entries(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(Into::into).collect()
}

fn is_every_address(host: &str) -> bool {
    ["0.0.0.0", "[::]"].contains(&host)
}

/// An entry that is not like `NAME://HOST:PORT` stays as it is, for the settings to refuse.
fn with_host<'a>(entry: &'a str, change: impl Fn(&'a str) -> &'a str) -> String {
    match entry.split_once("://").and_then(|(name, address)| Some((name, address.rsplit_once(':')?))) {
        Some((name, (host, port))) => format!("{name}://{}:{port}", change(host)),
        None => entry.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(pairs: &[(&str, &str)]) -> Given {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    #[test]
    fn underscores_stand_for_dots_underscores_and_dashes() {
        let setting = setting_of("KAFKA_LISTENER_NAME_SASL__SSL_SCRAM___SHA___256_SASL_JAAS_CONFIG");
        assert_eq!(setting.unwrap(), "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config");
        for variable in ["KAFKA_HEAP_OPTS", "KAFKA_OPTS", "KAFKA_JMX_PORT", "KAFKA_LOG4J_LOGGERS", "PATH"] {
            assert_eq!(setting_of(variable), None);
        }
    }

    #[test]
    fn what_the_listeners_leave_out_is_filled_in() {
        for (listeners, advertised, completed) in [
            ("", "", ["PLAINTEXT://0.0.0.0:9092", "PLAINTEXT://localhost:9092"]),
            (
                "",
                "A://kafka:1, B://localhost:2",
                ["A://0.0.0.0:1,B://0.0.0.0:2", "A://kafka:1,B://localhost:2"],
            ),
            (
                "A://:1,B://kafka:2,C://0.0.0.0:3",
                "",
                ["A://:1,B://kafka:2,C://0.0.0.0:3", "A://box:1,B://kafka:2,C://box:3"],
            ),
            ("A://:1,B://:2", "b://:7", ["A://:1,B://:2", "b://box:7,A://box:1"]),
            ("nonsense", "", ["nonsense", "nonsense"]),
        ] {
            let mut given = given(&[("listeners", listeners), ("advertised.listeners", advertised)]);
            complete_listeners(&mut given, "box");
            assert_eq!([&given["listeners"], &given["advertised.listeners"]], completed);
        }
    }

    #[test]
    fn one_node_of_several_is_told_from_a_whole_cluster() {
        let is_refused = |pair| why_one_of_several(&given(&[pair])).is_some();
        assert!(is_refused(("process.roles", "controller")));
        assert!(is_refused(("controller.quorum.voters", "1@a:1,2@b:1")));
        assert!(is_refused(("process.roles", "broker")));
        let with_zookeeper =
            |id| why_one_of_several(&given(&[("broker.id", id), ("zookeeper.connect", "z:1")]));
        assert!(with_zookeeper("2").is_some() && with_zookeeper("1").is_none());
        assert!(!is_refused(("process.roles", "controller, broker")));
        assert!(!is_refused(("controller.quorum.voters", "1@a:1,")));
    }
}
