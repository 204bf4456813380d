//! Every broker setting by name, whichever table defines it.

use super::definition::{Definition, Kind};
use super::error::excerpt;
use super::{SettingError, absent, dormant, keys, topic};
use crate::Release;

/// What mootlog makes of a broker setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Support {
    Implemented,
    /// Accepted without effect, for this reason.
    Inert(&'static str),
    /// It belongs to this feature, which mootlog lacks.
    Missing(&'static str),
}

const TUNES_NOTHING: &str = "the topic setting that it stands for has no effect";

pub(super) fn all() -> impl Iterator<Item = (&'static Definition, Support)> {
    let own = keys::IMPLEMENTED.iter().map(|definition| (definition, Support::Implemented));
    let topic_defaults = topic::ALL.iter().flat_map(|setting| {
        let support = if setting.has_effect { Support::Implemented } else { Support::Inert(TUNES_NOTHING) };
        setting.synonyms.iter().map(move |synonym| (&synonym.definition, support))
    });
    let members = |families: &'static [absent::Family], support: fn(&'static str) -> Support| {
        families
            .iter()
            .flat_map(move |family| family.settings.iter().map(move |it| (it, support(family.reason))))
    };
    own.chain(topic_defaults)
        .chain(members(absent::INERT, Support::Inert))
        .chain(members(absent::SWITCHES, Support::Missing))
        .chain(members(dormant::DORMANT, Support::Inert))
}

pub(super) fn find(name: &str) -> Option<(&'static Definition, Support)> {
    all().find(|(definition, _)| definition.name == name)
}

/// What the name of a listener's own setting begins with.
pub(super) const LISTENER_PREFIX: &str = "listener.name.";

/// A name without `listener.name.NAME.` and any mechanism after that. Both may hold dots.
pub(super) fn unprefixed(name: &str) -> &str {
    // Each dot costs a search of the catalog, and a client chooses the name.
    const MAX_DOTS: usize = 8;
    let Some(rest) = name.strip_prefix(LISTENER_PREFIX) else { return name };
    let mut ends = rest.match_indices('.').take(MAX_DOTS).map(|(dot, _)| &rest[dot + 1..]);
    ends.find(|end| find(end).is_some() || by_prefix(absent::INERT_PREFIXES, end).is_some()).unwrap_or(name)
}

/// Whether a setting's value must never be shown or kept. One that Kafka does not define is judged by its name.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    match find(unprefixed(&name)) {
        Some((definition, _)) => definition.kind == Kind::Password,
        None => {
            ["password", "secret", "jaas", "token", "credential", ".key"].iter().any(|it| name.contains(it))
        }
    }
}

/// Judges one broker setting on its own.
pub(super) fn check(name: &str, value: &str, release: Release) -> Result<Support, SettingError> {
    let bare = unprefixed(name);
    let Some((definition, mut support)) = find(bare) else {
        let unknown = || SettingError::Unknown { name: excerpt(name), nearest: nearest(name) };
        return by_prefix(absent::INERT_PREFIXES, bare).map(Support::Inert).ok_or_else(unknown);
    };
    if definition.is_dropped_by(release) {
        return Ok(Support::Inert(absent::DROPPED));
    }
    let definition = definition.of(release);
    if bare != name && !definition.per_listener && support == Support::Implemented {
        support = Support::Inert("a listener has no value of its own for it");
    }
    // A config provider fills in `${PROVIDER:KEY}` (KIP-297). Taking it as text would give a wrong value in silence.
    if value.split_once("${").is_some_and(|(_, rest)| rest.contains(':')) {
        return match support {
            Support::Inert(_) => Ok(support),
            Support::Implemented | Support::Missing(_) => {
                Err(SettingError::NotImplemented { name: name.into(), feature: "config providers" })
            }
        };
    }
    let value = definition
        .parse(value)
        .map_err(|expected| SettingError::invalid(definition.name, value, expected))?;
    match support {
        Support::Missing(feature) if value.is_given() && value != definition.default_value() => {
            Err(SettingError::NotImplemented { name: name.into(), feature })
        }
        _ => Ok(support),
    }
}

fn by_prefix(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    let covers = |entry: &str| name == entry || (entry.ends_with('.') && name.starts_with(entry));
    table.iter().find(|(entry, _)| covers(entry)).map(|(_, words)| *words)
}

/// Whether an unknown name was probably meant for a setting that exists, and not for a plug-in.
pub(super) fn is_near_miss(name: &str) -> bool {
    let (name, meant) = (respelt(name), nearest(name));
    let is_cut_short = |(known, _): (&Definition, _)| known.name.strip_suffix(".enable") == Some(&name);
    topic::find(&name).is_some() || mootlog_base::is_slip(&name, meant) || all().any(is_cut_short)
}

fn nearest(name: &str) -> &'static str {
    let name = respelt(name);
    // Giving a topic setting to a broker is a likelier mistake than a slip of the finger.
    let synonym = topic::find(&name).and_then(|setting| setting.synonyms.first());
    synonym
        .map(|synonym| synonym.definition.name)
        .or_else(|| mootlog_base::nearest(&name, all().map(|(definition, _)| definition.name)))
        .expect("the catalog is not empty")
}

/// A name in Kafka's spelling, in case it was copied from an environment variable such as `KAFKA_NUM_PARTITIONS`.
fn respelt(name: &str) -> String {
    let name = name.to_lowercase().trim_start_matches("kafka_").replace(['_', '-'], ".");
    // Every setting that a listener can have begins with one of these.
    let starts = [".sasl.", ".ssl.", ".max.connection", ".connections."].map(|start| name.rfind(start));
    let start = starts.into_iter().flatten().max().filter(|_| name.starts_with(LISTENER_PREFIX));
    start.map_or(name.clone(), |dot| name[dot + 1..].into())
}
