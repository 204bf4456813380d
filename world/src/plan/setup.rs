//! The `cluster` line, with which every plan begins.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use mootlog_base::{RarePath, nearest};
use mootlog_protocol::Release;
use mootlog_protocol::settings::{HIDDEN, is_secret};

use crate::line::{Argument, Named, Word, Words, compact};

const USAGE: &str = "cluster [brokers=N] [controllers=N] [kafka-version=3.9] [seed=N] [replicated] [latency=TIME..TIME] [client-latency=TIME..TIME] \
                     [split-frames] [torn-writes] [rare=PATH,...] [BROKER.SETTING=VALUE]...";
const MAX_LATENCY: Duration = Duration::from_millis(100);

/// The cluster of a plan, as in `cluster brokers=3 seed=7`. Whoever runs the plan decides what it leaves unsaid.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    /// How many brokers.
    pub brokers: Option<usize>,
    /// How many controllers.
    pub controllers: Option<usize>,
    /// The release of Kafka that the cluster begins as.
    pub kafka_version: Option<Release>,
    /// The source of ids, placement and timing.
    pub seed: Option<u64>,
    /// Whether topics have three replicas and `min.insync.replicas=2` unless told otherwise.
    pub replicated: bool,
    /// How long a message between two nodes takes.
    pub latency: Option<Latency>,
    /// How long bytes take to or from a client.
    pub client_latency: Option<Latency>,
    /// Whether frames sometimes arrive in pieces, or joined to the next.
    pub split_frames: bool,
    /// Whether a power cut can leave part of a write.
    pub torn_writes: bool,
    /// The legal but unusual paths that the brokers sometimes take.
    pub rare_paths: Option<Vec<RarePath>>,
    /// Broker settings.
    pub settings: Vec<(String, String)>,
}

/// The range from which a latency is drawn: `1ms..5ms`, or `2ms` for one that is fixed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Latency(pub RangeInclusive<Duration>);

impl Setup {
    /// Refuses a number of nodes that no cluster has.
    pub fn check(&self) -> Result<(), String> {
        for (key, count, most) in [("brokers", self.brokers, 99), ("controllers", self.controllers, 9)] {
            if let Some(count) = count.filter(|count| !(1..=most).contains(count)) {
                return Err(format!("\"{key}={count}\" is outside 1 to {most}"));
            }
        }
        Ok(())
    }

    /// The part of it that a cluster with real clients can honour.
    pub(super) fn live(&self) -> Self {
        let Self { brokers, controllers, kafka_version, seed, replicated, .. } = *self;
        Self {
            brokers,
            controllers,
            kafka_version,
            seed,
            replicated,
            settings: self.settings.clone(),
            ..Self::default()
        }
    }

    /// The same with `[hidden]` for each password and key.
    pub(super) fn concealed(mut self) -> Self {
        self.settings
            .iter_mut()
            .filter(|(key, _)| is_secret(key))
            .for_each(|(_, value)| *value = HIDDEN.into());
        self
    }

    pub(super) fn from_words(mut words: Words) -> Result<Self, String> {
        let setup = words.take().and_then(|setup: Self| {
            // The usual complaint would quote a part of the password.
            if words.peek().is_some() && setup.settings.iter().any(|(key, _)| is_secret(key)) {
                return Err(
                    "a word is not known here, or a password or a key with spaces needs quotes".into()
                );
            }
            words.end().and(setup.check()).map(|()| setup)
        });
        setup.map_err(|why| format!("{why} (usage: {USAGE})"))
    }
}

impl Argument for Setup {
    fn take(words: &mut Words) -> Result<Self, String> {
        let verb: String = words.take()?;
        if verb != "cluster" {
            return Err(format!("the first command is cluster, not {verb:?}"));
        }
        Ok(Self {
            brokers: words.named("brokers")?,
            controllers: words.named("controllers")?,
            kafka_version: words.named("kafka-version")?,
            seed: words.named("seed")?,
            replicated: words.named("replicated")?,
            latency: words.named("latency")?,
            client_latency: words.named("client-latency")?,
            split_frames: words.named("split-frames")?,
            torn_writes: words.named("torn-writes")?,
            rare_paths: words.named("rare")?,
            settings: words.pairs(|key| key.contains('.') || key == "listeners"),
        })
    }

    fn put(&self, line: &mut Vec<String>) {
        let Self {
            brokers,
            controllers,
            kafka_version,
            seed,
            replicated,
            latency,
            client_latency,
            split_frames,
            torn_writes,
            rare_paths,
            settings,
        } = self;
        line.push("cluster".into());
        brokers.put("brokers", line);
        controllers.put("controllers", line);
        kafka_version.put("kafka-version", line);
        seed.put("seed", line);
        replicated.put("replicated", line);
        latency.put("latency", line);
        client_latency.put("client-latency", line);
        split_frames.put("split-frames", line);
        torn_writes.put("torn-writes", line);
        rare_paths.put("rare", line);
        settings.put(line);
    }
}

impl Word for Latency {
    fn read(word: &str) -> Result<Self, String> {
        let (least, most) = word.split_once("..").unwrap_or((word, word));
        match Duration::read(least)?..=Duration::read(most)? {
            range if range.is_empty() => Err(format!("{word:?} ends before it starts")),
            range if *range.end() > MAX_LATENCY => Err(format!("{word:?} is over {MAX_LATENCY:?}")),
            range => Ok(Self(range)),
        }
    }

    fn write(&self) -> String {
        let (least, most) = (compact(*self.0.start()), compact(*self.0.end()));
        if least == most { most } else { format!("{least}..{most}") }
    }
}

impl Word for Vec<RarePath> {
    fn read(word: &str) -> Result<Self, String> {
        let named = |name| {
            RarePath::ALL.iter().copied().find(|path| path.name() == name).ok_or_else(|| {
                let nearest = nearest(name, RarePath::ALL.iter().map(|path| path.name())).unwrap_or_default();
                format!("there is no rare path {name:?}; the nearest is {nearest}")
            })
        };
        word.split_terminator(',').map(named).collect()
    }

    fn write(&self) -> String {
        Vec::from_iter(self.iter().map(|path| path.name())).join(",")
    }
}

impl FromStr for Setup {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        Self::from_words(Words::new(line)?)
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line())
    }
}
