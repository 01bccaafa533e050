//! Runs scenarios that mostly wait at the same time, each with a distant Rancher of its own.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope, ScopedJoinHandle};

use anyhow::Result;

use super::compared::Compared;
use super::installation::{Builds, Installation};

/// A scenario that is running with each build.
pub struct Scenario<'scope, T>(Compared<ScopedJoinHandle<'scope, Result<T>>>);

impl<'scope, T: Send + 'scope> Scenario<'scope, T> {
    pub fn start(
        scope: &'scope Scope<'scope, '_>,
        builds: &'scope Builds,
        scenario: impl Fn(&Installation) -> Result<T> + Copy + Send + 'scope,
    ) -> Self {
        Self(
            builds.each().map(|build| scope.spawn(move || scenario(&build.with_distant_server()?))),
        )
    }

    pub fn finish(self) -> Result<Compared<T>> {
        self.0.try_map(join)
    }
}

/// Runs one scenario with each build, and waits for the results.
pub fn run_scenario<T: Send>(
    builds: &Builds,
    scenario: impl Fn(&Installation) -> Result<T> + Copy + Send,
) -> Result<Compared<T>> {
    thread::scope(|scope| Scenario::start(scope, builds, scenario).finish())
}

pub fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|cause| resume_unwind(cause))
}

/// Held by a section for as long as it uses the processors, so that no other is timed meanwhile.
#[derive(Clone)]
pub struct Busy {
    _sender: Sender<()>,
}

/// Calls `start`, and returns its result once every copy of the [`Busy`] has been dropped.
pub fn wait_until_quiet<T>(start: impl FnOnce(Busy) -> T) -> T {
    let (sender, disconnected) = mpsc::channel();
    let started = start(Busy { _sender: sender });
    let _ = disconnected.recv();
    started
}
