//! The logic of `kubecred-exec`: ask the daemon, print its answer, or hand over to `kubecred`.
//!
//! kubectl runs this for every command, so it does nothing that the daemon could do for it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

use kubecred_protocol::{
    Answer, Ask, Asker, Call, Connection, Places, Problem, Secret, sys, variables,
};

/// Runs the plugin and returns its exit status. `arguments` starts with the program's name.
pub fn run(mut arguments: impl Iterator<Item = OsString>) -> u8 {
    let as_rancher = arguments.next().is_some_and(|name| is_shim_name(name.as_ref()));
    let arguments: Vec<OsString> = arguments.collect();
    let outcome = if as_rancher && arguments.first().is_none_or(|first| first != "token") {
        // The real CLI's commands are none of the daemon's business.
        Err(hand_over(&["shim", "forward", "--"], &arguments))
    } else {
        ask_daemon(&arguments).unwrap_or_else(|| Err(hand_over(&[], &arguments)))
    };
    let Err(problem) = outcome else { return 0 };
    let _ = io::stderr().write_all(problem.report().as_bytes());
    1
}

/// Whether a program of this name stands in for Rancher's CLI.
pub fn is_shim_name(program: &std::path::Path) -> bool {
    program.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("rancher"))
}

/// Prints a ready answer, and starts the background renewal that the daemon asked for.
pub fn serve(output: &Secret, renew: bool, arguments: &[String]) -> Result<(), Problem> {
    io::stdout()
        .write_all(output.expose().as_bytes())
        .map_err(|error| Problem::lasting(format!("cannot print the credential: {error}")))?;
    if renew && let Ok(program) = sibling("kubecred") {
        // If this fails, a later call renews in the foreground.
        let _ = sys::detach(Command::new(program).arg("renew").args(arguments)).spawn();
    }
    Ok(())
}

/// The program of this name that was installed with the running one, links resolved.
pub fn sibling(name: &str) -> io::Result<PathBuf> {
    let program = std::env::current_exe()?.canonicalize()?;
    #[cfg(windows)]
    let program = sys::original_of(&program).unwrap_or(program);
    Ok(program.with_file_name(format!("{name}{}", std::env::consts::EXE_SUFFIX)))
}

/// `None` when the call is for `kubecred` to finish.
fn ask_daemon(arguments: &[OsString]) -> Option<Result<(), Problem>> {
    // Without these the home folder comes from the user database, which a static program cannot
    // safely read.
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if cfg!(target_os = "linux")
        && !["HOME", variables::HOME, variables::JOB].into_iter().any(is_set)
    {
        return None;
    }
    // Connecting first lets the daemon wake up while the request is being written.
    let mut connection = Connection::open(&Places::find()).ok()?;
    let arguments = arguments.iter().map(|argument| argument.to_str().map(str::to_owned));
    let arguments: Vec<String> = arguments.collect::<Option<_>>()?;
    let ask = Ask::Credential { call: Call::here(&arguments), asker: Asker::Plugin };
    match connection.exchange(&ask).ok()? {
        Ok(Answer::Ready { output, renew }) => Some(serve(&output, renew, &arguments)),
        Ok(Answer::NotForYou | Answer::YourTurn(_)) => None,
        Err(problem) => Some(Err(problem)),
    }
}

fn hand_over(command: &[&str], arguments: &[OsString]) -> Problem {
    let error = match sibling("kubecred") {
        Ok(program) => sys::hand_over(Command::new(program).args(command).args(arguments)),
        Err(error) => error,
    };
    Problem::lasting(format!("cannot run `kubecred`: {error}"))
        .hint("install kubecred and kubecred-exec in the same folder")
}
