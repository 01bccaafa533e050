//! Reading a caller's files, with a time limit.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kubecred_protocol::{Error, Invocation, Result};

const FILE_TIMEOUT: Duration = Duration::from_mins(1);

/// Runs work that reads a caller's files on another thread. A thread that waits for a file cannot
/// be cancelled, so equal invocations share a lock: a client that keeps retrying occupies one
/// thread, not one for each try.
#[derive(Default)]
pub struct FileReader {
    /// The locks in use, by the hash of their invocation.
    locks: Mutex<BTreeMap<u64, Arc<tokio::sync::Mutex<()>>>>,
}

impl FileReader {
    pub async fn run<T: Send + 'static>(
        &self,
        invocation: Option<&Invocation>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let lock = invocation.map(|it| self.lock_for(it)).unwrap_or_default();
        let run = async {
            let guard = lock.lock_owned().await;
            let finished = tokio::task::spawn_blocking(move || {
                let _guard = guard;
                work()
            });
            finished.await.map_err(|error| Error::permanent(error.to_string()))?
        };
        tokio::time::timeout(FILE_TIMEOUT, run).await.map_err(|_| {
            Error::transient("a file that this call needs could not be read within a minute")
                .hint("check whether a network mount hangs, such as the one with your kubeconfig")
        })?
    }

    fn lock_for(&self, invocation: &Invocation) -> Arc<tokio::sync::Mutex<()>> {
        let mut hasher = DefaultHasher::new();
        for text in invocation.arguments.iter().chain(invocation.variables.values()) {
            text.expose().hash(&mut hasher);
        }
        invocation.directory.hash(&mut hasher);
        let mut locks = self.locks.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|_, lock| Arc::strong_count(lock) > 1);
        locks.entry(hasher.finish()).or_default().clone()
    }
}
