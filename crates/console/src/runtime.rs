//! Running async code from a command, which is otherwise synchronous.

use kubecred_protocol::{Error, Result};
use tokio::runtime::{Builder, Runtime};

/// Runs a future to its end, on a new single-threaded runtime.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    new_runtime()?.block_on(future)
}

pub fn new_runtime() -> Result<Runtime> {
    let runtime = Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Error::transient(format!("cannot start: {error}")))
}
