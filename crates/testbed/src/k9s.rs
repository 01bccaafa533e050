//! Runs the real k9s on a pseudo-terminal.

use std::process::Command;

use crate::{Person, Terminal, Tool, tools};

/// Without this setting k9s asks GitHub for its latest release at each start.
const CONFIG: &str = "k9s:\n  skipLatestRevCheck: true\n";

/// Writes a configuration that turns the update check off and keeps every other default, and
/// returns the command that uses it. `None`, announced as a skip, when k9s is missing.
pub fn command(person: &Person, context: &str) -> Option<Command> {
    let program = tools::require(Tool::K9s)?;
    let folder = person.home().join(".k9s");
    person.write(".k9s/config.yaml", CONFIG);
    let mut command = person.on_terminal(program, &["--context", context]);
    command.env("K9S_CONFIG_DIR", &folder).env("K9S_LOGS_DIR", &folder);
    Some(command)
}

/// Starts [`command`] with `more` arguments. Its log is `~/.k9s/k9s.log`, and Ctrl-C ends it.
pub fn start(person: &Person, context: &str, more: &[&str]) -> Option<Terminal> {
    let mut command = command(person, context)?;
    command.args(more);
    Some(Terminal::start(command))
}
