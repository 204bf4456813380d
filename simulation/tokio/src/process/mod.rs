//! Processes, from the builder's methods down to the C library.

mod actor;
mod clock;
mod entropy;
mod guest;
mod host;
mod life;
mod links;
mod logging;
mod machine;
mod network;
mod random;
#[allow(unsafe_code)]
mod sys;

use std::sync::Arc;

use mootlog_simulation::SimulationBuilder;

pub use host::{Error, Host};
#[doc(hidden)]
pub use random::at_start;

use actor::Process;
use life::Main;

/// Prepares a test binary for processes. Put it once in each, at any place.
#[macro_export]
macro_rules! install {
    () => {
        const _: () = {
            #[used]
            #[unsafe(link_section = ".init_array")]
            static AT_START: extern "C" fn() = $crate::at_start;
        };
    };
}

/// Adds async programs to a [`SimulationBuilder`].
///
/// `main` is called in every run, again after each crash, and for a second copy. It runs on a tokio runtime of its
/// own. A panic in any of its tasks or threads fails the seed.
pub trait Processes: Sized {
    /// Adds a program that runs to its end, under a name of one word. An error fails the seed, and so does a stall.
    fn process<F>(self, name: &str, main: impl Fn(Host) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + 'static;

    /// Adds a program that need not end, and that is started again after an error, as a supervisor would.
    ///
    /// The run ends once the processes have, the services are quiet and the checks pass, or else after three
    /// more minutes.
    fn service<F>(self, name: &str, main: impl Fn(Host) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + 'static;
}

impl Processes for SimulationBuilder {
    fn process<F>(self, name: &str, main: impl Fn(Host) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + 'static,
    {
        add(self, name, false, Arc::new(move |host| Box::pin(main(host))))
    }

    fn service<F>(self, name: &str, main: impl Fn(Host) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + 'static,
    {
        add(self, name, true, Arc::new(move |host| Box::pin(main(host))))
    }
}

fn add(builder: SimulationBuilder, name: &str, is_service: bool, main: Main) -> SimulationBuilder {
    let make = move || Process::new(main.clone(), is_service);
    builder.program(name, is_service, sys::check_installed().map(|()| make).map_err(String::from))
}
