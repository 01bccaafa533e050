//! The hidden command `desktop`, which the daemon starts to show a question or a notification.

use std::{io, thread};

use kubecred_login::desktop::{Outcome, login_notification, question_notification, show};
use kubecred_protocol::desktop::{Answer, DesktopRequest, LoginNotice, Question};
use kubecred_protocol::{Error, Result, Timestamp};
use serde_json::json;
use tokio::sync::oneshot;

use crate::output;
use crate::runtime::new_runtime;

pub fn run() -> Result<()> {
    let line = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    let request = serde_json::from_str(&line)
        .map_err(|_| Error::permanent("this command is only for kubecred's daemon"))?;
    match request {
        DesktopRequest::Ask(question) => ask(&question),
        DesktopRequest::Notify(notice) => notify(&notice),
    }
}

fn ask(question: &Question) -> Result<()> {
    let notification = question_notification(question);
    let answer = match new_runtime()?.block_on(show(&notification, stdin_closed())) {
        Outcome::Accepted => Answer::Allowed,
        Outcome::Declined => Answer::Denied,
        Outcome::Unanswered => Answer::TimedOut,
        Outcome::NoDesktop => Answer::NoDesktop,
    };
    output::json(&json!(answer))
}

fn notify(notice: &LoginNotice) -> Result<()> {
    let notification = login_notification(notice, Timestamp::now());
    new_runtime()?.block_on(show(&notification, stdin_closed()));
    Ok(())
}

/// Resolves when the daemon withdraws its request, or exits.
async fn stdin_closed() {
    let (sender, closed) = oneshot::channel();
    // A runtime would wait at its end for a read of its own.
    thread::spawn(|| sender.send(io::copy(&mut io::stdin(), &mut io::sink())));
    let _ = closed.await;
}
