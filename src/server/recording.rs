//! The file that a cluster's inputs are kept in.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use mootlog_base::Now;
use mootlog_world::recording::Recorder;
use mootlog_world::{Command, Input, Output, WorldConfig};

use crate::Error;

/// By default it keeps nothing.
#[derive(Debug, Default)]
pub(crate) struct Recording {
    recorder: Option<Recorder<File>>,
    path: PathBuf,
}

impl Recording {
    pub(crate) fn create(path: Option<&Path>, config: &WorldConfig, began: Now) -> Result<Self, Error> {
        let Some(path) = path else { return Ok(Self::default()) };
        let recorder = File::create(path).and_then(|file| Recorder::new(file, config, began));
        Ok(Self { recorder: Some(recorder.map_err(|error| unwritable(path, &error))?), path: path.into() })
    }

    pub(super) fn check(&self, command: &Command) -> Result<(), Error> {
        Ok(self.recorder.iter().try_for_each(|recorder| recorder.check(command))?)
    }

    pub(super) fn input(&mut self, input: &Input) {
        self.recorder.iter_mut().for_each(|recorder| recorder.input(input));
    }

    pub(super) fn output(&mut self, output: &Output) {
        self.recorder.iter_mut().for_each(|recorder| recorder.output(output));
    }

    pub(super) fn flush(&mut self) {
        self.recorder.iter_mut().for_each(Recorder::flush);
    }

    pub(super) fn finish(self) -> Result<(), Error> {
        self.recorder
            .map(Recorder::finish)
            .transpose()
            .map(drop)
            .map_err(|error| unwritable(&self.path, &error))
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::invalid(format!("cannot write the recording {}: {error}", path.display()))
}
