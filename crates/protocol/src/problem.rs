use std::fmt;

use serde::{Deserialize, Serialize};

/// A failure as the user reads it: the cause, and the next step. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
}

/// What a failure means for trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An outage: the same request may work soon.
    Passing,
    /// The server asked to be left alone for this many seconds.
    Throttled(u64),
    /// Nothing will change until somebody acts.
    Lasting,
    /// The server's certificate comes from an authority that is not trusted.
    UnknownAuthority,
    /// The server no longer accepts the login.
    LoginEnded,
    /// There is no login, and a person must make one.
    LoginNeeded,
    /// Sending this password again could lock the account.
    PasswordRejected,
    /// A credential that this one depends on must be fetched by the caller first.
    NeedsCaller,
}

impl Problem {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn lasting(message: impl Into<String>) -> Self {
        Self::new(Kind::Lasting, message)
    }

    pub fn passing(message: impl Into<String>) -> Self {
        Self::new(Kind::Passing, message)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Puts what was being attempted before the cause.
    pub fn context(self, attempt: impl fmt::Display) -> Self {
        Self { message: format!("{attempt}: {}", self.message), ..self }
    }

    pub fn is_passing(&self) -> bool {
        matches!(self.kind, Kind::Passing | Kind::Throttled(_))
    }

    /// The lines for stderr.
    pub fn report(&self) -> String {
        let hint = self.hint.as_deref().map(|hint| format!("hint: {}\n", printable(hint)));
        format!("kubecred: {self}\n{}", hint.unwrap_or_default())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.message))
    }
}

impl std::error::Error for Problem {}

/// Spells out characters that would steer a terminal or forge a log line.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_words_cannot_steer_the_terminal() {
        let problem = Problem::lasting("生產\u{1b}[2J\nhint: fake").hint("go\r");
        assert_eq!(problem.report(), "kubecred: 生產\\u{1b}[2J\\nhint: fake\nhint: go\\r\n");
    }
}
