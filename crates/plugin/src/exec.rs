//! One run of `kubecred-exec`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use kubecred_protocol::requests::{CredentialResponse, GetCredential};
use kubecred_protocol::{Capabilities, Connection, Error, Paths, Result, Secret, sys, variables};

use crate::current_invocation;

/// Runs the plugin and returns its exit status. `arguments` starts with the program's name.
pub fn run(mut arguments: impl Iterator<Item = OsString>) -> u8 {
    let is_shim = arguments.next().is_some_and(|name| is_shim_name(name.as_ref()));
    let arguments: Vec<OsString> = arguments.collect();
    let result = if is_shim && arguments.first().is_none_or(|first| first != "token") {
        // Any other command is for the real Rancher CLI, and must not reach the daemon.
        Err(hand_over(&["shim", "forward", "--"], &arguments))
    } else {
        print_from_daemon(&arguments).unwrap_or_else(|| Err(hand_over(&[], &arguments)))
    };
    result.inspect_err(Error::print).map_or(1, |()| 0)
}

/// Whether a program of this name stands in for Rancher's CLI.
pub fn is_shim_name(program: &Path) -> bool {
    program.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("rancher"))
}

/// Prints a credential. With `start_renewal`, also starts the detached process that renews it.
pub fn print_credential(output: &Secret, start_renewal: bool, arguments: &[String]) -> Result<()> {
    io::stdout()
        .write_all(output.expose().as_bytes())
        .map_err(|error| Error::permanent(format!("cannot print the credential: {error}")))?;
    if start_renewal && let Ok(program) = sibling("kubecred") {
        // If the process cannot start, a later call renews in the foreground.
        let _ = sys::detach(Command::new(program).arg("renew").args(arguments)).spawn();
    }
    Ok(())
}

/// The program of this name that is installed beside the running one, with links resolved.
pub fn sibling(name: &str) -> io::Result<PathBuf> {
    let program = std::env::current_exe()?.canonicalize()?;
    #[cfg(windows)]
    let program = sys::original_of(&program).unwrap_or(program);
    Ok(program.with_file_name(format!("{name}{}", std::env::consts::EXE_SUFFIX)))
}

/// Asks a running daemon for the credential and prints it. `None` if `kubecred` must take over.
fn print_from_daemon(arguments: &[OsString]) -> Option<Result<()>> {
    // Without these variables the home folder comes from the user database, which a statically
    // linked program cannot safely read.
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if cfg!(target_os = "linux")
        && !["HOME", variables::HOME, variables::JOB].into_iter().any(is_set)
    {
        return None;
    }
    // Connecting first lets the daemon wake up while the request is being built.
    let mut connection = Connection::open(&Paths::from_environment()).ok()?;
    let arguments = arguments.iter().map(|argument| argument.to_str().map(str::to_owned));
    let arguments: Vec<String> = arguments.collect::<Option<_>>()?;
    let invocation = current_invocation(&arguments);
    match connection.send(GetCredential { invocation, capabilities: Capabilities::EXEC }).ok()? {
        Ok(CredentialResponse::Ready { output, start_renewal }) => {
            Some(print_credential(&output, start_renewal, &arguments))
        }
        Ok(_) => None,
        Err(error) => Some(Err(error)),
    }
}

/// Replaces this process with `kubecred COMMAND... ARGUMENTS...`. It returns only on failure.
fn hand_over(command: &[&str], arguments: &[OsString]) -> Error {
    let error = match sibling("kubecred") {
        Ok(program) => sys::exec(Command::new(program).args(command).args(arguments)),
        Err(error) => error,
    };
    Error::permanent(format!("cannot run `kubecred`: {error}"))
        .hint("install kubecred and kubecred-exec in the same folder")
}
