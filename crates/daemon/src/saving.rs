//! Deciding when the state is written to the store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kubecred_lifecycle::Unsaved;
use kubecred_protocol::{Error, Result};

use crate::agent::{Agent, Attempt};
use crate::store::Contents;

const MIN_SAVE_INTERVAL: Duration = Duration::from_millis(250);
/// The pause after a save is this many times as long as the save, so that saving thousands of
/// leases takes a twentieth of the daemon's time at most.
const PAUSE_FACTOR: u32 = 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

impl Agent {
    /// Saves changed leases in batches, and changed logins at once.
    pub async fn run_saver(self: Arc<Self>) {
        loop {
            self.save_needed.notified().await;
            let started = Instant::now();
            let pause = match self.save(Unsaved::Leases).await {
                Ok(()) => MIN_SAVE_INTERVAL.max(started.elapsed() * PAUSE_FACTOR),
                Err(_) => RETRY_INTERVAL,
            };
            let login_changed = self.wait_for(|state, _| {
                let is_urgent =
                    state.lifecycle.unsaved() == Unsaved::Logins && state.save_error.is_none();
                if is_urgent { Attempt::Done(()) } else { Attempt::Wait(None) }
            });
            let _ = tokio::time::timeout(pause, login_changed).await;
        }
    }

    /// Saves the state if it has an unsaved change of at least this importance.
    pub async fn save(self: &Arc<Self>, threshold: Unsaved) -> Result<()> {
        // The save is spawned, so that a caller who disconnects cannot leave it half done.
        let saved = self.background.spawn(self.clone().write_snapshot(threshold));
        saved.await.map_err(|error| Error::transient(error.to_string()))?
    }

    async fn write_snapshot(self: Arc<Self>, threshold: Unsaved) -> Result<()> {
        let _guard = self.save_lock.lock().await;
        let snapshot = self.update(|state, now| {
            let unsaved = Some(state.lifecycle.unsaved()).filter(|it| *it >= threshold)?;
            let (lifecycle, failures) = (state.lifecycle.snapshot(now), state.failures.recent(now));
            Some((unsaved, Contents { salt: self.password_hasher.salt, lifecycle, failures }))
        });
        let Some((unsaved, contents)) = snapshot else { return Ok(()) };
        let agent = self.clone();
        let written = tokio::task::spawn_blocking(move || agent.store.save(&contents)).await;
        let result = written.map_err(|error| Error::transient(error.to_string())).flatten();
        self.update(|state, _| {
            if let Err(error) = &result {
                state.lifecycle.mark_unsaved(unsaved);
                if state.save_error.is_none() {
                    tracing::error!("{error}");
                }
            }
            state.save_error = result.clone().err();
        });
        if self.store.is_lock_deleted() {
            tracing::warn!("the store's folder was removed, so this daemon stops");
            self.stop_requested.notify_one();
        }
        result
    }
}
