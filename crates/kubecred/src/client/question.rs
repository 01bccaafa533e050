//! Asking for an approval on the terminal, when the daemon has no desktop to ask on.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fs, io};

use kubecred_login::Prompter;
use kubecred_login::desktop::question_notification;
use kubecred_os::{FileLock, Peer, SessionId};
use kubecred_protocol::ErrorKind;
use kubecred_protocol::desktop::{Answer, Question};

use super::paths::existing_paths;
use super::wait_notice::WaitNotice;

/// A terminal shows one question at a time. With two, such as Terraform's for two clusters, either
/// could read the answer that the person meant for the other.
pub fn ask_on_terminal(question: &Question, prompter: &dyn Prompter) -> Answer {
    // This process's other threads wait here, where they print no notice into the open question.
    static ASKING: Mutex<()> = Mutex::new(());
    let _asking = ASKING.lock().unwrap_or_else(PoisonError::into_inner);
    match lock_terminal(prompter.timeout()) {
        Ok(Some(lock)) => {
            let answer = ask(question, prompter);
            let _ = fs::remove_file(&lock.path);
            answer
        }
        Ok(None) => Answer::TimedOut,
        // A full or read-only disk is no reason to refuse.
        Err(_) => ask(question, prompter),
    }
}

/// `None` if another process is still asking on this terminal after `timeout`.
fn lock_terminal(timeout: Duration) -> io::Result<Option<FileLock>> {
    let SessionId(leader) = Peer::current().session().ok_or(io::ErrorKind::NotFound)?;
    let notice = WaitNotice::start();
    notice.set(Some("an answer to kubecred's other question on this terminal"));
    let path = existing_paths().run().join(format!("question-{}.lock", leader.pid));
    FileLock::acquire(&path, timeout)
}

fn ask(question: &Question, prompter: &dyn Prompter) -> Answer {
    let wording = question_notification(question);
    prompter.show("kubecred needs your approval.");
    for line in &wording.lines {
        prompter.show(&format!("  {line}"));
    }
    match prompter.confirm(&wording.title, false) {
        Ok(true) => Answer::Allowed,
        // A prompt that times out fails with this kind.
        Err(error) if error.kind == ErrorKind::LoginNeeded => Answer::TimedOut,
        Ok(false) | Err(_) => Answer::Denied,
    }
}
