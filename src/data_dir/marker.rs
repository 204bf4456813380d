//! `mootlog.properties`, which says that a folder is a data directory, and of which cluster.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use mootlog_base::{NodeId, Uuid};
use mootlog_protocol::Release;
use mootlog_protocol::settings::{MAX_PROPERTIES_BYTES, parse_properties};
use mootlog_world::{FIRST_CONTROLLER, WorldConfig};

use super::{LOCK, Refusal};

/// Version 2 adds `broker.ids`. It is written only if that is needed, since a release that reads 1 would ignore it.
const FORMAT_VERSION: u64 = 2;
pub(super) const MARKER: &str = "mootlog.properties";

#[derive(Debug)]
pub(super) struct Marker {
    pub(super) cluster_id: Uuid,
    /// The release of Kafka that the cluster began as.
    pub(super) release: Release,
    /// How many it began with.
    brokers: usize,
    /// Which it has, once one has been added or removed.
    pub(super) broker_ids: Option<BTreeSet<NodeId>>,
    controllers: usize,
    pub(super) starts: u64,
}

impl Marker {
    /// The marker of a folder that can hold this cluster; a new one if the folder is empty or missing.
    pub(super) fn of(folder: &Path, config: &WorldConfig) -> Result<Self, Refusal> {
        let (brokers, controllers) = (config.settings.brokers(), config.controllers);
        if !folder.join(MARKER).exists() {
            for entry in folder.exists().then(|| fs::read_dir(folder)).transpose()?.into_iter().flatten() {
                let name = entry?.file_name();
                if ![LOCK, &format!("{MARKER}.tmp"), "lost+found"].iter().any(|harmless| name == *harmless) {
                    let reason = format!(
                        "it holds {name:?} and no {MARKER}, so it is not mootlog's or has lost that file"
                    );
                    return Err(format!("{reason}; name an empty folder").into());
                }
            }
            return Ok(Self {
                cluster_id: config.cluster_id,
                release: config.settings.release(),
                brokers,
                broker_ids: None,
                controllers,
                starts: 0,
            });
        }
        let marker = Self::read(folder)?;
        for (what, held, wanted) in
            [("brokers", marker.brokers, brokers), ("controllers", marker.controllers, controllers)]
        {
            if held != wanted {
                let of = if marker.broker_ids.is_some() { "that began with" } else { "of" };
                return Err(format!("it holds a cluster {of} {held} {what}, not {wanted}").into());
            }
        }
        Ok(marker)
    }

    pub(super) fn read(folder: &Path) -> Result<Self, Refusal> {
        let mut bytes = Vec::new();
        File::open(folder.join(MARKER))?.take(MAX_PROPERTIES_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        let properties = parse_properties(&bytes).map_err(|error| format!("{MARKER}: {error}"))?;
        let text = |name: &str| properties.iter().find(|it| it.name == name).map_or("", |it| it.value.trim());
        let damaged = |name: &str| format!("{MARKER} has no valid {name}");
        let number = |name: &str| text(name).parse::<u64>().map_err(|_| damaged(name));
        let version = number("version")?;
        if version > FORMAT_VERSION {
            return Err(format!(
                "its format is version {version}, and this mootlog reads up to {FORMAT_VERSION}"
            )
            .into());
        }
        // The count of starts comes last. With a digit lost, the topic ids of an earlier start would be drawn again.
        if bytes.last().is_some_and(u8::is_ascii_digit) {
            return Err(format!("{MARKER} is cut short: its last line has no end").into());
        }
        let broker_id = |word: &str| {
            word.trim().parse().ok().filter(|id| (1..FIRST_CONTROLLER.0).contains(id)).map(NodeId)
        };
        let broker_ids = || {
            text("broker.ids").split(',').map(broker_id).collect::<Option<_>>().ok_or(damaged("broker.ids"))
        };
        Ok(Self {
            broker_ids: (version >= 2).then(broker_ids).transpose()?,
            cluster_id: text("cluster.id").parse().map_err(|_| damaged("cluster.id"))?,
            release: match properties.iter().find(|it| it.name == "kafka.version") {
                Some(property) => property.value.parse().map_err(|_| damaged("kafka.version"))?,
                None => Release::V4_1,
            },
            brokers: number("brokers")?.try_into()?,
            controllers: number("controllers")?.try_into()?,
            starts: number("starts")?,
        })
    }

    pub(super) fn render(&self) -> String {
        let Self { cluster_id, release, brokers, broker_ids, controllers, starts } = self;
        let ids = broker_ids.as_ref().map(|ids| Vec::from_iter(ids.iter().map(NodeId::to_string)).join(","));
        let (version, ids) = ids.map_or((1, String::new()), |ids| (2, format!("broker.ids={ids}\n")));
        format!(
            "version={version}\ncluster.id={cluster_id}\nkafka.version={release}\nbrokers={brokers}\n{ids}controllers={controllers}\nstarts={starts}\n"
        )
    }
}
