//! The `cluster` line, with which every plan begins.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use mootlog_base::{RarePath, nearest};
use mootlog_protocol::settings::{SettingEffect, Settings};
use mootlog_world::WorldConfig;

use super::Words;
use crate::SimulationError;

const USAGE: &str = "cluster [brokers=N] [controllers=N] [seed=N] [latency=TIME..TIME] [client-latency=TIME..TIME] \
                     [split-frames] [torn-writes] [rare=PATH,...] [BROKER.SETTING=VALUE]...";
const MAX_LATENCY: Duration = Duration::from_millis(100);

/// What a simulation is made of. It is read from, and displays as, a line like `cluster brokers=3 seed=7`.
#[derive(Clone, Debug)]
pub struct Setup {
    line: String,
    pub(crate) world: WorldConfig,
    pub(crate) client_latency: RangeInclusive<Duration>,
    /// Whether requests sometimes arrive in two pieces.
    pub(crate) split_frames: bool,
    pub(crate) rare_paths: Vec<RarePath>,
}

impl Setup {
    fn read(line: &str) -> Result<Self, String> {
        let mut words = Words::new(line)?;
        let verb: String = words.next()?;
        if verb != "cluster" {
            return Err(format!("the first command is cluster, not {verb:?}"));
        }
        let mut settings = Settings::for_brokers(words.count("brokers", 1..=99)?.unwrap_or(3) as usize);
        for (key, value) in words.settings() {
            if settings.set(key, value).map_err(|error| error.to_string())? != SettingEffect::Applied {
                return Err(format!("{key:?} has no effect in a simulation"));
            }
        }
        let mut world = WorldConfig::new(settings, words.option("seed")?.unwrap_or(0));
        world.controllers = words.count("controllers", 1..=9)?.unwrap_or(1) as usize;
        world.latency = latency(&mut words, "latency")?;
        world.torn_writes = words.flag("torn-writes");
        world.check().map_err(|error| error.to_string())?;
        let rare: String = words.option("rare")?.unwrap_or_default();
        let setup = Self {
            line: line.trim().into(),
            world,
            client_latency: latency(&mut words, "client-latency")?,
            split_frames: words.flag("split-frames"),
            rare_paths: rare.split_terminator(',').map(rare_path).collect::<Result<_, _>>()?,
        };
        words.end().map(|()| setup)
    }
}

fn latency(words: &mut Words<'_>, key: &'static str) -> Result<RangeInclusive<Duration>, String> {
    let range = words.option(key)?.unwrap_or(Duration::ZERO..=Duration::ZERO);
    if *range.end() > MAX_LATENCY { Err(format!("{key:?} is over {MAX_LATENCY:?}")) } else { Ok(range) }
}

fn rare_path(name: &str) -> Result<RarePath, String> {
    RarePath::ALL.iter().copied().find(|path| path.name() == name).ok_or_else(|| {
        let nearest = nearest(name, RarePath::ALL.iter().map(|path| path.name())).unwrap_or_default();
        format!("there is no rare path {name:?}; the nearest is {nearest}")
    })
}

impl FromStr for Setup {
    type Err = SimulationError;

    fn from_str(line: &str) -> Result<Self, SimulationError> {
        Self::read(line).map_err(|why| SimulationError::Malformed(format!("{why} (usage: {USAGE})")))
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line)
    }
}
