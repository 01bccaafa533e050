//! Running async code from a command, which is otherwise synchronous.

use kubecred_protocol::{Error, Result};

/// Runs a future to its end, on a new single-threaded runtime.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Error::transient(format!("cannot start: {error}")))?.block_on(future)
}
