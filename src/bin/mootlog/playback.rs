//! `mootlog play`, for a recording.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::ExitCode;

use anyhow::anyhow;
use mootlog::page::{Page, PageFile};
use mootlog_report::trace::Exchange;
use mootlog_world::World;
use mootlog_world::recording::{Ending, MAGIC, Playback, PlaybackError, RELEASE};

use crate::UsageError;

/// Which of a recording's requests to list.
#[derive(Debug, clap::Args)]
pub(crate) struct Listing {
    /// List a recording's requests with their replies, each when it ends
    #[arg(long)]
    requests: bool,
    /// List only the requests of this client.id; repeatable
    #[arg(long = "client", value_name = "ID")]
    clients: Vec<String>,
    /// List only the requests of this API; repeatable
    #[arg(long = "api", value_name = "NAME", value_parser = |name: &str| mootlog_world::api_named(name).map(|api| api.name))]
    apis: Vec<&'static str>,
}

impl Listing {
    pub(crate) fn is_wanted(&self) -> bool {
        self.requests || !self.clients.is_empty() || !self.apis.is_empty()
    }

    fn shows(&self, request: &Exchange) -> bool {
        self.is_wanted()
            && (self.clients.is_empty() || self.clients.contains(&request.client))
            && (self.apis.is_empty() || self.apis.contains(&request.api.as_str()))
    }
}

/// Whether a file is a recording, and all its bytes. It is opened once, as it may be a pipe.
pub(crate) fn open(path: &Path) -> io::Result<(bool, impl Read + use<>)> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&mut file).take(MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok((
        start.first() == MAGIC.first() && MAGIC.starts_with(&start),
        BufReader::new(Cursor::new(start).chain(file)),
    ))
}

pub(crate) fn run(
    name: &str,
    source: impl Read,
    html: Option<PageFile>,
    listing: &Listing,
) -> anyhow::Result<ExitCode> {
    let refuse = |error: PlaybackError| match error {
        PlaybackError::Mismatch(_) => anyhow!("{name}: {error}"),
        PlaybackError::Io(_) | PlaybackError::Unplayable { .. } => {
            UsageError(format!("{name}: {error}")).into()
        }
    };
    let mut playback = Playback::open(source).map_err(refuse)?;
    if playback.release() != RELEASE {
        let release: String = playback.release().chars().take(40).collect();
        warn(&format!(
            "{name} was made by mootlog {} and this is {RELEASE}, so it may not match",
            release.escape_debug()
        ));
    }
    playback.world().keep_timeline();
    let mut out = io::BufWriter::new(io::stdout());
    let mut list = |requests: &[Exchange]| {
        requests.iter().filter(|it| listing.shows(it)).for_each(|it| _ = writeln!(out, "{it}"))
    };
    let watch = |world: &mut World| {
        if listing.is_wanted() {
            list(&world.take_ended_requests());
        }
    };
    // A run that broke one of our invariants breaks it again here, and the panic has said which.
    let ending = catch_unwind(AssertUnwindSafe(|| playback.play_watching(watch)))
        .map_err(|_| anyhow!("{name}: the cluster failed after {} identical replies", playback.replies()))?;
    let (replies, world) = (playback.replies(), playback.world());
    list(&Vec::from_iter(world.trace().requests.into_iter().filter(|it| it.end.is_none())));
    drop(out);
    if let Some(file) = html {
        file.write(&Page::of_world(format!("the recording {name}"), world)?)?;
    }
    if ending.map_err(refuse)? == Ending::Cut {
        warn(&format!("{name} is cut short, and was played up to the cut"));
    }
    let checked = match replies {
        0 => "there is no reply to check".into(),
        1 => "the one reply is the same".into(),
        _ => format!("all {replies} replies are the same"),
    };
    crate::print(format_args!("played {}: {checked}\n{}", world.now().mono, world.whole_verdict()))?;
    Ok(ExitCode::SUCCESS)
}

fn warn(message: &str) {
    _ = writeln!(std::io::stderr(), "mootlog: {message}");
}
