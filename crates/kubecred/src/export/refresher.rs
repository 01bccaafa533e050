//! Keeping an export's files fresh.
//!
//! The daemon decides when a lease is checked and replaced. The export only asks for each lease
//! every few seconds, and copies what has changed. It holds no connection between calls, so the
//! daemon may be restarted or replaced, or be turned off.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{env, iter, thread};

use kubecred_protocol::{Error, ExportedLease, Paths, Result, StoreKind, Timestamp, variables};

use super::call_limit::CallLimit;
use super::contexts::Export;
use super::leases::{ContextLease, replace_due};
use super::writer::{Destination, Update, Writer};
use crate::client::{daemon_is_off, prepared_paths};
use crate::supervisor::Supervisor;

/// With the daemon's check every 15 s, a revoked token is replaced within half a minute.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// How often to ask while a lease's replacement is overdue.
const OVERDUE_POLL_INTERVAL: Duration = Duration::from_secs(2);
/// With no valid lease, every call runs the wrapped plugin: the daemon applies no backoff then.
const FAILED_PLUGIN_INTERVAL: Duration = Duration::from_secs(20);
/// Makes a call arrive just after a renewal is due, so that it waits for the new token.
const RENEWAL_DELAY: Duration = Duration::from_millis(50);
/// The pause after each batch of updates. Each batch checks that every file still exists and may
/// rewrite the kubeconfig, which is too much work to do for each context's update.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// How long the end of an export waits for calls that are under way.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// Has a thread for each context, so that a slow server delays no other context, and one that
/// writes. Dropping it stops them, and drops the destination.
pub struct Refresher {
    /// `None` once the export has ended.
    writer: Arc<Mutex<Option<Writer>>>,
    /// Each context's thread stops when its sender is dropped.
    stop: Vec<Sender<()>>,
    /// Disconnects when every context's thread has ended.
    finished: Receiver<()>,
}

/// With neither a daemon nor a store, each of an export's calls would make a new token.
pub fn require_store() -> Result<()> {
    if !daemon_is_off()? || Paths::is_under_run() {
        return Ok(());
    }
    if StoreKind::parse(env::var(variables::STORE).ok().as_deref())? == Some(StoreKind::Memory) {
        let message = "an export needs a daemon or a store, but KUBECRED_DAEMON is off and \
                       KUBECRED_STORE is memory";
        return Err(Error::permanent(message)
            .hint("unset one of them, or put `kubecred run --` before this command"));
    }
    if kubecred_daemon::read_only_store(&prepared_paths()?).is_some() {
        let message = "an export needs a daemon or a store that can be written";
        return Err(Error::permanent(message).hint("unset KUBECRED_DAEMON"));
    }
    Ok(())
}

impl Refresher {
    /// Writes the files with these leases, of which there is one for each context.
    pub fn start(
        export: &Arc<Export>,
        leases: Vec<ContextLease>,
        destination: Box<dyn Destination>,
        supervisor: &mut Supervisor,
    ) -> Result<Self> {
        let leases = replace_due(leases, supervisor)?;
        let first: Vec<_> = leases.iter().map(|lease| &lease.current).collect();
        let writer = Arc::new(Mutex::new(Some(Writer::start(export, &first, destination)?)));
        let ((sender, updates), (running, finished)) = (mpsc::channel(), mpsc::channel());
        let shared_writer = writer.clone();
        thread::spawn(move || write_in_batches(&shared_writer, &updates));
        let spawn = |(index, (lease, limit)): (usize, (ContextLease, CallLimit))| {
            let (sender, running) = (sender.clone(), running.clone());
            let (stop, stopped) = mpsc::channel();
            thread::spawn(move || {
                let _running = running;
                poll(lease, &limit, &stopped, |result| drop(sender.send((index, result))));
            });
            stop
        };
        let limits = CallLimit::for_contexts(&export.contexts);
        let stop = leases.into_iter().zip(limits).enumerate().map(spawn).collect();
        Ok(Self { writer, stop, finished })
    }
}

impl Drop for Refresher {
    fn drop(&mut self) {
        self.stop.clear();
        *self.writer.lock().unwrap_or_else(PoisonError::into_inner) = None;
        let _ = self.finished.recv_timeout(STOP_TIMEOUT);
    }
}

/// Asks for one context's lease until `stopped` disconnects.
fn poll(
    mut lease: ContextLease,
    limit: &CallLimit,
    stopped: &Receiver<()>,
    report: impl Fn(Result<ExportedLease>),
) {
    let mut delay = delay_before_next_call(&lease.current);
    while stopped.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
        // The export may have ended during the wait for the limit.
        let is_running = || stopped.try_recv() == Err(TryRecvError::Empty);
        let Some(result) = limit.run(|| is_running().then(|| lease.refresh())) else { return };
        delay = match &result {
            Ok(()) => delay_before_next_call(&lease.current),
            Err(_) if lease.context().source.runs_plugin() => FAILED_PLUGIN_INTERVAL,
            Err(_) => POLL_INTERVAL,
        };
        report(result.map(|()| lease.current.clone()));
    }
}

fn write_in_batches(writer: &Mutex<Option<Writer>>, updates: &Receiver<Update>) {
    while let Ok(first) = updates.recv() {
        let batch: Vec<_> = iter::once(first).chain(updates.try_iter()).collect();
        if let Some(writer) = &mut *writer.lock().unwrap_or_else(PoisonError::into_inner) {
            writer.apply(&batch);
        }
        thread::sleep(WRITE_INTERVAL);
    }
}

fn delay_before_next_call(lease: &ExportedLease) -> Duration {
    match lease.renew_at.since(Timestamp::now()) {
        _ if lease.failure.is_some() => POLL_INTERVAL,
        Duration::ZERO => OVERDUE_POLL_INTERVAL,
        until_due => POLL_INTERVAL.min(until_due + RENEWAL_DELAY),
    }
}
