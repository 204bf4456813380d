//! The folder of failures, each a script.

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use mootlog_base::Rng;
use mootlog_world::line::Syntax;
use mootlog_world::plan::{MAX_SCENARIO_BYTES, Plan, Scenario, conceal_all};
use mootlog_world::{Command, On};

use super::hunted::Failure;
use crate::{Error, OutputFile};

const EXTENSION: &str = "scenario";

/// The faults of each script in the folder, by name. The hunt at hand decides how they are judged.
pub(super) fn read(folder: &Path) -> Result<Vec<Vec<On>>, Error> {
    let unreadable = |path: &Path, error: &dyn std::fmt::Display| {
        Error::invalid(format!("cannot read {}: {error}", path.display()))
    };
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(|error| unreadable(folder, &error))?,
    };
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.retain(|path| {
        path.extension().is_some_and(|it| it.eq_ignore_ascii_case(EXTENSION)) && path.is_file()
    });
    paths.sort();
    let mut all = Vec::new();
    for path in paths {
        let mut bytes = Vec::new();
        let file = fs::File::open(&path)
            .and_then(|it| it.take(MAX_SCENARIO_BYTES as u64 + 1).read_to_end(&mut bytes));
        file.map_err(|error| unreadable(&path, &error))?;
        let faults = faults_of(&Scenario::parse(&bytes).map_err(|error| unreadable(&path, &error))?.plan);
        if faults.is_empty() {
            return Err(unreadable(&path, &"it has no `on` step, so it is no saved failure"));
        }
        all.push(faults);
    }
    Ok(all)
}

pub(super) fn faults_of(plan: &Plan) -> Vec<On> {
    let steps = plan.instructions.iter();
    let mut faults = Vec::from_iter(
        steps.filter_map(|step| if let Command::On(on) = &step.action { Some(on.clone()) } else { None }),
    );
    faults.iter_mut().take(1).for_each(|first| first.site.after_previous = false);
    faults
}

/// A failure's plan without its secrets, after a comment on how it failed.
pub(super) fn script(failure: &Failure) -> String {
    let Failure { symptom, failed, reruns, plan, .. } = failure;
    let (symptom, plan) = (symptom.replace(char::is_control, " "), conceal_all(&plan.to_string()));
    format!("# Found by mootlog hunt: {symptom}.\n# It failed {failed} of {reruns} reruns.\n{plan}")
}

/// The same faults get the same name, so a failure that is found again takes the place of its earlier file.
pub(super) fn write(folder: &Path, faults: &[On], script: &str) -> Result<PathBuf, Error> {
    let words = Vec::from_iter(
        faults.iter().map(|on| format!("{}-{}", on.site.api.to_lowercase(), on.injection.verb())),
    );
    let lines = String::from_iter(faults.iter().cloned().map(|on| Command::On(on).to_string()));
    let path =
        folder.join(format!("{}-{:06x}.{EXTENSION}", words.join("-"), Rng::new(0, &lines).below(1 << 24)));
    fs::create_dir_all(folder)
        .map_err(|error| Error::invalid(format!("cannot create {}: {error}", folder.display())))?;
    OutputFile::claim("script", &path, [])?.replace(script.as_bytes())?;
    Ok(path)
}
