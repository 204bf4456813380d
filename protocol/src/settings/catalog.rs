//! Every broker setting by name, whichever table defines it.

use super::definition::Definition;
use super::error::excerpt;
use super::{SettingError, absent, keys, topic};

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
}

pub(super) fn find(name: &str) -> Option<(&'static Definition, Support)> {
    all().find(|(definition, _)| definition.name == name)
}

/// Judges one broker setting on its own.
pub(super) fn check(name: &str, value: &str) -> Result<Support, SettingError> {
    let Some((definition, support)) = find(name) else {
        check_supported(name)?;
        let unknown = || SettingError::Unknown { name: excerpt(name), nearest: nearest(name) };
        return by_prefix(absent::INERT_PREFIXES, name).map(Support::Inert).ok_or_else(unknown);
    };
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

/// Refuses a name that belongs to a feature that mootlog lacks, whatever its value.
pub(super) fn check_supported(name: &str) -> Result<(), SettingError> {
    let feature = by_prefix(absent::UNSUPPORTED_PREFIXES, name);
    feature.map_or(Ok(()), |feature| Err(SettingError::NotImplemented { name: excerpt(name), feature }))
}

fn by_prefix(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, words)| *words)
}

fn nearest(name: &str) -> &'static str {
    // Giving a topic setting to a broker is a likelier mistake than a slip of the finger.
    let synonym = topic::find(name).and_then(|setting| setting.synonyms.first());
    synonym
        .map(|synonym| synonym.definition.name)
        .or_else(|| mootlog_base::nearest(name, all().map(|(definition, _)| definition.name)))
        .expect("the catalog is not empty")
}
