//! The question that a command asks before it changes many tokens.

use kubecred_login::Prompter;
use kubecred_protocol::{Error, Result};

use crate::terminal::Terminal;

/// Asks on the terminal, and fails if there is none. `participle` is such as `deleted`.
pub fn confirm(question: &str, participle: &str) -> Result<bool> {
    let terminal = Terminal::open()?;
    if !terminal.can_prompt() {
        let message = format!("nothing was {participle}, as there is no terminal to ask on");
        return Err(Error::permanent(message).hint("add --yes"));
    }
    terminal.confirm(question, false)
}
