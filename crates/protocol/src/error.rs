//! The error type of every crate but `kubeconfig`.
//!
//! Errors are stored with failures and backoffs, so their serialised names never change.

use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::path::Path;

use kubecred_os::Refusal;
use serde::{Deserialize, Serialize};

use crate::variables;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure as the user reads it: the cause, and the next step. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    /// The component that failed, if `kind` does not imply it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub component: Option<Component>,
    pub message: String,
    pub hint: Option<String>,
}

/// What a failure means for trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// An outage: the same request may work soon.
    #[serde(rename = "passing")]
    Transient,
    /// The server sent `Retry-After` with this many seconds.
    Throttled(u64),
    /// The same request fails until somebody changes something.
    #[serde(rename = "lasting")]
    Permanent,
    /// The server's certificate is signed by a CA that is not trusted.
    #[serde(rename = "unknown_authority")]
    UnknownCa,
    /// The server no longer accepts the login.
    LoginEnded,
    /// There is no login, and a person must make one.
    LoginNeeded,
    /// The server refused a password. Sending it again could lock the account.
    PasswordRejected,
    /// This credential is made with a parent credential, which only the caller can get.
    #[serde(rename = "needs_caller")]
    ParentNeeded,
    /// A person must approve the request, and can be asked only on the caller's terminal. It is
    /// never stored.
    ApprovalNeeded,
}

/// The part of the system in which an error arose. `doctor` reports the error under that step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Component {
    /// A connection that uses no proxy.
    Network,
    Proxy,
    Tls,
    /// The store, its keyring, or the policy that governs it.
    Store,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, component: None, message: message.into(), hint: None }
    }

    pub fn permanent(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Permanent, message)
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn component(self, component: Component) -> Self {
        Self { component: Some(component), ..self }
    }

    /// Prefixes the message with what was being attempted.
    pub fn context(self, attempt: impl fmt::Display) -> Self {
        Self { message: format!("{attempt}: {}", self.message), ..self }
    }

    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Transient | ErrorKind::Throttled(_))
    }

    /// Writes the error to stderr: as JSON if `doctor` is reading, or else as [`Self::report`].
    pub fn print(&self) {
        let json =
            std::env::var_os(variables::JSON_ERRORS).and_then(|_| serde_json::to_string(self).ok());
        let text = json.map_or_else(|| self.report(), |json| json + "\n");
        let _ = io::stderr().write_all(text.as_bytes());
    }

    /// The message and the hint, as lines for a person.
    pub fn report(&self) -> String {
        let hint = self.hint.as_deref().map(|hint| format!("hint: {}\n", printable(hint)));
        format!("kubecred: {self}\n{}", hint.unwrap_or_default())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.message))
    }
}

impl std::error::Error for Error {}

/// The next step for somebody who tried to use another user's folder or daemon.
const OTHER_USER_HINT: &str = "to give a command under sudo your credentials, run `kubecred \
    export -- sudo -E COMMAND` as yourself; otherwise set KUBECRED_HOME to a folder of your own";

/// The error for a failure to `action` one of kubecred's own files.
pub fn file_error(action: &str, path: &Path, cause: &io::Error) -> Error {
    // `Other` is kubecred's own refusal to trust a file. An error from the system may go away.
    let is_refusal = cause.kind() == io::ErrorKind::Other;
    let kind = if is_refusal { ErrorKind::Permanent } else { ErrorKind::Transient };
    let usual_hint = match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some disk space",
        _ => "check its owner and permissions, or set KUBECRED_HOME to a folder of yours",
    };
    let hint = match Refusal::of(cause) {
        Some(Refusal::NotPrivate) => "set KUBECRED_HOME to a folder that only you can read",
        Some(Refusal::OtherOwner | Refusal::OtherUsersHome) => OTHER_USER_HINT,
        None => usual_hint,
    };
    Error::new(kind, format!("cannot {action} {}: {cause}", path.display())).hint(hint)
}

/// Escapes characters that would control a terminal or forge a log line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// JSON with the same value, in which each character that [`printable`] would escape is escaped.
/// JSON itself requires that only for ASCII's control characters, but a terminal obeys others.
pub fn printable_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character > '~' && !printable(character.encode_utf8(&mut [0; 4])).starts_with(character)
        {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_text_cannot_control_the_terminal() {
        let error = Error::permanent("生產\u{1b}[2J\nhint: fake").hint("go\r");
        assert_eq!(error.report(), "kubecred: 生產\\u{1b}[2J\\nhint: fake\nhint: go\\r\n");
    }
}
