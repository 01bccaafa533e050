//! The messages between the daemon and `kubecred desktop`, which shows notifications and dialogs.
//!
//! The daemon writes one [`DesktopRequest`] to that process's stdin as a line of JSON, and closes
//! stdin to withdraw it. At its end, the process prints an [`Answer`].

use serde::{Deserialize, Serialize};

use crate::{Label, Secret, Timestamp};

/// The hidden command of `kubecred` that the daemon starts.
pub const COMMAND: &str = "desktop";

#[derive(Debug, Serialize, Deserialize)]
pub enum DesktopRequest {
    Ask(Question),
    Notify(LoginNotice),
}

/// What a person is asked to allow, and who asks. All of its text is untrusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    pub action: GuardedAction,
    /// The program that asks, then its parents.
    pub programs: Vec<String>,
    pub folder: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GuardedAction {
    /// `cluster` is `None` if the access is not limited to one cluster.
    UseLogin {
        server: String,
        user: String,
        cluster: Option<String>,
        /// Whether the token is known to give no access outside `cluster`.
        is_confined: bool,
    },
    /// The daemon uses the login to do something on its server, such as to `delete tokens`.
    Change {
        server: String,
        user: String,
        action: String,
    },
    Unlock,
}

/// The names are part of the store's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Allowed,
    /// The person chose Deny, or closed the question.
    Denied,
    TimedOut,
    /// The question was not shown, because no desktop that can take an answer was found.
    NoDesktop,
}

/// A login that is missing or about to end.
#[derive(Debug, Serialize, Deserialize)]
pub struct LoginNotice {
    pub label: Label,
    /// `None` if there is no login.
    pub ends_at: Option<Timestamp>,
    /// The command with which a person makes the login. It is only shown.
    pub command: Option<String>,
    /// The login's parameters in the latest call that used it, as JSON in its source's own form.
    pub params: Option<Secret>,
    /// The trust settings of the account's last login.
    pub saved_trust: Option<String>,
}
