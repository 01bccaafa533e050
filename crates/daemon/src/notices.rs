//! Desktop notifications, for what would otherwise show only as a failing k9s or Lens.

use std::env;

use kubecred_lifecycle::Notice;
use kubecred_protocol::{Moment, printable, variables};

use crate::Mode;
use crate::agent::{Agent, State};

impl Agent {
    pub fn announce(&self, state: &State, now: Moment, notice: &Notice) {
        let (Notice::LoginEnding { key, label, .. } | Notice::LoginNeeded { key, label }) = notice;
        let title = match notice {
            Notice::LoginEnding { at, .. } => {
                format!(
                    "Your login to {} ends in {} min",
                    label.server,
                    at.since(now).as_secs().div_ceil(60)
                )
            }
            Notice::LoginNeeded { .. } => format!("A login to {} is needed", label.server),
        };
        let body = match state.orders.get(key) {
            Some(placed) => format!("Run: {}", placed.login_command(&state.lifecycle.memory(key))),
            None => "Run `kubecred status` for more.".to_owned(),
        };
        let (title, body) = (printable(&title), printable(&body));
        tracing::info!("{title}");
        if self.mode == Mode::Daemon && env::var(variables::NOTIFY).as_deref() != Ok("off") {
            std::thread::spawn(move || {
                if let Err(error) = crate::sys::notify(&title, &body) {
                    tracing::debug!("cannot show a notification: {error}");
                }
            });
        }
    }
}
