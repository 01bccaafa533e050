//! What the plugin tells a person on stderr, and how it avoids repeating itself.
//!
//! kubectl runs a failing plugin five times, and k9s every few seconds. Each run is a new process,
//! and there may be no daemon, so an empty file in the `run` folder marks a message as shown.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::sync::Once;
use std::time::{Duration, SystemTime};

use kubecred_protocol::requests::LoginWarning;
use kubecred_protocol::{Error, Key, printable, variables};

use crate::installation::known_paths;

/// A call that has waited this long says what it is waiting for.
pub const QUIET_WAIT: Duration = Duration::from_secs(3);
/// A message that comes back after this long without a repeat is about a new failure.
const FORGET_AFTER: Duration = Duration::from_mins(10);
const MARKER_PREFIX: &str = "shown-";
/// Longer than the period in which the daemon repeats a login warning.
const FORGET_WARNING_AFTER: Duration = Duration::from_hours(1);
const WARNING_PREFIX: &str = "warned-";

pub fn print_error(error: &Error) {
    if !is_repeat(&error.report()) {
        error.print();
    }
}

/// Says what this process is waiting for, at most once, and only on a terminal that is free.
pub fn print_waiting_for(what: &str) {
    static PRINTED: Once = Once::new();
    if kubecred_os::is_terminal_free() {
        PRINTED.call_once(|| {
            let line = format!("kubecred: waiting for {}\n", printable(what));
            if !is_repeat(&line) {
                let _ = io::stderr().write_all(line.as_bytes());
            }
        });
    }
}

/// Prints the warning if the terminal is free, and no call has printed it yet.
pub fn print_login_warning(warning: &LoginWarning) {
    if kubecred_os::is_terminal_free() && !mark(WARNING_PREFIX, warning.id, FORGET_WARNING_AFTER) {
        let line = format!("kubecred: {}\n", printable(&warning.text));
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

/// Whether stderr is a terminal on which an earlier run of the plugin, for the same Kubernetes
/// client, has shown this text. If not, the text counts as shown from now on.
pub fn is_repeat(text: &str) -> bool {
    let is_for_client = std::env::var_os(variables::EXEC_INFO).is_some();
    let key = || Key::builder("message").part(kubecred_os::parent_identity()).part(text).finish();
    is_for_client && io::stderr().is_terminal() && mark(MARKER_PREFIX, key(), FORGET_AFTER)
}

/// Creates or refreshes a message's marker, and returns whether it existed.
fn mark(prefix: &str, key: Key, forget_after: Duration) -> bool {
    let Some(paths) = known_paths() else { return false };
    remove_old_markers(&paths.run(), prefix, forget_after);
    let marker = paths.run().join(format!("{prefix}{}", key.prefix()));
    let created =
        kubecred_os::open_private_file(&marker, File::options().write(true).create_new(true));
    let exists = created.is_err_and(|error| error.kind() == ErrorKind::AlreadyExists);
    if exists && let Ok(file) = File::options().write(true).open(&marker) {
        let _ = file.set_modified(SystemTime::now());
    }
    exists
}

fn remove_old_markers(folder: &Path, prefix: &str, forget_after: Duration) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if entry.file_name().to_string_lossy().starts_with(prefix)
            && age().is_some_and(|age| age > forget_after)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
