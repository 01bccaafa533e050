//! Why a plugin gave no credential.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use kubecred_protocol::{Error, printable};

const MAX_QUOTE_LENGTH: usize = 300;

/// No variant holds the plugin's stdout, which may contain a token.
#[derive(Debug)]
pub enum RunError {
    CannotStart(io::Error),
    /// The plugin exited with a failure. The last line of its stderr is known if that was captured.
    Failed {
        status: ExitStatus,
        last_line: Option<String>,
    },
    TimedOut(Duration),
    /// The plugin's stdout could not be read, so the plugin was killed.
    Stopped(io::Error),
    /// Describes what the plugin printed.
    InvalidOutput(&'static str),
}

impl RunError {
    /// The error to show for the plugin with this name.
    pub fn to_error(&self, name: &str) -> Error {
        match self {
            Self::CannotStart(cause) => Error::permanent(format!("cannot run `{name}`: {cause}"))
                .hint("install it, or correct the command"),
            Self::Failed { status, last_line } => {
                let quote = last_line.as_ref().map(|line| format!(": {line:.MAX_QUOTE_LENGTH$}"));
                let quote = quote.unwrap_or_default();
                Error::transient(format!("`{name}` failed ({status}){}", printable(&quote)))
                    .hint("run the command by itself to see why")
            }
            Self::TimedOut(limit) => {
                let seconds = limit.as_secs();
                Error::permanent(format!("`{name}` timed out after {seconds}s and was stopped"))
                    .hint("run it by itself to see what it waits for")
            }
            Self::Stopped(cause) => Error::permanent(format!("`{name}` was stopped: {cause}")),
            Self::InvalidOutput(what) => Error::permanent(format!("`{name}` prints {what}"))
                .hint("check the exec entry's `args`"),
        }
    }
}
