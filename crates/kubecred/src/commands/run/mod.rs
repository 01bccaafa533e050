//! `run`: one job, with a private daemon inside this process.

mod job_kubeconfig;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use kubecred_daemon::{Daemon, Mode, create_folders, lock_store, logs};
use kubecred_plugin::current_invocation;
use kubecred_protocol::requests::{GetStatus, LogoutResult};
use kubecred_protocol::{
    Connection, Error, ErrorKind, Paths, Result, Revocation, Status, Timestamp, file_error,
    variables,
};
use kubecred_sources::rancher;
use tokio::sync::oneshot;

use crate::output;
use crate::supervisor::{Exit, Supervisor, command_from, set_kubeconfig, temporary_folder};

/// How long to wait for revocations, so that a slow server cannot keep a CI runner busy.
const REVOKE_TIMEOUT: Duration = Duration::from_secs(10);
/// With less left than this, the next run of a daily job would fail.
const LITTLE_TIME: Duration = Duration::from_hours(24);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubecred run -- terraform apply
  kubecred run --cluster prod -- kubectl get pods")]
pub struct Arguments {
    /// Give the job a kubeconfig for this Rancher cluster, by name or id; repeatable
    #[arg(long, value_name = "NAME")]
    cluster: Vec<String>,
    /// The job's command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(Arguments { cluster, command }: &Arguments) -> Result<ExitCode> {
    Supervisor::run(|supervisor| {
        let folder = temporary_folder("kubecred-job-")?;
        let paths = Paths::under(folder.path());
        let _daemon = RunDaemon::start(&paths)?;
        let mut job = command_from(command);
        if !cluster.is_empty() {
            let (paths, names) = (paths.clone(), cluster.clone());
            let written = supervisor.prepare(move || job_kubeconfig::write(&paths, &names));
            set_kubeconfig(&mut job, &written.map_err(|it| it.context("the job was not started"))?);
        }
        // Without --cluster, the key's end is not known until the job has asked for a token.
        let has_warned = warn_of_ending_key(&paths);
        let exit = supervisor.run_command(job.env(variables::JOB, paths.root()))?;
        if !has_warned {
            warn_of_ending_key(&paths);
        }
        if matches!(exit, Exit::Like(status) if !status.success()) {
            print_failures(&paths);
        }
        Ok(exit)
    })
}

/// A daemon on a separate thread. Dropping it stops the daemon, which revokes the job's tokens.
struct RunDaemon {
    /// The daemon stops when this is dropped.
    stop: Option<oneshot::Sender<()>>,
    logout_results: mpsc::Receiver<Vec<LogoutResult>>,
}

impl RunDaemon {
    fn start(paths: &Paths) -> Result<Self> {
        kubecred_os::create_private_folder(paths.root())
            .map_err(|it| file_error("use", paths.root(), &it))?;
        create_folders(paths).map_err(|(path, error)| file_error("use", &path, &error))?;
        let lock = lock_store(paths)?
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

fn status(paths: &Paths) -> Option<Status> {
    Connection::open(paths).and_then(|mut it| it.send(GetStatus)).ok()?.ok()
}

/// Warns if the job's Rancher API key is known to expire soon, and returns whether it did.
fn warn_of_ending_key(paths: &Paths) -> bool {
    let logins = status(paths).map(|status| status.logins).unwrap_or_default();
    let keys = logins.iter().filter(|login| login.details.contains_key("api_key"));
    let mut lives = keys.filter_map(|key| Some((key, key.ends_at?.since(Timestamp::now()))));
    let Some((key, left)) = lives.find(|(_, left)| !left.is_zero() && *left < LITTLE_TIME) else {
        return false;
    };
    output::message(&format!(
        "kubecred: the job's API key for {} expires in {}; give the job a new key",
        key.label.server,
        output::duration(left)
    ));
    true
}

/// Prints the daemon's failures after a failed job. Terraform hides a plugin's errors, and the
/// daemon's log is deleted with the job's folder.
fn print_failures(paths: &Paths) {
    let Some(Status { mut failures, .. }) = status(paths) else { return };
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
