//! Settings as DescribeConfigs shows them: each with the source of its value, and the values that it hides.

use std::borrow::Cow;

use mootlog_metadata::Configs;

use super::definition::{Definition, Kind, Value};
use super::topic::{self, TopicSetting};
use super::view::lookup;
use super::{GroupView, Settings, SettingsView, TopicView, catalog, dormant, group, keys};

/// Where a value comes from, numbered as on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicCluster = 3,
    Static = 4,
    Default = 5,
    Group = 8,
}

/// One setting of one resource.
#[derive(Clone, Debug)]
pub struct Described {
    pub name: Cow<'static, str>,
    /// None for a name that Kafka does not define. Its value may be a secret, and so is withheld.
    pub definition: Option<&'static Definition>,
    pub value: Option<String>,
    pub read_only: bool,
    /// Every value that is set for it under any of its names, the one in force first.
    pub layers: Vec<Layer>,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub name: Cow<'static, str>,
    pub value: Option<String>,
    pub source: Source,
}

impl Described {
    fn new(definition: &'static Definition, value: Option<String>, layers: Vec<Layer>) -> Self {
        Self { name: definition.name.into(), definition: Some(definition), value, read_only: false, layers }
    }

    fn of_broker(definition: &'static Definition, value: Option<String>, mut layers: Vec<Layer>) -> Self {
        let is_withheld = definition.kind == Kind::Password || definition.plug_in;
        if is_withheld {
            layers.retain(|layer| layer.source != Source::Default);
            layers.iter_mut().for_each(|layer| layer.value = None);
        }
        Self {
            definition: Some(definition).filter(|it| !it.plug_in),
            read_only: !definition.dynamic || is_throttle(definition),
            ..Self::new(definition, value.filter(|_| !is_withheld), layers)
        }
    }

    /// Whether it belongs to a feature that is off.
    pub fn is_dormant(&self) -> bool {
        dormant::DORMANT.iter().flat_map(|family| family.settings).any(|it| it.name == self.name)
    }

    /// Whether its value is withheld.
    pub fn is_sensitive(&self) -> bool {
        self.definition.is_none_or(|it| it.kind == Kind::Password)
    }

    pub fn source(&self) -> Source {
        self.layers.first().map_or(Source::Default, |layer| layer.source)
    }
}

fn layer(definition: &Definition, value: Option<Value<'_>>, source: Source) -> Option<Layer> {
    Some(Layer { name: definition.name.into(), value: Some(value?.shown()?), source })
}

impl SettingsView<'_> {
    /// This broker's settings. `facts` holds its own values of static settings, such as its listeners.
    pub fn describe_broker(&self, facts: Configs) -> Vec<Described> {
        let mut settings = Settings::clone(self.settings);
        settings.given.extend(facts);
        settings.given.extend(["node.id", "broker.id"].map(|name| (name.into(), self.node.to_string())));
        settings.given.insert("process.roles".into(), "broker".into());
        if let Some(rack) = self.settings.rack(self.node) {
            settings.given.insert(keys::BROKER_RACK.name().into(), rack);
        }
        let view = SettingsView { settings: &settings, ..*self };
        let shown = |(definition, _): (&'static Definition, _)| {
            let is_listed = !definition.hidden && definition.is_in(settings.release);
            Some(view.describe(definition)).filter(|it| is_listed || it.source() != Source::Default)
        };
        let inherited =
            unknown(self.cluster, Source::DynamicCluster).filter(|it| !self.own.contains_key(&*it.name));
        catalog::all()
            .filter_map(shown)
            .chain(unknown(self.own, Source::DynamicBroker))
            .chain(inherited)
            .chain(settings.given.iter().filter_map(|(name, value)| view.describe_prefixed(name, value)))
            .collect()
    }

    /// A listener's own setting, over the value that it hides.
    fn describe_prefixed(&self, name: &str, value: &str) -> Option<Described> {
        let (definition, _) = catalog::find(catalog::unprefixed(name)).filter(|(it, _)| it.name != name)?;
        let value = definition.parse(value).ok()?.shown();
        let own = Layer { name: name.to_owned().into(), value: value.clone(), source: Source::Static };
        let layers = [own].into_iter().chain(self.describe(definition).layers).collect();
        Some(Described {
            name: name.to_owned().into(),
            read_only: true,
            ..Described::of_broker(definition, value, layers)
        })
    }

    /// The settings that the metadata log holds for the whole cluster.
    pub fn describe_cluster(&self) -> Vec<Described> {
        let describe = |definition| {
            let set = layer(definition, lookup(self.cluster, definition), Source::DynamicCluster)?;
            Some(Described::of_broker(definition, set.value.clone(), vec![set]))
        };
        let known = catalog::all().filter_map(|(definition, _)| describe(definition));
        known.chain(unknown(self.cluster, Source::DynamicCluster)).collect()
    }

    fn describe(&self, definition: &'static Definition) -> Described {
        let is_synonym = |setting: &&&TopicSetting| {
            setting.synonyms.iter().any(|it| it.definition.name == definition.name)
        };
        let mut layers = match topic::ALL.iter().find(is_synonym) {
            Some(setting) => self.set_layers(setting.synonyms.iter().map(|synonym| &synonym.definition)),
            None => self.set_layers([definition].into_iter()),
        };
        layers.extend(self.default_layer(definition));
        Described::of_broker(definition, self.value(definition).shown(), layers)
    }

    fn set_layers<'d>(&self, names: impl Iterator<Item = &'d Definition> + Clone) -> Vec<Layer> {
        let sources = [
            (self.own, Source::DynamicBroker),
            (self.cluster, Source::DynamicCluster),
            (&self.settings.given, Source::Static),
        ];
        let within =
            |(configs, source)| names.clone().filter_map(move |it| layer(it, lookup(configs, it), source));
        sources.into_iter().flat_map(within).collect()
    }

    fn default_layer(&self, definition: &Definition) -> Option<Layer> {
        let value = lookup(&self.settings.defaults, definition)
            .unwrap_or_else(|| definition.of(self.settings.release).default_value());
        layer(definition, Some(value), Source::Default).filter(|_| !is_throttle(definition))
    }
}

/// Kafka keeps replication throttles apart from its other settings, and so shows them as read-only, with no default.
fn is_throttle(definition: &Definition) -> bool {
    definition.dynamic && definition.hidden
}

/// The entries of `configs` that are for a plug-in, or misspelt.
fn unknown(configs: &Configs, source: Source) -> impl Iterator<Item = Described> {
    configs.keys().filter(|name| catalog::find(name).is_none()).map(move |name| {
        let layers = vec![Layer { name: name.clone().into(), value: None, source }];
        Described { name: name.clone().into(), definition: None, value: None, read_only: true, layers }
    })
}

impl TopicView<'_> {
    pub fn describe(&self) -> Vec<Described> {
        let describe = |setting: &'static TopicSetting| {
            let definition = &setting.definition;
            let synonyms = setting.synonyms.iter().map(|synonym| &synonym.definition);
            let mut layers = Vec::from_iter(layer(definition, lookup(self.own, definition), Source::Topic));
            layers.extend(self.broker.set_layers(synonyms.clone()));
            layers.extend(synonyms.take(1).filter_map(|first| self.broker.default_layer(first)));
            Described::new(definition, self.value(setting).shown(), layers)
        };
        let shown = |it: &&TopicSetting| {
            (!it.definition.hidden && it.definition.is_in(self.broker.settings.release))
                || self.own.contains_key(it.definition.name)
        };
        topic::ALL.iter().copied().filter(shown).map(describe).collect()
    }
}

impl GroupView<'_> {
    pub fn describe(&self) -> Vec<Described> {
        let describe = |definition: &'static Definition| {
            let inherited = catalog::find(&format!("group.{}", definition.name));
            let default =
                inherited.map_or_else(|| definition.default_value(), |(it, _)| self.broker.value(it));
            let set = layer(definition, lookup(self.own, definition), Source::Group)
                .or_else(|| layer(definition, Some(default), Source::Default));
            let value = set.as_ref().and_then(|layer| layer.value.clone());
            Described::new(definition, value, Vec::from_iter(set))
        };
        group::ALL.iter().filter(|it| it.is_in(self.broker.settings.release)).map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use mootlog_base::NodeId;
    use mootlog_metadata::ConfigResource;

    use super::super::tests::{image, with};
    use super::*;

    fn show(described: &[Described], name: &str) -> String {
        let found = described.iter().find(|it| it.name == name).unwrap();
        let layers = found
            .layers
            .iter()
            .map(|it| format!(" {:?}:{}={}", it.source, it.name, it.value.as_deref().unwrap_or("null")));
        found.value.as_deref().unwrap_or("null").to_owned() + &layers.collect::<String>()
    }

    #[test]
    fn a_topic_shows_the_values_that_it_hides() {
        let (settings, image) =
            (with("log.roll.hours=1"), image(&[(ConfigResource::Cluster, "log.roll.ms", "5")]));
        let described = settings.view(NodeId(1), &image).topic("orders").describe();
        assert_eq!(show(&described, "segment.ms"), "5 DynamicCluster:log.roll.ms=5 Static:log.roll.hours=1");
        assert_eq!(show(&described, "retention.ms"), "604800000");
    }

    #[test]
    fn a_broker_shows_its_own_id_and_rack_and_our_defaults() {
        let (settings, image) = (with("node.id=7\nbroker.rack=a,b"), image(&[]));
        let described = settings.view(NodeId(2), &image).describe_broker(Configs::new());
        assert_eq!(show(&described, "node.id"), "2 Static:node.id=2");
        assert_eq!(show(&described, "broker.rack"), "b Static:broker.rack=b");
        assert_eq!(show(&described, "replica.fetch.backoff.ms"), "100 Default:replica.fetch.backoff.ms=100");
    }

    #[test]
    fn the_value_of_an_unknown_setting_is_withheld() {
        let (settings, image) = (with(""), image(&[(ConfigResource::Cluster, "a.password", "secret")]));
        let view = settings.view(NodeId(1), &image);
        for described in [view.describe_cluster(), view.describe_broker(Configs::new())] {
            assert_eq!(show(&described, "a.password"), "null DynamicCluster:a.password=null");
        }
    }
}
