//! One run of `kubecred-exec`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use kubecred_protocol::requests::{CredentialResponse, GetCredential};
use kubecred_protocol::{Capabilities, Connection, Error, HEARTBEAT_INTERVAL, Result, Secret};

use crate::installation::{known_paths, sibling};
use crate::invocation::{current_invocation, is_wrap};
use crate::wrap::plugin_key;
use crate::{messages, renewal};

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
    result.inspect_err(messages::print_error).map_or(1, |()| 0)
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
    if start_renewal {
        // If the process cannot start, a later call renews in the foreground.
        let _ = renewal::start(arguments);
    }
    Ok(())
}

/// Asks a running daemon for the credential and prints it. `None` if `kubecred` must take over.
fn print_from_daemon(arguments: &[OsString]) -> Option<Result<()>> {
    // Connecting first lets the daemon wake up while the request is being built.
    let mut connection = Connection::open(&known_paths()?).ok()?;
    let arguments = arguments.iter().map(|argument| argument.to_str().map(str::to_owned));
    let arguments: Vec<String> = arguments.collect::<Option<_>>()?;
    let invocation = current_invocation(&arguments);
    if is_wrap(&arguments) && invocation.plugin_key.is_none() {
        return None;
    }
    // Count heartbeats to measure the wait, so that a warm call need not read the clock.
    let mut waited = Duration::ZERO;
    let mut on_heartbeat = |waiting_for: Option<&str>| {
        waited += HEARTBEAT_INTERVAL;
        if let Some(what) = waiting_for.filter(|_| waited >= messages::QUIET_WAIT) {
            messages::print_waiting_for(what);
        }
    };
    let request = GetCredential { invocation, capabilities: Capabilities::EXEC };
    let mut response = connection.send_watching(request, &mut on_heartbeat).ok()?;
    if let Ok(CredentialResponse::NeedsPluginKey { wrap_arguments, exec_env }) = &response {
        let words: Vec<_> = wrap_arguments.iter().map(|word| word.expose().to_owned()).collect();
        let mut invocation = current_invocation(&arguments);
        invocation.plugin_key = Some(plugin_key(&words, exec_env).ok()?.key);
        let request = GetCredential { invocation, capabilities: Capabilities::EXEC };
        response = connection.send_watching(request, on_heartbeat).ok()?;
    }
    match response {
        Ok(CredentialResponse::Ready { output, start_renewal, warning, .. }) => {
            warning.iter().for_each(messages::print_login_warning);
            Some(print_credential(&output, start_renewal, &arguments))
        }
        Ok(_) => None,
        Err(error) => Some(Err(error)),
    }
}

/// Replaces this process with `kubecred COMMAND... ARGUMENTS...`. It returns only on failure.
fn hand_over(command: &[&str], arguments: &[OsString]) -> Error {
    let error = match sibling("kubecred") {
        Ok(program) => kubecred_os::exec(Command::new(program).args(command).args(arguments)),
        Err(error) => error,
    };
    Error::permanent(format!("cannot run `kubecred`: {error}"))
        .hint("install kubecred and kubecred-exec in the same folder")
}
