//! Starting the detached `kubecred renew`.
//!
//! A wrapped plugin's arguments may hold a secret, and any user can list a process's arguments. So
//! they go through stdin, each followed by a NUL.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use crate::installation::sibling;

pub fn start(arguments: &[String]) -> io::Result<()> {
    let mut command = Command::new(sibling("kubecred")?);
    let child = kubecred_os::detach(command.arg("renew")).stdin(Stdio::piped()).spawn()?;
    let text = arguments.join("\0") + "\0";
    child.stdin.ok_or(io::ErrorKind::BrokenPipe)?.write_all(text.as_bytes())
}

/// In `kubecred renew`, the arguments that were given to [`start`].
pub fn read_arguments() -> io::Result<Vec<String>> {
    Ok(io::read_to_string(io::stdin())?.split_terminator('\0').map(str::to_owned).collect())
}
