//! The file that a cluster's inputs are kept in.

use std::io;
use std::path::{Path, PathBuf};

use mootlog_base::Now;
use mootlog_world::recording::Recorder;
use mootlog_world::{Command, Input, Output, WorldConfig};

use crate::{Error, OutputFile};

/// By default it keeps nothing.
#[derive(Debug, Default)]
pub(crate) struct Recording {
    recorder: Option<Recorder<OutputFile>>,
    path: PathBuf,
}

impl Recording {
    pub(crate) fn create<'a>(
        path: Option<&Path>,
        inputs: impl IntoIterator<Item = &'a Path>,
        config: &WorldConfig,
        began: Now,
    ) -> Result<Self, Error> {
        let Some(path) = path else { return Ok(Self::default()) };
        let recorder = Recorder::new(OutputFile::claim("recording", path, inputs)?, config, began);
        Ok(Self { recorder: Some(recorder.map_err(|error| unwritable(path, &error))?), path: path.into() })
    }

    /// Lets the recording replace what its file held.
    pub(crate) fn begin(&mut self) -> Result<(), Error> {
        self.recorder.iter_mut().try_for_each(|recorder| recorder.sink().begin())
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
