//! Telling a person what a slow request is waiting for.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use kubecred_plugin::messages::{QUIET_WAIT, print_waiting_for};
use kubecred_protocol::{HEARTBEAT_INTERVAL, StoreKind, variables};

type Describe = Box<dyn Fn() -> Option<String> + Send>;

/// Prints the latest description, from a thread, once the wait has lasted [`QUIET_WAIT`].
pub struct WaitNotice {
    describe: Arc<Mutex<Describe>>,
    /// Dropping it ends the thread.
    _waiting: Sender<()>,
}

impl WaitNotice {
    pub fn start() -> Self {
        let describe = Arc::new(Mutex::<Describe>::new(Box::new(|| None)));
        let ((waiting, finished), shared) = (mpsc::channel(), describe.clone());
        let watch = move || {
            let mut delay = QUIET_WAIT;
            while finished.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
                let what = shared.lock().unwrap_or_else(PoisonError::into_inner)();
                what.inspect(|what| print_waiting_for(what));
                delay = HEARTBEAT_INTERVAL;
            }
        };
        if io::stderr().is_terminal() {
            let _ = thread::Builder::new().spawn(watch);
        }
        Self { describe, _waiting: waiting }
    }

    /// With `None`, nothing is printed.
    pub fn set(&self, what: Option<&str>) {
        let what = what.map(str::to_owned);
        self.set_with(move || what.clone());
    }

    pub fn set_with(&self, describe: impl Fn() -> Option<String> + Send + 'static) {
        *self.describe.lock().unwrap_or_else(PoisonError::into_inner) = Box::new(describe);
    }

    /// Describes the wait for the store to open, which is slow if the keyring shows a dialog.
    pub fn set_opening_store(&self) {
        self.set(Some(match StoreKind::parse(std::env::var(variables::STORE).ok().as_deref()) {
            Ok(None | Some(StoreKind::Keyring)) => {
                "the keyring, which may be asking to be unlocked"
            }
            _ => "the store to be read",
        }));
    }
}
