use std::time::Duration;

use kubecred_protocol::{Kind, Problem, Secret};

/// Whoever runs the command. Questions fail at once when there is nobody to ask.
pub trait Person: Send + Sync {
    /// Whether questions can be asked.
    fn is_present(&self) -> bool;

    /// Whether this is a background renewal, which nobody waits for.
    fn is_background(&self) -> bool {
        false
    }

    /// How long to wait for an answer or a browser. Running out of it is a
    /// [`Kind::LoginNeeded`] problem, which makes later calls back off.
    fn patience(&self) -> Duration {
        Duration::from_mins(5)
    }

    /// Shows one line.
    fn tell(&self, line: &str);

    /// Asks for a line that is not empty. Enter alone takes the default.
    fn ask(&self, question: &str, default: Option<&str>) -> Result<String, Problem>;

    /// Asks without echo.
    fn ask_secret(&self, question: &str) -> Result<Secret, Problem>;

    /// Returns the index of the chosen option.
    fn choose(&self, question: &str, options: &[String], default: usize) -> Result<usize, Problem>;

    fn confirm(&self, question: &str, default: bool) -> Result<bool, Problem>;

    /// Tries to open a browser, without waiting for it. Show the address too.
    fn open_browser(&self, address: &str);

    /// Shows a spinner until the result is dropped.
    fn wait(&self, what: &str) -> Box<dyn Send>;
}

/// Stands in for the person inside the daemon and in background renewals.
pub struct Nobody;

impl Nobody {
    pub fn cannot_answer(question: &str) -> Problem {
        Problem::new(Kind::Lasting, format!("there is no terminal on which to ask: {question}"))
            .hint("run this on a terminal, or see --help for the flags that answer it")
    }
}

impl Person for Nobody {
    fn is_present(&self) -> bool {
        false
    }

    fn is_background(&self) -> bool {
        true
    }

    fn tell(&self, _line: &str) {}

    fn ask(&self, question: &str, _default: Option<&str>) -> Result<String, Problem> {
        Err(Self::cannot_answer(question))
    }

    fn ask_secret(&self, question: &str) -> Result<Secret, Problem> {
        Err(Self::cannot_answer(question))
    }

    fn choose(&self, question: &str, _: &[String], _default: usize) -> Result<usize, Problem> {
        Err(Self::cannot_answer(question))
    }

    fn confirm(&self, question: &str, _default: bool) -> Result<bool, Problem> {
        Err(Self::cannot_answer(question))
    }

    fn open_browser(&self, _address: &str) {}

    fn wait(&self, _what: &str) -> Box<dyn Send> {
        Box::new(())
    }
}
