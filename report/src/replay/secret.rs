//! Which settings are not to be printed.

use mootlog_metadata::ConfigResource;

const MASK: &str = "[hidden]";

/// Between them these cover every setting that Kafka types as a password.
const SECRET_WORDS: [&str; 8] =
    ["password", "passphrase", "secret", "jaas", "credential", "certificate", "token", "keystore.key"];

/// How the names start of the broker settings that Kafka lets change at run time.
const BROKER_FAMILIES: [&str; 23] = [
    "advertised.",
    "background.",
    "compression.",
    "cordoned.",
    "follower.",
    "group.",
    "leader.",
    "listener.security.",
    "listeners",
    "log.",
    "max.",
    "message.",
    "metric.reporters",
    "min.",
    "num.",
    "principal.",
    "producer.",
    "remote.fetch.",
    "remote.log.manager.",
    "replica.",
    "ssl.",
    "transaction.",
    "unclean.",
];

/// `value`, unless it may be a secret.
///
/// A broker also stores the settings of its plug-ins, whatever they are called. Kafka hides those that it does
/// not know, and so does this.
pub(super) fn masked<'a>(resource: &ConfigResource, key: &str, value: &'a str) -> &'a str {
    let key = key.to_ascii_lowercase();
    let for_listener = key.strip_prefix("listener.name.").and_then(|rest| rest.split_once('.'));
    let plain_key = for_listener.map_or(key.as_str(), |(_, rest)| rest);
    let is_foreign = matches!(resource, ConfigResource::Broker(_) | ConfigResource::Cluster)
        && !BROKER_FAMILIES.iter().any(|family| plain_key.starts_with(family));
    if is_foreign || SECRET_WORDS.iter().any(|word| key.contains(word)) { MASK } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_keys_and_the_settings_of_plug_ins_are_hidden() {
        let is_hidden = |key| masked(&ConfigResource::Cluster, key, "value") == MASK;
        for key in [
            "ssl.key.password",
            "ssl.keystore.certificate.chain",
            "ssl.truststore.certificates",
            "listener.name.internal.ssl.keystore.key",
            "listener.name.internal.plain.sasl.jaas.config",
            "rsm.config.s3.access.id",
        ] {
            assert!(is_hidden(key), "{key}");
        }
        for key in ["min.insync.replicas", "log.retention.ms", "listener.name.internal.ssl.keystore.type"] {
            assert!(!is_hidden(key), "{key}");
        }
    }
}
