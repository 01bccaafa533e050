//! Running a user's command for `run`, `export` and `ssh`, which must clean up after it whatever
//! signals arrive.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{ExitCode, ExitStatus};
use std::{env, io, thread};

use kubecred_os::signals::Signals;
use kubecred_protocol::{Error, Result, variables};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::output;
use crate::runtime::new_runtime;
#[cfg(unix)]
use unix::{CAUGHT, exit_like, wait_for_job};
#[cfg(windows)]
use windows::{CAUGHT, exit_like, wait_for_job};

/// A shell's statuses for a command that it could not start.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;

pub struct Supervisor {
    signals: Signals,
    runtime: Runtime,
}

/// How this process should end.
pub enum Exit {
    /// As the command did, which may be by a signal.
    Like(ExitStatus),
    Code(ExitCode),
}

impl Supervisor {
    /// Catches signals before `body` starts, so that even a repeated Ctrl-C cannot prevent its
    /// clean-up, and ends this process only after `body` has returned.
    pub fn run(body: impl FnOnce(&mut Self) -> Result<Exit>) -> Result<ExitCode> {
        let runtime = new_runtime()?;
        let signals = Signals::catch(&CAUGHT)
            .map_err(|error| Error::permanent(format!("cannot catch signals: {error}")))?;
        let mut supervisor = Self { signals, runtime };
        Ok(match body(&mut supervisor)? {
            Exit::Like(status) => exit_like(status),
            Exit::Code(code) => code,
        })
    }

    /// Runs `work` on another thread, and gives up at a signal, so that a command that has been
    /// cancelled never starts.
    pub fn prepare<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, finished) = oneshot::channel();
        thread::spawn(move || drop(sender.send(work())));
        let result = self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.signals.wait() => None,
                result = finished => result.ok(),
            }
        });
        result.unwrap_or_else(|| Err(Error::permanent("interrupted by a signal")))
    }

    pub fn wait_for_signal(&mut self) {
        self.runtime.block_on(self.signals.wait());
        self.signals.take();
    }

    /// Runs a command to its end, and forwards signals to it.
    pub fn run_command(&mut self, command: &mut Command) -> Result<Exit> {
        self.runtime.block_on(async {
            let mut child = match command.spawn() {
                Ok(child) => child,
                Err(error) => {
                    let program = command.as_std().get_program();
                    return Ok(Exit::Code(report_spawn_error(program, &error)));
                }
            };
            // This comes after the spawn, or the command would inherit the limit on core dumps.
            if let Err(error) = kubecred_os::disable_core_dumps() {
                output::message(&format!("kubecred: cannot turn off core dumps: {error}"));
            }
            let status = wait_for_job(&mut child, &mut self.signals).await;
            let failed = |error| Error::permanent(format!("cannot wait for the command: {error}"));
            status.map(Exit::Like).map_err(failed)
        })
    }
}

/// `words` is a program's name and its arguments.
pub fn command_from(words: &[OsString]) -> Command {
    let mut command = Command::new(kubecred_runner::program(&words[0]));
    command.args(&words[1..]);
    command
}

/// Terraform's providers ignore `KUBECONFIG`, and read `KUBE_CONFIG_PATH` or `KUBE_CONFIG_PATHS`.
pub fn set_kubeconfig(command: &mut Command, path: &Path) {
    command.env(variables::KUBECONFIG, path).env("KUBE_CONFIG_PATH", path);
    command.env_remove("KUBE_CONFIG_PATHS");
}

/// A private folder, which is removed when it is dropped.
pub fn temporary_folder(prefix: &str) -> Result<TempDir> {
    temporary_folder_in(&env::temp_dir(), prefix)
}

pub fn temporary_folder_in(parent: &Path, prefix: &str) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let created = builder.prefix(prefix).tempdir_in(parent);
    created.and_then(|it| kubecred_os::create_private_folder(it.path()).map(|()| it)).map_err(
        |error| {
            let (cause, hint) = match kubecred_os::Refusal::of(&error) {
                Some(refusal) => (refusal.to_string(), "set TMPDIR to another folder"),
                None => (error.kind().to_string(), "set TMPDIR to a folder that can be written"),
            };
            Error::permanent(format!("cannot make a folder in {}: {cause}", parent.display()))
                .hint(hint)
        },
    )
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
