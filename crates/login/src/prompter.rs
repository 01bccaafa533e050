//! Asking the person who runs the command.

use std::time::Duration;

use kubecred_protocol::{Error, ErrorKind, Result, Secret};

/// Asks on the terminal. Every question fails at once if there is no terminal.
pub trait Prompter: Send + Sync {
    /// Whether questions can be asked.
    fn can_prompt(&self) -> bool;

    /// Whether this is a background renewal, which nobody waits for.
    fn is_background(&self) -> bool {
        false
    }

    /// Whether a person has started this with a notification's button, and has no terminal.
    fn is_desktop(&self) -> bool {
        false
    }

    /// How long to wait for an answer or a browser. A timeout is an
    /// [`ErrorKind::LoginNeeded`] error, which makes later calls back off.
    fn timeout(&self) -> Duration {
        Duration::from_mins(5)
    }

    /// Shows one line.
    fn show(&self, line: &str);

    /// Shows a line without which the login cannot be finished, even if there is no terminal.
    fn show_required(&self, line: &str) {
        self.show(line);
    }

    /// Asks for a line that is not empty. Enter alone takes the default.
    fn ask(&self, question: &str, default: Option<&str>) -> Result<String>;

    /// Asks without echo.
    fn ask_secret(&self, question: &str) -> Result<Secret>;

    /// Returns the index of the chosen option.
    fn choose(&self, question: &str, options: &[String], default: usize) -> Result<usize>;

    fn confirm(&self, question: &str, default: bool) -> Result<bool>;

    /// Tries to open a browser, without waiting for it. This may fail silently, so the caller
    /// should also show the address.
    fn open_browser(&self, address: &str);

    /// Shows a spinner until the result is dropped.
    fn spinner(&self, what: &str) -> Box<dyn Send>;
}

/// The prompter of the daemon and of background renewals, where nobody can be asked.
pub struct NoPrompter;

impl NoPrompter {
    pub fn cannot_answer(question: &str) -> Error {
        Error::new(
            ErrorKind::Permanent,
            format!("there is no terminal on which to ask: {question}"),
        )
        .hint("run this on a terminal, or see --help for the flags that answer it")
    }
}

impl Prompter for NoPrompter {
    fn can_prompt(&self) -> bool {
        false
    }

    fn is_background(&self) -> bool {
        true
    }

    fn show(&self, _line: &str) {}

    fn ask(&self, question: &str, _default: Option<&str>) -> Result<String> {
        Err(Self::cannot_answer(question))
    }

    fn ask_secret(&self, question: &str) -> Result<Secret> {
        Err(Self::cannot_answer(question))
    }

    fn choose(&self, question: &str, _: &[String], _default: usize) -> Result<usize> {
        Err(Self::cannot_answer(question))
    }

    fn confirm(&self, question: &str, _default: bool) -> Result<bool> {
        Err(Self::cannot_answer(question))
    }

    fn open_browser(&self, _address: &str) {}

    fn spinner(&self, _what: &str) -> Box<dyn Send> {
        Box::new(())
    }
}
