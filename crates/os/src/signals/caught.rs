//! Catching signals for code that waits for them, with any async runtime or none.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::{future, io, mem};

use super::handlers::{self, Handler, Propagation};
use super::signal::Signal;

/// While this exists, its signals are recorded and have no other effect.
pub struct Signals {
    inbox: Arc<Mutex<Inbox>>,
    _handler: Handler,
}

#[derive(Default)]
struct Inbox {
    arrived: BTreeSet<Signal>,
    waker: Option<Waker>,
}

impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let inbox = Arc::new(Mutex::new(Inbox::default()));
        let shared = inbox.clone();
        let handler = Handler::new(signals, move |signal| {
            let mut inbox = lock(&shared);
            inbox.arrived.insert(signal);
            if let Some(waker) = inbox.waker.take() {
                waker.wake();
            }
            Propagation::Catch
        })?;
        Ok(Self { inbox, _handler: handler })
    }

    pub fn catch_termination() -> io::Result<Self> {
        Self::catch(&Signal::TERMINATION)
    }

    /// Whether a signal has arrived that [`Self::take`] has not returned.
    pub fn has_arrived(&self) -> bool {
        handlers::deliver_arrived();
        !lock(&self.inbox).arrived.is_empty()
    }

    /// Waits until [`Self::has_arrived`] is true.
    pub async fn wait(&mut self) {
        handlers::deliver_arrived();
        future::poll_fn(|context| {
            let mut inbox = lock(&self.inbox);
            if inbox.arrived.is_empty() {
                inbox.waker = Some(context.waker().clone());
                return Poll::Pending;
            }
            Poll::Ready(())
        })
        .await;
    }

    /// The signals that have arrived since the last call.
    pub fn take(&mut self) -> BTreeSet<Signal> {
        handlers::deliver_arrived();
        mem::take(&mut lock(&self.inbox).arrived)
    }
}

fn lock(inbox: &Mutex<Inbox>) -> MutexGuard<'_, Inbox> {
    inbox.lock().unwrap_or_else(PoisonError::into_inner)
}
