//! Desktop notifications about logins. Without them, k9s or Lens would just start to fail.

use std::env;

use kubecred_lifecycle::Notice;
use kubecred_protocol::{Timestamp, printable, variables};

use crate::state::State;
use crate::sys;

/// Logs a notice, and with `on_desktop` shows it as a notification too.
pub fn announce(state: &State, now: Timestamp, notice: &Notice, on_desktop: bool) {
    let (key, title) = match notice {
        Notice::LoginEnding { key, label, at } => {
            let minutes = at.since(now).as_secs().div_ceil(60);
            (key, format!("Your login to {} ends in {minutes} min", label.server))
        }
        Notice::LoginNeeded { key, label } => {
            (key, format!("A login to {} is needed", label.server))
        }
    };
    let body = match state.requests.login_command(key) {
        Some(command) => format!("Run: {command}"),
        None => "Run `kubecred status` for more.".to_owned(),
    };
    let (title, body) = (printable(&title), printable(&body));
    tracing::info!("{title}");
    if on_desktop && env::var(variables::NOTIFY).as_deref() != Ok("off") {
        std::thread::spawn(move || {
            if let Err(error) = sys::notify(&title, &body) {
                tracing::debug!("cannot show a notification: {error}");
            }
        });
    }
}
