//! Waiting for a file inside a task.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs work that may wait for a file, such as one on a hung mount. In the daemon, the other tasks
/// move to another thread meanwhile. A command's single-threaded runtime just waits.
pub fn run_blocking<T>(work: impl FnOnce() -> T) -> T {
    if Handle::try_current()
        .is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
    {
        tokio::task::block_in_place(work)
    } else {
        work()
    }
}
