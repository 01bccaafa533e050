//! Runs the real k9s on a pseudo-terminal.

use std::process::Command;
use std::time::Duration;

use crate::{Person, Rancher, Terminal, Tool, holds_within, tools};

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

/// Deletes the token that `k9s` is using, and says whether k9s then passes a connection check
/// before `deadline`. It makes one every 15 s, and quits after five failures in a row.
pub fn survives_deletion(k9s: &mut Terminal, rancher: &Rancher, deadline: Duration) -> bool {
    let deleted = rancher.last_cluster_token();
    rancher.delete_token(&deleted);
    let has_reconnected = || {
        let mut requests = rancher.requests_to("GET /k8s/").into_iter();
        let last_check = requests.rfind(|request| request.path.contains("/version"));
        last_check.and_then(|request| request.token).is_some_and(|token| token != deleted)
    };
    holds_within(deadline, || has_reconnected() || !k9s.process().is_running())
        && k9s.process().is_running()
}
