//! The daemon's log: two files of at most a megabyte each, and the thread that writes them.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{env, thread};

use kubecred_protocol::{Error, Paths, Result, variables};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

const MAX_FILE_SIZE: u64 = 1 << 20;
/// While the disk is stuck, further jobs are dropped.
const MAX_QUEUED_JOBS: usize = 2048;
/// Long enough for a busy disk, because the queue also holds the history's entries.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

static LOG: OnceLock<Mutex<RotatingLog>> = OnceLock::new();
/// `Some` while there is a [`WriterThread`].
static QUEUE: Mutex<Option<SyncSender<Job>>> = Mutex::new(None);

type Job = Box<dyn FnOnce() + Send>;

/// The older file, then the current one.
pub fn files(paths: &Paths) -> [PathBuf; 2] {
    ["daemon.log.1", "daemon.log"].map(|name| paths.logs().join(name))
}

/// Starts logging to the file, and with `echo` to stderr too. Only the process that holds the
/// store's lock may call this.
pub fn start(paths: &Paths, echo: bool) -> Result<()> {
    let filter = filter_from_environment()?;
    LOG.get_or_init(|| Mutex::new(RotatingLog { paths: files(paths), open: None, echo }));
    let layer = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| LineWriter);
    // Libraries make no promise to keep secrets out of their traces.
    let only_kubecred = filter_fn(|event| event.target().starts_with("kubecred"));
    let layer = layer.log_internal_errors(false).with_filter(filter).with_filter(only_kubecred);
    let _ = tracing_subscriber::registry().with(layer).try_init();
    Ok(())
}

fn filter_from_environment() -> Result<Targets> {
    let text = env::var(variables::LOG).unwrap_or_default();
    let text = if text.is_empty() { "info" } else { &text };
    // Any bare word parses as a target, so a typing mistake would silence the log.
    let covers_kubecred = |filter: &Targets| {
        filter.default_level().is_some()
            || filter.iter().any(|(target, _)| target.starts_with("kubecred"))
    };
    match text.parse() {
        Ok(filter) if covers_kubecred(&filter) => Ok(filter),
        _ => Err(Error::permanent("KUBECRED_LOG is not a log filter")
            .hint("try warn, info, debug or trace")),
    }
}

/// While this lives, logging only queues a line, so that a slow disk delays no caller. Dropping it
/// waits for the queued lines.
pub(crate) struct WriterThread {
    /// Closes when the thread ends.
    finished: Receiver<()>,
}

impl WriterThread {
    /// `None` if no thread can start. Any line is then written directly.
    pub(crate) fn start() -> Option<Self> {
        let (queue, jobs) = mpsc::sync_channel::<Job>(MAX_QUEUED_JOBS);
        let (running, finished) = mpsc::channel();
        let run_jobs = move || {
            for job in jobs {
                job();
            }
            drop(running);
        };
        thread::Builder::new().name("log".into()).spawn(run_jobs).ok()?;
        *lock(&QUEUE) = Some(queue);
        Some(Self { finished })
    }
}

impl Drop for WriterThread {
    fn drop(&mut self) {
        *lock(&QUEUE) = None;
        let _ = self.finished.recv_timeout(FLUSH_TIMEOUT);
    }
}

/// Has the [`WriterThread`] run `job`, or with none runs it at once. Returns false if the queue is
/// full, and the job is dropped.
pub(crate) fn on_writer_thread(job: impl FnOnce() + Send + 'static) -> bool {
    if let Some(queue) = &*lock(&QUEUE) {
        return queue.try_send(Box::new(job)).is_ok();
    }
    job();
    true
}

/// Waits until the [`WriterThread`] has run the jobs that it has now.
pub(crate) async fn flush() {
    let (running, finished) = tokio::sync::oneshot::channel::<()>();
    on_writer_thread(move || drop(running));
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, finished).await;
}

struct LineWriter;

impl Write for LineWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(log) = LOG.get() {
            let line = line.to_vec();
            on_writer_thread(move || drop(lock(log).write_all(&line)));
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct RotatingLog {
    paths: [PathBuf; 2],
    /// The current file and its length, once it has been opened.
    open: Option<(File, u64)>,
    echo: bool,
}

impl Write for RotatingLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.echo {
            let _ = io::stderr().write_all(line);
        }
        let [older, current] = &self.paths;
        let open = || {
            let file = kubecred_os::open_private_file(current, OpenOptions::new().append(true))?;
            let length = file.metadata()?.len();
            io::Result::Ok((file, length))
        };
        let (mut file, mut length) = self.open.take().map_or_else(open, Ok)?;
        if length + line.len() as u64 > MAX_FILE_SIZE {
            drop(file);
            fs::rename(current, older)?;
            (file, length) = open()?;
        }
        file.write_all(line)?;
        self.open = Some((file, length + line.len() as u64));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_stays_bounded_and_keeps_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["old", "new"].map(|name| folder.path().join(name));
        let mut log = RotatingLog { paths: paths.clone(), open: None, echo: false };
        for number in 0..5000 {
            log.write_all(format!("{number:>999}\n").as_bytes()).unwrap();
        }
        let [old, new] = paths.map(|path| fs::read_to_string(path).unwrap());
        assert!(old.len() as u64 <= MAX_FILE_SIZE && new.len() as u64 <= MAX_FILE_SIZE);
        assert!(new.ends_with(" 4999\n"));
    }
}
