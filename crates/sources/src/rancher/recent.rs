//! Sharing the result of a request between the tasks that need it at about the same time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kubecred_protocol::{Result, Timestamp};
use tokio::sync::OnceCell;

use crate::TaskContext;

/// A value for each key, which is replaced by the default when it is too old.
#[derive(Default)]
pub struct Recent<T>(Mutex<HashMap<String, (Timestamp, Arc<T>)>>);

impl<T: Default> Recent<T> {
    /// Like [`Self::get`], but adds no entry.
    pub fn find(&self, key: &str, max_age: Duration) -> Option<Arc<T>> {
        let (made_at, value) = self.lock().get(key)?.clone();
        is_recent(made_at, max_age).then_some(value)
    }

    pub fn get(&self, key: &str, max_age: Duration) -> Arc<T> {
        let mut entries = self.lock();
        entries.retain(|_, (made_at, _)| is_recent(*made_at, max_age));
        entries.entry(key.into()).or_insert_with(|| (Timestamp::now(), Arc::default())).1.clone()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, (Timestamp, Arc<T>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Clone> Recent<OnceCell<Result<T>>> {
    /// Runs `fetch` unless there is a recent result. An error goes only to the tasks that waited.
    pub async fn get_or_fetch(
        &self,
        key: &str,
        max_age: Duration,
        fetch: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let fetch = || async { fetch.await.inspect_err(|_| drop(self.lock().remove(key))) };
        self.get(key, max_age).get_or_init(fetch).await.clone()
    }
}

/// Results are not shared between tokens: users see different things, and one token's refusal
/// must not end another login.
pub fn login_token_key(context: &TaskContext) -> Result<String> {
    Ok(format!("{}/{}", context.chain_id, context.login()?.id))
}

/// A time in the future is not recent, because the clock has been set back since.
pub fn is_recent(time: Timestamp, max_age: Duration) -> bool {
    (time..time + max_age).contains(&Timestamp::now())
}
