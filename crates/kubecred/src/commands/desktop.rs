//! The hidden command `desktop`, which the daemon starts to show a question or a notification.

use std::time::Duration;
use std::{io, thread};

use kubecred_login::Prompter;
use kubecred_login::desktop::{
    Buttons, DesktopPrompter, Notification, Outcome, failure_notification, login_notification,
    question_notification, show,
};
use kubecred_protocol::desktop::{Answer, DesktopRequest, LoginNotice};
use kubecred_protocol::{Error, Result, Timestamp};
use serde_json::json;
use tokio::sync::watch;

use crate::offered_login::OfferedLogin;
use crate::output;
use crate::runtime::new_runtime;

/// How long a failure is shown if the daemon can no longer withdraw it.
const LAST_FAILURE_DURATION: Duration = Duration::from_mins(1);

type LogIn = fn(OfferedLogin, &dyn Prompter) -> Result<()>;

pub fn run(log_in: LogIn) -> Result<()> {
    kubecred_os::disable_core_dumps()
        .map_err(|error| Error::permanent(format!("cannot turn off core dumps: {error}")))?;
    let line = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    let request = serde_json::from_str(&line)
        .map_err(|_| Error::permanent("this command is only for kubecred's daemon"))?;
    let withdrawal = Withdrawal::watch_stdin();
    let outcome = match request {
        DesktopRequest::Ask(question) => withdrawal.show(&question_notification(&question))?,
        DesktopRequest::Notify(notice) => offer_login(&notice, &withdrawal, log_in)?,
    };
    output::json(&json!(match outcome {
        Outcome::Accepted => Answer::Allowed,
        Outcome::Declined => Answer::Denied,
        Outcome::Unanswered => Answer::TimedOut,
        Outcome::NoDesktop => Answer::NoDesktop,
    }))
}

/// Runs the login at each click. After a failure, a notification says why and has the button again.
fn offer_login(notice: &LoginNotice, withdrawal: &Withdrawal, log_in: LogIn) -> Result<Outcome> {
    let buttons = if OfferedLogin::of(notice).is_some() { Buttons::LogIn } else { Buttons::None };
    let mut outcome = withdrawal.show(&login_notification(notice, buttons, Timestamp::now()))?;
    while outcome == Outcome::Accepted
        && let Some(login) = OfferedLogin::of(notice)
    {
        let Err(error) = log_in(login, &DesktopPrompter::default()) else { break };
        if withdrawal.has_happened() {
            // The person is still told why their click came to nothing.
            let failure = failure_notification(notice, Buttons::None, &error);
            let expired = async { tokio::time::sleep(LAST_FAILURE_DURATION).await };
            return Ok(new_runtime()?.block_on(show(&failure, expired)));
        }
        outcome = withdrawal.show(&failure_notification(notice, Buttons::LogIn, &error))?;
    }
    Ok(outcome)
}

/// The daemon withdraws its request by closing this process's stdin, as its exit does too.
struct Withdrawal(watch::Receiver<bool>);

impl Withdrawal {
    fn watch_stdin() -> Self {
        let (sender, receiver) = watch::channel(false);
        thread::spawn(move || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            sender.send_replace(true)
        });
        Self(receiver)
    }

    fn has_happened(&self) -> bool {
        *self.0.borrow()
    }

    /// Shows a notification until the person acts on it, or it is withdrawn.
    fn show(&self, notification: &Notification) -> Result<Outcome> {
        let mut receiver = self.0.clone();
        let withdrawn = async { drop(receiver.wait_for(|is_withdrawn| *is_withdrawn).await) };
        Ok(new_runtime()?.block_on(show(notification, withdrawn)))
    }
}
