//! `run`: one job, with a daemon of its own inside this process.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::{OsStr, OsString};
use std::process::{ExitCode, ExitStatus};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, io, thread};

use kubecred_daemon::{Daemon, Mode, Ownership, file_problem, logs};
use kubecred_protocol::{
    Ask, Connection, Kind, LoggedOut, Places, Problem, Status, sys, variables,
};
use tokio::process::Command;
use tokio::sync::oneshot;

use crate::{block_on, output};
#[cfg(unix)]
use unix::{Relay, exit_like};
#[cfg(windows)]
use windows::{Relay, exit_like};

/// A server that takes longer to revoke is given up on, so that it cannot hold a runner.
const REVOKE_PATIENCE: Duration = Duration::from_secs(10);
/// A shell's statuses for a command that it could not start.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job's command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Problem> {
    Ok(match block_on(supervise(&arguments.command))? {
        Ok(status) => exit_like(status),
        Err(error) => explain_no_start(&arguments.command[0], &error),
    })
}

/// The inner error is that of a command that could not be started.
async fn supervise(command: &[OsString]) -> Result<io::Result<ExitStatus>, Problem> {
    // From here on no signal but a kill ends this process, so a second cancel strands nothing.
    let mut relay =
        Relay::new().map_err(|error| Problem::lasting(format!("cannot catch signals: {error}")))?;
    let folder = tempfile::Builder::new().prefix("kubecred-job-").tempdir().map_err(|error| {
        let parent = env::temp_dir();
        Problem::lasting(format!("cannot make a folder in {}: {}", parent.display(), error.kind()))
            .hint("set TMPDIR to a folder that can be written")
    })?;
    let places = Places::under(folder.path());
    let daemon = JobDaemon::start(&places)?;
    let mut job = Command::new(kubecred_sources::program(&command[0]));
    let mut child = match job.args(&command[1..]).env(variables::JOB, places.root()).spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Err(error)),
    };
    // Only now, or the job would inherit the ban on core dumps.
    if let Err(error) = sys::protect_memory() {
        output::note(&format!("kubecred: cannot turn off core dumps: {error}"));
    }
    let status = relay.wait(&mut child).await;
    if !status.as_ref().is_ok_and(ExitStatus::success) {
        tell_failures(&places);
    }
    drop(daemon);
    status.map(Ok).map_err(|error| Problem::lasting(format!("cannot wait for the job: {error}")))
}

/// Serves on a thread of its own. Dropping it revokes the job's tokens.
struct JobDaemon {
    end: Option<oneshot::Sender<()>>,
    reports: mpsc::Receiver<Vec<LoggedOut>>,
}

impl JobDaemon {
    fn start(places: &Places) -> Result<Self, Problem> {
        sys::private_folder(places.root()).map_err(|it| file_problem("use", places.root(), &it))?;
        Ownership::prepare(places)?;
        let Ownership::Ours(lock) = Ownership::settle(places)? else {
            return Err(Problem::lasting("another daemon has taken the job's folder"));
        };
        logs::start(places, false)?;
        let (end, ended) = oneshot::channel::<()>();
        let ((tell_opened, opened), (report, reports)) = (mpsc::channel(), mpsc::channel());
        let places = places.clone();
        thread::spawn(move || match Daemon::open(&places, lock, Mode::Job) {
            Ok(daemon) => {
                let _ = tell_opened.send(Ok(()));
                let _ = report.send(daemon.serve(ended).1);
            }
            Err(problem) => drop(tell_opened.send(Err(problem))),
        });
        opened.recv().map_err(|_| Problem::lasting("the job's daemon did not start"))??;
        Ok(Self { end: Some(end), reports })
    }
}

impl Drop for JobDaemon {
    fn drop(&mut self) {
        self.end = None;
        let warn = |whose: &str, cause: &str| {
            output::note(&format!("kubecred: the job's tokens{whose} are left to expire: {cause}"));
        };
        let Ok(reports) = self.reports.recv_timeout(REVOKE_PATIENCE) else {
            let waited = output::span(REVOKE_PATIENCE);
            return warn("", &format!("the server did not revoke them in {waited}"));
        };
        for LoggedOut { label, revoked, .. } in reports {
            if let Err(problem) = revoked {
                warn(&format!(" on {}", label.server), &problem.message);
            }
        }
    }
}

/// Terraform hides a plugin's errors, and the job's log is about to go.
fn tell_failures(places: &Places) {
    let status = Connection::open(places).and_then(|mut it| it.exchange::<Status>(&Ask::Status));
    let Ok(Ok(Status { mut failures, .. })) = status else { return };
    failures.retain(|failure| !failure.recovered);
    // A login's failure is also that of each lease that waited for it.
    failures.dedup_by(|later, earlier| later.problem == earlier.problem);
    for failure in failures {
        output::note(&format!("kubecred: {} failed: {}", failure.label, failure.problem.message));
        let hint = match failure.problem.kind {
            Kind::LoginNeeded => Some(
                "a job does not share your logins; give it its own secret, such as \
                 KUBECRED_RANCHER_TOKEN with KUBECRED_RANCHER_SERVER",
            ),
            Kind::PasswordRejected => Some("correct the job's user name and password"),
            _ => failure.problem.hint.as_deref(),
        };
        hint.inspect(|hint| output::note(&format!("hint: {hint}")));
    }
}

fn explain_no_start(program: &OsStr, error: &io::Error) -> ExitCode {
    let (status, hint) = match error.kind() {
        io::ErrorKind::NotFound => {
            (NOT_FOUND, "check its name and PATH; for a shell's command line, use `sh -c`")
        }
        _ => (NOT_RUNNABLE, "check that it is a program that you may run"),
    };
    let problem = Problem::lasting(format!("cannot run `{}`: {error}", program.display()));
    problem.hint(hint).report().lines().for_each(output::note);
    status.into()
}
