//! Keeping an export's files fresh.
//!
//! The daemon decides when a lease is checked and replaced. The export only asks for each lease
//! every few seconds, and copies what has changed. It holds no connection between calls, so the
//! daemon may be restarted or replaced, or be turned off.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

use kubecred_protocol::{
    Credential, Error, ExportedLease, Paths, Result, StoreKind, Timestamp, variables,
};

use super::contexts::Export;
use super::files::{File, KUBECONFIG_FILE, folder_files};
use super::leases::{ContextLease, replace_due};
use super::reporter::{Reporter, warn};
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
/// Every context's thread looks for deleted files among all of them, but no more often than this.
const DELETION_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long the end of an export waits for calls that are under way.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// Where an export's files go.
pub trait Destination: Send {
    /// Creates or atomically replaces each file, in order.
    fn write(&mut self, files: &[&File]) -> Result<()>;

    /// Changes the kubeconfig as [`with_token`](super::files::with_token) does.
    fn copy_token_to_kubeconfig(&mut self, token_file: &File) -> Result<()>;

    /// Whether a file that was written is known to have been deleted since.
    fn is_deleted(&self, file: &File) -> bool;
}

/// Has a thread for each context, so that a slow server delays no other context. Dropping it stops
/// them, and drops the destination.
pub struct Refresher {
    /// `None` once the export has ended.
    writer: Arc<Mutex<Option<Writer>>>,
    /// Each thread stops when its sender is dropped.
    stop: Vec<Sender<()>>,
    /// Disconnects when every thread has ended.
    finished: Receiver<()>,
}

struct Writer {
    export: Arc<Export>,
    destination: Box<dyn Destination>,
    credentials: Vec<Credential>,
    written: Vec<File>,
    /// The messages of the last write's failures, which have been reported.
    write_failures: BTreeSet<String>,
    last_deletion_check: Instant,
    reporter: Reporter,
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
        mut destination: Box<dyn Destination>,
        supervisor: &mut Supervisor,
    ) -> Result<Self> {
        let leases = replace_due(leases, supervisor)?;
        let credentials: Vec<_> =
            leases.iter().map(|it| it.current.lease.credential.clone()).collect();
        let files = folder_files(export, &credentials);
        destination.write(&files.iter().collect::<Vec<_>>())?;
        let mut writer = Writer {
            export: export.clone(),
            destination,
            credentials,
            written: files,
            write_failures: BTreeSet::new(),
            last_deletion_check: Instant::now(),
            reporter: Reporter::new(export),
        };
        for (index, lease) in leases.iter().enumerate() {
            writer.reporter.report_lease(index, &lease.current);
        }
        let (writer, (running, finished)) = (Arc::new(Mutex::new(Some(writer))), mpsc::channel());
        let spawn = |(index, mut lease): (usize, ContextLease)| {
            let (writer, running) = (writer.clone(), running.clone());
            let (stop, stopped) = mpsc::channel();
            thread::spawn(move || {
                let _running = running;
                let mut delay = delay_before_next_call(&lease.current);
                while stopped.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
                    let result = lease.refresh().map(|()| &lease.current);
                    delay = match &result {
                        Ok(lease) => delay_before_next_call(lease),
                        Err(_) if lease.context().source.runs_plugin() => FAILED_PLUGIN_INTERVAL,
                        Err(_) => POLL_INTERVAL,
                    };
                    if let Some(writer) =
                        &mut *writer.lock().unwrap_or_else(PoisonError::into_inner)
                    {
                        writer.update(index, result);
                    }
                }
            });
            stop
        };
        let stop = leases.into_iter().enumerate().map(spawn).collect();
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

impl Writer {
    /// After a failure the context keeps its last credential.
    fn update(&mut self, index: usize, result: Result<&ExportedLease>) {
        let mut must_write = self.forget_deleted_files();
        if let Ok(exported) = &result
            && self.credentials[index] != exported.lease.credential
        {
            self.credentials[index] = exported.lease.credential.clone();
            must_write = true;
        }
        if must_write || !self.write_failures.is_empty() {
            self.write_changes();
        }
        match result {
            Ok(exported) => self.reporter.report_lease(index, exported),
            Err(error) => self.reporter.report_failure(index, &error),
        }
    }

    /// Makes the next write include the files that were deleted, as by a cleaner of `/tmp`. Returns
    /// whether there are any.
    fn forget_deleted_files(&mut self) -> bool {
        if self.last_deletion_check.elapsed() < DELETION_CHECK_INTERVAL {
            return false;
        }
        self.last_deletion_check = Instant::now();
        let count = self.written.len();
        self.written.retain(|file| !self.destination.is_deleted(file));
        self.written.len() < count
    }

    /// A file that cannot be written, such as one that the user has edited, delays no other file.
    fn write_changes(&mut self) {
        let mut failures = BTreeSet::new();
        for file in folder_files(&self.export, &self.credentials) {
            if let Err(error) = self.write_if_changed(file)
                && failures.insert(error.message.clone())
                && !self.write_failures.contains(&error.message)
            {
                warn(&error);
            }
        }
        self.write_failures = failures;
    }

    fn write_if_changed(&mut self, file: File) -> Result<()> {
        // Replacing the kubeconfig would undo the user's edits, so only its tokens are changed.
        let is_current = |written: &File| {
            written.name == file.name
                && (file.name == KUBECONFIG_FILE || written.contents == file.contents)
        };
        if self.written.iter().any(is_current) {
            return Ok(());
        }
        self.destination.write(&[&file])?;
        if file.is_token() {
            self.destination.copy_token_to_kubeconfig(&file)?;
        }
        self.written.retain(|written| written.name != file.name);
        self.written.push(file);
        Ok(())
    }
}

fn delay_before_next_call(lease: &ExportedLease) -> Duration {
    match lease.renew_at.since(Timestamp::now()) {
        _ if lease.failure.is_some() => POLL_INTERVAL,
        Duration::ZERO => OVERDUE_POLL_INTERVAL,
        until_due => POLL_INTERVAL.min(until_due + RENEWAL_DELAY),
    }
}
