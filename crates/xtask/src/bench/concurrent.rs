//! Runs scenarios that mostly wait at the same time, each with a distant Rancher of its own.

use std::panic::resume_unwind;
use std::thread::{Scope, ScopedJoinHandle};

use anyhow::Result;

use super::installation::{Builds, Installation};

/// A scenario that is running with the current build and with the baseline.
pub struct Pair<'scope, T>([ScopedJoinHandle<'scope, Result<T>>; 2]);

impl<'scope, T: Send + 'scope> Pair<'scope, T> {
    pub fn start(
        scope: &'scope Scope<'scope, '_>,
        builds: &'scope Builds,
        scenario: impl Fn(&Installation) -> Result<T> + Copy + Send + 'scope,
    ) -> Self {
        Self(
            builds.both().map(|build| scope.spawn(move || scenario(&build.with_distant_server()?))),
        )
    }

    /// The current build's result, then the baseline's.
    pub fn finish(self) -> Result<[T; 2]> {
        let [current, baseline] = self.0.map(|it| it.join().unwrap_or_else(|it| resume_unwind(it)));
        Ok([current?, baseline?])
    }
}
