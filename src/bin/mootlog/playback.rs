//! `mootlog play`, for a recording.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::ExitCode;

use anyhow::anyhow;
use mootlog_world::recording::{Ending, MAGIC, Playback, PlaybackError, RELEASE};

use crate::UsageError;
use mootlog::page::{Page, PageFile};

/// Whether a file is a recording, and all its bytes. It is opened once, as it may be a pipe.
pub(crate) fn open(path: &Path) -> io::Result<(bool, impl Read + use<>)> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok((
        start.first() == MAGIC.first() && MAGIC.starts_with(&start),
        BufReader::new(Cursor::new(start).chain(file)),
    ))
}

pub(crate) fn run(name: &str, source: impl Read, html: Option<PageFile>) -> anyhow::Result<ExitCode> {
    let refuse = |error: PlaybackError| match error {
        PlaybackError::Mismatch(_) => anyhow!("{name}: {error}"),
        _ => UsageError(format!("{name}: {error}")).into(),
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
    // A run that broke one of our invariants breaks it again here, and the panic has said which.
    let ending = catch_unwind(AssertUnwindSafe(|| playback.play()))
        .map_err(|_| anyhow!("{name}: the cluster failed after {} identical replies", playback.replies()))?;
    let (replies, world) = (playback.replies(), playback.world());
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
    crate::print(format_args!("played {}: {checked}\n{}", world.now().mono, world.verdict()))?;
    Ok(ExitCode::SUCCESS)
}

fn warn(message: &str) {
    use std::io::Write;
    _ = writeln!(std::io::stderr(), "mootlog: {message}");
}
