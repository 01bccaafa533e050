//! Asking for an approval on the terminal, when the daemon has no desktop to ask on.

use kubecred_login::Prompter;
use kubecred_login::desktop::question_notification;
use kubecred_protocol::ErrorKind;
use kubecred_protocol::desktop::{Answer, Question};

pub fn ask_on_terminal(question: &Question, prompter: &dyn Prompter) -> Answer {
    let wording = question_notification(question);
    prompter.show("kubecred needs your approval.");
    for line in &wording.lines {
        prompter.show(&format!("  {line}"));
    }
    match prompter.confirm(&wording.title, false) {
        Ok(true) => Answer::Allowed,
        // That is the kind of a prompt's timeout.
        Err(error) if error.kind == ErrorKind::LoginNeeded => Answer::TimedOut,
        Ok(false) | Err(_) => Answer::Denied,
    }
}
