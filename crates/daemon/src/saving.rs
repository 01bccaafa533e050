//! Deciding when the state is written to the store.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use kubecred_lifecycle::SaveUrgency;
use kubecred_protocol::{Component, Error, Key, Result};
use kubecred_sources::Sources;
use tokio::runtime::Handle;

use crate::mode::Mode;
use crate::shared_state::SharedState;
use crate::state::State;
use crate::store::{Contents, Sealer, Store};

const MIN_SAVE_INTERVAL: Duration = Duration::from_millis(250);
/// The pause after a save is this many times as long as the save, so that saving thousands of
/// leases takes a twentieth of the daemon's time at most.
const PAUSE_FACTOR: u32 = 20;
/// A save that waited for the keyring's dialog must not put off the next one for minutes.
const MAX_SAVE_INTERVAL: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// The minimum time between two checks of a keyring that was locked or missing.
const KEYRING_CHECK_PAUSE: Duration = Duration::from_secs(2);
/// The maximum time between two checks of the keyring, if there are no requests.
const KEYRING_CHECK_INTERVAL: Duration = Duration::from_mins(5);

pub struct Saver {
    state: Arc<SharedState>,
    store: Arc<Store>,
    sources: Sources,
    /// The salt of the password hashes in stored keys.
    salt: Key,
    mode: Mode,
    background: Handle,
    /// Held during a save, so that an older snapshot cannot overwrite a newer one.
    lock: tokio::sync::Mutex<()>,
    last_error: Mutex<Option<Error>>,
}

impl Saver {
    pub fn new(
        state: Arc<SharedState>,
        store: Arc<Store>,
        sources: Sources,
        salt: Key,
        mode: Mode,
        background: Handle,
    ) -> Self {
        let lock = tokio::sync::Mutex::default();
        Self { state, store, sources, salt, mode, background, lock, last_error: Mutex::default() }
    }

    /// Why the last save failed, if it did.
    pub fn last_error(&self) -> Option<Error> {
        self.last_error.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Saves changed leases in batches, and changed logins at once.
    pub async fn run(self: Arc<Self>) {
        self.background.spawn(self.clone().seal_when_possible());
        loop {
            self.state.save_needed.notified().await;
            let started = Instant::now();
            let pause = match self.save(SaveUrgency::Soon).await {
                Ok(()) => {
                    (started.elapsed() * PAUSE_FACTOR).clamp(MIN_SAVE_INTERVAL, MAX_SAVE_INTERVAL)
                }
                Err(_) => RETRY_INTERVAL,
            };
            let can_wait = |state: &State| {
                state.lifecycle.unsaved() < SaveUrgency::Now || self.last_error().is_some()
            };
            self.state.wait_while(pause, can_wait).await;
        }
    }

    /// While the store is unsealed because no keyring is available, checks the keyring after each
    /// request, and seals the store as soon as it can.
    async fn seal_when_possible(self: Arc<Self>) {
        let Some(sealer) = &self.store.sealer else { return };
        while sealer.may_need_keyring() {
            let request = self.store.request_arrived.notified();
            let _ = tokio::time::timeout(KEYRING_CHECK_INTERVAL, request).await;
            if sealer.is_waiting_for_keyring() {
                let store = self.store.clone();
                let check = move || store.sealer.iter().for_each(Sealer::check_keyring);
                let _ = tokio::task::spawn_blocking(check).await;
                if self.store.has_unsealed_copy() {
                    self.state.update(|state, _| state.lifecycle.mark_unsaved(SaveUrgency::Soon));
                }
            }
            tokio::time::sleep(KEYRING_CHECK_PAUSE).await;
        }
    }

    /// Fails if a save would probably fail.
    pub async fn check_writable(self: &Arc<Self>) -> Result<()> {
        let store = self.store.clone();
        let checked = self.background.spawn_blocking(move || store.check_writable()).await;
        checked.map_err(|error| Error::transient(error.to_string()))?
    }

    /// Fails unless every login is on disk. The hint says what becomes of those that are not.
    pub async fn ensure_logins_saved(self: &Arc<Self>) -> Result<()> {
        let Err(error) = self.save(SaveUrgency::Now).await else { return Ok(()) };
        let error = error.component(Component::Store);
        if self.mode == Mode::InProcess {
            return Err(error);
        }
        Err(error
            .hint("fix that; the daemon has the change in memory, and keeps trying to save it"))
    }

    /// Saves the state if it has an unsaved change of at least this urgency.
    pub async fn save(self: &Arc<Self>, threshold: SaveUrgency) -> Result<()> {
        // The save is spawned, so that a caller who disconnects cannot leave it half done.
        let saved = self.background.spawn(self.clone().write_snapshot(threshold));
        saved.await.map_err(|error| Error::transient(error.to_string()))?
    }

    async fn write_snapshot(self: Arc<Self>, threshold: SaveUrgency) -> Result<()> {
        let _guard = self.lock.lock().await;
        if self.state.update(|state, _| state.lifecycle.unsaved()) < threshold {
            return Ok(());
        }
        let (unsaved, contents, ends) = self.state.update(|state, now| {
            let unsaved = state.lifecycle.unsaved();
            let lifecycle = state.lifecycle.snapshot(now);
            let contents =
                Contents { salt: self.salt, lifecycle, failures: state.failures.recent(now) };
            (unsaved, contents, state.login_ends(&self.sources))
        });
        let store = self.store.clone();
        let write = move || store.save(contents).map(|()| store.save_login_ends(&ends));
        let written = tokio::task::spawn_blocking(write).await;
        let result = written.map_err(|error| Error::transient(error.to_string())).flatten();
        let was_failing = self.last_error().is_some();
        *self.last_error.lock().unwrap_or_else(PoisonError::into_inner) = result.clone().err();
        if let Err(error) = &result {
            self.state.update(|state, _| state.lifecycle.mark_unsaved(unsaved));
            if !was_failing {
                tracing::error!("{error}");
            }
        }
        if self.store.is_lock_deleted() {
            tracing::warn!("the store's folder was removed, so this daemon stops");
            self.state.stop_requested.notify_one();
        }
        result
    }
}
