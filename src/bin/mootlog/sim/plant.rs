//! `--plant`, which only a build with the `planted-bugs` feature honours, and `--harm-only`, which goes with it.

use mootlog_simulation::Runner;

use crate::UsageError;

#[derive(Debug, clap::Args)]
pub(crate) struct Plant {
    /// Switch a known bug on; `mootlog sim --plant list` prints their names
    #[arg(long, value_name = "NAME", hide = !cfg!(feature = "planted-bugs"))]
    plant: Option<String>,
    /// Leave out the models of the brokers' decisions, to see what harm a wrong decision does
    #[arg(long, hide = !cfg!(feature = "planted-bugs"))]
    harm_only: bool,
}

impl Plant {
    /// The runner that was asked for, or none if that was only the list.
    pub(crate) fn runner(&self) -> anyhow::Result<Option<Runner>> {
        let runner = self.plant.as_deref().map_or(Ok(Some(Runner::new())), planted)?;
        Ok(if self.harm_only { runner.map(Runner::harm_only) } else { runner })
    }

    /// What a command needs to repeat this.
    pub(crate) fn flag(&self) -> String {
        self.plant
            .iter()
            .map(|name| format!(" --plant {name}"))
            .chain(self.harm_only.then(|| " --harm-only".into()))
            .collect()
    }
}

#[cfg(feature = "planted-bugs")]
fn planted(name: &str) -> anyhow::Result<Option<Runner>> {
    use mootlog_base::{Bug, nearest};

    let names = || Bug::ALL.iter().map(|bug| bug.name());
    if name == "list" {
        crate::print(String::from_iter(names().flat_map(|name| [name, "\n"])))?;
        return Ok(None);
    }
    let bug = Bug::ALL.iter().find(|bug| bug.name() == name).ok_or_else(|| {
        UsageError(format!(
            "there is no planted bug {name:?}; the nearest is {}",
            nearest(name, names()).unwrap_or_default()
        ))
    })?;
    Ok(Some(Runner::new().plant(*bug)))
}

#[cfg(not(feature = "planted-bugs"))]
fn planted(_: &str) -> anyhow::Result<Option<Runner>> {
    Err(UsageError(
        "--plant needs a build with --features planted-bugs; this one has no bugs to switch on".into(),
    )
    .into())
}
