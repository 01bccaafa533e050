//! Deciding whether a folder's files are sealed, and getting the key for that.
//!
//! The key is made by the first write, so a process that saves nothing adds nothing to the keyring.
//! A locked keyring may show its dialog only at the start of a process that cannot do without it,
//! and once for each login. Otherwise it is only asked whether it is still locked.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use kubecred_os::write_atomically;
use kubecred_protocol::{Error, Result, StoreKind, variables};
use kubecred_sources::{Feature, Policy};

use super::format::{PLAIN, SEALED};
use super::keyring::{check_keyring_is_unlocked, end_pause};
use super::seal::SealingKey;

/// The file that names the folder's key, so that no second key is made while a file is missing.
const KEY_ID: &str = "key-id";

pub struct Sealer {
    pub folder: PathBuf,
    /// Whether a write must fail instead of leaving a plain file.
    is_required: bool,
    state: Mutex<State>,
    may_show_dialog: AtomicBool,
}

#[derive(Clone)]
enum State {
    /// `KUBECRED_STORE` is `file`.
    Off,
    /// The keyring is locked or does not answer, which may change at any time.
    Waiting(Error),
    /// The keyring is unlocked, but gave no key. Asking again might show a dialog each time.
    Refused(Error),
    /// The keyring is unlocked, and nothing has needed the key yet.
    Unlocked,
    Key(Arc<SealingKey>),
}

impl Sealer {
    pub fn with_key(folder: &Path, key: SealingKey) -> Self {
        Self::with_state(folder, true, State::Key(Arc::new(key)))
    }

    /// Fails if the folder's files must be sealed, and cannot be.
    pub fn new(folder: &Path) -> Result<Self> {
        Self::under(&*Policy::load()?, folder)
    }

    /// Like [`Self::new`], but no policy keeps a plain store that exists from opening, so that its
    /// logins can be ended. The daemon serves nothing from a store that the policy forbids.
    pub fn for_store(folder: &Path) -> Result<Self> {
        match Self::new(folder) {
            Err(_) if folder.join(PLAIN).exists() => Self::under(&Policy::default(), folder),
            result => result,
        }
    }

    fn under(policy: &Policy, folder: &Path) -> Result<Self> {
        let requested = requested_store()?;
        let refusal = policy.check(Feature::UnsealedStore, "an unsealed store").err();
        let allows_plain = refusal.is_none();
        let refusal = refusal.map(|error| error.message).unwrap_or_default();
        let forbidden = |why: &str| {
            Error::permanent(format!("{refusal}, and {why}"))
                .hint("use a keyring, or set KUBECRED_STORE=memory")
        };
        if requested == Some(StoreKind::File) {
            if !allows_plain {
                return Err(forbidden("KUBECRED_STORE is file"));
            }
            return Ok(Self::with_state(folder, false, State::Off));
        }
        let expects_keyring = requested == Some(StoreKind::Keyring) || folder.join(SEALED).exists();
        let is_required = expects_keyring || !allows_plain;
        let state = match check_keyring_is_unlocked() {
            Ok(()) => State::Unlocked,
            Err(_) if is_required => match find_or_create_key(folder) {
                Ok(key) => State::Key(key),
                Err(error) if expects_keyring => return Err(error),
                Err(error) => return Err(forbidden(&error.message)),
            },
            Err(error) => State::Waiting(error),
        };
        Ok(Self::with_state(folder, is_required, state))
    }

    fn with_state(folder: &Path, is_required: bool, state: State) -> Self {
        Self {
            folder: folder.into(),
            is_required,
            state: Mutex::new(state),
            may_show_dialog: AtomicBool::new(false),
        }
    }

    /// The key for a write, or `None` to write a plain file.
    pub fn key(&self) -> Result<Option<Arc<SealingKey>>> {
        let may_show_dialog = self.may_show_dialog.swap(false, Ordering::Relaxed);
        let old = self.state().clone();
        let new = match old {
            State::Off | State::Key(_) => old,
            _ if may_show_dialog => {
                end_pause(&self.folder);
                find_or_create_key(&self.folder).map_or_else(State::Waiting, State::Key)
            }
            State::Refused(_) => old,
            State::Waiting(_) if !self.is_required => old,
            State::Waiting(_) | State::Unlocked => match check_keyring_is_unlocked() {
                Ok(()) => find_or_create_key(&self.folder).map_or_else(State::Refused, State::Key),
                Err(error) => State::Waiting(error),
            },
        };
        *self.state() = new.clone();
        match new {
            State::Key(key) => Ok(Some(key)),
            State::Waiting(error) | State::Refused(error) if self.is_required => Err(error),
            _ => Ok(None),
        }
    }

    /// Lets a locked keyring show its dialog during the next write.
    pub fn allow_dialog(&self) {
        self.may_show_dialog.store(true, Ordering::Relaxed);
    }

    /// `false` once there is a key, or if none is wanted.
    pub fn may_need_keyring(&self) -> bool {
        !matches!(*self.state(), State::Off | State::Key(_))
    }

    pub fn is_waiting_for_keyring(&self) -> bool {
        matches!(*self.state(), State::Waiting(_))
    }

    /// Notices if the keyring has been unlocked or started. This may block, but shows no dialog.
    pub fn check_keyring(&self) {
        let checked = check_keyring_is_unlocked();
        let mut state = self.state();
        if matches!(*state, State::Waiting(_)) {
            *state = checked.map_or_else(State::Waiting, |()| State::Unlocked);
        }
    }

    /// Why the next write will leave a plain file, if it will.
    pub fn why_plain(&self) -> Option<String> {
        match &*self.state() {
            State::Off => Some("KUBECRED_STORE is file".into()),
            State::Waiting(error) | State::Refused(error) if !self.is_required => {
                Some(error.message.clone())
            }
            _ => None,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The kind of store that `KUBECRED_STORE` asks for.
pub fn requested_store() -> Result<Option<StoreKind>> {
    StoreKind::parse(env::var(variables::STORE).ok().as_deref())
}

/// Finds the folder's key in the keyring, or else makes one.
fn find_or_create_key(folder: &Path) -> Result<Arc<SealingKey>> {
    let path = folder.join(KEY_ID);
    if let Ok(key_id) = fs::read_to_string(&path)
        && let Some(key) = SealingKey::find(folder, &key_id)?
    {
        return Ok(Arc::new(key));
    }
    let key = SealingKey::create(folder)?;
    // Each sealed file names its key too, so a failure here at worst leaves an extra key in the
    // keyring.
    let _ = write_atomically(&path, key.key_id.as_bytes());
    Ok(Arc::new(key))
}
