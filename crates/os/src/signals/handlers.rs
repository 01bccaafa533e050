//! A command's stack of signal handlers.
//!
//! A signal goes to the newest [`Handler`] that names it, and from there to older handlers until
//! one catches it. A signal that no handler catches has its default effect. Handlers run on an
//! ordinary thread, so they may do anything that is quick.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::signal::Signal;
use super::terminate::terminate;
#[cfg(unix)]
use super::unix::Receiver;
#[cfg(windows)]
use super::windows::Receiver;

/// A static, because signals belong to the whole process.
static STACK: Mutex<Stack> = Mutex::new(Stack { receiver: None, entries: BTreeMap::new() });

/// What becomes of a signal after a handler has run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Propagation {
    Catch,
    /// The signal goes on to older handlers, and then has its default effect.
    PassOn,
}

/// Handles signals until it is dropped.
#[must_use]
pub struct Handler {
    position: u64,
}

impl Handler {
    /// `action` runs with the stack locked, so it must not create or drop a handler.
    pub fn new(
        signals: &[Signal],
        action: impl FnMut(Signal) -> Propagation + Send + 'static,
    ) -> io::Result<Self> {
        let mut stack = lock_stack();
        let receiver = match &mut stack.receiver {
            Some(receiver) => receiver,
            unstarted => unstarted.insert(Receiver::start(deliver_arrived)?),
        };
        for signal in signals {
            receiver.add(*signal)?;
        }
        let position = stack.entries.last_key_value().map_or(0, |(newest, _)| newest + 1);
        let entry = Entry { signals: signals.to_vec(), action: Box::new(action) };
        stack.entries.insert(position, entry);
        // A signal may have arrived before `add` had arranged to wake the thread.
        stack.deliver_arrived();
        Ok(Self { position })
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        let mut stack = lock_stack();
        stack.deliver_arrived();
        stack.entries.remove(&self.position);
    }
}

/// Runs `clean_up` when a termination signal arrives, and then lets the signal take its course.
pub fn before_termination(mut clean_up: impl FnMut() + Send + 'static) -> io::Result<Handler> {
    Handler::new(&Signal::TERMINATION, move |_| {
        clean_up();
        Propagation::PassOn
    })
}

/// Runs the handlers of all signals that have arrived, without waiting for the signal thread.
pub fn deliver_arrived() {
    lock_stack().deliver_arrived();
}

/// Acts as if `signal` had just arrived.
pub fn deliver(signal: Signal) {
    lock_stack().deliver(signal);
}

fn lock_stack() -> MutexGuard<'static, Stack> {
    STACK.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Stack {
    /// `None` until the first handler is made.
    receiver: Option<Receiver>,
    entries: BTreeMap<u64, Entry>,
}

struct Entry {
    signals: Vec<Signal>,
    action: Box<dyn FnMut(Signal) -> Propagation + Send>,
}

impl Stack {
    fn deliver_arrived(&mut self) {
        let Some(receiver) = &self.receiver else { return };
        for signal in receiver.take_arrived() {
            self.deliver(signal);
        }
    }

    fn deliver(&mut self, signal: Signal) {
        for entry in self.entries.values_mut().rev() {
            if entry.signals.contains(&signal) && (entry.action)(signal) == Propagation::Catch {
                return;
            }
        }
        if signal != Signal::Continue {
            terminate(signal);
        }
    }
}
