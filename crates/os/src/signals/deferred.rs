//! Putting off Ctrl-C and other termination signals while there is something to clean up.
//!
//! A process that ends at once would leave a kubeconfig's lock file, which blocks kubectl, or a
//! login window's profile and session.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use super::handlers::{self, Handler, Propagation};
use super::signal::Signal;
use super::terminate::terminate;

static DEFERRED: Mutex<Option<Signal>> = Mutex::new(None);
/// A deferred signal ends the process after this time in any case: a file may hang.
const MAX_DELAY: Duration = Duration::from_secs(30);

/// A termination signal that arrives while this exists takes effect when this is dropped.
pub struct DeferredSignals {
    /// `None` if the process has no thread or descriptor to spare. Signals then act at once.
    handler: Option<Handler>,
}

impl DeferredSignals {
    pub fn begin() -> Self {
        Self { handler: Handler::new(&Signal::TERMINATION, defer).ok() }
    }

    pub fn has_arrived() -> bool {
        handlers::deliver_arrived();
        deferred().is_some()
    }
}

impl Drop for DeferredSignals {
    fn drop(&mut self) {
        self.handler = None;
        let signal = deferred().take();
        if let Some(signal) = signal {
            handlers::deliver(signal);
        }
    }
}

fn defer(signal: Signal) -> Propagation {
    let is_first = deferred().replace(signal).is_none();
    if is_first {
        thread::spawn(move || {
            thread::sleep(MAX_DELAY);
            if deferred().is_some() {
                terminate(signal);
            }
        });
    }
    Propagation::Catch
}

fn deferred() -> MutexGuard<'static, Option<Signal>> {
    DEFERRED.lock().unwrap_or_else(PoisonError::into_inner)
}
