//! Starting and stopping the daemon's process.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use kubecred_daemon::{check_store_opens, is_listening, resume_daemon};
use kubecred_os::{FileLock, Refusal, detach};
use kubecred_protocol::requests::{GetDaemonStatus, Stop};
use kubecred_protocol::{
    Connection, ConnectionError, Error, Paths, Result, file_error, path_variable, variables,
};

use super::wait_notice::WaitNotice;
use crate::config::user_config_path;
use crate::installation::own_program;

/// Long enough for the user to answer a keyring's unlock dialog.
const START_TIMEOUT: Duration = Duration::from_mins(1);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
/// Time for a resumed daemon to listen again.
const RESUME_DELAY: Duration = Duration::from_millis(200);

/// With those of the display, the only variables that the daemon inherits: its own settings, what
/// the keyring needs, and what the "Log in" button needs to find and run the person's browser.
const INHERITED_VARIABLES: &[&str] = &[
    variables::STORE,
    variables::LOG,
    variables::NOTIFY,
    variables::SESSION_BUS,
    "HOME",
    "PATH",
    "LANG",
    "BROWSER",
    variables::BROWSER,
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_DATA_DIRS",
    "KDE_SESSION_VERSION",
    "SYSTEMROOT",
    "USERPROFILE",
    "APPDATA",
    "LOCALAPPDATA",
    "ProgramFiles",
    "ProgramFiles(x86)",
];

/// Whether `KUBECRED_DAEMON` forbids starting a daemon.
pub fn daemon_is_off() -> Result<bool> {
    match env::var(variables::DAEMON).unwrap_or_default().trim().to_lowercase().as_str() {
        "off" | "0" | "false" | "no" => Ok(true),
        "" | "on" | "1" | "true" | "yes" | "auto" => Ok(false),
        other => Err(Error::permanent(format!("KUBECRED_DAEMON is `{other}`"))
            .hint("set it to off, or unset it")),
    }
}

/// Returns once a daemon listens. Of several concurrent callers, one starts it and the rest wait.
pub fn start_daemon(paths: &Paths, notice: &WaitNotice) -> Result<()> {
    notice.set(Some("the daemon to start"));
    let is_missing = || matches!(Connection::open(paths), Err(ConnectionError::NotRunning));
    let _lock = lock_starting(paths, is_missing)?;
    if is_missing() { spawn_daemon(paths, notice) } else { Ok(()) }
}

/// Runs `kubecred daemon run --detached`. It prints an empty line before it opens the store, and
/// then the result of starting as a line of JSON.
fn spawn_daemon(paths: &Paths, notice: &WaitNotice) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::transient(format!("cannot start the daemon: {cause}"))
            .hint("run `kubecred daemon run` to watch it, or set KUBECRED_DAEMON=off")
    };
    let mut command = Command::new(own_program().map_err(|error| failed(&error))?);
    command.args(["daemon", "run", "--detached"]).env_clear().env(variables::HOME, paths.home());
    // The daemon must choose the same paths as this process, even if they are temporary.
    let temporary = std::path::absolute(env::temp_dir()).unwrap_or_else(|_| env::temp_dir());
    command.env(if cfg!(windows) { "TMP" } else { "TMPDIR" }, temporary);
    for name in INHERITED_VARIABLES.iter().chain(&variables::DISPLAY) {
        if let Some(value) = env::var_os(name) {
            command.env(name, value);
        }
    }
    // The daemon runs in the file system's root, so that it keeps no folder from being unmounted.
    // These paths must therefore be absolute.
    for name in [variables::POLICY, variables::SYSTEM_CONFIG] {
        command.envs(path_variable(name).map(|path| (name, path)));
    }
    command.envs(user_config_path().map(|path| (variables::USER_CONFIG, path)));
    command.current_dir(paths.root().ancestors().last().unwrap_or(paths.root()));
    let child = detach(&mut command).stdout(Stdio::piped()).spawn();
    let mut child = child.map_err(|error| failed(&error))?;
    let mut lines = BufReader::new(child.stdout.take().expect("stdout is piped")).lines();
    let mut next_line = || lines.next().and_then(Result::ok);
    let mut result = next_line();
    if result.as_deref() == Some("") {
        notice.set_opening_store();
        result = next_line();
    }
    if let Ok(reported) = serde_json::from_str(&result.unwrap_or_default()) {
        return reported;
    }
    match child.wait() {
        Ok(status) => Err(failed(&status)),
        Err(error) => Err(failed(&error)),
    }
}

/// Stops the daemon if it is still outdated: another caller may have replaced it already.
pub fn stop_outdated_daemon(paths: &Paths) -> Result<()> {
    // With the lock, concurrent callers cause one keyring dialog and not one each.
    let _lock = lock_starting(paths, || true)?;
    let status =
        Connection::open(paths).and_then(|mut connection| connection.send(GetDaemonStatus));
    if matches!(status, Err(ConnectionError::Outdated)) {
        stop_for_restart(paths)?;
    }
    Ok(())
}

/// Stops the daemon, unless no new daemon could open the store. A running daemon has the store's
/// key in memory, and so works while the keyring is locked.
pub fn stop_for_restart(paths: &Paths) -> Result<()> {
    if is_listening(paths) {
        check_store_opens(paths)
            .map_err(|error| error.context("the running daemon was kept, as no other can start"))?;
    }
    stop_daemon(paths).map(drop)
}

/// Going on without this lock is safe, because the store's lock admits only one daemon.
fn lock_starting(paths: &Paths, is_needed: impl Fn() -> bool) -> Result<Option<FileLock>> {
    let path = paths.run().join("start.lock");
    FileLock::acquire_while(&path, |waited| waited < START_TIMEOUT && is_needed())
        .map_err(|error| file_error("lock", &path, &error))
}

/// Waits until the daemon has unlocked the store. Returns `false` if no daemon was running.
pub fn stop_daemon(paths: &Paths) -> Result<bool> {
    let send_stop = || -> Result<_, ConnectionError> {
        let mut connection = Connection::open(paths)?;
        let response = connection.send(Stop)?;
        Ok((response, connection))
    };
    let mut exchange = send_stop();
    // The daemon may be suspended, or its socket file may have been deleted.
    if matches!(exchange, Err(ConnectionError::NotRunning | ConnectionError::TimedOut))
        && resume_daemon(paths).is_some()
    {
        thread::sleep(RESUME_DELAY);
        exchange = send_stop();
    }
    let mut connection = match exchange {
        Ok((response, connection)) => response.map(|()| connection)?,
        Err(ConnectionError::NotRunning) => return Ok(false),
        Err(error) => return Err(connection_error(&error, paths)),
    };
    let began = Instant::now();
    while !connection.wait_for_close() {
        if began.elapsed() > STOP_TIMEOUT {
            return Err(connection_error(&ConnectionError::TimedOut, paths));
        }
    }
    Ok(true)
}

/// Tells the user why the daemon cannot be reached, and what to do about it.
pub fn connection_error(error: &ConnectionError, paths: &Paths) -> Error {
    match error {
        ConnectionError::Unusable(error) if Refusal::of(error) == Some(Refusal::OtherOwner) => {
            file_error("use the socket", &paths.socket(), error)
        }
        ConnectionError::Unusable(error) => {
            Error::permanent(format!("cannot use the socket {}: {error}", paths.socket().display()))
                .hint("remove it, or set KUBECRED_HOME to a folder that only you can write")
        }
        ConnectionError::TimedOut => {
            let process = resume_daemon(paths).map(|id| format!(" (process {id})"));
            Error::transient(format!("the daemon{} does not answer", process.unwrap_or_default()))
                .hint("end that process; the next call starts another, and your logins are kept")
        }
        ConnectionError::Outdated => {
            Error::permanent("another, older kubecred keeps starting its daemon")
                .hint("upgrade or remove the older copy of kubecred")
        }
        ConnectionError::NotRunning => Error::transient("the daemon exited without answering")
            .hint("see `kubecred daemon logs`, or run `kubecred daemon run` to watch it"),
    }
}
