//! `run`: one job, with a private daemon inside this process.

mod job_kubeconfig;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, io, thread};

use kubecred_daemon::{Daemon, Mode, StoreLock, file_error, logs};
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::{GetStatus, LogoutResult};
use kubecred_protocol::{
    Connection, Error, ErrorKind, Paths, Result, Revocation, Status, sys, variables,
};
use kubecred_sources::rancher;
use tokio::process::Command;
use tokio::sync::oneshot;

use crate::output;
use crate::runtime::block_on;
#[cfg(unix)]
use unix::{SignalForwarder, exit_like};
#[cfg(windows)]
use windows::{SignalForwarder, exit_like};

/// How long to wait for revocations, so that a slow server cannot keep a CI runner busy.
const REVOKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A shell's statuses for a command that it could not start.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred run -- terraform apply
  kubecred run --cluster prod -- kubectl get pods")]
pub struct Arguments {
    /// Give the job a kubeconfig for this Rancher cluster, by name or id
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// The job's command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    Ok(match block_on(supervise(arguments))? {
        Ok(status) => exit_like(status),
        Err(error) => report_spawn_error(&arguments.command[0], &error),
    })
}

/// The inner error is that of a command that could not be started.
async fn supervise(Arguments { cluster, command }: &Arguments) -> Result<io::Result<ExitStatus>> {
    // Catch signals first, so that even a repeated Ctrl-C cannot prevent the final revocation.
    let mut forwarder = SignalForwarder::new()
        .map_err(|error| Error::permanent(format!("cannot catch signals: {error}")))?;
    let folder = tempfile::Builder::new().prefix("kubecred-job-").tempdir().map_err(|error| {
        let parent = env::temp_dir();
        Error::permanent(format!("cannot make a folder in {}: {}", parent.display(), error.kind()))
            .hint("set TMPDIR to a folder that can be written")
    })?;
    let paths = Paths::under(folder.path());
    let daemon = RunDaemon::start(&paths)?;
    let mut job = Command::new(kubecred_sources::program(&command[0]));
    if let Some(cluster) = cluster {
        let path = write_kubeconfig(&paths, cluster, &mut forwarder).await?;
        // Terraform's providers ignore KUBECONFIG, and read KUBE_CONFIG_PATH or KUBE_CONFIG_PATHS.
        job.env(variables::KUBECONFIG, &path).env("KUBE_CONFIG_PATH", &path);
        job.env_remove("KUBE_CONFIG_PATHS");
    }
    let mut child = match job.args(&command[1..]).env(variables::JOB, paths.root()).spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Err(error)),
    };
    // This comes after the spawn, or the job would inherit the limit on core dumps.
    if let Err(error) = sys::disable_core_dumps() {
        output::message(&format!("kubecred: cannot turn off core dumps: {error}"));
    }
    let status = forwarder.wait(&mut child).await;
    if !status.as_ref().is_ok_and(ExitStatus::success) {
        print_failures(&paths);
    }
    drop(daemon);
    status.map(Ok).map_err(|error| Error::permanent(format!("cannot wait for the job: {error}")))
}

/// Gives up at a signal, so that a job that has been cancelled never starts.
async fn write_kubeconfig(
    paths: &Paths,
    cluster: &str,
    signals: &mut SignalForwarder,
) -> Result<PathBuf> {
    let (paths, cluster, (sender, written)) =
        (paths.clone(), cluster.to_owned(), oneshot::channel());
    thread::spawn(move || drop(sender.send(job_kubeconfig::write(&paths, &cluster))));
    let result = tokio::select! {
        biased;
        () = signals.next_signal() => None,
        result = written => result.ok(),
    };
    let result = result.unwrap_or_else(|| Err(Error::permanent("it was interrupted")));
    result.map_err(|error| error.context("the job was not started"))
}

/// A daemon on a separate thread. Dropping it stops the daemon, which revokes the job's tokens.
struct RunDaemon {
    /// The daemon stops when this is dropped.
    stop: Option<oneshot::Sender<()>>,
    logout_results: mpsc::Receiver<Vec<LogoutResult>>,
}

impl RunDaemon {
    fn start(paths: &Paths) -> Result<Self> {
        sys::create_private_folder(paths.root())
            .map_err(|it| file_error("use", paths.root(), &it))?;
        StoreLock::create_folders(paths)?;
        let lock = StoreLock::acquire(paths)?
            .ok_or_else(|| Error::permanent("another daemon has taken the job's folder"))?;
        logs::start(paths, false)?;
        let (stop, stopped) = oneshot::channel::<()>();
        let (opened_sender, opened) = mpsc::channel();
        let (results_sender, logout_results) = mpsc::channel();
        let paths = paths.clone();
        thread::spawn(move || match Daemon::open(&paths, lock, Mode::Run) {
            Ok(daemon) => {
                let _ = opened_sender.send(Ok(()));
                let _ = results_sender.send(daemon.serve(stopped).1);
            }
            Err(error) => drop(opened_sender.send(Err(error))),
        });
        opened.recv().map_err(|_| Error::permanent("the job's daemon did not start"))??;
        Ok(Self { stop: Some(stop), logout_results })
    }
}

impl Drop for RunDaemon {
    fn drop(&mut self) {
        self.stop = None;
        let warn = |on_server: &str, cause: &str| {
            output::message(&format!(
                "kubecred: the job's tokens{on_server} are left to expire: {cause}"
            ));
        };
        let Ok(results) = self.logout_results.recv_timeout(REVOKE_TIMEOUT) else {
            let waited = output::duration(REVOKE_TIMEOUT);
            return warn("", &format!("the server did not revoke them in {waited}"));
        };
        for LogoutResult { label, revocation, .. } in results {
            match revocation {
                Ok(Revocation::Partial { remainder, .. }) => output::message(&remainder),
                Ok(_) => {}
                Err(error) => warn(&format!(" on {}", label.server), &error.message),
            }
        }
    }
}

/// Prints the daemon's failures after a failed job. Terraform hides a plugin's errors, and the
/// daemon's log is deleted with the job's folder.
fn print_failures(paths: &Paths) {
    let status = Connection::open(paths).and_then(|mut it| it.send(GetStatus));
    let Ok(Ok(Status { mut failures, .. })) = status else { return };
    failures.retain(|failure| !failure.recovered);
    // A failed login is recorded again for each lease that waited for it.
    failures.dedup_by(|later, earlier| later.error == earlier.error);
    let caller = current_invocation(&[]);
    let server = rancher::server_from_variables(&caller);
    let has_rancher_secret =
        server.is_some_and(|it| rancher::uses_job_secret(&it, &caller) == Ok(true));
    for failure in failures {
        // If the job has a secret, the daemon's own hint says that it is for another server.
        let has_secret = has_rancher_secret && failure.label.source == rancher::NAME;
        output::message(&format!("kubecred: {} failed: {}", failure.label, failure.error.message));
        let hint = match failure.error.kind {
            ErrorKind::LoginNeeded if !has_secret => Some(
                "a job does not share your logins; give it its own secret, such as \
                 KUBECRED_RANCHER_TOKEN with KUBECRED_RANCHER_SERVER",
            ),
            ErrorKind::PasswordRejected => Some("correct the job's user name and password"),
            _ => failure.error.hint.as_deref(),
        };
        hint.inspect(|hint| output::message(&format!("hint: {hint}")));
    }
}

fn report_spawn_error(program: &OsStr, error: &io::Error) -> ExitCode {
    let (status, hint) = match error.kind() {
        io::ErrorKind::NotFound => {
            (NOT_FOUND, "check its name and PATH; for a shell's command line, use `sh -c`")
        }
        _ => (NOT_RUNNABLE, "check that it is a program that you may run"),
    };
    let error = Error::permanent(format!("cannot run `{}`: {error}", program.display()));
    error.hint(hint).print();
    status.into()
}
